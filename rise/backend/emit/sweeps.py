"""Translates `sweep`: a scan in a lane, in a group by shuffles, in a block by shared memory, and along a chain."""

from __future__ import annotations

import math
from functools import partial

from rise.backend.check.frame import Frame
from rise.backend.check.patterns import frames
from rise.backend.emit.expressions import Expressions, Registers
from rise.backend.emit.lanes import Batch, Exchange, Lane
from rise.backend.emit.sinks import MovedSink, Sink
from rise.backend.emit.spreads import hold
from rise.ir import sizes
from rise.ir.analysis.nests import runs_backwards, scan_in, scanned_axis, steady_parts
from rise.ir.build import at_axes, instantiate
from rise.ir.indexed import WARP, Prefix
from rise.ir.lowered import MapBlocks, Sweep
from rise.ir.sizes import Axis, Size
from rise.ir.types import leaf_types, scalar_of


def _scan_of(tile: Sweep) -> tuple[Prefix, Axis]:
    scan = scan_in(tile.body)
    assert scan is not None and (axis := scanned_axis(scan)) is not None
    return scan, axis


def write_sweep(lane: Lane, tile: Sweep, sink: Sink) -> None:
    (scan, axis), code, chained = _scan_of(tile), lane.code, lane.scope.frame.chained
    if runs_backwards(scan):
        mirrored, end = tile.axes.index(axis), axis.extent - 1
        backwards = MovedSink(sink, lambda place: [end - at if n == mirrored else at for n, at in enumerate(place)])
        write_sweep(lane, tile.replace(body=instantiate(tile.body, [axis], at_axes([end - axis]))), backwards)
        return
    element = instantiate(scan.body, scan.axes, at_axes([axis]))
    hold(lane, [*steady_parts(element, [axis]), *steady_parts(tile.body, [axis])])
    carried = lane.for_results(scan.init, "carried")
    with lane.batches([axis], True, "batch") as batch:
        loaded, prefixes = batch.load(element), Registers(code, scan.type, "prefix", batch.turns * batch.length)
        totals = lane.for_results(scan.init, "total")
        with batch.each_turn() as turn:
            if batch.inside(turn, batch.length - 1):
                with code.loop("e", batch.length, unroll=0) as step:
                    at = lane.at(batch.result(step))
                    at.assign(prefixes[turn * batch.length + step], at.values(scan.init))
            with batch.each_point(turn, loaded) as (_, at):
                at.assign(prefixes[at.slot], at.values(element))
            _scan_in_group(batch, scan, turn, prefixes, totals)
        starts = lane.for_results(scan.init, "start")
        if lane.team.groups > 1 or chained:
            shared = _scan_groups(batch, scan, starts, totals)
            if chained:
                _look_back(lane, scan, axis, shared, carried)
        with lane.each_result() as (result, at):
            at.assign(starts[result], at.apply(scan.op, carried[result], starts[result]))
            if batch.count != 1:
                at.assign(carried[result], at.apply(scan.op, carried[result], totals[result]))

        def know_prefix(at: Expressions) -> None:
            at.known[scan] = at.apply(scan.op, starts[at.slot % lane.width], prefixes[at.slot])

        batch.write(sink, tile.axes, tile.body, know_prefix)


def _scan_in_group(batch: Batch, scan: Prefix, turn: Size, prefixes: Registers, totals: Registers) -> None:
    """Makes one turn's elements prefixes of the group's stretch, and adds them to its `totals`."""
    lane, code, team = batch.lane, batch.lane.code, batch.lane.team
    with lane.each_result() as (result, at):

        def combine(into: list[str], left: list[str], right: list[str]) -> None:
            at.assign(into, at.apply(scan.op, left, right))

        def from_before(values: list[str], lanes: str) -> list[str]:
            return at.copied(scan, [f"shuffle_up({value}, {lanes})" for value in values])

        first = turn * batch.length + result
        if batch.run > 1:
            with code.loop("e", batch.run, start=1, unroll=0) as step:
                combine(prefixes[first + step], prefixes[first + step - 1], prefixes[first + step])
        through, before = (at.copied(scan, x, False) for x in (prefixes[first + batch.run - 1], totals[result]))
        if team.group > 1:
            lane.kernel.synchronises = True
            with code.loop("level", team.group.bit_length() - 1, unroll=0) as level:
                earlier = from_before(through, f"{team.spacing} << {level}")
                with code.when([f"{code.text(lane.in_group)} >= 1 << {level}"]):
                    combine(through, earlier, through)
            earlier = from_before(through, str(team.spacing))
            with code.when([f"{code.text(lane.in_group)} > 0"]):
                combine(before, before, earlier)
        combine(totals[result], totals[result], at.copied(scan, [lane.from_lane(x, team.group - 1) for x in through]))
        with code.loop("e", batch.run, unroll=0) as step:
            combine(prefixes[first + step], before, prefixes[first + step])


def _scan_groups(batch: Batch, scan: Prefix, starts: Registers, totals: Registers) -> Exchange:
    """From each group's `totals` to the team's, and to what comes before the group in `starts`."""
    lane, code = batch.lane, batch.lane.code
    shared = lane.exchange(scan, lane.team.groups + 1)
    if batch.count != 1:
        lane.kernel.synchronise()
    with code.when(code.below(lane.in_group, 1)), lane.each_result() as (result, at):
        at.assign(shared(lane.group, lane.entry(result)), totals[result])
    lane.kernel.synchronise()
    with lane.each_result() as (result, at):
        at.assign(totals[result], at.values(scan.init))
        with code.loop("group", lane.team.groups, unroll=8) as group:
            with code.when([f"{group} == {code.text(lane.group)}"]):
                at.assign(starts[result], totals[result])
            later = at.copied(scan, shared(group, lane.entry(result)))
            at.assign(totals[result], at.apply(scan.op, totals[result], later))
    return shared


def _look_back(lane: Lane, scan: Prefix, axis: Axis, shared: Exchange, carried: Registers) -> None:
    """Each of the block's results has a chain of its own, and the warps share those out."""
    kernel, code, block = lane.kernel, lane.code, lane.block
    entries, tiles = lane.team.teams * lane.width, _tile_counts(block.frame)
    assert kernel.chain is not None
    chain: Size = 0
    for other in lane.own:
        chain = chain * tiles[other] + block.starts[other] // block.frame.size(other)
    warp, at = block.thread // WARP, Expressions(kernel, lane.scope, {})
    with code.loop("turn", -(-entries // (kernel.threads // WARP)), unroll=1) as turn:
        entry = turn * (kernel.threads // WARP) + warp
        with code.when(code.below(entry, entries)):
            total = at.inner({}).copied(scan, shared(0, entry), False)
            lane.add_groups(at, scan, total, partial(shared, entry=entry))
            # The widest fields come first, so that none is padded.
            fields = sorted(enumerate(leaf_types(scan.type)), key=lambda field: -scalar_of(field[1]).bytes)
            code.line(
                f"struct State {{ alignas(4) alignas({fields[0][1]}) {' '.join(f'{t} f{n};' for n, t in fields)} }};"
            )

            def packed(values: list[str]) -> str:
                return f"State{{{', '.join(values[n] for n, _ in fields)}}}"

            def unpacked(name: str) -> list[str]:
                return [f"{name}.f{n}" for n in range(len(fields))]

            first = 1 + (chain * entries + entry) * tiles[axis] * _words(scan)
            arguments = [
                f"&{kernel.array(kernel.chain)}[{code.text(first)}]",
                code.text(block.starts[axis] // block.frame.size(axis)),
            ]
            arguments += [packed(total), packed(at.inner({}).values(scan.init))]
            before, left, right = map(code.names.fresh, ("before", "left", "right"))
            with code.block(
                f"const State {before} = look_back({', '.join(arguments)}, [&](State {left}, State {right})"
            ):
                code.line(f"return {packed(at.apply(scan.op, unpacked(left), unpacked(right)))};")
            code.lines[-1] += ");"
            with code.when([f"{code.text(block.thread % WARP)} == 0"]):
                at.assign(shared(lane.team.groups, entry), unpacked(before))
    kernel.synchronise()
    with lane.each_result() as (result, at):
        at.assign(carried[result], shared(lane.team.groups, lane.entry(result)))


def _words(scan: Prefix) -> int:
    """How many 32-bit pieces a total has in a chain."""
    widths = [scalar_of(leaf).bytes for leaf in leaf_types(scan.type)]
    return sizes.typical(sizes.round_up(sum(widths), max(*widths, 4))) // 4


def _tile_counts(block: Frame) -> dict[Axis, Size]:
    return {axis: sizes.ceil_divide(axis.extent, size) for axis, size in block.block_tile}


def chain_length(term: MapBlocks, frame: Frame) -> Size:
    """How many 64-bit words a chained launch needs: the next ticket, and then each chain's record for each tile."""
    (block,), tile = frames(term, frame), term.body.children[0]
    assert block is not None and isinstance(tile, Sweep)
    scan, axis = _scan_of(tile)
    entries = math.prod(block.size(other) for other in term.axes if other is not axis)
    return 1 + sizes.product(_tile_counts(block).values()) * entries * _words(scan)
