"""The loops that hand tiles to blocks, and to the warps and threads in a block."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager

from rise.backend.check import frames
from rise.backend.code import Code
from rise.backend.expressions import counter_stem
from rise.backend.kernel import Kernel, Scope
from rise.ir import sizes
from rise.ir.indexed import THREADS
from rise.ir.lowered import MapAt, MapBlocks
from rise.ir.sizes import Size

# A loop over tiles is unrolled up to this many rounds, so that their loads overlap.
UNROLLED_ROUNDS = 16


def cluster_shape(term: MapBlocks) -> tuple[int, ...]:
    return term.cluster or (1,) * len(term.axes)


def tile_counts(term: MapBlocks) -> list[Size]:
    """How many clusters of blocks cover each axis."""
    spans = zip(term.axes, term.sizes or (), cluster_shape(term), strict=True)
    return [sizes.ceil_divide(axis.extent, size * blocks) for axis, size, blocks in spans]


def block_count(term: MapBlocks, multiprocessors: int) -> Size:
    together, clusters = math.prod(cluster_shape(term)), sizes.product(tile_counts(term))
    if term.resident:
        clusters = sizes.minimum(clusters, term.resident * multiprocessors // together)
    return clusters * together


@contextmanager
def each_block_tile(kernel: Kernel, term: MapBlocks, scope: Scope) -> Iterator[Scope]:
    code, counts, cluster = kernel.code, tile_counts(term), cluster_shape(term)
    (frame,) = frames(term, scope.frame)
    assert frame is not None and term.sizes is not None
    together, total = math.prod(cluster), sizes.product(counts)
    first, stride = (f"{name} / {together}" if together > 1 else name for name in ("blockIdx.x", "gridDim.x"))
    rank = code.let("rank", f"blockIdx.x % {together}", together)
    ranks = dict(zip(term.axes, code.unravel(rank, cluster), strict=True))

    def enter(tile: Size) -> Scope:
        place = zip(term.axes, _coordinates(code, term, tile, counts), term.sizes or (), cluster, strict=True)
        offsets = {axis: (index * blocks + ranks[axis]) * size for axis, index, size, blocks in place}
        return scope.moved(frame, offsets, thread=kernel.thread, ranks=ranks)

    if block_count(term, frame.target.multiprocessors) == total * together:
        yield enter(code.let("tile", first, total))
    else:
        with code.loop("tile", total, first, stride) as tile:
            yield enter(tile)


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


@contextmanager
def each_unit_tile(kernel: Kernel, term: MapAt, scope: Scope) -> Iterator[Scope]:
    code, threads = kernel.code, THREADS[term.level]
    (frame,) = frames(term, scope.frame)
    assert frame is not None and term.sizes is not None
    counts = [whole // size for whole, size in zip(scope.frame.shape(term.axes), term.sizes, strict=True)]
    tiles, units = math.prod(counts), scope.frame.threads // threads
    unit = scope.thread // threads
    rounds = -(-tiles // units)
    with code.loop("turn", rounds, unroll=0 if rounds <= UNROLLED_ROUNDS else None) as turn:
        index = turn * units + unit
        with code.when(code.below(index, tiles)):
            place = zip(term.axes, code.unravel(index, counts), term.sizes, strict=True)
            yield scope.moved(frame, {axis: at * size for axis, at, size in place}, thread=scope.thread % threads)
