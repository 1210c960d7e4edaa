"""The cost model: what each low-level pattern takes, in cycles, given what its parts take."""

from __future__ import annotations

import functools
import itertools
import math
import statistics
from collections.abc import Sequence

from rise.backend.check.demands import BASE_REGISTERS, axes_of
from rise.backend.check.frame import Frame
from rise.backend.check.patterns import MATRIX_UNITS, PRODUCER_THREADS, frames
from rise.backend.check.primitives import is_held, sharers
from rise.backend.emit.fragment_reductions import reduction_of
from rise.backend.emit.launches import consumer_registers
from rise.backend.emit.mma import Tiling
from rise.backend.emit.pipelines import live_steps, step_counts
from rise.backend.emit.units import block_count, tile_counts, tile_total
from rise.backend.layout.shared_memory import own_shared_bytes, usable_shared_bytes
from rise.hardware.declarations import BoxCopy, Descriptor, OpaqueLayout
from rise.hardware.targets import LINE, SECTOR, Target
from rise.ir import sizes
from rise.ir.analysis.accesses import box_of, reads_in, space_of
from rise.ir.analysis.conditions import axes_in
from rise.ir.analysis.nests import scan_in, scanned_axis
from rise.ir.analysis.operators import commutes
from rise.ir.errors import ScheduleError
from rise.ir.indexed import THREADS, Combine, Gen, Red, Store
from rise.ir.lowered import (
    AddFragment,
    AsFragment,
    AsMatrix,
    Bordered,
    Copy,
    FoldTiles,
    MapAt,
    MapBlocks,
    MapFragment,
    Mma,
    Overlap,
    Pipeline,
    ReduceFragment,
    Spread,
    Stream,
    Sweep,
    Vector,
)
from rise.ir.sizes import Axis
from rise.ir.terms import Term, Var
from rise.ir.traverse import postorder
from rise.ir.types import array_of, element_words, scalar_of, shape_of, typical_bytes, typical_elements
from rise.rules.analysis import is_unbounded
from rise.strategies.cost import stencil_cost, team_cost, thread_cost
from rise.strategies.cost.correction import LAUNCH, Estimate
from rise.strategies.cost.formula_cost import (
    Formula,
    bytes_fetched,
    bytes_touched,
    formula_of,
    reduction_step,
)
from rise.strategies.cost.usage import BARRIER, L2_BYTES_PER_CYCLE, MEMORY_LATENCY, SHARED_BYTES_PER_CYCLE, Usage

# Cycles. These and the shares below were fitted to products timed on a Hopper card.
# What a further launch, and its scratch memory, cost the host.
EXTRA_LAUNCH = 2900
BLOCK_START = 250
# A multiprocessor is handed blocks no more often than this.
BLOCK_INTERVAL = 150
CLUSTER_START = 1300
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
# These are estimates. An atomic in the L2 cache, how many of those can be under way, and a block's private copies.
ATOMIC_CYCLES, ATOMICS_AT_ONCE, PRIVATE_OVERHEAD = 4, 160, 1500
# How many tiles a chain's prefixes advance by in this many cycles, for a total of one word.
CHAIN_WINDOW, CHAIN_STEP = 128, 2500
# The share of what a block reads again that has left the caches.
EVICTED = 0.3
# For a launch whose loops grow with a size that only a call tells, while its blocks stay too few.
NARROW_LAUNCH = 1_000_000
LANES_IN_ROW, SAMPLED_TILES = 4, 8
# Blocks on one multiprocessor, and registers of one thread.
MOST_RESIDENT = 32
MOST_REGISTERS = 255
# What a thread uses for addresses and passing values, beside those that it holds.
WORKING_REGISTERS = 24
# An intermediate array that a schedule adds may be no larger than this.
LARGEST_SCRATCH = 8 << 30


def milliseconds(cycles: float, target: Target) -> float:
    return cycles / target.clock_ghz / 1e6


def usage_in_full(term: Term, frame: Frame) -> Usage:
    return usage_of(term, frame, [usage_in_full(*part) for part in _schedules_in(term, frame)])


def _schedules_in(term: Term, frame: Frame) -> list[tuple[Term, Frame]]:
    return [(child, place) for child, place in zip(term.children, frames(term, frame), strict=True) if place]


def estimates_of(launch: Term, frame: Frame) -> list[Estimate]:
    """One for each kind of block that it has."""
    parts = _schedules_in(launch, frame)
    if isinstance(launch, MapBlocks):
        return [_launch(launch, frame, usage_in_full(*parts[0]))]
    return [estimate for part in parts for estimate in estimates_of(*part)]


def usage_of(term: Term, frame: Frame, parts: Sequence[Usage]) -> Usage:
    """`parts` has the usage of each child that is a schedule. Refuses a term that overflows a multiprocessor."""
    total = Usage(shared_bytes=own_shared_bytes(term, frame))
    for part in parts:
        total = total.then(part)
    match term:
        case MapBlocks():
            cycles = _launch(term, frame, total).corrected(frame.target.correction)
            return Usage(cycles + NARROW_LAUNCH * _is_narrow(term, frame.target))
        case Bordered():
            return total._replace(span=total.span - LAUNCH)
        case Overlap():
            return total.then(stencil_cost.overlap(term, frame))
        case Stream():
            return total.then(stencil_cost.stream(term, frame))
        case MapAt(axes, Stream(), shape):
            tiles = math.prod(frame.shape(axes)) // math.prod(shape or ())
            return total.times(tiles, -(-tiles * THREADS["warp"] // frame.threads))
        case MapAt(level=level):
            return thread_cost.tiles_in_memory(term, frame, total) if frame.sink else _units(frame, level, total)
        case Pipeline():
            ring = _instructions(RING_WORK * term.producer, frame)
            return _pipeline(term, total.then(ring), _steps(term, frame)).then(_cleared(term, frame))
        case FoldTiles():
            return total.times(_steps(term, frame)).then(_cleared(term, frame))
        case Store(binds) if frame.level == "grid":
            if any(typical_bytes(bind.type) > LARGEST_SCRATCH for bind in binds):
                raise ScheduleError("store: the intermediate array is too large")
            return total.then(Usage(EXTRA_LAUNCH * len(binds)))
        case Spread() if frame.held:
            return _held_values(term, frame)
        case MapFragment() if frame.level in MATRIX_UNITS:
            return total
        case Store(binds, Spread() as last):
            return team_cost.teams(binds, last, frame)._replace(shared_bytes=total.shared_bytes)
        case Spread() | Sweep() if space_of(frame.sink[0]) != "registers" and not reads_in(term, "registers"):
            return team_cost.teams((), term, frame)._replace(shared_bytes=total.shared_bytes)
        case Combine():
            return total.then(Usage(_collisions(term, frame.target)))
        case ReduceFragment():
            return _fragment_reduction(term, frame, total)
        case AddFragment():
            return _added_apart(term, frame, total)
        case Store(binds) if frame.level in MATRIX_UNITS:
            cleared = [_cleared(bind.value, frame) for bind in binds if isinstance(bind.value, Mma)]
            return functools.reduce(Usage.then, cleared, total).then(Usage(PRODUCT_LATENCY * (len(cleared) + 1)))
        case Store():
            return _shared_store(term, frame, parts, total)
        case Mma():
            earlier = [_of_each_slot(term.c, frame)] if isinstance(term.c, MapFragment) else parts[2:]
            return _mma(term, frame, parts[0].then(parts[1]), *earlier)._replace(shared_bytes=total.shared_bytes)
        case AsFragment():
            return _operand(term, frame)
        case Copy():
            return _copy(term, frame)
        case MapFragment():
            return total.then(_of_each_slot(term, frame))
        case AsMatrix():
            return total.then(_write(term, frame))
        case Gen(fragment=True):
            return thread_cost.register_tile(term, frame)
        case Gen() | Vector():
            return thread_cost.elements(term, frame)
    return total


def _instructions(count: float, frame: Frame) -> Usage:
    """So many on each thread of a unit."""
    return Usage(issue=count * frame.threads / frame.target.lanes)


def _slots(fragment: Term, frame: Frame) -> float:
    return math.prod(frame.shape(axes_of(fragment))) / frame.threads


def _cleared(accumulator: Term, frame: Frame) -> Usage:
    return _instructions(_slots(accumulator, frame) / 2, frame)


def _steps(term: FoldTiles, frame: Frame) -> float:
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


def _registers(block: Usage) -> int:
    """What ptxas is likely to give a thread. It sees no gain in fewer than `BASE_REGISTERS`."""
    return max(BASE_REGISTERS, block.registers + WORKING_REGISTERS)


def _blocks_at_once(term: MapBlocks, target: Target, block: Usage) -> int:
    threads, registers, producer = term.threads or 0, _registers(block), block.startup > 0
    most = min(MOST_REGISTERS, target.registers // threads)
    if producer:
        most = consumer_registers(target, threads, term.resident or 0)
    if BASE_REGISTERS + block.registers > most:
        raise ScheduleError("map_blocks: its threads need too many registers")
    if block.shared_bytes > usable_shared_bytes(target, term.resident or 1):
        raise ScheduleError("map_blocks: needs too much shared memory")
    fitting = next(n for n in range(MOST_RESIDENT, 0, -1) if block.shared_bytes <= usable_shared_bytes(target, n))
    threads += PRODUCER_THREADS * producer
    limits = fitting, target.resident_threads // threads, target.registers // (threads * registers)
    return term.resident or max(1, min(limits))


def _launch(term: MapBlocks, frame: Frame, block: Usage) -> Estimate:
    target, together = frame.target, math.prod(term.cluster or ())
    at_once = _blocks_at_once(term, target, block._replace(shared_bytes=block.shared_bytes + frame.private_bytes))
    tiles = sizes.typical(tile_total(term, frame.hole)) * together
    each = -(-tiles // target.multiprocessors)
    start, waves = BLOCK_START + block.startup + CLUSTER_START * (together > 1), -(-each // at_once)
    alone = waves * block.span + (start if term.resident else waves * start)
    # Blocks that share a multiprocessor hide each other's waits, but never wholly.
    unhidden = 0.1 * min(alone, each * block.busy) * (at_once > 1)
    cycles = max(alone, each * max(block.busy, BLOCK_INTERVAL) + start) + unhidden
    traffic: float = bytes_fetched(term)
    traffic += min(sum(map(_bytes_held, frame.sink)), typical_bytes(term.type))
    traffic = (tiles * block.l2_bytes if frame.hole else traffic) + EVICTED * tiles * block.reread_bytes
    memory = traffic / target.memory_bytes_per_cycle * (traffic > target.l2_bytes / 2)
    l2 = tiles * block.l2_bytes / target.l2_bytes_per_cycle
    # Limits that are near each other interfere, which a high norm stands for.
    chain, producer = _chain_cycles(term), block.startup > 0
    total = LAUNCH + sum(limit**8 for limit in (cycles, l2, memory, chain)) ** (1 / 8)
    pipes = each * block.tensor, each * block.issue, each * block.local
    fetching = max(l2, each * block.incoming_bytes / L2_BYTES_PER_CYCLE)
    limits = memory, fetching, *pipes, max(cycles - each * block.busy, 0), chain
    threads = min(at_once, each) * ((term.threads or 0) + PRODUCER_THREADS * producer)
    shares = threads / target.resident_threads, tiles / (at_once * target.multiprocessors)
    taken = max(tiles / (term.resident * target.multiprocessors), 1) if term.resident else 1
    thread = taken * block.issue * target.lanes / (term.threads or 1), _registers(block)
    return Estimate(total, limits, traffic, *thread, *shares, producer, together > 1)


def _bytes_held(variable: Var) -> int:
    assert variable.memory is not None
    steps = zip(shape_of(variable.type), variable.memory.strides, strict=True)
    return typical_bytes(array_of([extent for extent, stride in steps if stride != 0], scalar_of(variable.type)))


def _chain_cycles(term: MapBlocks) -> float:
    if not term.chained or not (scan := scan_in(term.body.children[0].children[0])):
        return 0
    tiles = next(count for axis, count in zip(term.axes, tile_counts(term), strict=True) if axis is scanned_axis(scan))
    return sizes.typical(tiles) * CHAIN_STEP * min(element_words(scan.type), 4) / CHAIN_WINDOW


def _is_narrow(term: MapBlocks, target: Target) -> bool:
    if not sizes.at_most(sizes.product(tile_counts(term)), target.multiprocessors // 2):
        return False
    loops = [axis for part in postorder(term) if type(part) is Red for axis in part.axes]
    return any(is_unbounded(axis.extent) for axis in (*loops, *term.axes))


def _units(frame: Frame, level: str, unit: Usage) -> Usage:
    return unit.times(frame.threads // THREADS[level], 1)


def _shared_store(term: Store, frame: Frame, parts: Sequence[Usage], total: Usage) -> Usage:
    """Loads overlap each other, and copies in a pipeline the body too: `startup` carries their span up to it."""
    copies = [part.span for bind, part in zip(term.binds, parts, strict=False) if isinstance(bind.value, Copy)]
    overlapped = MEMORY_LATENCY * max(sum(part.span > MEMORY_LATENCY for part in parts[:-1]) - len(copies) - 1, 0)
    span = total.span - sum(copies) - overlapped + 2 * BARRIER * (frame.ahead != "producer")
    tensor = total.tensor * (1 if frame.ahead == "producer" or isinstance(term.body, FoldTiles) else BARRIER_SLOWDOWN)
    startup = total.startup + sum(copies) - MEMORY_LATENCY * max(len(copies) - 1, 0)
    return total._replace(span=span, tensor=tensor, startup=startup)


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


def _mma(term: Mma, frame: Frame, operands: Usage, earlier: Usage | None = None) -> Usage:
    """`earlier` is for the products that this one adds to."""
    tiling, target = Tiling.of(term, frame), frame.target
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
    issued = _instructions(tiling.down * tiling.across * tiling.deep * each, frame)
    usage = Usage(span, tensor, operands.issue, local).then(issued).then(earlier or Usage())
    return usage._replace(registers=tiling.slots * primitive.slot_registers + operands.registers)


def _added_apart(term: AddFragment, frame: Frame, products: Usage) -> Usage:
    """Its threads clear a second accumulator, wait for the products, and add them."""
    slots = math.prod(frame.shape(term.axes)) // frame.threads
    return products.then(
        Usage(2 * slots + BARRIER, issue=2 * slots * frame.threads / frame.target.lanes, registers=slots)
    )


def _fragment_reduction(term: ReduceFragment, frame: Frame, fragment: Usage) -> Usage:
    reduction, width = reduction_of(term), term.size or 1
    formula = formula_of(reduction_step(reduction))
    count = math.prod(frame.shape(term.axes)) * width
    work = _fragment_work(formula, (*term.axes, term.reduced), frame.target) * (1 if commutes(reduction.op) else 3)
    issue = count * work / frame.target.lanes
    tile = fragment.then(Usage(max(issue, count / frame.threads * work * 1.5), issue=issue, registers=16))
    rest = thread_cost.arithmetic(formula_of(term.body, done=(reduction,)), frame.target)
    finish = Usage(TILE_OVERHEAD / 2 + 2 * (rest[0] * thread_cost.DEPENDENT_ISSUE + rest[1] * MEMORY_LATENCY))
    return tile.times(sizes.typical(sizes.ceil_divide(term.reduced.extent, width))).then(finish)


def _collisions(term: Combine, target: Target) -> float:
    """Cycles for the atomics in global memory, each of which has its sector to itself for a while."""
    bins, updates = typical_elements(term.type), typical_elements(term.updates.type)
    if term.private and isinstance(term.updates, MapBlocks):
        updates = bins * sizes.typical(block_count(term.updates, target.multiprocessors))
    sectors = max(bins * scalar_of(term.type).bytes / SECTOR, 1)
    return updates * ATOMIC_CYCLES / min(sectors, ATOMICS_AT_ONCE) + PRIVATE_OVERHEAD * term.private


def _operand(term: AsFragment, frame: Frame) -> Usage:
    if isinstance(frame.operand, Descriptor):
        return Usage()
    if is_held(term):
        return _of_each_slot(term, frame)._replace(registers=round(_slots(term, frame) / 2))
    count, width = math.prod(frame.shape(term.axes)), scalar_of(term.type).bytes
    whole = term.via or isinstance(frame.operand, OpaqueLayout)
    requests = count * width / 512 if whole else count / 32
    local = count * width / SHARED_BYTES_PER_CYCLE if whole else 2 * requests
    return Usage(span=requests * 2, issue=requests / 2, local=local, registers=16)


def _copy(term: Copy, frame: Frame) -> Usage:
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


def _held_values(term: Spread, frame: Frame) -> Usage:
    """A tile takes the registers of the one that it is computed from. Each lane of a row has the row's value."""
    if term.axes != frame.rows:
        return _of_each_slot(term, frame)
    rows, formula = math.ceil(_slots(term, frame) * LANES_IN_ROW), term.body
    if isinstance(formula, Red):
        work, waits = frame.size(formula.axes[0]) / LANES_IN_ROW + 5, 3 * team_cost.SHUFFLE
    else:
        work, waits = formula_of(formula).instructions(frame.target), 0
    span = rows * work * team_cost.LANE_ISSUE + waits
    return _instructions(rows * work, frame)._replace(span=span, registers=rows // 2)


def _of_each_slot(term: MapFragment | AsFragment | Spread, frame: Frame) -> Usage:
    formula, tile = formula_of(term.body, done=tuple(reads_in(term.body, "registers"))), frame.ranges()
    work = _slots(term, frame) * _fragment_work(formula, term.axes, frame.target)
    issue, waits = _instructions(work, frame).issue, thread_cost.arithmetic(formula, frame.target)[1]
    fetched = sum(bytes_touched(read, tile) for read in formula.reads)
    span = max(issue, work * team_cost.LANE_ISSUE, fetched / L2_BYTES_PER_CYCLE) + waits * MEMORY_LATENCY / 2
    return Usage(span, issue=issue, l2_bytes=fetched)


def _write(term: AsMatrix, frame: Frame) -> Usage:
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
    return Usage(span=local + waits + TILE_OVERHEAD, local=local, l2_bytes=size).then(_instructions(work, frame))
