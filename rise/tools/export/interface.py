"""What a C caller sees of an exported kernel, and the C spelling of a plan's names and sizes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from rise.backend.emit.code import Names
from rise.backend.plan import Buffer, Plan, Repeat
from rise.ir.sizes import Axis, Binary, Size, Symbol, monomials, product, total, variables
from rise.ir.types import GROUP, HALVES, ScalarType, TupleType, Type, dense_strides, element_of
from rise.runtime.execute import all_steps

_STATUSES = """\
#include <stdbool.h>
#include <stdint.h>

#ifndef RISE_STATUSES
#define RISE_STATUSES
enum { RISE_OK, RISE_BAD_ARGUMENT, RISE_BAD_SIZE, RISE_BAD_INDEX, RISE_NO_MEMORY, RISE_CUDA_ERROR };
#endif

struct CUstream_st;  // a cudaStream_t points to one
"""
_FUNCTIONS = {"//": "quotient", "exact": "quotient", "%": "rest", "min": "least", "max": "most"}


class Interface:
    """A user's text reaches the file only as an identifier from `Names`, or through `quoted`."""

    def __init__(self, function: str, plan: Plan, numbers: int, captured: int) -> None:
        self.function, self.plan, self.names = function, plan, Names()
        own = len(plan.inputs) - numbers - captured
        self.inputs, self.numbers = plan.inputs[:own], plan.inputs[own : own + numbers]
        self.captured = plan.inputs[own + numbers :]
        lengths = (size for buffer in plan.inputs for size in buffer.shape)
        self.symbols = list(dict.fromkeys(symbol for size in lengths for symbol in sorted(variables(size), key=str)))
        self.variables = {symbol: self.names.after(symbol.name) for symbol in self.symbols}
        self.buffers = {b.name: self.names.after(b.name) for b in plan.inputs + plan.outputs + plan.scratch}

    @property
    def nvcc_flags(self) -> str:
        arch = self.plan.arch
        # `-arch` would also ask for portable PTX, which lacks the instructions of an `a` variant.
        return f"-gencode arch={arch.replace('sm', 'compute')},code={arch}" if arch[-1] == "a" else f"-arch={arch}"

    def declarations(self) -> str:
        """Valid as C and as C++."""
        plan, parameters = self.plan, list(self._parameters())
        width = max(len(text) for text, _ in parameters) + 3
        endings = [","] * (len(parameters) - 1) + [");"]
        lines = (f"    {text + end:<{width}} // {note}" for (text, note), end in zip(parameters, endings, strict=True))
        loops = (step for step in all_steps(plan.steps) if isinstance(step, Repeat))
        values = {buffer.name for buffer in plan.inputs if buffer.by_value}
        read = {plan.fault, *(name for loop in loops for name in (loop.times, loop.until))} - values
        waits = any(isinstance(name, str) for name in read)
        return "\n".join(
            [
                f"// Exported by rise. Compile the .cu file with: nvcc -std=c++17 {self.nvcc_flags} -c",
                _STATUSES,
                '#ifdef __cplusplus\nextern "C" {\n#endif\n',
                "// Puts the program on `stream`, and gives RISE_OK or another status.",
                "// It waits for the stream, so it cannot be captured." if waits else "// It does not wait.",
                "// Arrays are in device memory, and a result overlaps no other array. Strides count elements.",
                f"int {self.function}(",
                *lines,
                "\n// Why this thread's last call failed, or an empty string.",
                f"const char* {self.function}_error(void);",
                "\n#ifdef __cplusplus\n}\n#endif\n",
            ]
        )

    def signature(self) -> str:
        parameters = (f"\n    [[maybe_unused]] {text}" for text, _ in self._parameters())
        return f"int {self.function}({','.join(parameters)})"

    def text(self, size: Size) -> str:
        match size:
            case int():
                return str(size)
            case Symbol() | Axis():
                return self.variables[size]
            case Binary(operator, left, right):
                return f"{_FUNCTIONS[operator]}({self.text(left)}, {self.text(right)})"
        # Sums and products print alike in Python and C, once each factor stands as a symbol for its own text.
        terms = (scale * product(Symbol(self.text(atom)) for atom in atoms) for atoms, scale in monomials(size))
        return str(total(terms))

    def listed(self, sizes: Iterable[Size]) -> str:
        return ", ".join(map(self.text, sizes))

    def _parameters(self) -> Iterator[tuple[str, str]]:
        """Each one's declaration, and a note on it."""
        for symbol in self.symbols:
            yield f"int64_t {self.variables[symbol]}", "a size"
        arguments = (f"args[{n}]{path}" for n, own in enumerate(self.plan.argument_types) for path in _paths(own))
        results = (f"result{path}" for path in _paths(self.plan.result_type))
        for buffer, role in (*zip(self.inputs, arguments, strict=False), *zip(self.plan.outputs, results, strict=True)):
            name, scalar = self.buffers[buffer.name], buffer.scalar
            if buffer.by_value:
                yield f"{c_type(scalar)} {name}", f"{role}: {'the bits of one ' * (scalar in HALVES)}{scalar}"
            else:
                pointer = f"{'const ' * (buffer in self.inputs)}{'void' if scalar in HALVES else c_type(scalar)}*"
                yield f"{pointer} {name}", f"{role}: {self._layout(buffer)}"
        yield "struct CUstream_st* stream", "or 0"

    def _layout(self, buffer: Buffer) -> str:
        notes = [f"{buffer.scalar}[{self.listed(buffer.shape)}]"]
        pairs = zip(buffer.shape, buffer.strides, dense_strides(buffer.shape), strict=True)
        if any(extent != 1 and stride != dense for extent, stride, dense in pairs):
            notes.append(f"strides ({self.listed(buffer.strides)})")
        if buffer.group_stride != 0:
            notes.append(f"first axis in groups of {GROUP} that start {self.text(buffer.group_stride)} apart")
        return ", ".join([*notes, f"aligned to {buffer.alignment} bytes"])


def _paths(type_: Type) -> Iterator[str]:
    """The subscripts that lead to each of its `leaf_types`."""
    element = element_of(type_)
    if not isinstance(element, TupleType):
        yield ""
        return
    for position, item in enumerate(element.items):
        key = quoted(element.names[position]) if element.names else position
        yield from (f"[{key}]{path}" for path in _paths(item))


def c_type(scalar: ScalarType) -> str:
    """C has no halves, so they are their bits."""
    special = {"bool": "bool", "f16": "uint16_t", "bf16": "uint16_t", "f32": "float", "f64": "double"}
    return special.get(scalar.name, f"{'u' * (scalar.kind == 'u')}int{8 * scalar.bytes}_t")


def quoted(text: str) -> str:
    """A C string that holds any text."""
    characters = (chr(byte) for byte in text.encode(errors="replace"))
    return '"' + "".join(c if " " <= c <= "~" and c not in '"\\?' else f"\\{ord(c):03o}" for c in characters) + '"'
