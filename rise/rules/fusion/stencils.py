"""Rules for fused stages: where their parts are held, and separate code for the interior and for the border."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rise.ir.analysis.stencils import FEW, FusedStage, fused_stages, gen_of, is_straight, local_variable, stream_axes
from rise.ir.build import at_axes, inline_reads, instantiate, items
from rise.ir.indexed import Bind, Gen, Read, Store
from rise.ir.lowered import Bordered, Fuse, MapAt, MapBlocks, Overlap, Stream
from rise.ir.sizes import Axis, trips, typical
from rise.ir.terms import Term
from rise.ir.traverse import postorder
from rise.ir.types import leaf_types
from rise.rules.rule import like, scheduling_rule

# The most terms in a formula with its stages written into it, and the most copies of one stage.
LONGEST_INLINED, MOST_COPIES = 300, 64


@scheduling_rule(like(Fuse, level="program"))
def inline_stages(group: Fuse) -> Iterator[Term]:
    """fuse(store t = gen(J, s); gen(I, C[t[J']])) = gen(I, C[s[J']]), if that stays short"""
    formulas: dict[Term, Gen] = {}
    copies: dict[FusedStage, int] = {}
    for stage in reversed(fused_stages(group.body)):
        copies[stage] = sum(copies[use.reader] for use in stage.uses) or 1
    if max(copies.values()) > MOST_COPIES:
        return

    for stage in fused_stages(group.body):
        body = inline_reads(stage.gen.body, formulas)
        if len(list(postorder(body))) > LONGEST_INLINED:
            return
        formulas |= {x: Gen(stage.gen.axes, item) for x, item in zip(stage.variables, items(body), strict=False)}
    yield Gen(stage.gen.axes, body, "program")


@scheduling_rule(like(Fuse))
def tile_stages(group: Fuse) -> Iterator[Term]:
    """fuse@L(e) = map@M(I, fuse@M(e)), for M below L"""
    axes = gen_of(group.body.body).axes
    if group.level in ("program", "grid"):
        yield MapBlocks(axes, group.replace(level="block"))
    elif group.level == "block" and stream_axes(fused_stages(group.body)) and is_straight(group.body):
        yield MapAt(axes, group.replace(level="warp"), level="warp")


@scheduling_rule(like(Fuse, level="block"))
def overlap(group: Fuse) -> Iterator[Term]:
    """fuse@block(e) = overlap(e)"""
    yield Overlap(group.body)


@scheduling_rule(like(Fuse, level="warp"))
def stream(group: Fuse) -> Iterator[Term]:
    """fuse@warp(e) = stream(e, down, across), if each stage reads others at constant offsets"""
    if axes := stream_axes(fused_stages(group.body)):
        yield Stream(group.body, *axes)


@scheduling_rule(like(Stream, staged=False))
def stage_runs(walk: Stream) -> Iterator[Term]:
    """stream(e) = stream(e, staged)"""
    yield walk.replace(staged=True)


def border_tile(axes: Sequence[Axis]) -> dict[Axis, int]:
    """The interior starts and ends at multiples of these, so that the border is in whole tiles and whole sectors."""
    long = [axis for axis in axes if trips([axis]) > FEW]
    sides = dict(zip(reversed(long), {1: [256], 2: [16, 16]}.get(len(long), [16, 4, 4]), strict=False))
    return {axis: sides.get(axis, trips([axis]) if axis in axes[-1:] else 1) for axis in axes}


@scheduling_rule(like(Fuse, level="program"))
def peel_border(group: Fuse) -> Iterator[Term]:
    """fuse(e) = bordered(fuse(e), fuse(e over the box in which no read meets a border))"""
    stages = fused_stages(group.body, inner=True)
    if not stream_axes(stages):
        return
    box = {axis: range(typical(axis.extent)) for axis in stages[-1].gen.axes}
    for stage in stages:
        for own, span in zip(stage.gen.axes, stage.spans, strict=True):
            if span.axis:
                known, end = box[span.axis], typical(own.extent) - int(span.high)
                box[span.axis] = range(max(known.start, -int(span.low)), min(known.stop, end))
    for axis, side in border_tile(list(box)).items():
        start, stop = box[axis].start, box[axis].stop
        box[axis] = range(-(-start // side) * side, stop if stop == axis.extent else stop // side * side)
    has_border = any(len(span) != axis.extent for axis, span in box.items())
    if has_border and all(box.values()) and is_straight(interior := _restricted(stages, box)):
        corner = tuple(span.start for span in box.values())
        yield Bordered(corner, group.replace(level="grid"), Fuse(interior, "grid"))


def _restricted(stages: Sequence[FusedStage], box: dict[Axis, range]) -> Store:
    """Each stage over just the part that the box needs. The ranges of its new axes then prove its clamps idle."""
    moved, binds = dict[Term, Gen](), []
    for stage in stages:
        lengths = stage.shape({axis: len(span) for axis, span in box.items()})
        starts = [box[span.axis].start + int(span.low) if span.axis else 0 for span in stage.spans]
        axes = tuple(Axis(own.name, length) for own, length in zip(stage.gen.axes, lengths, strict=True))
        points = at_axes(axis + start for axis, start in zip(axes, starts, strict=True))
        gen = Gen(axes, inline_reads(instantiate(stage.gen.body, stage.gen.axes, points), moved))
        if stage.variables:
            variables = tuple(map(local_variable, (x.name for x in stage.variables), leaf_types(gen.type)))
            place = at_axes(own - start for own, start in zip(stage.gen.axes, starts, strict=True))
            pairs = zip(stage.variables, variables, strict=True)
            moved |= {old: Gen(stage.gen.axes, Read(new, place)) for old, new in pairs}
            binds.append(Bind(variables, gen))
    return Store(tuple(binds), gen)


RULES = (inline_stages, tile_stages, overlap, stream, stage_runs, peel_border)
