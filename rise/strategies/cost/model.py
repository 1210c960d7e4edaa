"""The cost model: what each low-level pattern takes, in cycles, given what its parts take."""

from __future__ import annotations

import math
from collections.abc import Sequence

from rise.backend.check.demands import BASE_REGISTERS
from rise.backend.check.frame import Frame
from rise.backend.check.patterns import MATRIX_UNITS, PRODUCER_THREADS, frames
from rise.backend.emit.launches import consumer_registers
from rise.backend.emit.units import block_count, tile_counts, tile_total
from rise.backend.layout.shared_memory import own_shared_bytes, usable_shared_bytes
from rise.hardware.targets import SECTOR, Target
from rise.ir import sizes
from rise.ir.analysis.accesses import reads_in, space_of
from rise.ir.analysis.nests import scan_in, scanned_axis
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
    ReduceFragment,
    Spread,
    Stream,
    Sweep,
    Vector,
)
from rise.ir.terms import Term, Var
from rise.ir.traverse import postorder
from rise.ir.types import array_of, element_words, scalar_of, shape_of, typical_bytes, typical_elements
from rise.rules.analysis import is_unbounded
from rise.strategies.cost import fragment_cost, stencil_cost, team_cost, thread_cost
from rise.strategies.cost.correction import LAUNCH, Estimate
from rise.strategies.cost.formula_cost import (
    bytes_fetched,
)
from rise.strategies.cost.usage import L2_BYTES_PER_CYCLE, Usage

# Cycles. These were fitted to products timed on a Hopper card.
# What a further launch, and its scratch memory, cost the host.
EXTRA_LAUNCH = 2900
BLOCK_START = 250
# A multiprocessor is handed blocks no more often than this.
BLOCK_INTERVAL = 150
CLUSTER_START = 1300
# These are estimates. An atomic in the L2 cache, how many of those can be under way, and a block's private copies.
ATOMIC_CYCLES, ATOMICS_AT_ONCE, PRIVATE_OVERHEAD = 4, 160, 1500
# How many tiles a chain's prefixes advance by in this many cycles, for a total of one word.
CHAIN_WINDOW, CHAIN_STEP = 128, 2500
# The share of what a block reads again that has left the caches.
EVICTED = 0.3
# For a launch whose loops grow with a size that only a call tells, while its blocks stay too few.
NARROW_LAUNCH = 1_000_000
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
        case FoldTiles():
            return fragment_cost.fold(term, frame, total)
        case Store(binds) if frame.level == "grid":
            if any(typical_bytes(bind.type) > LARGEST_SCRATCH for bind in binds):
                raise ScheduleError("store: the intermediate array is too large")
            return total.then(Usage(EXTRA_LAUNCH * len(binds)))
        case Spread() if frame.held:
            return fragment_cost.held_values(term, frame)
        case MapFragment() if frame.level in MATRIX_UNITS:
            return total
        case Store(binds, Spread() as last):
            return team_cost.teams(binds, last, frame)._replace(shared_bytes=total.shared_bytes)
        case Spread() | Sweep() if space_of(frame.sink[0]) != "registers" and not reads_in(term, "registers"):
            return team_cost.teams((), term, frame)._replace(shared_bytes=total.shared_bytes)
        case Combine():
            return total.then(Usage(_collisions(term, frame.target)))
        case ReduceFragment():
            return fragment_cost.reduced_rows(term, frame, total)
        case AddFragment():
            return fragment_cost.added_apart(term, frame, total)
        case Store() if frame.level in MATRIX_UNITS:
            return fragment_cost.held_store(term, frame, total)
        case Store():
            return fragment_cost.shared_store(term, frame, parts, total)
        case Mma():
            return fragment_cost.mma(term, frame, *parts)._replace(shared_bytes=total.shared_bytes)
        case AsFragment():
            return fragment_cost.operand(term, frame)
        case Copy():
            return fragment_cost.copy(term, frame)
        case MapFragment():
            return total.then(fragment_cost.of_each_slot(term, frame))
        case AsMatrix():
            return total.then(fragment_cost.write(term, frame))
        case Gen(fragment=True):
            return thread_cost.register_tile(term, frame)
        case Gen() | Vector():
            return thread_cost.elements(term, frame)
    return total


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


def _collisions(term: Combine, target: Target) -> float:
    """Cycles for the atomics in global memory, each of which has its sector to itself for a while."""
    bins, updates = typical_elements(term.type), typical_elements(term.updates.type)
    if term.private and isinstance(term.updates, MapBlocks):
        updates = bins * sizes.typical(block_count(term.updates, target.multiprocessors))
    sectors = max(bins * scalar_of(term.type).bytes / SECTOR, 1)
    return updates * ATOMIC_CYCLES / min(sectors, ATOMICS_AT_ONCE) + PRIVATE_OVERHEAD * term.private
