"""The index form: arrays as functions of named axes. Programs are normalised into it, and rules rewrite it.

Each axis has a current range, at first its whole extent. `Gen` and `Red` run over that range in absolute
coordinates, and a loop of `lowered` only narrows it. So an array's type always has the whole extents, though just
the current ranges, its tile, are defined; and tiling substitutes nothing.
"""

from __future__ import annotations

from typing import ClassVar

from rise.ir.errors import RiseTypeError, RiseValueError
from rise.ir.faults import CAUSES
from rise.ir.sizes import Axis
from rise.ir.terms import Lambda, Name, Term, Var, applied, expect
from rise.ir.types import BOOL, I64, ArrayType, TupleType, Type, array_of, element_of, leaf_types, scalar_of, shape_of

# A `program` may take several launches that each do part of a reduction; a `grid` is one launch. A `team` is any
# power of two of a block's threads.
LEVELS = ("program", "grid", "block", "team", "warpgroup", "warp", "thread")
WARP, WARPGROUP = 32, 128
THREADS = {"warpgroup": WARPGROUP, "warp": WARP, "thread": 1}


def over(axes: tuple[Axis, ...], element: Type) -> Type:
    if len(set(axes)) < len(axes):
        raise RiseTypeError(f"an axis is repeated in {axes}")
    return array_of((axis.extent for axis in axes), element)


class Gen(Term, keyword="gen"):
    """The array of `body` over `axes`.

    With a `level`, one unit of that level is to compute it: into memory, or as a `fragment` into registers.
    """

    axes: tuple[Axis, ...]
    body: Term
    level: str | None = None
    fragment: bool = False
    subterms = scope = ("body",)
    binders = ("axes",)

    def infer(self) -> Type:
        if self.level not in (None, *LEVELS):
            raise RiseValueError(f"gen: the level {self.level!r} is not one of {', '.join(LEVELS)}")
        return over(self.axes, self.body.type)


class Read(Term, keyword="read"):
    """One element, with an index for every axis.

    An index may be out of range only where the value is not used: on the side of a `where` that is not chosen.
    """

    array: Term
    indices: tuple[Term, ...]
    subterms = ("array", "indices")

    def infer(self) -> Type:
        if len(self.indices) != len(shape_of(self.array.type)):
            raise RiseTypeError(f"read: {len(self.indices)} indices do not address {self.array.type}")
        for index in self.indices:
            expect("read", "an index", index.type, I64)
        return element_of(self.array.type)


class Red(Term, keyword="red"):
    """`init`, then `body` at each point of `axes` in C order, combined by the associative `op`."""

    op: Lambda
    axes: tuple[Axis, ...]
    body: Term
    init: Term
    subterms: ClassVar[tuple[str, ...]] = ("op", "body", "init")
    binders = ("axes",)
    scope = ("body",)

    def infer(self) -> Type:
        state = self.init.type
        expect("red", "the operand", self.body.type, state)
        expect("red", "the operator's result", applied("red", self.op, state, state), state)
        return state


class Prefix(Red, keyword="prefix"):
    """The same along one axis, up to and including the point `last`: an element of a scan."""

    last: Term
    subterms = ("op", "body", "init", "last")

    def infer(self) -> Type:
        expect("prefix", "the last point", self.last.type, I64)
        if len(self.axes) != 1:
            raise RiseTypeError(f"prefix: runs along one axis, not {self.axes}")
        return super().infer()


class Loop(Term, keyword="loop"):
    """A sequential loop: `states` start as the tuple `init`, and become the tuple `step` for each value of `axis`.

    It runs `times` steps if that is given, and stops sooner if `until` holds before a step. The result is the last
    tuple of states, or with `history` the array of the tuples after each step. States are scalars, in a loop that
    one thread runs, or arrays in global memory, in a loop of launches.
    """

    axis: Axis
    states: tuple[Var, ...]
    step: Term
    init: Term
    times: Term | None = None
    until: Term | None = None
    history: bool = False
    subterms = ("step", "init", "times", "until")
    binders = ("axis", "states")
    scope = ("step", "until")

    def infer(self) -> Type:
        state = TupleType(tuple(variable.type for variable in self.states))
        expect("loop", "a step", self.step.type, state)
        expect("loop", "the first state", self.init.type, state)
        for part, type_ in ((self.times, I64), (self.until, BOOL)):
            if part is not None:
                expect("loop", "a stopping rule", part.type, type_)
                if self.history:
                    raise RiseValueError("loop: one that keeps its history cannot stop early")
        return ArrayType(self.axis.extent, state) if self.history else state


class Combine(Term, keyword="combine"):
    """`base` with updates combined in by `op`, in any order.

    `updates` is an array of tuples: whether the update counts, its index on each axis of `base`, and its value.
    If `private`, each block first combines its updates in `copies` copies of the array in shared memory.
    """

    op: Lambda
    base: Term
    updates: Term
    private: bool = False
    copies: int | None = None
    subterms = ("op", "base", "updates")

    def infer(self) -> Type:
        scalar, rank = scalar_of(self.base.type), len(shape_of(self.base.type))
        expect("combine", "an update", element_of(self.updates.type), TupleType((BOOL, *[I64] * rank, scalar)))
        expect("combine", "the operator's result", applied("combine", self.op, scalar, scalar), scalar)
        return self.base.type


class Bind(Term, keyword="bind"):
    """One line of a `Store`: a variable for each of the value's `leaf_types`."""

    variables: tuple[Var, ...]
    value: Term
    subterms = ("value",)

    def infer(self) -> Type:
        if [variable.type for variable in self.variables] != leaf_types(self.value.type):
            raise RiseTypeError(f"store: {[v.type for v in self.variables]} cannot hold {self.value.type}")
        return self.value.type


class Store(Term, keyword="store"):
    """Writes values to their variables' memory in order, each seeing the earlier ones, and then is `body`.

    A store to global memory ends a kernel.
    """

    binds: tuple[Bind, ...]
    body: Term
    subterms = scope = ("binds", "body")

    def infer(self) -> Type:
        if not all(isinstance(bind, Bind) for bind in self.binds):
            raise RiseTypeError("store: expected a list of bindings")
        return self.body.type

    @property
    def bound(self) -> tuple[Name, ...]:
        return tuple(variable for bind in self.binds for variable in bind.variables)

    def find_free(self) -> frozenset[Name]:
        free = set(self.body.free)
        for bind in reversed(self.binds):
            free.difference_update(bind.variables)
            free.update(bind.free)
        return frozenset(free)


class Checked(Term, keyword="checked"):
    """A program's `result`, or if `fault` is true, an error for one of the `causes`."""

    result: Term
    fault: Term
    causes: tuple[str, ...] = ("index",)
    subterms = ("result", "fault")

    def infer(self) -> Type:
        expect("checked", "the fault", self.fault.type, BOOL)
        if not self.causes or not CAUSES.keys() >= set(self.causes):
            raise RiseValueError(f"checked: its causes are some of {', '.join(CAUSES)}")
        return self.result.type


class Pack(Term, keyword="pack"):
    """The value of type `whole` whose `leaf_types` are held by `leaves`. It moves no data."""

    leaves: tuple[Term, ...]
    whole: Type
    subterms = ("leaves",)

    def infer(self) -> Type:
        if [leaf.type for leaf in self.leaves] != leaf_types(self.whole):
            raise RiseTypeError(f"pack: {[leaf.type for leaf in self.leaves]} do not make up {self.whole}")
        return self.whole


def results_of(program: Store) -> tuple[Term, ...]:
    """The arrays that a normalised program returns, one for each leaf of its result."""
    result = program.body.result if isinstance(program.body, Checked) else program.body
    return result.leaves if isinstance(result, Pack) else (result,)
