"""Translates `spread`, and the rows that a team keeps in registers."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from rise.backend.emit.expressions import Registers
from rise.backend.emit.lanes import Lane
from rise.backend.emit.sinks import Sink
from rise.ir.analysis.accesses import space_of
from rise.ir.analysis.nests import reductions_once, steady_parts, varying_parts
from rise.ir.analysis.operators import commutes, in_order
from rise.ir.indexed import Bind, Read, Red
from rise.ir.lowered import Spread
from rise.ir.sizes import Axis, trips, typical
from rise.ir.terms import Term


def keep_row(lane: Lane, bind: Bind) -> None:
    tile, (variable,) = bind.value, bind.variables
    assert isinstance(tile, Spread)
    _prepare(lane, tile)
    count, turns = lane.team.batches(trips(tile.along))
    name = lane.code.array(tile.body.type, "row", typical(count) * turns * lane.team.run * lane.width)
    with lane.batches(tile.along, True, "loop", kept=True) as batch:
        loaded = batch.load(tile.body, into={tile.body: name})
        if tile.body not in loaded:
            with batch.each_turn() as turn, batch.each_point(turn, loaded) as (_, at):
                at.assign([f"{name}[{lane.code.text(at.slot)}]"], at.values(tile.body))
    lane.scope = replace(lane.scope, fragments={**lane.scope.fragments, variable: name})


def write_spread(lane: Lane, tile: Spread, sink: Sink) -> None:
    _prepare(lane, tile)
    kept = _reads_registers(tile.body, tile.along)
    with lane.batches(tile.along, True, "loop" if kept else "any", kept) as batch:
        batch.write(sink, tile.axes, tile.body, lambda _: None)


def hold(lane: Lane, terms: Iterable[Term]) -> None:
    """Computes values that no loop changes, once."""
    for term in terms:
        if term not in lane.held:
            lane.held[term] = lane.for_results(term, "steady")


def _prepare(lane: Lane, tile: Spread) -> None:
    for reduction in reductions_once(tile.body, tile.along):
        if reduction not in lane.held:
            lane.held[reduction] = _reduce(lane, reduction)
    hold(lane, steady_parts(tile.body, tile.along) if tile.along else ())


def _reads_registers(formula: Term, axes: tuple[Axis, ...]) -> bool:
    return any(isinstance(part, Read) and space_of(part.array) == "registers" for part in varying_parts(formula, axes))


def _reduce(lane: Lane, reduction: Red) -> Registers:
    """The total, in every lane. Unless the operator commutes, a group combines each turn before it takes the next."""
    body, axes, code = reduction.body, reduction.axes, lane.code
    hold(lane, steady_parts(body, axes))
    kept, free = _reads_registers(body, axes), commutes(reduction.op)
    by_turn, operator = not free and lane.team.group > 1, in_order(reduction)
    totals = lane.for_results(reduction.init, "total")
    with lane.batches(axes, False, "any" if free and not kept else "loop", kept) as batch:
        loaded = batch.load(body)
        with batch.each_turn() as turn:
            sums = lane.for_results(reduction.init, "piece") if by_turn else totals
            with batch.each_point(turn, loaded) as (step, at):
                at.accumulate(operator, sums[batch.result(step)], body)
            if by_turn:
                with lane.each_result() as (result, at):
                    lane.gather_in_group(at, reduction, sums[result])
                    at.assign(totals[result], at.apply(reduction.op, totals[result], sums[result]))
    if lane.team.group > 1:
        with lane.each_result() as (result, at):
            if not by_turn:
                lane.gather_in_group(at, reduction, totals[result])
            if lane.team.groups == 1:
                at.assign(totals[result], [lane.from_lane(total, 0) for total in totals[result]])
    if lane.team.groups > 1:
        shared = lane.exchange(reduction, lane.team.groups)
        with code.when(code.below(lane.in_group, 1)), lane.each_result() as (result, at):
            at.assign(shared(lane.group, lane.entry(result)), totals[result])
        lane.kernel.synchronise()
        with lane.each_result() as (result, at):
            at.assign(totals[result], shared(0, lane.entry(result)))
            lane.add_groups(at, reduction, totals[result], partial(shared, entry=lane.entry(result)))
    return totals
