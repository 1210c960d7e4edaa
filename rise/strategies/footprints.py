"""What a formula costs one thread: its arithmetic, and the memory that a group of threads touches through it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache

from rise.backend.tally import UNKNOWN_STEPS
from rise.hardware.declarations import ThreadPrimitive
from rise.hardware.targets import SECTOR
from rise.ir import sizes
from rise.ir.accesses import space_of, typical_step
from rise.ir.calls import Call, Word
from rise.ir.indexed import Loop, Read, Red
from rise.ir.operations import OPERATIONS
from rise.ir.sizes import Axis
from rise.ir.terms import Cast, Op, Term
from rise.ir.traverse import needs, postorder
from rise.ir.types import F64, scalar_of

TYPICAL_LANES = 128


@dataclass(frozen=True)
class Formula:
    """The work of one loop body, or of an element outside its loops."""

    operations: int
    f64_operations: int
    reads: tuple[Read, ...]
    loops: tuple[tuple[tuple[Axis, ...], Formula], ...]


@lru_cache(maxsize=1024)
def _loops_before(loop: Term) -> tuple[Term, ...]:
    """The other loops that run once before `loop`, and not at each of its steps."""
    before = postorder(*needs(loop), children=lambda term: () if isinstance(term, Red | Loop) else term.children)
    return tuple(term for term in before if isinstance(term, Red | Loop))


@lru_cache(maxsize=1024)
def formula_of(*roots: Term, done: tuple[Term, ...] = ()) -> Formula:
    narrow = wide = 0
    reads, loops = [], []

    def children(term: Term) -> tuple[Term, ...]:
        return () if term in done else _loops_before(term) if isinstance(term, Red | Loop) else term.children

    for term in postorder(*roots, children=children):
        match term:
            case _ if term in done:
                pass
            case Op(name, args):
                narrow += OPERATIONS[name].work
                wide += OPERATIONS[name].work * (args[-1].type is F64)
            case Call(ThreadPrimitive(rate=rate)):
                narrow += max(round(TYPICAL_LANES / rate), 1)
            case Word(items):
                narrow += len(items) - 1
            case Cast():
                narrow += 1
            case Read(array) if space_of(array) != "registers":
                reads.append(term)
            case Red(operator, axes, body):
                loops.append((axes, formula_of(body, operator.body, done=_loops_before(term))))
            case Loop(axis, _, step, _, times):
                counter = axis if times is None else Axis(axis.name, UNKNOWN_STEPS)
                loops.append(((counter,), formula_of(step, done=_loops_before(term))))
    return Formula(narrow, wide, tuple(reads), tuple(loops))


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
    return SECTOR * touched(read, [(axis, min(tile.get(axis, n), n), 1) for axis, n in extents.items()], SECTOR)
