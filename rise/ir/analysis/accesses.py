"""How a term walks through global memory."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from rise.ir import sizes
from rise.ir.build import in_range, size_of, zero
from rise.ir.calls import Words
from rise.ir.indexed import Read
from rise.ir.sizes import Axis, Size
from rise.ir.terms import Cast, Op, Table, Term, Var, free_in
from rise.ir.traverse import postorder
from rise.ir.types import Memory, ScalarType, dense, scalar_of, shape_of

# The step taken for an index that depends on data: far enough to leave any cache line.
SCATTERED = 1 << 20
_ANY_INDEX = Axis("#any", sizes.LARGEST_SIZE)


def memory_of(array: Term) -> Memory | None:
    return dense(array.type) if isinstance(array, Table) else array.memory if isinstance(array, Var | Words) else None


def space_of(array: Term) -> str | None:
    return memory.space if (memory := memory_of(array)) else None


def reads_in(term: Term, space: str) -> list[Read]:
    return [read for read in _reads(term) if space_of(read.array) == space]


@lru_cache(maxsize=1024)
def _reads(term: Term) -> tuple[Read, ...]:
    if len(term.children) == 1 and not isinstance(term, Read) and shape_of(term.type):
        # Schedules of one formula differ only in the patterns around it.
        return _reads(term.children[0])
    return tuple(part for part in postorder(term) if isinstance(part, Read))


def types_read(*terms: Term) -> dict[object, set[ScalarType | None]]:
    """For each array, what its elements are cast to; and None, if they have any other use."""
    found: dict[object, set[ScalarType | None]] = defaultdict(set)
    for term in postorder(*terms):
        for child in term.children:
            if isinstance(child, Read):
                found[child.array].add(term.to if isinstance(term, Cast) else None)
    return found


@lru_cache(maxsize=4096)
def address(read: Read) -> Size | None:
    """The element's offset in a global array, if it depends on no data and is proved to exist."""
    memory = memory_of(read.array)
    if not memory or memory.space != "global" or not all(map(in_range, read.indices, shape_of(read.array.type))):
        return None
    return sizes.total(memory.step(n, size_of(index) or 0) for n, index in enumerate(read.indices))


@lru_cache(maxsize=4096)
def typical_step(read: Read, axis: Axis) -> int:
    """About how many elements apart a global read lands for neighbouring values of `axis`."""
    memory, step = memory_of(read.array), 0
    assert memory is not None
    strides = []
    for index, stride in zip(read.indices, memory.strides, strict=True):
        if axis in index.free:
            size = size_of(index)
            if size is None:
                return SCATTERED
            # Away from the borders, and at no round number, where a quotient might jump.
            middle = {a: sizes.typical(a.extent) * 3 // 7 & ~1 for a in index.free if isinstance(a, Axis)}
            here, after = (sizes.substitute(size, middle | {axis: middle[axis] + n}) for n in (0, 1))
            strides.append(sizes.typical(stride))
            step += sizes.typical(after - here) * strides[-1]
    return abs(step or min(strides, key=abs, default=0))


def by_locality(term: Term, axes: Iterable[Axis]) -> tuple[Axis, ...]:
    """`axes`, ordered so that the last one moves least through the memory that `term` reads."""
    axes, reads = tuple(axes), reads_in(term, "global")
    main = max(reads, key=lambda read: len(read.free.intersection(axes)), default=None)
    if main is None:
        return axes
    return tuple(sorted(axes, key=lambda axis: (-(typical_step(main, axis) or SCATTERED), axis.extent != 1)))


@dataclass(frozen=True)
class Box:
    """A read that is a plain strided array over some axes, in 16-byte-aligned rows: what copy engines can move."""

    array: Var
    offset: Size
    strides: tuple[Size, ...]
    """In elements, for each axis but the last, which is contiguous."""


@lru_cache(maxsize=4096)
def box_of(term: Term, axes: Sequence[Axis]) -> Box | None:
    if not isinstance(term, Read) or not isinstance(term.array, Var) or not axes or (at := address(term)) is None:
        return None
    chunk = 16 // scalar_of(term.type).bytes
    # An axis of length 1 never steps, so any stride describes it.
    steps = [chunk if axis.extent == 1 else sizes.coefficient_of(at, axis) for axis in axes[:-1]]
    strides = tuple(step for step in steps if step is not None and not _has_axes(step) and sizes.typical(step) > 0)
    offset = sizes.substitute(at, dict.fromkeys(axes, 0))
    contiguous = axes[-1].extent == 1 or sizes.coefficient_of(at, axes[-1]) == 1
    aligned = all(sizes.divisor_of(size) % chunk == 0 for size in (offset, *strides))
    assert term.array.memory is not None
    if contiguous and aligned and len(strides) == len(steps) and term.array.memory.alignment % 16 == 0:
        return None if _has_axes(offset) else Box(term.array, offset, strides)
    return None


@dataclass(frozen=True)
class Chunks:
    """A read whose last axis lies in aligned 16-byte chunks, each of which is zero unless `conditions` hold."""

    read: Read
    conditions: tuple[Term, ...]


@lru_cache(maxsize=4096)
def chunks_of(term: Term, along: Axis) -> Chunks | None:
    conditions = []
    while isinstance(term, Op) and term.name == "where" and term.args[2] is zero(term):
        condition, term, _ = term.args
        conditions.append(condition)
    if not isinstance(term, Read) or not isinstance(term.array, Var | Words) or space_of(term.array) != "global":
        return None
    memory, chunk, offset = term.array.memory, 16 // scalar_of(term.type).bytes, list[Size]()
    assert memory is not None
    for n, (index, extent) in enumerate(zip(term.indices, shape_of(term.array.type), strict=True)):
        if along in index.free and not in_range(index, extent):
            return None
        offset.append(memory.step(n, _ANY_INDEX if (size := size_of(index)) is None else size))
    at = sizes.total(offset)
    starts = (sizes.substitute(part, {along: 0}) for part in offset)
    aligned = memory.alignment % 16 == 0 and all(sizes.divisor_of(start) % chunk == 0 for start in starts)
    if aligned and sizes.coefficient_of(at, along) == 1 and along not in free_in(conditions):
        return Chunks(term, tuple(conditions))
    return None


def run_width(offset: Size, step: Axis, alignment: int, scalar: ScalarType) -> int:
    """The most elements that one access can move, of the run that `step` takes through an array from `offset`."""
    direction = sizes.coefficient_of(offset, step)
    if direction not in (1, -1):
        return 1
    start = sizes.divisor_of(sizes.substitute(offset, {step: 0}) + (direction == -1))
    return math.gcd(start, sizes.typical(step.extent), max(min(alignment, 16) // scalar.bytes, 1))


def _has_axes(size: Size) -> bool:
    return any(isinstance(variable, Axis) for variable in sizes.variables(size))
