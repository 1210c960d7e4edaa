"""NumPy's functions that combine neighbours along an axis, on slices, `pad` and `slide`."""

from __future__ import annotations

from typing import Any

import numpy as np

from rise.ir import sizes
from rise.ir.errors import RiseTypeError, RiseValueError, ShapeError
from rise.ir.terms import Term
from rise.ir.types import F64, scalar_of
from rise.lang.axes import as_axes, as_axis, as_int, insert, rank, require, shape
from rise.lang.dtypes import strong
from rise.lang.numpy.creation import ones
from rise.lang.numpy.shaping import broadcast_to, concatenate, flip, moveaxis
from rise.lang.numpy.ufuncs import where
from rise.lang.operands import array_term, cast, kind_of, unify
from rise.lang.patterns import pad, slide
from rise.lang.public import numpy_function
from rise.lang.values import holds_traced, wrap


@numpy_function
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    """The differences between neighbours along an axis, taken `n` times."""
    value = wrap(array_term(a))
    position = as_axis("diff", axis, value.ndim)
    if as_int("diff", n) < 0:
        raise RiseValueError(f"diff: the order {n} is negative")
    if n and (prepend is not None or append is not None):
        edge = [1 if other == position else size for other, size in enumerate(value.shape)]
        parts = [array_term(part) for part in (prepend, value, append) if part is not None]
        value = concatenate([part if rank(part) else broadcast_to(part, edge) for part in parts], position)
    leading = (slice(None),) * position
    for _ in range(n):
        later, earlier = value[*leading, 1:], value[*leading, :-1]
        value = later != earlier if value.dtype == bool else later - earlier
    return value


@numpy_function
def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    """Central differences along each axis, one-sided at its ends. `varargs` are the axes' spacings or coordinates."""
    term = array_term(f)
    axes, scalar = as_axes("gradient", axis, rank(term)), strong(kind_of(term, "gradient"))
    spacings = list(varargs or [1.0])
    if len(spacings) == 1 and rank(array_term(spacings[0])) == 0:
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise RiseTypeError(f"gradient: found {len(spacings)} spacings for {len(axes)} axes")
    if as_int("gradient", edge_order) not in (1, 2):
        raise RiseValueError(f"gradient: the edge order {edge_order} is not 1 or 2")
    term = cast(term, F64) if scalar.kind in "iu" else term
    results = []
    for position, spacing in zip(axes, spacings, strict=True):
        message = f"gradient: axis {position} of {term.type} needs at least {edge_order + 1} elements"
        values = moveaxis(require(term, shape(term)[position] - edge_order - 1, message), position, 0)
        results.append(moveaxis(_derivative(values, spacing, edge_order), 0, position))
    return results[0] if len(results) == 1 else tuple(results)


def _derivative(values: Any, spacing: Any, edge_order: int) -> Any:
    """Along the first axis: the slope of the parabola through three neighbours, or of the line through two."""
    places = array_term(spacing)
    if rank(places) == 0:
        inner = (values[2:] - values[:-2]) / (2.0 * spacing)
    elif shape(places) == shape(array_term(values))[:1]:
        places = places if scalar_of(places.type).kind == "f" else cast(places, F64)
        gaps = diff(insert(places, range(1, values.ndim)), axis=0)
        slopes = diff(values, axis=0) / gaps
        inner = (gaps[1:] * slopes[:-1] + gaps[:-1] * slopes[1:]) / (gaps[:-1] + gaps[1:])
    else:
        raise ShapeError(f"gradient: the coordinates {places.type} do not match an axis of length {values.shape[0]}")

    def at_end(end: int, inwards: int) -> Any:
        def gap_and_slope(k: int) -> tuple[Any, Any]:
            gap = gaps[k] if rank(places) else spacing
            earlier, later = (k, k + 1) if inwards > 0 else (k - 1, k)
            return gap, (values[later] - values[earlier]) / gap

        gap, slope = gap_and_slope(end)
        if edge_order == 2:
            next_gap, next_slope = gap_and_slope(end + inwards)
            slope = slope + (slope - next_slope) * (gap / (gap + next_gap))
        return slope[None]

    return concatenate([at_end(0, 1), inner, at_end(-1, -1)], dtype=values.dtype)


@numpy_function
def correlate(a: Any, v: Any, mode: str = "valid") -> Any:
    """The sums of `a[k + n] * v[n]`, for two sequences."""
    first, second = _sequences("correlate", a, v)
    if _is_longer(second, first):
        return flip(_sliding_products("correlate", second, first, mode, _is_finite(a)))
    return _sliding_products("correlate", first, second, mode, _is_finite(v))


@numpy_function
def convolve(a: Any, v: Any, mode: str = "full") -> Any:
    """The sums of `a[k - n] * v[n]`, for two sequences or numbers."""
    first, second = _sequences("convolve", *(insert(x, range(1 - rank(x))) for x in map(array_term, (a, v))))
    signal, weights, given = (second, first, a) if _is_longer(second, first) else (first, second, v)
    return _sliding_products("convolve", signal, array_term(flip(weights)), mode, _is_finite(given))


def _sequences(name: str, *arrays: Any) -> list[Term]:
    terms = unify(name, [array_term(array) for array in arrays])
    for term in terms:
        kind_of(term, name)
        if rank(term) != 1:
            raise ShapeError(f"{name}: needs arrays with one axis, found {term.type}")
    return [require(term, shape(term)[0] - 1, f"{name}: {term.type} is empty") for term in terms]


def _is_longer(term: Term, other: Term) -> bool:
    """A symbolic length is taken to exceed a known one."""
    (length,), (other_length,) = shape(term), shape(other)
    return sizes.at_most(other_length + 1, length) or (isinstance(other_length, int) and not isinstance(length, int))


def _is_finite(weights: Any) -> bool:
    """Whether that is known when tracing."""
    on_host = isinstance(weights, np.ndarray | list | tuple) and not holds_traced(weights)
    return on_host and bool(np.isfinite(weights).all())


def _sliding_products(name: str, signal: Term, weights: Term, mode: str, finite: bool) -> Any:
    (length,), (taps,), scalar = shape(signal), shape(weights), scalar_of(signal.type)
    borders = {"valid": (0, 0), "same": (taps // 2, (taps - 1) // 2), "full": (taps - 1, taps - 1)}
    if mode not in borders:
        raise RiseValueError(f"{name}: the mode {mode!r} is not one of {', '.join(borders)}")
    if mode != "full":
        signal = require(signal, length - taps, f"{name}: {weights.type} is longer than {signal.type}")
    products = slide(pad(signal, borders[mode]), taps) * wrap(weights)
    if mode != "valid" and scalar.kind == "f" and not finite:
        # The zeros past the ends would turn an infinite weight into NaN.
        products = where(slide(pad(ones(length, bool), borders[mode]), taps), products, 0)
    return products.sum(-1, scalar.dtype)
