"""What declaring a hardware primitive takes. Its rule, meaning, cost and emulated body all follow from these."""

from __future__ import annotations

from collections.abc import Callable, Container
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from rise.hardware.targets import Target
from rise.ir.build import commutative_name, replace
from rise.ir.errors import RiseTypeError
from rise.ir.indexed import THREADS, Read, Red
from rise.ir.lowered import Primitive
from rise.ir.normalise import normalise
from rise.ir.normalise.inlining import inline_stages
from rise.ir.sizes import Size
from rise.ir.terms import Lambda, Op, Term, Var
from rise.ir.traverse import postorder
from rise.ir.types import ScalarType, array_of
from rise.lang.trace import Argument, trace


@dataclass(frozen=True)
class FragmentLayout:
    """Which element of a matrix each thread holds in each of its slots."""

    position: Callable[[Size, Size], tuple[Size, Size]]
    """From thread and slot to row and column."""
    run: int = 1
    """How many consecutive slots are neighbours in a row."""
    strip: int = 0
    """If each warp holds a strip of whole rows, in slots that go from left to right: how many rows."""


@dataclass(frozen=True)
class Descriptor:
    """An operand that the instruction reads from shared memory."""

    swizzle: int
    cuda: str
    """An expression for the operand that starts `chunks` times 16 bytes past the shared `address`.

    `leading` is the bytes between its panels, and `stride` those between its groups of 8 rows.
    """
    transposes: bool = True
    """Whether its depth need not be the contiguous axis."""


@dataclass(frozen=True)
class Group:
    """How to wait for asynchronous instructions: `commit` closes a group, and `wait` leaves `pending` unfinished."""

    commit: str
    wait: str
    begin: str = ""


@dataclass(frozen=True, eq=False, repr=False)
class Instruction(Primitive):
    generations: Container[int]

    def runs_on(self, target: Target) -> bool:
        return target.generation in self.generations


@dataclass(frozen=True)
class Variant:
    """One member of a contraction's family. A shared operand is transposed if its depth is not contiguous."""

    columns: int
    a_transposed: bool = False
    b_transposed: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class Contraction(Instruction):
    """An instruction that adds a product of two matrices to an accumulator."""

    meaning: Callable[..., Any]
    """A program of `a`, `b` and `c`: what `c` becomes."""
    operands: tuple[ScalarType, ScalarType]
    accumulator: ScalarType
    level: str
    rows: int
    columns: tuple[int, ...]
    depth: int
    a: FragmentLayout | Descriptor
    b: FragmentLayout | Descriptor
    c: FragmentLayout
    cuda: Callable[[Variant], str]
    """Statements on `a`, `b` and `c`. A fragment is a pointer to its registers, a descriptor a u64."""
    rate: float
    """The share of the target's `tensor_rate` that it reaches, counted in bytes of operands."""
    group: Group | None = None

    @property
    def threads(self) -> int:
        return THREADS[self.level]

    @property
    def operand_bytes(self) -> int:
        return self.operands[0].bytes

    def multiply_adds(self, target: Target) -> float:
        """In a cycle, on one multiprocessor."""
        return target.tensor_rate * self.rate * 2 / self.operand_bytes

    def width(self, columns: int) -> int | None:
        """The widest instruction that tiles `columns`."""
        return max((width for width in self.columns if columns % width == 0), default=None)

    @cached_property
    def element(self) -> Lambda:
        rows, columns, depth = self.rows, self.columns[0], self.depth
        operands = map(array_of, ((rows, depth), (depth, columns)), self.operands)
        types = (*operands, array_of((rows, columns), self.accumulator))
        program = normalise(trace(self.meaning, [Argument(type_) for type_ in types], {}).term)
        a, b, c = program.params
        factors: dict[Term, Var] = {a: Var("a", self.operands[0]), b: Var("b", self.operands[1])}
        match inline_stages(program).body:
            case Op("add", (Read(first), Red() as total) | (Red() as total, Read(first))) if first is c:
                reads = (term for term in postorder(total.body) if isinstance(term, Read))
                scalars: dict[Term, Term] = {read: factors[read.array] for read in reads if read.array in factors}
                element = Lambda(tuple(factors.values()), replace(total.body, scalars))
                if commutative_name(total.op) == "add" and not element.free:
                    return element
        raise RiseTypeError(f"{self.name}: the meaning is not `c` plus a sum over elements of `a` and `b`")


@dataclass(frozen=True, eq=False, repr=False)
class ChunkCopy(Instruction):
    """Each thread starts a copy of 16 bytes from global to shared memory, of which the first `bytes` exist."""

    cuda: str
    group: Group


@dataclass(frozen=True, eq=False, repr=False)
class BoxCopy(Instruction):
    """One thread starts a copy of a whole box between global memory and a swizzled shared tile.

    Loads complete on a barrier and fill what lies outside the array with zeros. Stores complete in groups.
    """

    load: str
    multicast: str
    store: str
    group: Group
    rank: int
    longest: int


@dataclass(frozen=True, eq=False, repr=False)
class MatrixCopy(Instruction):
    """A warp moves matrices of 8 rows of 16 bytes between shared memory and registers, one register for each.

    Lane `8 * q + r` gives the address of row `r` of matrix `q`, and each lane has 4 bytes of a row of each matrix.
    """

    cuda: str
    layouts: tuple[FragmentLayout, ...]
    """The layouts that are made of such matrices."""
    loads: bool
