"""What makes a lowered term runnable. Extraction and the emitter both walk terms through `frames`."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from rise.backend.plan import LONGEST_MAPPED_AXIS
from rise.backend.shared_tiles import ALIGNMENT, CHUNK, SWIZZLE_ROWS, TileLayout
from rise.hardware.declarations import (
    BoxCopy,
    ChunkCopy,
    Contraction,
    Descriptor,
    FragmentLayout,
    Instruction,
    MatrixCopy,
)
from rise.hardware.targets import Target
from rise.ir import sizes
from rise.ir.accesses import Box, box_of, space_of
from rise.ir.build import at_axes
from rise.ir.errors import ScheduleError
from rise.ir.indexed import THREADS, Bind, Combine, Gen, Read, Store
from rise.ir.lowered import (
    AsFragment,
    AsMatrix,
    Copy,
    FoldTiles,
    MapAt,
    MapBlocks,
    MapFragment,
    Mma,
    Pipeline,
    Primitive,
    Spread,
    Tile,
    Tiled,
    Vector,
)
from rise.ir.sizes import Axis
from rise.ir.terms import Term, Var
from rise.ir.types import scalar_of

MOST_THREADS = 1024
# What a thread needs beside its fragments.
BASE_REGISTERS = 32
PRODUCER_THREADS = THREADS["warpgroup"]
STAGING_ROWS, STAGING_PITCH = 16, 128
# A stage of a ring has two barriers of 8 bytes.
MOST_STAGES = 16
BARRIER_BYTES = 16 * MOST_STAGES


class Frame(NamedTuple):
    """Where a term stands: who runs it, on how large a tile, and where its value goes."""

    target: Target
    level: str = "grid"
    threads: int = 0
    tile: tuple[tuple[Axis, int], ...] = ()
    block_tile: tuple[tuple[Axis, int], ...] = ()
    cluster: tuple[tuple[Axis, int], ...] = ()
    resident: int = 1
    registers: int = 0
    """What each thread starts with. It may claim more, but one instruction cannot use them."""
    sink: tuple[Var, ...] = ()
    """The variables that it is written to; none for a fragment."""
    ahead: str = ""
    """`threads` or `producer`, if it is a store that a pipeline runs ahead, and by whom."""
    staged: int = 0
    """If the fragment is for a staged write, the bytes of each element that is written."""
    gatherer: Primitive | None = None
    operand: FragmentLayout | Descriptor | None = None
    """The form in which an instruction takes it."""

    def size(self, axis: Axis) -> int:
        """The tile's length; an axis that no loop has narrowed has its typical extent."""
        for known, size in self.tile:
            if known is axis:
                return size
        return sizes.typical(axis.extent)

    def shape(self, axes: tuple[Axis, ...]) -> tuple[int, ...]:
        return tuple([self.size(axis) for axis in axes])

    def narrowed(self, axes: tuple[Axis, ...], shape: tuple[int, ...], **changes: Any) -> Frame:
        tile = tuple((dict(self.tile) | dict(zip(axes, shape, strict=True))).items())
        inner = self._replace(tile=tile, **changes)
        return inner._replace(block_tile=tile) if inner.level == "block" else inner

    def layout(self, variable: Var, axes: tuple[Axis, ...]) -> TileLayout:
        assert variable.memory is not None
        shape = self._replace(tile=self.block_tile).shape(axes)
        return TileLayout(scalar_of(variable.type), shape, variable.memory.swizzle)


def require(holds: object, term: Term, condition: str) -> None:
    if not holds:
        raise ScheduleError(f"{term.keyword}: {condition}")


def axes_of(tile: Term) -> tuple[Axis, ...]:
    match tile:
        case AsMatrix(inner) | FoldTiles(body=inner) | Store(body=inner):
            return axes_of(inner)
        case Gen(axes) | Tiled(axes) | Tile(axes) | MapFragment(axes) | Mma(axes=axes):
            return axes
    raise ScheduleError(f"{tile.keyword}: is not a tile")


def contraction_of(term: Mma) -> Contraction:
    assert isinstance(term.primitive, Contraction)
    return term.primitive


def frames(term: Term, frame: Frame) -> list[Frame | None]:
    """Checks `term` alone, and gives the frame of each of its children that is itself a schedule."""
    require(
        not frame.ahead or frame.sink or isinstance(term, Store | Bind), term, "a pipeline's body begins with a store"
    )
    require(frame.ahead != "producer" or isinstance(term, Store | Bind | Copy), term, "a producer only starts copies")
    match term:
        case Store(binds):
            space = {"grid": "global", "block": "shared"}.get(frame.level)
            spaces = {space_of(variable) for bind in binds for variable in bind.variables}
            require(spaces <= {space}, term, "the grid stores to global memory, and a block to shared")
            return [*[frame._replace(staged=0, gatherer=None)] * len(binds), frame._replace(ahead="")]
        case Bind(variables):
            return [frame._replace(sink=variables)]
        case Combine():
            require(frame.level == "grid", term, "is a whole stage")
            return [None, frame, frame]
        case MapBlocks():
            return [_blocks(term, frame)]
        case MapAt():
            return [_units(term, frame)]
        case FoldTiles(axes, sizes=shape):
            require(frame.level == "block" and not frame.sink, term, "gives a block's fragment")
            require(shape is not None, term, "has no sizes")
            ahead = ("producer" if term.producer else "threads") if isinstance(term, Pipeline) else ""
            require(ahead == "producer" or not frame.cluster, term, "only a producer's copies serve a cluster")
            threads = frame.threads + PRODUCER_THREADS * (ahead == "producer")
            registers = starting_registers(frame.target, threads, frame.resident)
            return [frame.narrowed(axes, shape or (), ahead=ahead, registers=registers), None]
        case MapFragment():
            require(not frame.sink, term, "gives a fragment")
            return [None, frame]
        case AsMatrix():
            _check_write(term, frame)
            return [frame._replace(sink=(), staged=scalar_of(term.type).bytes * term.staged, gatherer=term.gatherer)]
        case Mma():
            _check_mma(term, frame)
            forms = contraction_of(term).a, contraction_of(term).b
            return [*(frame._replace(operand=form) for form in forms), None]
        case AsFragment(via=via):
            _check_primitive(term, via, frame)
            if isinstance(via, MatrixCopy):
                require(frame.operand in via.layouts, term, f"{via} does not give the layout that is needed")
                require(frame.layout(_tile_of(term), term.axes).swizzle, term, f"{via} loads from a swizzled tile")
        case Copy():
            _check_copy(term, frame)
        case Spread():
            require(frame.level == "warp" and frame.sink, term, "is a warp's tile, written to memory")
        case Vector():
            require(frame.level == "thread" and frame.sink, term, "is a thread's tile, written to memory")
        case Gen(level=level, fragment=fragment):
            require(level == frame.level == "thread", term, f"a tile at level {level} is not yet given to threads")
            require(fragment == (not frame.sink) and not frame.staged, term, "is not held where its user expects")
        case _:
            require(False, term, "is not a low-level pattern")
    return [None] * len(term.children)


def _blocks(term: MapBlocks, frame: Frame) -> Frame:
    require(frame.level == "grid", term, f"cannot be nested in a {frame.level}")
    require(term.sizes is not None and term.threads, term, "has no sizes")
    threads = term.threads or 0
    require(threads % 32 == 0 and 0 < threads <= MOST_THREADS, term, f"a block cannot have {threads} threads")
    cluster = tuple((axis, n) for axis, n in zip(term.axes, term.cluster or (), strict=False) if n > 1)
    require(not cluster or frame.target.clusters, term, f"{frame.target.name} has no clusters")
    block = frame._replace(level="block", threads=threads, cluster=cluster, resident=term.resident or 1)
    return block.narrowed(term.axes, term.sizes or ())


def starting_registers(target: Target, threads: int, resident: int) -> int:
    return target.registers // (resident * threads) // 8 * 8


def _units(term: MapAt, frame: Frame) -> Frame:
    threads, shape = THREADS[term.level], term.sizes or ()
    nested = frame.level != "grid" and frame.threads % threads == 0 and frame.level not in (term.level, "thread")
    require(nested, term, f"{term.level}s cannot be nested in a {frame.level} of {frame.threads} threads")
    require(term.sizes is not None, term, "has no sizes")
    whole = frame.shape(term.axes)
    require(all(a % b == 0 for a, b in zip(whole, shape, strict=True)), term, f"{shape} does not divide {whole}")
    one_each = math.prod(whole) // math.prod(shape) == frame.threads // threads
    require(frame.sink or one_each, term, f"a fragment needs one tile for each {term.level}")
    require(not frame.cluster or not frame.sink, term, "only a producer's copies serve a cluster")
    return frame.narrowed(term.axes, shape, level=term.level, threads=threads)


def _check_primitive(term: Term, primitive: object, frame: Frame) -> None:
    runs = primitive is None or (isinstance(primitive, Instruction) and primitive.runs_on(frame.target))
    require(runs, term, f"{frame.target.name} does not have {primitive}")


def _tile_of(operand: AsFragment) -> Var:
    match operand.body:
        case Read(Var() as tile, indices) if space_of(tile) == "shared" and indices == at_axes(operand.axes):
            return tile
    raise ScheduleError("as_fragment: its operand is not a shared tile")


def _check_mma(term: Mma, frame: Frame) -> None:
    primitive = contraction_of(term)
    _check_primitive(term, primitive, frame)
    require(frame.level == primitive.level and not frame.sink, term, f"gives a {primitive.level}'s fragment")
    rows, columns, depth = frame.shape(term.roles)
    fits = rows % primitive.rows == 0 and depth % primitive.depth == 0 and primitive.width(columns)
    require(fits, term, f"{primitive} does not tile {rows} x {columns} x {depth}")
    slots = primitive.rows * (primitive.width(columns) or 0) // primitive.threads
    require(slots + BASE_REGISTERS <= frame.registers, term, f"an instruction needs over {frame.registers} registers")
    others = (axis for axis in (*term.axes, *term.reduced) if axis not in term.roles)
    require(all(dict(frame.block_tile).get(axis) == 1 for axis in others), term, "its other axes must have length 1")
    for operand, form, own in ((term.a, primitive.a, term.roles[0]), (term.b, primitive.b, term.roles[1])):
        layout = frame.layout(_tile_of(operand), operand.axes)
        if isinstance(form, Descriptor):
            require(layout.swizzle == form.swizzle, term, f"{primitive} reads tiles swizzled by {form.swizzle} bytes")
            step = primitive.rows if own is term.roles[0] else primitive.width(columns) or 0
            starts_panels = step % layout.panel_width == 0 or step == layout.shape[-1]
            require(operand.axes[-1] is not own or starts_panels, term, "each instruction must start at a panel")
    if frame.staged:
        gather = frame.gatherer
        strips = primitive.c.strip == STAGING_ROWS and columns % 16 == 0 and term.roles[1] is term.axes[-1]
        require(strips, term, "a staged write needs strips of rows, a multiple of 16 long, along the last axis")
        require(not isinstance(gather, MatrixCopy) or primitive.c in gather.layouts, term, f"{gather} does not fit")
        require(columns * frame.staged % 32 == 0, term, "a staged write needs rows of a multiple of 32 bytes")


def written_box(variable: Var, axes: tuple[Axis, ...]) -> Box | None:
    return box_of(Read(variable, at_axes(axes)), axes)


def _check_write(term: AsMatrix, frame: Frame) -> None:
    require(frame.level == "block" and len(frame.sink) == 1, term, "writes a block's fragment to one array")
    require(space_of(frame.sink[0]) == "global", term, "writes to global memory")
    require(term.staged or not (term.via or term.gatherer), term, "only a staged write uses primitives")
    for primitive in (term.gatherer, term.via):
        _check_primitive(term, primitive, frame)
    if isinstance(term.via, BoxCopy):
        axes = axes_of(term)
        whole_chunks = sizes.divisor_of(axes[-1].extent) * scalar_of(term.type).bytes % CHUNK == 0
        require(written_box(frame.sink[0], axes) and whole_chunks, term, "the rows are not aligned")
        require(len(axes) <= term.via.rank and _is_addressable(axes), term, f"{term.via} cannot address the array")


def _check_copy(term: Copy, frame: Frame) -> None:
    _check_primitive(term, term.via, frame)
    require(frame.level == "block" and frame.sink and space_of(frame.sink[0]) == "shared", term, "fills a shared tile")
    require(box_of(term.body, term.axes), term, "the rows are not aligned")
    layout = frame.layout(frame.sink[0], term.axes)
    require(layout.swizzle and layout.shape[-1] * layout.scalar.bytes % CHUNK == 0, term, "fills swizzled chunks")
    if isinstance(term.via, ChunkCopy):
        require(frame.ahead == "threads", term, f"{term.via} runs in a pipeline with no producer")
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


def own_shared_bytes(term: Term, frame: Frame) -> int:
    """The shared memory that `term` itself allocates; a pipeline multiplies what its body does."""
    match term:
        case Bind(variables, value) if frame.level == "block":
            return sum(frame.layout(variable, axes_of(value)).bytes for variable in variables)
        case AsMatrix(staged=True):
            return frame.threads // 32 * (term.buffers or 1) * STAGING_ROWS * STAGING_PITCH
    return 0


def usable_shared_bytes(target: Target, blocks: int = 1) -> int:
    """What each of `blocks` on a multiprocessor can allocate, less the room for alignment and barriers."""
    return (target.shared_bytes + 1024) // blocks - 1024 - ALIGNMENT - BARRIER_BYTES


@lru_cache(maxsize=256)
def check(term: Term, frame: Frame) -> int:
    """Refuses a schedule that cannot run. Gives the most shared memory that one of its blocks needs."""
    needs = [check(child, inner) for child, inner in zip(term.children, frames(term, frame), strict=True) if inner]
    if isinstance(term, Pipeline):
        require(term.stages and 1 < term.stages <= MOST_STAGES, term, f"needs 2 to {MOST_STAGES} stages")
        return sum(needs) * (term.stages or 0)
    if isinstance(term, MapBlocks):
        room = usable_shared_bytes(frame.target)
        require(needs[0] <= room, term, f"needs {needs[0]} bytes of shared memory, and a block has {room}")
    return max(needs, default=0) if frame.level == "grid" else own_shared_bytes(term, frame) + sum(needs)
