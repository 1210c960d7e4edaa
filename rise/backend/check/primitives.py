"""What the patterns that use a hardware primitive demand of their place."""

from __future__ import annotations

import math
from dataclasses import replace

from rise.backend.check.demands import BASE_REGISTERS, axes_of, contraction_of, require
from rise.backend.check.frame import Frame
from rise.backend.layout.shared_tiles import CHUNK, SWIZZLE_ROWS, TileLayout
from rise.backend.plan import LONGEST_MAPPED_AXIS
from rise.hardware.declarations import (
    BoxCopy,
    ChunkCopy,
    Descriptor,
    Instruction,
    MatrixCopy,
    OpaqueLayout,
)
from rise.hardware.tensor_cores import HELD
from rise.ir import sizes
from rise.ir.analysis.accesses import Box, box_of, chunks_of, reads_in, space_of
from rise.ir.build import at_axes
from rise.ir.errors import ScheduleError
from rise.ir.indexed import Read
from rise.ir.lowered import (
    AsFragment,
    AsMatrix,
    Copy,
    FillFragment,
    Mma,
)
from rise.ir.sizes import Axis
from rise.ir.terms import Term, Var
from rise.ir.types import scalar_of

STAGING_ROWS, STAGING_PITCH = 16, 128


def check_primitive(term: Term, primitive: object, frame: Frame) -> None:
    runs = primitive is None or (isinstance(primitive, Instruction) and primitive.runs_on(frame.target))
    require(runs, term, f"{frame.target.name} does not have {primitive}")


def tile_of(operand: AsFragment) -> Var:
    match operand.body:
        case Read(Var() as tile, indices) if space_of(tile) == "shared" and indices == at_axes(operand.axes):
            return tile
    raise ScheduleError("as_fragment: its operand is not a shared tile")


def is_held(operand: AsFragment) -> bool:
    """Whether it is computed from products in registers, and not taken from a shared tile."""
    return bool(reads_in(operand.body, "registers"))


def check_mma(term: Mma, frame: Frame) -> None:
    primitive = contraction_of(term)
    check_primitive(term, primitive, frame)
    require(frame.level == primitive.level and not frame.sink, term, f"gives a {primitive.level}'s fragment")
    rows, columns, depth = frame.shape(term.roles)
    fits = rows % primitive.rows == 0 and depth % primitive.depth == 0 and primitive.width(columns)
    require(fits, term, f"{primitive} does not tile {rows} x {columns} x {depth}")
    slots = primitive.rows * (primitive.width(columns) or 0) // primitive.threads * primitive.slot_registers
    require(slots + BASE_REGISTERS <= frame.registers, term, f"an instruction needs over {frame.registers} registers")
    others = [axis for axis in (*term.axes, *term.reduced) if axis not in term.roles]
    require(all(dict(frame.tile).get(axis) == 1 for axis in others), term, "its other axes must have length 1")
    outermost = all(set(operand.axes[-2:]) <= set(term.roles) for operand in (term.a, term.b))
    whole = all(dict(frame.block_tile)[axis] == 1 for axis in others)
    require(whole or outermost, term, "a shared tile must hold each of its matrices in one piece")
    in_rows = frame.reduced is term.roles[1] and primitive.c.strip
    require(frame.reduced is None or in_rows, term, "only its rows can be reduced, if its warps hold strips of them")
    require(not frame.held or primitive.c is HELD, term, f"no product can read the accumulator of {primitive}")
    require(not frame.held or isinstance(term.c, FillFragment), term, "a product that is held starts afresh")
    own_rows = not frame.rows or (
        term.roles[0] in frame.rows and term.roles[1] not in frame.rows and primitive.c is HELD
    )
    require(own_rows, term, "its rows are not those that the fold carries")
    if is_held(term.a):
        require(primitive.a is HELD and primitive.operand_bytes == 2, term, f"{primitive} cannot take an accumulator")
        in_place = term.a.axes[-1] is term.roles[2] and term.roles[1] not in term.a.axes
        require(in_place, term, "an operand from registers lies over the rows, and then the depth")
    sides = (term.a, primitive.a, term.roles[0]), (term.b, primitive.b, term.roles[1])
    for operand, form, own in sides[is_held(term.a) :]:
        layout = frame.layout(tile_of(operand), operand.axes)
        padded = layout.padding == CHUNK and not layout.swizzle
        require(padded or not isinstance(form, OpaqueLayout), term, f"{primitive} reads tiles padded by {CHUNK} bytes")
        if isinstance(form, Descriptor):
            require(layout.swizzle == form.swizzle, term, f"{primitive} reads tiles swizzled by {form.swizzle} bytes")
            step = primitive.rows if own is term.roles[0] else primitive.width(columns) or 0
            starts_panels = step % layout.panel_width == 0 or step == layout.shape[-1]
            require(operand.axes[-1] is not own or form.transposes, term, f"{primitive} needs its depth contiguous")
            require(operand.axes[-1] is not own or starts_panels, term, "each instruction must start at a panel")
    if frame.staged:
        gather = frame.gatherer
        strips = primitive.c.strip == STAGING_ROWS and columns % 16 == 0 and term.roles[1] is term.axes[-1]
        require(strips, term, "a staged write needs strips of rows, a multiple of 16 long, along the last axis")
        require(not isinstance(gather, MatrixCopy) or primitive.c in gather.layouts, term, f"{gather} does not fit")
        require(columns * frame.staged % 32 == 0, term, "a staged write needs rows of a multiple of 32 bytes")


def written_box(variable: Var, axes: tuple[Axis, ...]) -> Box | None:
    return box_of(Read(variable, at_axes(axes)), axes)


def check_write(term: AsMatrix, frame: Frame) -> None:
    require(frame.level == "block" and len(frame.sink) == 1, term, "writes a block's fragment to one array")
    require(space_of(frame.sink[0]) == "global", term, "writes to global memory")
    require(term.staged or not (term.via or term.gatherer), term, "only a staged write uses primitives")
    for primitive in (term.gatherer, term.via):
        check_primitive(term, primitive, frame)
    if isinstance(term.via, BoxCopy):
        axes = axes_of(term)
        whole_chunks = sizes.divisor_of(axes[-1].extent) * scalar_of(term.type).bytes % CHUNK == 0
        require(written_box(frame.sink[0], axes) and whole_chunks, term, "the rows are not aligned")
        require(len(axes) <= term.via.rank and _is_addressable(axes), term, f"{term.via} cannot address the array")


def check_copy(term: Copy, frame: Frame) -> None:
    check_primitive(term, term.via, frame)
    require(frame.level == "block" and frame.sink and space_of(frame.sink[0]) == "shared", term, "fills a shared tile")
    aligned = chunks_of(term.body, term.axes[-1]) if isinstance(term.via, ChunkCopy) else box_of(term.body, term.axes)
    require(aligned, term, "the rows are not aligned")
    layout = frame.layout(frame.sink[0], term.axes)
    in_chunks = layout.swizzle or (layout.padding == CHUNK and isinstance(term.via, ChunkCopy))
    require(in_chunks and layout.shape[-1] * layout.scalar.bytes % CHUNK == 0, term, "fills a tile of whole chunks")
    if isinstance(term.via, ChunkCopy):
        require(frame.ahead and not frame.cluster, term, f"{term.via} runs in a pipeline, and serves no cluster")
    else:
        assert isinstance(term.via, BoxCopy)
        require(frame.ahead == "producer", term, f"{term.via} runs in a pipeline with a producer")
        share = shared_part(term, frame)
        fits = len(term.axes) <= term.via.rank and max(share.shape[:-1]) <= term.via.longest
        parts = math.prod(layout.shape) // math.prod(share.shape)
        whole_groups = parts == 1 or math.prod(share.shape[:-1]) * parts == layout.rows == share.rows * parts
        require(fits and whole_groups, term, f"{term.via} has no box for the tile {layout.shape}")
        require(_is_addressable(term.axes), term, f"{term.via} cannot address the array")


def _is_addressable(axes: tuple[Axis, ...]) -> bool:
    """A box's coordinates are 32-bit. The runtime refuses a symbolic size that turns out too long."""
    return all(sizes.typical(axis.extent) <= LONGEST_MAPPED_AXIS for axis in axes)


def sharers(term: Copy, frame: Frame) -> list[tuple[Axis, int]]:
    """The axes of the cluster along which blocks want the same tile."""
    return [(axis, count) for axis, count in frame.cluster if axis not in term.axes]


def shared_part(term: Copy, frame: Frame) -> TileLayout:
    """The rows of a tile that one block loads for all that share it."""
    layout = frame.layout(frame.sink[0], term.axes)
    parts, shape = math.prod(count for _, count in sharers(term, frame)), list(layout.shape)
    longest = shape.index(max(shape[:-1]))
    require(parts == 1 or shape[longest] % (parts * SWIZZLE_ROWS) == 0, term, "its rows cannot be shared out")
    shape[longest] //= parts
    return replace(layout, shape=tuple(shape))
