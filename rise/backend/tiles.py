"""Translates the patterns that write a tile to memory."""

from __future__ import annotations

from contextlib import ExitStack

from rise.backend.code import Code
from rise.backend.copies import copy_chunks
from rise.backend.expressions import UNROLLED, Expressions, counter_stem
from rise.backend.kernel import Scope
from rise.backend.sinks import Sink, exists, write_element, write_run
from rise.backend.units import each_unit_tile
from rise.ir.errors import ScheduleError
from rise.ir.indexed import Gen
from rise.ir.lowered import Copy, MapAt, Spread, Vector
from rise.ir.sizes import Axis, Size
from rise.ir.terms import Term


def write_tile(term: Term, scope: Scope, sink: Sink) -> None:
    kernel = sink.kernel
    with ExitStack() as loops:

        def each_point(axes: tuple[Axis, ...]) -> dict[Axis, Size]:
            return each_element(loops, kernel.code, scope, axes)

        match term:
            case MapAt(body=body):
                write_tile(body, loops.enter_context(each_unit_tile(kernel, term, scope)), sink)
            case Gen(axes, body):
                write_element(sink, scope, axes, each_point(axes), body)
            case Vector(axes, body):
                write_run(sink, scope, axes, axes[-1], each_point(axes[:-1]), scope.frame.size(axes[-1]), body)
            case Spread(axes, body):
                point = each_point(axes)
                loops.enter_context(kernel.code.when(exists(kernel, axes, point)))
                at = Expressions(kernel, scope, point)
                at.lane = scope.thread
                values = at.values(body)
                with kernel.code.when([f"{kernel.code.text(scope.thread)} == 0"]):
                    sink.write(at, [point[axis] for axis in axes], values)
            case Copy():
                copy_chunks(kernel, term, scope, sink)
            case _:
                raise ScheduleError(f"{term.keyword}: does not write a tile")


def each_element(loops: ExitStack, code: Code, scope: Scope, axes: tuple[Axis, ...]) -> dict[Axis, Size]:
    """Opens a loop over the tile's range of each axis."""
    offsets = []
    for axis, size in zip(axes, scope.frame.shape(axes), strict=True):
        offsets.append(loops.enter_context(code.loop(counter_stem(axis), size, unroll=0 if size <= UNROLLED else None)))
    return scope.point(axes, offsets)
