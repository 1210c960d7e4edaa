"""A launch plan as a C++ function: the walk of `runtime/execute.py`, written out."""

from __future__ import annotations

import functools
import textwrap
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from rise.backend.plan import (
    LONGEST_MAPPED_AXIS,
    Buffer,
    Clear,
    Integer,
    Launch,
    Parameter,
    Pointer,
    Repeat,
    Step,
    TensorMap,
    Transfer,
)
from rise.ir import sizes
from rise.ir.faults import fault_message
from rise.ir.sizes import Size
from rise.ir.values import NDArray
from rise.lang.arithmetic import Arithmetic
from rise.runtime.emulator.memory import copy_in
from rise.runtime.execute import MOST_BLOCKS, check_clusters, concrete_all
from rise.tools.export.checks import checks
from rise.tools.export.interface import Interface, c_type, quoted
from rise.tools.export.numbers import numbers

_WORD_BYTES = 8


def launcher(interface: Interface, captured: Sequence[NDArray], arithmetic: Arithmetic) -> str:
    check_clusters(interface.plan)
    plan, writer, tables = interface.plan, _Writer(interface), list[str]()
    body = [f"Call<{len(plan.scratch)}> call(stream);", *checks(interface), *numbers(interface, arithmetic)]
    for buffer, values in zip(interface.captured, captured, strict=True):
        name = interface.buffers[buffer.name]
        if buffer.by_value:
            body.append(f"const uint{8 * values.itemsize}_t {name} = {int.from_bytes(values.tobytes(), 'little')}u;")
        else:
            table, origin = _table(f"{interface.function}_{name}", buffer, values)
            tables.append(table)
            body.append(f"const void* {name} = call.address_of({interface.function}_{name}, {origin});")
    body += (f"void* {interface.buffers[b.name]} = call.allocate({interface.text(_room(b))});" for b in plan.scratch)
    body += writer.steps((Clear(plan.fault), *plan.steps) if plan.fault is not None else plan.steps)
    if plan.fault is not None:
        message = quoted(fault_message(plan.fault_causes))
        body.append(f"call.require(!{writer.value(plan.fault)}, RISE_BAD_INDEX, {message});")
    return "\n".join(
        [
            *tables,
            "namespace RiseLauncher {\n",
            f'extern "C" {interface.signature()} {{',
            *_indented([*body, "return call.finish();"]),
            "}\n",
            f'extern "C" const char* {interface.function}_error(void) {{ return message; }}\n',
            "}  // namespace RiseLauncher\n",
        ]
    )


def _table(name: str, buffer: Buffer, values: NDArray) -> tuple[str, int]:
    """A captured array as it must lie on the device, and how many bytes in its first element is."""
    laid_out = copy_in(buffer, values, concrete_all(buffer.strides, {}))
    origin = laid_out.address - laid_out.memory.ctypes.data if values.size else 0
    data = bytes(-origin % buffer.alignment) + laid_out.memory.tobytes()
    words = np.frombuffer(data + bytes(_WORD_BYTES - len(data) % _WORD_BYTES), "<u8").tolist()
    rows = (", ".join(map(hex, words[start : start + 5])) for start in range(0, len(words), 5))
    head = f"static __device__ __align__({max(buffer.alignment, _WORD_BYTES)}) uint64_t {name}[] = {{\n  "
    return head + ",\n  ".join(rows) + "\n};\n", origin + -origin % buffer.alignment


def _room(buffer: Buffer) -> Size:
    """No less than the `span` of a scratch buffer, in bytes."""
    axes = list(zip(buffer.shape, buffer.strides, strict=True))
    reach = 1 + sizes.total((extent - 1) * stride for extent, stride in axes)
    return buffer.scalar.bytes * functools.reduce(sizes.maximum, (extent * stride for extent, stride in axes), reach)


def _indented(lines: Iterable[str]) -> Iterator[str]:
    return (textwrap.indent(line, "  ") for line in lines)


class _Writer:
    def __init__(self, interface: Interface) -> None:
        plan = interface.plan
        self.interface, self.text, self.names = interface, interface.text, interface.buffers
        self.buffers = {buffer.name: buffer for buffer in plan.inputs + plan.outputs + plan.scratch}

    def value(self, name: str) -> str:
        buffer = self.buffers[name]
        scalar = c_type(buffer.scalar)
        return f"{scalar}({self.names[name]})" if buffer.by_value else f"call.read<{scalar}>({self.names[name]})"

    def steps(self, steps: Iterable[Step]) -> Iterator[str]:
        for step in steps:
            match step:
                case Launch() if step.blocks != 0:
                    yield from self._launch(step)
                case Transfer():
                    yield self._transfer(step)
                case Clear(name):
                    yield f"call.clear({self.names[name]}, {self._bytes(name)});"
                case Repeat():
                    yield from self._repeat(step)

    def _bytes(self, name: str) -> str:
        return self.text(sizes.product(self.buffers[name].shape) * self.buffers[name].scalar.bytes)

    def _launch(self, step: Launch) -> Iterator[str]:
        blocks, lines = self.text(step.blocks), []
        limits = [(step.blocks, MOST_BLOCKS, f"{step.name} needs over {MOST_BLOCKS} blocks")]
        for map_ in (parameter for parameter in step.parameters if isinstance(parameter, TensorMap)):
            message = f"{self.names[map_.buffer]}: this kernel takes axes up to {LONGEST_MAPPED_AXIS} long"
            limits += [(extent, LONGEST_MAPPED_AXIS, message) for extent in map_.shape]
        for size, most, message in limits:
            if not sizes.at_most(size, most):
                lines.append(f"call.require({self.text(size)} <= {most}, RISE_BAD_SIZE, {quoted(message)});")
        shape = f"{{{blocks}, {step.threads}, {step.shared_bytes}, {str(step.starts_early).lower()}}}"
        arguments = [f"{quoted(step.name)}, {step.name}, {shape}", *map(self._argument, step.parameters)]
        lines.append("call.launch(" + ",\n    ".join(arguments) + ");")
        yield from lines if isinstance(step.blocks, int) else [f"if ({blocks} > 0) {{", *_indented(lines), "}"]

    def _argument(self, parameter: Parameter) -> str:
        match parameter:
            case Integer(value):
                return f"int64_t({self.text(value)})"
            case Pointer(name):
                return self.names[name]
            case TensorMap(name, shape, strides, box, swizzle, offset):
                lists = ", ".join(f"{{{self.interface.listed(each)}}}" for each in (shape, strides, box))
                width = self.buffers[name].scalar.bytes
                return f"call.tensor_map({self.names[name]}, {self.text(offset)}, {width}, {lists}, {swizzle})"

    def _transfer(self, step: Transfer) -> str:
        source = self.buffers[step.source]
        start = f"{self.names[step.destination]}, {self.text(step.offset * source.scalar.bytes)}"
        if source.by_value:
            return f"call.write({start}, {self.names[step.source]});"
        return f"call.copy({start}, {self.names[step.source]}, {self._bytes(step.source)});"

    def _repeat(self, step: Repeat) -> Iterator[str]:
        times = self.value(step.times) if isinstance(step.times, str) else self.text(step.times)
        counter = self.interface.variables[step.counter] = self.interface.names.fresh("turn")
        yield f"for (int64_t {counter} = 0, turns = {times}; {counter} < turns && call.is_sound(); {counter}++) {{"
        test = [f"if ({self.value(step.until)}) break;"] if step.until is not None else []
        swaps = [f"trade({self.names[first]}, {self.names[second]});" for first, second in step.swaps]
        yield from _indented([*self.steps(step.test), *test, *self.steps(step.body), *swaps])
        yield "}"
