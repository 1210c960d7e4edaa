"""A primitive's functions: its own text for the device, and for the emulator a body made from its meaning."""

from __future__ import annotations

import re
import string
import textwrap
from collections.abc import Sequence

from rise.backend.check.frame import Frame
from rise.backend.emit.expressions import Expressions
from rise.backend.emit.kernel import Kernel, Module, Scope
from rise.hardware.declarations import (
    Contraction,
    Descriptor,
    FragmentLayout,
    OpaqueLayout,
    ThreadPrimitive,
    Variant,
)
from rise.hardware.targets import Target
from rise.ir.sizes import Axis, Size
from rise.ir.terms import Lambda
from rise.ir.types import ScalarType, shape_of


def register_type(scalar: ScalarType) -> str:
    """What a factor's fragment is an array of."""
    return str(scalar) if scalar.bytes > 4 else "u32"


def _define(module: Module, prelude: str, name: str, heads: Sequence[str], bodies: Sequence[str]) -> str:
    if prelude:
        module.wrappers[prelude] = f"{prelude.strip()}\n", ""
    texts = (textwrap.indent(textwrap.dedent(body).strip("\n").rstrip(), "  ") for body in bodies)
    device, host = (f"DEVICE {head} {{\n{text}\n}}\n" for head, text in zip(heads, texts, strict=True))
    module.wrappers[name] = device, host
    return name


def _returned(module: Module, target: Target, function: Lambda, arguments: Sequence[str]) -> str:
    scratch = Kernel(module, 1)
    scratch.code.names.taken.update(arguments)
    (value,) = Expressions(scratch, Scope(Frame(target)), {}).apply(function, *([name] for name in arguments))
    scratch.code.line(f"return {value};")
    return "\n".join(scratch.code.lines)


def thread_function(module: Module, target: Target, primitive: ThreadPrimitive) -> str:
    name = f"primitive_{primitive.name}"
    if name in module.wrappers:
        return name
    own, plain, scalars = [], [], []
    for n, (parameter, words) in enumerate(zip(primitive.parameters, primitive.words, strict=True)):
        many = bool(shape_of(parameter.type)) and len(words) > 1
        form = f"const {words[0].type} (&{{}})[{len(words)}]" if many else f"{words[0].type} {{}}"
        own.append(form.format(parameter.name))
        plain.append(form.format(f"operand{n}"))
        scalars += [f"operand{n}{f'[{word}]' * many}" for word in range(len(words))]
    heads = [f"{primitive.element.body.type} {name}({', '.join(parameters)})" for parameters in (own, plain)]
    bodies = primitive.cuda, _returned(module, target, primitive.element, scalars)
    return _define(module, primitive.prelude, name, heads, bodies)


def contraction_function(module: Module, target: Target, primitive: Contraction, variant: Variant) -> str:
    flags = "_ta" * variant.a_transposed + "_tb" * variant.b_transposed
    name = f"{re.sub(r'[^A-Za-z0-9]', '_', primitive.name)}_n{variant.columns}{flags}"
    if name in module.wrappers:
        return name
    factors = zip((primitive.a, primitive.b), primitive.operands, strict=True)
    a, b = ("u64" if isinstance(form, Descriptor) else f"const {register_type(x)}*" for form, x in factors)
    head = f"void {name}({primitive.accumulator}* c, {a} a, {b} b)"
    bodies = primitive.cuda(variant), _emulated(module, target, primitive, variant)
    return _define(module, primitive.prelude, name, (head, head), bodies)


def _host_position(module: Module, form: FragmentLayout, threads: int, slots: int) -> tuple[str, str]:
    """An opaque fragment's slots are reversed, so that code which takes their order for known goes wrong."""
    scratch = Kernel(module, threads)
    slot: Size = Axis("slot", slots)
    row, column = form.position(scratch.thread, slots - 1 - slot if isinstance(form, OpaqueLayout) else slot)
    return scratch.code.text(row), scratch.code.text(column)


def _emulated(module: Module, target: Target, primitive: Contraction, variant: Variant) -> str:
    (left, right), m, n, k = primitive.operands, primitive.rows, variant.columns, primitive.depth

    def operand(name: str, scalar: object, form: FragmentLayout | Descriptor, elements: int, flag: bool) -> str:
        if isinstance(form, Descriptor):
            return f"emu::in_shared<{scalar}>({name}, {str(flag).lower()})"
        slots = elements // primitive.threads
        row, column = _host_position(module, form, primitive.threads, slots)
        position = f"[](int thread, int slot) {{ return emu::Position{{{row}, {column}}}; }}"
        return f"emu::in_registers<{scalar}>({name}, {slots}, {position})"

    term = _returned(module, target, primitive.element, "ab")
    arguments = [
        f"{primitive.threads}, {m}, {n}, {k}",
        operand("a", left, primitive.a, m * k, variant.a_transposed),
        operand("b", right, primitive.b, k * n, variant.b_transposed),
        operand("c", primitive.accumulator, primitive.c, m * n, False),
        f"true, {str(primitive.group is not None).lower()}",
        f"[]({left} a, {right} b) -> {primitive.accumulator} {{\n{term}\n}}",
    ]
    return f"emu::contract<{left}, {primitive.accumulator}, {right}>(" + ",\n".join(arguments) + ");"


def opaque_function(module: Module, primitive: Contraction, role: str, order: str) -> str:
    """Loads the factor `a` or `b` from a shared tile in `row` or `col` order, or stores the accumulator `c`."""
    form, stores = getattr(primitive, role), role == "c"
    name = f"{primitive.name}_{'store' if stores else 'load'}_{role}_{order}"
    if name in module.wrappers:
        return name
    scalar = (*primitive.operands, primitive.accumulator)["abc".index(role)]
    slots = primitive.elements(role) // primitive.threads
    row, column = _host_position(module, form, primitive.threads, slots)[:: 1 if order == "row" else -1]
    held, place = f"(({scalar}*)fragment)[slot]", f"tile[({row}) * pitch + {column}]"
    host = (
        f"const int thread = threadIdx.x % {primitive.threads};\n"
        f"for (int slot = 0; slot < {slots}; slot++) {f'{place} = {held}' if stores else f'{held} = {place}'};"
    )
    pointers = f"const {scalar}* fragment, " if stores else f"{register_type(scalar)}* fragment, const "
    head = f"void {name}({pointers}{scalar}* tile, int pitch)"
    device = string.Template(form.cuda).safe_substitute(order=order)
    return _define(module, primitive.prelude, name, (head, head), (device, host))
