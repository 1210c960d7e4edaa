"""What a program does with its Python numbers before they meet an array. Each call repeats that, in Python.

It is plain data, so a kernel can save it. Its results reach the kernel as further arguments.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from rise.ir.errors import LimitError, RiseError, RiseOverflowError, RiseTypeError, RiseValueError
from rise.ir.limits import MAX_INTEGER_BITS
from rise.ir.types import SCALAR_TYPES, ScalarType
from rise.lang.dtypes import extremes
from rise.lang.errors import RiseZeroDivisionError

Step: TypeAlias = tuple[Any, ...]
"""A name, the name of its result's class, and operands, which are the numbers of earlier steps.

The exceptions are `("constant", class, value)`, `("argument", class, *path)` and `("length", "int", axis, *path)`,
where a path is an argument's position, and then the subscripts that lead into it.
"""


class OtherClass(RiseTypeError):
    """A step gave another class than when the program was traced, as `10 ** n` does once `n` is negative."""

    def __init__(self, message: str, outcome: Hashable = None) -> None:
        super().__init__(message)
        self.outcome = outcome


def check_fits(number: Any, scalar: ScalarType) -> None:
    low, high = extremes(scalar)
    if isinstance(number, float) and math.isnan(number):
        raise RiseValueError(f"the Python number nan cannot be converted to {scalar}")
    if not low - 1 < number < high + 1:  # a float is truncated
        shown = number if abs(number) < 1e40 or isinstance(number, float) else f"of {number.bit_length()} bits"
        raise RiseOverflowError(f"the Python number {shown} is out of bounds for {scalar}")


def _check_bits(bits: int) -> None:
    if bits > MAX_INTEGER_BITS:
        raise LimitError(f"arithmetic on Python integers gives more than {MAX_INTEGER_BITS} bits")


def _multiply(a: Any, b: Any) -> Any:
    if type(a) is type(b) is int:
        _check_bits(a.bit_length() + b.bit_length() - 1)
    return a * b


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(base, int) and isinstance(exponent, int):
        _check_bits((base.bit_length() - 1) * max(exponent, 0))
    if isinstance(result := base**exponent, complex):
        raise RiseValueError(f"{base} ** {exponent} is complex, and complex numbers are not supported")
    return result


def _left_shift(value: int, count: int) -> int:
    _check_bits(count if value else 0)
    return value << count


def _exponent(number: int) -> int:
    if number < 0:
        raise RiseValueError(f"an array of integers cannot be raised to the power {number}; cast it to a float")
    return number


def _flag(given: bool, traced: bool) -> bool:
    if given != traced:
        raise RiseValueError(
            f"a bool argument is a compile-time constant, and this kernel is for {traced}; compile another for "
            f"{given}, or compile with np.bool_({traced}) for a flag that each call can set"
        )
    return given


def _fits(number: int, scalar: str) -> int:
    check_fits(number, SCALAR_TYPES[scalar])
    return number


OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": _multiply,
    "divide": operator.truediv,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "power": _power,
    "negative": operator.neg,
    "positive": operator.pos,
    "absolute": abs,
    "minimum": min,
    "maximum": max,
    "left_shift": _left_shift,
    "right_shift": operator.rshift,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "invert": lambda number: ~operator.pos(number),
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "rint": round,
    "round": round,
    "floor": math.floor,
    "ceil": math.ceil,
    "trunc": math.trunc,
    # These give their first operand, or refuse it.
    "fits": _fits,
    "exponent": _exponent,
    "flag": _flag,
}
_CLASSES: dict[str, Callable[[Any], Any]] = {"bool": bool, "int": int, "float": float}
_REFUSALS = {ZeroDivisionError: RiseZeroDivisionError, OverflowError: RiseOverflowError, ValueError: RiseValueError}


class Arithmetic(NamedTuple):
    steps: Sequence[Step] = ()
    passed: Sequence[tuple[int, str]] = ()
    """The steps whose results follow the program's own arguments, each with the type that it is passed in."""

    def __call__(self, args: Sequence[Any]) -> tuple[Any, ...]:
        """Those further arguments."""
        try:
            values = self._values(args)
            return tuple([_in_type(values[step], scalar) for step, scalar in self.passed])
        except RiseError:
            raise
        except (ZeroDivisionError, OverflowError, ValueError) as error:
            raise _REFUSALS[type(error)](f"among the Python numbers that were passed: {error}") from None

    def stand_ins(self) -> tuple[Any, ...]:
        """Values with the types of those further arguments."""
        return tuple(_in_type(1, scalar) for _, scalar in self.passed)

    def other_outcome(self, args: Sequence[Any]) -> Hashable:
        """None if the trace serves these arguments. If not, the same for all that leave it in the same way."""
        try:
            self._values(args)
        except OtherClass as error:
            return error.outcome
        except (ArithmeticError, ValueError):
            pass
        return None

    def _values(self, args: Sequence[Any]) -> list[Any]:
        values: list[Any] = []
        for name, kind, *operands in self.steps:
            if name == "constant":
                value = operands[0]
            elif name == "argument":
                value = _CLASSES[kind](reached(args, operands))
            elif name == "length":
                value = int(np.shape(reached(args, operands[1:]))[operands[0]])
            else:
                value = OPERATIONS[name](*[values[step] for step in operands])
                if type(value).__name__ != kind:
                    message = f"a power of these numbers is no longer {kind}, as it was when the kernel was compiled"
                    raise OtherClass(
                        f"{message}; call the program, or pass floats", (len(values), type(value).__name__)
                    )
            values.append(value)
        return values


def reached(whole: Any, path: Sequence[Any]) -> Any:
    for subscript in path:
        whole = whole[subscript]
    return whole


def _in_type(value: Any, scalar: str) -> Any:
    if scalar in ("f64", "bool"):
        return float(value) if scalar == "f64" else bool(value)
    check_fits(value, SCALAR_TYPES[scalar])
    return np.uint64(value) if scalar == "u64" else value
