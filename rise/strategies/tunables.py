"""The sizes that extraction tries for each low-level pattern, likeliest first."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple, TypeAlias

from rise.backend.check import Frame, contraction_of, usable_shared_bytes
from rise.backend.shared_tiles import CHUNK
from rise.hardware.declarations import Contraction
from rise.hardware.targets import LINE, Target
from rise.ir import sizes
from rise.ir.accesses import by_locality, space_of
from rise.ir.indexed import THREADS, WARP, WARPGROUP
from rise.ir.lowered import AsMatrix, FoldTiles, MapAt, MapBlocks, Mma, Pipeline, Spread, Vector
from rise.ir.sizes import Axis
from rise.ir.terms import Term
from rise.ir.types import leaf_types, scalar_of
from rise.rules.analysis import longest
from rise.strategies.footprints import all_reads, formula_of
from rise.strategies.usage import L2_BYTES_PER_CYCLE, Usage

Tunables: TypeAlias = dict[str, Any]
Shape: TypeAlias = tuple[int, ...]

MOST_SLOTS = 128
# The most stages of a ring, with a producer and without.
DEEPEST_RING = {True: 8, False: 4}
THREAD_STEP = 16


class Aim(NamedTuple):
    """What a block's tile was sized for. Below it, only choices that lead there are tried."""

    level: str = ""
    """The units that do the arithmetic."""
    fragment: bool = False
    primitive: Contraction | None = None
    depth: Axis | None = None
    room: int = 0
    """Bytes of shared memory that are left."""

    @property
    def family(self) -> tuple[Any, ...]:
        return self.level, self.fragment, self.primitive


def proposals(term: Term, frame: Frame, aim: Aim) -> list[Tunables]:
    """Values for the open fields of a term inside a block."""
    match term:
        case MapAt(level=level):
            fills_shared = any(space_of(variable) == "shared" for variable in frame.sink)
            wanted = level == "thread" if fills_shared else (level, not frame.sink) == (aim.level, aim.fragment)
            return [{"sizes": shape} for shape in _unit_tiles(term, frame)] if wanted else []
        case FoldTiles(axes):
            return [{"sizes": _step(axes, aim)}]
        case AsMatrix(via=via) if via:
            return [{"buffers": count} for count in (2, 4)]
        case Mma(primitive) if primitive is not aim.primitive:
            return []
    return [{}]


def is_unbeatable(aim: Aim, tunables: Tunables, term: MapBlocks) -> bool:
    """Whether the tile is for tensor cores and is filled well enough that slower units need not be tried."""
    filled = math.prod(min(_extent(axis) / size, 1) for axis, size in zip(term.axes, tunables["sizes"], strict=True))
    return aim.primitive is not None and aim.depth is not None and filled >= 0.5 and _extent(aim.depth) >= 8


def ring_depth(term: Pipeline, aim: Aim, step: Usage) -> Tunables:
    """As many stages as there is room for."""
    return {"stages": max(2, min(DEEPEST_RING[term.producer], aim.room // max(step.shared_bytes, 1)))}


def block_proposals(term: MapBlocks, target: Target, below: list[Term], breadth: int) -> Iterator[tuple[Tunables, Aim]]:
    """`below` has every pattern that the body may come to hold."""
    products = {(part.primitive, part.roles): part for part in below if isinstance(part, Mma)}
    for product in sorted(products.values(), key=lambda part: -contraction_of(part).rate):
        yield from _product_blocks(term.axes, product, target, breadth)
    if any(isinstance(part, FoldTiles) for part in below):
        yield from _register_blocks(term.axes, target)
    if any(isinstance(part, Spread) for part in below):
        for warps in (8, 2):
            shape = _filled(term.axes, warps)
            yield {"sizes": shape, "threads": WARP * min(warps, math.prod(shape))}, Aim("warp")
    vectors = any(isinstance(part, Vector) and part.axes == term.axes for part in below)
    for shape, threads in dict.fromkeys(_element_blocks(term, vectors)):
        yield {"sizes": shape, "threads": threads}, Aim("thread")


def _extent(axis: Axis) -> int:
    return max(sizes.typical(axis.extent), 1)


def _power_above(number: int) -> int:
    return 1 << (number - 1).bit_length()


def _filled(axes: Sequence[Axis], elements: int, run: int = 1) -> Shape:
    """A tile of at most `elements`, which takes as much as it can of each axis from the last."""
    shape = []
    for axis in reversed(axes):
        whole = -(-_extent(axis) // run) * run
        pieces = -(-whole // elements)
        # Even pieces waste less than a last one that is nearly empty.
        shape.append(whole if pieces == 1 else min(elements, -(-whole // (pieces * WARP * run)) * WARP * run))
        elements, run = max(elements // shape[-1], 1), 1
    return tuple(reversed(shape))


def _vector_width(term: Term) -> int:
    return CHUNK // max((scalar_of(leaf).bytes for leaf in leaf_types(term.type)), default=CHUNK)


def _element_blocks(term: MapBlocks, vectors: bool) -> Iterator[tuple[Shape, int]]:
    width = _vector_width(term)
    for threads, turns, run in [(256, 1, width), (256, 2, width), (256, 4, 1)] * vectors + [(256, 1, 1), (64, 1, 1)]:
        shape = _filled(term.axes, threads * turns * run, run)
        yield shape, min(threads, -(-math.prod(shape) // (WARP * run)) * WARP)
    # A square tile suits a read that runs along another axis than the result.
    for read in all_reads(formula_of(term.body.children[0])):
        own = by_locality(read, (axis for axis in term.axes if axis in read.free and axis.extent != 1))
        if term.axes[-1:] and term.axes[-1] in own[:-1] and min(map(_extent, (own[-1], term.axes[-1]))) >= WARP // 2:
            yield tuple(WARP if axis in (own[-1], term.axes[-1]) else 1 for axis in term.axes), 256


def _register_blocks(axes: tuple[Axis, ...], target: Target) -> Iterator[tuple[Tunables, Aim]]:
    plane = [axis for axis in axes if axis.extent != 1][-2:]
    outputs, aim = math.prod(map(_extent, axes)), Aim("thread", True, room=usable_shared_bytes(target, 2))
    tiles = sorted(((128, 256), (64, 256), (32, 64)), key=lambda tile: outputs < tile[0] ** 2 * target.multiprocessors)
    for side, threads in tiles if len(plane) == 2 else ():
        yield {"sizes": tuple(side if axis in plane else 1 for axis in axes), "threads": threads, "band": 8}, aim


def _product_blocks(
    axes: tuple[Axis, ...], product: Mma, target: Target, breadth: int
) -> Iterator[tuple[Tunables, Aim]]:
    primitive, (rows, columns, depth) = contraction_of(product), product.roles
    batch = math.prod(_extent(axis) for axis in axes if axis not in product.roles)
    # Only an asynchronous instruction leaves the threads time enough to gain from staying resident, or from clusters.
    asynchronous = primitive.group is not None
    for height, width, threads in _ranked_tiles(primitive, target, batch, _extent(rows), _extent(columns))[:breadth]:
        counts = {rows: -(-_extent(rows) // height), columns: -(-_extent(columns) // width)}
        shape = tuple({rows: height, columns: width}.get(axis, 1) for axis in axes)
        crowded = batch * math.prod(counts.values()) > target.multiprocessors
        pairs = [axis for axis, count in counts.items() if count > 1 and target.clusters and asynchronous]
        for resident, paired in itertools.product((1, 2)[: 1 + (crowded and threads == WARPGROUP)], (None, *pairs)):
            # A band about as tall as the blocks that run together are wide keeps their operands fewest.
            band = _power_above(math.isqrt(target.multiprocessors * resident * width // height) * 2 // 3 + 1)
            tunables = {
                "sizes": shape,
                "threads": threads,
                "resident": resident * asynchronous,
                "band": band // 2 if paired is rows else band,
                "cluster": tuple(2 if axis is paired else 1 for axis in axes) if paired else None,
            }
            yield tunables, Aim(primitive.level, True, primitive, depth, usable_shared_bytes(target, resident))


@lru_cache(maxsize=64)
def _ranked_tiles(primitive: Contraction, target: Target, batch: int, rows: int, columns: int) -> list[Shape]:
    def bound(tile: Shape) -> tuple[float, int, int]:
        """Cycles for each unit of depth, if nothing but arithmetic and loads took time."""
        height, width, threads = tile
        waves = -(-batch * -(-rows // height) * -(-columns // width) // target.multiprocessors)
        # An operand is loaded in whole cache lines.
        loads = sum(-(-side * primitive.operand.bytes // LINE) * LINE for side in (height, width)) / L2_BYTES_PER_CYCLE
        arithmetic = height * width / target.tensor_rate / primitive.rate
        return waves * (max(arithmetic, loads) + loads / 4), height, -threads

    return sorted(_product_tiles(primitive), key=bound)


@cache
def _product_tiles(primitive: Contraction) -> list[Shape]:
    """Heights, widths and threads, such that each thread's share of the accumulator fits its registers."""
    if primitive.threads == WARP:
        shapes = itertools.product((32, 64, 128, 256), (32, 64, 128, 256), (128, 256))
    else:
        shapes = itertools.product((64, 128, 192, 256), (8, *range(16, 257, 16)), (128, 256, 384))
    return [
        (height, width, threads)
        for height, width, threads in shapes
        if height * width / threads <= (MOST_SLOTS if threads <= 256 else MOST_SLOTS * 3 // 4)
        and (threads == WARPGROUP or height * width / threads >= 32)
        and height % (primitive.rows * (threads // WARPGROUP if primitive.threads > WARP else 1)) == 0
    ]


def _unit_tiles(term: MapAt, frame: Frame) -> list[Shape]:
    whole = frame.shape(term.axes)
    if frame.sink:
        ones, run = (1,) * len(whole), _vector_width(term)
        vectors = term.level == "thread" and whole and run > 1 and whole[-1] % run == 0
        return [ones, (*ones[1:], run)] if vectors else [ones]
    units = frame.threads // THREADS[term.level]
    splits = ([n for n in (1, 2, 3, 4, 8, 16, 32) if units % n == 0 and size % n == 0] for size in whole)
    shapes = [tuple(map(int.__floordiv__, whole, s)) for s in itertools.product(*splits) if math.prod(s) == units]
    # Square tiles load the least, but a wide instruction may prefer the next.
    return sorted(shapes, key=sum)[: 1 if term.level == "thread" else 2]


def _step(axes: tuple[Axis, ...], aim: Aim) -> Shape:
    depth = aim.depth or longest(axes)
    length = min(THREAD_STEP, _extent(depth))
    if aim.primitive:
        whole = -(-_extent(depth) // aim.primitive.depth) * aim.primitive.depth
        length = min(LINE // aim.primitive.operand.bytes, whole)
    return tuple(length if axis is depth else 1 for axis in axes)
