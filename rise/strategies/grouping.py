"""Groups stages into kernels: decides which arrays are computed where they are read, and which are stored."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass, field

from rise.ir import sizes
from rise.ir.build import LONGEST_INDEX, in_range, instantiate, items, rebuilt, size_of
from rise.ir.indexed import Bind, Combine, Gen, Loop, Read, Red, Store
from rise.ir.operations import OPERATIONS
from rise.ir.sizes import Axis
from rise.ir.terms import Lambda, Name, Op, Term, Var
from rise.ir.traverse import needs, postorder
from rise.ir.types import ArrayType, shape_of
from rise.strategies.naming import with_canonical_names

# Operations that cost about as much as storing an element and reading it back.
WORK_OF_A_STORE = 100
# Each kernel that computes an array afresh reads all that it comes from. No more than this many do.
MOST_READERS = 4
# A loop of no more steps than this counts as part of an element's arithmetic.
SHORT_LOOP = 32
# An array this many times larger than what it is computed from, such as an outer product, is rarely worth storing.
EXPANSION = 8
# Even one that takes a reduction is not stored if that has so few steps, or if it has so many elements.
FEW_STEPS, UNSTORABLE = 8, 1 << 31


def group(program: Lambda) -> Lambda:
    """The normalised `program` with one stage for each kernel, under canonical names."""
    assert isinstance(program.body, Store)
    return with_canonical_names(program.replace(body=_Grouping(program.body).run()))


@dataclass(eq=False)
class _Kernel:
    axes: tuple[Axis, ...]
    loops: bool
    """Whether it has a long loop. The rules schedule one such loop in a kernel."""


@dataclass(frozen=True)
class _Access:
    read: Read
    kernel: _Kernel
    inner: tuple[Axis, ...]
    """The axes of the loops around the read, inside the kernel's own."""


@dataclass
class _Origin:
    """What it takes to compute an element afresh from arrays that are stored anyway."""

    work: dict[Term, int] = field(default_factory=dict)
    elements: int = 1
    reduced: int = 0
    """The elements of the largest of those arrays that a long loop computes."""


class _Grouping:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.accesses: dict[Term, dict[_Access, None]] = defaultdict(dict)
        self.formulas: dict[Term, Term] = {}
        self.pinned: set[Name] = set(store.body.free)
        self.origins: dict[Term, _Origin] = {}
        self.computed_once: set[Term] = set()
        for bind in store.binds:
            self._trace_origin(bind)

    def run(self) -> Store:
        kept = []
        for bind in reversed(self.store.binds):
            value, accesses = bind.value, [access for v in bind.variables for access in self.accesses[v]]
            pinned = not self.pinned.isdisjoint(bind.variables) or isinstance(value, Var)
            if not (pinned or accesses):
                continue
            if not pinned and isinstance(value, Gen) and self._fuses(value, bind.variables[0], accesses):
                self._fuse(value, bind.variables, accesses)
            else:
                kept.append(self._keep(bind))
        return Store(tuple(self._expanded(bind) for bind in reversed(kept)), self.store.body)

    def _trace_origin(self, bind: Bind) -> None:
        if not isinstance(bind.value, Gen):
            return
        origin, parts = _Origin(), list(postorder(bind.value.body))
        for term in parts:
            if isinstance(term, Op | Read):
                origin.work[term] = OPERATIONS[term.name].work if isinstance(term, Op) else 0
            if isinstance(term, Read):
                earlier = self.origins.get(term.array) or _Origin({term: 2}, _elements(term.array))
                origin.elements = max(origin.elements, earlier.elements)
                # Past a point the exact figure no longer matters, and adding it up would take quadratic time.
                origin.work.update(itertools.islice(earlier.work.items(), EXPANSION * WORK_OF_A_STORE // 2))
                origin.reduced = max(origin.reduced, earlier.reduced)
        steps = _longest_loop(bind.value.body)
        for variable in bind.variables:
            count = _elements(variable)
            # A sequential loop is never computed afresh: off the array's edge, it might not end.
            sequential = any(isinstance(term, Loop) for term in parts)
            afresh = count > EXPANSION * origin.elements and (steps <= FEW_STEPS or count > UNSTORABLE)
            if steps and (sequential or not afresh):
                self.origins[variable] = _Origin({variable: 2}, count, count * (steps > SHORT_LOOP))
                self.computed_once.add(variable)
            else:
                self.origins[variable] = origin

    def _fuses(self, stage: Gen, variable: Var, accesses: list[_Access]) -> bool:
        copies = {(access.kernel, access.read.indices) for access in accesses}
        if isinstance(stage.body.type, ArrayType):
            return False
        if any(len(str(size_of(index))) > LONGEST_INDEX for _, indices in copies for index in indices):
            return False
        if variable in self.computed_once:
            steps = _longest_loop(stage.body)
            room = all(steps <= SHORT_LOOP or not (access.kernel.loops or access.inner) for access in accesses)
            return len(copies) <= 1 and room and all(_reads_each_once(access) for access in accesses)
        origin = self.origins[variable]
        reused = any(access.inner and not _reads_each_once(access) for access in accesses)
        if reused and origin.reduced >= _elements(variable):
            # Something this large must be stored between the two loops. As the first one's epilogue it comes free.
            return False
        scale = EXPANSION if _elements(variable) > EXPANSION * origin.elements else 1
        cheap = len(copies) * sum(origin.work.values()) <= scale * WORK_OF_A_STORE
        return len(copies) <= 1 or (cheap and len({kernel for kernel, _ in copies}) <= scale * MOST_READERS)

    def _fuse(self, stage: Gen, variables: tuple[Var, ...], accesses: list[_Access]) -> None:
        for access in accesses:
            element = instantiate(stage.body, stage.axes, access.read.indices)
            formula = self.formulas[access.read] = items(element)[variables.index(access.read.array)]
            access.kernel.loops |= _longest_loop(stage.body) > SHORT_LOOP
            self._note_reads(formula, access.kernel, access.inner)

    def _keep(self, bind: Bind) -> Bind:
        match bind.value:
            case Gen(axes, body):
                self._note_reads(body, _Kernel(axes, _longest_loop(body) > SHORT_LOOP), ())
            case Combine(operator, Gen() as base, Gen() as updates):
                self.pinned |= operator.free
                for part in (base, updates):
                    self._note_reads(part.body, _Kernel(part.axes, True), ())
            case Loop() as loop:
                parts = {name: part for name in loop.scope if isinstance(part := getattr(loop, name), Store)}
                bind = bind.replace(value=loop.replace(**{name: _Grouping(p).run() for name, p in parts.items()}))
                self.pinned |= bind.free
        return bind

    def _note_reads(self, root: Term, kernel: _Kernel, inner: tuple[Axis, ...], hoisted: Container[Term] = ()) -> None:
        """What does not depend on a loop is computed before it, and so is noted once however many loops share it."""
        for term in postorder(root, children=lambda term: () if term in hoisted else needs(term)):
            if term in hoisted:
                continue
            if isinstance(term, Read):
                self.accesses[term.array][_Access(term, kernel, inner)] = None
            for part in term.gather(term.scope):
                self._note_reads(part, kernel, (*inner, *_loop_axes(term)), set(needs(term)))

    def _expanded(self, bind: Bind) -> Bind:
        if not isinstance(bind.value, Gen | Combine):
            return bind
        done: dict[Term, Term] = {}
        for term in postorder(bind.value, children=lambda t: [self.formulas[t]] if t in self.formulas else t.children):
            fused = term in self.formulas
            done[term] = done[self.formulas[term]] if fused else rebuilt(term, [done[c] for c in term.children])
        return bind.replace(value=done[bind.value])


def _elements(array: Term) -> int:
    return math.prod(map(sizes.typical, shape_of(array.type)))


def _loop_axes(term: Term) -> tuple[Axis, ...]:
    return tuple(name for name in term.bound if isinstance(name, Axis))


def _longest_loop(body: Term) -> int:
    """The steps of the longest loop in `body`, or 0 if it has none."""
    loops = (_loop_axes(term) for term in postorder(body) if isinstance(term, Red | Loop))
    return max((max(1, math.prod(sizes.typical(axis.extent) for axis in axes)) for axes in loops), default=0)


def _reads_each_once(access: _Access) -> bool:
    """Whether each point of the reader takes an element of its own, which exists, by a plain affine index."""
    unmatched = {axis for axis in (*access.kernel.axes, *access.inner) if axis.extent != 1}
    for index, extent in zip(access.read.indices, shape_of(access.read.array.type), strict=True):
        size, axes = size_of(index), [name for name in index.free if isinstance(name, Axis)]
        if size is None or not in_range(index, extent) or len(axes) > 1:
            return False
        if any(sizes.coefficient_of(size, axis) is None for axis in axes):
            return False
        unmatched.difference_update(axes)
    return not unmatched
