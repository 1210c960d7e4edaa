"""Bounds on the values of scalar terms, which prove that an index computed from data is in range."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rise.ir import sizes
from rise.ir.build import items
from rise.ir.indexed import Gen, Read, Red
from rise.ir.terms import Cast, Const, Get, Idx, Op, Table, Term, const
from rise.ir.traverse import postorder
from rise.ir.types import BOOL, ScalarType, scalar_of


class Interval(NamedTuple):
    """The numbers from `low` to `high`, and perhaps NaN. The ends are exact Python integers for an integer type."""

    low: float
    high: float
    nan: bool = False

    @property
    def finite(self) -> bool:
        return not self.nan and math.isfinite(self.low) and math.isfinite(self.high)


class Intervals:
    """Each term's interval, wherever the reads that go into its value are in range."""

    def __init__(self, definitions: Mapping[Term, Term]) -> None:
        self.definitions = definitions
        self.known: dict[Term, Interval] = {}
        self.unproved: set[str] = set()
        """The causes of the faults that are left for a call to look for."""

    def of(self, root: Term) -> Interval:
        for term in postorder(root, children=lambda term: () if term in self.known else self._sources(term)):
            if term not in self.known:
                found = _bound(term, [self.known[source] for source in self._sources(term)])
                self.known[term] = _in_type(found, scalar_of(term.type))
        return self.known[root]

    def _sources(self, term: Term) -> Sequence[Term]:
        """An operation's operands, or else the terms of which `term` always equals one, if those are known."""
        match term:
            case Op("where", (_, chosen, other)):
                return chosen, other
            case Op() | Cast():
                return term.children
            case Red():
                return _candidates(term, 0)
            case Get(Red() as reduction, position):
                return _candidates(reduction, position)
            case Read(array, indices):
                stage = self.definitions.get(array)
                if isinstance(stage, Gen) and len(stage.axes) == len(indices):
                    return self._formula(array, stage)
        return ()

    def _formula(self, variable: Term, stage: Gen) -> Sequence[Term]:
        """The part of a stage's formula that one of its variables holds."""
        parts = items(stage.body)
        if len(parts) == 1:
            return parts
        variables = [each for each, value in self.definitions.items() if value is stage]
        return [parts[variables.index(variable)]] if len(variables) == len(parts) else ()


def _candidates(reduction: Red, position: int) -> Sequence[Term]:
    """What an item of the result is picked from, if the operator only picks, as `argmin` does."""
    sides = {items(param)[position] for param in reduction.op.params}

    def choices(term: Term) -> Sequence[Term]:
        picks = isinstance(term, Op) and term.name in ("where", "minimum", "maximum")
        return term.children[-2:] if picks else ()

    if all(term in sides or choices(term) for term in postorder(items(reduction.op.body)[position], children=choices)):
        return items(reduction.body)[position], items(reduction.init)[position]
    return ()


def _bound(term: Term, sources: Sequence[Interval]) -> Interval | None:
    """The interval in exact arithmetic, before any rounding or wrapping round. None if nothing is known."""
    scalar = scalar_of(term.type)
    if scalar is BOOL:
        return None
    match term:
        case Idx(size):
            return Interval(*sizes.bounds(size))
        case Const():
            return _of_data(np.asarray(term.value), scalar)
        case Read(Table() as table):
            return _of_data(table.value, scalar)
        case Cast() if scalar.kind != "f":
            return _corners(math.trunc, *sources)
        case Op(name) if name != "where":
            rule = (_ON_FLOATS if scalar.kind == "f" else _ON_INTEGERS).get(name)
            return rule(*sources) if rule else None
    return _hull(sources) if sources else None


def _of_data(data: np.ndarray, scalar: ScalarType) -> Interval | None:
    with np.errstate(invalid="ignore"):
        values = data.astype(np.float64) if scalar.kind == "f" else data
    return Interval(values.min().item(), values.max().item()) if values.size and not np.isnan(values).any() else None


def of_type(scalar: ScalarType) -> Interval:
    """Every value of a type."""
    if scalar.kind == "f":
        return Interval(-math.inf, math.inf, nan=True)
    return Interval(0, 1) if scalar is BOOL else Interval(np.iinfo(scalar.dtype).min, np.iinfo(scalar.dtype).max)


def _in_type(exact: Interval | None, scalar: ScalarType) -> Interval:
    """What can become of the values in `exact` when they are held in this type."""
    if exact and scalar.kind == "f":
        return Interval(_rounded(exact.low, scalar, -math.inf), _rounded(exact.high, scalar, math.inf), exact.nan)
    whole = of_type(scalar)
    return exact if exact and whole.low <= exact.low and exact.high <= whole.high else whole


def _rounded(value: float, scalar: ScalarType, towards: float) -> float:
    nearest = const(value, scalar).value
    short = float(nearest) < value if towards > 0 else float(nearest) > value
    with np.errstate(all="ignore"):
        return float(np.nextafter(nearest, const(towards, scalar).value) if short else nearest)


def _hull(parts: Iterable[Interval]) -> Interval:
    lows, highs, nans = zip(*parts, strict=True)
    return Interval(min(lows), max(highs), any(nans))


def _corners(function: Callable[..., float], *operands: Interval) -> Interval | None:
    """The image of finite intervals under a function that is monotonic in each argument."""
    if not all(operand.finite for operand in operands):
        return None
    values = list(itertools.starmap(function, itertools.product(*((x.low, x.high) for x in operands))))
    return Interval(min(values), max(values))


def _extreme(pick: Callable[[float, float], float], a: Interval, b: Interval) -> Interval:
    return Interval(pick(a.low, b.low), pick(a.high, b.high), a.nan or b.nan)


def _extreme_number(pick: Callable[[float, float], float], a: Interval, b: Interval) -> Interval:
    """`fmin` or `fmax`: where one operand is NaN, the other is the result."""
    return _hull([_extreme(pick, a, b), *[b] * a.nan, *[a] * b.nan])._replace(nan=a.nan and b.nan)


def _absolute(a: Interval) -> Interval:
    return Interval(max(a.low, -a.high, 0), max(-a.low, a.high), a.nan)


def _quotient(divide: Callable[[float, float], float], a: Interval, b: Interval) -> Interval | None:
    return None if b.low <= 0 <= b.high else _corners(divide, a, b)


def _remainder(a: Interval, b: Interval) -> Interval:
    if a.low >= 0 and a.high < b.low:
        return a
    # It has the divisor's sign, and is zero if the divisor is.
    return Interval(min(b.low + 1, 0), max(b.high - 1, 0))


def _shift(shift: Callable[[int, int], int], a: Interval, b: Interval) -> Interval | None:
    return _corners(lambda value, count: shift(value, min(count, 64)), a, b) if b.low >= 0 else None


def _common_bits(a: Interval, b: Interval) -> Interval | None:
    masks = [side.high for side in (a, b) if side.low >= 0]
    return Interval(0, min(masks)) if masks else None


def _either_bits(a: Interval, b: Interval) -> Interval | None:
    return Interval(0, (1 << int(max(a.high, b.high)).bit_length()) - 1) if min(a.low, b.low) >= 0 else None


_Rule = Callable[..., Interval | None]
_ON_NUMBERS: dict[str, _Rule] = {
    "minimum": functools.partial(_extreme, min),
    "maximum": functools.partial(_extreme, max),
    "fmin": functools.partial(_extreme_number, min),
    "fmax": functools.partial(_extreme_number, max),
    "absolute": _absolute,
    "negative": functools.partial(_corners, operator.neg),
    "multiply": functools.partial(_corners, operator.mul),
}
_ON_INTEGERS: dict[str, _Rule] = {
    **_ON_NUMBERS,
    "add": functools.partial(_corners, operator.add),
    "subtract": functools.partial(_corners, operator.sub),
    "floor_divide": functools.partial(_quotient, operator.floordiv),
    "remainder": _remainder,
    "left_shift": functools.partial(_shift, operator.lshift),
    "right_shift": functools.partial(_shift, operator.rshift),
    "bitwise_and": _common_bits,
    "bitwise_or": _either_bits,
    "bitwise_xor": _either_bits,
}
# Sums are left out, since the compiler may regroup or contract them and so round them differently.
_ON_FLOATS: dict[str, _Rule] = {
    **_ON_NUMBERS,
    "divide": functools.partial(_quotient, operator.truediv),
    **{name: functools.partial(_corners, getattr(np, name)) for name in ("floor", "ceil", "trunc", "rint")},
}
