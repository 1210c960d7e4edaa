"""Which elements of its constant arrays a program may read.

Demand goes backwards through the normalised stages, from the results. An index or a condition that is made of integers
known now is evaluated. Any other index may be anywhere in its interval, and any other condition may hold.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from rise.ir import sizes
from rise.ir.errors import RiseError
from rise.ir.indexed import Bind, Gen, Prefix, Read, Store
from rise.ir.interpreter import evaluate
from rise.ir.normalise import normalise
from rise.ir.normalise.intervals import Intervals
from rise.ir.sizes import Axis
from rise.ir.terms import Cast, Const, Idx, Lambda, Name, Op, Term, Var
from rise.ir.traverse import postorder
from rise.ir.types import scalar_of, shape_of
from rise.ir.values import NDArray, index_values

_MOST_POINTS = 1 << 22
"""Beyond this, and beyond the size of the constant arrays, an answer that is less exact will do."""

_Guards: TypeAlias = frozenset[tuple[Term, bool]]
"""Conditions, each with the value that it has wherever some term is used. The stage itself stands for its demand."""


def elements_read(program: Lambda, constants: Mapping[Var, Sequence[NDArray]]) -> dict[Var, list[NDArray]]:
    """`constants` has the leaves of some parameters. Gives a mask for each leaf, false where it cannot be read."""
    normal = normalise(program)
    assert isinstance(normal.body, Store)
    unpacked = {bind.value: bind.variables for bind in normal.body.binds}
    leaves = {own: unpacked.get(new, (new,)) for own, new in zip(program.params, normal.params, strict=True)}
    values = {leaf: array for param in constants for leaf, array in zip(leaves[param], constants[param], strict=True)}
    masks = _Demand(normal.body, values).masks
    return {param: [masks[leaf] for leaf in leaves[param]] for param in constants}


class _Demand:
    def __init__(self, program: Store, values: Mapping[Var, NDArray]) -> None:
        self._values = values
        self._budget = max(_MOST_POINTS, *(array.size for array in values.values()))
        self._intervals = Intervals({variable: bind.value for bind in program.binds for variable in bind.variables})
        self._known_stages: dict[Name, Bind] = {}
        self._is_known: dict[Term, bool] = {}
        self.masks: dict[Name, NDArray] = {leaf: np.zeros(array.shape, bool) for leaf, array in values.items()}
        """For each array that depends on a constant. An axis along which that makes no difference has length 1."""
        for bind in program.binds:
            self._note(bind)
        self._demand(program.body, None)
        for bind in reversed(program.binds):
            wanted = [self.masks[variable] for variable in bind.variables if variable in self.masks]
            if not isinstance(bind.value, Var) and any(mask.any() for mask in wanted):
                self._demand(bind.value, functools.reduce(np.logical_or, wanted))

    def _note(self, bind: Bind) -> None:
        stage = bind.value
        if not isinstance(stage, Var) and self._carries(stage):
            lengths = self._lengths(stage) if isinstance(stage, Gen) else ()
            for variable in bind.variables:
                self.masks[variable] = np.zeros((*lengths, *[1] * (len(shape_of(variable.type)) - len(lengths))), bool)
        if isinstance(stage, Gen) and self._is_small(stage.axes) and self._known(stage.body):
            self._known_stages[bind.variables[0]] = bind

    def _carries(self, term: Term) -> bool:
        return any(name in self.masks for name in term.free)

    def _lengths(self, stage: Gen) -> list[int]:
        """The shape of a stage's mask."""
        used: set[Name] = set()
        for part in postorder(stage.body, children=lambda term: filter(self._carries, term.children)):
            match part:
                case Read(Var() as array) if array in self.masks:
                    used.update(*(index.free for _, index in self._varying(part)))
                case Op("where", (choice, _, _)) | Prefix(last=choice) if self._known(choice):
                    used |= choice.free
        axes = [axis for axis in stage.axes if axis in used and isinstance(axis.extent, int)]
        return [sizes.typical(axis.extent) if axis in axes and self._is_small(axes) else 1 for axis in stage.axes]

    def _varying(self, read: Read) -> list[tuple[int, Term]]:
        """The indices of the axes that the array's mask has."""
        assert isinstance(read.array, Var)
        return [(place, index) for place, index in enumerate(read.indices) if self.masks[read.array].shape[place] > 1]

    def _is_small(self, axes: Sequence[Axis]) -> bool:
        points = sizes.product(axis.extent for axis in axes)
        return all(isinstance(axis.extent, int) for axis in axes) and sizes.at_most(points, self._budget)

    def _known(self, root: Term) -> bool:
        """Whether it is a formula in axes and constant integers. A kernel might round floats differently."""
        is_known = self._is_known
        for term in postorder(root, children=lambda term: () if term in is_known else term.children):
            match term:
                case _ if term in is_known:
                    continue
                case Idx(value):
                    names = sizes.variables(value)
                    is_known[term] = all(isinstance(name, Axis) and isinstance(name.extent, int) for name in names)
                case Var() if term in self._values or term in self._known_stages:
                    is_known[term] = scalar_of(term.type).kind != "f"
                case Const() | Op() | Cast() | Read():
                    is_known[term] = all(map(is_known.get, term.children)) and scalar_of(term.type).kind != "f"
                case _:
                    is_known[term] = False
        return is_known[root]

    def _demand(self, stage: Term, wanted: NDArray | None) -> None:
        """Marks what is read in computing the `wanted` elements of a stage."""
        is_partial = isinstance(stage, Gen) and wanted is not None and not wanted.all()
        root = stage.body if isinstance(stage, Gen) else stage
        guards: dict[Term, _Guards] = {root: frozenset({(stage, True)} if is_partial else ())}
        for term in reversed([*postorder(root, children=lambda term: filter(self._carries, term.children))]):
            if term not in guards:
                continue
            if isinstance(term, Var) and term in self.masks:
                self.masks[term][...] = True
            elif isinstance(term, Read) and isinstance(term.array, Var) and term.array in self.masks:
                self._mark(term, self.masks[term.array], guards[term], stage, wanted)
            for child, inner in self._operands(term, guards[term], stage):
                guards[child] = guards.get(child, inner) & inner

    def _operands(self, term: Term, guards: _Guards, stage: Term) -> Iterator[tuple[Term, _Guards]]:
        if bound := set(term.bound):
            guards = frozenset(g for g in guards if bound.isdisjoint(stage.bound if g[0] is stage else g[0].free))
        match term:
            case Op("where", (condition, chosen, other)) if self._known(condition):
                yield from ((condition, guards), (chosen, guards | {(condition, True)}))
                yield other, guards | {(condition, False)}
            case Prefix(operator, (axis,), body, init, last) if axis not in last.free:
                earlier = Op("less_equal", (Idx(axis), last))
                yield body, guards | {(earlier, True)} if self._known(earlier) else guards
                yield from ((child, guards) for child in (operator, init, last))
            case Read(Var(), indices):
                yield from ((index, guards) for index in indices)
            case _:
                yield from ((child, guards) for child in term.children)

    def _mark(self, read: Read, mask: NDArray, guards: _Guards, stage: Term, wanted: NDArray | None) -> None:
        varying = dict(self._varying(read))
        spans: list[slice] = [slice(None)] * mask.ndim
        for place, index in varying.items():
            low, high, _ = self._intervals.of(index)
            spans[place] = slice(max(int(low), 0), max(int(high) + 1, 0))
        if mask[*spans].all():
            return
        known = {place: index for place, index in varying.items() if self._known(index)}
        demand = frozenset(guard for guard in guards if guard[0] is stage)
        found = np.zeros(mask.shape, bool)
        found[*spans] = True
        # Indices taken together are exact. One by one, they give the box round what is read.
        attempts = (self._reached(mask.shape, known, some, stage, wanted) for some in (guards, demand))
        if (reached := next((each for each in attempts if each is not None), None)) is not None:
            found &= reached
        else:
            for place, index in known.items():
                line = self._reached(mask.shape, {place: index}, demand, stage, wanted)
                found &= True if line is None else line
        mask |= found

    def _reached(
        self, shape: Sequence[int], indices: Mapping[int, Term], guards: _Guards, stage: Term, wanted: NDArray | None
    ) -> NDArray | None:
        """Where the indices point while the guards hold, or None if that cannot be found out."""
        conditions = [guard for guard in guards if guard[0] is not stage]
        axes = _axes_of(*indices.values(), *(condition for condition, _ in conditions))
        if not self._is_small(axes):
            return None
        try:
            places = {place: self._evaluated(index, axes) for place, index in indices.items()}
            tests = [self._evaluated(condition, axes) == value for condition, value in conditions]
        except RiseError:  # an index is out of range, where it is not used
            return None
        tests += [(values >= 0) & (values < shape[place]) for place, values in places.items()]
        if (stage, True) in guards and isinstance(stage, Gen) and wanted is not None:
            kept = [place for place, axis in enumerate(stage.axes) if axis in axes]
            others = tuple(place for place in range(wanted.ndim) if place not in kept)
            tests.append(_spread(np.asarray(wanted.any(others)), [stage.axes[place] for place in kept], axes))
        active = np.ones([sizes.typical(axis.extent) for axis in axes], bool)
        for test in tests:
            active &= test
        reached = np.zeros([length if place in places else 1 for place, length in enumerate(shape)], bool)
        if active.any():
            chosen = {place: np.broadcast_to(values, active.shape)[active] for place, values in places.items()}
            reached[*(chosen.get(place, 0) for place in range(len(shape)))] = True
        return reached

    def _evaluated(self, term: Term, axes: Sequence[Axis]) -> NDArray:
        """Its values, in a shape that broadcasts over `axes`."""
        if isinstance(term, Idx):
            points = {axis: _spread(np.arange(sizes.typical(axis.extent)), [axis], axes) for axis in _axes_of(term)}
            return np.asarray(index_values(term.value, points, {}))
        own, binds = _axes_of(term), list[Bind]()
        needed = set(term.free)
        for variable, bind in reversed(self._known_stages.items()):
            if variable in needed:
                binds.insert(0, bind)
                needed |= bind.value.free
        params = tuple(leaf for leaf in self._values if leaf in needed)
        values = evaluate(Lambda(params, Store(tuple(binds), Gen(own, term))), *map(self._values.get, params))
        return _spread(np.asarray(values), own, axes)


def _axes_of(*terms: Term) -> tuple[Axis, ...]:
    return tuple(sorted({name for term in terms for name in term.free if isinstance(name, Axis)}, key=str))


def _spread(array: NDArray, own: Sequence[Axis], axes: Sequence[Axis]) -> NDArray:
    """An array over `own`, transposed and with axes of length 1 added, to broadcast over `axes`."""
    ordered = array.transpose([own.index(axis) for axis in axes if axis in own])
    return ordered.reshape([array.shape[own.index(axis)] if axis in own else 1 for axis in axes])
