"""Rules that keep a tile of running totals in registers while its reduction goes by in steps."""

from __future__ import annotations

from collections.abc import Iterator

from rise.ir.build import at_axes, replace, unused_name
from rise.ir.indexed import Gen, Read, Red
from rise.ir.lowered import AsMatrix, FillFragment, FoldTiles, MapFragment
from rise.ir.terms import Term, Var
from rise.ir.types import Memory, ScalarType
from rise.rules.analysis import is_accumulating, main_reduction, names_in, trips
from rise.rules.rule import Hole, like, scheduling_rule

# One running total takes no more terms than this, so that rounding cannot stall it. `split_reduction` cuts the rest.
LONGEST_FOLD = 1 << 17


@scheduling_rule(like(Gen, level="block", fragment=False))
def as_matrix(gen: Gen) -> Iterator[Term]:
    """gen@block(I, e) = as_matrix(fragment@block(I, e)), where e has a reduction that reuses its operands"""
    if isinstance(gen.body.type, ScalarType) and main_reduction(gen):
        yield AsMatrix(gen.replace(fragment=True))


@scheduling_rule(like(Gen, level="block", fragment=True))
def hoist(gen: Gen) -> Iterator[Term]:
    """fragment(I, C[s]) = map_fragment(t => C[t], fragment(I, s)), for a reduction s"""
    reduction = main_reduction(gen)
    if reduction is not None and reduction is not gen.body:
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


RULES = (as_matrix, hoist, fold)
