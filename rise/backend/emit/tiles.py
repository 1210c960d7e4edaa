"""Translates the patterns that write a tile to memory."""

from __future__ import annotations

from contextlib import ExitStack

from rise.backend.emit.code import Code
from rise.backend.emit.copies import copy_chunks
from rise.backend.emit.expressions import UNROLLED, counter_stem
from rise.backend.emit.kernel import Scope
from rise.backend.emit.lanes import Lane
from rise.backend.emit.overlaps import write_overlap
from rise.backend.emit.runs import write_element, write_run
from rise.backend.emit.sinks import Sink
from rise.backend.emit.spreads import keep_row, write_spread
from rise.backend.emit.streams import write_stream
from rise.backend.emit.sweeps import write_sweep
from rise.backend.emit.units import each_unit_tile
from rise.ir.errors import ScheduleError
from rise.ir.indexed import Gen, Store
from rise.ir.lowered import Copy, MapAt, MapTeams, Overlap, Spread, Stream, Sweep, Vector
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
            case Overlap():
                write_overlap(term, scope, sink)
            case Stream():
                write_stream(term, scope, sink)
            case MapTeams():
                _write_by_teams(term, scope, sink)
            case Copy():
                copy_chunks(kernel, term, scope, sink)
            case _:
                raise ScheduleError(f"{term.keyword}: does not write a tile")


def _write_by_teams(term: MapTeams, scope: Scope, sink: Sink) -> None:
    binds, tile = (term.body.binds, term.body.body) if isinstance(term.body, Store) else ((), term.body)
    assert isinstance(tile, Spread | Sweep)
    lane = Lane(sink.kernel, term, tile, scope)
    for bind in binds:
        keep_row(lane, bind)
    if isinstance(tile, Spread):
        write_spread(lane, tile, sink)
    else:
        write_sweep(lane, tile, sink)


def each_element(loops: ExitStack, code: Code, scope: Scope, axes: tuple[Axis, ...]) -> dict[Axis, Size]:
    """Opens a loop over the tile's range of each axis."""
    offsets = []
    for axis, size in zip(axes, scope.frame.shape(axes), strict=True):
        offsets.append(loops.enter_context(code.loop(counter_stem(axis), size, unroll=0 if size <= UNROLLED else None)))
    return scope.point(axes, offsets)
