"""The cost model: what each low-level pattern takes, in cycles, given what its parts take."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from rise.backend.check import PRODUCER_THREADS, Frame, axes_of, own_shared_bytes, sharers, usable_shared_bytes
from rise.backend.launches import consumer_registers
from rise.backend.mma import Tiling
from rise.backend.units import tile_counts
from rise.hardware.declarations import BoxCopy, Descriptor
from rise.hardware.targets import Target
from rise.ir import sizes
from rise.ir.accesses import reads_in, space_of
from rise.ir.build import at_axes
from rise.ir.errors import ScheduleError
from rise.ir.indexed import THREADS, Gen, Read, Store
from rise.ir.lowered import (
    AsFragment,
    AsMatrix,
    Copy,
    FoldTiles,
    MapAt,
    MapBlocks,
    MapFragment,
    Mma,
    Pipeline,
    Spread,
    Vector,
)
from rise.ir.sizes import Axis
from rise.ir.terms import Term
from rise.ir.types import leaf_types, scalar_of, shape_of
from rise.strategies.footprints import LINE, Formula, all_reads, bytes_touched, formula_of, touched

# Cycles.
LAUNCH = 3300
BLOCK_START = 250
MEMORY_LATENCY = 700
BARRIER = 40
DEPENDENT_ISSUE = 4
STEP_OVERHEAD = 24
# One multiprocessor.
SHARED_BYTES_PER_CYCLE = 128
L2_BYTES_PER_CYCLE = 56
LOADS_IN_FLIGHT = 8
MOST_BLOCKS = 32
BASE_REGISTERS = 32
# An intermediate array that a schedule adds may be no larger than this.
LARGEST_SCRATCH = 8 << 30


class Usage(NamedTuple):
    """What one unit takes to run a term. `tensor`, `issue` and `local` are cycles of its multiprocessor's pipes."""

    span: float = 0
    """From start to end, with the multiprocessor to itself."""
    tensor: float = 0
    issue: float = 0
    local: float = 0
    """The L1 cache and shared memory."""
    l2_bytes: float = 0
    incoming_bytes: float = 0
    """Unlike `l2_bytes`, this counts what other blocks of the cluster fetch for it."""
    startup: float = 0
    """Cycles that a block pays once, however many tiles it takes."""
    shared_bytes: int = 0
    registers: int = 0

    @property
    def busy(self) -> float:
        return max(self.tensor, self.issue, self.local, self.incoming_bytes / L2_BYTES_PER_CYCLE)

    @property
    def score(self) -> float:
        """For choosing within a block: besides the span, what it takes from the blocks that run beside it."""
        return self.span + (self.startup + self.busy) / 4 + (self.issue + self.local) / 16

    def then(self, other: Usage) -> Usage:
        return Usage(*(a + b for a, b in zip(self, other, strict=True)))  # type: ignore[arg-type]

    def times(self, work: float, rounds: float | None = None) -> Usage:
        """`work` runs of it, in `rounds` that follow each other."""
        scaled = Usage(0, *(part * work for part in self[1:6]), *self[6:])  # type: ignore[arg-type]
        return scaled._replace(span=max(self.span * (work if rounds is None else rounds), scaled.busy))


def milliseconds(usage: Usage, target: Target) -> float:
    return usage.span / target.clock_ghz / 1e6


def usage_of(term: Term, frame: Frame, parts: Sequence[Usage]) -> Usage:
    """`parts` has the usage of each child that is a schedule. Refuses a term that overflows a multiprocessor."""
    total = Usage(shared_bytes=own_shared_bytes(term, frame))
    for part in parts:
        total = total.then(part)
    match term:
        case MapBlocks():
            return _launch(term, frame, total)
        case MapAt():
            return _units(term, frame, total)
        case Pipeline():
            return _pipeline(term, frame, total)
        case FoldTiles():
            return total.times(_steps(term))
        case Store(binds) if frame.level == "grid":
            if any(_bytes(bind.type) > LARGEST_SCRATCH for bind in binds):
                raise ScheduleError("store: the intermediate array is too large")
        case Store(binds):
            # Copies overlap each other, and in a pipeline the body too: `startup` carries their span up to it.
            copies = [part.span for bind, part in zip(binds, parts, strict=False) if isinstance(bind.value, Copy)]
            waits = sum(copies) - MEMORY_LATENCY * len(copies)
            span = total.span - sum(copies) + 2 * BARRIER * (frame.ahead != "producer")
            return total._replace(span=span, startup=waits + MEMORY_LATENCY * bool(copies))
        case Mma():
            return _mma(term, frame, total)
        case AsFragment():
            return _operand(term, frame)
        case Copy():
            return _copy(term, frame)
        case MapFragment(axes, _, body):
            return total.then(_epilogue(frame, axes, formula_of(body)))
        case AsMatrix():
            return total.then(_write(term, frame))
        case Gen(fragment=True):
            return _register_tile(term, frame)
        case Gen() | Vector() | Spread():
            return _elements(term, frame)
    return total


def usage_in_full(term: Term, frame: Frame) -> Usage:
    from rise.backend.check import frames

    inner = zip(term.children, frames(term, frame), strict=True)
    return usage_of(term, frame, [usage_in_full(child, place) for child, place in inner if place])


def _bytes(type_: object) -> int:
    leaves = leaf_types(type_)  # type: ignore[arg-type]
    return sum(sizes.typical(sizes.product(shape_of(leaf))) * scalar_of(leaf).bytes for leaf in leaves)


def _steps(term: FoldTiles) -> int:
    return math.prod(
        -(-sizes.typical(axis.extent) // size) for axis, size in zip(term.axes, term.sizes or (), strict=True)
    )


def _launch(term: MapBlocks, frame: Frame, block: Usage) -> Usage:
    target, threads = frame.target, term.threads or 0
    producer = block.startup > 0
    registers, together = BASE_REGISTERS + block.registers, math.prod(term.cluster or ())
    if registers > (
        consumer_registers(target, threads, term.resident or 0) if producer else min(255, target.registers // threads)
    ):
        raise ScheduleError("map_blocks: its threads need too many registers")
    if block.shared_bytes > usable_shared_bytes(target, term.resident or 1):
        raise ScheduleError("map_blocks: needs too much shared memory")
    fitting = next(n for n in range(MOST_BLOCKS, 0, -1) if block.shared_bytes <= usable_shared_bytes(target, n))
    threads += PRODUCER_THREADS * producer
    at_once = term.resident or max(
        1, min(fitting, target.resident_threads // threads, target.registers // (threads * registers))
    )
    tiles = math.prod(map(sizes.typical, tile_counts(term))) * together
    each = -(-tiles // target.multiprocessors)
    start = BLOCK_START + block.startup
    waves = -(-each // at_once)
    alone = waves * block.span + (start if term.resident else waves * start)
    # Blocks that share a multiprocessor hide each other's waits, but never wholly.
    cycles = max(alone, each * block.busy + start) + 0.1 * min(alone, each * block.busy) * (at_once > 1)
    traffic = _bytes(term.type) + sum(min(bytes_touched(read, {}), _bytes(read.array.type)) for read in _sources(term))
    memory = traffic / target.memory_bytes_per_cycle * (traffic > target.l2_bytes / 2)
    l2 = tiles * block.l2_bytes / target.l2_bytes_per_cycle
    limits = (cycles, l2, memory)
    # Limits that are near each other interfere, which a high norm stands for.
    return Usage(LAUNCH + sum(limit**6 for limit in limits) ** (1 / 6), tensor=block.tensor)


def _sources(term: MapBlocks) -> list[Read]:
    """One read of each global array."""
    return list({read.array: read for read in reads_in(term, "global")}.values())


def _pipeline(term: Pipeline, frame: Frame, step: Usage) -> Usage:
    stages, steps = term.stages or 0, _steps(term)
    if term.producer:
        # A stage is refilled only once the step after it has begun.
        span = max(step.span, step.busy, (step.startup + step.span) / (stages - 1)) + STEP_OVERHEAD
        total = step._replace(span=span).times(steps)
    else:
        span = max(step.span + step.issue / 2, step.busy, step.startup / (stages - 1)) + BARRIER
        total = step._replace(span=span, startup=0).times(steps)
        total = total._replace(span=total.span + step.startup)
    return total._replace(shared_bytes=step.shared_bytes * stages)


def _units(term: MapAt, frame: Frame, unit: Usage) -> Usage:
    shape, body = term.sizes or (), term.body
    counts = [whole // size for whole, size in zip(frame.shape(term.axes), shape, strict=True)]
    tiles, units = math.prod(counts), frame.threads // THREADS[term.level]
    if not frame.sink:
        return unit.times(tiles, 1)
    assert isinstance(body, Gen | Vector | Spread)
    # Lanes that have no element still take their turn.
    total = unit.times(
        tiles, 1 + (-(-tiles // units) - 1) / (1 if formula_of(body.body).loops else LOADS_IN_FLIGHT / 2)
    )
    tile, lanes = dict(frame.tile), _lanes(term.axes, counts, shape)
    writes = [Read(v, at_axes(term.axes)) for v in frame.sink if space_of(v) == "global" and _lies_over(v, term.axes)]
    reads = [read for read in all_reads(formula_of(body.body)) if space_of(read.array) == "global"]
    moved = sum(max(bytes_touched(r, tile) for r in reads if r.array is array) for array in {r.array for r in reads})
    moved += sum(bytes_touched(write, tile) for write in writes)
    if isinstance(body, Spread):
        lines = tiles * _lines(formula_of(body.body), None, 1)
    else:
        run = shape[-1] if isinstance(body, Vector) else 1
        requests = tiles * math.prod(shape) / 32
        lines = requests * (_lines(formula_of(body.body), lanes, run) + sum(_request(w, lanes, run) for w in writes))
    total = total._replace(local=total.local + lines, l2_bytes=moved, incoming_bytes=moved)
    return total._replace(span=max(total.span, total.busy))


def _lies_over(variable: Term, axes: Sequence[Axis]) -> bool:
    return shape_of(variable.type) == tuple(axis.extent for axis in axes)


Lanes = list[tuple[Axis, int, int]]


def _lanes(axes: Sequence[Axis], counts: Sequence[int], shape: Sequence[int]) -> Lanes:
    """How far, and in what steps, the 32 lanes of a warp go along each axis, from the last."""
    lanes, left = [], 32
    for axis, count, size in reversed(list(zip(axes, counts, shape, strict=True))):
        lanes.append((axis, min(count, left), size))
        left = -(-left // count)
    return lanes


def _request(read: Read, lanes: Lanes, run: int) -> float:
    """The cache lines that a warp touches for each element of a lane's run."""
    lines = touched(read, lanes, LINE)
    return lines / run if run > 1 and _is_vector(read, lanes[0][0], run) else lines


def _is_vector(read: Read, along: Axis, run: int) -> bool:
    from rise.ir.accesses import address, memory_of

    at, memory = address(read), memory_of(read.array)
    if at is None or memory is None or along not in read.free:
        return along not in read.free
    rest = sizes.substitute(at, {along: 0})
    return sizes.coefficient_of(at, along) == 1 and sizes.divisor_of(rest) % run == 0 and memory.alignment == 16


def _lines(formula: Formula, lanes: Lanes | None, run: int) -> float:
    """Without `lanes`, they lie along each outer loop."""
    total = sum(_request(r, lanes or [], run) if space_of(r.array) == "global" else 1 for r in formula.reads)
    for axes, inner in formula.loops:
        extents = [max(sizes.typical(axis.extent), 1) for axis in axes]
        steps = math.prod(extents)
        if lanes is None:
            total += -(-steps // 32) * _lines(inner, _lanes(axes, extents, [1] * len(axes)), 1)
        else:
            total += steps * _lines(inner, lanes, 1)
    return total


def _arithmetic(formula: Formula, target: Target, lanes: int = 1) -> tuple[float, float]:
    """One thread's instructions, and its waits for memory, if `lanes` threads share each outer loop."""
    work = formula.operations + formula.f64_operations * (target.lanes / target.f64_lanes - 1) + 2 * len(formula.reads)
    waits = float(any(space_of(read.array) == "global" for read in formula.reads))
    for axes, inner in formula.loops:
        steps = -(-math.prod(sizes.typical(axis.extent) for axis in axes) // lanes)
        inner_work, inner_waits = _arithmetic(inner, target)
        work += steps * (inner_work + 1) + (lanes > 1) * 40
        waits += -(-steps // LOADS_IN_FLIGHT) * inner_waits
    return work, waits


def _elements(term: Gen | Vector | Spread, frame: Frame) -> Usage:
    count, target = math.prod(frame.shape(term.axes)), frame.target
    work, waits = _arithmetic(formula_of(term.body), target, frame.threads)
    work = count * work + (6 if isinstance(term, Vector) else 6 * count)
    waits *= 1 if isinstance(term, Vector) else count
    return Usage(span=work * DEPENDENT_ISSUE + waits * MEMORY_LATENCY, issue=work * frame.threads / target.lanes)


def _register_tile(term: Gen, frame: Frame) -> Usage:
    ((axes, step),) = formula_of(term.body).loops
    slots, steps, target = math.prod(frame.shape(term.axes)), math.prod(frame.shape(axes)), frame.target
    loads = [math.prod(frame.size(axis) for axis in term.axes if axis in read.free) for read in step.reads]
    far = sum(count for count, read in zip(loads, step.reads, strict=True) if space_of(read.array) == "global")
    swizzled = any(read.array.memory.swizzle for read in step.reads if space_of(read.array) == "shared")  # type: ignore[attr-defined]
    operations = max(step.operations - 1, 1) + step.f64_operations / 2 * (target.lanes / target.f64_lanes - 1)
    work = steps * (slots * operations + sum(loads) * (3 if swizzled else 1))
    words = -(-scalar_of(term.type).bytes // 4)
    return Usage(
        span=work * 1.5 + bool(far) * steps * MEMORY_LATENCY / 2,
        issue=work / target.lanes,
        local=steps * (sum(loads) * (4 if swizzled else 2) + far * 8) / 32,
        l2_bytes=steps * far,
        registers=(slots + sum(loads)) * words,
    )


def _mma(term: Mma, frame: Frame, operands: Usage) -> Usage:
    tiling, (rows, columns, depth) = Tiling.of(term, frame), frame.shape(term.roles)
    primitive = tiling.primitive
    tensor = rows * columns * depth / (frame.target.tensor_rate * primitive.rate)
    local = operands.local
    if isinstance(primitive.b, Descriptor):
        instructions = tiling.down * tiling.across * tiling.deep
        read = (primitive.rows + tiling.width) * primitive.depth * primitive.operand.bytes
        local += instructions * read / SHARED_BYTES_PER_CYCLE
    # A warp has one of the four tensor cores, and a warpgroup all of them.
    span = max(tensor * THREADS["warpgroup"] / primitive.threads, local) + operands.span
    return Usage(span, tensor, operands.issue, local, registers=tiling.slots + operands.registers)


def _operand(term: AsFragment, frame: Frame) -> Usage:
    if frame.level == "descriptor":
        return Usage()
    size = math.prod(frame.shape(term.axes)) * scalar_of(term.type).bytes
    requests = size / 512 if term.via else size / scalar_of(term.type).bytes / 32
    local = size / SHARED_BYTES_PER_CYCLE if term.via else 2 * requests
    return Usage(span=requests * 2, issue=requests / 2, local=local, registers=16)


def _copy(term: Copy, frame: Frame) -> Usage:
    layout = frame.layout(frame.sink[0], term.axes)
    size = layout.panels * layout.panel_bytes
    existing = math.prod(
        min(sizes.typical(axis.extent), n) / n for axis, n in zip(term.axes, layout.shape, strict=True)
    )
    fetched = size * existing / math.prod(count for _, count in sharers(term, frame))
    issue = 0 if isinstance(term.via, BoxCopy) else size / 512 * 3
    span = MEMORY_LATENCY + size * existing / L2_BYTES_PER_CYCLE
    return Usage(span, 0, issue, issue, fetched, size * existing)


def _epilogue(frame: Frame, axes: tuple[Axis, ...], formula: Formula) -> Usage:
    work, waits = _arithmetic(formula, frame.target)
    elements = math.prod(frame.shape(axes))
    issue = elements * work / frame.target.lanes / 2
    return Usage(span=max(issue, elements / frame.threads * work) + waits * MEMORY_LATENCY / 2, issue=issue)


def _write(term: AsMatrix, frame: Frame) -> Usage:
    axes = axes_of(term)
    elements = math.prod(frame.shape(axes))
    size = elements * scalar_of(term.type).bytes
    aligned = _is_vector(Read(frame.sink[0], at_axes(axes)), axes[-1], 2)
    if term.via:
        local = size / SHARED_BYTES_PER_CYCLE * (1 if term.gatherer else 1.5)
    elif term.staged:
        local = elements / 32 * (2.5 if term.gatherer else 3)
    else:
        # Each request of a fragment's layout touches 8 rows.
        local = elements / 32 * (4 if aligned else 8)
    return Usage(span=local + 4 * BARRIER, local=local, l2_bytes=size)
