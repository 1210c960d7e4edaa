"""One CUDA kernel while it is being written: its parameters, its shared memory, and where the translation stands."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from rise.backend.check.frame import Frame
from rise.backend.emit.code import Code, Names
from rise.backend.emit.tally import For
from rise.backend.layout.shared_memory import BARRIER_BYTES
from rise.backend.layout.shared_tiles import ALIGNMENT, CHUNK, TileLayout
from rise.backend.plan import Integer, Parameter, Pointer, TensorMap
from rise.hardware.declarations import Group
from rise.ir import sizes
from rise.ir.analysis.accesses import Box
from rise.ir.analysis.stencils import FusedStage
from rise.ir.calls import Words
from rise.ir.lowered import Mma
from rise.ir.sizes import Axis, Size, Symbol
from rise.ir.terms import Table, Term, Var
from rise.ir.types import BOOL, scalar_of


@dataclass
class Module:
    """What the kernels of one program share."""

    names: Names = field(default_factory=Names)
    buffers: dict[Term, str] = field(default_factory=dict)
    """The name in the plan, and in C, of each global array and each scalar argument."""
    symbols: dict[Symbol | Axis, str] = field(default_factory=dict)
    tables: dict[Table, str] = field(default_factory=dict)
    wrappers: dict[str, tuple[str, str]] = field(default_factory=dict)
    """For each primitive's function, its definition on the device and in the emulator."""


@dataclass(frozen=True)
class SharedTile:
    layout: TileLayout
    base: Size
    """Bytes from the start of shared memory."""
    axes: tuple[Axis, ...] = ()
    origin: tuple[Size, ...] = ()

    def place(self, point: Mapping[Axis, Size]) -> list[Size]:
        return [point[axis] - start for axis, start in zip(self.axes, self.origin, strict=True)]

    def _offset(self, code: Code, place: Sequence[Size], width: int) -> str:
        start, chunk, key = self.layout.offset(place)
        code.tally.touch("shared", self.base + start, width, chunk, key)
        if key == 0:
            return code.text(self.base + start + chunk * CHUNK)
        return f"{code.text(self.base + start)} + ({code.atom(chunk)} ^ {code.atom(key)}) * {CHUNK}"

    def pointer(self, code: Code, place: Sequence[Size], count: int = 1) -> str:
        """For one access to `count` elements."""
        return f"({self.layout.scalar}*)(smem + {self._offset(code, place, count * self.layout.scalar.bytes)})"

    def address(self, code: Code, place: Sequence[Size]) -> str:
        """For one access to a chunk."""
        return f"smem_address + {self._offset(code, place, CHUNK)}"


@dataclass(frozen=True)
class StageView:
    """The part of a local stage that a unit holds, in C order in the C `array`."""

    array: str
    stage: FusedStage
    origin: Sequence[Size]
    shape: Sequence[int]
    shared_width: int = 0
    """The bytes of an element, if the array is in shared memory."""

    def element(self, code: Code, indices: Sequence[Size]) -> str:
        offset: Size = 0
        for n, (span, axis) in enumerate(zip(self.stage.spans, self.stage.gen.axes, strict=True)):
            # An index whose value is not used may lie outside an axis that is held whole.
            at = indices[n] - self.origin[n] if span.axis else sizes.clamp(indices[n], axis.extent)
            offset = offset * self.shape[n] + (at % axis.extent if span.circular else at)
        if self.shared_width:
            code.tally.touch("shared", offset * self.shared_width, self.shared_width)
        return f"{self.array}[{code.text(offset)}]"


@dataclass(frozen=True)
class Scope:
    """The unit that runs a term, and the ranges that the loops around it have selected."""

    frame: Frame
    thread: Size = 0
    """The thread's number in its unit."""
    starts: Mapping[Axis, Size] = field(default_factory=dict)
    tiles: Mapping[Term, SharedTile] = field(default_factory=dict)
    fragments: Mapping[Term, str] = field(default_factory=dict)
    held: Sequence[Mma] = ()
    """The products that the unit keeps in registers, for another."""
    carried: Sequence[str] = ()
    """The registers in which the fold carries the values of rows."""
    first_step: Size = 0
    """Of a fold that skips some."""
    stages: Mapping[Term, StageView] = field(default_factory=dict)
    ranks: Mapping[Axis, Size] = field(default_factory=dict)
    """The block's place in its cluster."""
    pieces: Mapping[Axis, tuple[int, int]] = field(default_factory=dict)
    """Where the tile is in pieces: their length, and how far apart they start."""

    def run(self, axis: Axis) -> int:
        """How many of the tile's points along `axis` are neighbours."""
        return self.pieces[axis][0] if axis in self.pieces else self.frame.size(axis)

    def moved(self, frame: Frame, offsets: Mapping[Axis, Size], **changes: Any) -> Scope:
        starts = {**self.starts, **{axis: self.starts.get(axis, 0) + offset for axis, offset in offsets.items()}}
        return replace(self, frame=frame, starts=starts, **changes)

    def box(self) -> dict[Axis, tuple[Size, Size]]:
        """The first and the last point of the tile along each axis."""
        return {axis: (start, start + self.frame.size(axis) - 1) for axis, start in self.starts.items()}

    def point(self, axes: Iterable[Axis], offsets: Iterable[Size]) -> dict[Axis, Size]:
        """Coordinates for `axes` at offsets into the tile, and for any other narrowed axis at its start."""
        point = dict(self.starts)
        for axis, offset in zip(axes, offsets, strict=True):
            run, pitch = self.pieces.get(axis, (1, 1))
            point[axis] += offset // run * pitch + offset % run
        return point


class Kernel:
    def __init__(self, module: Module, threads: int, by_warps: bool = False, chain: Var | None = None) -> None:
        self.module, self.threads, self.chain = module, threads, chain
        names = Names()
        names.taken |= module.names.taken
        self.code, self.setup, self.cleanup = Code(names), Code(names), Code(names)
        self.code.symbols = self.setup.symbols = module.symbols
        self.thread: Size = Axis("thread", threads)
        if by_warps:
            # What the compiler knows to be the same in all lanes stays in the registers that TMA and wgmma read.
            self.thread = Axis("warp", threads // 32) * 32 + Axis("lane", 32)
            self.setup.line("const int warp = shuffle_from(int(threadIdx.x / 32), 0), lane = threadIdx.x % 32;")
        else:
            self.setup.line("const int thread = threadIdx.x;")
        self.parameters: dict[Parameter, str] = {}
        self.written: set[Term] = {chain} if chain else set()
        self.moved_in_runs: set[Term] = set()
        self.read_as_neighbours: set[Term] = set()
        self._single_reads: dict[Term, set[Size]] = {}
        self.allocations: dict[object, int] = {}
        self.shared_top = 0
        self.has_producer = False
        self.negates = False
        """Whether its minima and maxima must be kept apart: see `negation`."""
        self.synchronises = by_warps
        self.unfinished: tuple[Group, str, int] | None = None
        """Asynchronous products that are under way: how to wait for them, their accumulator, and its slots."""

    def array(self, variable: Term) -> str:
        """The C name of a global array or a scalar argument."""
        if isinstance(variable, Words):
            return f"((const u32*){self.array(variable.array)})"
        if isinstance(variable, Table):
            if variable not in self.module.tables:
                self.module.tables[variable] = f"rise_table{len(self.module.tables)}"
            return self.module.tables[variable]
        name = self.module.buffers[variable]
        return self.parameters.setdefault(Pointer(name), name)

    def tensor_map(self, box: Box, axes: Sequence[Axis], layout: TileLayout) -> tuple[str, list[int]]:
        """A map whose boxes are panels of `layout`, and the order of `axes` in its coordinates."""
        width = scalar_of(box.array.type).bytes
        order = [len(axes) - 1, *sorted(range(len(axes) - 1), key=lambda n: sizes.typical(box.strides[n]))]
        name = self.module.buffers[box.array]
        parameter = TensorMap(
            name,
            tuple(axes[n].extent for n in order),
            tuple(box.strides[n] * width for n in order[1:]),
            (layout.panel_width, *(layout.shape[n] for n in order[1:])),
            layout.swizzle,
            box.offset * width,
        )
        if parameter not in self.parameters:
            self.parameters[parameter] = self.code.names.fresh(f"{name.rstrip('_')}_map", lasting=True)
        return self.parameters[parameter], order

    def allocate(self, key: object, size: int) -> int:
        """Shared memory for `key`, which producer and consumers both ask for."""
        if key not in self.allocations:
            self.allocations[key] = self.shared_top
            self.shared_top += -(-size // CHUNK) * CHUNK
        return self.allocations[key]

    @property
    def shared_bytes(self) -> int:
        return self.shared_top and self.shared_top + ALIGNMENT + BARRIER_BYTES

    def synchronise(self, level: str = "block") -> None:
        self.synchronises = True
        whole = f"named_barrier(1, {self.threads});" if self.has_producer else "__syncthreads();"
        self.code.tally.add("warp", barriers=level == "block")
        self.code.line(whole if level == "block" else "__syncwarp();")

    def finish_products(self, pending: int = 0) -> None:
        """Waits until at most `pending` groups of asynchronous products are under way."""
        if self.unfinished:
            group, registers, slots = self.unfinished
            self.code.line(group.wait.format(pending=pending))
            if not pending:
                self.pin(registers, slots)
                self.unfinished = None

    def pin(self, registers: str, slots: int) -> None:
        """Keeps the compiler from moving uses of an accumulator across the wait for it."""
        with self.code.loop("slot", slots, unroll=0) as slot:
            self.code.line(f"pin({registers}[{slot}]);")

    def alignments(self) -> list[str]:
        """Tells nvcc which arrays are aligned, so that it may join accesses to neighbouring elements.

        nvcc then forgets `__restrict__` and keeps the array's loads behind stores, so inputs get it only if they gain.
        """
        gaining = self.written | (self.read_as_neighbours - self.moved_in_runs)
        names = {
            name
            for x, name in self.module.buffers.items()
            if x in gaining and isinstance(x, Var) and x.memory and x.memory.alignment == CHUNK
        }
        return [f"{name} = aligned({name});" for name in self.parameters.values() if name in names]

    def note_single_read(self, array: Term, offset: Size) -> None:
        """Finds the arrays of which one thread reads neighbouring elements one by one."""
        earlier = self._single_reads.setdefault(array, set())
        counters = [loop.counter for loop in self.code.tally.nest if isinstance(loop, For) and loop.step == 1]
        if {offset - 1, offset + 1} & earlier or any(
            sizes.substitute(offset, {counter: counter + 1}) == offset + 1 for counter in counters
        ):
            self.read_as_neighbours.add(array)
        earlier.add(offset)

    def declarations(self, body: str, restricted: bool) -> dict[Parameter, str]:
        """Each parameter with its C declaration; tensor maps first, for their alignment."""
        variables = {name: variable for variable, name in self.module.buffers.items()}
        found: dict[Parameter, str] = {}
        for parameter, name in sorted(self.parameters.items(), key=lambda item: not isinstance(item[0], TensorMap)):
            variable = variables.get(name)
            if not isinstance(variable, Var):
                found[parameter] = f"const __grid_constant__ TensorMap {name}"
            elif variable.memory is None:
                found[parameter] = f"{'u8' if variable.type is BOOL else variable.type} {name}"
            else:
                pointer = f"{scalar_of(variable.type)}*{' __restrict__' * restricted}"
                found[parameter] = f"{'const ' * (variable not in self.written)}{pointer} {name}"
        words = set(re.findall(r"\w+", body))
        return found | {Integer(size): f"i64 {name}" for size, name in self.module.symbols.items() if name in words}
