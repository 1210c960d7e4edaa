"""Products of f32 values in TF32, which has f32's range and 10 bits of mantissa, and which tensor cores multiply."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rise.ir.errors import RiseTypeError, RiseValueError
from rise.ir.terms import Term
from rise.ir.types import F32, ScalarType
from rise.lang.numpy.elementwise import elementwise
from rise.lang.numpy.scalars import op
from rise.lang.operands import cast
from rise.lang.public import public

_LEAST_SUBNORMAL = 2.0**-136
_ROUNDED_BELOW = 2.0**11
"""Rounding a smaller number leaves at most a half, and a half of any f32 is finite."""


def _rounded(x: Term) -> Term:
    return op("round_tf32", x)


def _truncated(x: Term) -> Term:
    return op("truncate_tf32", x)


def _high(x: Term) -> Term:
    """The leading part of `x`. It is always finite, and zero only if `x` is: so it can meet an infinite low part."""
    # A large number's parts have one sign, so that products which overflow cannot cancel to NaN.
    leading = op("where", op("less", op("absolute", x), _ROUNDED_BELOW), _rounded(x), _truncated(x))
    vanished = op("bitwise_and", op("equal", leading, 0), op("not_equal", x, 0))
    finite = op("where", vanished, op("copysign", _LEAST_SUBNORMAL, x), leading)
    return op("where", op("isfinite", x), finite, op("copysign", 1, x))


def _low(x: Term) -> Term:
    """What the leading part leaves of `x`: all of an infinity or a NaN."""
    rest = op("subtract", x, _high(x))
    # Rounded up, the parts of the largest numbers would add up to infinity.
    is_huge = op("bitwise_and", op("greater_equal", op("absolute", x), 2.0**127), op("isfinite", x))
    return op("where", is_huge, _truncated(rest), _rounded(rest))


@public
def tf32(x: Any) -> Term:
    """The nearest TF32 values, as f32. Ties go away from zero, and a finite value stays finite."""
    return elementwise("tf32", _truncated, [elementwise("tf32", _rounded, [cast(x, F32)])])


@public
def truncate_tf32(x: Any) -> Term:
    """What a tensor core reads of each f32: all but its low 13 bits."""
    return elementwise("truncate_tf32", _truncated, [cast(x, F32)])


@dataclass(frozen=True)
class Precision:
    """A product of f32 values as a sum of products of their TF32 parts."""

    parts: tuple[Callable[[Term], Term], ...]
    pairs: tuple[tuple[int, int], ...]
    """Which part of the left factor meets which of the right, in the order in which the products are added."""

    def parts_of(self, factor: Term) -> list[Term]:
        return [elementwise("precision", part, [factor]) for part in self.parts]

    def product(self, *parts: Term) -> Term:
        """The product, from the left factor's parts followed by the right's."""

        def total(*scalars: Term) -> Term:
            left, right = scalars[: len(self.parts)], scalars[len(self.parts) :]
            products = (op("multiply", _truncated(left[i]), _truncated(right[j])) for i, j in self.pairs)
            return functools.reduce(functools.partial(op, "add"), products)

        return elementwise("precision", total, parts)


_PRECISIONS = {
    "f32": None,
    "tf32": Precision((_rounded,), ((0, 0),)),
    "split": Precision((_high, _low), ((1, 0), (0, 1), (0, 0))),
}


def read_precision(pattern: str, name: Any, result: ScalarType) -> Precision | None:
    """What the argument `precision=name` asks for. None stands for plain products."""
    if name is None:
        return None
    if not isinstance(name, str) or name not in _PRECISIONS:
        raise RiseValueError(f"{pattern}: the precision {name!r} is not one of {', '.join(_PRECISIONS)}")
    if _PRECISIONS[name] and result is not F32:
        raise RiseTypeError(
            f"{pattern}: the precision {name!r} needs an f32 result, found {result}; cast with rise.f32"
        )
    return _PRECISIONS[name]
