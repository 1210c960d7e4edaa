"""The machine instructions that each scalar term takes. Every count of operations comes from here.

The figures are those of the usual path through nvcc 13's code for sm_90, less constants that a loop loads once.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

from rise.ir.analysis.reciprocals import reciprocal_in
from rise.ir.analysis.rounding import fused_place
from rise.ir.calls import Call, Part, Word
from rise.ir.terms import Cast, Const, Op, Term
from rise.ir.types import BOOL, F32, F64, HALVES, ScalarType, scalar_of


class Work(NamedTuple):
    instructions: float = 0
    f64: float = 0
    """Those of them that the f64 units execute."""


def _each(names: str, *figures: int) -> dict[str, tuple[int, ...]]:
    return dict.fromkeys(names.split(), figures)


# In f32; in f64; and how many of those are f64 instructions. Any other operation is one instruction.
_FLOATS = {
    **_each("minimum maximum fmin fmax", 1, 4, 2),
    **_each("divide", 10, 15, 8),
    **_each("sqrt", 10, 15, 8),
    **_each("rsqrt", 4, 11, 5),
    **_each("exp", 8, 33, 18),
    **_each("exp2", 4, 36, 19),
    **_each("log log2 log10 log1p expm1", 28, 50, 31),
    **_each("power", 89, 190, 95),
    **_each("sin cos tan sinh arcsin arccos", 24, 42, 24),
    **_each("tanh cosh arctan cbrt", 16, 38, 22),
    **_each("arcsinh arccosh arctanh arctan2", 41, 85, 50),
    **_each("erf", 23, 51, 42),
    **_each("hypot nextafter", 25, 33, 12),
    **_each("floor_divide remainder fmod", 45, 60, 20),
    **_each("mantissa exponent ldexp", 10, 13, 4),
    **_each("sign round_tf32", 6, 8, 3),
    # The next instruction takes a sign or its absence with the operand.
    **_each("rounded negative absolute", 0, 0, 0),
}
# A known exponent settles most special cases.
_CONSTANT_POWER = 70, 160, 90
# In up to 32 bits, and in 64. Any other operation is one instruction for each 32 bits.
_INTEGERS = {
    **_each("multiply minimum maximum fmin fmax absolute", 1, 4),
    **_each("left_shift right_shift sign", 4, 6),
    **_each("floor_divide remainder fmod", 32, 80),
    **_each("power", 30, 70),
}
_BY_CONSTANT = {**_each("left_shift right_shift", 1, 2), **_each("floor_divide remainder fmod", 5, 17)}
# One instruction does these to two halves. Functions of halves are computed in f32, between two conversions.
_IN_PAIRS = ("add", "subtract", "multiply", "minimum", "maximum")


def work_of(term: Term) -> Work:
    """Without its operands'. A product counts apart from the sum that takes it."""
    match term:
        case Op() if reciprocal_in(term):
            return Work(2.5)
        case Op("divide", (_, Const() as divisor)) if abs(math.frexp(divisor.value)[0]) == 0.5:
            # A power of two has an exact reciprocal, by which nvcc multiplies.
            return _operation("multiply", divisor.scalar, True)
        case Op(name, args):
            return _operation(name, scalar_of(args[-1 if name == "where" else 0].type), isinstance(args[-1], Const))
        case Cast(value, to):
            return _conversion(scalar_of(value.type), to)
        case Word(items):
            return Work(len(items) - 1)
        case Call() | Part():
            return Work(1)
    return Work()


def total_work(terms: Iterable[Term]) -> Work:
    """Of terms that are each computed once. A product that is fused with its sum is no instruction of its own."""
    counted = set(terms)
    counted -= {term.children[place] for term in counted if (place := fused_place(term)) is not None}
    counted -= {product for term in counted if (product := _integer_product(term))}
    parts = [work_of(term) for term in counted]
    return Work(sum(part.instructions for part in parts), sum(part.f64 for part in parts))


def _integer_product(term: Term) -> Term | None:
    """The one that a sum of up to 32 bits takes in the same instruction."""
    if not isinstance(term, Op) or term.name not in ("add", "subtract") or not _is_word(scalar_of(term.type)):
        return None
    return next((arg for arg in reversed(term.args) if isinstance(arg, Op) and arg.name == "multiply"), None)


def _is_word(scalar: ScalarType) -> bool:
    return scalar.kind in "iu" and scalar.bytes <= 4


def _operation(name: str, scalar: ScalarType, by_constant: bool) -> Work:
    if scalar is BOOL:
        # A comparison takes a condition along with its operands, and one instruction joins three.
        return Work(0.25)
    if scalar in HALVES and name in _IN_PAIRS:
        return Work(0.5)
    if scalar.kind != "f" or name == "where":
        narrow, wide = (_BY_CONSTANT.get(name) if by_constant else None) or _INTEGERS.get(name, (1, 2))
        return Work(wide if scalar.bytes == 8 else narrow)
    single, double, on_f64_units = _CONSTANT_POWER if name == "power" and by_constant else _FLOATS.get(name, (1, 1, 1))
    if scalar is F64:
        return Work(double, on_f64_units)
    return Work(single + 1.5 * (scalar in HALVES and single > 1))


def _conversion(source: ScalarType, target: ScalarType) -> Work:
    if source.kind != "f" and target.kind != "f":
        return Work(1 if target.bytes > 4 or target is BOOL else 0.5)
    if source.kind == "f" and target.kind in "iu":
        return Work(4, source is F64)
    if source is F64 and target in HALVES:
        return Work(11, 3)
    # One instruction rounds two values to halves.
    return Work(0.5 if source is F32 and target in HALVES else 1, F64 in (source, target))
