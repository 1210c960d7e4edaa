"""A program's arithmetic on Python numbers as terms, where Python cannot do it. They work in i64 and f64."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from rise.ir.build import cast
from rise.ir.operations import COMPARISONS
from rise.ir.patterns import Provided
from rise.ir.terms import Const, Get, Idx, Op, Term, Var, const
from rise.ir.traverse import postorder
from rise.ir.types import BOOL, F64, I64, SCALAR_TYPES, TupleType, shape_of
from rise.lang.arithmetic import Arithmetic, Step

TYPES = {"bool": BOOL, "int": I64, "float": F64}
_GROWING = ("multiply", "power", "left_shift")
_CONTINUOUS = (*_GROWING, "add", "subtract", "negative", "absolute", "minimum", "maximum")
_MODULAR = ("add", "subtract", "multiply", "negative", "invert", "bitwise_and", "bitwise_or", "bitwise_xor")
# Under 2**63 by more than f64's rounding.
_NEARLY_TOO_LARGE = 2.0**63 - 2.0**20


class Formula(NamedTuple):
    exact: Term
    """In the type of the step's class."""
    wide: Term
    """In f64, where an integer may outgrow i64."""


def passed_terms(arithmetic: Arithmetic, params: Sequence[Var]) -> list[Term]:
    """For each further argument, its term in the program's own parameters."""
    found: list[Formula] = []
    for step in arithmetic.steps:
        found.append(formula(step, found, params))
    return [
        found[step].wide if scalar == "f64" else cast(found[step].exact, SCALAR_TYPES[scalar])
        for step, scalar in arithmetic.passed
    ]


def formula(step: Step, earlier: Sequence[Formula], params: Sequence[Var]) -> Formula:
    name, kind, *operands = step
    if name == "constant":
        value = 0 if kind == "str" else operands[0]
        exact = const((value + 2**63) % 2**64 - 2**63 if kind == "int" else value, TYPES.get(kind, I64))
        return Formula(exact, const(float(value) if abs(value) < 2**1023 or kind == "float" else float("inf"), F64))
    if name == "argument":
        return _both(_reached(params, operands))
    if name == "length":
        return _both(Idx(shape_of(_reached(params, operands[1:]).type)[operands[0]]))
    parts = [earlier[number] for number in operands]
    wide = tuple(part.wide for part in parts)
    on_floats = kind == "float" or any(part.exact.type is F64 for part in parts)
    if name in ("fits", "exponent", "flag", "positive"):
        return parts[0]._replace(exact=cast(parts[0].exact, TYPES[kind]))
    if name == "round":
        scale = Op("power", (const(10, F64), wide[1]))
        return _both(cast(Op("divide", (Op("rint", (Op("multiply", (wide[0], scale)),)), scale)), TYPES[kind]))
    if name in ("rint", "floor", "ceil", "trunc"):
        return Formula(cast(Op(name, wide) if on_floats else parts[0].exact, I64), Op(name, wide))
    if on_floats:
        return _both(Op(name, wide))
    exact_term: Term = Op(name, tuple(cast(part.exact, I64 if name in COMPARISONS else TYPES[kind]) for part in parts))
    exact_term = checked(name, exact_term, wide) if name not in ("add", "subtract") else exact_term
    return Formula(exact_term, _in_floats(name, wide)) if name in _CONTINUOUS else _both(exact_term)


def _in_floats(name: str, operands: tuple[Term, ...]) -> Term:
    return Op("multiply", (operands[0], Op("exp2", operands[1:]))) if name == "left_shift" else Op(name, operands)


def checked(name: str, result: Term, operands: Sequence[Term]) -> Term:
    """An operator's result on Python integers, which is an error to use if the same in f64 has outgrown i64."""
    if result.type is not I64:
        return result
    if _keeps_low_bits(result):
        return _low_bits(result)
    counts = name in ("add", "subtract") and any(isinstance(x, Const) and abs(int(x.value)) < 2**20 for x in operands)
    if counts or name not in (*_GROWING, "add", "subtract"):
        return result
    wide = _in_floats(name, tuple(cast(operand, F64) for operand in operands))
    outgrown = Op("greater", (Op("absolute", (wide,)), const(_NEARLY_TOO_LARGE, F64)))
    return Provided(result, cast(outgrown, I64), 0, 0, "overflow")


def _keeps_low_bits(term: Term) -> bool:
    match term:
        case Op("bitwise_and", (_, Const() as mask) | (Const() as mask, _)):
            return bool(mask.value >= 0)
        case Op("remainder", (_, Const() as modulus)):
            return modulus.bits.bit_count() == 1 and bool(modulus.value > 0)
    return False


def _low_bits(masked: Term) -> Term:
    """Without the checks on what it masks, whose low bits are right even if it wraps, as in a hash."""

    def inner(term: Term) -> Sequence[Term]:
        if isinstance(term, Provided) and (term.cause, term.low, term.high) == ("overflow", 0, 0):
            return (term.value,)
        if isinstance(term, Op) and term.name in ("left_shift", "power"):
            return term.args[:1]
        return term.children if term is masked or (isinstance(term, Op) and term.name in _MODULAR) else ()

    bare: dict[Term, Term] = {}
    for term in postorder(masked, children=inner):
        parts = tuple(bare[part] for part in inner(term))
        if isinstance(term, Op):
            bare[term] = Op(term.name, (*parts, *term.args[len(parts) :]))
        else:
            bare[term] = parts[0] if parts else term
    return bare[masked]


def _both(term: Term) -> Formula:
    return Formula(term, cast(term, F64))


def _reached(params: Sequence[Var], path: Sequence[int | str]) -> Term:
    term: Term = params[int(path[0])]
    for subscript in path[1:]:
        assert isinstance(term.type, TupleType)
        term = Get(term, term.type.names.index(subscript) if term.type.names else int(subscript))
    return term
