"""A program's arithmetic on Python numbers as terms, for those that must stand alone. They work in i64 and f64."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from rise.ir.build import cast
from rise.ir.operations import COMPARISONS
from rise.ir.terms import Get, Idx, Op, Term, Var, const
from rise.ir.types import BOOL, F64, I64, SCALAR_TYPES, TupleType, shape_of
from rise.lang.arithmetic import Arithmetic, Step

TYPES = {"bool": BOOL, "int": I64, "float": F64}
_CONTINUOUS = ("add", "subtract", "multiply", "power", "negative", "absolute", "minimum", "maximum")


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
    exact_term = Op(name, tuple(cast(part.exact, I64 if name in COMPARISONS else TYPES[kind]) for part in parts))
    return Formula(exact_term, Op(name, wide)) if name in _CONTINUOUS else _both(exact_term)


def _both(term: Term) -> Formula:
    return Formula(term, cast(term, F64))


def _reached(params: Sequence[Var], path: Sequence[int | str]) -> Term:
    term: Term = params[int(path[0])]
    for subscript in path[1:]:
        assert isinstance(term.type, TupleType)
        term = Get(term, term.type.names.index(subscript) if term.type.names else int(subscript))
    return term
