"""The cost of a block's teams."""

from __future__ import annotations

import math
from collections.abc import Sequence

from rise.backend.check.demands import lanes_axes, team_width
from rise.backend.check.frame import Frame
from rise.hardware.targets import LINE
from rise.ir import sizes
from rise.ir.analysis.accesses import space_of, typical_step
from rise.ir.analysis.nests import reductions_once, scan_in, steady_parts
from rise.ir.analysis.operators import commutes
from rise.ir.errors import ScheduleError
from rise.ir.indexed import WARP, Bind, Read, Red
from rise.ir.lowered import Spread, Sweep
from rise.ir.sizes import Axis
from rise.ir.terms import Op, Term, free_in
from rise.ir.types import element_words, scalar_of
from rise.rules.schedule.folding import LONGEST_FOLD
from rise.strategies.cost.formula_cost import all_reads, bytes_touched, formula_of, loads_of, touched
from rise.strategies.cost.thread_cost import INDEX_WORK, READ_WORK, arithmetic, written
from rise.strategies.cost.usage import BARRIER, MEMORY_LATENCY, Usage
from rise.strategies.tiles.team_shapes import team_loops

# Cycles between a lane's instructions, whose neighbours in a run seldom wait for each other; and for a shuffle.
LANE_ISSUE, SHUFFLE = 2, 25
# Instructions for a batch of turns, besides those for its addresses.
BATCH_WORK = 5


def teams(binds: Sequence[Bind], last: Spread | Sweep, frame: Frame) -> Usage:
    """Of the whole block. `binds` are the rows that it keeps."""
    tiles = [*(bind.value for bind in binds if isinstance(bind.value, Spread)), last]
    block, total = _Block(last, frame), Usage()
    loops = list(dict.fromkeys(loop for tile in tiles for loop in team_loops(tile)))
    for axes, formula in loops:
        total = total.then(block.loop(axes, formula, (axes, formula) == loops[-1]))
    if scan := scan_in(last.body):
        total = total.then(block.scan(scan))
    for reduction in dict.fromkeys(x for tile in tiles for x in reductions_once(tile.body, lanes_axes(tile))):
        total = total.then(block.meeting(reduction))
    # The rows that are stored by the end of each line, and still needed after it.
    live = [[x for bind in binds[:n] for x in bind.variables if x in free_in(tiles[n:])] for n in range(len(tiles))]
    row = block.turns(lanes_axes(tiles[0])) * block.length
    held = row * max((sum(element_words(variable.type) for variable in variables) for variables in live), default=0)
    unique = sum(max(sizes) for sizes in block.moved.values())
    again = sum(sum(sizes) - max(sizes) for sizes in block.moved.values())
    steady = {part for axes, formula in loops if axes for part in steady_parts(formula, axes)}
    held += block.width * sum(element_words(part.type) for part in steady if isinstance(part, Read | Op))
    # Loads that are only under way add none: ptxas starts them later instead.
    registers = held + total.registers
    usage = total._replace(
        l2_bytes=unique + again, incoming_bytes=unique + again, reread_bytes=again, registers=registers
    )
    return usage.no_faster_than_pipes()


class _Block:
    def __init__(self, tile: Spread | Sweep, frame: Frame) -> None:
        assert frame.team is not None
        self.tile, self.frame, self.team, self.width = tile, frame, frame.team, team_width(tile, frame)
        self.length = self.team.run * self.width
        self.own = [axis for axis in tile.axes if axis not in lanes_axes(tile)]
        self.moved: dict[Term, list[int]] = {}
        """For each array, the bytes that each loop takes of it."""

    def turns(self, axes: tuple[Axis, ...]) -> int:
        return max(sizes.typical(self.team.turns_over(math.prod(self.frame.shape(axes)))), 1)

    def _of_lanes(self, work: float, waits: float = 0, shuffles: float = 0) -> Usage:
        """Each lane runs so many instructions, and waits so many cycles."""
        warps = self.frame.threads / WARP
        return Usage(
            work * LANE_ISSUE + waits, issue=work * self.frame.threads / self.frame.target.lanes, local=shuffles * warps
        )

    def loop(self, axes: tuple[Axis, ...], body: Term, writes: bool) -> Usage:
        done = (*steady_parts(body, axes), *filter(None, [scan_in(body)]))
        formula, turns = formula_of(body, done=done if axes else tuple(reductions_once(body))), self.turns(axes)
        if turns * self.team.run > LONGEST_FOLD:
            raise ScheduleError("map_teams: a lane's loop is too long")
        work, waits = arithmetic(formula, self.frame.target)
        accesses = [read for read in all_reads(formula) if space_of(read.array) == "global"]
        results = [x for variable in self.frame.sink if writes and (x := written(variable, self.tile.axes))]
        accesses, stores = accesses + results, sum(self._accesses(result, axes) for result in results)
        batches = -(-turns // self.team.turns)
        tile, moved = self.frame._replace(tile=self.frame.block_tile).ranges(), dict[Term, int]()
        for read in accesses:
            moved[read.array] = max(moved.get(read.array, 0), bytes_touched(read, tile))
        for array, size in moved.items():
            self.moved.setdefault(array, []).append(size)
        saved = sum(READ_WORK - self._accesses(read, axes) / self.length for read in loads_of(formula.reads))
        if self.width > 1 and axes:
            own_work, _ = arithmetic(
                formula_of(body, done=(*done, *steady_parts(body, self.own[-1:]))), self.frame.target
            )
            saved = max(saved, (work - own_work) * (1 - 1 / self.width))
        usage = self._of_lanes(
            turns * (self.length * (work - saved) + stores) + batches * (BATCH_WORK + 3 * len(moved)),
            MEMORY_LATENCY * (batches * min(waits, 1) + turns * self.length * max(waits - 1, 0)),
        )
        lines = turns * sum(self._lines(read, axes) for read in accesses) * self.frame.threads / WARP
        return usage._replace(local=lines)

    def _words(self, read: Read) -> int:
        return -(-self.length * scalar_of(read.type).bytes // 4)

    def _lines(self, read: Read, axes: tuple[Axis, ...]) -> float:
        """The cache lines that a warp's accesses touch in a turn."""
        group = self.team.group
        lanes = [(axis, group, self.team.run) for axis in axes[-1:]] + [
            (x, WARP // group, self.width) for x in self.own[-1:]
        ]
        return touched(read, lanes, LINE) * self._accesses(read, axes)

    def _accesses(self, read: Read, axes: tuple[Axis, ...]) -> int:
        """The instructions that move a lane's run."""
        ends = [*axes[-1:], *self.own[-1:]]
        step = typical_step(read, ends[-1] if self.width > 1 else ends[0]) if ends else 0
        return self.length if step > 1 else -(-self._words(read) // 4)

    def meeting(self, reduction: Red) -> Usage:
        """Lanes meet once, or at each turn if their order matters."""
        levels = (self.team.group.bit_length() - 1) * (1 if commutes(reduction.op) else self.turns(reduction.axes))
        return self._combining(reduction, levels, self.team.groups - 1)

    def scan(self, scan: Red) -> Usage:
        turns = self.turns(lanes_axes(self.tile))
        batches, levels = -(-turns // self.team.turns), self.team.group.bit_length() + 1
        usage = self._combining(
            scan, turns * levels * (self.team.group > 1), batches * self.team.groups, turns * self.team.run * 3
        )
        chain = self.team.teams * self.width * WARP / self.frame.threads
        waits = MEMORY_LATENCY * (1 + 2 * math.ceil(chain)) * self.frame.chained
        # Each level of shuffles chooses whether to combine, and each turn finds its own points.
        choices = levels * element_words(scan.type) * (self.team.group > 1)
        usage = usage.then(self._of_lanes(turns * (choices + INDEX_WORK)))
        held = min(turns, self.team.turns) * self.length * element_words(scan.type)
        return usage._replace(span=usage.span + waits, registers=held + usage.registers)

    def _combining(self, reduction: Red, shuffles: int, through_shared: int, more: int = 0) -> Usage:
        size, (work, _) = element_words(reduction.type), arithmetic(formula_of(reduction.op.body), self.frame.target)
        moves = self.width * (shuffles + through_shared) * size
        waits = SHUFFLE * min(shuffles, 10) + BARRIER * bool(through_shared)
        usage = self._of_lanes(moves + self.width * (shuffles + through_shared + more) * work, waits, moves)
        return usage._replace(registers=self.width * size * (self.width > 1))
