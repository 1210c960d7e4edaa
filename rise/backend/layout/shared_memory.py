"""How much shared memory each pattern takes, and how much a block has."""

from __future__ import annotations

import math

from rise.backend.check.demands import axes_of, team_width
from rise.backend.check.frame import Frame
from rise.backend.check.primitives import STAGING_PITCH, STAGING_ROWS
from rise.backend.layout.overlap_layout import overlap_layout
from rise.backend.layout.shared_tiles import ALIGNMENT, CHUNK
from rise.hardware.declarations import Contraction, OpaqueLayout
from rise.hardware.targets import Target
from rise.ir.analysis.nests import reductions_once, scan_in
from rise.ir.indexed import WARP, Bind
from rise.ir.lowered import AsMatrix, Mma, Overlap, Spread, Stream, Sweep
from rise.ir.terms import Term
from rise.ir.types import Type, element_bytes, leaf_types, scalar_of

MOST_STAGES = 16
MBARRIER_BYTES = 8
# A stage of a ring has two barriers.
BARRIER_BYTES = 2 * MBARRIER_BYTES * MOST_STAGES


def exchange_bytes(total: Type, entries: int) -> int:
    """Room for so many values of a reduction's type, a 16-byte-aligned array for each of its scalars."""
    return sum(-(-entries * scalar_of(leaf).bytes // CHUNK) * CHUNK for leaf in leaf_types(total))


def staging_bytes(term: Stream, frame: Frame) -> int:
    """A warp's room for a row of results."""
    axes = axes_of(term)
    points = WARP * (term.run or 1) * math.prod(frame.shape(axes[axes.index(term.across) + 1 :]))
    return points * element_bytes(term.type) * term.staged


def own_shared_bytes(term: Term, frame: Frame) -> int:
    """The shared memory that `term` itself allocates; a pipeline multiplies what its body does."""
    match term:
        case Bind(variables, value) if frame.level == "block":
            return sum(frame.layout(variable, axes_of(value)).bytes for variable in variables)
        case AsMatrix(staged=True):
            return frame.threads // 32 * (term.buffers or 1) * STAGING_ROWS * STAGING_PITCH
        case Mma(Contraction(c=OpaqueLayout()) as primitive):
            each = primitive.elements("c") * primitive.accumulator.bytes
            return -(-frame.block_threads // primitive.threads * each // ALIGNMENT) * ALIGNMENT
        case Overlap(store):
            return overlap_layout(store, frame.tile)[1]
        case Stream():
            return staging_bytes(term, frame) * frame.block_threads // WARP
        case Spread(_, body, along) if frame.team and frame.team.groups > 1:
            entries = frame.team.teams * frame.team.groups * team_width(term, frame)
            return sum(exchange_bytes(reduction.type, entries) for reduction in reductions_once(body, along))
        case Sweep(_, body) if frame.team and (scan := scan_in(body)):
            # A chain has the totals before the tile too, and its ticket.
            return (
                exchange_bytes(scan.type, frame.team.teams * (frame.team.groups + 1) * team_width(term, frame))
                + 2 * CHUNK
            )
    return 0


def usable_shared_bytes(target: Target, blocks: int = 1) -> int:
    """What each of `blocks` on a multiprocessor can allocate, less the room for alignment and barriers."""
    return (target.shared_bytes + 1024) // blocks - 1024 - ALIGNMENT - BARRIER_BYTES
