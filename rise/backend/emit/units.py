"""The loops that hand tiles to blocks, and to the warps and threads in a block."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rise.backend.check.patterns import frames
from rise.backend.emit.code import Code
from rise.backend.emit.expressions import counter_stem
from rise.backend.emit.kernel import Kernel, Scope
from rise.backend.emit.tally import Among
from rise.ir import sizes
from rise.ir.indexed import THREADS
from rise.ir.lowered import MapAt, MapBlocks, ReduceFragment, Stream
from rise.ir.sizes import Size

# A loop over tiles is unrolled up to this many rounds, so that their loads overlap.
UNROLLED_ROUNDS = 16


def cluster_shape(term: MapBlocks) -> tuple[int, ...]:
    return term.cluster or (1,) * len(term.axes)


def tile_counts(term: MapBlocks) -> list[Size]:
    """How many clusters of blocks cover each axis."""
    spans = zip(term.axes, term.sizes or (), cluster_shape(term), strict=True)
    return [sizes.ceil_divide(axis.extent, size * blocks) if size else 1 for axis, size, blocks in spans]


def _tiles_in(hole: Sequence[range], term: MapBlocks) -> list[range]:
    return [range(box.start // size, -(-box.stop // size)) for box, size in zip(hole, term.sizes or (), strict=True)]


def tile_total(term: MapBlocks, hole: Sequence[range] = ()) -> Size:
    return sizes.product(tile_counts(term)) - (math.prod(map(len, _tiles_in(hole, term))) if hole else 0)


def block_count(term: MapBlocks, multiprocessors: int, hole: Sequence[range] = ()) -> Size:
    together, clusters = math.prod(cluster_shape(term)), tile_total(term, hole)
    if term.resident:
        clusters = sizes.minimum(clusters, term.resident * multiprocessors // together)
    return clusters * together


@contextmanager
def each_block_tile(kernel: Kernel, term: MapBlocks, scope: Scope, block: str = "blockIdx.x") -> Iterator[Scope]:
    code, counts, cluster = kernel.code, tile_counts(term), cluster_shape(term)
    (frame,) = frames(term, scope.frame)
    assert frame is not None and term.sizes is not None
    together, total = math.prod(cluster), tile_total(term, frame.hole)
    first, stride = (f"{name} / {together}" if together > 1 else name for name in (block, "gridDim.x"))
    rank = code.let("rank", f"blockIdx.x % {together}", together)
    ranks = dict(zip(term.axes, code.unravel(rank, cluster), strict=True))

    def enter(tile: Size) -> Scope:
        indices = _around(code, term, tile, frame.hole) if frame.hole else _coordinates(code, term, tile, counts)
        place = zip(term.axes, indices, term.sizes or (), cluster, strict=True)
        offsets = {axis: (index * blocks + ranks[axis]) * size for axis, index, size, blocks in place}
        return scope.moved(frame, offsets, thread=kernel.thread, ranks=ranks)

    with code.tally.inside(Among("blocks", total * together)):
        if term.chained:
            yield enter(code.let("tile", _ticket(kernel), total))
        elif block_count(term, frame.target.multiprocessors, frame.hole) == total * together:
            yield enter(code.let("tile", first, total))
        else:
            with code.loop("tile", total, first, stride) as tile:
                yield enter(tile)


def _ticket(kernel: Kernel) -> str:
    """The number of blocks that started earlier. Those cannot wait for this one, whatever order blocks run in."""
    assert kernel.chain is not None
    ticket = f"*(u64*)(smem + {kernel.allocate(kernel.chain, 8)})"
    kernel.code.line(f"if (threadIdx.x == 0) {ticket} = atomic_add({kernel.array(kernel.chain)}, 1);")
    kernel.synchronise()
    return ticket


def _around(code: Code, term: MapBlocks, tile: Size, hole: Sequence[range]) -> list[Size]:
    """The tiles round a hole come in slabs: for each axis, those outside it there, and inside it on all before."""
    counts, inner, first = [sizes.typical(count) for count in tile_counts(term)], _tiles_in(hole, term), 0
    place = [code.variable(counter_stem(axis, "_tile"), count) for axis, count in zip(term.axes, counts, strict=True)]
    code.line(f"int {', '.join(f'{index} = 0' for index in place)};")
    for n, gap in enumerate(inner):
        shape = [*map(len, inner[:n]), counts[n] - len(gap), *counts[n + 1 :]]
        if math.prod(shape):
            with code.when([*code.below(first - 1, tile), *code.below(tile, first + math.prod(shape))]):
                own = sizes.unravel(code.let("in_slab", tile - first, math.prod(shape)), shape)
                texts = [code.text(at + inner[m].start * (m < n)) for m, at in enumerate(own)]
                texts[n] = f"{texts[n]} + ({texts[n]} < {gap.start} ? 0 : {len(gap)})"
                code.line(*(f"{index} = {text};" for index, text in zip(place, texts, strict=True)))
        first += math.prod(shape)
    return list(place)


def _coordinates(code: Code, term: MapBlocks, tile: Size, counts: list[Size]) -> list[Size]:
    stems = [counter_stem(axis, "_tile") for axis in term.axes]
    band = term.band or 1
    if band == 1 or len(counts) < 2 or counts[-1] == 1 or 0 in counts:
        return code.unravel(tile, counts, stems)
    *outer, rows, columns = counts
    *place, within = code.unravel(tile, [*outer, rows * columns], [*stems[:-2], "in_plane"])
    band_index = code.let("band", within // (band * columns), sizes.ceil_divide(rows, band))
    in_band = code.let("in_band", within % (band * columns), band * columns)
    height = band if rows % band == 0 else sizes.maximum(sizes.minimum(rows - band_index * band, band), 1)
    row = code.let(stems[-2], band_index * band + in_band % height, rows)
    return [*place, row, code.let(stems[-1], in_band // height, columns)]


def _unit_counts(term: MapAt, scope: Scope) -> list[int]:
    return [whole // size for whole, size in zip(scope.frame.shape(term.axes), term.sizes or (), strict=True)]


def unit_tile(term: MapAt, scope: Scope, index: Size | None = None) -> Scope:
    """The scope of one tile: by default, of the one that has the unit's own number."""
    (frame,), counts, threads = frames(term, scope.frame), _unit_counts(term, scope), THREADS[term.level]
    assert frame is not None and term.sizes is not None
    runs, place = term.runs or term.sizes, sizes.unravel(scope.thread // threads if index is None else index, counts)
    offsets = {axis: at * run for axis, at, run in zip(term.axes, place, runs, strict=True)}
    pieces = {axis: (run, run * count) for axis, run, count in zip(term.axes, term.runs or (), counts, strict=False)}
    return scope.moved(frame, offsets, thread=scope.thread % threads, pieces=pieces)


@contextmanager
def each_unit_tile(kernel: Kernel, term: MapAt, scope: Scope) -> Iterator[Scope]:
    code, threads = kernel.code, THREADS[term.level]
    tiles, units = math.prod(_unit_counts(term, scope)), scope.frame.threads // threads
    rounds = -(-tiles // units)
    # A stream is written out in full already, and copies of it would overflow the instruction cache.
    unroll = 1 if isinstance(term.body, Stream) else 0 if rounds <= UNROLLED_ROUNDS else None
    with code.loop("turn", rounds, unroll=unroll) as turn:
        index = turn * units + scope.thread // threads
        with code.when(code.below(index, tiles)):
            yield unit_tile(term, scope, index)


def at_reduced_tile(term: ReduceFragment, scope: Scope, tile: Size) -> Scope:
    _, frame = frames(term, scope.frame)
    assert frame is not None
    return scope.moved(frame, {term.reduced: tile * (term.size or 0)})


@contextmanager
def each_reduced_tile(kernel: Kernel, term: ReduceFragment, scope: Scope) -> Iterator[Scope]:
    count = sizes.ceil_divide(term.reduced.extent, term.size or 0)
    with kernel.code.loop(counter_stem(term.reduced, "_tile"), count, unroll=1) as tile:
        yield at_reduced_tile(term, scope, tile)
