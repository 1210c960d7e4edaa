"""The launcher's checks of its arguments: those that a call from Python makes, or makes up for by copying."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from rise.backend.plan import Buffer
from rise.export.interface import Interface, quoted
from rise.ir import sizes
from rise.ir.types import I64, SCALAR_TYPES, Memory, TupleType
from rise.ir.values import assemble
from rise.lang.dtypes import extremes
from rise.lang.narrowing import Narrowing

_OPERATIONS = {
    "add": "({} + {})",
    "subtract": "({} - {})",
    "multiply": "({} * {})",
    "negative": "(-{})",
    "absolute": "most({0}, -{0})",
    "minimum": "least({}, {})",
    "maximum": "most({}, {})",
    "floor_divide": "quotient({}, {})",
    "remainder": "rest({}, {})",
    "left_shift": "({} * (Wide(1) << least(most({}, 0), 64)))",
    "right_shift": "({} >> least(most({}, 0), 127))",
    "bitwise_and": "({} & {})",
    "bitwise_or": "({} | {})",
    "bitwise_xor": "({} ^ {})",
    "invert": "(~{})",
}


def checks(interface: Interface, narrowings: Sequence[Narrowing]) -> Iterator[str]:
    for symbol in interface.symbols:
        name = interface.variables[symbol]
        message = f"the size {name} must be from 0 to {sizes.LARGEST_SIZE}"
        yield f"call.require(0 <= {name} && {name} <= {sizes.LARGEST_SIZE}, RISE_BAD_SIZE, {quoted(message)});"
    for condition in interface.plan.conditions:
        holds = f"{interface.text(condition.value)} {'==' if condition.exact else '>='} 0"
        yield f"call.require({holds}, RISE_BAD_SIZE, {quoted(condition.message)});"
    for number, narrowing in enumerate(narrowings):
        yield from _fits(interface, narrowing, f"integer{number}")
    arrays = [buffer for buffer in (*interface.inputs, *interface.plan.outputs) if not buffer.by_value]
    yield "call.check_arrays({"
    yield from (f"    {{{_array(interface, buffer)}}}," for buffer in arrays)
    yield "});"


def _array(interface: Interface, buffer: Buffer) -> str:
    """The fields of an `Array` in call.cuh."""
    name, width = interface.buffers[buffer.name], buffer.scalar.bytes
    step = Memory("global", buffer.strides, group_stride=buffer.group_stride).step
    reaches = [step(axis, extent - 1) for axis, extent in enumerate(buffer.shape)]
    first = sizes.total(reach for reach in reaches if sizes.typical(reach) < 0)
    extent = sizes.product(buffer.shape), width * first, width * (sizes.total(reaches) - first + 1)
    written = str(buffer in interface.plan.outputs).lower()
    return f"{quoted(name)}, {name}, {buffer.alignment}, {interface.listed(extent)}, {written}"


def _fits(interface: Interface, narrowing: Narrowing, stem: str) -> Iterator[str]:
    arguments = assemble(TupleType(interface.plan.argument_types), interface.plan.inputs)
    values: list[Any] = []

    def text(value: Any) -> str:
        if isinstance(value, Buffer):
            return f"Wide({interface.buffers[value.name]})"
        return value if isinstance(value, str) else _literal(value)

    for name, *operands in narrowing.steps:
        if name == "item":
            value = values[operands[0]][values[operands[1]]]
        elif name in _OPERATIONS:
            value = f"{stem}_{len(values)}"
            yield f"const Wide {value} = {_OPERATIONS[name].format(*(text(values[step]) for step in operands))};"
        else:
            value = arguments[operands[0]] if name == "argument" else operands[0]
        if isinstance(value, Buffer) and not (value.by_value and value.scalar is I64):
            return
        values.append(value)
    low, high = (_literal(int(end)) for end in extremes(SCALAR_TYPES[narrowing.scalar]))
    message = quoted(f"an integer argument is out of bounds for {narrowing.scalar}, which it meets")
    yield f"call.require({low} <= {text(value)} && {text(value)} <= {high}, RISE_BAD_ARGUMENT, {message});"


def _literal(number: int) -> str:
    return f"({'-' * (number < 0)}Wide({abs(number)}u))"
