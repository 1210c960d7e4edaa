"""Every ufunc on scalar terms whose types are resolved: an operation of the IR, or composed from those."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from rise.ir.errors import RiseValueError
from rise.ir.operations import COMPARISONS, OPERATIONS
from rise.ir.patterns import Iterate, Provided
from rise.ir.terms import Const, Op, Term, Tuple, const
from rise.ir.types import BOOL, F16, F32, HALVES, I32, I64, SCALAR_TYPES, ScalarType, scalar_of
from rise.lang.dtypes import extremes
from rise.lang.operands import cast, function_of
from rise.lang.values import items_of

Definition = Callable[..., Term]

U8, U64 = SCALAR_TYPES["u8"], SCALAR_TYPES["u64"]
_EUCLID_STEPS = 96
"""Enough for 64 bits: the worst case, a pair of Fibonacci numbers, takes 92."""


def op(name: str, *args: Any) -> Term:
    """An operation, where a Python number takes the type of the last operand that is a term."""
    scalar = _type(next(arg for arg in reversed(args) if isinstance(arg, Term)))
    return Op(name, tuple([arg if isinstance(arg, Term) else const(arg, scalar) for arg in args]))


def _type(x: Term) -> ScalarType:
    return scalar_of(x.type)


def _unsigned(x: Term) -> ScalarType:
    return SCALAR_TYPES[f"u{8 * _type(x).bytes}"]


def _in_single(define: Definition) -> Definition:
    """NumPy computes on halves in f32, and rounds once."""

    def widened(*args: Term) -> Term:
        scalar = _type(args[0])
        return cast(define(*(cast(arg, F32) for arg in args)), scalar) if scalar in HALVES else define(*args)

    return widened


def _floats_only(name: str, otherwise: Definition) -> Definition:
    return lambda x: op(name, x) if _type(x).kind == "f" else otherwise(x)


def _truth(x: Term) -> Term:
    return cast(x, BOOL)


def _compare(name: str, x: Term, y: Term) -> Term:
    if x.type is y.type:
        return op(name, x, y)
    # An i64 meets a u64, and no type holds both.
    signed, below = (x, ("less", "less_equal")) if x.type is I64 else (y, ("greater", "greater_equal"))
    if_negative = const(name in (*below, "not_equal"), BOOL)
    return op("where", op("less", signed, 0), if_negative, op(name, cast(x, U64), cast(y, U64)))


def _power(x: Term, y: Term) -> Term:
    exponent = float(y.value) if isinstance(y, Const) else math.nan
    if exponent < 0 and _type(x).kind != "f":
        raise RiseValueError("power: integers to negative integer powers are not allowed")
    shortcuts: dict[float, Definition] = {
        -1: lambda x: op("divide", 1, x),
        0.5: lambda x: op("sqrt", x),
        1: lambda x: x,
        2: _square,
        3: _in_single(lambda x: op("multiply", _square(x), x)),
        4: _in_single(lambda x: _square(_square(x))),
    }
    if exponent in shortcuts:
        return shortcuts[exponent](x)
    if _type(y).kind == "i" and not isinstance(y, Const):
        y = Provided(y, cast(y, I64), 0, extremes(I64)[1], "power")
    return op("power", x, y)


def _square(x: Term) -> Term:
    return op("multiply", x, x)


def _reciprocal(x: Term) -> Term:
    if _type(x).kind == "f":
        return op("divide", 1, x)
    return op("where", op("equal", op("absolute", x), 1), x, 0)


def _log_add(exp: str, scale: float, x: Term, y: Term) -> Term:
    excess = op("log1p", op(exp, op("negative", op("absolute", op("subtract", x, y)))))
    unequal = op("add", op("maximum", x, y), excess if scale == 1 else op("multiply", excess, scale))
    # Equal infinities have no difference.
    return op("where", op("equal", x, y), op("add", x, math.log(2) * scale), unequal)


def _heaviside(x: Term, at_zero: Term) -> Term:
    step = op("where", op("isnan", x), x, cast(op("greater", x, 0), _type(x)))
    return op("where", op("equal", x, 0), at_zero, step)


def _fraction(x: Term) -> Term:
    return op("copysign", op("where", op("isinf", x), 0, op("subtract", x, op("trunc", x))), x)


def _spacing(x: Term) -> Term:
    # NumPy steps away from zero, except in f16, where it always steps up.
    up = const(math.inf, _type(x))
    towards = up if x.type is F16 else op("where", op("less", x, 0), -math.inf, up)
    return op("where", op("isinf", x), math.nan, op("subtract", op("nextafter", x, towards), x))


def _ldexp(x: Term, exponent: Term) -> Term:
    if exponent.type is not I32:
        low, high = extremes(I32)
        exponent = cast(op("minimum", op("maximum", exponent, low), high), I32)
    return op("ldexp", x, exponent)


def _magnitude(x: Term) -> Term:
    return cast(op("absolute", x), _unsigned(x))


def _unsigned_gcd(x: Term, y: Term) -> Term:
    start = Tuple((_magnitude(x), _magnitude(y)))
    step = function_of(lambda p: Tuple((items_of(p)[1], op("remainder", *items_of(p)))), [start.type], ["pair"])
    done = function_of(lambda p: op("equal", items_of(p)[1], 0), [start.type], ["pair"])
    return items_of(Iterate(step, start, const(_EUCLID_STEPS, I64), done))[0]


def _lcm(x: Term, y: Term) -> Term:
    return cast(op("multiply", op("floor_divide", _magnitude(x), _unsigned_gcd(x, y)), _magnitude(y)), _type(x))


def _bitwise_count(x: Term) -> Term:
    """Adds neighbouring groups of bits, doubling their width each time."""
    bits, ones = _magnitude(x), extremes(_unsigned(x))[1]
    for level in range(_type(x).bytes.bit_length() + 2):
        width = 1 << level
        mask = ones // ((1 << width) + 1)
        bits = op("add", op("bitwise_and", bits, mask), op("bitwise_and", op("right_shift", bits, width), mask))
    return cast(bits, U8)


def _same(x: Term) -> Term:
    return x


_SINGLE: dict[str, Definition] = {
    **{name: partial(op, name) for name in OPERATIONS},
    **{name: partial(_compare, name) for name in COMPARISONS},
    **{name: _floats_only(name, _same) for name in ("floor", "ceil", "trunc")},
    **{name: _floats_only(name, lambda x: const(False, BOOL)) for name in ("isnan", "isinf")},
    "isfinite": _floats_only("isfinite", lambda x: const(True, BOOL)),
    "absolute": lambda x: x if x.type is BOOL else op("absolute", x),
    "fabs": partial(op, "absolute"),
    "positive": _same,
    "conjugate": _same,
    "logical_and": lambda x, y: op("bitwise_and", _truth(x), _truth(y)),
    "logical_or": lambda x, y: op("bitwise_or", _truth(x), _truth(y)),
    "logical_xor": lambda x, y: op("bitwise_xor", _truth(x), _truth(y)),
    "logical_not": lambda x: op("invert", _truth(x)),
    "power": _power,
    "float_power": partial(op, "power"),
    "square": _square,
    "reciprocal": _reciprocal,
    **dict.fromkeys(("deg2rad", "radians"), _in_single(lambda x: op("multiply", x, math.pi / 180))),
    **dict.fromkeys(("rad2deg", "degrees"), _in_single(lambda x: op("multiply", x, 180 / math.pi))),
    "logaddexp": _in_single(partial(_log_add, "exp", 1)),
    "logaddexp2": _in_single(partial(_log_add, "exp2", 1 / math.log(2))),
    "heaviside": _heaviside,
    "spacing": _spacing,
    "ldexp": _ldexp,
    "gcd": lambda x, y: cast(_unsigned_gcd(x, y), _type(x)),
    "lcm": _lcm,
    "bitwise_count": _bitwise_count,
}

DEFINITIONS: dict[str, tuple[Definition, ...]] = {
    **{name: (define,) for name, define in _SINGLE.items()},
    "divmod": (_SINGLE["floor_divide"], _SINGLE["remainder"]),
    "frexp": (_SINGLE["mantissa"], _SINGLE["exponent"]),
    "modf": (_fraction, _SINGLE["trunc"]),
}
"""For each ufunc, one definition for each of its results."""
