"""Translates `reduce_fragment`: each thread totals the elements that it holds, and then the lanes of a row meet."""

from __future__ import annotations

from rise.backend.emit.expressions import Expressions, Registers
from rise.backend.emit.fragments import Fragment, compute_fragment
from rise.backend.emit.holders import Holder, each_of_run, each_row, holder_of
from rise.backend.emit.kernel import Kernel, Scope
from rise.backend.emit.runs import write_element
from rise.backend.emit.sinks import Sink
from rise.backend.emit.units import at_reduced_tile, each_reduced_tile
from rise.ir.analysis.nests import reductions_once
from rise.ir.analysis.operators import commutes, in_order
from rise.ir.build import at_axes, replace
from rise.ir.indexed import Read, Red
from rise.ir.lowered import ReduceFragment


def reduction_of(term: ReduceFragment) -> Red:
    return next(reduction for reduction in reductions_once(term.body) if term.held in reduction.free)


def reduce_fragment(term: ReduceFragment, scope: Scope, sink: Sink) -> None:
    kernel, code, reduction = sink.kernel, sink.code, reduction_of(term)
    rows = holder_of(term.fragment, at_reduced_tile(term, scope, 0))
    totals = Registers(code, reduction.type, "total", rows.row_span)
    with each_row(kernel, rows) as (slot, at):
        row = rows.row(slot)
        at.assign(totals[row], at.values(reduction.init))
    with each_reduced_tile(kernel, term, scope) as tile:
        fragment = compute_fragment(kernel, term.fragment, tile)
        _take_in(kernel, term, holder_of(term.fragment, tile), fragment, totals)
    with each_row(kernel, rows) as (slot, at):
        row = rows.row(slot)
        if commutes(reduction.op):
            at.gather_lanes(reduction, totals[row], rows.lanes_in_row)
        with code.when(code.below(kernel.thread % rows.lanes_in_row, 1)):
            point = {axis: at.point[axis] for axis in term.axes}
            write_element(sink, rows.scope, term.axes, point, term.body, lambda at, _: at.know(reduction, totals[row]))


def _take_in(kernel: Kernel, term: ReduceFragment, holder: Holder, fragment: Fragment, totals: Registers) -> None:
    """Unless the operator commutes, the lanes of a row combine each run before they take the next."""
    code, reduction, run = kernel.code, reduction_of(term), holder.run[1]
    held, by_run = Read(term.held, at_axes((*term.axes, term.reduced))), not commutes(reduction.op)
    element = replace(reduction.body, {held: fragment.formula})
    with code.loop("run", holder.slots // run, unroll=0) as index:
        first = Expressions(kernel, holder.scope, holder.point(index * run), loose=True)
        total = totals[holder.row(index * run)]
        own = first.copied(reduction, first.values(reduction.init), False) if by_run else total
        with (
            each_of_run(kernel, holder, index * run, element) as (slot, at),
            code.when(code.below(holder.point(slot)[term.reduced], term.reduced.extent)),
        ):
            fragment.know(at, slot)
            at.accumulate(in_order(reduction), own, element)
        if by_run:
            first.gather_lanes(reduction, own, holder.lanes_in_row)
            first.assign(total, first.apply(reduction.op, total, own))
