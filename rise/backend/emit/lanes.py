"""One thread's part in a team: the points of a loop that fall to it, and how it meets the other lanes."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from typing import Literal

from rise.backend.check.demands import lanes_axes, team_width
from rise.backend.check.patterns import frames
from rise.backend.emit.expressions import Expressions, Registers, counter_stem
from rise.backend.emit.kernel import Kernel, Scope
from rise.backend.emit.runs import exists, move_run, run_stem, wide_access
from rise.backend.emit.sinks import Access, Sink, run_step
from rise.backend.layout.shared_memory import exchange_bytes
from rise.ir import sizes
from rise.ir.analysis.nests import global_reads
from rise.ir.build import size_of
from rise.ir.indexed import WARP, Read, Red
from rise.ir.lowered import MapTeams, Spread, Sweep
from rise.ir.sizes import Axis, Size
from rise.ir.terms import Term
from rise.ir.types import leaf_types, scalar_of

# Which points a group of lanes takes: in turn with the other groups, a stretch of each batch, or a stretch of the loop.
Order = Literal["any", "batch", "loop"]
# From a `row` and an `entry` to the places in shared memory of a total's scalars.
Exchange = Callable[..., list[str]]


class Lane:
    """A team works on `width` results at once. If they do not exist, it works on the last that do, and writes nothing.

    So every thread reaches every barrier and shuffle.
    """

    def __init__(self, kernel: Kernel, term: MapTeams, tile: Spread | Sweep, block: Scope) -> None:
        (frame,) = frames(term, block.frame)
        assert frame is not None and frame.team is not None and term.sizes is not None
        self.kernel, self.code, self.team, self.width = kernel, kernel.code, frame.team, team_width(tile, frame)
        self.number, self.lane = self.team.place(block.thread)
        counts = [block.frame.size(axis) // n if n else 1 for axis, n in zip(term.axes, term.sizes, strict=True)]
        place = zip(term.axes, sizes.unravel(self.number, counts), term.sizes, strict=True)
        self.block, self.scope = block, block.moved(frame, {axis: at * size for axis, at, size in place})
        self.own = [axis for axis in tile.axes if axis not in lanes_axes(tile)]
        self.results_exist = exists(kernel, self.own, self.scope.starts)
        self.corner: dict[Axis, Size] = {}
        for axis in self.own:
            size = frame.size(axis)
            first = sizes.minimum(self.scope.starts[axis] // size, axis.extent // size - 1)
            self.corner[axis] = self.code.let(counter_stem(axis), first, axis.extent // size) * size
        self.in_group, self.group = self.lane % self.team.group, self.lane // self.team.group
        self.held: dict[Term, Registers] = {}
        """Values that are the same in all lanes, with a slot for each result."""

    def point(self, result: Size) -> dict[Axis, Size]:
        return {axis: start + result * (axis is self.own[-1]) for axis, start in self.corner.items()}

    def at(self, result: Size, more: Mapping[Axis, Size] | None = None, slot: Size = 0) -> Expressions:
        at = Expressions(self.kernel, self.scope, {**self.point(result), **(more or {})}, slot=slot)
        at.known.update({term: registers[result] for term, registers in self.held.items()})
        return at

    @contextmanager
    def each_result(self) -> Iterator[tuple[Size, Expressions]]:
        with self.code.loop("r", self.width, unroll=0) as result:
            yield result, self.at(result)

    def for_results(self, term: Term, stem: str) -> Registers:
        """Registers that start as `term`."""
        registers = Registers(self.code, term.type, stem, self.width)
        with self.each_result() as (result, at):
            at.assign(registers[result], at.values(term))
        return registers

    @contextmanager
    def batches(self, axes: Sequence[Axis], is_tile: bool, order: Order, kept: bool = False) -> Iterator[Batch]:
        """A loop over `axes`, or over the team's tile of them. One that uses `kept` rows is written out."""
        code, team, frame = self.code, self.team, self.scope.frame
        shape = [frame.length(axis) if is_tile else axis.extent for axis in axes]
        cut = [axis for axis in axes if is_tile and not frame.is_whole(axis)]
        length, run = sizes.product(shape), team.run if axes else 1
        count, turns = team.batches(length)
        with code.loop("batch", count, unroll=0 if kept else 1) as number:
            stretch = number * team.groups + self.group if order == "batch" else self.group * count + number

            def point(turn: Size, step: Size) -> tuple[dict[Axis, Size], list[str]]:
                along = (stretch * turns + turn) * team.group + self.in_group
                index = ((number * turns + turn) * team.lanes + self.lane if order == "any" else along) * run + step
                place = dict(zip(axes, sizes.unravel(index, shape), strict=True))
                place |= {axis: self.scope.starts[axis] + place[axis] for axis in cut}
                return place, code.below(index, length) + exists(self.kernel, cut, place)

            sides = [length] if not cut else [shape[-1], axes[-1].extent]
            never_cut = all(sizes.divisor_of(side) % run == 0 for side in sides)
            yield Batch(self, axes, turns, run, never_cut, point, count, number * turns if kept else 0)

    def gather_in_group(self, at: Expressions, reduction: Red, totals: list[str]) -> None:
        """Leaves the group's total in its first lane."""
        at.gather_lanes(reduction, totals, self.team.group, self.team.spacing)

    def add_groups(self, at: Expressions, reduction: Red, total: list[str], of: Callable[[Size], list[str]]) -> None:
        """Combines the totals `of` the other groups, in their order, into that of the first."""
        if self.team.groups > 1:
            with self.code.loop("group", self.team.groups - 1, unroll=8) as group:
                at.assign(total, at.apply(reduction.op, total, at.copied(reduction, of(group + 1))))

    def from_lane(self, value: str, in_group: int) -> str:
        source = self.block.thread % WARP + (in_group - self.in_group) * self.team.spacing
        return f"shuffle_from({value}, {self.code.text(source)})" if self.team.group > 1 else value

    def exchange(self, reduction: Red, rows: int) -> Exchange:
        """Shared memory for `rows` totals of each of the block's results."""
        entries = self.team.teams * self.width
        base, places = self.kernel.allocate(reduction, exchange_bytes(reduction.type, rows * entries)), []
        for leaf in leaf_types(reduction.type):
            places.append(f"(({leaf}*)(smem + {base}))")
            base += exchange_bytes(leaf, rows * entries)

        def total(row: Size, entry: Size) -> list[str]:
            for width in (scalar_of(leaf).bytes for leaf in leaf_types(reduction.type)):
                self.code.tally.touch("shared", (row * entries + entry) * width, width)
            return [f"{place}[{self.code.text(row * entries + entry)}]" for place in places]

        return total

    def entry(self, result: Size) -> Size:
        return self.number * self.width + result


@dataclass(frozen=True)
class Batch:
    """A lane's `turns` runs of a loop. A run goes along the loop, or if that takes single points, along the results."""

    lane: Lane
    axes: Sequence[Axis]
    turns: int
    run: int
    never_cut: bool
    """Whether a run that starts inside the loop ends inside it."""
    loop_point: Callable[[Size, Size], tuple[dict[Axis, Size], list[str]]]
    """For a turn and a step of its run, the point, and the conditions on which that exists."""
    count: Size
    """Of batches in the loop."""
    first_turn: Size
    """Where its turns begin in registers: after those of earlier batches, if rows are kept."""

    def slot(self, turn: Size, step: Size = 0) -> Size:
        return (self.first_turn + turn) * self.length + step

    @property
    def length(self) -> int:
        return self.run * self.lane.width

    def result(self, step: Size) -> Size:
        return step if self.lane.width > 1 else 0

    def point(self, turn: Size, step: Size) -> dict[Axis, Size]:
        return self.lane.point(self.result(step)) | self.loop_point(turn, step if self.run > 1 else 0)[0]

    def inside(self, turn: Size, step: Size) -> list[str]:
        return self.loop_point(turn, 0 if self.never_cut or self.run == 1 else step)[1]

    def each_turn(self) -> AbstractContextManager[Size]:
        return self.lane.code.loop("turn", self.turns, unroll=0)

    @contextmanager
    def each_point(self, turn: Size, loaded: Mapping[Term, str]) -> Iterator[tuple[Size, Expressions]]:
        """The steps of a run that exist."""
        code = self.lane.code
        with (
            code.when(self.inside(turn, 0) * self.never_cut),
            code.loop("e", self.length, unroll=0) as step,
            code.when(self.inside(turn, step) * (not self.never_cut)),
        ):
            at = self.lane.at(self.result(step), self.point(turn, step), self.slot(turn, step))
            at.known.update({read: [f"{name}[{code.text(at.slot)}]"] for read, name in loaded.items()})
            yield step, at

    def load(self, formula: Term, into: Mapping[Term, str] | None = None) -> dict[Term, str]:
        """Starts all the batch's reads of global memory, so that they are under way together; gathers last."""
        kernel, loaded, step = self.lane.kernel, dict[Term, str](), run_step(self.length)
        slots = sizes.bounds(self.slot(self.turns))[1]
        reads = sorted(global_reads(self.axes, formula), key=_gathers)
        for _, wave in itertools.groupby(reads, _gathers):
            names = {x: (into or {}).get(x) or kernel.code.array(x.type, run_stem(kernel, x), slots) for x in wave}
            with self.each_turn() as turn:
                accesses = {read: wide_access(kernel, read, self.point(turn, step), step) for read in names}
                for read, access in accesses.items():
                    if access:
                        self._move(access, names[read], turn, store=False)
                if None in accesses.values():
                    with self.each_point(turn, loaded) as (_, at):
                        for read in (read for read, access in accesses.items() if not access):
                            at.assign([f"{names[read]}[{kernel.code.text(at.slot)}]"], at.values(read))
            loaded.update(names.items())
        return loaded

    def write(self, sink: Sink, axes: Sequence[Axis], formula: Term, known: Callable[[Expressions], None]) -> None:
        """Computes the formula at each point, after `known` has told it more values, and writes it."""
        code, step, loaded = sink.code, run_step(self.length), self.load(formula)
        with code.when(self.lane.results_exist), self.each_turn() as turn:
            accesses = sink.accesses([self.point(turn, step)[axis] for axis in axes], step)
            wide = bool(accesses) and any(access.width > 1 for access in accesses)
            names = [code.array(scalar_of(leaf), "results", self.length) for leaf in leaf_types(formula.type) if wide]
            with self.each_point(turn, loaded) as (position, at):
                known(at)
                if wide:
                    at.assign([f"{name}[{position}]" for name in names], at.values(formula))
                else:
                    sink.write(at, [at.point[axis] for axis in axes], at.values(formula))
            for access, name in zip(accesses, names, strict=False):
                self._move(access, name, turn, store=True)

    def _move(self, access: Access, registers: str, turn: Size, store: bool) -> None:
        """Moves the part of a run that exists. Stores come from registers of one turn, and loads go to a batch's."""
        kernel, code, first = self.lane.kernel, self.lane.code, 0 if store else self.slot(turn)
        whole = self.inside(turn, self.length - 1)
        with ExitStack() as stack:
            if access.width > 1 or self.never_cut:
                with code.when(whole):
                    move_run(kernel, access, registers, first, self.length, store)
                if self.never_cut or not whole:
                    return
                stack.enter_context(code.otherwise())
            with code.loop("e", self.length, unroll=0) as step, code.when(self.inside(turn, step)):
                single = Access(
                    access.scalar, 1, lambda *_: access.pointer(step, 1), guards=lambda _: access.guards(step)
                )
                move_run(kernel, single, registers, first + step, 1, store)


def _gathers(read: Read) -> bool:
    return any(size_of(index) is None for index in read.indices)
