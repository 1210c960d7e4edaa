"""Rules that respell a sum, so that a primitive may recognise what is in it."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from rise.ir import sizes
from rise.ir.build import cast, commutative_name, op, operator_of, zero
from rise.ir.indexed import Red
from rise.ir.terms import Cast, Const, Op, Term, const
from rise.ir.types import BYTES, HALVES, I32, ScalarType, scalar_of
from rise.rules.rule import like, rule

# These give one of their operands, perhaps with another sign, so they are exact in any float type.
_SELECTING = frozenset({"where", "maximum", "minimum", "fmax", "fmin", "negative", "absolute"})
_DEEPEST = 16


@rule(like(Red, body=like(Op)))
def factor_weights(total: Red) -> Iterator[Term]:
    """red(+, K, c * x) = c * red(+, K, x), for a constant c"""
    if commutative_name(total.op) == "add" and scalar_of(total.type).kind == "f" and total.init is zero(total):
        factors = _factors(total.body, _DEEPEST)
        weights = [factor for factor in factors if isinstance(factor, Const) and 0 < abs(factor.value) < np.inf]
        rest = [factor for factor in factors if factor not in weights]
        if weights and len(rest) == 2:
            scaled: Term = total.replace(body=op("multiply", *rest))
            for weight in weights:
                scaled = op("multiply", weight, scaled)
            # Adding zero keeps a sum that is zero from taking the weight's sign.
            yield op("add", scaled, total.init)


def _factors(term: Term, depth: int) -> list[Term]:
    match term:
        case Op("multiply", args) if depth:
            return [factor for arg in args for factor in _factors(arg, depth // 2)]
        case Op("negative", (value,)) if depth:
            return [const(-1, scalar_of(term.type)), *_factors(value, depth - 1)]
        case Cast(Op() as half, to) if half.type in HALVES and depth:
            parts = _factors(half, depth - 1)
            # Only these weights leave a half unrounded.
            if sum(not (isinstance(part, Const) and _is_whole_power_of_two(part)) for part in parts) == 1:
                return [cast(part, to) for part in parts]
    return [term]


def _is_whole_power_of_two(weight: Const) -> bool:
    fraction, exponent = math.frexp(abs(float(weight.value)))
    return fraction == 0.5 and exponent >= 1


@rule(like(Red, body=like(Op, name="multiply")))
def widen_late(total: Red) -> Iterator[Term]:
    """red(K, f(widen(a)) * y) = red(K, widen(f(a)) * y), where f only selects, as `where` and `maximum` do"""
    for half in HALVES:
        factors = [_in_type(factor, half, _DEEPEST) for factor in total.body.children]
        if all(factors):
            body = op("multiply", *(cast(factor, scalar_of(total.type)) for factor in factors if factor))
            if body is not total.body:
                yield total.replace(body=body)


def _in_type(term: Term, narrow: ScalarType, depth: int) -> Term | None:
    """A term of the `narrow` type with exactly the value of `term`, if there is one."""
    match term:
        case Cast(value, to) if value.type is narrow and to.kind == "f" and to.bytes > narrow.bytes:
            return value
        case Const(scalar) if scalar.kind == "f" and cast(cast(term, narrow), scalar) is term:
            return cast(term, narrow)
        case Op(name, args) if name in _SELECTING and depth:
            kept, values = (args[:1], args[1:]) if name == "where" else ((), args)
            parts = [part for value in values if (part := _in_type(value, narrow, depth * 3 // 4))]
            return op(name, *kept, *parts) if len(parts) == len(values) else None
    return None


@rule(like(Red))
def add_bytes_in_i32(total: Red) -> Iterator[Term]:
    """red(+, K, T(a) * T(b)) = T(red(+, K, i32(a) * i32(b))), for bytes a and b, if T is no wider or nothing wraps"""
    scalar, product = total.type, total.body
    if not isinstance(scalar, ScalarType) or scalar.kind not in "iu" or scalar is I32 or total.init is not zero(total):
        return
    if isinstance(product, Cast) and product.value.type is I32:
        product = product.value
    if commutative_name(total.op) == "add" and isinstance(product, Op) and product.name == "multiply":
        factors = [factor.value if isinstance(factor, Cast) else factor for factor in product.args]
        steps = sizes.product(axis.extent for axis in total.axes)
        exact = scalar.bytes <= I32.bytes or sizes.at_most(steps * 255**2, 2**31 - 1)
        if exact and all(factor.type in BYTES for factor in factors):
            body = op("multiply", *(cast(factor, I32) for factor in factors))
            yield cast(Red(operator_of("add", I32), total.axes, body, const(0, I32)), scalar)


RULES = (factor_weights, widen_late, add_bytes_in_i32)
