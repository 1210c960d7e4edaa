"""The rule that shares a long reduction among blocks."""

from __future__ import annotations

from collections.abc import Iterator

from rise.hardware.targets import Target
from rise.ir import sizes
from rise.ir.build import (
    TRUE,
    at_axes,
    commutative_name,
    instantiate,
    op,
    replace,
    unused_name,
    where,
    zero,
)
from rise.ir.indexed import Bind, Gen, Read, Red, Store
from rise.ir.sizes import Axis, Size
from rise.ir.terms import Cast, Const, Idx, Op, Term, Tuple, Var, const
from rise.ir.traverse import postorder
from rise.ir.types import TupleType, dense, leaf_types
from rise.rules.analysis import names_in, operands, outer_reductions, reuses_operands, trips
from rise.rules.folding import LONGEST_FOLD
from rise.rules.rule import like, scheduling_rule

SHORTEST_PART, SHORTEST_TILED_PART = 32, 128
# Parts begin at multiples of this, which keeps their rows aligned.
PART_ALIGNMENT = 8
OUTPUTS_OF_A_BLOCK = 128 * 128


@scheduling_rule(like(Gen, level="program"))
def split_reduction(gen: Gen, target: Target) -> Iterator[Term]:
    """gen(I, C[red(K, x)]) = store t = gen(P, I, red(part P of K, x)); gen(I, C[red(P, t)])"""
    reduction = max(outer_reductions(gen.body), key=lambda term: trips(term.axes), default=None)
    if reduction is not None:
        axes = tuple(axis for axis in gen.axes if axis in reduction.free)
        for parts in _useful_parts(axes, reduction, target):
            yield _split(gen, axes, reduction, parts)


def _useful_parts(axes: tuple[Axis, ...], reduction: Red, target: Target) -> list[int]:
    """Counts of parts that about fill the device, if each is taken by a tile, a warp or a thread."""
    outputs, length = max(trips(axes), 1), trips(reduction.axes)
    if reuses_operands(axes, reduction):
        tiles = -(-outputs // OUTPUTS_OF_A_BLOCK)
        wanted = [
            min(target.multiprocessors * share // 2 // tiles, length // SHORTEST_TILED_PART) for share in (1, 2, 4)
        ]
        wanted = [max(parts, -(-2 * length // LONGEST_FOLD) * (length > LONGEST_FOLD)) for parts in wanted]
    else:
        threads = target.multiprocessors * target.resident_threads // 2
        wanted = [min(threads // lanes // outputs, length // lanes // SHORTEST_PART) for lanes in (32, 1)]
    return sorted({parts for parts in wanted if parts > 1})


def _cut(length: Size, parts: int) -> tuple[Size, Size]:
    """A count and a length of parts, near `parts` of them; one that leaves no remainder if there is such."""
    if isinstance(length, int):
        for count in range(parts, max(parts * 2 // 3, parts - 64, 1), -1):
            if length % (count * PART_ALIGNMENT) == 0:
                return count, length // count
    # A symbolic length keeps the parts' length, so that their count grows with it.
    chunk = -(-sizes.typical(length) // parts)
    chunk = -(-chunk // PART_ALIGNMENT) * PART_ALIGNMENT if chunk > 4 * PART_ALIGNMENT else chunk
    return sizes.ceil_divide(length, chunk), chunk


def _split(gen: Gen, axes: tuple[Axis, ...], reduction: Red, parts: int) -> Store:
    taken = names_in(gen)
    longest = max(reduction.axes, key=lambda axis: sizes.typical(axis.extent))
    # Cutting one axis of several reorders the terms; cutting them all as one does not.
    alone = commutative_name(reduction.op) and sizes.typical(longest.extent) >= parts
    cut = (longest,) if alone else reduction.axes
    length = sizes.product(axis.extent for axis in cut)
    count, chunk = _cut(length, parts)
    part, offset = Axis(unused_name("part", taken), count), Axis(unused_name(f"{cut[0].name}_in_part", taken), chunk)
    index = part * chunk + offset
    point = [sizes.combine("//", index, sizes.product(a.extent for a in cut[n + 1 :])) for n in range(len(cut))]
    point[1:] = [sizes.combine("%", size, axis.extent) for size, axis in zip(point[1:], cut[1:], strict=True)]
    remaining = (*(axis for axis in reduction.axes if axis not in cut), offset)
    piece = reduction.replace(axes=remaining, body=instantiate(reduction.body, cut, at_axes(point)))
    partial = Gen((part, *axes), _masked(piece, (part, *axes), op("less", Idx(index), Idx(length))), "grid")
    types = leaf_types(partial.type)
    variables = tuple(Var(unused_name(f"partial{n or ''}", taken), t, dense(t)) for n, t in enumerate(types))
    fields = tuple(Read(variable, at_axes(partial.axes)) for variable in variables)
    total = reduction.replace(axes=(part,), body=Tuple(fields) if isinstance(piece.type, TupleType) else fields[0])
    return Store((Bind(variables, partial),), gen.replace(body=replace(gen.body, {reduction: total})))


def _masked(piece: Red, axes: tuple[Axis, ...], exists: Term) -> Red:
    """`piece` with the identity for terms past the end.

    If operands of zero give the identity, it is they that are masked, which leaves the formula as it was.
    """
    parts = operands(axes, piece)
    if exists is not TRUE and _is_identity(replace(piece.body, {part: zero(part) for part in parts}), piece.init):
        return piece.replace(body=replace(piece.body, {part: where(exists, part, zero(part)) for part in parts}))
    return piece.replace(body=where(exists, piece.body, piece.init))


def _is_identity(formula: Term, identity: Term) -> bool:
    if not isinstance(identity, Const) or not all(isinstance(part, Const | Op | Cast) for part in postorder(formula)):
        return False
    from rise.ir.interpreter import evaluate

    return const(evaluate(formula), identity.scalar) is identity


RULES = (split_reduction,)
