"""Decides which stages are computed where they are read, and which stay stages."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from rise.ir import sizes
from rise.ir.analysis.accesses import reads_in
from rise.ir.analysis.nests import SHORT_LOOP, scan_in, scanned_axis
from rise.ir.analysis.stencils import is_windowed
from rise.ir.analysis.work import work_of
from rise.ir.build import LONGEST_INDEX, at_axes, in_range, instantiate, items, rebuilt, replace, size_of
from rise.ir.indexed import Bind, Combine, Gen, Loop, Prefix, Read, Red, Store
from rise.ir.lowered import AsArrays
from rise.ir.normalise.stages import is_view
from rise.ir.sizes import Axis, Size, product, trips
from rise.ir.terms import Name, Op, Term, Var
from rise.ir.traverse import needs, postorder
from rise.ir.types import ArrayType, scalar_of, shape_of, typical_elements
from rise.rules.analysis import main_reduction, outer_reductions
from rise.strategies.grouping.merging import MOST_REDUCTIONS
from rise.strategies.grouping.scan_placing import aligned_scan

# Operations that cost about as much as storing an element and reading it back.
WORK_OF_A_STORE = 100
# Each kernel that computes an array afresh reads all that it comes from. No more than this many do.
MOST_READERS = 4
# An array this many times larger than what it is computed from, such as an outer product, is rarely worth storing.
EXPANSION = 8
# Even one that takes a reduction is not stored if that has so few steps, or if it has so many elements.
FEW_STEPS, UNSTORABLE = 8, 1 << 31
MOST_SOURCES = 16


def inline(store: Store, nested: Callable[[Store], Store], reasons: dict[Term, str]) -> Store:
    """`nested` is applied to the stages inside each loop of launches. `reasons` is told why each array stays."""
    return _Inlining(store, nested).run(reasons)


@dataclass(eq=False)
class _Kernel:
    axes: tuple[Axis, ...]
    sources: frozenset[Term] = frozenset()
    loops: int = 0
    """How many long loops it has. The rules schedule one, or several reductions along the same rows."""
    row: _Row | None = None
    """What those go over, if they are all such reductions."""

    def add_loops(self, stage: Gen, row: _Row | None) -> None:
        if _longest_loop(stage.body) > SHORT_LOOP:
            self.row = row if not self.loops or row == self.row else None
            self.loops += 1


class _Row(NamedTuple):
    """The axes of a kernel that have a row each, and the shape of a row."""

    axes: frozenset[Name]
    shape: tuple[Size, ...]


@dataclass(frozen=True)
class _Access:
    read: Read
    kernel: _Kernel
    inner: tuple[Axis, ...]
    """The axes of the loops around the read, inside the kernel's own."""
    in_one_reduction: bool

    @property
    def copy(self) -> tuple[object, ...]:
        """Accesses with the same copy compute the same elements. The loops along a row can share them."""
        row, indices = self.kernel.row, self.read.indices
        axes = row and (self.inner or tuple(a for a in self.kernel.axes if a not in row.axes and a.extent != 1))
        if row and axes and tuple(axis.extent for axis in axes) == row.shape:
            plain = at_axes(Axis(f"#{n}", extent) for n, extent in enumerate(row.shape))
            indices = tuple(instantiate(index, axes, plain) for index in indices)
        return self.kernel, indices


@dataclass
class _Origin:
    """What it takes to compute an element afresh from arrays that are stored anyway."""

    work: dict[Term, float] = field(default_factory=dict)
    elements: int = 1
    reduced: int = 0
    """The elements of the largest of those arrays that a long loop computes."""
    sources: frozenset[Term] = frozenset()
    """Some of the largest of those arrays."""
    is_nested: bool = False
    """Whether it takes a long loop that is computed where it is read."""


class _Inlining:
    def __init__(self, store: Store, nested: Callable[[Store], Store]) -> None:
        self.store, self.nested = store, nested
        self.accesses: dict[Term, dict[_Access, None]] = defaultdict(dict)
        self.formulas: dict[Term, Term] = {}
        self.pinned: set[Name] = set(store.body.free)
        self.readers = Counter(name for term in store.children for name in term.free)
        self.origins: dict[Term, _Origin] = {}
        self.computed_once: dict[Term, _Origin] = {}
        """For each stage with a loop, what the loop goes over."""
        self.contractions: set[Term] = set()
        for bind in store.binds:
            self._trace_origin(bind)

    def run(self, reasons: dict[Term, str]) -> Store:
        kept = []
        for bind in reversed(self.store.binds):
            value, accesses = bind.value, [access for v in bind.variables for access in self.accesses[v]]
            pinned = not self.pinned.isdisjoint(bind.variables) or isinstance(value, Var)
            if not (pinned or accesses):
                continue
            if isinstance(value, AsArrays):
                reason: str | None = "it is written in one pass along rows, which its readers do not share"
            elif not isinstance(value, Gen):
                reason = "it is complete only when all its steps or updates have run"
            else:
                reason = (
                    "it is a result, or a loop needs it whole"
                    if pinned
                    else self._obstacle(value, bind.variables[0], accesses)
                )
            if isinstance(value, Gen) and not reason:
                self._fuse(value, bind.variables, accesses)
            else:
                reasons.update(dict.fromkeys(bind.variables, str(reason)))
                kept.append(self._keep(bind))
        return Store(tuple(self._expanded(bind) for bind in reversed(kept)), self.store.body)

    def _trace_origin(self, bind: Bind) -> None:
        if not isinstance(bind.value, Gen):
            return
        origin, parts = _Origin(), list(postorder(bind.value.body))
        for term in parts:
            if isinstance(term, Op | Read):
                origin.work[term] = work_of(term).instructions
            if isinstance(term, Read):
                earlier = self.origins.get(term.array) or _stored_origin(term, term.array)
                origin.sources = _largest(origin.sources | earlier.sources)
                origin.elements = max(origin.elements, earlier.elements)
                # Past a point the exact figure no longer matters, and adding it up would take quadratic time.
                origin.work.update(itertools.islice(earlier.work.items(), EXPANSION * WORK_OF_A_STORE // 2))
                origin.reduced = max(origin.reduced, earlier.reduced)
                origin.is_nested |= earlier.is_nested
            origin.is_nested |= type(term) is Red and _longest_loop(term.body) > FEW_STEPS
        steps = _longest_loop(bind.value.body)
        if steps and _elements(bind.variables[0]) * steps > EXPANSION * origin.elements:
            self.contractions.update(bind.variables)
        for variable in bind.variables:
            count = _elements(variable)
            # A sequential loop is never computed afresh: off the array's edge, it might not end.
            sequential = any(isinstance(term, Loop | Prefix) for term in parts)
            afresh = count > EXPANSION * origin.elements and (steps <= FEW_STEPS or count > UNSTORABLE)
            if steps and (sequential or not afresh):
                self.origins[variable] = _stored_origin(variable, variable, steps > SHORT_LOOP)
                self.computed_once[variable] = origin
            else:
                origin.is_nested |= steps > FEW_STEPS
                self.origins[variable] = origin

    def _obstacle(self, stage: Gen, variable: Var, accesses: list[_Access]) -> str | None:
        """Why it is not to be computed where it is read."""
        if isinstance(stage.body.type, ArrayType):
            return "one thread computes a whole row of it, step by step"
        if any(len(str(size_of(index))) > LONGEST_INDEX for access in accesses for index in access.read.indices):
            return "the indices would grow too long"
        once = len({(access.kernel, access.read.indices) for access in accesses}) <= 1
        if variable in self.computed_once:
            if once and all(self._has_room(stage, variable, access) for access in accesses):
                return None
            if once and all(map(_reads_each_once, accesses)):
                return "it has a long loop, and its reader has another that cannot share a schedule with it"
            return "each element takes a loop, which would run again at every read"
        if not once and any(self._is_epilogue(variable, array) for array in stage.free):
            return "it is read several times, and is computed for free at the end of a loop"
        if not _is_padding(stage.body) and _is_under_windows(accesses):
            return "a window reads each element several times, and the two are not in one group of stencils"
        copies = {access.copy for access in accesses}
        origin = self.origins[variable]
        reused = any(access.inner and not access.kernel.row and not _reads_each_once(access) for access in accesses)
        if reused and origin.reduced >= _elements(variable):
            return "a loop reuses the results of another loop, so those must be stored in any case"
        scale = EXPANSION if _elements(variable) > EXPANSION * origin.elements else 1
        work, readers = sum(origin.work.values()), len({kernel for kernel, _ in copies})
        is_free = not origin.sources and work <= WORK_OF_A_STORE // EXPANSION
        cheap = len(copies) * work <= scale * WORK_OF_A_STORE and readers <= scale * MOST_READERS
        if len(copies) <= 1 or is_free or cheap:
            return None
        return f"about {work:.0f} operations at each of its {len(copies)} reads would cost more than storing it"

    def _is_epilogue(self, variable: Var, array: Term | Axis) -> bool:
        """Whether storing `variable` saves storing `array`, which a long loop computes for it alone."""
        if not isinstance(array, Var) or array not in self.computed_once or self.readers[array] > 1:
            return False
        no_larger = scalar_of(variable.type).bytes <= scalar_of(array.type).bytes
        return no_larger and self.origins[array].reduced == _elements(variable)

    def _has_room(self, stage: Gen, variable: Var, access: _Access) -> bool:
        """Whether the rules can schedule the stage's loop where it is read."""
        kernel, row = access.kernel, self._row(stage, variable, access.read.indices)
        if self.computed_once[variable].is_nested and row is None and (access.inner or kernel.loops):
            return False
        last = main_reduction(stage.axes, stage.body)
        if last and outer_reductions(last.body) and trips(kernel.axes) < _elements(variable):
            # A slice of a chain of products may lack the rows or the columns that its schedule needs.
            return False
        if scan := scan_in(stage.body):
            placed = instantiate(scan, stage.axes, access.read.indices)
            aligned = aligned_scan(placed) if isinstance(placed, Prefix) else None
            along = scanned_axis(aligned) if aligned else None
            return along in kernel.axes and not (access.inner or kernel.loops) and _reads_each_once(access, along)
        if _reads_each_once(access):
            if _longest_loop(stage.body) <= SHORT_LOOP or not (kernel.loops or access.inner):
                return True
            if access.in_one_reduction and variable in self.contractions and type(stage.body) is Red:
                return kernel.loops == bool(kernel.row)
        if not row or access.inner or kernel.loops >= MOST_REDUCTIONS or not row.axes <= set(kernel.axes):
            return False
        # A reduction of the rows that the kernel goes over anyway.
        rest = tuple(axis.extent for axis in kernel.axes if axis not in row.axes and axis.extent != 1)
        alike = (row == kernel.row if kernel.loops else True) and (not rest or product(rest) == product(row.shape))
        return alike and not kernel.sources.isdisjoint(self.computed_once[variable].sources)

    def _row(self, stage: Gen, variable: Var, indices: Sequence[Term]) -> _Row | None:
        """If the stage is a plain reduction, and `indices` are axes."""
        axes = [size_of(index) for index, axis in zip(indices, stage.axes, strict=True) if axis.extent != 1]
        plain = all(isinstance(axis, Axis) for axis in axes) and all(map(in_range, indices, shape_of(variable.type)))
        if not plain or len(set(axes)) < len(axes) or type(stage.body) is not Red or variable in self.contractions:
            return None
        return _Row(frozenset(axes), tuple(axis.extent for axis in stage.body.axes))  # type: ignore[arg-type]

    def _fuse(self, stage: Gen, variables: tuple[Var, ...], accesses: list[_Access]) -> None:
        for kernel, access in {access.kernel: access for access in accesses}.items():
            kernel.add_loops(stage, None if access.inner else self._row(stage, variables[0], access.read.indices))
            kernel.sources |= self.computed_once.get(variables[0], _Origin()).sources
        for access in accesses:
            element = instantiate(stage.body, stage.axes, access.read.indices)
            if scan_in(stage.body) and (scan := scan_in(element)):
                element = replace(element, {scan: aligned_scan(scan) or scan})
            formula = self.formulas[access.read] = items(element)[variables.index(access.read.array)]
            self._note_reads(formula, access.kernel, access.inner, access.in_one_reduction)

    def _keep(self, bind: Bind) -> Bind:
        match bind.value:
            case Gen(axes, body) as stage:
                variable = bind.variables[0]
                kernel = _Kernel(axes, self.computed_once.get(variable, self.origins[variable]).sources)
                kernel.loops += isinstance(body.type, ArrayType)
                kernel.add_loops(stage, None if scan_in(body) else self._row(stage, variable, at_axes(axes)))
                self._note_reads(body, kernel)
            case AsArrays(Gen(axes, body)):
                origins = (self.computed_once.get(x) or self.origins.get(x) for x in body.free if isinstance(x, Var))
                self._note_reads(body, _Kernel(axes, frozenset(x for own in origins if own for x in own.sources)))
            case Combine(operator, Gen() as base, Gen() as updates):
                self.pinned |= operator.free
                for part in (base, updates):
                    self._note_reads(part.body, _Kernel(part.axes, loops=1))
            case Loop() as loop:
                parts = {name: part for name in loop.scope if isinstance(part := getattr(loop, name), Store)}
                bind = bind.replace(value=loop.replace(**{name: self.nested(p) for name, p in parts.items()}))
                self.pinned |= bind.free
        return bind

    def _note_reads(
        self,
        root: Term,
        kernel: _Kernel,
        inner: tuple[Axis, ...] = (),
        in_one_reduction: bool = False,
        hoisted: Container[Term] = (),
    ) -> None:
        """What does not depend on a loop is computed before it, and so is noted once however many loops share it."""
        for term in postorder(root, children=lambda term: () if term in hoisted else needs(term)):
            if term in hoisted:
                continue
            if isinstance(term, Read):
                varies = not term.free.isdisjoint(inner)
                self.accesses[term.array][_Access(term, kernel, inner * varies, in_one_reduction and varies)] = None
            for part in term.gather(term.scope):
                self._note_reads(
                    part, kernel, (*inner, *_loop_axes(term)), not inner and type(term) is Red, set(needs(term))
                )

    def _expanded(self, bind: Bind) -> Bind:
        if not isinstance(bind.value, Gen | Combine | AsArrays):
            return bind
        done: dict[Term, Term] = {}
        for term in postorder(bind.value, children=lambda t: [self.formulas[t]] if t in self.formulas else t.children):
            fused = term in self.formulas
            done[term] = done[self.formulas[term]] if fused else rebuilt(term, [done[c] for c in term.children])
        return bind.replace(value=done[bind.value])


def _is_padding(body: Term) -> bool:
    """Whether it only chooses, by position, between a constant and one element."""
    while (
        isinstance(body, Op)
        and body.name == "where"
        and not reads_in(body.args[0], "global")
        and not body.args[2].children
    ):
        body = body.args[1]
    return is_view(body)


def _is_under_windows(accesses: list[_Access]) -> bool:
    """Then each element is best computed once, and whether it is stored is for `fusion` to say."""
    by_kernel = defaultdict(list)
    for access in accesses:
        by_kernel[access.kernel].append((access.read, access.kernel.axes))
    return any(map(is_windowed, by_kernel.values()))


def _elements(array: Term) -> int:
    return typical_elements(array.type)


def _stored_origin(read: Term, array: Term, is_reduced: bool = False) -> _Origin:
    return _Origin({read: 2}, _elements(array), _elements(array) * is_reduced, frozenset({array}))


def _largest(arrays: frozenset[Term]) -> frozenset[Term]:
    most = max(map(_elements, arrays), default=0)
    large = [array for array in arrays if 2 * _elements(array) >= most]
    return frozenset(large if len(large) <= MOST_SOURCES else sorted(large, key=str)[:MOST_SOURCES])


def _loop_axes(term: Term) -> tuple[Axis, ...]:
    return tuple(name for name in term.bound if isinstance(name, Axis))


def _longest_loop(body: Term) -> int:
    """The steps of the longest loop in `body`, or 0 if it has none. No scan is short, as it takes a whole kernel."""
    loops = (term for term in postorder(body) if isinstance(term, Red | Loop))
    return max((max(trips(_loop_axes(x)), 1 + SHORT_LOOP * isinstance(x, Prefix)) for x in loops), default=0)


def _reads_each_once(access: _Access, scanned: Axis | None = None) -> bool:
    """Whether each point of the reader takes an element of its own, which exists, by a plain affine index.

    The index along a `scanned` axis is for `aligned_scan` to judge.
    """
    unmatched = {axis for axis in (*access.kernel.axes, *access.inner) if axis.extent != 1 and axis is not scanned}
    for index, extent in zip(access.read.indices, shape_of(access.read.array.type), strict=True):
        size, axes = size_of(index), [name for name in index.free if isinstance(name, Axis)]
        if axes == [scanned]:
            continue
        if size is None or not in_range(index, extent) or len(axes) > 1:
            return False
        if any(sizes.coefficient_of(size, axis) is None for axis in axes):
            return False
        unmatched.difference_update(axes)
    return not unmatched
