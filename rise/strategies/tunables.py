"""The sizes that extraction tries for each low-level pattern."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from rise.backend.check import MOST_STAGES, Frame, usable_shared_bytes
from rise.hardware.declarations import Contraction
from rise.hardware.targets import Target
from rise.ir import sizes
from rise.ir.accesses import by_locality
from rise.ir.indexed import THREADS
from rise.ir.lowered import FoldTiles, MapAt, MapBlocks, Mma, Pipeline, Spread, Vector
from rise.ir.sizes import Axis
from rise.ir.terms import Term
from rise.ir.types import leaf_types, scalar_of
from rise.strategies.cost import L2_BYTES_PER_CYCLE, Usage
from rise.strategies.footprints import all_reads, formula_of

Tunables: TypeAlias = dict[str, Any]

MOST_SLOTS = 128
DEEPEST_RING = {True: 8, False: 4}


class Aim(NamedTuple):
    """What a block's tile was sized for. Below it, only choices that lead there are tried."""

    level: str = ""
    """The units that do the arithmetic."""
    fragment: bool = False
    primitive: Contraction | None = None
    depth: Axis | None = None
    room: int = 0
    """Bytes of shared memory that are left."""


def _extent(axis: Axis) -> int:
    return max(sizes.typical(axis.extent), 1)


def _power_above(number: int) -> int:
    return 1 << (number - 1).bit_length()


def proposals(
    term: Term, frame: Frame, aim: Aim, below: Iterable[Term], breadth: int
) -> Iterator[tuple[Tunables, Aim]]:
    """Values for the open fields of `term`. `below` has every pattern that its body may come to hold."""
    match term:
        case MapBlocks():
            yield from _blocks(term, frame.target, list(below), breadth)
        case MapAt(level=level) if level == (aim.level if aim.fragment != bool(frame.sink) else "thread"):
            yield from (({"sizes": shape}, aim) for shape in _unit_tiles(term, frame))
        case MapAt():
            return
        case FoldTiles(axes):
            yield from (({"sizes": shape}, aim) for shape in _steps(axes, frame, aim))
        case Mma(primitive) if primitive is not aim.primitive:
            return
        case _:
            yield {}, aim


def ring_depth(term: Pipeline, aim: Aim, step: Usage) -> Tunables:
    """As many stages as there is room for."""
    deepest = min(DEEPEST_RING[term.producer], MOST_STAGES)
    return {"stages": max(2, min(deepest, aim.room // max(step.shared_bytes, 1)))}


def _blocks(term: MapBlocks, target: Target, below: list[Term], breadth: int) -> Iterator[tuple[Tunables, Aim]]:
    room = usable_shared_bytes(target)
    products = {(part.primitive, part.roles): part for part in below if isinstance(part, Mma)}
    for product in products.values():
        yield from _product_blocks(term.axes, product, target, breadth)
    if any(isinstance(part, FoldTiles) for part in below):
        plane = [axis for axis in term.axes if axis.extent != 1][-2:]
        for side, threads in ((128, 256), (64, 256), (32, 64)) if len(plane) == 2 else ():
            shape = tuple(side if axis in plane else 1 for axis in term.axes)
            yield {"sizes": shape, "threads": threads, "band": 8}, Aim("thread", True, room=room // 2)
    if any(isinstance(part, Spread) for part in below):
        for warps in (8, 2):
            shape = _filled(term.axes[::-1], warps, term.axes)
            yield {"sizes": shape, "threads": 32 * min(warps, math.prod(shape))}, Aim("warp")
    for shape, threads in dict.fromkeys(_element_blocks(term, any(isinstance(part, Vector) for part in below))):
        yield {"sizes": shape, "threads": threads}, Aim("thread")


def _filled(order: Sequence[Axis], elements: int, axes: Sequence[Axis], run: int = 1) -> tuple[int, ...]:
    """A tile of at most `elements`, which takes as much as it can of each axis in turn."""
    shape = {}
    for axis in order:
        whole = -(-_extent(axis) // run) * run
        pieces = -(-whole // elements)
        # Even pieces waste less than a last one that is nearly empty.
        shape[axis] = whole if pieces == 1 else min(elements, -(-whole // (pieces * 32 * run)) * 32 * run)
        elements, run = max(elements // shape[axis], 1), 1
    return tuple(shape.get(axis, 1) for axis in axes)


def _vector_width(term: Term) -> int:
    return 16 // max(scalar_of(leaf).bytes for leaf in leaf_types(term.type))


def _element_blocks(term: MapBlocks, vectors: bool) -> Iterator[tuple[tuple[int, ...], int]]:
    order, body = term.axes[::-1], term.body.children[0]
    for threads, turns, run in [
        (256, 1, 1),
        (64, 1, 1),
        *[(256, 4, 1), *((256, n, _vector_width(term)) for n in (1, 2))] * vectors,
    ]:
        shape = _filled(order, threads * turns * run, term.axes, run)
        yield shape, min(threads, -(-math.prod(shape) // (32 * run)) * 32)
    # A square tile suits a read that runs along another axis than the result.
    for read in all_reads(formula_of(body)):
        own = by_locality(read, (axis for axis in term.axes if axis in read.free and axis.extent != 1))
        if own and own[-1] is not term.axes[-1] and term.axes[-1] in read.free:
            sides = {axis: min(32, _power_above(_extent(axis))) for axis in (own[-1], term.axes[-1])}
            yield (
                _filled(order, 1024, term.axes)
                if math.prod(sides.values()) < 256
                else tuple(sides.get(a, 1) for a in term.axes),
                256,
            )


def _product_blocks(
    axes: tuple[Axis, ...], product: Mma, target: Target, breadth: int
) -> Iterator[tuple[Tunables, Aim]]:
    primitive, (rows, columns, depth) = product.primitive, product.roles
    assert isinstance(primitive, Contraction)
    others = math.prod(_extent(axis) for axis in axes if axis not in product.roles)

    def counts(height: int, width: int) -> tuple[int, int]:
        return -(-_extent(rows) // height), -(-_extent(columns) // width)

    def bound(tile: tuple[int, int, int]) -> tuple[float, int]:
        """Cycles for each unit of depth, if nothing but arithmetic and loads took time."""
        height, width, _ = tile
        waves = -(-others * math.prod(counts(height, width)) // target.multiprocessors)
        loads = (height + width) * primitive.operand.bytes / L2_BYTES_PER_CYCLE
        return waves * (max(height * width / target.tensor_rate / primitive.rate, loads) + loads / 4), height

    for height, width, threads in sorted(_product_tiles(primitive), key=bound)[
        : breadth * (2 if primitive.group else 1)
    ]:
        down, across = counts(height, width)
        shape = tuple({rows: height, columns: width}.get(axis, 1) for axis in axes)
        tiles = others * down * across
        for resident in (1, 2) if threads <= THREADS["warpgroup"] and tiles > target.multiprocessors else (1,):
            aim = Aim(primitive.level, True, primitive, depth, usable_shared_bytes(target, resident))
            pairs = [
                a for a, count in ((rows, down), (columns, across)) if count > 1 and target.clusters and primitive.group
            ]
            for paired in (None, *pairs):
                cluster = tuple(2 if axis is paired else 1 for axis in axes) if paired else None
                # A band about as tall as the blocks that run together are wide keeps their operands fewest.
                band = _power_above(math.isqrt(target.multiprocessors * resident * width // height) * 2 // 3 + 1)
                band //= 2 if paired is rows else 1
                persistent = resident if primitive.group else 0
                yield (
                    {"sizes": shape, "threads": threads, "resident": persistent, "band": band, "cluster": cluster},
                    aim,
                )


def _product_tiles(primitive: Contraction) -> Iterator[tuple[int, int, int]]:
    """Heights, widths and threads, such that each thread's share of the accumulator fits its registers."""
    widths = (8, *range(16, 257, 16)) if len(primitive.columns) > 1 else (32, 64, 128, 256)
    for height, width, threads in itertools.product((32, 64, 128, 256), widths, (128, 256)):
        units = threads // primitive.threads
        slots = height * width / threads
        enough = height * width >= units * primitive.rows * primitive.columns[0] and height >= primitive.rows
        if enough and slots <= MOST_SLOTS and (threads == 128 or (slots >= 32 and height >= 128)):
            yield height, width, threads


def _unit_tiles(term: MapAt, frame: Frame) -> list[tuple[int, ...]]:
    whole = frame.shape(term.axes)
    if frame.sink:
        ones, run = (1,) * len(whole), _vector_width(term)
        return [ones] + [(*ones[1:], run)] * bool(term.level == "thread" and whole and run > 1 and whole[-1] % run == 0)
    units = frame.threads // THREADS[term.level]
    splits = ([n for n in (1, 2, 4, 8, 16, 32) if n <= units and size % n == 0] for size in whole)
    shapes = [tuple(map(int.__floordiv__, whole, s)) for s in itertools.product(*splits) if math.prod(s) == units]
    # Square tiles load the least. Tall ones are left in for instructions that are wide.
    return sorted(shapes, key=sum)[: 1 if term.level == "thread" else 2]


def _steps(axes: tuple[Axis, ...], frame: Frame, aim: Aim) -> Iterator[tuple[int, ...]]:
    depth = aim.depth or max(reversed(axes), key=_extent)
    lengths = [min(16, _extent(depth))]
    if aim.primitive:
        row = 128 // aim.primitive.operand.bytes
        whole = -(-_extent(depth) // aim.primitive.depth) * aim.primitive.depth
        lengths = [min(row, whole)]
    for length in lengths:
        yield tuple(length if axis is depth else 1 for axis in axes)
