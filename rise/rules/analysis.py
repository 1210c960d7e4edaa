"""What the scheduling rules ask about a tile's body."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from rise.ir import sizes
from rise.ir.accesses import by_locality, reads_in, space_of
from rise.ir.build import unused_name
from rise.ir.indexed import Gen, Loop, Read, Red
from rise.ir.sizes import Axis
from rise.ir.terms import Cast, Term, Var
from rise.ir.traverse import postorder
from rise.ir.types import HALVES, ScalarType, scalar_of


def trips(axes: Iterable[Axis]) -> int:
    return sizes.typical(sizes.product(axis.extent for axis in axes))


def longest(axes: Sequence[Axis]) -> Axis:
    """The last of them, if several are as long."""
    return max(reversed(axes), key=lambda axis: sizes.typical(axis.extent))


def outer_reductions(body: Term) -> list[Red]:
    """The reductions that no other loop encloses."""
    terms = postorder(body, children=lambda term: () if isinstance(term, Red | Loop) else term.children)
    return [term for term in terms if isinstance(term, Red)]


def is_accumulating(gen: Gen) -> bool:
    """Whether `gen` is one step of a fold over tiles."""
    match gen.body:
        case Red(init=Read(array)):
            return space_of(array) == "registers"
    return False


def operands(axes: Sequence[Axis], reduction: Red) -> list[Term]:
    """The largest parts of a reduction's body that stay the same along one of `axes`, below any widening cast."""
    axes = [axis for axis in axes if axis in reduction.body.free]

    def is_reused(term: Term) -> bool:
        return isinstance(term.type, ScalarType) and not term.free.issuperset(axes) and not _widens(term)

    def descend(term: Term) -> Iterable[Term]:
        return () if is_reused(term) or isinstance(term, Read | Red | Loop) else term.children

    found = postorder(reduction.body, children=descend)
    return [term for term in found if is_reused(term) and not term.free.isdisjoint(reduction.axes)]


def _widens(term: Term) -> bool:
    """A half is narrow enough already, and is what tensor cores take."""
    return isinstance(term, Cast) and term.to not in HALVES and term.to.bytes > scalar_of(term.value.type).bytes


def reuses_operands(axes: Sequence[Axis], reduction: Red) -> bool:
    """Whether a tile of outputs shares what it reads, in two directions."""
    reused = operands(axes, reduction)
    directions = {term.free.intersection(axes) for term in reused} - {frozenset()}
    distinct = all(axis in reduction.free or axis.extent == 1 for axis in axes)
    return isinstance(reduction.type, ScalarType) and distinct and len(directions) > 1


def main_reduction(gen: Gen) -> Red | None:
    """The longest outer reduction whose operands a tile of `gen` shares."""
    candidates = [term for term in outer_reductions(gen.body) if reuses_operands(gen.axes, term)]
    return max(candidates, key=lambda reduction: trips(reduction.axes), default=None)


def storage_axes(operand: Term, axes: Sequence[Axis], reduction: Red) -> tuple[Axis, ...]:
    """The axes to store an operand over: those that all operands have, then the rest in their order in memory.

    Of several reduced axes, only the longest, along which steps are taken, may come last.
    """
    parts = [part for part in operands(axes, reduction) if not part.free.isdisjoint(axes)]
    own = [axis for axis in (*axes, *reduction.axes) if axis in operand.free]
    batch = [axis for axis in own if axis in axes and all(axis in part.free for part in parts)]
    batch += [axis for axis in own if axis in reduction.axes and axis is not longest(reduction.axes)]
    return (*batch, *by_locality(operand, (axis for axis in own if axis not in batch)))


def name_after(operand: Term, suffix: str, taken: set[str]) -> str:
    """A name for a copy of `operand`, after the array that it reads."""
    arrays = [read.array.name for read in reads_in(operand, "global") if isinstance(read.array, Var)]
    name = unused_name(f"{arrays[-1].removesuffix('_packed') if arrays else 'operand'}_{suffix}", taken)
    taken.add(name)
    return name


def names_in(term: Term) -> set[str]:
    return {name.name for part in postorder(term) for name in (*part.bound, *part.free)}
