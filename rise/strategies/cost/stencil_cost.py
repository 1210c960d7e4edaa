"""The cost of fused stages, in shared memory or in a warp's registers."""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache

from rise.backend.check.frame import Frame
from rise.backend.emit.overlaps import LOADS_AT_ONCE, own_points
from rise.backend.layout.stream_layout import Rows, stream_layout
from rise.hardware.targets import Target
from rise.ir import sizes
from rise.ir.analysis.accesses import memory_of, space_of
from rise.ir.analysis.nests import global_reads
from rise.ir.analysis.reach import is_affine
from rise.ir.analysis.stencils import fused_stages
from rise.ir.analysis.work import total_work
from rise.ir.indexed import WARP, Gen, Read, Red
from rise.ir.lowered import Overlap, Stream
from rise.ir.sizes import Axis
from rise.ir.terms import Const, Idx, Op, Term
from rise.ir.traverse import postorder
from rise.ir.types import element_bytes, element_words, leaf_types, scalar_of
from rise.strategies.cost.formula_cost import Formula, reduction_step
from rise.strategies.cost.team_cost import LANE_ISSUE
from rise.strategies.cost.thread_cost import DEPENDENT_ISSUE
from rise.strategies.cost.usage import BARRIER, MEMORY_LATENCY, Usage

# Instructions to find a point of a shared tile and test it, and for a step of a walk besides its stages.
POINT_WORK, STEP_WORK = 12, 10


@lru_cache(maxsize=1024)
def _operations(gen: Gen, target: Target) -> dict[tuple[str, frozenset[Axis]], float]:
    """Instructions of each kind, by the axes along which they vary."""
    counts: dict[tuple[str, frozenset[Axis]], float] = defaultdict(float)
    arithmetic: dict[frozenset[Axis], list[Term]] = defaultdict(list)
    positional: set[Term] = set()
    for term in postorder(gen.body, children=lambda x: (reduction_step(x),) if isinstance(x, Red) else x.children):
        if isinstance(term, Idx | Const) or (isinstance(term, Op) and positional.issuperset(term.args)):
            positional.add(term)
        axes = frozenset(name for name in term.free if isinstance(name, Axis))
        match term:
            case Op(name, args) if args[0] in positional and (name == "where" or term in positional):
                counts["border", axes] += 1
            case Idx(index) if not is_affine(index):
                counts["border", axes] += 3
            case Read(array) if not axes.isdisjoint(gen.axes):
                counts[space_of(array) or "", axes] += 1
            case _:
                arithmetic[axes].append(term)
    for axes, terms in arithmetic.items():
        counts["arithmetic", axes] = Formula(total_work(terms), (), ()).instructions(target)
    return dict(counts)


def _instructions(gen: Gen, patch: Mapping[Axis, int], target: Target) -> dict[str, float]:
    """Of each kind, for a patch of points whose common parts are computed once."""
    total: dict[str, float] = defaultdict(float)
    for (kind, axes), work in _operations(gen, target).items():
        total[kind] += work * math.prod(patch.get(axis) or sizes.typical(axis.extent) for axis in axes)
    return total


def _bytes(*terms: Term) -> int:
    return sum(element_bytes(term.type) for term in terms)


def overlap(term: Overlap, frame: Frame) -> Usage:
    tile, total, loaded = dict(frame.tile), Usage(), 0
    for stage in fused_stages(term.body):
        shape = stage.shape(tile)
        own = own_points(shape)
        patch = dict(zip(stage.gen.axes, [1] * (len(shape) - own) + shape[len(shape) - own :], strict=True))
        counts, turns = (
            _instructions(stage.gen, patch, frame.target),
            -(-math.prod(shape[: len(shape) - own]) // frame.threads),
        )
        accesses = counts["local"] + counts["global"] + math.prod(patch.values()) * len(leaf_types(stage.gen.body.type))
        work = turns * (POINT_WORK + counts["arithmetic"] + counts["border"] + 1.5 * accesses)
        waits = bool(counts["global"]) * (turns if counts["local"] else -(-turns // LOADS_AT_ONCE))
        loaded += math.prod(shape) * _bytes(*global_reads(stage.gen.axes, stage.gen.body))
        span = work * DEPENDENT_ISSUE + waits * MEMORY_LATENCY + BARRIER
        warps = frame.threads / WARP
        total = total.then(Usage(span, issue=work * frame.threads / frame.target.lanes, local=turns * accesses * warps))
    moved = loaded + math.prod(frame.shape(stage.gen.axes)) * _bytes(stage.gen)
    return total._replace(l2_bytes=moved, incoming_bytes=moved).no_faster_than_pipes()


def _pieces(array: Term, length: int, after: int) -> int:
    """The accesses that a lane's run takes: `length` elements, along the axis that has so many `after` it."""
    memory, width = memory_of(array), scalar_of(array.type).bytes
    assert memory is not None
    pitches = memory.strides[: max(len(memory.strides) - 1 - after, 0)]
    return length // math.gcd(length, max(memory.alignment // width, 1), *map(sizes.divisor_of, pitches))


def _step(rows: Rows, term: Stream, frame: Frame, inner: bool) -> Usage:
    """What one stage adds to a step of a warp. Its `span` counts a lane's instructions."""
    gen, tile, run, ahead = rows.stage.gen, dict(frame.tile), term.run or 1, term.ahead or 1
    patch, held = rows.patch(tile, run), math.prod(rows.held(tile, run)) * element_words(gen.body.type)
    counts, points = _instructions(gen, dict(zip(gen.axes, patch, strict=True)), frame.target), math.prod(patch)
    length, size = math.prod(patch[rows.across :]), points * _bytes(*rows.loads)
    requests = points / length * sum(_pieces(read.array, length, len(patch) - 1 - rows.across) for read in rows.loads)
    shuffles = (rows.left + rows.right) * points // run * element_words(gen.body.type)
    requests += max(counts["global"] - len(rows.loads) * points, 0)
    # Rows that outlast a batch of steps are moved to other registers at its end.
    moves = held * (rows.depth - 1 > ahead) / ahead
    return Usage(
        span=counts["arithmetic"] + counts["border"] * (not inner) + shuffles + 3 * requests + moves,
        local=shuffles + 4 * requests,
        l2_bytes=WARP * size,
        registers=held // rows.depth * (rows.depth - 1) + ahead * size // 4,
    )


def stream(term: Stream, frame: Frame, inner: bool = False) -> Usage:
    """Of one warp. With `inner`, stages that have borders are costed as their interior would be."""
    tile, run, ahead = dict(frame.tile), term.run or 1, term.ahead or 1
    layout = stream_layout(term.body, term.down, term.across, run, inner)
    step = functools.reduce(Usage.then, (_step(rows, term, frame, inner) for rows in layout.rows), Usage(STEP_WORK))
    result, height = layout.rows[-1], tile[term.down] if term.down else 1
    patch, steps = result.patch(tile, run), -(-(height + layout.warm_up) // ahead) * ahead
    length, runs = math.prod(patch[result.across :]), height * math.prod(patch[: result.across])
    pieces = sum(_pieces(variable, length, len(patch) - 1 - result.across) for variable in frame.sink)
    written = runs * length * layout.lanes * _bytes(result.stage.gen)
    # Each piece of a sector that is written by itself is a request of its own to the L2 cache.
    scattered = 0 if term.staged else max(pieces / max(length * _bytes(result.stage.gen) / 16, len(frame.sink)) - 1, 0)
    stores = runs * (4 * length * len(frame.sink) if term.staged else pieces)
    work, moved = steps * step.span + 2 * stores, steps * step.l2_bytes + written * (1 + scattered)
    newest = max(
        math.prod(rows.held(tile, run)) // rows.depth * element_words(rows.stage.gen.body.type) for rows in layout.rows
    )
    return Usage(
        span=MEMORY_LATENCY + max(work * LANE_ISSUE, (steps // ahead - 1) * MEMORY_LATENCY),
        issue=work * WARP / frame.target.lanes,
        local=steps * step.local + stores * (1 if term.staged else 4),
        l2_bytes=moved,
        incoming_bytes=moved,
        reread_bytes=2 * layout.warm_up * step.l2_bytes + written * scattered / 2,
        registers=step.registers + newest,
    ).no_faster_than_pipes()
