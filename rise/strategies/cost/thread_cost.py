"""The cost of tiles that threads compute element by element."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

from rise.backend.check.frame import Frame
from rise.backend.emit.register_tiles import run_in_tile, steps_at_once
from rise.backend.layout.shared_tiles import CHUNK
from rise.hardware.targets import LINE, SECTOR, Target
from rise.ir import sizes
from rise.ir.analysis.accesses import address, memory_of, reads_in, space_of, typical_step
from rise.ir.analysis.nests import steady_parts
from rise.ir.analysis.stencils import is_windowed
from rise.ir.build import at_axes
from rise.ir.calls import Call
from rise.ir.indexed import THREADS, WARP, Gen, Read, Red
from rise.ir.lowered import MapAt, Vector
from rise.ir.sizes import Axis
from rise.ir.terms import Idx, Term
from rise.ir.types import scalar_of, shape_of
from rise.strategies.cost.formula_cost import Formula, all_reads, bytes_touched, formula_of, loads_of, touched
from rise.strategies.cost.usage import MEMORY_LATENCY, Usage

DEPENDENT_ISSUE = 4
LOADS_IN_FLIGHT = 8
# Instructions to find a run of elements, for a read with its address, and for a step of a loop that nvcc unrolls.
INDEX_WORK, READ_WORK, STEP_WORK = 6, 2, 0.25
# An estimate: the share of an array that each further tap of a window fetches again.
TAP_MISSES = 0.2

# For each axis, from the last: how many lanes of a warp lie along it, and how far apart.
Lanes = list[tuple[Axis, int, int]]


def arithmetic(formula: Formula, target: Target) -> tuple[float, float]:
    """One thread's instructions, and its waits for memory."""
    work = formula.instructions(target) + READ_WORK * len(loads_of(formula.reads))
    waits = float(any(space_of(read.array) == "global" for read in formula.reads))
    for axes, inner in formula.loops:
        steps = sizes.trips(axes)
        inner_work, inner_waits = arithmetic(inner, target)
        work += steps * (inner_work + STEP_WORK)
        waits += -(-steps // LOADS_IN_FLIGHT) * inner_waits
    return work, waits


def elements(term: Gen | Vector, frame: Frame) -> Usage:
    """Without memory traffic, which depends on the neighbours: see `tiles_in_memory`."""
    count, target = math.prod(frame.shape(term.axes)), frame.target
    work, waits = arithmetic(formula_of(term.body), target)
    runs = 1 if isinstance(term, Vector) else count
    work = count * work + runs * INDEX_WORK
    if isinstance(term, Vector):
        # What the elements of a run have in common is computed once.
        own, _ = arithmetic(formula_of(term.body, done=_common(term)), target)
        work -= (count - 1) * (arithmetic(formula_of(term.body), target)[0] - own)
        loads = loads_of(formula_of(term.body).reads)
        work -= count * sum(_saved_in_a_run(read, term.axes[-1], frame) for read in loads)
    return Usage(work * DEPENDENT_ISSUE + runs * waits * MEMORY_LATENCY, issue=work * frame.threads / target.lanes)


def _saved_in_a_run(read: Read, along: Axis, frame: Frame) -> float:
    """Of the instructions for each element. Neighbours share an address, and if they are aligned, a load."""
    if along not in read.free or not all(isinstance(index, Idx) for index in read.indices):
        return 0
    width = min(frame.size(along), CHUNK // scalar_of(read.type).bytes)
    is_wide = space_of(read.array) == "global" and is_one_access(read, along, width)
    return READ_WORK - (1 / width if is_wide else 1)


@lru_cache(maxsize=64)
def _common(run: Vector) -> tuple[Term, ...]:
    return tuple(steady_parts(run.body, run.axes[-1:]))


def register_tile(term: Gen, frame: Frame) -> Usage:
    """One thread's step of a fold, in which each operand is loaded once for the whole tile."""
    axes, step = formula_of(term.body).loops[-1]
    slots, steps, target = math.prod(frame.shape(term.axes)), math.prod(frame.shape(axes)), frame.target
    assert isinstance(term.body, Red)
    (depth, together), loads, cycles, far, held = steps_at_once(term.body, frame), 0.0, 0.0, 0, 0
    for read in step.reads:
        count = math.prod(frame.size(axis) for axis in term.axes if axis in read.free)
        if space_of(read.array) == "shared":
            last = next(axis for axis in (*term.axes, *axes) if read.indices[-1] is Idx(axis))
            run = math.gcd(run_in_tile(read), together if last is depth else frame.size(last))
            size = run * scalar_of(read.type).bytes
            # Lanes that share an operand halve the cycles of a wide load.
            loads, cycles = loads + count / run, cycles + count / run * max(size / 6, 1)
            held += count * (together if last is depth else 1) * -(-scalar_of(read.type).bytes // 4)
        else:
            far += count
    # A primitive may take the total itself.
    operations = max(step.instructions(target) - isinstance(term.body.body, Call), 1)
    work = steps * (slots * operations + loads + 2 * far + 2)
    return Usage(
        span=work * 1.5 + bool(far) * steps * MEMORY_LATENCY / 2,
        issue=work / target.lanes,
        local=steps * (cycles + 10 * far) / WARP,
        l2_bytes=steps * far,
        registers=(slots + far) * -(-scalar_of(term.type).bytes // 4) + held * 2 // 3,
    )


def tiles_in_memory(term: MapAt, frame: Frame, unit: Usage) -> Usage:
    """A block's tile, written by its threads, with the traffic that they cause together."""
    shape, body = term.sizes or (), term.body
    assert isinstance(body, Gen | Vector)
    counts = [whole // size for whole, size in zip(frame.shape(term.axes), shape, strict=True)]
    tiles, units, formula = math.prod(counts), frame.threads // THREADS[term.level], formula_of(body.body)
    # Turns without loops in them are unrolled, and overlap.
    total = unit.times(tiles, 1 + (-(-tiles // units) - 1) / (1 if formula.loops else LOADS_IN_FLIGHT / 2))
    writes = [read for variable in frame.sink if (read := written(variable, term.axes))]
    tile, moved = frame.ranges(), dict[Term, int]()
    for read in (*all_reads(formula), *writes):
        if space_of(read.array) == "global":
            moved[read.array] = max(moved.get(read.array, 0), bytes_touched(read, tile))
    lanes, run = _lanes(term.axes, counts, shape), shape[-1] if isinstance(body, Vector) else 1
    each = _lines(formula, lanes, run) + sum(_request(write, lanes, run) for write in writes)
    lines = tiles * math.prod(shape) / WARP * each
    traffic = sum(moved.values())
    # Warps that each take part of a sector count on the caches to keep it for the others.
    crosswise = [x for x in formula.reads if space_of(x.array) == "global" and lanes and _is_crosswise(x, lanes[0][0])]
    asked = (tiles * math.prod(shape) / WARP * touched(read, lanes, SECTOR) * SECTOR for read in crosswise)
    again: float = sum(max(size - bytes_touched(read, tile), 0) for read, size in zip(crosswise, asked, strict=True))
    # So do reads of an array's neighbouring elements.
    again += sum(TAP_MISSES * (taps - 1) * moved.get(array, 0) for array, taps in _taps(body, frame.counters).items())
    total = total._replace(local=total.local + lines, l2_bytes=traffic, incoming_bytes=traffic, reread_bytes=again)
    return total.no_faster_than_pipes()


@lru_cache(maxsize=64)
def _taps(tile: Gen | Vector, counters: frozenset[Axis]) -> dict[Term, int]:
    """How many times each element is read, of the arrays that are read through windows."""
    reads, outer = defaultdict(list), counters.union(tile.axes)
    for read in reads_in(tile.body, "global"):
        reads[read.array].append((read, tile.axes))
    return {
        array: sum(sizes.trips(x for x in read.free - outer if isinstance(x, Axis)) for read, _ in own)
        for array, own in reads.items()
        if is_windowed(own)
    }


def _is_crosswise(read: Read, along: Axis) -> bool:
    return typical_step(read, along) * scalar_of(read.type).bytes >= SECTOR and address(read) is not None


@lru_cache(maxsize=256)
def written(variable: Term, axes: tuple[Axis, ...]) -> Read | None:
    """The place in a global array that a point of `axes` writes, as a read of it."""
    lies_over = shape_of(variable.type) == tuple(axis.extent for axis in axes)
    return Read(variable, at_axes(axes)) if lies_over and space_of(variable) == "global" else None


@lru_cache(maxsize=1024)
def is_one_access(read: Read, along: Axis, run: int) -> bool:
    at, memory = address(read), memory_of(read.array)
    if at is None or memory is None or along not in read.free:
        return along not in read.free
    aligned = sizes.divisor_of(sizes.substitute(at, {along: 0})) % run == 0 and memory.alignment == 16
    return aligned and sizes.coefficient_of(at, along) == 1


def _lanes(axes: Sequence[Axis], counts: Sequence[int], shape: Sequence[int]) -> Lanes:
    lanes, left = [], WARP
    for axis, count, size in reversed(list(zip(axes, counts, shape, strict=True))):
        lanes.append((axis, min(count, left), size))
        left = -(-left // count)
    return lanes


def _request(read: Read, lanes: Lanes, run: int) -> float:
    """The cache lines that a warp touches for each element of a lane's run."""
    lines = touched(read, lanes, LINE)
    width = min(run, CHUNK // scalar_of(read.type).bytes)
    return lines / width if width > 1 and is_one_access(read, lanes[0][0], width) else lines


def _lines(formula: Formula, lanes: Lanes, run: int) -> float:
    total = sum(_request(read, lanes, run) if space_of(read.array) == "global" else 1 for read in formula.reads)
    return total + sum(max(sizes.trips(axes), 1) * _lines(inner, lanes, 1) for axes, inner in formula.loops)
