"""Translates one thread's step of a fold over tiles, in which each operand is loaded once for all its slots."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack

from rise.backend.check.frame import Frame
from rise.backend.emit.expressions import Expressions, counter_stem
from rise.backend.emit.kernel import Kernel, Scope
from rise.backend.emit.runs import move_run, shifted
from rise.backend.emit.sinks import run_step, shared_access
from rise.backend.layout.shared_tiles import CHUNK, SWIZZLE_ROWS
from rise.ir import sizes
from rise.ir.analysis.accesses import reads_in
from rise.ir.build import at_axes
from rise.ir.indexed import Read, Red
from rise.ir.sizes import Axis, Size
from rise.ir.terms import Idx, Term, Var
from rise.ir.types import dense_strides, scalar_of


def run_in_tile(read: Read) -> int:
    """How many elements of a shared tile one access can load."""
    assert isinstance(read.array, Var) and read.array.memory is not None
    return CHUNK // scalar_of(read.type).bytes if read.array.memory.swizzle else 1


def steps_at_once(reduction: Red, frame: Frame) -> tuple[Axis, int]:
    """The reduced axis that a step goes along, and how many of its points are loaded together."""
    depth = max(reversed(reduction.axes), key=frame.size)
    runs = [run_in_tile(read) for read in reads_in(reduction.body, "shared") if read.indices[-1] is Idx(depth)]
    return depth, math.gcd(min(max(runs, default=1), 4), frame.size(depth))


def accumulate_in_thread(kernel: Kernel, scope: Scope, axes: tuple[Axis, ...], reduction: Red) -> None:
    code, (depth, together) = kernel.code, steps_at_once(reduction, scope.frame)

    def present(axis: Axis) -> Size:
        start, size = scope.starts[axis], scope.frame.size(axis)
        return size if sizes.at_most(start + size, axis.extent) else sizes.minimum(size, axis.extent - start)

    with ExitStack() as loops:
        outer = [axis for axis in reduction.axes if axis is not depth]
        point = {a: scope.starts[a] + loops.enter_context(code.loop(counter_stem(a), present(a))) for a in outer}

        def steps(count: Size, length: int, unroll: int) -> None:
            with code.loop(counter_stem(depth), count, unroll=unroll) as step:
                _steps(
                    kernel, scope, axes, reduction, point | {depth: scope.starts[depth] + step * length}, depth, length
                )

        whole = code.below(scope.starts[depth] + scope.frame.size(depth) - 1, depth.extent)
        with code.when(whole):
            # A swizzle's pattern is then known at each step.
            steps(scope.frame.size(depth) // together, together, SWIZZLE_ROWS // together)
        if whole:
            with code.otherwise():
                steps(present(depth), 1, 1)


def _steps(
    kernel: Kernel, scope: Scope, axes: Sequence[Axis], reduction: Red, start: dict[Axis, Size], depth: Axis, count: int
) -> None:
    code, shape = kernel.code, dict(zip(axes, scope.frame.shape(tuple(axes)), strict=True))
    plain = (x for x in reads_in(reduction.body, "shared") if x.indices == at_axes(scope.tiles[x.array].axes))
    operands = {read: _load(kernel, scope, read, shape | {depth: count}, start) for read in plain}
    with code.loop("e", count, unroll=0) as step, code.loop("slot", math.prod(shape.values()), unroll=0) as slot:
        offsets = dict(zip(axes, sizes.unravel(slot, list(shape.values())), strict=True))
        at = Expressions(kernel, scope, scope.point(axes, offsets.values()), loose=True, slot=slot)
        at = at.inner(shifted(start, depth, step))
        at.known.update({read: [element(offsets | {depth: step})] for read, element in operands.items()})
        at.accumulate(reduction.op, at.values(reduction.init), reduction.body)


def _load(
    kernel: Kernel, scope: Scope, read: Term, lengths: Mapping[Axis, int], start: Mapping[Axis, Size]
) -> Callable[[Mapping[Axis, Size]], str]:
    """Loads what the thread needs of a shared tile. Gives the register for some offsets."""
    code, tile = kernel.code, scope.tiles[read.children[0]]
    shape, last = [lengths.get(axis, 1) for axis in tile.axes], tile.axes[-1]
    run = shape[-1] if last in start else scope.run(last)
    name = code.array(read.type, "operand", math.prod(shape))
    with code.loop("load", math.prod(shape) // run, unroll=0) as load:
        offsets = zip(tile.axes, sizes.unravel(load * run + run_step(run), shape), strict=True)
        place = [start[axis] + at if axis in start else scope.point([axis], [at])[axis] for axis, at in offsets]
        move_run(kernel, shared_access(kernel, tile, place, run_step(run)), name, load * run, run, store=False)
    strides = dict(zip(tile.axes, dense_strides(shape), strict=True))
    return lambda at: f"{name}[{code.text(sizes.total(at.get(axis, 0) * step for axis, step in strides.items()))}]"
