"""`sort` and `median` over short axes, as networks of comparisons between elements at constant places."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Any

from rise.ir import sizes
from rise.ir.errors import LimitError, RiseTypeError, RiseValueError
from rise.ir.patterns import Concat, Index, Replicate
from rise.ir.terms import Term, const
from rise.ir.types import F32, F64, HALVES, I64
from rise.lang.axes import as_axes, as_axis, as_int, flatten, insert, move, rank, shape
from rise.lang.context import current
from rise.lang.dtypes import strong
from rise.lang.numpy.reductions import over_axes
from rise.lang.numpy.scalars import op
from rise.lang.operands import array_term, cast, kind_of
from rise.lang.public import numpy_function, refuse_out

LONGEST_SORT = 128
_KINDS = (None, "quicksort", "mergesort", "heapsort", "stable")


def comparators(count: int) -> Iterator[tuple[int, int]]:
    """Batcher's odd-even merge sort: the pairs of places to put in order, one after another."""

    def merge(first: Sequence[int], second: Sequence[int]) -> Iterator[tuple[int, int]]:
        if len(first) == len(second) == 1:
            yield first[0], second[0]
        elif first and second:
            yield from merge(first[::2], second[::2])
            yield from merge(first[1::2], second[1::2])
            places = [*first, *second]
            yield from zip(places[1::2], places[2::2], strict=False)

    def ordered(places: Sequence[int]) -> Iterator[tuple[int, int]]:
        if len(places) > 1:
            # A merge keeps odd and even places apart only if its first run's length is a power of two.
            middle = 1 << (len(places) - 1).bit_length() - 1
            yield from ordered(places[:middle])
            yield from ordered(places[middle:])
            yield from merge(places[:middle], places[middle:])

    return ordered(range(count))


def _in_order(part: Term, exchange: Callable[[Term, Term], tuple[Term, Term]]) -> list[Term]:
    """The elements, sorted. Comparisons that lead to none of those that the caller uses are not in its term."""
    places = itertools.product(*(range(as_int("sort", size)) for size in shape(part)))
    elements = [reduce(lambda row, i: Index(row, const(i, I64)), place, part) for place in places]
    for low, high in comparators(len(elements)):
        current().spend(2)
        elements[low], elements[high] = exchange(elements[low], elements[high])
    return elements


def _by_extremes(a: Term, b: Term) -> tuple[Term, Term]:
    """One NaN spreads to every place, and a zero may take the other's sign."""
    return op("minimum", a, b), op("maximum", a, b)


def _by_swapping(a: Term, b: Term) -> tuple[Term, Term]:
    """NaNs sink to the end, and every element keeps its bits."""
    swaps = op("bitwise_or", op("less", b, a), op("isnan", a))
    return op("where", swaps, b, a), op("where", swaps, a, b)


def _count(name: str, term: Term, axes: Sequence[int]) -> int:
    count = sizes.product(shape(term)[axis] for axis in axes)
    if not isinstance(count, int):
        raise RiseTypeError(f"{name}: the number of elements must be known when tracing, found {count} in {term.type}")
    if count > LONGEST_SORT:
        raise LimitError(f"{name}: orders at most {LONGEST_SORT} elements at a time, found {count} in {term.type}")
    return count


@numpy_function
def sort(a: Any, axis: Any = -1, kind: str | None = None, order: None = None, *, stable: bool | None = None) -> Term:
    """The elements in rising order along a short axis, with NaNs last."""
    if kind not in _KINDS or order is not None:
        raise RiseValueError(f"sort: takes a kind among {_KINDS} and no order, found {kind!r} and {order!r}")
    term = flatten(array_term(a)) if axis is None else array_term(a)
    position = as_axis("sort", axis or 0, rank(term))
    exchange = _by_swapping if strong(kind_of(term, "sort")).kind == "f" else _by_extremes
    if _count("sort", term, [position]) < 2:
        return term
    rows = over_axes(lambda row: Concat(tuple(Replicate(x, 1) for x in _in_order(row, exchange))), term, [position])
    return move(rows, [rank(term) - 1], [position])


@numpy_function
def median(a: Any, axis: Any = None, out: None = None, overwrite_input: bool = False, keepdims: bool = False) -> Term:
    """The middle element over short axes, or the mean of the middle two; NaN if there is one. Integers give f64."""
    refuse_out("median", out)
    term = array_term(a)
    axes, element = as_axes("median", axis, rank(term)), strong(kind_of(term, "median"))
    count, scalar = _count("median", term, axes), element if element.kind == "f" else F64

    def middle(part: Term) -> Term:
        if count == 0:
            return const(math.nan, scalar)
        elements = _in_order(part, _by_extremes)
        if count % 2:
            return cast(elements[count // 2], scalar)
        pair = [cast(x, F32 if scalar in HALVES else scalar) for x in elements[count // 2 - 1 : count // 2 + 1]]
        return cast(op("multiply", op("add", *pair), 0.5), scalar)

    result = over_axes(middle, term, axes)
    return insert(result, axes) if keepdims else result
