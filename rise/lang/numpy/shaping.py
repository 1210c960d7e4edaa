"""NumPy's functions that rearrange elements, on the views."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from rise.ir import sizes
from rise.ir.errors import RiseTypeError, RiseValueError, ShapeError
from rise.ir.patterns import Concat, Join, Pad, Replicate, Split
from rise.ir.sizes import Size
from rise.ir.terms import Term
from rise.ir.types import array_of, element_of
from rise.lang import axes
from rise.lang.axes import along, as_axes, as_axis, as_int, as_shape, as_sizes, as_tuple, drop, flatten, iota, rank
from rise.lang.dtypes import scalar_type
from rise.lang.numpy.elementwise import apply, fill
from rise.lang.numpy.indexing import gather, sliced, subscript
from rise.lang.numpy.subscripts import Range, read_index
from rise.lang.operands import array_term, cast, unify
from rise.lang.public import NUMPY_FUNCTIONS, numpy_function, public, refuse_out
from rise.lang.values import Value, wrap, wrap_size


@numpy_function
def reshape(a: Any, /, shape: Any, order: str = "C", *, copy: bool | None = None) -> Term:
    """The elements in a new shape, one of whose sizes may be -1."""
    term, target = array_term(a), list(as_shape("reshape", shape))
    if order == "F":
        return _reversed(array_term(reshape(_reversed(term), target[::-1])))
    if order != "C":
        raise RiseValueError(f"reshape: the order {order!r} is not 'C' or 'F'")
    total, message = sizes.product(axes.shape(term)), f"reshape: {term.type} does not fill the shape {tuple(target)}"
    known = sizes.product(size for size in target if size != -1)
    if target.count(-1) > 1 or any(isinstance(size, int) and size < -1 for size in target):
        raise ShapeError(f"reshape: only one size of {tuple(target)} can be negative, and it must be -1")
    if -1 in target:
        if known == 0:
            raise ShapeError(message)
        term = axes.require(term, total % known, message, exact=True)
        target[target.index(-1)] = sizes.exact_divide(total, known)
    else:
        term = axes.require(term, total - known, message, exact=True)
    if total == 0:
        return fill("reshape", 0, array_of(target, element_of(term.type)))
    return _regroup(term, target)


def _reversed(term: Term) -> Term:
    return axes.permute(term, range(rank(term))[::-1])


def _regroup(term: Term, target: Sequence[Size]) -> Term:
    """Joins and splits the shortest runs of axes that hold as many elements before as after."""
    for axis in reversed(range(rank(term))):
        if axes.shape(term)[axis] == 1:
            term = drop(term, axis)
    wanted, axis = [size for size in target if size != 1], 0
    while axis < len(wanted) and axis < rank(term):
        joined, count = _shortest_runs(axes.shape(term)[axis:], wanted[axis:])
        for _ in range(joined - 1):
            term = Join(term, axis)
        # With symbolic sizes the two products may be spelt differently; a condition says that they are equal.
        term = sliced(term, Range(0, sizes.product(wanted[axis : axis + count])), axis)
        for size in reversed(wanted[axis + 1 : axis + count]):
            term = Split(term, size, axis)
        term = sliced(term, Range(0, wanted[axis]), axis)
        axis += count
    while rank(term) > len(wanted):
        term = drop(term, len(wanted))
    for axis, size in enumerate(target):
        if size == 1 or axis == rank(term):
            term = Replicate(term, size, axis)
    return term


def _shortest_runs(old: Sequence[Size], new: Sequence[Size]) -> tuple[int, int]:
    products = {sizes.product(new[:count]): count for count in range(len(new), 0, -1)}
    for joined in range(1, len(old) + 1):
        if (count := products.get(sizes.product(old[:joined]))) is not None:
            return joined, count
    return len(old), len(new)


@numpy_function
def ravel(a: Any, order: str = "C") -> Any:
    """The elements along one axis."""
    return flatten(array_term(a)) if order == "C" else reshape(a, -1, order)


@numpy_function
def swapaxes(a: Any, axis1: int, axis2: int) -> Term:
    """The array with two axes exchanged."""
    term = array_term(a)
    first, second = (as_axis("swapaxes", axis, rank(term)) for axis in (axis1, axis2))
    return axes.permute(term, [{first: second, second: first}.get(axis, axis) for axis in range(rank(term))])


@numpy_function
def moveaxis(a: Any, source: Any, destination: Any) -> Term:
    """The array with some axes moved, and the others in their order."""
    term = array_term(a)
    sources, destinations = as_axes("moveaxis", source, rank(term)), as_axes("moveaxis", destination, rank(term))
    if len(sources) != len(destinations):
        raise RiseValueError(f"moveaxis: {source} and {destination} differ in length")
    return axes.move(term, sources, destinations)


@numpy_function
def expand_dims(a: Any, axis: Any) -> Term:
    """The array with new axes of length 1."""
    term = array_term(a)
    return axes.insert(term, as_axes("expand_dims", axis, rank(term) + len(as_tuple(axis))))


@numpy_function
def squeeze(a: Any, axis: Any = None) -> Term:
    """The array without some, by default all, of its axes of length 1."""
    term = array_term(a)
    for position in sorted(as_axes("squeeze", axis, rank(term)), reverse=True):
        if axes.shape(term)[position] == 1:
            term = drop(term, position)
        elif axis is not None:
            raise ShapeError(f"squeeze: axis {position} of {term.type} does not have length 1")
    return term


@numpy_function
def broadcast_to(array: Any, shape: Any) -> Term:
    """The array stretched to a shape."""
    return axes.broadcast("broadcast_to", array_term(array), as_shape("broadcast_to", shape))


@numpy_function
def broadcast_arrays(*args: Any) -> tuple[Any, ...]:
    """The arrays, stretched to their common shape."""
    terms = [array_term(array) for array in args]
    return tuple(broadcast_to(term, axes.common_shape("broadcast_arrays", terms)) for term in terms)


def _several(pattern: str, arrays: Any, dtype: Any = None) -> list[Term]:
    """A sequence of arrays, in one element type."""
    if not isinstance(arrays, Iterable):
        raise RiseTypeError(f"{pattern}: needs a list or tuple of arrays, found {type(arrays).__name__}")
    terms = [array_term(array) for array in arrays]
    if not terms:
        raise RiseValueError(f"{pattern}: needs at least one array")
    return unify(pattern, terms) if dtype is None else [cast(term, scalar_type(dtype)) for term in terms]


@numpy_function
def concatenate(arrays: Any, /, axis: int | None = 0, out: None = None, *, dtype: Any = None) -> Term:
    """The arrays joined along an axis that they have."""
    refuse_out("concatenate", out)
    terms = [flatten(term) if axis is None else term for term in _several("concatenate", arrays, dtype)]
    for term in terms:
        if rank(term) != rank(terms[0]):
            raise ShapeError(f"concatenate: {terms[0].type} and {term.type} differ in their number of axes")
    return Concat(tuple(terms), as_axis("concatenate", axis or 0, rank(terms[0])))


@numpy_function
def stack(arrays: Any, axis: int = 0, out: None = None, *, dtype: Any = None) -> Term:
    """The arrays joined along a new axis."""
    refuse_out("stack", out)
    terms = _several("stack", arrays, dtype)
    for term in terms:
        if term.type is not terms[0].type:
            raise ShapeError(f"stack: {terms[0].type} and {term.type} differ in shape")
    position = as_axis("stack", axis, rank(terms[0]) + 1)
    return Concat(tuple(Replicate(term, 1, position) for term in terms), position)


def _at_least(term: Term, count: int) -> Term:
    return axes.insert(term, range(count - rank(term)))


@numpy_function
def vstack(tup: Any, *, dtype: Any = None) -> Any:
    """The arrays joined as rows."""
    return concatenate([_at_least(term, 2) for term in _several("vstack", tup, dtype)])


@numpy_function
def hstack(tup: Any, *, dtype: Any = None) -> Any:
    """The arrays joined along their second axis, or their only one."""
    terms = [_at_least(term, 1) for term in _several("hstack", tup, dtype)]
    return concatenate(terms, min(rank(terms[0]) - 1, 1))


@numpy_function
def column_stack(tup: Any) -> Any:
    """The arrays joined as columns."""
    return concatenate([t if rank(t) > 1 else _reversed(_at_least(t, 2)) for t in _several("column_stack", tup)], 1)


def _numpy_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Any]:
    term = array_term(ary)
    position = as_axis("split", axis, rank(term))
    cuts, length = as_sizes("split", indices_or_sections), axes.shape(term)[position]
    if np.ndim(indices_or_sections) == 0:
        count = as_int("split", indices_or_sections)
        if count < 1:
            raise RiseValueError(f"split: the number of sections {count} is not positive")
        term = axes.require(term, length % count, f"split: {term.type} has no {count} equal sections", exact=True)
        return [wrap(sliced(term, Range(length // count * k, length // count), position)) for k in range(count)]
    ends = zip((None, *cuts), (*cuts, None), strict=True)
    return [wrap(subscript(term, (slice(None),) * position + (slice(*pair),))) for pair in ends]


NUMPY_FUNCTIONS["split"] = public(_numpy_split)


@numpy_function
def flip(m: Any, axis: Any = None) -> Term:
    """The array reversed along some, by default all, of its axes."""
    term = array_term(m)
    chosen = as_axes("flip", axis, rank(term))
    return subscript(term, tuple(slice(None, None, -1 if position in chosen else 1) for position in range(rank(term))))


NUMPY_FUNCTIONS.update(flipud=lambda m: flip(m, 0), fliplr=lambda m: flip(m, 1))


@numpy_function
def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    """The elements moved on by `shift` places, those at the end coming back at the start."""
    term = array_term(a)
    if axis is None:
        return reshape(roll(flatten(term), shift, 0), axes.shape(term))
    shifts, positions = as_tuple(shift), [as_axis("roll", position, rank(term)) for position in as_tuple(axis)]
    if 1 not in (len(shifts), len(positions)) and len(shifts) != len(positions):
        raise RiseValueError(f"roll: the shift {shift} and the axes {axis} differ in length")
    for k in range(max(len(shifts), len(positions))):
        term = _roll(term, shifts[k % len(shifts)], positions[k % len(positions)])
    return term


def _roll(term: Term, shift: Any, axis: int) -> Term:
    length = axes.shape(term)[axis]
    if isinstance(shift, Value) or not isinstance(length, int):
        places = apply("subtract", iota(length), read_index(shift, None))
        return gather(term, [axis], [apply("remainder", places, wrap_size(length))], axis)
    forward = as_int("roll", shift) % max(length, 1)
    if forward == 0:
        return term
    before, after = (forward, 0) if 2 * forward <= length else (0, length - forward)
    return sliced(Pad(term, before, after, "wrap", None, axis), Range(after, length), axis)


@numpy_function
def repeat(a: Any, repeats: Any, axis: int | None = None) -> Term:
    """Each element repeated along an axis. The counts must be known when tracing."""
    term, position = along("repeat", array_term(a), axis)
    counts, length = as_sizes("repeat", repeats), axes.shape(term)[position]
    if len(counts) == 1:
        return Join(Replicate(term, counts[0], position + 1), position)
    if len(counts) != length or not all(type(count) is int and count >= 0 for count in counts):
        raise ShapeError(f"repeat: needs one count of zero or more, or one for each of the {length} elements")
    return gather(term, [position], [array_term(np.repeat(np.arange(len(counts)), repeats))], position)


@numpy_function
def tile(A: Any, reps: Any) -> Term:
    """The whole array repeated along each axis."""
    counts = as_shape("tile", reps)
    term = _at_least(array_term(A), len(counts))
    for axis, count in enumerate(counts, rank(term) - len(counts)):
        if count != 1:
            term = Join(Replicate(term, count, axis), axis)
    return term


@numpy_function
def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Term:
    """The elements at `[i, i + offset]` on two axes, along a new last axis."""
    term, offset = array_term(a), as_int("diagonal", offset)
    pair, starts = as_axes("diagonal", (axis1, axis2), rank(term)), (max(-offset, 0), max(offset, 0))
    rows, columns = (axes.shape(term)[axis] - start for axis, start in zip(pair, starts, strict=True))
    line = iota(sizes.maximum(sizes.minimum(rows, columns), 0))
    places = {axis: apply("add", line, start) if start else line for axis, start in zip(pair, starts, strict=True)}
    return gather(term, sorted(pair), [places[axis] for axis in sorted(pair)], rank(term) - 2)


@numpy_function
def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Any:
    """The sum along a diagonal."""
    return diagonal(a, offset, axis1, axis2).sum(-1, dtype)
