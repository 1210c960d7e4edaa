"""What a formula costs one thread: its arithmetic, and the memory that a group of threads touches through it."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from rise.backend.check.demands import counters_of
from rise.backend.emit.tally import UNKNOWN_STEPS
from rise.backend.layout.shared_tiles import CHUNK
from rise.hardware.declarations import ThreadPrimitive
from rise.hardware.targets import SECTOR, Target
from rise.ir import sizes
from rise.ir.analysis.accesses import address, memory_of, reads_in, space_of, typical_step
from rise.ir.analysis.operators import in_order
from rise.ir.analysis.work import Work, total_work
from rise.ir.build import at_axes, instantiate, size_of
from rise.ir.calls import Call
from rise.ir.indexed import Loop, Read, Red
from rise.ir.sizes import Axis, Binary
from rise.ir.terms import Lambda, Term, Var
from rise.ir.traverse import needs, postorder
from rise.ir.types import scalar_of, shape_of, typical_elements

TYPICAL_LANES = 128


@dataclass(frozen=True)
class Formula:
    """The work of one loop body, or of an element outside its loops."""

    work: Work
    reads: tuple[Read, ...]
    loops: tuple[tuple[tuple[Axis, ...], Formula], ...]

    def instructions(self, target: Target) -> float:
        """For its arithmetic. One in f64 counts for as many as the other lanes could issue in its time."""
        return self.work.instructions + self.work.f64 * (target.lanes / target.f64_lanes - 1)


@lru_cache(maxsize=1024)
def formula_of(*roots: Term, done: tuple[Term, ...] = ()) -> Formula:
    """What a loop does not vary is counted before it, once."""
    known = set(done)

    def children(term: Term) -> Iterable[Term]:
        return () if term in known else (child for child in needs(term) if not isinstance(child, Lambda))

    terms = [term for term in postorder(*roots, children=children) if term not in known]
    work, loops = total_work(terms), []
    for term in terms:
        match term:
            case Call(ThreadPrimitive(rate=rate)):
                work = work._replace(instructions=work.instructions + max(round(TYPICAL_LANES / rate), 1) - 1)
            case Red(_, axes):
                loops.append((axes, formula_of(reduction_step(term), done=needs(term))))
            case Loop(axis, _, step, _, times, until):
                counter = axis if times is None else Axis(axis.name, UNKNOWN_STEPS)
                loops.append(((counter,), formula_of(*filter(None, (step, until)), done=needs(term))))
    reads = (term for term in terms if isinstance(term, Read) and space_of(term.array) != "registers")
    return Formula(work, tuple(reads), tuple(loops))


@lru_cache(maxsize=256)
def reduction_step(reduction: Red) -> Term:
    """The total after one more element, as the thread that takes that element computes it."""
    operator = in_order(reduction)
    total = Var("#total", reduction.type)
    return instantiate(operator.body, operator.params, (total, reduction.body))


@lru_cache(maxsize=1024)
def loads_of(reads: tuple[Read, ...]) -> list[Read]:
    """One of each set of reads that lie in the same aligned 16 bytes, since nvcc joins those."""

    def chunk(read: Read) -> object:
        at, memory, count = address(read), memory_of(read.array), CHUNK // scalar_of(read.type).bytes
        if at is None or memory is None or memory.alignment < CHUNK:
            return read
        offset = dict(sizes.monomials(at)).get((), 0)
        return read if sizes.divisor_of(at - offset) % count else (read.array, at - offset % count)

    return list({chunk(read): read for read in reads}.values())


def all_reads(formula: Formula) -> list[Read]:
    return [*formula.reads, *(read for _, inner in formula.loops for read in all_reads(inner))]


def touched(read: Read, ranges: Iterable[tuple[Axis, int, int]], unit: int) -> int:
    """How many `unit`-byte pieces of memory a global read touches, as each axis takes a count of steps of a size."""
    width = scalar_of(read.type).bytes
    walks = sorted(
        (typical_step(read, axis) * step * width, count) for axis, count, step in ranges if axis in read.free
    )
    pieces, run = 1, width
    for stride, count in walks:
        if stride <= max(run, unit):
            run += stride * (count - 1)
        else:
            pieces *= count
    return pieces * math.ceil(run / unit)


def bytes_touched(read: Read, tile: Mapping[Axis, int]) -> int:
    """Over a tile, and over the whole extent of each axis that the tile does not name."""
    extents = {axis: max(sizes.typical(axis.extent), 1) for axis in read.free if isinstance(axis, Axis)}
    ranges = [(axis, min(tile.get(axis, n), n), 1) for axis, n in extents.items()]
    found, memory = SECTOR * touched(read, ranges, SECTOR), memory_of(read.array)
    if memory and memory.group_stride != 0:
        # The steps within a group say nothing of how far apart the groups lie.
        points = min(math.prod(count for _, count, _ in ranges), typical_elements(read.array.type))
        return max(found, points * scalar_of(read.type).bytes)
    return max(found, _unravelled_elements(read, ranges) * scalar_of(read.type).bytes)


def _unravelled_elements(read: Read, ranges: Sequence[tuple[Axis, int, int]]) -> int:
    """Where a flat index is taken apart, its steps say nothing of the jumps between rows. Each point is an element."""
    indices = [size for index in read.indices if (size := size_of(index)) is not None]
    atoms = [atom for index in indices for product, _ in sizes.monomials(index) for atom in product]
    if len(indices) < len(read.indices) or not any(isinstance(x, Binary) and x.operator == "%" for x in atoms):
        return 0
    tile = {axis: Axis(axis.name, count) for axis, count, _ in ranges}
    spans = (high - low + 1 for low, high in (sizes.bounds(sizes.substitute(index, tile)) for index in indices))
    return min(math.prod(count for _, count, _ in ranges), math.prod(spans), typical_elements(read.array.type))


@lru_cache(maxsize=64)
def _fetched(reads: tuple[Read, ...], counters: frozenset[Axis]) -> int:
    sizes_of: dict[Term, list[int]] = defaultdict(list)
    for read in reads:
        sizes_of[read.array].append(bytes_touched(read, dict.fromkeys(counters, 1)))
    total, records = 0, defaultdict(list)
    for array, own in sizes_of.items():
        shape, width, memory = shape_of(array.type), scalar_of(array.type).bytes, memory_of(array)
        dense = typical_elements(array.type) * width
        if sum(own) < dense or not isinstance(array, Var) or not memory or not shape or memory.group_stride != 0:
            total += min(sum(own), dense)
            continue
        # It may lie among other data, such as the other fields of its records, which share its sectors.
        whole = bytes_touched(Read(array, at_axes(Axis(f"i{n}", size) for n, size in enumerate(shape))), {})
        span = width * max(abs(sizes.typical(size * step)) for size, step in zip(shape, memory.strides, strict=True))
        if whole > dense + SECTOR:
            records[array.name.rpartition(".")[0] or array.name, span].append(whole)
        else:
            total += min(dense, whole)
    return total + sum(min(sum(fields), span) for (_, span), fields in records.items())


def bytes_fetched(launch: Term) -> int:
    """What it reads of global memory, if the caches keep all that is read again."""
    return _fetched(tuple(reads_in(launch, "global")), counters_of(launch))
