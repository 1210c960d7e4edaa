"""The patterns that carry no state: map, zip, generate and the views."""

from __future__ import annotations

from typing import Any

import numpy as np

from rise.ir.errors import RiseTypeError, RiseValueError
from rise.ir.patterns import PAD_MODES, Generate, Join, Map, Pad, Slide, Split, Zip, peel
from rise.ir.sizes import Size
from rise.ir.terms import Get, Term
from rise.ir.types import I64, ScalarType, TupleType, Type, element_of
from rise.lang.axes import as_axes, as_axis, as_int, as_shape, as_size, as_tuple, permute, rank
from rise.lang.numpy.elementwise import fill, unchecked
from rise.lang.operands import array_term, assigned, call, map_terms, term_of, trace_function
from rise.lang.public import NUMPY_FUNCTIONS, Function, public
from rise.lang.values import wrap


def sequence(pattern: str, xs: Any) -> Term:
    """The array that a pattern runs over."""
    if callable(xs):
        raise RiseTypeError(f"{pattern}: needs an array, found a function; the function comes first")
    if isinstance(xs, tuple) and any(rank(term_of(item)) for item in xs):
        raise RiseTypeError(f"{pattern}: needs an array, found the tuple {term_of(xs).type}; use zip or stack")
    term = array_term(xs)
    peel(pattern, term.type, 1)
    return term


@public
def map_(f: Function, xs: Any, *more: Any, depth: int = 1) -> Term:
    """`f` on each element, `depth` axes down. Several arrays go in step."""
    arrays, depth = tuple(sequence("map", array) for array in (xs, *more)), as_int("map", depth)
    if depth < 1:
        raise RiseValueError(f"map: the depth {depth} is not positive")
    return Map(trace_function("map", f, [peel("map", array.type, depth)[1] for array in arrays]), arrays, depth)


@public
def zip_(xs: Any, *more: Any) -> Term:
    """An array of tuples, from arrays of one length."""
    return Zip(tuple(sequence("zip", array) for array in (xs, *more)))


@public
def unzip(xs: Any) -> tuple[Any, ...]:
    """A tuple of arrays, from an array of tuples or records."""
    term = sequence("unzip", xs)
    element = element_of(term.type)
    if not isinstance(element, TupleType):
        raise RiseTypeError(f"unzip: needs an array of tuples, found {term.type}")
    return tuple(wrap(project(term, position)) for position in range(len(element.items)))


def project(term: Term, position: int) -> Term:
    """One item of every tuple in an array, or of one tuple."""
    return map_terms(lambda record: Get(record, position), [term], rank(term), ["record"])


@public
def generate(f: Function, shape: Any) -> Term:
    """The array of `f(i)`, or of `f(i, j, ...)`, at each index. Indices are i64."""
    sizes = as_shape("generate", shape)
    if not sizes:
        return term_of(call("generate", f))
    return Generate(trace_function("generate", f, [I64] * len(sizes)), sizes)


@public
def slide(xs: Any, size: Any, step: Any = 1) -> Term:
    """The windows of `size` elements, `step` apart. With tuples, `[h][w]t` gives `[h'][w'][sy][sx]t`."""
    term, sizes, steps = sequence("slide", xs), as_shape("slide", size), as_tuple(step)
    count = len(sizes)
    if len(steps) not in (1, count):
        raise RiseValueError(f"slide: the size {size} and the step {step} differ in length")
    peel("slide", term.type, count)
    for axis in reversed(range(count)):
        term = Slide(term, sizes[axis], as_int("slide", steps[axis % len(steps)]), axis)
    return permute(term, [*range(0, 2 * count, 2), *range(1, 2 * count, 2)])


@public
def split(xs: Any, size: Any) -> Term:
    """`[m * size]t` to `[m][size]t`."""
    return Split(sequence("split", xs), as_size("split", size))


@public
def join(xs: Any) -> Term:
    """`[m][n]t` to `[m * n]t`."""
    return Join(sequence("join", xs))


@public
def transpose(xs: Any, axes: Any = None) -> Term:
    """The array with its axes permuted, by default reversed."""
    term = array_term(xs)
    order = as_axes("transpose", axes, rank(term))
    if len(order) != rank(term):
        raise RiseValueError(f"transpose: the axes {axes} do not match {term.type}")
    return permute(term, order[::-1] if axes is None else order)


@public
def pad(xs: Any, width: Any = None, mode: str = "constant", constant_values: Any = 0, *, pad_width: Any = None) -> Term:
    """As `np.pad`, in the modes constant, edge, reflect, symmetric and wrap.

    `pad_width` is NumPy's name for `width`.
    """
    term = array_term(xs)
    if mode not in PAD_MODES:
        raise RiseValueError(f"pad: the mode {mode!r} is not one of {', '.join(PAD_MODES)}")
    element = element_of(term.type)
    widths = _pairs("width", pad_width if width is None else width, rank(term))
    whole = isinstance(element, TupleType)
    constants = [[constant_values] * 2] * rank(term) if whole else _pairs("constant", constant_values, rank(term))
    for axis in range(rank(term)):
        before, after = as_shape("pad", widths[axis])
        first, last = (_border(value, element) if mode == "constant" else None for value in constants[axis])
        if first is last:
            term = _pad(term, before, after, mode, first, axis)
        else:
            term = _pad(_pad(term, before, 0, mode, first, axis), 0, after, mode, last, axis)
    return term


def _border(value: Any, element: Type) -> Term:
    is_signed = isinstance(element, ScalarType) and element.kind == "i"
    return fill("pad", assigned(value, element) if is_signed else unchecked(value), element)


def _pad(term: Term, before: Size, after: Size, mode: str, value: Term | None, axis: int) -> Term:
    return term if before == after == 0 else Pad(term, before, after, mode, value, axis)


def _pairs(what: str, value: Any, count: int) -> list[list[Any]]:
    """A value for before and one for after, on each of `count` axes."""
    if isinstance(value, dict):
        given = {as_axis("pad", axis, count): pair for axis, pair in value.items()}
        value = [as_tuple(given.get(axis, 0)) for axis in range(count)]
    nested = any(isinstance(row, tuple | list | np.ndarray) for row in as_tuple(value))
    rows = [as_tuple(row) for row in as_tuple(value)] if nested else [as_tuple(value)]
    if len(rows) not in (1, count) or any(len(row) not in (1, 2) for row in rows):
        raise RiseValueError(f"pad: the {what} {value} does not give a pair for each of {count} axes")
    return [[row[0], row[-1]] for row in rows * (count if len(rows) == 1 else 1)]


def _numpy_pad(array: Any, pad_width: Any, mode: str = "constant", **keywords: Any) -> Any:
    if keywords.get("reflect_type") == "even":
        del keywords["reflect_type"]
    return pad(array, pad_width, mode, **keywords)


def _sliding_window_view(x: Any, window_shape: Any, axis: Any = None) -> Term:
    term, sizes = array_term(x), as_shape("sliding_window_view", window_shape)
    given = range(rank(term)) if axis is None else as_tuple(axis)
    axes = [as_axis("sliding_window_view", position, rank(term)) for position in given]
    if len(axes) != len(sizes):
        raise RiseValueError(f"sliding_window_view: the window {window_shape} does not match the axes {axes}")
    for position, size in zip(axes, sizes, strict=True):
        term = Slide(term, size, 1, position)
        term = permute(term, [*range(position + 1), *range(position + 2, rank(term)), position + 1])
    return term


NUMPY_FUNCTIONS.update(
    pad=_numpy_pad,
    transpose=lambda a, axes=None: transpose(a, axes),
    sliding_window_view=public(_sliding_window_view),
)
