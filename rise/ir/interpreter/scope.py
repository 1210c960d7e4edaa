"""Scopes, which evaluate terms, and the meaning of the terms of the lambda calculus."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import singledispatch
from typing import Any

import numpy as np

from rise.ir.errors import LimitError, RiseTypeError
from rise.ir.interpreter import scalars
from rise.ir.interpreter.deferred import Shape
from rise.ir.interpreter.leaves import Leaf, Value, elementwise
from rise.ir.interpreter.schedule import Axes, Scheduler, narrowed_inside
from rise.ir.sizes import Axis, Size, Symbol
from rise.ir.terms import Cast, Const, Get, Idx, Lambda, Name, Op, Table, Term, Tuple, Var
from rise.ir.types import Type, shape_of
from rise.ir.values import NDArray, index_values, size_value

MOST_AXES = 62
"""NumPy allows 64, and a reduction works with two of its own."""


@dataclass(slots=True)
class Scope:
    scheduler: Scheduler
    sizes: Mapping[Symbol, int]
    depth: int = 0
    """The number of batch axes."""
    names: dict[Name, Any] = field(default_factory=dict)
    narrowed: Axes = frozenset()
    ranges: Mapping[Axis, range] = field(default_factory=dict)
    place: tuple[Term, Axes] | None = None
    """The term whose scope this is, and the axes that are narrowed around it."""
    values: dict[Term, Any] = field(default_factory=dict)
    """Of terms: at first those that were evaluated outside. A `meaning` finds here all that its term `needs`."""

    def __getitem__(self, term: Term) -> Any:
        return self.values[term]

    def run(self, root: Term) -> Any:
        schedule = self.scheduler.schedule(root, self.place, self.narrowed, self.values)
        if self.depth + schedule.rank > MOST_AXES:
            raise LimitError(f"the interpreter takes at most {MOST_AXES} axes, counting those of enclosing patterns")
        values = dict(self.values)
        scope = Scope(
            self.scheduler, self.sizes, self.depth, self.names, self.narrowed, self.ranges, self.place, values
        )
        for term, dropped in schedule.steps:
            values[term] = meaning(term, scope)
            for other in dropped:
                del values[other]
        return values[root]

    def enter(self, owner: Term) -> Scope:
        """The scope inside a term that binds names or narrows ranges, before it has done so."""
        narrowed = narrowed_inside(owner, self.narrowed)
        ranges = {axis: span for axis, span in self.ranges.items() if axis in narrowed}
        values = {term: self.values[term] for term in self.scheduler.invariants(owner, self.narrowed)}
        return Scope(
            self.scheduler, self.sizes, self.depth, self.names, narrowed, ranges, (owner, self.narrowed), values
        )

    def bind(self, names: Iterable[tuple[Name, Value]], depth: int | None = None) -> Scope:
        depth, bound = self.depth if depth is None else depth, self.names | dict(names)
        return Scope(self.scheduler, self.sizes, depth, bound, self.narrowed, self.ranges, self.place, self.values)

    def narrow(self, ranges: Iterable[tuple[Axis, range]]) -> Scope:
        return replace(self, ranges={**self.ranges, **dict(ranges)})

    def size(self, size: Size) -> int:
        return size_value(size, self.sizes)

    def shape(self, type_: Type, count: int | None = None) -> Shape:
        return tuple(map(self.size, shape_of(type_)[:count]))

    def range(self, axis: Axis) -> range:
        return self.ranges[axis] if axis in self.ranges else range(self.size(axis.extent))


@dataclass(frozen=True)
class Closure:
    function: Lambda
    scope: Scope

    def __call__(self, depth: int, *args: Value) -> Any:
        """The function's result under `depth` batch axes."""
        return self.scope.bind(zip(self.function.params, args, strict=True), depth).run(self.function.body)


@singledispatch
def meaning(term: Term, scope: Scope) -> Any:
    """The value of `term`, or a `Closure` for a function."""
    raise RiseTypeError(f"the interpreter does not know the term {term.keyword}")


@meaning.register
def _variable(term: Var, scope: Scope) -> Any:
    return scope.names[term]


@meaning.register
def _constant(term: Const | Table, scope: Scope) -> Value:
    return Leaf(np.asarray(term.value))


@meaning.register
def _index(term: Idx, scope: Scope) -> Value:
    axes, sizes = tuple(term.free), scope.sizes

    def compute(*points: NDArray) -> NDArray:
        return np.asarray(index_values(term.value, dict(zip(axes, points, strict=True)), sizes), np.int64)

    return elementwise(compute, [scope.names[axis] for axis in axes], term.type) if axes else Leaf(compute())


@meaning.register
def _operation(term: Op, scope: Scope) -> Value:
    function = scalars.operation(term.name, term.args[term.name == "where"].type, term.type)
    return elementwise(function, [scope[arg] for arg in term.args], term.type, term.name)


@meaning.register
def _cast(term: Cast, scope: Scope) -> Value:
    return elementwise(scalars.cast(term.to), [scope[term.value]], term.to)


@meaning.register
def _tuple(term: Tuple, scope: Scope) -> Value:
    return values_of(term.items, scope)


@meaning.register
def _get(term: Get, scope: Scope) -> Any:
    return scope[term.value][term.position]


@meaning.register
def _function(term: Lambda, scope: Scope) -> Closure:
    return Closure(term, scope.enter(term))


def values_of(terms: Sequence[Term], scope: Scope) -> tuple[Any, ...]:
    return tuple([scope[term] for term in terms])
