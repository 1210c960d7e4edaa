"""Rules that share the reductions of one stage among several launches."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rise.hardware.targets import Target
from rise.ir import sizes
from rise.ir.analysis.accesses import by_locality
from rise.ir.analysis.nests import SHORT_LOOP, reductions_once, scan_in, steady_parts
from rise.ir.analysis.operators import commutes
from rise.ir.build import as_one, at_axes, instantiate, items, replace, unused_name
from rise.ir.indexed import Bind, Gen, Read, Red, Store
from rise.ir.sizes import Axis, Size, trips
from rise.ir.terms import Term, Tuple, Var
from rise.ir.types import TupleType, dense, leaf_types
from rise.rules.analysis import (
    LONG_PART,
    is_unbounded,
    longest,
    main_reduction,
    names_in,
    outer_reductions,
    reduced_contraction,
    reuses_operands,
    unreduced_axes,
)
from rise.rules.rule import like, scheduling_rule
from rise.rules.schedule.folding import LONGEST_FOLD

# Parts begin at multiples of this, which keeps their rows aligned.
PART_ALIGNMENT = 16
# What a block takes: a side of a contraction's tile, or as many neighbouring results of any other reduction.
BLOCK_SIDE = 128
SHORTEST_TILED_PART, FEWEST_ELEMENTS = 128, 4096
BLOCKS_AT_ONCE = 4
SMALL_RESULT, MOST_CROWDED = 64 * 64, 8
# The parts of an axis whose length only a call tells, if it runs along memory and if it runs across.
OPEN_ROW_PART, OPEN_COLUMN_PART = 16 * LONG_PART, LONG_PART


@scheduling_rule(like(Gen, level="program"))
def split_reduction(gen: Gen, target: Target) -> Iterator[Term]:
    """gen(I, C[red(K, x)]) = store t = gen(P, I, red(part P of K, x)); gen(I, C[red(P, t) + red(rest of K, x)])"""
    for reduction in [] if scan_in(gen.body) or _is_one_pass(gen) else reductions_once(gen.body):
        axes = tuple(axis for axis in gen.axes if axis in reduction.free)
        if len(reduction.axes) > 1 and main_reduction((*axes, *reduction.axes), reduction.body):
            # Each row of a contraction is a part.
            rows, columns = reduction.axes[:-1], reduction.axes[-1:]
            partial = Gen((*axes, *rows), reduction.replace(axes=columns), "program")
            yield _from_parts(gen, reduction, partial, rows, None)
            return
        if cuts := _useful_cuts(axes, reduction, target):
            yield from (_split(gen, axes, reduction, cut) for cut in cuts)
            return


def _is_one_pass(gen: Gen) -> bool:
    """Whether its product waits for a loop over other products. Apart from each other, the two have no schedule."""
    product = main_reduction(gen.axes, gen.body)
    inner = outer_reductions(product.body) if product else []
    return any(loop in reductions_once(gen.body) and outer_reductions(loop.body) for loop in inner)


class _Cut(NamedTuple):
    """Some axes, taken as one, in `parts` of length `chunk`, and what is `left` after them."""

    axes: tuple[Axis, ...]
    parts: Size
    chunk: Size
    left: Size


def _useful_cuts(axes: tuple[Axis, ...], reduction: Red, target: Target) -> list[_Cut]:
    """Cuts whose parts about fill the device."""
    outputs, length = max(trips(axes), 1), trips(reduction.axes)
    tiled = reuses_operands(axes, reduction)
    if tiled or main_reduction((*axes, *reduction.axes), reduction.body):
        # Cutting one axis of several reorders the terms, but leaves the operands plain boxes.
        cut = (longest(reduction.axes),) if commutes(reduction.op) else reduction.axes
        tiles = -(-outputs // BLOCK_SIDE ** (1 + tiled))
        most = min(length // SHORTEST_TILED_PART, trips(cut) // PART_ALIGNMENT)
        least = -(-2 * length // LONGEST_FOLD) * (length > LONGEST_FOLD)
        # A block that has a small result does little at once, and may take several parts.
        crowd = target.multiprocessors * min(max(SMALL_RESULT // outputs, 1), MOST_CROWDED)
        counts = {min(max(crowd * share // 2 // tiles, least), most) for share in (1, 2, 4)}
        return [_evenly(cut, count) for count in sorted(counts) if count > 1]
    across = by_locality(reduction.body, (*axes, *reduction.axes))[-1] in axes
    blocks, whole = -(-outputs // BLOCK_SIDE) if across else outputs, sizes.product(a.extent for a in reduction.axes)
    wanted = BLOCKS_AT_ONCE * target.multiprocessors // blocks
    if is_unbounded(whole) and wanted > 1:
        chunk = OPEN_COLUMN_PART if across else OPEN_ROW_PART
        return [_Cut(reduction.axes, whole // chunk, chunk, whole % chunk)]
    count = min(wanted, length * outputs // blocks // FEWEST_ELEMENTS, length // PART_ALIGNMENT)
    # The parts of an earlier split are too few to split again.
    again = length <= 2 * BLOCKS_AT_ONCE * target.multiprocessors
    return [_evenly(reduction.axes, count)] if count > 1 and whole == length and not again else []


def _evenly(cut: tuple[Axis, ...], parts: int) -> _Cut:
    """Into about so many parts: as many as leave the least over."""
    length = sizes.product(axis.extent for axis in cut)
    if isinstance(length, int):
        counts = range(parts, max(parts * 3 // 4, parts - 128, 1), -1)
        parts = min(counts, key=lambda count: length % (count * PART_ALIGNMENT))
    step = parts * PART_ALIGNMENT
    return _Cut(cut, parts, length // step * PART_ALIGNMENT, length % step)


def _split(gen: Gen, axes: tuple[Axis, ...], reduction: Red, cut: _Cut) -> Store:
    taken, shape = names_in(gen), [axis.extent for axis in cut.axes]

    def piece(suffix: str, start: Size, length: Size) -> Red:
        offset = Axis(unused_name(f"{cut.axes[0].name}_{suffix}", taken), length)
        body = instantiate(reduction.body, cut.axes, at_axes(sizes.unravel(start + offset, shape)))
        return reduction.replace(axes=(*(axis for axis in reduction.axes if axis not in cut.axes), offset), body=body)

    part = Axis(unused_name("part", taken), cut.parts)
    partial = Gen((part, *axes), piece("in_part", part * cut.chunk, cut.chunk), "grid")
    rest = piece("rest", cut.parts * cut.chunk, cut.left) if cut.left != 0 else None
    return _from_parts(gen, reduction, partial, (part,), rest)


def _from_parts(gen: Gen, reduction: Red, partial: Gen, parts: tuple[Axis, ...], rest: Red | None) -> Store:
    bind = _bind(gen, "partial", partial)
    total: Term = reduction.replace(axes=parts, body=_element(bind.variables, partial.axes, reduction))
    if rest is not None:
        total = instantiate(reduction.op.body, reduction.op.params, (total, rest))
    return Store((bind,), gen.replace(body=replace(gen.body, {reduction: total})))


@scheduling_rule(like(Gen, level="program"))
def store_totals(gen: Gen) -> Iterator[Term]:
    """gen(I J, C[red(K, x)]) = store t = gen(I, red(K, x)); gen(I J, C[t]), where x does not vary along J"""
    along = unreduced_axes(gen)
    if along and not scan_in(gen.body):
        totals = [part for part in steady_parts(gen.body, along) if reductions_once(part)]
        if totals:
            yield _stored_first(gen, tuple(axis for axis in gen.axes if axis not in along), totals)


@scheduling_rule(like(Gen, level="program"))
def store_contraction(gen: Gen) -> Iterator[Term]:
    """gen(I, C[red(j, D[s])]) = store t = gen(I j, s); gen(I, C[red(j, D[t])]), if s is far deeper than it is wide"""
    if nested := reduced_contraction(gen):
        axes = (*gen.axes, *nested[0].axes)
        if trips(nested[1].axes) > 4 * max(trips(gen.axes), trips(nested[0].axes)):
            yield _stored_first(gen, axes, [nested[1]])


@scheduling_rule(like(Gen, level="program"))
def store_reused(gen: Gen) -> Iterator[Term]:
    """gen(I, C[s]) = store t = gen(axes of s, s); gen(I, C[t]), for a long reduction s beside a contraction"""
    main = main_reduction(gen.axes, gen.body)
    for loop in reductions_once(gen.body) if main else ():
        axes = tuple(axis for axis in gen.axes if axis in loop.free)
        if trips(axes) < trips(gen.axes) and trips(loop.axes) > SHORT_LOOP:
            yield _stored_first(gen, axes, [loop])
            return


def _stored_first(gen: Gen, axes: tuple[Axis, ...], parts: Sequence[Term]) -> Store:
    scalars = tuple(item for part in parts for item in items(part))
    bind = _bind(gen, "totals", Gen(axes, as_one(scalars), "program"))
    fields = iter(bind.variables)
    reads = {part: _element([next(fields) for _ in items(part)], axes, part) for part in parts}
    return Store((bind,), gen.replace(body=replace(gen.body, reads)))


def _bind(gen: Gen, stem: str, value: Gen) -> Bind:
    taken, variables = names_in(gen), []
    for type_ in leaf_types(value.type):
        variables.append(Var(unused_name(stem, taken), type_, dense(type_)))
        taken.add(variables[-1].name)
    return Bind(tuple(variables), value)


def _element(variables: Sequence[Var], axes: tuple[Axis, ...], like: Term) -> Term:
    fields = tuple(Read(variable, at_axes(axes)) for variable in variables)
    return Tuple(fields) if isinstance(like.type, TupleType) else fields[0]


RULES = (split_reduction, store_totals, store_contraction, store_reused)
