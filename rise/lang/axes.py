"""Reads the sizes, shapes and axes that users pass, and moves the axes of terms."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from rise.ir import sizes
from rise.ir.errors import RiseTypeError, RiseValueError, ShapeError
from rise.ir.patterns import Generate, Index, Join, Replicate, Require, Transpose
from rise.ir.sizes import Expr, Size
from rise.ir.terms import Condition, Term, const
from rise.ir.types import I64, shape_of
from rise.lang.errors import AxisError
from rise.lang.operands import function_of
from rise.lang.values import SymbolicSize, Value, check_rank


def shape(term: Term) -> tuple[Size, ...]:
    return shape_of(term.type)


def rank(term: Term) -> int:
    return len(shape_of(term.type))


def as_int(pattern: str, value: Any) -> int:
    if isinstance(value, Value):
        raise RiseTypeError(
            f"{pattern}: needs an integer that is known when tracing, found {value}; "
            "a keyword-only parameter is such a constant"
        )
    try:
        return operator.index(value)
    except TypeError:
        raise RiseTypeError(f"{pattern}: needs an integer, found {value!r}") from None


def as_size(pattern: str, value: Any) -> Size:
    if isinstance(value, SymbolicSize):
        return value._size
    return value if isinstance(value, Expr) else as_int(pattern, value)


def as_tuple(value: Any) -> tuple[Any, ...]:
    """One value or a sequence of them, as a tuple."""
    several = isinstance(value, tuple | list | range) or (isinstance(value, np.ndarray) and value.ndim > 0)
    return tuple(value) if several else (value,)


def as_sizes(pattern: str, value: Any) -> tuple[Size, ...]:
    return tuple(as_size(pattern, size) for size in as_tuple(value))


def as_shape(pattern: str, value: Any) -> tuple[Size, ...]:
    check_rank(len(as_tuple(value)))
    return _check_count(pattern, as_sizes(pattern, value))


def _check_count(pattern: str, lengths: Sequence[Size]) -> tuple[Size, ...]:
    if isinstance(count := sizes.product(lengths), int) and count >= 1 << 63:
        raise ShapeError(f"{pattern}: an array of shape {tuple(lengths)} is too large")
    return tuple(lengths)


def as_axis(pattern: str, axis: Any, count: int) -> int:
    position = as_int(pattern, axis)
    if not -count <= position < count:
        raise AxisError(f"{pattern}: axis {position} is out of bounds for an array with {count} axes")
    return position % count


def as_axes(pattern: str, axes: Any, count: int) -> tuple[int, ...]:
    """None stands for all of the axes."""
    found = tuple(range(count)) if axes is None else tuple(as_axis(pattern, axis, count) for axis in as_tuple(axes))
    if len(set(found)) < len(found):
        raise RiseValueError(f"{pattern}: an axis is repeated in {axes}")
    return found


def along(pattern: str, term: Term, axis: Any) -> tuple[Term, int]:
    """An array and one of its axes, where None stands for the only axis of the flattened array."""
    if axis is None or rank(term) == 0:
        term, axis = flatten(term), axis or 0
    return term, as_axis(pattern, axis, rank(term))


def require(term: Term, size: Size, message: str, exact: bool = False) -> Term:
    """`term`, on condition that `size` is not negative, or is zero if `exact`."""
    return term if Condition(size, exact, message).decided() else Require(term, size, exact, message)


def permute(term: Term, axes: Sequence[int]) -> Term:
    order = list(axes)
    while order and order[-1] == len(order) - 1:
        order.pop()
    return Transpose(term, tuple(order)) if order else term


def move(term: Term, sources: Sequence[int], destinations: Sequence[int]) -> Term:
    placed = dict(zip(destinations, sources, strict=True))
    others = (axis for axis in range(rank(term)) if axis not in sources)
    return permute(term, [placed[axis] if axis in placed else next(others) for axis in range(rank(term))])


def flatten(term: Term) -> Term:
    for _ in range(rank(term) - 1):
        term = Join(term)
    return term if rank(term) else Replicate(term, 1)


def insert(term: Term, axes: Iterable[int]) -> Term:
    """Adds axes of length 1, which have these positions in the result."""
    for axis in sorted(axes):
        term = Replicate(term, 1, axis)
    return term


def drop(term: Term, axis: int) -> Term:
    """Removes an axis of length 1."""
    if isinstance(term, Replicate) and term.axis == axis:
        return term.xs
    return Index(term, const(0, I64), axis)


def iota(length: Size) -> Term:
    return Generate(function_of(lambda i: i, [I64], "i"), _check_count("arange", [length]))


def common_shape(pattern: str, terms: Sequence[Term]) -> tuple[Size, ...]:
    """The shape to which the terms broadcast."""
    found: dict[int, Term] = {}
    for term in terms:
        for back, size in enumerate(reversed(shape(term)), 1):
            other = found.setdefault(back, term)
            if shape(other)[-back] == 1:
                found[back] = term
            elif size not in (1, shape(other)[-back]):
                raise ShapeError(f"{pattern}: {other.type} and {term.type} cannot be broadcast together")
    return tuple(shape(found[back])[-back] for back in range(len(found), 0, -1))


def broadcast(pattern: str, term: Term, target: Sequence[Size]) -> Term:
    own, added = shape(term), len(target) - rank(term)
    if added < 0 or any(size not in (1, wanted) for size, wanted in zip(own, target[added:], strict=True)):
        raise ShapeError(f"{pattern}: {term.type} cannot be broadcast to the shape {tuple(target)}")
    _check_count(pattern, target)
    for axis, wanted in enumerate(target[added:]):
        if own[axis] != wanted:
            term = Replicate(drop(term, axis), wanted, axis)
    for size in reversed(target[:added]):
        term = Replicate(term, size)
    return term
