"""A Python integer must fit the type that it meets. For one that is computed from arguments, each call checks that."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from rise.ir.errors import RiseOverflowError
from rise.ir.terms import Const, Get, Op, Term, Var
from rise.ir.traverse import postorder
from rise.ir.types import I64, SCALAR_TYPES, ScalarType, TupleType
from rise.lang.dtypes import extremes

_OPERATIONS: dict[str, Callable[..., Any]] = {
    "item": operator.getitem,
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
    "absolute": abs,
    "minimum": min,
    "maximum": max,
    "floor_divide": lambda a, b: b and a // b,
    "remainder": lambda a, b: b and a % b,
    "left_shift": lambda a, b: a << min(max(b, 0), 64),
    "right_shift": lambda a, b: a >> max(b, 0),
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "invert": operator.invert,
}


class Narrowing(NamedTuple):
    """An integer and the name of the type that it meets, as plain data that a kernel can save."""

    steps: Sequence[Sequence[Any]]
    """Each is `("argument", position)`, `("constant", value)`, or an operation on the results of earlier steps."""
    scalar: str

    def check(self, args: Sequence[Any]) -> None:
        values: list[Any] = []
        for name, *operands in self.steps:
            if name in _OPERATIONS:
                value = _OPERATIONS[name](*[values[step] for step in operands])
            else:
                value = args[operands[0]] if name == "argument" else operands[0]
            if not isinstance(value, int | str | tuple | dict):
                return  # a kernel was given an array in the number's place
            values.append(value)
        check_fits(value, SCALAR_TYPES[self.scalar])


def check_fits(number: Any, scalar: ScalarType) -> None:
    low, high = extremes(scalar)
    if not low <= number <= high:
        raise RiseOverflowError(f"the Python number {number} is out of bounds for {scalar}")


def narrowings(casts: Iterable[tuple[Term, ScalarType]], params: Sequence[Var]) -> tuple[Narrowing, ...]:
    """The checks for those of the casts whose operands the host can compute from the arguments."""
    found = ((_steps(term, params), scalar.name) for term, scalar in casts if term.free <= set(params))
    return tuple(Narrowing(steps, name) for steps, name in found if steps)


def _steps(root: Term, params: Sequence[Var]) -> tuple[tuple[Any, ...], ...]:
    steps: list[tuple[Any, ...]] = []
    places: dict[Term, int] = {}
    for term in postorder(root):
        operands = [places[child] for child in term.children]
        match term:
            case Var():
                steps.append(("argument", params.index(term)))
            case Const() if term.type is I64:
                steps.append(("constant", int(term.value)))
            case Get(whole, position) if isinstance(whole.type, TupleType):
                names = whole.type.names
                steps += ("constant", names[position] if names else position), ("item", *operands, len(steps))
            case Op(name) if name in _OPERATIONS:
                steps.append((name, *operands))
            case _:
                return ()
        places[term] = len(steps) - 1
    return tuple(steps)
