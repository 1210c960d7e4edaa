"""The rule that leaves out the steps of a fold which a condition on indices makes idle."""

from __future__ import annotations

import math
from collections.abc import Iterator

from rise.ir import sizes
from rise.ir.analysis.conditions import margins
from rise.ir.build import commutative_name
from rise.ir.indexed import Gen
from rise.ir.lowered import FoldTiles
from rise.ir.sizes import Size
from rise.ir.terms import Cast, Const, Op, Term
from rise.rules.analysis import first_loop, outer_reductions
from rise.rules.rule import like, scheduling_rule


def _where_not(value: float, term: Term) -> list[Size]:
    """Margins outside which a term is 0, or is -inf."""

    def is_value(side: Term) -> bool:
        return isinstance(side, Const) and side.value == value

    match term:
        case Cast(inner, to) if to.kind == "f" or not value:
            return _where_not(value, inner)
        case Op("rounded", (inner,)):
            return _where_not(value, inner)
        case Op("where", (condition, chosen, other)) if is_value(chosen) != is_value(other):
            return [*margins(condition, is_value(other)), *_where_not(value, chosen if is_value(other) else other)]
        case Op("multiply" | "divide", (inner, Const() as factor)) if 0 < factor.value < math.inf:
            return _where_not(value, inner)
        case Op(name, args) if name == ("add" if value else "multiply"):
            return [gap for arg in args for gap in _where_not(value, arg)]
    return []


@scheduling_rule(like(FoldTiles, live=(), body=like(Gen, level="block")))
def skip_idle(fold: FoldTiles) -> Iterator[Term]:
    """fold_tiles(j, red(j, where(c, x, 0) * y)) = fold_tiles(j, ..., live = c), for a condition c on indices

    Likewise where the weights are exponentials of where(c, x, -inf).
    """
    step = first_loop(fold.body) if isinstance(fold.body, Gen) and len(fold.axes) == 1 else None
    if step is None or commutative_name(step.op) != "add":
        return
    if fold.carried:
        tops = [loop for loop in outer_reductions(step.init) if commutative_name(loop.op) == "maximum"]
        gaps = _where_not(-math.inf, tops[0].body) if len(tops) == 1 else []
    else:
        gaps = _where_not(0, step.body)
    sloped = [gap for gap in gaps if sizes.coefficient_of(gap, fold.axes[0]) in (1, -1) and _slopes(gap, fold)]
    if sloped:
        yield fold.replace(live=tuple(dict.fromkeys(sloped)))


def _slopes(gap: Size, fold: FoldTiles) -> bool:
    assert isinstance(fold.body, Gen)
    return not sizes.variables(gap).isdisjoint(fold.body.axes)


RULES = (skip_idle,)
