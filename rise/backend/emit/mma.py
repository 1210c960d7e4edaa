"""Translates `mma` and `as_fragment`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rise.backend.check.demands import contraction_of
from rise.backend.check.frame import Frame
from rise.backend.emit.code import Code
from rise.backend.emit.kernel import Kernel, Scope, SharedTile
from rise.backend.emit.tally import If
from rise.backend.emit.wrappers import contraction_function, opaque_function, register_type
from rise.backend.layout.shared_memory import own_shared_bytes
from rise.backend.layout.shared_tiles import CHUNK, SWIZZLE_ROWS, TileLayout
from rise.hardware.declarations import Contraction, Descriptor, FragmentLayout, MatrixCopy, OpaqueLayout, Variant
from rise.ir.indexed import WARP, Read
from rise.ir.lowered import AsFragment, Mma
from rise.ir.sizes import Axis, Size

REGISTER_BYTES = 4


@dataclass(frozen=True)
class Tiling:
    """How instructions cover a unit's tile. The accumulator holds one instruction's slots after another, in C order."""

    primitive: Contraction
    width: int
    down: int
    across: int
    deep: int

    @staticmethod
    def of(term: Mma, frame: Frame) -> Tiling:
        primitive, (rows, columns, depth) = contraction_of(term), frame.shape(term.roles)
        width = primitive.width(columns) or 0
        return Tiling(primitive, width, rows // primitive.rows, columns // width, depth // primitive.depth)

    @property
    def instruction_slots(self) -> int:
        return self.primitive.rows * self.width // self.primitive.threads

    @property
    def slots(self) -> int:
        return self.down * self.across * self.instruction_slots

    def position(self, thread: Size, slot: Size) -> tuple[Size, Size]:
        instruction = slot // self.instruction_slots
        row, column = self.primitive.c.position(thread, slot % self.instruction_slots)
        return instruction // self.across * self.primitive.rows + row, instruction % self.across * self.width + column


@dataclass(frozen=True)
class _Operand:
    term: AsFragment
    form: FragmentLayout | Descriptor
    own: Axis
    """The axis that is not the depth."""
    size: int
    """One instruction's length along it."""
    count: int
    depth_first: bool


def multiply(kernel: Kernel, products: Sequence[Mma], scope: Scope, accumulator: str) -> None:
    """Adds products of one shape to the `accumulator`, one after another."""
    tiling = Tiling.of(products[0], scope.frame)
    group = tiling.primitive.group
    if group:
        kernel.code.line(group.begin)
    for term in products:
        _instructions(kernel, term, scope, accumulator)
    if group:
        kernel.code.line(group.commit)
        kernel.unfinished = (group, accumulator, tiling.slots)


def _instructions(kernel: Kernel, term: Mma, scope: Scope, accumulator: str) -> None:
    code, tiling = kernel.code, Tiling.of(term, scope.frame)
    primitive, (rows, columns, depth) = tiling.primitive, term.roles
    a = _Operand(term.a, primitive.a, rows, primitive.rows, tiling.down, False)
    b = _Operand(term.b, primitive.b, columns, tiling.width, tiling.across, True)
    flags = [isinstance(x.form, Descriptor | OpaqueLayout) and x.term.axes[-1] is not depth for x in (a, b)]
    function = contraction_function(kernel.module, scope.frame.target, primitive, Variant(tiling.width, *flags))
    with code.loop("k_step", tiling.deep, unroll=0) as step:
        from_a, from_b = (
            _ready(code, scope.fragments[x.term], tiling, step)
            if x.term in scope.fragments
            else _operand(kernel, scope, primitive, x, depth, step * primitive.depth)
            for x in (a, b)
        )
        with code.loop("row", tiling.down, unroll=0) as row, code.loop("column", tiling.across, unroll=0) as column:
            first = code.text((row * tiling.across + column) * tiling.instruction_slots)
            _tally(code, tiling)
            code.line(f"{function}(&{accumulator}[{first}],", f"    {from_a(row)},", f"    {from_b(column)});")


def _tally(code: Code, tiling: Tiling) -> None:
    primitive, warps = tiling.primitive, tiling.primitive.threads // WARP
    sides = (
        n for n, form in ((primitive.rows, primitive.a), (tiling.width, primitive.b)) if isinstance(form, Descriptor)
    )
    work, read = 2 * primitive.rows * tiling.width, sum(sides) * primitive.operand_bytes
    code.tally.add(
        "warp", tensor_operations=work * primitive.depth // warps, shared_bytes=read * primitive.depth // warps
    )


def _ready(code: Code, registers: str, tiling: Tiling, step: Size) -> Callable[[Size], str]:
    """For a first operand that is whole in `registers`, one instruction's after another in C order."""
    primitive = tiling.primitive
    each = primitive.elements("a") * primitive.operand_bytes // primitive.threads // REGISTER_BYTES
    return lambda row: f"&{registers}[{code.text((row * tiling.deep + step) * each)}]"


def _operand(
    kernel: Kernel, scope: Scope, primitive: Contraction, operand: _Operand, depth: Axis, start: Size
) -> Callable[[Size], str]:
    """Makes the operand ready for one step in depth. Gives each instruction's argument."""
    assert isinstance(operand.term.body, Read)
    code, form, tile = kernel.code, operand.form, scope.tiles[operand.term.body.array]

    def place(instruction: Size, along: Size = 0, deep: Size = 0) -> list[Size]:
        return tile.place(scope.point((operand.own, depth), (instruction * operand.size + along, start + deep)))

    if isinstance(form, Descriptor):
        leading = 16 if tile.axes[-1] is depth else tile.layout.panel_bytes
        return lambda instruction: form.cuda.format(
            address="smem_address",
            chunks=code.text((tile.base + tile.layout.unswizzled(place(instruction))) // CHUNK),
            leading=leading,
            stride=SWIZZLE_ROWS * tile.layout.pitch,
        )
    slots = operand.size * primitive.depth // primitive.threads
    per_register = max(REGISTER_BYTES // primitive.operand_bytes, 1)
    registers = code.names.fresh("b_fragment" if operand.depth_first else "a_fragment")

    scalar, word = tile.layout.scalar, max(tile.layout.scalar.bytes, REGISTER_BYTES)
    if isinstance(form, OpaqueLayout):
        order, each = "row" if (tile.axes[-1] is depth) != operand.depth_first else "col", form.registers * 4 // word
        function = opaque_function(kernel.module, primitive, "ab"[operand.depth_first], order)
        code.line(f"{register_type(scalar)} {registers}[{operand.count * each}];")
        with code.loop("load", operand.count, unroll=0) as load:
            pointer, pitch = tile.pointer(code, place(load), min(slots, CHUNK // scalar.bytes)), tile.layout.pitch
            code.line(f"{function}(&{registers}[{code.text(load * each)}], {pointer}, {pitch // scalar.bytes});")
        return lambda instruction: f"&{registers}[{code.text(instruction * each)}]"

    def position(thread: Size, slot: Size) -> tuple[Size, Size, Size]:
        """The instruction, and the offsets along the operand's own axis and in depth."""
        row, column = form.position(thread, slot % slots)
        return (slot // slots, column, row) if operand.depth_first else (slot // slots, row, column)

    if isinstance(operand.term.via, MatrixCopy):
        total = operand.count * slots // per_register
        code.line(f"u32 {registers}[{total}];")
        _load_matrices(
            kernel, scope, operand, tile, registers, total, lambda n: place(*position(0, n * per_register)), depth
        )
        return lambda instruction: f"&{registers}[{code.text(instruction * slots // per_register)}]"
    code.line(f"{tile.layout.scalar} {registers}_slots[{operand.count * slots}];")
    with code.loop("slot", operand.count * slots, unroll=0) as slot:
        code.line(f"{registers}_slots[{slot}] = *{tile.pointer(code, place(*position(scope.thread, slot)))};")
    code.line(
        f"{register_type(scalar)} {registers}[sizeof {registers}_slots / {word}];",
        f"__builtin_memcpy({registers}, {registers}_slots, sizeof {registers});",
    )
    return lambda instruction: f"&{registers}[{code.text(instruction * slots // per_register)}]"


def _load_matrices(
    kernel: Kernel,
    scope: Scope,
    operand: _Operand,
    tile: SharedTile,
    registers: str,
    total: int,
    corner_of: Callable[[Size], list[Size]],
    depth: Axis,
) -> None:
    """Each register is one matrix, which starts where lane 0's first slot in it lies."""
    assert isinstance(operand.term.via, MatrixCopy)
    code, lane = kernel.code, scope.thread % 32
    count = next(count for count in (4, 2, 1) if total % count == 0)
    transposed = tile.axes[-1] is not depth
    with code.loop("load", total // count, unroll=0) as load:
        corner = corner_of(load * count + lane // 8 % count)
        corner[tile.axes.index(depth if transposed else operand.own)] += lane % 8
        with code.tally.inside(If(((lane, 8 * count),))):
            fields = {"count": count, "transposed": str(transposed).lower(), "shared": tile.address(code, corner)}
        code.line(operand.term.via.cuda.format(registers=f"&{registers}[{code.text(load * count)}]", **fields))


def settle(kernel: Kernel, term: Mma, scope: Scope, accumulator: str) -> None:
    """Gives an opaque accumulator a known layout, by way of shared memory."""
    code, tiling, frame = kernel.code, Tiling.of(term, scope.frame), scope.frame
    primitive, scalar = tiling.primitive, tiling.primitive.accumulator
    base = kernel.allocate(primitive, own_shared_bytes(term, frame))
    layout = TileLayout(scalar, (1, primitive.elements("c")))
    tile = SharedTile(layout, base + kernel.thread // primitive.threads * primitive.elements("c") * scalar.bytes)
    function, level = (
        opaque_function(kernel.module, primitive, "c", "row"),
        "warp" if primitive.threads == WARP else "block",
    )
    with code.loop("part", tiling.down * tiling.across, unroll=0) as part:
        first = part * tiling.instruction_slots
        kernel.synchronise(level)
        code.line(f"{function}(&{accumulator}[{code.text(first)}], {tile.pointer(code, (0, 0))}, {tiling.width});")
        kernel.synchronise(level)
        with code.loop("slot", tiling.instruction_slots, unroll=0) as slot:
            row, column = primitive.c.position(scope.thread, slot)
            code.line(
                f"{accumulator}[{code.text(first + slot)}] = *{tile.pointer(code, (0, row * tiling.width + column))};"
            )
