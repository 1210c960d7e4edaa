"""NumPy's functions that make arrays. The compiler chooses layouts, so `order` and `copy` have no effect."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from rise.ir import sizes
from rise.ir.errors import RiseTypeError, RiseValueError
from rise.ir.meanings import require_plain
from rise.ir.sizes import Expr
from rise.ir.terms import Term
from rise.ir.types import F32, F64, HALVES, I64, array_of, element_of
from rise.lang import axes
from rise.lang.axes import as_int, as_shape, as_size, iota, rank
from rise.lang.dtypes import dtype_of, element_type, promote, scalar_type
from rise.lang.numpy.elementwise import apply, fill, select
from rise.lang.operands import array_term, cast, kind_of, operand
from rise.lang.public import NUMPY_FUNCTIONS, numpy_function
from rise.lang.values import SymbolicSize, Value, holds_traced, is_python_number, is_weak, wrap, wrap_size


@numpy_function
def asarray(a: Any, dtype: Any = None, *, copy: bool | None = None) -> Term:
    """A traced array, from a captured array, a number, or nested lists that may hold traced values."""
    if dtype is not None and isinstance(a, list | tuple) and not holds_traced(a):
        require_plain(a)
        a = np.array(a, dtype_of(element_type(dtype)))
    elif dtype is not None and isinstance(a, list | tuple):
        a = [asarray(item, dtype) for item in a]
    if dtype is not None and is_weak(a):
        return cast(a, scalar_type(dtype))
    term = array_term(a)
    return term if dtype is None or element_type(dtype) is element_of(term.type) else cast(term, scalar_type(dtype))


@numpy_function
def copy(a: Any, order: str = "K") -> Term:
    """The same elements, which `+=` on the original leaves alone."""
    return array_term(a)


@numpy_function
def full(shape: Any, fill_value: Any, dtype: Any = None, order: str = "C") -> Term:
    """An array of one value, by default of that value's type."""
    element = element_of(array_term(fill_value).type) if dtype is None else element_type(dtype)
    return fill("full", fill_value, array_of(as_shape("full", shape), element))


@numpy_function
def zeros(shape: Any, dtype: Any = None, order: str = "C") -> Any:
    """An array of zeros, by default f64."""
    return full(shape, 0, F64 if dtype is None else dtype)


@numpy_function
def ones(shape: Any, dtype: Any = None, order: str = "C") -> Any:
    """An array of ones, by default f64."""
    return full(shape, 1, F64 if dtype is None else dtype)


@numpy_function
def full_like(a: Any, fill_value: Any, dtype: Any = None, order: str = "K", *, shape: Any = None) -> Any:
    """An array of one value, with the shape and type of `a`."""
    term = array_term(a)
    element = element_of(term.type) if dtype is None else dtype
    return full(axes.shape(term) if shape is None else shape, fill_value, element)


@numpy_function
def zeros_like(a: Any, dtype: Any = None, order: str = "K", *, shape: Any = None) -> Any:
    """Zeros, with the shape and type of `a`."""
    return full_like(a, 0, dtype, shape=shape)


@numpy_function
def ones_like(a: Any, dtype: Any = None, order: str = "K", *, shape: Any = None) -> Any:
    """Ones, with the shape and type of `a`."""
    return full_like(a, 1, dtype, shape=shape)


@numpy_function
def arange(start: Any = None, stop: Any = None, step: Any = None, dtype: Any = None) -> Term:
    """The numbers from `start` up to `stop`, `step` apart. They may be sizes, but not run-time values."""
    start, stop = (0, start) if stop is None else (0 if start is None else start, stop)
    given = [start, stop, 1 if step is None else step]
    if not all(is_python_number(x) or isinstance(x, np.number | Expr | SymbolicSize) for x in given):
        raise RiseTypeError(f"arange: needs numbers that are known when tracing, found {given}; add a start afterwards")
    if given[2] == 0:
        raise RiseValueError("arange: the step cannot be zero")
    if any(isinstance(x, float | np.floating) for x in given):
        return _arange_of_floats(float(start), float(stop), float(given[2]), dtype)
    first, last, stride = as_size("arange", start), as_size("arange", stop), as_int("arange", given[2])
    span = last - first if stride > 0 else first - last
    count = sizes.ceil_divide(span, abs(stride))
    numbers = iota(max(count, 0) if isinstance(count, int) else count)
    numbers = numbers if stride == 1 else apply("multiply", numbers, stride)
    numbers = numbers if first == 0 else apply("add", numbers, wrap_size(first))
    return cast(numbers, I64 if dtype is None else scalar_type(dtype))


def _arange_of_floats(start: float, stop: float, step: float, dtype: Any) -> Term:
    """NumPy rounds the first two numbers to the dtype, and steps by their difference."""
    if not math.isfinite((stop - start) / step):
        raise RiseValueError(f"arange: cannot count from {start} to {stop} by {step}")
    scalar = F64 if dtype is None else scalar_type(dtype)
    wide = F32 if scalar in HALVES else scalar
    first, second = np.array([start, start + step]).astype(scalar.dtype).astype(wide.dtype)
    steps = cast(iota(max(math.ceil((stop - start) / step), 0)), wide)
    return cast(apply("add", apply("multiply", steps, second - first), first), scalar)


@numpy_function
def linspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, retstep: bool = False, dtype: Any = None, axis: int = 0
) -> Any:
    """`num` evenly spaced numbers. The ends may be traced values."""
    count = as_size("linspace", num)
    scalar = promote([kind_of(operand(start), "linspace"), kind_of(operand(stop), "linspace"), float])
    first, last = wrap(cast(start, scalar)), wrap(cast(stop, scalar))
    intervals = count - 1 if endpoint else count
    step = (last - first) / wrap_size(sizes.maximum(intervals, 1))
    places = wrap(axes.insert(iota(count), range(1, 1 + step.ndim)))
    numbers = array_term(places.astype(scalar) * step + first)
    if endpoint:
        numbers = select((places == wrap_size(intervals)) & (places > 0), last, numbers)
    numbers = axes.move(numbers, [0], [axes.as_axis("linspace", axis, rank(numbers))])
    if dtype is not None:
        numbers = cast(apply("floor", numbers) if scalar_type(dtype).kind in "iu" else numbers, scalar_type(dtype))
    return (wrap(numbers), step * math.nan if intervals in (0, -1) else step) if retstep else numbers


def _band(pattern: str, rows: Any, columns: Any, comparison: str, k: Any) -> Term:
    """Compares each place's row, plus `k`, with its column."""
    row = apply("add", axes.insert(iota(as_size(pattern, rows)), [1]), k)
    return apply(comparison, row, iota(as_size(pattern, columns)))


@numpy_function
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Term:
    """A matrix with ones on a diagonal and zeros elsewhere."""
    return cast(_band("eye", N, N if M is None else M, "equal", k), scalar_type(dtype))


def _triangle(pattern: str, m: Any, comparison: str, k: Any) -> Term:
    term = array_term(m)
    if rank(term) == 0:
        raise RiseValueError(f"{pattern}: needs an array, found {term.type}")
    rows, columns = (axes.shape(term)[-2:] * 2)[:2]
    return select(_band(pattern, rows, columns, comparison, k), term, fill(pattern, 0, element_of(term.type)))


@numpy_function
def tril(m: Any, k: Any = 0) -> Term:
    """The matrices with zeros above a diagonal."""
    return _triangle("tril", m, "greater_equal", k)


@numpy_function
def triu(m: Any, k: Any = 0) -> Term:
    """The matrices with zeros below a diagonal."""
    return _triangle("triu", m, "less_equal", k)


@numpy_function
def meshgrid(*xi: Any, indexing: str = "xy", sparse: bool = False) -> tuple[Any, ...]:
    """For each vector, an array in which it runs along an axis of its own."""
    if indexing not in ("xy", "ij"):
        raise RiseValueError(f"meshgrid: the indexing {indexing!r} is not 'xy' or 'ij'")
    own = [1, 0, *range(2, len(xi))] if indexing == "xy" and len(xi) > 1 else range(len(xi))
    lines = [
        axes.insert(axes.flatten(array_term(x)), [other for other in own if other != axis])
        for x, axis in zip(xi, own, strict=True)
    ]
    whole = axes.common_shape("meshgrid", lines)
    return tuple(wrap(line if sparse else axes.broadcast("meshgrid", line, whole)) for line in lines)


def _result_type(*given: Any) -> np.dtype[Any]:
    is_data = [isinstance(x, Value | np.ndarray | np.generic | int | float) for x in given]
    return promote(kind_of(x) if data else scalar_type(x) for x, data in zip(given, is_data, strict=True)).dtype


NUMPY_FUNCTIONS.update(
    empty_like=zeros_like,
    shape=lambda a: a.shape,
    ndim=lambda a: a.ndim,
    size=lambda a, axis=None: a.size if axis is None else a.shape[axis],
    result_type=_result_type,
)
