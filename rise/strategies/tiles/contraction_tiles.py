"""The tiles that are tried for a fragment: on tensor cores, or in the registers of single threads."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from functools import cache, lru_cache

from rise.backend.check.demands import contraction_of
from rise.backend.check.frame import Frame
from rise.backend.check.primitives import is_held
from rise.backend.emit.register_tiles import run_in_tile
from rise.backend.layout.shared_memory import usable_shared_bytes
from rise.backend.layout.shared_tiles import CHUNK
from rise.hardware.declarations import Contraction
from rise.hardware.targets import LINE, Target
from rise.ir.analysis.accesses import reads_in
from rise.ir.indexed import THREADS, WARP, WARPGROUP
from rise.ir.lowered import FoldTiles, MapAt, Mma
from rise.ir.sizes import Axis, power_above
from rise.ir.terms import Idx
from rise.ir.types import scalar_of
from rise.rules.analysis import longest
from rise.strategies.cost.usage import L2_BYTES_PER_CYCLE
from rise.strategies.tiles.aims import Aim, Proposal, Shape, Tunables, extent_of

MOST_SLOTS, WIDEST_FED = 128, 256
# Heights, widths and threads.
REGISTER_TILES = ((128, 256, 256), (128, 128, 256), (64, 128, 128), (64, 64, 128), (32, 32, 64))
OTHER_TILES = tuple(
    x
    for x in itertools.product(*[(32, 64, 128, 256)] * 2, (64, 128, 256, 512))
    if 16 <= x[0] * x[1] // x[2] <= MOST_SLOTS
)
# A warp takes a whole product that is no larger than this on each side, and a block takes several.
SMALL_SIDE, SMALL_PRODUCTS = 32, 4


def register_blocks(
    axes: tuple[Axis, ...], spanned: tuple[Axis, ...], target: Target, is_wide: bool
) -> Iterator[Proposal]:
    """The fragment lies over `spanned`, which may have one more axis than the launch's own."""
    plane = [axis for axis in spanned if axis.extent != 1][-2:]
    if len(plane) < 2:
        return
    shapes = []
    for height, width, threads in (*REGISTER_TILES, *OTHER_TILES * is_wide):
        sides = [min(side, power_above(extent_of(axis))) for axis, side in zip(plane, (height, width), strict=True)]
        tile = dict(zip(plane, sides, strict=True))
        # Small matrices go several to a block.
        batch = [axis for axis in axes if axis not in plane][-1:] if 4 * math.prod(sides) <= 32 * 32 else []
        tile |= {axis: min(32 * 32 // math.prod(sides), power_above(extent_of(axis))) for axis in batch}
        blocks = math.prod(-(-extent_of(axis) // tile.get(axis, 1)) for axis in axes)
        count = math.prod(tile.values())
        if count >= WARP:
            # Each block's arithmetic and loads, for each of those that a multiprocessor takes.
            cycles = -(-blocks // target.multiprocessors) * (count + 8 * sum(tile.values()))
            shapes.append((cycles, tile, max(min(threads, count // 8), WARP)))
    for _, tile, threads in sorted(shapes, key=lambda shape: shape[0])[: None if is_wide else 3]:
        large = math.prod(tile.values()) >= 128 * 128
        for resident in (1, 0)[not large :]:
            tunables = {"sizes": tuple(tile.get(axis, 1) for axis in axes), "threads": threads, "band": 8}
            room = usable_shared_bytes(target, 1 if resident else 2 if large else 4)
            yield tunables | {"resident": resident}, Aim("thread", True, room=room, width=tile[plane[-1]])


def product_blocks(axes: tuple[Axis, ...], product: Mma, sums: int, target: Target, breadth: int) -> Iterator[Proposal]:
    """`sums` is how many accumulators the product needs."""
    primitive, (rows, columns, _) = contraction_of(product), product.roles
    others = [axis for axis in axes if axis not in product.roles]
    batch, reduced = math.prod(map(extent_of, others)), columns not in axes
    aim = Aim(primitive.level, True, primitive, product.roles, is_fed=is_held(product.a))
    if aim.is_fed:
        yield from _fed_blocks(axes, aim, target)
        return
    # Only an asynchronous instruction leaves the threads time enough to gain from staying resident, or from clusters.
    asynchronous = primitive.group is not None
    if primitive.threads == WARP and others and max(map(extent_of, (rows, columns))) <= SMALL_SIDE:
        tile = {rows: max(power_above(extent_of(rows)), 16), columns: max(power_above(extent_of(columns)), 16)}
        shape = tuple((tile | {others[-1]: SMALL_PRODUCTS}).get(axis, 1) for axis in axes)
        room = usable_shared_bytes(target, 8)
        yield {"sizes": shape, "threads": SMALL_PRODUCTS * WARP}, aim._replace(room=room, width=tile[columns])
    tiles = _ranked_tiles(primitive, target, batch, extent_of(rows), extent_of(columns), sums, reduced)
    for height, width, threads in tiles[:breadth]:
        counts = {
            axis: -(-extent_of(axis) // side) for axis, side in ((rows, height), (columns, width)) if axis in axes
        }
        shape = tuple({rows: height, columns: width}.get(axis, 1) for axis in axes)
        crowded = batch * math.prod(counts.values()) > target.multiprocessors
        pairs = [axis for axis, count in counts.items() if count > 1 and target.clusters and asynchronous]
        for resident, paired in itertools.product((1, 2)[: 1 + (crowded and threads == WARPGROUP)], (None, *pairs)):
            # A band about as tall as the blocks that run together are wide keeps their operands fewest.
            band = power_above(math.isqrt(target.multiprocessors * resident * width // height) * 2 // 3 + 1)
            tunables = {
                "sizes": shape,
                "threads": threads,
                "resident": resident * asynchronous,
                "band": band // 2 if paired is rows else band,
                "cluster": tuple(2 if axis is paired else 1 for axis in axes) if paired else None,
            }
            yield tunables, aim._replace(room=usable_shared_bytes(target, resident), width=width)


def _fed_blocks(axes: tuple[Axis, ...], aim: Aim, target: Target) -> Iterator[Proposal]:
    """A unit takes all the columns that it can, since each tile of them computes the operand afresh."""
    assert aim.primitive is not None
    (rows, columns, _), threads, strip = aim.roles, aim.primitive.threads, aim.primitive.rows
    parts = -(-extent_of(columns) // WIDEST_FED)
    width = -(-extent_of(columns) // (16 * parts)) * 16
    heights = ((128, 2), (192, 3), (64, 1)) if threads == WARPGROUP else ((128, 8), (128, 4), (64, 4), (16, 1))
    fitting = [(height, units) for height, units in heights if height < 2 * max(extent_of(rows), strip)]
    for height, units in fitting:
        # Two larger blocks would leave each thread 128 registers, in which ptxas spills.
        blocks = 2 if units * threads <= WARPGROUP and width <= WIDEST_FED // 2 else 1
        shape = tuple({rows: height, columns: width}.get(axis, 1) for axis in axes)
        tunables = {"sizes": shape, "threads": units * threads, "band": 1}
        for sharing in range(blocks, 0, -1):
            resident = {"resident": sharing * (threads == WARPGROUP)}
            yield tunables | resident, aim._replace(room=usable_shared_bytes(target, sharing), width=width)


@lru_cache(maxsize=64)
def _ranked_tiles(
    primitive: Contraction, target: Target, batch: int, rows: int, columns: int, sums: int, reduced: bool
) -> list[Shape]:
    def bound(tile: Shape) -> tuple[float, int, int]:
        """Cycles for each unit of depth, if nothing but arithmetic and loads took time."""
        height, width, threads = tile
        down, across = batch * -(-rows // height), -(-columns // width)
        waves = -(-down // target.multiprocessors) * across if reduced else -(-down * across // target.multiprocessors)
        # An operand is loaded in whole cache lines.
        loads = sum(-(-side * primitive.operand_bytes // LINE) * LINE for side in (height, width)) / L2_BYTES_PER_CYCLE
        arithmetic = height * width / primitive.multiply_adds(target)
        return waves * (max(arithmetic, loads) + loads / 4), height, -threads

    # Rows that are reduced stay in one warp, so all the units lie one below another.
    tiles = [
        x for x in _product_tiles(primitive, sums) if not reduced or x[0] * primitive.threads >= primitive.rows * x[2]
    ]
    return sorted(tiles, key=bound)


@cache
def _product_tiles(primitive: Contraction, sums: int) -> list[Shape]:
    """Heights, widths and threads, such that each thread's share of the accumulators fits its registers."""
    if primitive.threads == WARP:
        shapes = itertools.product((16, 32, 64, 128, 256), (32, 64, 128, 256), (128, 256))
    else:
        shapes = itertools.product((64, 128, 192, 256), (8, *range(16, 257, 16)), (128, 256, 384))
    return [
        (height, width, threads)
        for height, width, threads in shapes
        if sums * primitive.slot_registers * height * width / threads
        <= (MOST_SLOTS if threads <= 256 else MOST_SLOTS * 3 // 4)
        and (threads == WARPGROUP or height * width / threads >= 32)
        and height % (primitive.rows * (threads // WARPGROUP if primitive.threads > WARP else 1)) == 0
    ]


def unit_fragments(term: MapAt, frame: Frame, aim: Aim) -> list[Tunables]:
    """One tile for each unit. Square tiles load the least, but a wide instruction may prefer the next."""
    whole, units = frame.shape(term.axes), frame.threads // THREADS[term.level]
    splits = ([n for n in (1, 2, 3, 4, 8, 16, 32) if units % n == 0 and size % n == 0] for size in whole)
    shapes = [tuple(map(int.__floordiv__, whole, s)) for s in itertools.product(*splits) if math.prod(s) == units]
    if aim.primitive is None:
        return [{"sizes": shape, "runs": _runs(term, shape)} for shape in sorted(shapes, key=sum)[:1]]

    def fits(shape: Shape) -> bool:
        tile, (rows, columns, _) = dict(zip(term.axes, shape, strict=True)), aim.roles
        assert aim.primitive is not None
        in_one_warp = (frame.reduced is None and not aim.is_fed) or tile[columns] == frame.size(columns)
        return tile[rows] % aim.primitive.rows == 0 and tile[rows] * tile[columns] == math.prod(shape) and in_one_warp

    return [{"sizes": shape} for shape in sorted(filter(fits, shapes), key=sum)[:2]]


def _runs(term: MapAt, shape: Shape) -> Shape:
    """Threads take turns along each axis, in runs that one access loads. So they never meet in a bank."""
    reads = reads_in(term, "shared")
    runs = [max((run_in_tile(x) for x in reads if x.indices[-1] is Idx(axis)), default=1) for axis in term.axes]
    return tuple(map(math.gcd, runs, shape))


def fold_steps(term: FoldTiles, aim: Aim) -> list[Shape]:
    """A cache line of the depth, or all of it. Where registers limit a step, also twice or half that."""
    if aim.primitive:
        depth, width, multiple = aim.roles[2], aim.primitive.operand_bytes, aim.primitive.depth
    else:
        width = max((scalar_of(read.type).bytes for read in reads_in(term, "global")), default=4)
        depth, width, multiple = longest(term.axes), max(width, 2), CHUNK // width
    whole, lines = -(-extent_of(depth) // multiple) * multiple, [LINE]
    if aim.is_fed:
        lines = [2 * LINE, LINE] if aim.width <= WIDEST_FED // 2 else [LINE, LINE // 2]
    lengths = dict.fromkeys(min(size // width, whole) for size in lines)
    return [tuple(length if axis is depth else 1 for axis in term.axes) for length in lengths]
