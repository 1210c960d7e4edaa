"""NumPy's ufuncs, and the other functions that act on each element."""

from __future__ import annotations

import builtins
import operator
from typing import Any

import numpy as np

from rise.ir.errors import RiseTypeError
from rise.ir.patterns import Replicate
from rise.ir.terms import Const, Term, const
from rise.ir.types import I64
from rise.lang.axes import as_int, rank
from rise.lang.dtypes import extremes, promote, scalar_type, strong
from rise.lang.numbers import are_on_host, calculate
from rise.lang.numpy.elementwise import apply, converting, select
from rise.lang.numpy.reductions import reduce_with, scan_with
from rise.lang.numpy.scalars import op
from rise.lang.operands import array_term, cast, kind_of, operand
from rise.lang.public import NUMPY_FUNCTIONS, numpy_function, public, refuse_out
from rise.lang.values import holds_traced, is_traced, is_weak, wrap

UFUNCS: dict[str, Ufunc] = {}


class Ufunc:
    """A function on each element, with the meaning of NumPy's ufunc of the same name."""

    def __init__(self, name: str) -> None:
        self.__name__ = name
        self.nin = getattr(np, name).nin if hasattr(np, name) else 1
        UFUNCS[name] = self

    def __repr__(self) -> str:
        return f"rise.{self.__name__}"

    @public
    def __call__(self, *x: Any, out: None = None, dtype: Any = None, **others: Any) -> Term:
        refuse_out(self.__name__, out)
        if others:
            raise RiseTypeError(f"{self.__name__}: {next(iter(others))}= is not supported")
        if len(x) != self.nin:
            raise RiseTypeError(f"{self.__name__}: takes {self.nin} operands, found {len(x)}")
        return apply(self.__name__, *x, dtype=dtype)

    @public
    def reduce(
        self, array: Any, axis: Any = 0, dtype: Any = None, out: None = None, keepdims: bool = False, **more: Any
    ) -> Term:
        return reduce_with(self.__name__, array, axis, dtype, out, keepdims, **more)

    @public
    def accumulate(self, array: Any, axis: int = 0, dtype: Any = None, out: None = None) -> Term:
        return scan_with(self.__name__, array, axis, dtype, out)

    @public
    def outer(self, a: Any, b: Any, /, **keywords: Any) -> Any:
        left, right = array_term(a), array_term(b)
        for _ in range(rank(right)):
            left = Replicate(left, 1, rank(left))
        return self(left, right, **keywords)


add, subtract, multiply, divide, negative, positive = map(
    Ufunc, ("add", "subtract", "multiply", "divide", "negative", "positive")
)
floor_divide, remainder, fmod, divmod_, gcd, lcm = map(
    Ufunc, ("floor_divide", "remainder", "fmod", "divmod", "gcd", "lcm")
)
power, float_power, square, reciprocal = map(Ufunc, ("power", "float_power", "square", "reciprocal"))
sqrt, rsqrt, cbrt, hypot, erf = map(Ufunc, ("sqrt", "rsqrt", "cbrt", "hypot", "erf"))
absolute, fabs, sign, heaviside, conjugate = map(Ufunc, ("absolute", "fabs", "sign", "heaviside", "conjugate"))
exp, exp2, expm1, logaddexp, logaddexp2 = map(Ufunc, ("exp", "exp2", "expm1", "logaddexp", "logaddexp2"))
log, log2, log10, log1p = map(Ufunc, ("log", "log2", "log10", "log1p"))
sin, cos, tan, sinh, cosh, tanh = map(Ufunc, ("sin", "cos", "tan", "sinh", "cosh", "tanh"))
arcsin, arccos, arctan, arctan2 = map(Ufunc, ("arcsin", "arccos", "arctan", "arctan2"))
arcsinh, arccosh, arctanh = map(Ufunc, ("arcsinh", "arccosh", "arctanh"))
deg2rad, rad2deg, radians, degrees = map(Ufunc, ("deg2rad", "rad2deg", "radians", "degrees"))
floor, ceil, trunc, rint, modf = map(Ufunc, ("floor", "ceil", "trunc", "rint", "modf"))
isnan, isinf, isfinite, signbit, copysign = map(Ufunc, ("isnan", "isinf", "isfinite", "signbit", "copysign"))
frexp, ldexp, nextafter, spacing = map(Ufunc, ("frexp", "ldexp", "nextafter", "spacing"))
minimum, maximum, fmin, fmax = map(Ufunc, ("minimum", "maximum", "fmin", "fmax"))
equal, not_equal, less, less_equal = map(Ufunc, ("equal", "not_equal", "less", "less_equal"))
greater, greater_equal = map(Ufunc, ("greater", "greater_equal"))
logical_and, logical_or = map(Ufunc, ("logical_and", "logical_or"))
logical_xor, logical_not = map(Ufunc, ("logical_xor", "logical_not"))
bitwise_and, bitwise_or, bitwise_xor, invert = map(Ufunc, ("bitwise_and", "bitwise_or", "bitwise_xor", "invert"))
left_shift, right_shift, bitwise_count = map(Ufunc, ("left_shift", "right_shift", "bitwise_count"))


@numpy_function
def where(condition: Any, x: Any = None, y: Any = None, /) -> Any:
    """`x` where the condition holds, else `y`. Tuples and dicts of traced values are chosen item by item."""
    if x is None or y is None:
        raise RiseTypeError("where: needs both sides, since the number of true elements is not known when tracing")
    if isinstance(x, dict) or isinstance(y, dict):
        left, right = (dict(side) if hasattr(side, "keys") else {} for side in (x, y))
        if left.keys() != right.keys():
            raise RiseTypeError(f"where: {array_term(x).type} and {array_term(y).type} have different fields")
        return {name: where(condition, left[name], right[name]) for name in left}
    if isinstance(x, tuple) and isinstance(y, tuple) and (holds_traced((x, y)) or rank(array_term(condition)) == 0):
        if len(x) != len(y):
            raise RiseTypeError(f"where: the tuples {x} and {y} differ in length")
        return tuple(where(condition, *pair) for pair in zip(x, y, strict=True))
    return select(condition, x, y)


@numpy_function
def clip(a: Any, a_min: Any = None, a_max: Any = None, out: None = None, *, min: Any = None, max: Any = None) -> Term:
    """The elements limited to an interval. Either bound may be None."""
    refuse_out("clip", out)
    term = array_term(a)
    scalar = strong(kind_of(term, "clip"))
    bounds = {"maximum": min if a_min is None else a_min, "minimum": max if a_max is None else a_max}
    for name, beyond, end in zip(list(bounds), (operator.le, operator.ge), extremes(scalar), strict=True):
        # A Python integer past the end of an integer type limits nothing, and is no overflow.
        if bounds[name] is None or (scalar.kind in "iu" and type(bounds[name]) is int and beyond(bounds[name], end)):
            del bounds[name]
        elif scalar.kind in "iu" and is_traced(bounds[name]) and kind_of(bounds[name]) is int:
            pair = bounds[name], builtins.min(end, extremes(I64)[1])
            bounds[name] = calculate(name, *pair) if are_on_host(pair) else wrap(apply(name, *pair), True)

    def limited(x: Term, *limits: Term) -> Term:
        for name, limit in zip(bounds, limits, strict=True):
            x = op(name, x, limit)
        return x

    operands = [term, *map(operand, bounds.values())]
    return converting("clip", limited, operands, [promote(kind_of(x, "clip") for x in operands)] * len(operands))


@numpy_function
def astype(x: Any, dtype: Any, order: str = "K", casting: Any = "unsafe", *, copy: bool = True) -> Term:
    """The elements cast to `dtype`. The compiler chooses layouts, so `order` and `copy` have no effect."""
    term, to = array_term(x), scalar_type(dtype)
    if casting != "unsafe" and not np.can_cast(strong(kind_of(term, "astype")).dtype, to.dtype, casting):
        raise RiseTypeError(f"astype: the rule {casting!r} does not cast {term.type} to {to}")
    return cast(x if is_weak(x) and to.kind == "f" else term, to)


@numpy_function
def round_(a: Any, decimals: int = 0, out: None = None) -> Any:
    """The elements rounded to a number of decimals, ties to even."""
    refuse_out("round", out)
    term, decimals = array_term(a), as_int("round", decimals)
    scalar, scale = strong(kind_of(term, "round")), 10.0 ** abs(decimals)
    if decimals < 0:
        return cast(rint(divide(term, scale)) * scale, scalar)
    if scalar.kind in "iu":
        return term
    return rint(multiply(term, scale)) / scale if decimals else rint(term)


NUMPY_FUNCTIONS["around"] = round_


@numpy_function
def nan_to_num(x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    """The elements with NaN replaced by zero, and infinities by the largest finite numbers."""
    term = array_term(x)
    scalar = strong(kind_of(term, "nan_to_num"))
    if scalar.kind != "f":
        return term
    largest = float(Const(scalar, const(np.inf, scalar).bits - 1).value)
    above = cast(largest if posinf is None else posinf, scalar)
    below = cast(-largest if neginf is None else neginf, scalar)
    return where(isnan(term), cast(nan, scalar), where(isinf(term), where(greater(term, 0), above, below), term))


@numpy_function
def isclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: bool = False) -> Any:
    """Whether `abs(a - b) <= atol + rtol * abs(b)`."""
    y = b if is_weak(b) else wrap(cast(b, promote([kind_of(b, "isclose"), float])))
    close = (absolute(subtract(a, y)) <= atol + rtol * abs(y)) & isfinite(y) | equal(a, y)
    return close | isnan(a) & isnan(y) if equal_nan else close
