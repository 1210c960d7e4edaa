"""The launcher's checks of its arguments: those that a call from Python makes, or makes up for by copying."""

from __future__ import annotations

from collections.abc import Iterator

from rise.backend.plan import Buffer
from rise.ir import sizes
from rise.ir.types import Memory
from rise.tools.export.interface import Interface, quoted


def checks(interface: Interface) -> Iterator[str]:
    for symbol in interface.symbols:
        name = interface.variables[symbol]
        message = f"the size {name} must be from 0 to {sizes.LARGEST_SIZE}"
        yield f"call.require(0 <= {name} && {name} <= {sizes.LARGEST_SIZE}, RISE_BAD_SIZE, {quoted(message)});"
    for condition in interface.plan.conditions:
        holds = f"{interface.text(condition.value)} {'==' if condition.exact else '>='} 0"
        yield f"call.require({holds}, RISE_BAD_SIZE, {quoted(condition.message)});"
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
