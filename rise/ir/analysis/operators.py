"""What is known of a reduction's operator, and the operator that does the work of several."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import lru_cache
from typing import get_args

from rise.ir import sizes
from rise.ir.build import TRUE, at_axes, instantiate, items, op, operator_of, replace, size_of, zero
from rise.ir.indexed import Red
from rise.ir.operations import COMMUTATIVE
from rise.ir.ranking import RankingName, ranking
from rise.ir.sizes import Axis
from rise.ir.terms import Cast, Lambda, Op, Term, Tuple, Var
from rise.ir.types import I32, I64, TupleType, scalar_of


def _rankings(operator: Lambda) -> list[int]:
    """The places in the state of each pair of a value and an index that is ranked as by `argmin` or `argmax`."""
    (left, right), results = map(items, operator.params), items(operator.body)
    found = []
    for place, name in itertools.product(range(len(results) - 1), get_args(RankingName)):
        pair = slice(place, place + 2)
        value, index = (scalar_of(result.type) for result in results[pair])
        if index in (I32, I64):
            known = ranking(name, value, index)
            if items(instantiate(known.body, known.params, (Tuple(left[pair]), Tuple(right[pair])))) == results[pair]:
                found.append(place)
    return found


@lru_cache(maxsize=256)
def commutes(operator: Lambda) -> bool:
    ranked = {place + n for place in _rankings(operator) for n in (0, 1)}
    parts = zip(items(operator.body), *map(items, operator.params), strict=True)
    return all(
        place in ranked or (isinstance(result, Op) and result.name in COMMUTATIVE and set(result.args) == set(sides))
        for place, (result, *sides) in enumerate(parts)
    )


def in_order(reduction: Red) -> Lambda:
    """An operator for taking in the elements by rising position: their indices then need no comparing."""
    operator, (left, right) = reduction.op, map(items, reduction.op.params)
    settled: dict[Term, Term] = {}
    for place in (place + 1 for place in _rankings(operator)):
        index, first = items(reduction.body)[place], items(reduction.init)[place]
        if first is zero(first) and _rises(index, reduction.axes):
            settled[op("less_equal", left[place], right[place])] = TRUE
    return operator.replace(body=replace(operator.body, settled))


def _rises(index: Term, axes: Sequence[Axis]) -> bool:
    size = size_of(index.value if isinstance(index, Cast) else index)
    if size is None or len(axes) != 1 or not sizes.at_most(0, size):
        return False
    return sizes.coefficient_of(size, axes[0]) == 1 and (index.type is I64 or sizes.at_most(size, 2**31 - 1))


def side_by_side(reductions: Sequence[Red]) -> Red:
    """One reduction whose tuple holds the scalars of all these, which run over axes of the same extents."""
    first, starts = reductions[0], Tuple(tuple(item for each in reductions for item in items(each.init)))
    params = Var("a", starts.type), Var("b", starts.type)
    sides, results, operands = [iter(items(param)) for param in params], list[Term](), list[Term]()
    for each in reductions:
        own = [Tuple(tuple(next(side) for _ in items(each.init))) for side in sides]
        arguments = own if isinstance(each.type, TupleType) else [side.items[0] for side in own]
        results += items(instantiate(each.op.body, each.op.params, arguments))
        operands += items(instantiate(each.body, each.axes, at_axes(first.axes)))
    return first.replace(op=Lambda(params, Tuple(tuple(results))), body=Tuple(tuple(operands)), init=starts)


def apart(reduction: Red) -> list[Red]:
    """The inverse of `side_by_side`, if each scalar of the tuple has a commutative operation to itself."""
    found = []
    parts = (reduction.op.body, *reduction.op.params, reduction.body, reduction.init)
    for result, a, b, body, init in (
        zip(*map(items, parts), strict=True) if isinstance(reduction.type, TupleType) else ()
    ):
        if not (isinstance(result, Op) and result.name in COMMUTATIVE and set(result.args) == {a, b}):
            return []
        found.append(reduction.replace(op=operator_of(result.name, scalar_of(result.type)), body=body, init=init))
    return found


def written_out(reduction: Red) -> Term:
    """A reduction of known length as a formula with no loop."""
    total = reduction.init
    for point in itertools.product(*(range(sizes.typical(axis.extent)) for axis in reduction.axes)):
        term = instantiate(reduction.body, reduction.axes, at_axes(point))
        total = instantiate(reduction.op.body, reduction.op.params, (total, term))
    return total
