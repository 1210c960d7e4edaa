"""Translates copies by primitives from global to shared memory."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence

from rise.backend.check.primitives import shared_part, sharers
from rise.backend.emit.code import Code
from rise.backend.emit.expressions import Expressions
from rise.backend.emit.kernel import Kernel, Scope, SharedTile
from rise.backend.emit.runs import exists
from rise.backend.emit.sinks import SharedSink, Sink
from rise.backend.emit.units import each_unit_tile
from rise.backend.layout.shared_tiles import CHUNK, TileLayout
from rise.hardware.declarations import BoxCopy, ChunkCopy
from rise.hardware.targets import LINE, SECTOR
from rise.ir import sizes
from rise.ir.analysis.accesses import box_of, chunks_of, reads_in
from rise.ir.lowered import Copy, MapAt
from rise.ir.sizes import Axis, Size
from rise.ir.types import BOOL


def copy_chunks(kernel: Kernel, term: Copy, scope: Scope, sink: Sink) -> None:
    """The threads take the tile's 16-byte chunks in turn."""
    last, code = term.axes[-1], kernel.code
    source = chunks_of(term.body, last)
    assert source is not None and isinstance(term.via, ChunkCopy) and isinstance(sink, SharedSink)
    tile, width = sink.tile, sink.tile.layout.scalar.bytes
    chunks = MapAt(term.axes, term, (*[1] * (len(term.axes) - 1), CHUNK // width))
    with each_unit_tile(kernel, chunks, scope) as chunk:
        point = chunk.starts
        whole = sizes.divisor_of(last.extent) * width % CHUNK == 0
        valid = code.text(CHUNK if whole else sizes.minimum((last.extent - point[last]) * width, CHUNK))
        # Conditions and indices may themselves read memory, and so must be at a point that exists.
        reads = any(reads_in(part, "global") for part in (*source.conditions, *source.read.indices))
        at = Expressions(kernel, chunk, point, loose=reads)
        element, guards = at.location(source.read, CHUNK // width)
        pointer = f"&{element}"
        if conditions := [*exists(kernel, term.axes, point), *map(at.value, source.conditions), *guards]:
            inside = at.named(BOOL, " && ".join(conditions), "inside")
            pointer, valid = f"{inside} ? {pointer} : {kernel.array(source.read.array)}", f"{inside} ? {valid} : 0"
        code.line(term.via.cuda.format(shared=tile.address(code, tile.place(point)), source=pointer, bytes=valid))


def coordinates(kernel: Kernel, axes: Sequence[Axis], order: Sequence[int], point: Mapping[Axis, Size]) -> str:
    return ", ".join(kernel.code.text(point[axes[position]]) for position in order)


def arriving_bytes(tile: SharedTile) -> int:
    layout = tile.layout
    return layout.panels * math.prod(layout.shape[:-1]) * layout.pitch


def tally_box(code: Code, unit: str, layout: TileLayout, copies: int = 1) -> None:
    """For the copy of one panel, taken to be aligned and to lie inside its array."""
    rows, pitch = math.prod(layout.shape[:-1]), layout.pitch
    code.tally.add(unit, global_accesses=1, global_bytes=rows * pitch, shared_bytes=rows * pitch * copies)
    code.tally.add(unit, sectors=rows * -(-pitch // SECTOR), lines=rows * -(-pitch // LINE))


def copy_boxes(kernel: Kernel, term: Copy, scope: Scope, tile: SharedTile, barrier: str) -> None:
    """One thread loads each panel. Blocks of a cluster that want the same tile each load some rows for all."""
    box, code, part = box_of(term.body, term.axes), kernel.code, shared_part(term, scope.frame)
    assert box is not None and isinstance(term.via, BoxCopy)
    tensor_map, order = kernel.tensor_map(box, term.axes, part)
    sharing = sharers(term, scope.frame)
    turn: Size = 0
    for axis, count in sharing:
        turn = turn * count + scope.ranks[axis]
    rows = [turn * own * (own != whole) for own, whole in zip(part.shape[:-1], tile.layout.shape, strict=False)]
    with code.loop("panel", part.panels, unroll=0) as panel:
        place = (*rows, panel * part.panel_width)
        fields = {
            "shared": f"smem_address + {code.text(tile.base + tile.layout.unswizzled(place))}",
            "map": tensor_map,
            "barrier": barrier,
            "coordinates": coordinates(kernel, term.axes, order, scope.point(term.axes, place)),
        }
        tally_box(code, "block", part, math.prod(count for _, count in sharing))
        if sharing:
            code.line(term.via.multicast.format(blocks=_block_mask(kernel, scope, dict(sharing)), **fields))
        else:
            code.line(term.via.load.format(**fields))


def _block_mask(kernel: Kernel, scope: Scope, sharing: Mapping[Axis, int]) -> str:
    """The ranks that differ from this block's only along the `sharing` axes, as bits."""
    counts = dict(scope.frame.cluster)
    strides = {axis: math.prod(list(counts.values())[n + 1 :]) for n, axis in enumerate(counts)}
    places = itertools.product(*(range(0, count * strides[axis], strides[axis]) for axis, count in sharing.items()))
    mask = sum(1 << sum(place) for place in places)
    shift = sizes.total(scope.ranks[axis] * strides[axis] for axis in counts if axis not in sharing)
    return f"{mask} << {kernel.code.atom(shift)}" if shift != 0 else str(mask)
