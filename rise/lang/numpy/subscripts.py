"""Reads a subscript into one selector for each axis."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from rise.ir import sizes
from rise.ir.errors import RiseIndexError, RiseTypeError, RiseValueError
from rise.ir.patterns import Provided
from rise.ir.sizes import Expr, Size
from rise.ir.terms import Const, Idx, Op, Term, Var, const
from rise.ir.types import BOOL, I64, ScalarType, element_of
from rise.lang.axes import as_int, as_size, iota, rank, require, shape
from rise.lang.context import current
from rise.lang.dtypes import extremes
from rise.lang.numpy.elementwise import apply
from rise.lang.operands import array_term, cast
from rise.lang.values import SymbolicSize, Value, holds_traced


@dataclass(frozen=True)
class Range:
    start: Size
    count: Size
    step: int = 1


@dataclass(frozen=True)
class Window:
    """A slice of known length that starts at a run-time place."""

    indices: Term


Selector: TypeAlias = Range | Window | Term | None
"""A term is an i64 index or an array of them. None adds an axis."""


@dataclass(frozen=True)
class Subscript:
    array: Term
    """The array, with the conditions that the slices put on its sizes."""
    selectors: tuple[Selector, ...]
    adjacent: bool
    """Whether the indices stand side by side. If so their axes take their place in the result; if not they go first."""

    @property
    def gathers(self) -> bool:
        return any(isinstance(selector, Term) and rank(selector) for selector in self.selectors)


def read_subscript(array: Term, key: Any) -> Subscript:
    entries = [entry for item in (key if isinstance(key, tuple) else (key,)) for entry in _unmasked(item)]
    places = [k for k, entry in enumerate(entries) if not (entry is None or entry is ... or isinstance(entry, slice))]
    dots = [k for k, entry in enumerate(entries) if entry is ...] or [len(entries)]
    spare = rank(array) - sum(entry is not None and entry is not ... for entry in entries)
    if len(dots) > 1:
        raise RiseIndexError("index: a subscript can have only one '...'")
    if spare < 0:
        raise RiseIndexError(f"index: too many indices for {array.type}")
    entries[dots[0] : dots[0] + 1] = [slice(None)] * spare

    selectors: list[Selector] = []
    lengths = iter(shape(array))
    for entry in entries:
        if entry is None:
            selectors.append(None)
        elif not isinstance(entry, slice):
            selectors.append(read_index(entry, next(lengths)))
        elif any(isinstance(end, Value) and not isinstance(end, SymbolicSize) for end in (entry.start, entry.stop)):
            selectors.append(_window(entry, next(lengths)))
        else:
            array, selected = _range(array, entry, next(lengths))
            selectors.append(selected)
    return Subscript(array, tuple(selectors), not places or places[-1] - places[0] < len(places))


@dataclass(frozen=True)
class _Marked:
    """Where a constant mask is true, along one of its axes."""

    indices: np.ndarray[Any, Any]
    length: int


def _unmasked(entry: Any) -> list[Any]:
    if isinstance(entry, list | tuple) and not holds_traced(entry):
        entry = np.asarray(entry) if len(entry) else np.zeros(0, int)
    if isinstance(entry, np.ndarray) and entry.dtype == bool and entry.ndim:
        return list(map(_Marked, entry.nonzero(), entry.shape))
    return [entry]


def constant_index(index: int, length: int) -> int:
    if not -length <= index < length:
        raise RiseIndexError(f"index: {index} is out of bounds for an axis of length {length}")
    return index % length


def read_index(entry: Any, length: Size | None) -> Term:
    """An index or an array of them, as i64. Constants are checked against `length`, if it is known."""
    if isinstance(entry, _Marked):
        if entry.length != length:
            raise RiseIndexError(f"index: a mask of length {entry.length} does not match an axis of length {length}")
        entry = entry.indices
    if isinstance(entry, str):
        raise RiseIndexError(f"index: only records have fields such as {entry!r}")
    if isinstance(entry, int | np.integer) and not isinstance(entry, bool | Value) and isinstance(length, int):
        return const(constant_index(int(entry), length), I64)
    term = array_term(entry)
    element = element_of(term.type)
    if element is BOOL:
        raise RiseIndexError(f"index: the mask {term.type} selects a number of elements that is not known; use where")
    if not isinstance(element, ScalarType) or element.kind == "f":
        raise RiseIndexError(f"index: an index must be an integer, found {term.type}")
    return cast(term, I64)


def _step(entry: slice) -> int:
    step = 1 if entry.step is None else as_int("slice", entry.step)
    if step == 0:
        raise RiseValueError("slice: the step cannot be zero")
    return step


def _range(array: Term, entry: slice, length: Size) -> tuple[Term, Range]:
    step = _step(entry)
    ends = [None if end is None else as_size("slice", end) for end in (entry.start, entry.stop)]
    if isinstance(length, int) and not any(isinstance(end, Expr) for end in ends):
        chosen = range(*slice(ends[0], ends[1], step).indices(length))
        return array, Range(chosen.start, len(chosen), step if len(chosen) > 1 else 1) if chosen else Range(0, 0)
    # Symbolic ends are not clamped to the axis but must lie on it, so that lengths stay simple enough to compare.
    bounds: list[Size] = [0, length] if step > 0 else [length - 1, -1]
    for position, end in enumerate(ends):
        if end is not None:
            backward = end != 0 and sizes.at_most(end, 0)
            message = f"slice: the end {end} must be {'negative' if backward else 'zero or more'}"
            array = require(array, -end - 1 if backward else end, message)
            bounds[position] = end + length if backward else end
    count = sizes.ceil_divide((bounds[1] - bounds[0]) * (1 if step > 0 else -1), abs(step))
    return array, Range(0, 0) if sizes.at_most(count, 0) else Range(bounds[0], count, step)


def _window(entry: slice, length: Size) -> Window:
    step = _step(entry)
    if entry.start is not None and entry.stop is not None:
        start, stop = read_index(entry.start, None), read_index(entry.stop, None)
        span = _linear(stop)
        span.subtract(_linear(start))
        if not rank(start) and not any(weight for term, weight in span.items() if term is not None):
            count = len(range(0, span[None], step))
            # With one end negative, a slice that seems empty need not be.
            if count or not span[None]:
                start = _unclamped(start, stop, count, step, length)
                return Window(apply("add", start, apply("multiply", iota(count), step)))
    raise RiseTypeError("slice: the length must be known when tracing, as in x[i : i + 3]; else mask with where")


def _unclamped(start: Term, stop: Term, count: int, step: int, length: Size) -> Term:
    """`start`, provided that NumPy would take the whole slice: its ends count from the same end, and it fits."""
    reach = max(count - 1, 0) * step
    fitting = Provided(start, start, -length - min(reach, 0), length - 1 - max(reach, 0), "slice")
    checked = Provided(fitting, apply("bitwise_xor", start, stop), 0, extremes(I64)[1], "slice")
    if count:
        current().slice_checks += fitting, checked
    return checked


def _linear(term: Term, depth: int = 16) -> Counter[Term | None]:
    """An index as a weighted sum of terms, with the constant under None."""
    match term:
        case Const():
            return Counter({None: int(term.value)})
        case Var() if term in current().numbers:
            return _linear(current().formulas[current().numbers[term]].exact, depth)
        case Op("minimum", (Op("maximum", (Var() as number, _)), _)) if number in current().numbers:
            return _linear(number, depth)
        case Idx(int(value)):
            return Counter({None: value})
        case Op("add" | "subtract" as name, (left, right)) if depth:
            total = _linear(left, depth - 1)
            (total.update if name == "add" else total.subtract)(_linear(right, depth - 1))
            return total
        case Op("multiply", (Const() as factor, other) | (other, Const() as factor)) if depth:
            return Counter({key: weight * int(factor.value) for key, weight in _linear(other, depth - 1).items()})
    return Counter({term: 1})
