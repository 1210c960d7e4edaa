"""The cost of the patterns that fill, multiply, reduce and write fragments."""

from __future__ import annotations

import functools
import itertools
import math
import statistics
from collections.abc import Sequence

from rise.backend.check.demands import axes_of
from rise.backend.check.frame import Frame
from rise.backend.check.primitives import is_held, sharers
from rise.backend.emit.fragment_reductions import reduction_of
from rise.backend.emit.mma import Tiling
from rise.backend.emit.pipelines import live_steps, step_counts
from rise.backend.layout.shared_memory import own_shared_bytes
from rise.hardware.declarations import BoxCopy, Descriptor, OpaqueLayout
from rise.hardware.targets import LINE, Target
from rise.ir import sizes
from rise.ir.analysis.accesses import box_of, reads_in
from rise.ir.analysis.conditions import axes_in
from rise.ir.analysis.operators import commutes
from rise.ir.indexed import THREADS, Red, Store
from rise.ir.lowered import (
    AddFragment,
    AsFragment,
    AsMatrix,
    Copy,
    FoldTiles,
    MapFragment,
    Mma,
    Pipeline,
    ReduceFragment,
    Spread,
)
from rise.ir.sizes import Axis
from rise.ir.terms import Term
from rise.ir.types import scalar_of
from rise.strategies.cost import team_cost, thread_cost
from rise.strategies.cost.formula_cost import (
    Formula,
    bytes_touched,
    formula_of,
    reduction_step,
)
from rise.strategies.cost.usage import BARRIER, L2_BYTES_PER_CYCLE, MEMORY_LATENCY, SHARED_BYTES_PER_CYCLE, Usage

# Cycles. These and the shares below were fitted to products timed on a Hopper card.
STEP_OVERHEAD = 20
SHARED_LATENCY = 30
TILE_OVERHEAD = 900
# An estimate: from a product's last instruction to the use of its result.
PRODUCT_LATENCY = 100
# A thread's instructions: for a step of a ring, for a descriptor, and to hand a tile to TMA.
RING_WORK, DESCRIPTOR_WORK, BOX_WORK = 20, 3.5, 25
# The share of a copy's writes to shared memory that holds up reads of it.
WRITE_CONTENTION = 0.2
# What a line costs a copy, against a plain one: a second for the same row, a row of zeros, one that arrives unasked.
STRADDLING_COST = 0.9
FILL_COST = 3.5
MULTICAST_SAVING = 0.2
WRITTEN_BYTES_PER_CYCLE = 26
# Tensor cores idle while the threads that feed them stop to copy and to meet at a barrier.
BARRIER_SLOWDOWN = 1.5
# The lanes that share a row of a held product; the tiles along each axis over which skipped steps are averaged.
LANES_IN_ROW, SAMPLED_TILES = 4, 8


def _on_each_thread(count: float, frame: Frame) -> Usage:
    """So many on each thread of a unit."""
    return Usage(issue=count * frame.threads / frame.target.lanes)


def _slots(fragment: Term, frame: Frame) -> float:
    return math.prod(frame.shape(axes_of(fragment))) / frame.threads


def _cleared(accumulator: Term, frame: Frame) -> Usage:
    return _on_each_thread(_slots(accumulator, frame) / 2, frame)


def _steps_of(term: FoldTiles, frame: Frame) -> float:
    """For a fold that skips some, the mean over a sample of the blocks' tiles."""
    if not term.live:
        return math.prod(map(sizes.typical, step_counts(term)))
    axes = [axis for axis, _ in frame.tile if any(axis in axes_in(gap) for gap in term.live)]
    samples = []
    for axis in axes:
        size, tiles = frame.size(axis), -(-sizes.typical(axis.extent) // frame.size(axis))
        starts = {(2 * n + 1) * tiles // (2 * SAMPLED_TILES) * size for n in range(SAMPLED_TILES)}
        samples.append([(start, start + size - 1) for start in starts])
    boxes = (dict(zip(axes, ends, strict=True)) for ends in itertools.product(*samples))
    return statistics.fmean(sizes.typical(live_steps(term, box)[1]) for box in boxes)


def shared_store(term: Store, frame: Frame, parts: Sequence[Usage], total: Usage) -> Usage:
    """Loads overlap each other, and copies in a pipeline the body too: `startup` carries their span up to it."""
    copies = [part.span for bind, part in zip(term.binds, parts, strict=False) if isinstance(bind.value, Copy)]
    overlapped = MEMORY_LATENCY * max(sum(part.span > MEMORY_LATENCY for part in parts[:-1]) - len(copies) - 1, 0)
    span = total.span - sum(copies) - overlapped + 2 * BARRIER * (frame.ahead != "producer")
    tensor = total.tensor * (1 if frame.ahead == "producer" or isinstance(term.body, FoldTiles) else BARRIER_SLOWDOWN)
    startup = total.startup + sum(copies) - MEMORY_LATENCY * max(len(copies) - 1, 0)
    return total._replace(span=span, tensor=tensor, startup=startup)


def held_store(term: Store, frame: Frame, total: Usage) -> Usage:
    """A unit clears and awaits each product that it holds, and awaits the one that they feed."""
    products = [_cleared(bind.value, frame) for bind in term.binds if isinstance(bind.value, Mma)]
    return functools.reduce(Usage.then, products, total).then(Usage(PRODUCT_LATENCY * (len(products) + 1)))


def fold(term: FoldTiles, frame: Frame, step: Usage) -> Usage:
    steps = _steps_of(term, frame)
    if isinstance(term, Pipeline):
        total = _pipeline(term, step.then(_on_each_thread(RING_WORK * term.producer, frame)), steps)
    else:
        total = step.times(steps)
    return total.then(_cleared(term, frame))


def _pipeline(term: Pipeline, step: Usage, steps: float) -> Usage:
    stages = term.stages or 0
    if term.producer:
        # A stage is refilled only once the step after it has begun.
        span = max(step.span, step.busy, (step.startup + step.span) / (stages - 1)) + STEP_OVERHEAD
        total = step._replace(span=span).times(steps)
    else:
        span = max(step.span + min(step.issue / 2, step.tensor), step.busy, step.startup / (stages - 1)) + BARRIER
        total = step._replace(span=span, startup=0).times(steps).then(Usage(step.startup))
    return total._replace(shared_bytes=step.shared_bytes * stages)


def mma(term: Mma, frame: Frame, a: Usage, b: Usage, earlier: Usage | None = None) -> Usage:
    """`earlier` is for the products that this one adds to."""
    tiling, target, operands = Tiling.of(term, frame), frame.target, a.then(b)
    earlier = of_each_slot(term.c, frame) if isinstance(term.c, MapFragment) else earlier
    primitive, local, waits = tiling.primitive, operands.local, operands.span + SHARED_LATENCY * tiling.deep
    tensor = math.prod(frame.shape(term.roles)) / primitive.multiply_adds(target)
    if isinstance(primitive.b, Descriptor):
        lines = primitive.rows * isinstance(primitive.a, Descriptor) + tiling.width
        read = lines * primitive.depth * primitive.operand_bytes
        local += tiling.down * tiling.across * tiling.deep * read / SHARED_BYTES_PER_CYCLE
        waits = operands.span
    # A warp has one of the four tensor cores, and a warpgroup all of them.
    span = max(tensor * THREADS["warpgroup"] / primitive.threads, local) + waits
    each = 1 + DESCRIPTOR_WORK * sum(isinstance(form, Descriptor) for form in (primitive.a, primitive.b))
    issued = _on_each_thread(tiling.down * tiling.across * tiling.deep * each, frame)
    usage = Usage(span, tensor, operands.issue, local).then(issued).then(earlier or Usage())
    return usage._replace(registers=tiling.slots * primitive.slot_registers + operands.registers)


def added_apart(term: AddFragment, frame: Frame, products: Usage) -> Usage:
    """Its threads clear a second accumulator, wait for the products, and add them."""
    slots = math.prod(frame.shape(term.axes)) // frame.threads
    return products.then(
        Usage(2 * slots + BARRIER, issue=2 * slots * frame.threads / frame.target.lanes, registers=slots)
    )


def reduced_rows(term: ReduceFragment, frame: Frame, fragment: Usage) -> Usage:
    reduction, width = reduction_of(term), term.size or 1
    formula = formula_of(reduction_step(reduction))
    count = math.prod(frame.shape(term.axes)) * width
    work = _fragment_work(formula, (*term.axes, term.reduced), frame.target) * (1 if commutes(reduction.op) else 3)
    issue = count * work / frame.target.lanes
    tile = fragment.then(Usage(max(issue, count / frame.threads * work * 1.5), issue=issue, registers=16))
    rest = thread_cost.arithmetic(formula_of(term.body, done=(reduction,)), frame.target)
    finish = Usage(TILE_OVERHEAD / 2 + 2 * (rest[0] * thread_cost.DEPENDENT_ISSUE + rest[1] * MEMORY_LATENCY))
    return tile.times(sizes.typical(sizes.ceil_divide(term.reduced.extent, width))).then(finish)


def operand(term: AsFragment, frame: Frame) -> Usage:
    if isinstance(frame.operand, Descriptor):
        return Usage()
    if is_held(term):
        return of_each_slot(term, frame)._replace(registers=round(_slots(term, frame) / 2))
    count, width = math.prod(frame.shape(term.axes)), scalar_of(term.type).bytes
    whole = term.via or isinstance(frame.operand, OpaqueLayout)
    requests = count * width / 512 if whole else count / 32
    local = count * width / SHARED_BYTES_PER_CYCLE if whole else 2 * requests
    return Usage(span=requests * 2, issue=requests / 2, local=local, registers=16)


def copy(term: Copy, frame: Frame) -> Usage:
    layout, box = frame.layout(frame.sink[0], term.axes), box_of(term.body, term.axes)
    lengths = [min(sizes.typical(axis.extent), size) for axis, size in zip(term.axes, layout.shape, strict=True)]
    size, present = layout.panels * layout.panel_bytes, math.prod(lengths[:-1]) / math.prod(layout.shape[:-1])
    # A row that starts inside a cache line takes two of them.
    steps = (*((box.offset, *box.strides) if box else ()), layout.shape[-1] * (lengths[-1] != term.axes[-1].extent))
    straddling = 1 - math.gcd(LINE, *(sizes.divisor_of(step) * layout.scalar.bytes for step in steps)) / LINE
    fetched = size * present * (1 + STRADDLING_COST * straddling)
    arriving = fetched + size * (1 - present) * FILL_COST * isinstance(term.via, BoxCopy)
    own = fetched / math.prod(count for _, count in sharers(term, frame))
    arriving -= (fetched - own) * MULTICAST_SAVING
    issue = 0 if isinstance(term.via, BoxCopy) else size / 512 * (3 if box else 5)
    local = size * WRITE_CONTENTION / SHARED_BYTES_PER_CYCLE
    return Usage(MEMORY_LATENCY + arriving / L2_BYTES_PER_CYCLE, 0, issue, local, own, arriving)


def _fragment_work(formula: Formula, axes: Sequence[Axis], target: Target) -> float:
    """For an element. A thread's slots share what they read of a row or a column."""
    shared = [read for read in formula.reads if not read.free.issuperset(axis for axis in axes if axis.extent != 1)]
    return thread_cost.arithmetic(formula, target)[0] - (thread_cost.READ_WORK - 0.25) * len(shared)


def held_values(term: Spread, frame: Frame) -> Usage:
    """A tile takes the registers of the one that it is computed from. Each lane of a row has the row's value."""
    if term.axes != frame.rows:
        return of_each_slot(term, frame)
    rows, formula = math.ceil(_slots(term, frame) * LANES_IN_ROW), term.body
    if isinstance(formula, Red):
        work, waits = frame.size(formula.axes[0]) / LANES_IN_ROW + 5, 3 * team_cost.SHUFFLE
    else:
        work, waits = formula_of(formula).instructions(frame.target), 0
    span = rows * work * team_cost.LANE_ISSUE + waits
    return _on_each_thread(rows * work, frame)._replace(span=span, registers=rows // 2)


def of_each_slot(term: MapFragment | AsFragment | Spread, frame: Frame) -> Usage:
    formula, tile = formula_of(term.body, done=tuple(reads_in(term.body, "registers"))), frame.ranges()
    work = _slots(term, frame) * _fragment_work(formula, term.axes, frame.target)
    issue, waits = _on_each_thread(work, frame).issue, thread_cost.arithmetic(formula, frame.target)[1]
    fetched = sum(bytes_touched(read, tile) for read in formula.reads)
    span = max(issue, work * team_cost.LANE_ISSUE, fetched / L2_BYTES_PER_CYCLE) + waits * MEMORY_LATENCY / 2
    return Usage(span, issue=issue, l2_bytes=fetched)


def write(term: AsMatrix, frame: Frame) -> Usage:
    axes = axes_of(term)
    count, place = math.prod(frame.shape(axes)), thread_cost.written(frame.sink[0], axes)
    size = count * scalar_of(term.type).bytes
    # The threads wait for what the buffers cannot hold.
    waits = max(size - own_shared_bytes(term, frame) * bool(term.via), 0) / WRITTEN_BYTES_PER_CYCLE
    if term.via:
        local = size / SHARED_BYTES_PER_CYCLE * (1 if term.gatherer else 1.5)
    elif term.staged:
        whole_chunks = place and thread_cost.is_one_access(place, axes[-1], 16 // scalar_of(term.type).bytes)
        local = count / 32 * ((1.5 if whole_chunks else 3) + (0 if term.gatherer else 0.5))
    else:
        # Each request of a fragment's layout touches 8 rows.
        local = count / 32 * (4 if place and thread_cost.is_one_access(place, axes[-1], 2) else 8)
    work = BOX_WORK + _slots(term, frame) / 4 if term.via else _slots(term, frame) * 2
    return Usage(span=local + waits + TILE_OVERHEAD, local=local, l2_bytes=size).then(_on_each_thread(work, frame))
