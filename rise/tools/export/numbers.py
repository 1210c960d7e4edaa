"""The launcher's copy of a program's arithmetic on Python numbers."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from rise.ir.errors import RiseValueError
from rise.ir.operations import COMPARISONS
from rise.ir.types import SCALAR_TYPES, TupleType
from rise.ir.values import assemble
from rise.lang.arithmetic import Arithmetic, Step, reached
from rise.lang.dtypes import extremes
from rise.lang.outlines import leaves_of
from rise.tools.export.interface import Interface, c_type, quoted

_C_TYPES = {"bool": "Wide", "int": "Wide", "float": "double"}
_SYMBOLS = dict(zip(COMPARISONS, ("==", "!=", "<", "<=", ">", ">="), strict=True))
_LARGEST = 2**126


def numbers(interface: Interface, arithmetic: Arithmetic) -> Iterator[str]:
    """Defines the further arguments. Each step calls the method of its name in numbers.cuh."""
    if not arithmetic.steps:
        return
    yield "Python python;"
    for place, step in enumerate(arithmetic.steps):
        if step[1] != "str":
            yield f"[[maybe_unused]] const {_C_TYPES[step[1]]} number{place} = {_value(interface, arithmetic, step)};"
    for buffer, (place, scalar) in zip(interface.numbers, arithmetic.passed, strict=True):
        value = _fitting(f"number{place}", scalar) if buffer.scalar.kind in "iu" else f"number{place}"
        yield f"const {c_type(buffer.scalar)} {interface.buffers[buffer.name]} = {value};"
    yield "call.require(!python.problem, RISE_BAD_ARGUMENT, python.problem);"


def _value(interface: Interface, arithmetic: Arithmetic, step: Step) -> str:
    name, kind, *operands = step
    arguments = assemble(TupleType(interface.plan.argument_types), interface.plan.inputs)
    if name == "constant":
        return _literal(operands[0])
    if name == "argument":
        return interface.buffers[reached(arguments, operands).name]
    if name == "length":
        return interface.text(leaves_of(reached(arguments, operands[1:]))[0].shape[operands[0]])
    texts, sources = [f"number{place}" for place in operands], [arithmetic.steps[place] for place in operands]
    if name == "fits":
        return _fitting(texts[0], sources[1][2])
    if name in _SYMBOLS:
        return f" {_SYMBOLS[name]} ".join(f"(long double)({text})" for text in texts)
    if name == "round":
        return f"python.round({texts[0]}, {sources[1][2]})"
    if name == "power" and all(source[1] != "float" for source in sources):
        return f"python.{'whole_power' if kind == 'int' else 'negative_power'}({', '.join(texts)})"
    if any(source[1] == "float" for source in sources):
        texts = [f"double({text})" for text in texts]
    return f"python.{name}({', '.join(texts)})"


def _fitting(text: str, scalar: str) -> str:
    low, high = map(_literal, extremes(SCALAR_TYPES[scalar]))
    message = quoted(f"an integer argument is out of bounds for {scalar}, which it meets")
    return f"python.fits({text}, {low}, {high}, {message})"


def _literal(number: Any) -> str:
    sign = "-" if number < 0 else ""
    if isinstance(number, float):
        return number.hex() if math.isfinite(number) else sign + ("NAN" if math.isnan(number) else "INFINITY")
    if abs(number) >= _LARGEST:
        raise RiseValueError("the program has an integer of over 126 bits, which a C launcher lacks; use a float")
    high, low = divmod(abs(number), 1 << 64)
    return f"{sign}((Wide({high}u) << 64) + {low}u)" if high else f"{sign}Wide({low}u)"
