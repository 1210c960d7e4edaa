"""Gives one kernel the stages that go along the same rows, though their results have different shapes.

That covers a normalisation that also returns its statistics, and one whose rows exist only under a reshape.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from rise.ir import sizes
from rise.ir.analysis.accesses import reads_in
from rise.ir.analysis.nests import SHORT_LOOP, loops_once, reductions_once
from rise.ir.build import as_one, at_axes, instantiate, substitute
from rise.ir.indexed import Bind, Gen, Read, Red, Store
from rise.ir.lowered import AsArrays
from rise.ir.sizes import Axis, Size, trips
from rise.ir.terms import Name, Term, Var
from rise.ir.types import shape_of
from rise.rules.analysis import contraction_in
from rise.rules.schedule.teams import LONGEST_KEPT
from rise.strategies.grouping.merging import MOST_RESULTS, STAGES_BACK, in_order, merge_kernels, readers_of

# Fewer rows than this cannot fill a device, so if they are long, their reductions take a launch of their own anyway.
FEWEST_ROWS = 64


class _Pass(NamedTuple):
    """A kernel with a row of the shape `along` for each point of `rows`."""

    rows: tuple[Axis, ...]
    along: tuple[Axis, ...]
    results: tuple[Var, ...]
    """Each has an element for every point, or for every row."""
    replaced: frozenset[Var]
    """All that its stages gave while they were kernels."""


def inline_along_rows(store: Store, inlined: Callable[[Store], Store]) -> Store:
    """`inlined(store)`, or something with fewer kernels. The last call of `inlined` is the one that gives it."""
    apart = inlined(store)
    passes = list(_passes(apart))
    if not passes:
        return apart
    for _ in range(2):
        together = inlined(_with_passes(store, passes))
        kernels = {bind.variables: bind for bind in together.binds}
        whole = [each for each in passes if _is_whole(each, kernels.get(each.results))]
        if whole == passes and len(merge_kernels(together).binds) < len(merge_kernels(apart).binds):
            return together
        if whole in ([], passes):
            break
        passes = whole
    return inlined(store)


def _is_whole(each: _Pass, kernel: Bind | None) -> bool:
    return kernel is not None and kernel.free.isdisjoint(map(_inner, each.replaced)) and not kernel.free & each.replaced


def _passes(store: Store) -> Iterator[_Pass]:
    kernels = [bind for bind in store.binds if isinstance(bind.value, Gen) and _is_plain(bind.value)]
    readers = readers_of(store)
    taken: set[Bind] = set()
    for position, seed in enumerate(kernels):
        near = [x for x in kernels[max(position - STAGES_BACK, 0) : position + STAGES_BACK] if x not in taken]
        if seed in taken or not (axes := _row_axes(seed)):
            continue
        members = _members(seed, near, *axes)
        results = tuple(x for bind in members for x in bind.variables if any(y not in members for y in readers[x]))
        whole = sizes.product(axis.extent for axis in (*axes[0], *axes[1]))
        shapes = {_long(shape_of(x.type)) for x in results}
        # With only the kernel's own shape, inlining has had its chance.
        is_new = shapes != {tuple(axis.extent for axis in (*axes[0], *axes[1]))}
        if is_new and whole in map(sizes.product, shapes) and len(results) <= MOST_RESULTS:
            taken.update(members)
            yield _Pass(*axes, results, frozenset(x for bind in members for x in bind.variables))


def _is_plain(stage: Gen) -> bool:
    only_reduces = all(type(loop) is Red for loop in loops_once(stage.body))
    return only_reduces and not shape_of(stage.body.type) and not contraction_in(stage)


def _long(shape: Sequence[Size]) -> tuple[Size, ...]:
    return tuple(extent for extent in shape if extent != 1)


def _row_axes(bind: Bind) -> tuple[tuple[Axis, ...], tuple[Axis, ...]] | None:
    """New axes for a stage's results, and for the first long reduction of which each has its own."""
    stage = bind.value
    assert isinstance(stage, Gen)
    own = [axis for axis in stage.axes if axis.extent != 1]
    loop = next((x for x in reductions_once(stage.body) if trips(x.axes) > SHORT_LOOP and x.free.issuperset(own)), None)
    if not loop or not sizes.at_most(1, length := sizes.product(axis.extent for axis in loop.axes)):
        return None
    names = (f"#row{n}" for n in itertools.count())
    shapes = shape_of(bind.type), [axis.extent for axis in loop.axes]
    rows, along = (tuple(Axis(next(names), extent) for extent in _long(shape)) for shape in shapes)
    return (rows, along) if trips(rows) >= FEWEST_ROWS or sizes.at_most(length, LONGEST_KEPT) else None


def _members(seed: Bind, kernels: Sequence[Bind], rows: tuple[Axis, ...], along: tuple[Axis, ...]) -> list[Bind]:
    """The kernels that take the very elements which `seed` reduces, and those that only finish their totals."""
    elements, members = _elements(seed, rows, along), list[Bind]()
    for bind in kernels:
        arrays = {read.array for read in reads_in(bind.value, "global")}
        totals = {x for other in members if _place(other.variables[0], rows) for x in other.variables}
        finishes = _place(bind.variables[0], rows) and arrays & totals and not loops_once(bind.value.children[0])
        if finishes or not elements.isdisjoint(_elements(bind, rows, along)):
            members.append(bind)
    return members


def _elements(bind: Bind, rows: tuple[Axis, ...], along: tuple[Axis, ...]) -> set[Term]:
    """What it reads or writes that is another element at each point of the rows."""
    stage, found = bind.value, list[Term]()
    assert isinstance(stage, Gen)
    if place := _place(bind.variables[0], rows + along):
        found = [instantiate(stage.body, stage.axes, place), *(Read(x, place) for x in bind.variables)]
    elif (place := _place(bind.variables[0], rows)) is not None:
        for loop in reductions_once(instantiate(stage.body, stage.axes, place)):
            if inside := _unravelled([axis.extent for axis in loop.axes], along):
                found.append(instantiate(loop.body, loop.axes, inside))
    return {read for term in found for read in reads_in(term, "global") if read.free.issuperset(rows + along)}


def _place(array: Var, axes: Sequence[Axis]) -> tuple[Term, ...] | None:
    return _unravelled(shape_of(array.type), axes)


def _unravelled(shape: Sequence[Size], axes: Sequence[Axis]) -> tuple[Term, ...] | None:
    """Indices that go through `shape` as `axes` go through theirs, if the two have equally many points."""
    extents = tuple(axis.extent for axis in axes)
    if _long(shape) == extents:
        supply = iter(axes)
        return at_axes(0 if extent == 1 else next(supply) for extent in shape)
    if sizes.product(shape) != sizes.product(extents):
        return None
    flat = sizes.total(axis * sizes.product(extents[n + 1 :]) for n, axis in enumerate(axes))
    return at_axes(sizes.unravel(flat, shape))


def _inner(variable: Var) -> Var:
    return variable.replace(name=f"{variable.name}#in a row")


def _with_passes(store: Store, passes: Sequence[_Pass]) -> Store:
    """Each pass is a new stage that takes over its results' names. The stages behind it are left to be inlined."""
    binds = list(store.binds)
    for rows, along, results, _ in passes:
        renames: dict[Name, Term] = {x: _inner(x) for x in results}
        needed, unseen = set[Name](results), set[Name](results)
        for position in reversed(range(len(binds))):
            bind = binds[position]
            if unseen and not needed.isdisjoint(bind.variables):
                needed.update(bind.free)
                unseen.difference_update(bind.variables)
                variables = tuple(_inner(x) if x in renames else x for x in bind.variables)
                binds[position] = Bind(variables, substitute(bind.value, renames))
        reads = [Read(_inner(x), _place(x, rows + along) or _place(x, rows) or ()) for x in results]
        whole = Bind(results, AsArrays(Gen(rows + along, as_one(reads)), tuple(shape_of(x.type) for x in results)))
        binds = list(in_order(store, [*binds, whole], {x: y for y in (*binds, whole) for x in y.variables}).binds)
    return store.replace(binds=tuple(binds))
