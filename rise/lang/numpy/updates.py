"""Copies with a part replaced: `xs.at[...]` and `scatter`."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rise.ir import sizes
from rise.ir.errors import RiseIndexError, RiseTypeError
from rise.ir.patterns import Index, Replicate, Scatter
from rise.ir.terms import Term, Tuple
from rise.ir.types import BOOL, I64, ScalarType, TupleType, Type, array_of, element_of, scalar_of, shape_of
from rise.lang.axes import broadcast, common_shape, drop, flatten, insert, iota, rank, shape
from rise.lang.dtypes import strong
from rise.lang.numpy.elementwise import apply, check_converts, fill, select
from rise.lang.numpy.indexing import coordinates, field_position, gather, select_part, subscript
from rise.lang.numpy.subscripts import Range, Subscript, Window, read_subscript
from rise.lang.numpy.ufuncs import UFUNCS
from rise.lang.operands import (
    array_term,
    assigned,
    call,
    cast,
    function_of,
    kind_of,
    map_terms,
    operand,
    parameter_names,
    term_of,
)
from rise.lang.public import Function, public
from rise.lang.values import Value, is_weak, items_of, wrap, wrap_size


@public
def scatter(op: Function, base: Any, indices: Any, values: Any) -> Term:
    """`base` with each value combined in at its index, as by `np.add.at`. `op` must associate and commute."""
    term = array_term(base)
    scalar = strong(kind_of(term, "scatter"))
    if rank(term) == 0:
        raise RiseTypeError(f"scatter: needs an array, found {term.type}")
    if strong(kind_of(values, "scatter")).kind == "f":
        check_converts("scatter", operand(values), scalar)

    def combined(a: Term, b: Term) -> Term:
        result = call("scatter", op, wrap(a), wrap(b))
        return cast(result, scalar) if is_weak(result) else term_of(result)

    key = read_subscript(term, indices)
    places = _places(key)
    given = _assignable("scatter", values, array_of(shape(places[0]), scalar))
    if rank(given) == 0:
        places, given = [Replicate(place, 1) for place in places], Replicate(given, 1)
    step = function_of(combined, [scalar, scalar], parameter_names("scatter", op, 2))
    return Scatter(step, key.array, tuple(places), given)


def _places(key: Subscript) -> list[Term]:
    """For each axis of the array, the index there of each element that the subscript selects."""
    term, whole = key.array, shape(key.array)
    indices = [selector for selector in key.selectors if isinstance(selector, Term)]
    if key.selectors != (*indices, *(Range(0, size) for size in whole[len(indices) :])):
        grids = [broadcast("scatter", coordinates(term, axis), whole) for axis in range(rank(term))]
        return [select_part(Subscript(grid, key.selectors, key.adjacent)) for grid in grids]
    rest = range(len(indices), rank(term))
    lines = [insert(index, range(rank(index), rank(index) + len(rest))) for index in indices]
    lines += [coordinates(term, axis) for axis in rest]
    return [broadcast("scatter", line, common_shape("scatter", lines)) for line in lines]


def _assignable(pattern: str, value: Any, type_: Type) -> Term:
    """`fill`, which also drops leading axes of length 1 as NumPy's assignment does."""
    value = assigned(value, element_of(type_))
    if not is_weak(value) and isinstance(element_of(type_), ScalarType):
        value = array_term(value)
        while rank(value) > len(shape_of(type_)) and shape(value)[0] == 1:
            value = drop(value, 0)
    return fill(pattern, value, type_)


@dataclass(frozen=True)
class At:
    """`xs.at`, which takes a subscript."""

    array: Value

    def __getitem__(self, key: Any) -> Part:
        return Part(self.array, key)


@dataclass(frozen=True)
class Part:
    """`xs.at[key]`. Each method gives a copy of `xs` in which that part is changed."""

    array: Value
    key: Any

    def set(self, values: Any) -> Any:
        """The part replaced. Where an index repeats, the last value stays."""
        return self._update(None, values)

    def add(self, values: Any) -> Any:
        """The values added to the part. Where an index repeats, all of its values are added."""
        return self._update("add", values)

    def multiply(self, values: Any) -> Any:
        return self._update("multiply", values)

    def min(self, values: Any) -> Any:
        return self._update("minimum", values)

    def max(self, values: Any) -> Any:
        return self._update("maximum", values)

    def _update(self, name: str | None, values: Any) -> Any:
        term = term_of(self.array)

        def changed(part: Term, values: Any = values) -> Term:
            if name is None:
                return _assignable("at", values, part.type)
            result = apply(name, part, values)
            check_converts("at", result, scalar_of(part.type))
            return fill("at", result, part.type)

        if isinstance(self.key, str):
            return wrap(_with_field(term, self.key, changed(subscript(term, self.key))))
        if isinstance(self.key, Value) and element_of(term_of(self.key).type) is BOOL:
            return wrap(_with_mask(term, term_of(self.key), changed, values))
        key = read_subscript(term, self.key)
        if key.gathers or any(isinstance(selector, Window) for selector in key.selectors):
            return wrap(_with_last(key, values)) if name is None else scatter(UFUNCS[name], term, self.key, values)
        part = select_part(key)
        checked = changed(part)
        if 0 in shape(part):
            return self.array
        if not is_weak(values):
            given = checked if name is None else broadcast("at", array_term(values), shape(part))
            values = wrap(_placed(key, given))
        return wrap(_with_part(key, changed(key.array, values)))


def _with_field(term: Term, name: str, values: Term) -> Term:
    position, record = field_position(term, name), element_of(term.type)
    assert isinstance(record, TupleType)

    def replaced(old: Term, new: Term) -> Term:
        return Tuple(tuple(new if k == position else item for k, item in enumerate(items_of(old))), record.names)

    return map_terms(replaced, [term, values], rank(term), ["record", "x"])


def _with_mask(term: Term, mask: Term, changed: Callable[[Term], Term], values: Any) -> Term:
    if shape(mask) != shape(term)[: rank(mask)]:
        raise RiseIndexError(f"at: the mask {mask.type} does not match {term.type}")
    if rank(term_of(values)) > rank(term) - rank(mask):
        raise RiseTypeError(f"at: the mask {mask.type} selects a number of elements that is not known; use where")
    return select(insert(mask, range(rank(mask), rank(term))), changed(term), term)


def _with_last(key: Subscript, values: Any) -> Term:
    """Finds for each element the last of the values that is sent to it, so the result does not depend on timing."""
    term, places = key.array, _places(key)
    given = flatten(_assignable("at", values, array_of(shape(places[0]), element_of(term.type))))
    if shape(given)[0] == 0:
        return term
    none = fill("at", -1, array_of(shape(term), I64))
    last = scatter(UFUNCS["maximum"], none, tuple(map(flatten, places)), iota(shape(given)[0]))
    return select(last >= 0, gather(given, [0], [term_of(last)], 0), term)


def _placed(key: Subscript, part: Term) -> Term:
    """An array of the whole's shape that has `part` where the subscript points."""
    axis = 0
    for selector in key.selectors:
        if selector is None:
            part = drop(part, axis)
            continue
        length = shape(key.array)[axis]
        if not isinstance(selector, Range):
            part = Replicate(part, length, axis)
        elif selector != Range(0, length):
            place = (wrap(iota(length)) - wrap_size(selector.start)) // selector.step
            nearest = place.clip(0, wrap_size(sizes.maximum(selector.count - 1, 0)))
            part = gather(part, [axis], [term_of(nearest)], axis)
        axis += 1
    return part


def _with_part(key: Subscript, changed: Term) -> Term:
    """`changed` where the subscript points. Each element reads only its own place, so that chains of these fuse."""
    term, tests = key.array, []
    for axis, selector in enumerate(selector for selector in key.selectors if selector is not None):
        length, index = shape(term)[axis], wrap(coordinates(term, axis))
        if isinstance(selector, Term):
            # Indexing counts a negative index from the end, and reports one that is out of range.
            tests.append(index == wrap(Index(iota(length), selector)))
        elif isinstance(selector, Range) and selector != Range(0, length):
            place, missed = divmod(index - wrap_size(selector.start), selector.step)
            tests.append((missed == 0) & (place >= 0) & (place < wrap_size(selector.count)))
    return select(term_of(functools.reduce(operator.and_, tests)), changed, term) if tests else changed
