"""Rules that keep a tile of running totals in registers while its reduction goes by in steps."""

from __future__ import annotations

from collections.abc import Iterator

from rise.ir.build import at_axes, commutative_name, replace, unused_name, zero
from rise.ir.indexed import Gen, Read, Red
from rise.ir.lowered import AddFragment, AsMatrix, FillFragment, FoldTiles, MapFragment, ReduceFragment
from rise.ir.sizes import trips
from rise.ir.terms import Op, Term, Var
from rise.ir.types import ArrayType, Memory, ScalarType
from rise.rules.analysis import first_loop, is_accumulating, main_reduction, names_in, reduced_contraction
from rise.rules.rule import Hole, like, scheduling_rule

# One running total takes no more terms than this, so that rounding cannot stall it. `split_reduction` cuts the rest.
LONGEST_FOLD = 1 << 17
MOST_SUMMANDS = 6


@scheduling_rule(like(Gen, level="block", fragment=False))
def as_matrix(gen: Gen) -> Iterator[Term]:
    """gen@block(I, e) = as_matrix(fragment@block(I, e)), where e has a reduction that reuses its operands"""
    if isinstance(gen.body.type, ScalarType) and main_reduction(gen.axes, gen.body):
        yield AsMatrix(gen.replace(fragment=True))


@scheduling_rule(like(Gen, level="block", fragment=True))
def hoist(gen: Gen) -> Iterator[Term]:
    """fragment(I, C[s]) = map_fragment(t => C[t], fragment(I, s)), for a reduction s"""
    reduction = main_reduction(gen.axes, gen.body)
    if reduction is not None and reduction is not first_loop(gen):
        total = Var(unused_name("total", names_in(gen)), reduction.type)
        yield MapFragment(gen.axes, total, replace(gen.body, {reduction: total}), gen.replace(body=reduction))


@scheduling_rule(like(Gen, level="block", fragment=True, body=like(Red, init=Hole("init"))))
def fold(gen: Gen, init: Term) -> Iterator[Term]:
    """fragment(I, red(K, x, z)) = fold_tiles(K, acc => fragment(I, red(K, x, acc[I])), fill_fragment(I, z))"""
    assert isinstance(gen.body, Red)
    if not is_accumulating(gen) and trips(gen.body.axes) <= LONGEST_FOLD:
        state = Var(unused_name("acc", names_in(gen)), gen.type, Memory("registers"))
        step = gen.replace(body=gen.body.replace(init=Read(state, at_axes(gen.axes))))
        yield FoldTiles(gen.body.axes, state, step, FillFragment(gen.axes, init))


@scheduling_rule(like(Gen, level="block", fragment=False))
def reduce_fragment(gen: Gen) -> Iterator[Term]:
    """gen@block(I, C[red(j, D[s])]) = reduce_fragment(I, j, t => C[red(j, D[t])], fragment@block(I j, s))"""
    if not isinstance(gen.body.type, ArrayType) and (nested := reduced_contraction(gen)):
        outer, inner = nested
        fragment = Gen((*gen.axes, *outer.axes), inner, "block", fragment=True)
        held = Var(unused_name("held", names_in(gen)), fragment.type, Memory("registers"))
        over_held = outer.replace(body=replace(outer.body, {inner: Read(held, at_axes(fragment.axes))}))
        yield ReduceFragment(gen.axes, outer.axes[0], held, replace(gen.body, {outer: over_held}), fragment)


@scheduling_rule(like(Gen, fragment=True, body=like(Red, body=like(Op, name="add"))))
def add_apart(gen: Gen) -> Iterator[Term]:
    """fragment(I, red(K, x + y, acc)) = add_fragment(fragment(I, red(K, y, fragment(I, red(K, x, 0)))), acc)

    Matrix units round toward zero. Adding each step's sum outside them keeps that bias from building up.
    """
    step = gen.body
    assert isinstance(step, Red)
    if gen.level in ("warp", "warpgroup") and is_accumulating(gen) and commutative_name(step.op) == "add":
        first, later = step.body, list[Term]()
        while isinstance(first, Op) and first.name == "add" and len(later) < MOST_SUMMANDS:
            later.insert(0, first.args[1])
            first = first.args[0]
        part: Term = FillFragment(gen.axes, zero(step))
        for summand in (first, *later):
            part = gen.replace(body=step.replace(body=summand, init=Read(part, at_axes(gen.axes))))
        yield AddFragment(gen.axes, part, step.init.children[0])


RULES = (as_matrix, hoist, fold, reduce_fragment, add_apart)
