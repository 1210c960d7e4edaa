"""Which elements of a fragment a thread holds, and the loops over them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from rise.backend.check.patterns import frames
from rise.backend.emit.expressions import Expressions
from rise.backend.emit.kernel import Kernel, Scope
from rise.backend.emit.mma import Tiling
from rise.backend.emit.runs import is_whole_runs, load_runs, shifted
from rise.backend.emit.units import unit_tile
from rise.ir import sizes
from rise.ir.indexed import WARP, Gen
from rise.ir.lowered import MapAt, Mma
from rise.ir.sizes import Axis, Size
from rise.ir.terms import Term


@dataclass(frozen=True)
class Holder:
    """A thread's part in a fragment: the innermost pattern that computes it, and where that stands."""

    leaf: Gen | Mma
    scope: Scope

    @property
    def product(self) -> Mma:
        assert isinstance(self.leaf, Mma)
        return self.leaf

    @property
    def slots(self) -> int:
        frame = self.scope.frame
        return Tiling.of(self.leaf, frame).slots if isinstance(self.leaf, Mma) else math.prod(frame.shape(self.axes))

    @property
    def axes(self) -> tuple[Axis, ...]:
        """Those along which its slots lie. The last is that of its columns, and the others make its rows."""
        return self.leaf.roles[:2] if isinstance(self.leaf, Mma) else self.leaf.axes

    @property
    def run(self) -> tuple[Axis, int]:
        """Along which axis, and for how long, consecutive slots are neighbours."""
        if isinstance(self.leaf, Mma):
            return self.axes[-1], Tiling.of(self.leaf, self.scope.frame).primitive.c.run
        return self.axes[-1], self.scope.run(self.axes[-1])

    def offsets(self, thread: Size, slot: Size) -> list[Size]:
        if isinstance(self.leaf, Mma):
            return list(Tiling.of(self.leaf, self.scope.frame).position(thread, slot))
        return sizes.unravel(slot, self.scope.frame.shape(self.axes))

    def point(self, slot: Size) -> dict[Axis, Size]:
        return self.scope.point(self.axes, self.offsets(self.scope.thread, slot))

    def row(self, slot: Size) -> Size:
        """A number below `row_span`, which is the same for a thread's slots in one row."""
        return self.offsets(0, slot)[0] if isinstance(self.leaf, Mma) else slot // self.scope.frame.size(self.axes[-1])

    def column(self, slot: Size) -> Size:
        """Zero for a thread's first slot in a row."""
        return self.offsets(0, slot)[-1]

    @property
    def row_span(self) -> int:
        return math.prod(self.scope.frame.shape(self.axes[:-1]))

    @property
    def lanes_in_row(self) -> int:
        """How many neighbouring threads hold parts of the same rows."""
        if isinstance(self.leaf, Mma):
            return sum(self.offsets(thread, 0)[0] == 0 for thread in range(WARP))
        return dict(self.scope.frame.block_tile)[self.axes[-1]] // self.scope.frame.size(self.axes[-1])


def holder_of(term: Term, scope: Scope) -> Holder:
    while not isinstance(term, Gen | Mma):
        position, frame = next((n, frame) for n, frame in reversed(list(enumerate(frames(term, scope.frame)))) if frame)
        scope = unit_tile(term, scope) if isinstance(term, MapAt) else replace(scope, frame=frame)
        term = term.children[position]
    return Holder(term, scope)


@contextmanager
def each_of_run(kernel: Kernel, holder: Holder, first: Size, formula: Term) -> Iterator[tuple[Size, Expressions]]:
    """The slots of the run from `first`, after wide loads for `formula`. Past an axis's end, its last points serve."""
    (along, run), point, loaded = holder.run, holder.point(first), {}
    if is_whole_runs(along, point, run) and sizes.at_most(run, along.extent):
        runs = sizes.minimum(point[along] // run, along.extent // run - 1)
        point = {axis: sizes.minimum(at, axis.extent - 1) for axis, at in point.items()} | {along: runs * run}
        loaded = load_runs(kernel, along, point, run, formula)
    with kernel.code.loop("e", run, unroll=0) as step:
        at = Expressions(kernel, holder.scope, shifted(point, along, step), loose=True)
        at.known.update({read: [f"{name}[{step}]"] for read, name in loaded.items()})
        yield first + step, at


@contextmanager
def each_row(kernel: Kernel, holder: Holder) -> Iterator[tuple[Size, Expressions]]:
    """The first slot of each of a thread's rows."""
    code = kernel.code
    with code.loop("slot", holder.slots, unroll=0) as slot, code.block(f"if ({code.text(holder.column(slot))} == 0)"):
        yield slot, Expressions(kernel, holder.scope, holder.point(slot), loose=True)
