"""The cost of tiles that threads compute element by element."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache

from rise.backend.check import Frame
from rise.hardware.targets import LINE, Target
from rise.ir import sizes
from rise.ir.accesses import address, memory_of, space_of
from rise.ir.build import at_axes
from rise.ir.indexed import THREADS, WARP, Gen, Read
from rise.ir.lowered import MapAt, Spread, Vector
from rise.ir.sizes import Axis
from rise.ir.terms import Term
from rise.ir.types import scalar_of, shape_of
from rise.strategies.footprints import Formula, all_reads, bytes_touched, formula_of, touched
from rise.strategies.usage import MEMORY_LATENCY, Usage

DEPENDENT_ISSUE = 4
LOADS_IN_FLIGHT = 8
INDEX_WORK, SHUFFLE_WORK = 6, 40

# For each axis, from the last: how many lanes of a warp lie along it, and how far apart.
Lanes = list[tuple[Axis, int, int]]


def arithmetic(formula: Formula, target: Target, lanes: int = 1) -> tuple[float, float]:
    """One thread's instructions, and its waits for memory, if `lanes` threads share each outer loop."""
    work = formula.operations + formula.f64_operations * (target.lanes / target.f64_lanes - 1) + 2 * len(formula.reads)
    waits = float(any(space_of(read.array) == "global" for read in formula.reads))
    for axes, inner in formula.loops:
        steps = -(-math.prod(sizes.typical(axis.extent) for axis in axes) // lanes)
        inner_work, inner_waits = arithmetic(inner, target)
        work += steps * (inner_work + 1) + SHUFFLE_WORK * (lanes > 1)
        waits += -(-steps // LOADS_IN_FLIGHT) * inner_waits
    return work, waits


def elements(term: Gen | Vector | Spread, frame: Frame) -> Usage:
    """Without memory traffic, which depends on the neighbours: see `tiles_in_memory`."""
    count, target = math.prod(frame.shape(term.axes)), frame.target
    work, waits = arithmetic(formula_of(term.body), target, frame.threads)
    runs = 1 if isinstance(term, Vector) else count
    work = count * work + runs * INDEX_WORK
    return Usage(work * DEPENDENT_ISSUE + runs * waits * MEMORY_LATENCY, issue=work * frame.threads / target.lanes)


def register_tile(term: Gen, frame: Frame) -> Usage:
    """One thread's step of a fold, in which each operand is loaded once for the whole tile."""
    axes, step = formula_of(term.body).loops[-1]
    slots, steps, target = math.prod(frame.shape(term.axes)), math.prod(frame.shape(axes)), frame.target
    near = far = 0
    for read in step.reads:
        count = math.prod(frame.size(axis) for axis in term.axes if axis in read.free)
        memory = memory_of(read.array)
        if memory and memory.space == "shared":
            near += count * (3 if memory.swizzle else 1)
        else:
            far += count
    operations = max(step.operations - 1, 1) + step.f64_operations / 2 * (target.lanes / target.f64_lanes - 1)
    work = steps * (slots * operations + near + 2 * far)
    words = -(-scalar_of(term.type).bytes // 4)
    return Usage(
        span=work * 1.5 + bool(far) * steps * MEMORY_LATENCY / 2,
        issue=work / target.lanes,
        local=steps * (2 * near + 10 * far) / WARP,
        l2_bytes=steps * far,
        registers=(slots + 2 * math.isqrt(slots)) * words,
    )


def tiles_in_memory(term: MapAt, frame: Frame, unit: Usage) -> Usage:
    """A block's tile, written by its threads or warps, with the traffic that they cause together."""
    shape, body = term.sizes or (), term.body
    assert isinstance(body, Gen | Vector | Spread)
    counts = [whole // size for whole, size in zip(frame.shape(term.axes), shape, strict=True)]
    tiles, units, formula = math.prod(counts), frame.threads // THREADS[term.level], formula_of(body.body)
    # Turns without loops in them are unrolled, and overlap.
    total = unit.times(tiles, 1 + (-(-tiles // units) - 1) / (1 if formula.loops else LOADS_IN_FLIGHT / 2))
    writes = [read for variable in frame.sink if (read := written(variable, term.axes))]
    tile, moved = dict(frame.tile), dict[Term, int]()
    for read in (*all_reads(formula), *writes):
        if space_of(read.array) == "global":
            moved[read.array] = max(moved.get(read.array, 0), bytes_touched(read, tile))
    if isinstance(body, Spread):
        lines = tiles * _lines(formula, None, 1)
    else:
        lanes, run = _lanes(term.axes, counts, shape), shape[-1] if isinstance(body, Vector) else 1
        each = _lines(formula, lanes, run) + sum(_request(write, lanes, run) for write in writes)
        lines = tiles * math.prod(shape) / WARP * each
    traffic = sum(moved.values())
    return total._replace(local=total.local + lines, l2_bytes=traffic, incoming_bytes=traffic).no_faster_than_pipes()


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
    return lines / run if run > 1 and is_one_access(read, lanes[0][0], run) else lines


def _lines(formula: Formula, lanes: Lanes | None, run: int) -> float:
    """Without `lanes`, they lie along each outer loop."""
    total = sum(_request(r, lanes or [], run) if space_of(r.array) == "global" else 1 for r in formula.reads)
    for axes, inner in formula.loops:
        extents = [max(sizes.typical(axis.extent), 1) for axis in axes]
        if lanes is None:
            total += -(-math.prod(extents) // WARP) * _lines(inner, _lanes(axes, extents, [1] * len(axes)), 1)
        else:
            total += math.prod(extents) * _lines(inner, lanes, 1)
    return total
