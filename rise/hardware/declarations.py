"""What declaring a hardware primitive takes. Its rule, meaning, cost and emulated body all follow from these."""

from __future__ import annotations

from collections.abc import Callable, Container
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from rise.hardware.targets import Target
from rise.ir import sizes
from rise.ir.analysis.operators import written_out
from rise.ir.build import at_axes, commutative_name, rebuilt, replace, size_of
from rise.ir.calls import WORD, Part, per_word
from rise.ir.errors import RuleError
from rise.ir.indexed import THREADS, Read, Red
from rise.ir.lowered import Primitive
from rise.ir.normalise import normalise
from rise.ir.normalise.inlining import inline_stages
from rise.ir.operations import COMMUTATIVE
from rise.ir.sizes import Size
from rise.ir.terms import Lambda, Op, Term, Var
from rise.ir.traverse import postorder, rewrite
from rise.ir.types import ScalarType, Type, array_of, dense_strides, scalar_of, shape_of, typical_elements
from rise.lang.trace import Argument, trace

MOST_ELEMENTS = 64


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
class OpaqueLayout(FragmentLayout):
    """A layout that only `cuda` knows, which moves it from or to shared memory.

    `position` is where an accumulator's elements are put once it is complete, for whatever then reads it.
    """

    cuda: str = ""
    registers: int = 0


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
    prelude: str = field(default="", kw_only=True)
    """CUDA text that goes before its functions."""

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

    @property
    def takes_only_registers(self) -> bool:
        """Loading the registers of an asynchronous instruction from shared memory would only stall it."""
        return self.group is not None and not isinstance(self.a, Descriptor)

    @property
    def slot_registers(self) -> int:
        return -(-self.accumulator.bytes // 4)

    def elements(self, role: str) -> int:
        """Of `a`, `b` or `c`, in its narrowest instruction."""
        return self.rows * self.columns[0] * self.depth // {"a": self.columns[0], "b": self.rows, "c": self.depth}[role]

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
        formula = inline_stages(program)
        match formula.body if formula.type is c.type else None:
            case Op("add", (Read(first, indices), Red() as total) | (Red() as total, Read(first, indices))) if (
                first is c
            ):
                reads = (term for term in postorder(total.body) if isinstance(term, Read))
                scalars: dict[Term, Term] = {read: factors[read.array] for read in reads if read.array in factors}
                element = Lambda(tuple(factors.values()), replace(total.body, scalars))
                (i, j), k = formula.axes, total.axes[0]
                places = {Read(a, at_axes((i, k))), Read(b, at_axes((k, j)))}
                plain = set(scalars) == places and total.axes == (k,) and indices == at_axes((i, j))
                if commutative_name(total.op) == "add" and plain and not element.free:
                    return element
        raise RuleError(
            f"{self.name}: the meaning is not c[i, j] plus a sum over k of a function of a[i, k] and b[k, j]"
        )


class Accumulation(NamedTuple):
    """A meaning that combines `summand` for `width` elements of each array, and any `total`, by one operation."""

    operation: str
    width: int
    summand: Term
    total: Var | None


@dataclass(frozen=True, eq=False, repr=False)
class ThreadPrimitive(Instruction):
    """An instruction by which one thread computes a scalar from scalars and small arrays."""

    meaning: Callable[..., Any]
    operands: tuple[Type, ...]
    cuda: str
    """Statements that return the result. An array of narrow elements comes in words."""
    rate: float
    """Calls in a cycle on one multiprocessor."""

    @cached_property
    def _program(self) -> Lambda:
        for type_ in self.operands:
            if not isinstance(count := sizes.product(shape_of(type_)), int) or not 0 < count <= MOST_ELEMENTS:
                raise RuleError(f"{self.name}: {type_} does not have 1 to {MOST_ELEMENTS} elements")
        return normalise(trace(self.meaning, [Argument(type_) for type_ in self.operands], {}).term)

    @property
    def parameters(self) -> tuple[Var, ...]:
        return self._program.params

    @cached_property
    def formula(self) -> Term:
        formula = inline_stages(self._program).body if isinstance(self._program.body.type, ScalarType) else None
        if formula is None or formula.free != set(self.parameters) or formula in self.parameters:
            raise RuleError(f"{self.name}: a thread's primitive computes one scalar, from all of its operands")
        return formula

    @cached_property
    def words(self) -> list[list[Var]]:
        """The scalars that each operand comes in."""
        found = []
        for param in self.parameters:
            scalar, count = scalar_of(param.type), typical_elements(param.type)
            each = per_word(scalar) if shape_of(param.type) else 1
            found.append([Var(f"{param.name}.{n}", WORD if each > 1 else scalar) for n in range(-(-count // each))])
        return found

    @cached_property
    def element(self) -> Lambda:
        words = dict(zip(self.parameters, self.words, strict=True))

        def unpacked(term: Term) -> Term | None:
            if type(term) is Red:
                return rewrite(written_out(term), rebuilt, unpacked)
            if isinstance(term, Read) and isinstance(term.array, Var):
                steps = zip(term.indices, dense_strides(shape_of(term.array.type)), strict=True)
                at = sizes.total((size_of(index) or 0) * stride for index, stride in steps)
                if any(index.free for index in term.indices) or not isinstance(at, int):
                    raise RuleError(f"{self.name}: its meaning may index an operand only by constants")
                each, own = per_word(scalar := scalar_of(term.type)), words[term.array]
                word = own[at // each % len(own)]
                return Part(word, at % each, scalar) if each > 1 else word
            return words[term][0] if isinstance(term, Var) and term in words else None

        return Lambda(tuple(word for own in self.words for word in own), rewrite(self.formula, rebuilt, unpacked))

    @cached_property
    def accumulation(self) -> Accumulation | None:
        operation, summand, total = None, self.formula, None
        if isinstance(summand, Op) and summand.name in COMMUTATIVE:
            for own, other in (summand.args, summand.args[::-1]):
                if isinstance(own, Var) and own not in other.free and (total is None or own is self.parameters[-1]):
                    operation, summand, total = self.formula.name, other, own  # type: ignore[attr-defined]
        if not any(shape_of(type_) for type_ in self.operands):
            return Accumulation(operation, 1, summand, total) if operation else None
        if type(summand) is not Red or len(summand.axes) > 1 or not (name := commutative_name(summand.op)):
            return None
        (k,), others = summand.axes, [param for param in self.parameters if param is not total]
        if operation not in (None, name) or any(shape_of(param.type) != (k.extent,) for param in others):
            return None
        scalars: dict[Term, Term] = {Read(x, at_axes([k])): Var(x.name, scalar_of(x.type)) for x in others}
        element = replace(summand.body, scalars)
        return (
            Accumulation(name, sizes.typical(k.extent), element, total) if element.free <= {*scalars.values()} else None
        )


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
