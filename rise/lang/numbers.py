"""Python numbers that are arguments. Tracing records their arithmetic among themselves, for each call to repeat."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from rise.ir import sizes
from rise.ir.errors import RiseTypeError
from rise.ir.sizes import Binary, Size, Symbol
from rise.ir.terms import Op, Term, const
from rise.ir.types import F64, I64, SCALAR_TYPES, ScalarType, Type, shape_of
from rise.lang.arithmetic import OPERATIONS
from rise.lang.context import current
from rise.lang.dtypes import extremes
from rise.lang.formulas import TYPES
from rise.lang.outlines import like, parts_of
from rise.lang.values import SymbolicSize, Value, is_asked_by_user, is_python_number, items_of, unwrap, wrap

Bounds = tuple[int, int] | None
_SIZE_OPERATIONS = {"//": "floor_divide", "exact": "floor_divide", "%": "remainder", "min": "minimum", "max": "maximum"}
_U64 = SCALAR_TYPES["u64"]


@dataclass(frozen=True)
class Example:
    """In an argument's outline: a Python number, with its value in the call that is being traced."""

    value: bool | int | float


class Number(Value):
    """A Python number that each call supplies, or works out from those that it supplies."""

    __slots__ = ("_bounds", "_example", "_source")

    def __init__(self, source: tuple[Any, ...], example: Any, term: Term | None = None, bounds: Bounds = None) -> None:
        """`source` is its step. An argument has a `term` of its own; any other becomes a further argument."""
        self._source, self._example, self._bounds = source, example, bounds
        if term is None:
            term = current().passed(self._step(), TYPES[source[1]])
            if bounds and max(map(abs, bounds)) <= extremes(I64)[1]:
                # This changes no value. It lets the compiler prove an index in range.
                term = Op("minimum", (Op("maximum", (term, const(bounds[0], I64))), const(bounds[1], I64)))
        super().__init__(term, weak=True)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """`isinstance` asks this."""
        return type(self._example)

    __iter__ = None  # `Iterable` looks at the real class

    def __getattribute__(self, name: str) -> Any:
        """It lacks what only arrays have, but for the hooks by which NumPy finds that it is traced."""
        is_own = name.startswith("__array") or (name.startswith("_") and not name.startswith("__"))
        if not is_own and not hasattr(self._example, name) and is_asked_by_user():
            raise AttributeError(name)
        return super().__getattribute__(name)

    def _step(self) -> int:
        return current().record(self._source)


def as_argument(outline: Any, term: Term, path: tuple[Any, ...]) -> Any:
    """What the user's function sees of an argument. A bool is a constant, which each call of its kernel must repeat."""
    if (parts := parts_of(outline)) is not None:
        subscripts = outline if isinstance(outline, dict) else range(len(parts))
        inner = zip(parts, items_of(term), subscripts, strict=True)
        return like(outline, [as_argument(part, item, (*path, subscript)) for part, item, subscript in inner])
    if not isinstance(outline, Example):
        for axis, symbol in _symbols(term.type):
            current().lengths.setdefault(symbol, (axis, *path))
        return None if outline is None else wrap(term)
    number = Number(("argument", type(outline.value).__name__, *path), outline.value, term)
    if isinstance(outline.value, bool):
        calculate("flag", number, outline.value)
        return outline.value
    return number


def _symbols(type_: Type) -> Iterator[tuple[int, Symbol]]:
    return ((axis, size) for axis, size in enumerate(shape_of(type_)) if isinstance(size, Symbol))


def are_on_host(operands: Sequence[Any], outgrows_sizes: bool = False) -> bool:
    """Whether a call can combine these in Python, and must: with a `Number`, or for a result that i64 may not hold."""

    def is_known(operand: Any) -> bool:
        if isinstance(operand, SymbolicSize):
            return sizes.variables(operand._size) <= current().lengths.keys()
        return type(operand) is Number or is_python_number(operand)

    return (outgrows_sizes or any(type(operand) is Number for operand in operands)) and all(map(is_known, operands))


def calculate(name: str, *operands: Any, bounds: Bounds = None) -> Number:
    """One of `arithmetic.OPERATIONS`."""
    known = [_length(operand._size) if isinstance(operand, SymbolicSize) else operand for operand in operands]
    examples = [operand._example if type(operand) is Number else operand for operand in known]
    try:
        example = OPERATIONS[name](*examples)
    except TypeError:
        raise RiseTypeError(f"{name}: does not take {' and '.join(type(x).__name__ for x in examples)}") from None
    except (ArithmeticError, ValueError):
        # That is for a call to raise. Other values of these classes tell the result's.
        ones = [type(x)(1) for x in examples]
        if name == "power" and examples[1] < 0:
            ones[1] = -ones[1]
        example = examples[0] if name == "fits" else OPERATIONS[name](*ones)
    source = (name, type(example).__name__, *map(_step_of, known))
    return Number(source, example, bounds=bounds or (_bounds(name, known) if type(example) is int else None))


def _step_of(operand: Any) -> int:
    if type(operand) is Number:
        unwrap(operand)  # which refuses one from another trace
        return operand._step()
    kind = next(cls for cls in (bool, int, float, str) if isinstance(operand, cls))
    return current().record(("constant", kind.__name__, kind(operand)))


def _length(size: Size) -> Any:
    match size:
        case int():
            return size
        case Symbol():
            return Number(("length", "int", *current().lengths[size]), sizes.typical(size))
        case Binary(operator, left, right):
            return calculate(_SIZE_OPERATIONS[operator], _length(left), _length(right))
    return sum(math.prod(map(_length, atoms), start=weight) for atoms, weight in sizes.monomials(size))


def _bounds(name: str, operands: Sequence[Any]) -> Bounds:
    known = [operand._bounds if type(operand) is Number else (operand, operand) for operand in operands]
    left, right = known[0], known[-1]
    if name == "remainder" and right and right[0] > 0:
        return 0, right[1] - 1
    if name == "bitwise_and" and (masks := [side[1] for side in known if side and side[0] >= 0]):
        return 0, min(masks)
    if left and right and (name in ("add", "subtract", "multiply") or (name == "floor_divide" and right[0] > 0)):
        corners = list(itertools.starmap(OPERATIONS[name], itertools.product(left, right)))
        return (min(corners), max(corners)) if max(map(abs, corners)) <= extremes(I64)[1] else None
    return None


def term_for(number: Number, to: ScalarType) -> Term:
    """Its term on the way to the type `to`. It must fit an integer type, and may outgrow i64 for a float."""
    term, context = unwrap(number), current()
    if term.type in (I64, F64) and to.kind in "iu" and not context.probing:
        calculate("fits", number, to.name)
    if term.type is not I64 or to.kind == "b":
        return term
    if number._source[0] != "argument" and (to.kind == "f" or to is _U64):
        return context.passed(number._step(), F64 if to.kind == "f" else _U64)
    return term


def as_exponent(number: Number, to: ScalarType) -> Number:
    """For an array of integers. The host checks its sign, so the device need not."""
    if current().probing:
        return number
    return calculate("exponent", calculate("fits", number, to.name), bounds=(0, extremes(to)[1]))
