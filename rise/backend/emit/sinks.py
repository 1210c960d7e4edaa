"""Where a tile's elements are written."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from rise.backend.emit.expressions import Expressions
from rise.backend.emit.kernel import Kernel, SharedTile
from rise.backend.layout.shared_tiles import CHUNK
from rise.ir import sizes
from rise.ir.analysis.accesses import run_width
from rise.ir.calls import Words
from rise.ir.sizes import Axis, Size
from rise.ir.terms import Var
from rise.ir.types import ScalarType, scalar_of


def run_step(length: int) -> Axis:
    """Stands for the position in a run of neighbouring elements. No variable has its name."""
    return Axis("#", length)


@dataclass(frozen=True)
class Access:
    """One array's place for a run of elements, of which one instruction moves `width`."""

    scalar: ScalarType
    width: int
    pointer: Callable[[Size, int], str]
    """For one access to so many elements from that many places into the run, to the one of them that lies first."""
    descends: bool = False
    """Whether the run goes down through memory."""
    guards: Callable[[Size], list[str]] = lambda _: []
    """The conditions on which the element that many places into the run is written."""


def global_access(kernel: Kernel, variable: Var | Words, offset: Size, step: Axis) -> Access:
    assert variable.memory is not None
    scalar, descends = scalar_of(variable.type), sizes.coefficient_of(offset, step) == -1

    def pointer(n: Size, count: int) -> str:
        at = sizes.substitute(offset, {step: n + (count - 1) * descends})
        if count > 1:
            kernel.moved_in_runs.add(variable)
        kernel.code.tally.touch("global", at * scalar.bytes, count * scalar.bytes)
        return f"&{kernel.array(variable)}[{kernel.code.text(at)}]"

    return Access(scalar, run_width(offset, step, variable.memory.alignment, scalar), pointer, descends)


def shared_access(kernel: Kernel, tile: SharedTile, place: Sequence[Size], step: Axis) -> Access:
    layout, local = tile.layout, tile.place(dict(zip(tile.axes, place, strict=True)))
    alignment = CHUNK if layout.swizzle else layout.pitch & -layout.pitch
    ascends = sizes.coefficient_of(local[-1], step) == 1
    in_one_row = ascends and not any(step in sizes.variables(index) for index in local[:-1])
    return Access(
        layout.scalar,
        run_width(local[-1], step, alignment, layout.scalar) if in_one_row else 1,
        lambda n, count: tile.pointer(kernel.code, [sizes.substitute(index, {step: n}) for index in local], count),
    )


class Sink:
    fills = False
    """Whether places past an axis's extent are written too, with zero."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel, self.code = kernel, kernel.code

    def accesses(self, place: Sequence[Size], step: Axis) -> list[Access]:
        """For the run that `step` takes `place` through; none if the sink takes elements only one by one."""
        return []

    def write(self, at: Expressions, place: Sequence[Size], values: Sequence[str]) -> None:
        for access, value in zip(self.accesses(place, run_step(1)), values, strict=True):
            with self.code.when(access.guards(0)):
                pointer = access.pointer(0, 1)
                self.code.line(f"{pointer[1:] if pointer.startswith('&') else '*' + pointer} = {value};")

    def begin(self) -> None:
        """What a block does before its first tile."""

    def end(self, at: Expressions) -> None:
        """What a block does after its last."""


class GlobalSink(Sink):
    def __init__(self, kernel: Kernel, variables: Sequence[Var]) -> None:
        super().__init__(kernel)
        self.variables = variables
        kernel.written.update(variables)

    def accesses(self, place: Sequence[Size], step: Axis) -> list[Access]:
        found = []
        for variable in self.variables:
            assert variable.memory is not None
            offset = sizes.total(index * stride for index, stride in zip(place, variable.memory.strides, strict=True))
            repeated = [index for index, stride in zip(place, variable.memory.strides, strict=True) if stride == 0]
            access = global_access(self.kernel, variable, offset, step)
            found.append(replace(access, guards=partial(self._is_first, repeated, step)))
        return found

    def _is_first(self, repeated: Sequence[Size], step: Axis, n: Size) -> list[str]:
        """Of the points that share a place in memory, only one writes it."""
        return [condition for index in repeated for condition in self.code.below(sizes.substitute(index, {step: n}), 1)]


class SharedSink(Sink):
    fills = True

    def __init__(self, kernel: Kernel, tile: SharedTile) -> None:
        super().__init__(kernel)
        self.tile = tile

    def accesses(self, place: Sequence[Size], step: Axis) -> list[Access]:
        return [shared_access(self.kernel, self.tile, place, step)]


class MovedSink(Sink):
    """Writes another sink's array, at the place that `move` gives for each of its own."""

    def __init__(self, whole: Sink, move: Callable[[Sequence[Size]], Sequence[Size]]) -> None:
        super().__init__(whole.kernel)
        self.whole, self.move = whole, move

    def accesses(self, place: Sequence[Size], step: Axis) -> list[Access]:
        return self.whole.accesses(self.move(place), step)

    def write(self, at: Expressions, place: Sequence[Size], values: Sequence[str]) -> None:
        self.whole.write(at, self.move(place), values)
