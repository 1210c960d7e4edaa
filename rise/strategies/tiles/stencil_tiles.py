"""The tiles that are tried for fused stages."""

from __future__ import annotations

import math
from collections.abc import Iterator

from rise.backend.check.frame import Frame
from rise.backend.layout.shared_tiles import CHUNK
from rise.backend.layout.stream_layout import stream_layout
from rise.ir.analysis.nests import global_reads
from rise.ir.analysis.stencils import FEW, fused_stages, is_straight
from rise.ir.indexed import WARP, Store
from rise.ir.sizes import Axis, power_above
from rise.ir.types import scalar_of
from rise.rules.fusion.stencils import border_tile
from rise.strategies.tiles.aims import Aim, Proposal, Shape, extent_of

# A border and its interior share a launch, and so a size of block.
WARPS = 4
# The sides of overlapping tiles, from the last long axis, by how many such there are.
OVERLAPPED: dict[int, list[Shape]] = {
    1: [(2048,), (512,)],
    2: [(64, 32), (64, 16), (32, 16)],
    3: [(32, 8, 8), (32, 4, 4)],
}
# Of a warp's tile. Taller ones would repeat fewer rows, but leave too few blocks to even out among multiprocessors.
HEIGHTS = (16, 32, 64, 128)
RUNS = (16, 8, 4, 2)


def stencil_blocks(
    store: Store, walk: tuple[Axis | None, Axis] | None, frame: Frame, breadth: int
) -> Iterator[Proposal]:
    """`walk` has the axes of a stream, if there can be one. A `breadth` of 0 gives only the likeliest, and 2 many."""
    axes = fused_stages(store)[-1].gen.axes
    if frame.hole:
        yield _block(axes, border_tile(axes)), Aim("overlap")
        return
    if walk:
        yield from _streams(
            store, axes, *walk, (HEIGHTS[1::2], HEIGHTS, (*HEIGHTS, 8, 24, 48, 96, 256))[breadth], breadth > 1
        )
    long = [axis for axis in axes if extent_of(axis) > FEW] or list(axes[-1:])
    slopes = [span for stage in fused_stages(store) for span in stage.spans]
    for sides in OVERLAPPED[min(len(long), 3)][0 if breadth else -1 :]:
        tile = border_tile(axes) | {
            x: min(side, power_above(extent_of(x))) for x, side in zip(long[::-1], sides, strict=False)
        }
        # Each tile starts at a point of every stage, however coarse.
        steps = {axis: math.lcm(*(span.slope.denominator for span in slopes if span.axis is axis)) for axis in axes}
        tile = {axis: -(-side // steps[axis]) * steps[axis] for axis, side in tile.items()}
        yield _block(axes, tile), Aim("overlap", inside=(("sides", sides),))


def _block(axes: tuple[Axis, ...], tile: dict[Axis, int]) -> dict[str, object]:
    return {"sizes": tuple(tile[axis] for axis in axes), "threads": WARPS * WARP}


def _streams(
    store: Store, axes: tuple[Axis, ...], down: Axis | None, across: Axis, heights: Shape, is_wide: bool
) -> Iterator[Proposal]:
    inner = not is_straight(store)
    after, spans = axes[axes.index(across) + 1 :], [x for stage in fused_stages(store, inner) for x in stage.spans]
    planes = [x for x in axes if x not in (down, across, *after) and any(s.axis is x and s.high > s.low for s in spans)]
    loads = (read for stage in fused_stages(store) for read in global_reads(stage.gen.axes, stage.gen.body))
    pixel = min((scalar_of(read.type).bytes for read in loads), default=4) * math.prod(map(extent_of, after))
    widest = max(power_above(CHUNK // pixel), 4)
    # A wide window leaves many lanes only serving their neighbours, unless runs are longer than one access.
    longest = widest
    while longest < RUNS[0] and stream_layout(store, down, across, longest, inner).lanes < WARP * 3 // 4:
        longest *= 2
    for run in (n for n in RUNS if n <= longest and (n >= widest // 2 or n == 4)):
        width = stream_layout(store, down, across, run, inner).lanes * run
        if width <= 0:
            continue
        for height in dict.fromkeys(_evenly(down, wanted) for wanted in heights):
            tile = (
                dict.fromkeys(axes, 1) | {x: extent_of(x) for x in after} | dict.fromkeys(planes, 4) | {across: width}
            )
            tile |= {down: height} if down else {}
            # Warps lie side by side, unless that would leave many idle.
            beside = planes[-1] if planes else down if down and extent_of(across) < 16 * width else across
            block = tile | {beside: tile[beside] * WARPS * (1 if down else 4)}
            ahead = 1 if not down else 2 if planes else 4
            for rows in (ahead, *[ahead // 2, ahead * 2] * bool(is_wide and down)):
                inside = {"sizes": tuple(tile[axis] for axis in axes), "run": run, "ahead": rows}
                yield _block(axes, block), Aim("stream", inside=tuple(inside.items()))


def _evenly(axis: Axis | None, wanted: int) -> int:
    """A height near `wanted` that leaves no short tile at the end."""
    return -(-extent_of(axis) // -(-extent_of(axis) // wanted)) if axis else 1
