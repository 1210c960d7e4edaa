"""NumPy's reductions and running totals, on `reduce` and `scan`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rise.ir import sizes
from rise.ir.build import instantiate
from rise.ir.errors import RiseTypeError
from rise.ir.patterns import Map, Reduce, Scan, Zip
from rise.ir.ranking import RankingName, ranking
from rise.ir.terms import Get, Lambda, Op, Term, Tuple, const
from rise.ir.types import BOOL, F32, F64, HALVES, I32, I64, ScalarType, scalar_of
from rise.lang.axes import along, as_axes, broadcast, insert, iota, move, rank, require, shape
from rise.lang.dtypes import extremes, resolve, scalar_type, strong
from rise.lang.numpy.elementwise import apply, select
from rise.lang.numpy.scalars import DEFINITIONS, U64, op
from rise.lang.operands import array_term, assigned, cast, function_of, kind_of, map_terms
from rise.lang.public import NUMPY_FUNCTIONS, numpy_function, refuse_out
from rise.lang.values import is_python_number, wrap_size

_IDENTITIES: dict[str, Callable[[ScalarType], Any]] = {
    **dict.fromkeys(("add", "bitwise_or", "bitwise_xor", "logical_or", "logical_xor", "gcd", "hypot"), lambda _: 0),
    **dict.fromkeys(("multiply", "logical_and"), lambda _: 1),
    **dict.fromkeys(("maximum", "logaddexp", "logaddexp2"), lambda scalar: extremes(scalar)[0]),
    "minimum": lambda scalar: extremes(scalar)[1],
    "fmax": lambda scalar: float("nan") if scalar.kind == "f" else extremes(scalar)[0],
    "fmin": lambda scalar: float("nan") if scalar.kind == "f" else extremes(scalar)[1],
    "bitwise_and": lambda _: -1,
}
_REFUSE_EMPTY = ("maximum", "minimum", "fmax", "fmin")


def _operands(name: str, a: Any, dtype: Any) -> Term:
    """The array in the type in which NumPy reduces it."""
    if name not in _IDENTITIES:
        raise RiseTypeError(f"{name} is not associative with an identity, so it cannot reduce; use fold")
    term = array_term(a)
    scalar = strong(kind_of(term, name))
    if name.startswith("logical"):
        scalar = BOOL
    elif dtype is not None:
        scalar = scalar_type(dtype)
    elif name in ("add", "multiply") and scalar.kind != "f":
        scalar = U64 if scalar.kind == "u" else I64
    if name == "add" and scalar is F32 and scalar_of(term.type) in HALVES:
        term = unrounded(term)
    return cast(term, resolve(name, (scalar, scalar))[0])


def unrounded(term: Term) -> Term:
    """An array of halves, in f32 if it is a product: a product that feeds a sum is not rounded."""
    match term:
        case Op("multiply", factors):
            return op("multiply", *(cast(factor, F32) for factor in factors))
        case Map(Lambda(params, body), arrays, depth):
            return Map(Lambda(params, unrounded(body)), arrays, depth)
    return term


def _monoid(name: str, scalar: ScalarType) -> tuple[Lambda, Term]:
    return function_of(DEFINITIONS[name][0], [scalar, scalar], "ab"), const(_IDENTITIES[name](scalar), scalar)


def over_axes(build: Callable[[Term], Term], term: Term, axes: Sequence[int]) -> Term:
    """`build` on each part of the array that spans `axes`."""
    kept = rank(term) - len(axes)
    return map_terms(build, [move(term, sorted(axes), range(kept, rank(term)))], kept, ["row"])


def _not_empty(name: str, term: Term, axes: Sequence[int]) -> Term:
    for axis in axes:
        length = shape(term)[axis]
        term = require(term, length - 1, f"{name}: axis {axis} of {term.type} is empty, so there is no result")
    return term


def reduce_axes(name: str, term: Term, axes: Sequence[int], start: Term | None = None) -> Term:
    """Reduces with the ufunc `name`, in the array's own type, from its identity or from `start`."""
    if not axes:
        return term
    step, identity = _monoid(name, scalar_of(term.type))
    return over_axes(lambda part: Reduce(step, part, identity if start is None else start, len(axes)), term, axes)


def reduce_with(
    name: str, a: Any, axis: Any, dtype: Any, out: Any, keepdims: bool, initial: Any = None, where: Any = True
) -> Term:
    """`ufunc.reduce`."""
    refuse_out(name, out)
    term = _operands(name, a, dtype)
    scalar = scalar_of(term.type)
    axes = () if rank(term) == 0 and axis in (0, -1) else as_axes(name, axis, rank(term))
    if name in _REFUSE_EMPTY and initial is None:
        if where is not True:
            raise RiseTypeError(f"{name}: has no identity, so where= needs initial=")
        term = _not_empty(name, term, axes)
    first = None if initial is None else cast(assigned(initial, scalar), scalar)
    # Adding 0.0 would turn a sum that starts from -0.0 positive.
    start = first if name == "add" and first is const(-0.0, scalar) else None
    if where is not True:
        mask = broadcast(name, array_term(where), shape(term))
        term = select(mask, term, const(_IDENTITIES[name](scalar), scalar) if start is None else start)
    # NumPy multiplies halves in f32 too, so that only the result can overflow.
    wide = F32 if name == "multiply" and scalar in HALVES else scalar
    result = cast(reduce_axes(name, cast(term, wide), axes, start), scalar)
    if first is not None:
        result = apply(name, first, result)
    return insert(result, axes) if keepdims else result


def scan_with(name: str, a: Any, axis: Any, dtype: Any, out: Any) -> Term:
    """`ufunc.accumulate`."""
    refuse_out(name, out)
    term, position = along(name, _operands(name, a, dtype), axis)
    step, identity = _monoid(name, scalar_of(term.type))
    if name == "add":
        # Unlike a sum, a running sum starts from its first element, whose sign only -0.0 keeps.
        identity = const(-0.0, scalar_of(term.type))
    return move(over_axes(lambda row: Scan(step, row, identity), term, [position]), [rank(term) - 1], [position])


@numpy_function
def sum_(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Term:
    """The sum over the axes. Narrow integers are added in 64 bits."""
    return reduce_with("add", a, axis, dtype, out, keepdims, initial, where)


@numpy_function
def prod(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Term:
    """The product over the axes."""
    return reduce_with("multiply", a, axis, dtype, out, keepdims, initial, where)


@numpy_function
def max_(
    a: Any, axis: Any = None, out: None = None, keepdims: bool = False, initial: Any = None, where: Any = True
) -> Term:
    """The greatest element over the axes, or NaN if there is one."""
    return reduce_with("maximum", a, axis, None, out, keepdims, initial, where)


@numpy_function
def min_(
    a: Any, axis: Any = None, out: None = None, keepdims: bool = False, initial: Any = None, where: Any = True
) -> Term:
    """The least element over the axes, or NaN if there is one."""
    return reduce_with("minimum", a, axis, None, out, keepdims, initial, where)


NUMPY_FUNCTIONS.update(amax=max_, amin=min_)


@numpy_function
def any_(a: Any, axis: Any = None, out: None = None, keepdims: bool = False, *, where: Any = True) -> Term:
    """Whether any element is not zero."""
    return reduce_with("logical_or", a, axis, None, out, keepdims, None, where)


@numpy_function
def all_(a: Any, axis: Any = None, out: None = None, keepdims: bool = False, *, where: Any = True) -> Term:
    """Whether no element is zero."""
    return reduce_with("logical_and", a, axis, None, out, keepdims, None, where)


@numpy_function
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    """How many elements are not zero."""
    return sum_(cast(a, BOOL), axis, keepdims=keepdims)


@numpy_function
def ptp(a: Any, axis: Any = None, out: None = None, keepdims: bool = False) -> Any:
    """The greatest element less the least."""
    return max_(a, axis, out, keepdims) - min_(a, axis, out, keepdims)


@numpy_function
def cumsum(a: Any, axis: Any = None, dtype: Any = None, out: None = None) -> Term:
    """The running sum along an axis."""
    return scan_with("add", a, axis, dtype, out)


@numpy_function
def cumprod(a: Any, axis: Any = None, dtype: Any = None, out: None = None) -> Term:
    """The running product along an axis."""
    return scan_with("multiply", a, axis, dtype, out)


def _average_type(name: str, term: Term, dtype: Any) -> ScalarType:
    scalar = strong(kind_of(term, name))
    return scalar_type(dtype) if dtype is not None else scalar if scalar.kind == "f" else F64


def _count(name: str, term: Term, axis: Any, keepdims: bool, where: Any) -> Any:
    if where is True:
        return wrap_size(sizes.product(shape(term)[position] for position in as_axes(name, axis, rank(term))))
    return sum_(broadcast(name, array_term(where), shape(term)), axis, keepdims=keepdims)


def _share(total: Any, count: Any, scalar: ScalarType) -> Term:
    """`total / count`, for a count that a half may not hold."""
    wide = F32 if scalar in (*HALVES, F32) else F64
    return cast(apply("divide", cast(total, wide), cast(count, wide)), scalar)


@numpy_function
def mean(
    a: Any, axis: Any = None, dtype: Any = None, out: None = None, keepdims: bool = False, *, where: Any = True
) -> Term:
    """The mean over the axes. Integers are added in f64, and halves in f32."""
    term = array_term(a)
    scalar = _average_type("mean", term, dtype)
    total = sum_(term, axis, F32 if scalar in HALVES and dtype is None else scalar, out, keepdims, where=where)
    return _share(total, _count("mean", term, axis, keepdims, where), scalar)


@numpy_function
def var(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    ddof: Any = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    correction: Any = None,
) -> Term:
    """The mean squared distance from the mean, with `ddof` taken off the count."""
    term = array_term(a)
    scalar = _average_type("var", term, dtype)
    centre = _share(sum_(term, axis, scalar, out, True, where=where), _count("var", term, axis, True, where), scalar)
    total = sum_(apply("square", apply("subtract", term, centre)), axis, scalar, None, keepdims, where=where)
    freedom = _count("var", term, axis, keepdims, where) - (ddof if correction is None else correction)
    return _share(total, max(freedom, 0) if is_python_number(freedom) else apply("maximum", freedom, 0), scalar)


@numpy_function
def std(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    ddof: Any = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    correction: Any = None,
) -> Term:
    """The square root of `var`."""
    return apply("sqrt", var(a, axis, dtype, out, ddof, keepdims, where=where, correction=correction))


def _best_index(name: RankingName, a: Any, axis: Any, out: None, keepdims: bool) -> Term:
    refuse_out(name, out)
    whole = array_term(a)
    term, position = along(name, whole, axis)
    scalar = strong(kind_of(term, name))
    length = shape(term)[position]
    index = I32 if isinstance(length, int) and length <= extremes(I32)[1] else I64
    # Index 0 is the answer whenever no value is better than the worst.
    start = Tuple((const(extremes(scalar)[name == "argmin"], scalar), const(0, index)))
    better, indices = ranking(name, scalar, index), cast(iota(length), index)
    step = function_of(lambda *pairs: instantiate(better.body, better.params, pairs), [start.type] * 2, "ab")
    term = _not_empty(name, term, [position])
    result = over_axes(lambda row: cast(Get(Reduce(step, Zip((row, indices)), start), 1), I64), term, [position])
    return insert(result, range(rank(whole)) if axis is None else [position]) if keepdims else result


@numpy_function
def argmax(a: Any, axis: Any = None, out: None = None, *, keepdims: bool = False) -> Term:
    """The first index of the greatest element, or of a NaN."""
    return _best_index("argmax", a, axis, out, keepdims)


@numpy_function
def argmin(a: Any, axis: Any = None, out: None = None, *, keepdims: bool = False) -> Term:
    """The first index of the least element, or of a NaN."""
    return _best_index("argmin", a, axis, out, keepdims)
