"""The operator of `argmin` and `argmax`. Tracing builds it here, so that the compiler can recognise it."""

from __future__ import annotations

from typing import Literal, TypeAlias

from rise.ir.build import items, op, where
from rise.ir.terms import Lambda, Term, Var
from rise.ir.types import ScalarType, TupleType

RankingName: TypeAlias = Literal["argmin", "argmax"]


def ranking(name: RankingName, scalar: ScalarType, index: ScalarType) -> Lambda:
    """The function that keeps the better of two pairs (value, index). NaN is better than any number.

    Ties go to the lower index, whichever side it is on: so the operator also commutes.
    """
    comparison = "greater_equal" if name == "argmax" else "less_equal"

    def no_worse(x: Term, y: Term) -> Term:
        return op("bitwise_or", op(comparison, x, y), op("isnan", x)) if scalar.kind == "f" else op(comparison, x, y)

    a, b = (Var(side, TupleType((scalar, index))) for side in "ab")
    (x, i), (y, j) = items(a), items(b)
    keep = op("where", op("less_equal", i, j), no_worse(x, y), op("invert", no_worse(y, x)))
    return Lambda((a, b), where(keep, a, b))
