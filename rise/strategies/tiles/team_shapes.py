"""The teams that are tried for a reduction or a scan, from its shape and from how it lies in memory."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from rise.backend.check.demands import lanes_axes
from rise.backend.check.patterns import MOST_THREADS
from rise.backend.emit.sinks import run_step
from rise.backend.layout.shared_tiles import CHUNK
from rise.hardware.targets import LINE, SECTOR, Target
from rise.ir import sizes
from rise.ir.analysis.accesses import address, by_locality, memory_of, run_width
from rise.ir.analysis.nests import global_reads, reductions_once, scan_in
from rise.ir.build import at_axes, instantiate
from rise.ir.indexed import WARP
from rise.ir.lowered import WHOLE, MapBlocks, Spread, Sweep
from rise.ir.sizes import Axis, power_above, trips
from rise.ir.terms import Term
from rise.ir.types import element_words, leaf_types, scalar_of
from rise.rules.analysis import is_unbounded
from rise.rules.schedule.tiling import UNROLLED_STEPS
from rise.strategies.cost.formula_cost import reduction_step
from rise.strategies.tiles.aims import Aim, Proposal, extent_of

THREADS = 256
# What a lane holds of a row, and what it has under way, in 32-bit words.
HELD_WORDS, LOADED_WORDS = 32, 16
SHORTEST_CUT = 4096
# Teams side by side in a block, and its threads.
COLUMN_TEAMS = ((WARP, THREADS), (8, THREADS), (8, MOST_THREADS), (4, MOST_THREADS // 2), (THREADS, THREADS))


def team_loops(tile: Spread | Sweep) -> list[tuple[tuple[Axis, ...], Term]]:
    """The axes and the formula of each loop that the lanes share out. The one that writes comes last."""
    along = lanes_axes(tile)
    if scan := scan_in(tile.body):
        return [(along, instantiate(scan.body, scan.axes, at_axes(along))), (along, tile.body)]
    return [*((x.axes, reduction_step(x)) for x in reductions_once(tile.body, along)), (along, tile.body)]


def team_blocks(term: MapBlocks, tile: Spread | Sweep, target: Target, is_wide: bool) -> Iterator[Proposal]:
    work = _Work(term, tile, target)
    if not work.shared and work.length <= UNROLLED_STEPS and work.outputs >= THREADS * target.multiprocessors:
        # There is a thread's worth of work for each result, and results enough.
        return
    shapes = [*(work.across() if work.is_across else work.along()), *work.shared_work()]
    for shape in dict.fromkeys([*shapes, *(other for own in shapes if is_wide for other in work.near(own))]):
        yield from work.proposals(shape)


@dataclass(frozen=True)
class _Shape:
    lanes: int
    teams: int
    turns: int
    run: int = 1
    width: int = 1
    strided: bool = False


class _Work:
    def __init__(self, term: MapBlocks, tile: Spread | Sweep, target: Target) -> None:
        self.term, self.target, self.shared = term, target, lanes_axes(tile)
        self.own = [axis for axis in term.axes if axis not in self.shared]
        loops = team_loops(tile)
        self.axes, formula = max(loops, key=lambda loop: (trips(loop[0]), bool(global_reads(*loop))))
        self.length, self.outputs = max(trips(self.axes), 1), max(trips(self.own), 1)
        self.reduced = [axes for axes, _ in loops[:-1]] if isinstance(tile, Spread) else []
        self.reads = global_reads(self.axes, formula)
        main = max(self.reads, key=lambda read: len(read.free), default=None)
        self.is_across = main is not None and by_locality(main, (*self.own, *self.axes))[-1:] == tuple(self.own[-1:])
        self.reuses = any(not read.free.issuperset(self.own[-1:]) for read in self.reads)
        self.bytes = max((scalar_of(read.type).bytes for read in self.reads), default=4)
        self.written = max(scalar_of(leaf).bytes for leaf in leaf_types(tile.type)) if self.shared else 1
        scan = scan_in(tile.body)
        self.state_words = element_words(scan.type) if scan else 0

    def _run(self, axes: tuple[Axis, ...]) -> int:
        """The longest run along `axes` that one access loads, and two write."""
        most = min(CHUNK, 2 * CHUNK // self.written)
        for run in (n for n in (16, 8, 4, 2) if n <= most and axes):
            step = run_step(run)
            place = sizes.unravel(Axis("#run", sizes.LARGEST_SIZE) * run + step, [axis.extent for axis in axes])
            for read in self.reads:
                if (at := address(read)) is not None and (memory := memory_of(read.array)):
                    offset = sizes.substitute(at, dict(zip(axes, place, strict=True)))
                    if run_width(offset, step, memory.alignment, scalar_of(read.type)) == run:
                        return run
        return 1

    def _turns(self, run: int) -> int:
        if self.state_words:
            return max(HELD_WORDS // (1 + (not self.term.chained)) // (run * self.state_words), 1)
        return max(LOADED_WORDS // (max(run * self.bytes // 4, 1) * max(len(self.reads) // 2, 1)), 2)

    def along(self) -> Iterator[_Shape]:
        """The loop runs along memory, so neighbouring threads are lanes of one team."""
        run, sides = self._run(self.axes), self.target.multiprocessors
        turns, most = self._turns(run), min(power_above(-(-self.length // run)), MOST_THREADS)
        if self.term.chained:
            yield from (_Shape(lanes, 1, n, run) for lanes, n in ((256, turns), (512, turns), (256, -(-turns // 4))))
            return
        whole_lines = min(LINE // (run * self.bytes), most)
        holding = max(power_above(-(-self.length * max(self.bytes // 4, 1) // HELD_WORDS)), whole_lines)
        filling = power_above(sides * MOST_THREADS // self.outputs)
        counts = [max(min(holding, THREADS), min(filling, THREADS)), holding, 2 * holding, max(filling, holding // 4)]
        for lanes in [*counts, *[1] * (self.length * self.bytes <= LINE // 2)]:
            lanes = max(min(lanes, most), 1 if self.own else WARP)
            teams = min(max(THREADS // lanes, 1), power_above(-(-self.outputs // sides)))
            yield _Shape(lanes, max(teams, WARP // lanes), turns, run)

    def shared_work(self) -> Iterator[_Shape]:
        """What neighbouring results have in common is loaded and computed once for several."""
        if self.reuses and not self.shared:
            for width in (n for n in (2, 3, 4) if sizes.divisor_of(self.own[-1].extent) % n == 0):
                yield _Shape(WARP, THREADS // WARP // 2, 2, width=width)

    def across(self) -> Iterator[_Shape]:
        """The results lie along memory, so neighbouring threads are in neighbouring teams."""
        width = (
            1 if self.term.chained else math.gcd(self._run(tuple(self.own[-1:])), sizes.divisor_of(self.own[-1].extent))
        )
        row, turns = power_above(-(-extent_of(self.own[-1]) // width)), self._turns(width)
        sides = [(max(SECTOR // self.bytes, 8), THREADS)] if self.term.chained else COLUMN_TEAMS
        for side, threads in (each for each in sides if each[1] == THREADS or self.length >= THREADS):
            lanes = min(threads // min(side, row if side < THREADS else side), power_above(-(-self.length // 4)))
            teams = max(min(threads // lanes, power_above(-(-self.outputs // width))), WARP // lanes)
            yield _Shape(lanes, teams, turns, width=width, strided=True)

    def near(self, shape: _Shape) -> Iterator[_Shape]:
        for lanes in (1 << n for n in range(MOST_THREADS.bit_length()) if 1 << n < 2 * self.length):
            yield replace(
                shape, lanes=lanes, teams=max(min(THREADS // lanes, power_above(self.outputs)), WARP // lanes, 1)
            )
        options = ({max(n // 2, 1), n, 2 * n} for n in (shape.lanes, shape.teams, shape.turns))
        for lanes, teams, turns in itertools.product(*options):
            busy = lanes * shape.run < 2 * self.length and teams < 2 * self.outputs
            if busy and WARP <= lanes * teams <= MOST_THREADS:
                yield replace(shape, lanes=lanes, teams=teams, turns=turns)
                yield replace(shape, lanes=lanes, teams=teams, turns=turns, run=max(shape.run // 2, 1))

    def proposals(self, shape: _Shape) -> Iterator[Proposal]:
        tile, left = {}, shape.teams
        for axis in reversed(self.own):
            unit = shape.width if axis is self.own[-1] else 1
            tile[axis] = unit * (left if axis is self.own[0] else _even_share(-(-extent_of(axis) // unit), left))
            left //= tile[axis] // unit
        span = shape.lanes * shape.run * shape.turns
        for cut in [dict.fromkeys(self.shared, span)] if self.term.chained else self._cuts(tile):
            own = {axis: shape.width if axis is self.own[-1] else 1 for axis in self.own}
            team = {"sizes": tuple((own | cut)[axis] for axis in self.term.axes), "lanes": shape.lanes}
            team |= {"strided": shape.strided, "run": shape.run, "turns": shape.turns}
            block = {
                "sizes": tuple((tile | cut)[axis] for axis in self.term.axes),
                "threads": shape.lanes * shape.teams,
            }
            yield block, Aim("team", inside=tuple(team.items()))

    def _cuts(self, tile: dict[Axis, int]) -> Iterator[dict[Axis, int]]:
        """Blocks may share the shared axes too, if the reductions that each then repeats are short."""
        whole = dict.fromkeys(self.shared, WHOLE)
        yield whole
        if (
            self.shared
            and self.reduced
            and not any(is_unbounded(axis.extent) for axes in self.reduced for axis in axes)
        ):
            length = power_above(max(SHORTEST_CUT // math.prod(tile.values()), 8 * sum(map(trips, self.reduced))))
            for axis in reversed(self.shared):
                if is_unbounded(axis.extent) or extent_of(axis) > length:
                    yield whole | dict.fromkeys(self.shared[: self.shared.index(axis)], 1) | {axis: length}
                    return
                length //= extent_of(axis)


def _even_share(count: int, most: int) -> int:
    """The largest power of two up to `most` whose multiples cover `count` with little to spare."""
    share = min(power_above(count), most)
    while -count % share * 3 > count:
        share //= 2
    return share
