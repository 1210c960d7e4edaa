"""Slices, gathers and fields: `xs[...]` and `take`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rise.ir.errors import RiseIndexError, RiseValueError
from rise.ir.patterns import Index, Replicate, Slice
from rise.ir.terms import Term
from rise.ir.types import BOOL, I64, TupleType, element_of
from rise.lang.axes import along, common_shape, iota, move, rank, shape
from rise.lang.numpy.elementwise import apply, elementwise
from rise.lang.numpy.subscripts import Range, Subscript, Window, constant_index, read_index, read_subscript
from rise.lang.operands import array_term, cast
from rise.lang.patterns import project
from rise.lang.public import NUMPY_FUNCTIONS, numpy_function, public, refuse_out
from rise.lang.values import is_traced, wrap_size


def record_fields(term: Term) -> tuple[str, ...]:
    element = element_of(term.type)
    return element.names or () if isinstance(element, TupleType) else ()


def field_position(term: Term, name: str) -> int:
    if name not in record_fields(term):
        error = RiseValueError if record_fields(term) else RiseIndexError
        raise error(f"index: {term.type} has no field {name!r}")
    return record_fields(term).index(name)


def subscript(term: Term, key: Any) -> Term:
    """`term[key]`."""
    if isinstance(key, str):
        return project(term, field_position(term, key))
    if isinstance(term.type, TupleType) and isinstance(key, int) and not is_traced(key):
        return project(term, constant_index(key, len(term.type.items)))
    return select_part(read_subscript(term, key))


def select_part(key: Subscript) -> Term:
    term, axis = key.array, 0
    indices: dict[int, Term] = {}
    for selector in key.selectors:
        if selector is None:
            term = Replicate(term, 1, axis)
        elif isinstance(selector, Range):
            term = sliced(term, selector, axis)
        elif isinstance(selector, Window):
            term = gather(term, [axis], [selector.indices], axis)
        elif key.gathers:
            indices[axis] = selector
        else:
            term, axis = Index(term, selector, axis), axis - 1
        axis += 1
    return gather(term, list(indices), list(indices.values()), min(indices) if key.adjacent else 0) if indices else term


def sliced(term: Term, part: Range, axis: int) -> Term:
    return term if part == Range(0, shape(term)[axis]) else Slice(term, part.start, part.count, part.step, axis)


def gather(term: Term, axes: Sequence[int], indices: Sequence[Term], destination: int) -> Term:
    """Indexes `axes` with arrays that broadcast together. Their axes go to `destination`."""

    def element(*places: Term) -> Term:
        part = term
        for axis, place in reversed(list(zip(axes, places, strict=True))):
            part = Index(part, place, axis)
        return part

    try:
        count = len(common_shape("index", indices))
    except RiseValueError as error:
        raise RiseIndexError(str(error)) from None
    return move(elementwise("index", element, indices), range(count), range(destination, destination + count))


@public
def take(xs: Any, i: Any = None, axis: int | None = None, mode: str = "raise", *, indices: Any = None) -> Term:
    """The elements at `i` along an axis, or of the flattened array. `indices` is NumPy's name for `i`.

    An index out of range is an error in the mode "raise", wraps round in "wrap", and is clamped in "clip".
    """
    term, position = along("take", array_term(xs), axis)
    given, length = indices if i is None else i, shape(term)[position]
    if mode not in ("raise", "wrap", "clip"):
        raise RiseValueError(f"take: the mode {mode!r} is not one of raise, wrap, clip")
    if element_of(array_term(given).type) is BOOL or (isinstance(given, list) and not given):
        given = cast(given, I64)
    places = read_index(given, length if mode == "raise" else None)
    if mode == "wrap":
        places = apply("remainder", places, wrap_size(length))
    elif mode == "clip":
        places = apply("maximum", apply("minimum", places, wrap_size(length - 1)), 0)
    return gather(term, [position], [places], position)


def _numpy_take(a: Any, indices: Any, axis: int | None = None, out: None = None, mode: str = "raise") -> Any:
    refuse_out("take", out)
    return take(a, indices, axis, mode)


NUMPY_FUNCTIONS["take"] = _numpy_take


def coordinates(term: Term, axis: int) -> Term:
    """The index along an axis, in a shape that broadcasts against the array."""
    line = iota(shape(term)[axis])
    for _ in range(axis + 1, rank(term)):
        line = Replicate(line, 1, 1)
    return line


@numpy_function
def take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Term:
    """For each place of `indices`, the element at that index along the axis."""
    (term, position), places = along("take_along_axis", array_term(arr), axis), read_index(indices, None)
    if rank(places) != rank(term):
        raise RiseValueError(f"take_along_axis: {term.type} and {places.type} differ in their number of axes")
    axes = range(rank(term))
    return gather(term, axes, [places if axis == position else coordinates(term, axis) for axis in axes], 0)
