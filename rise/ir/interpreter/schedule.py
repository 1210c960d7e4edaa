"""What is evaluated in which scope, and in what order. Only nested binders recurse; chains do not.

This refines `traverse.needs`, since a value also depends on the current ranges of the axes that it runs over. A tiling
loop narrows a range. A term that binds an axis uses that range up: inside, the name means a new, whole axis.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from rise.ir.lowered import FoldTiles, Mma, Tiled
from rise.ir.patterns import Index
from rise.ir.sizes import Axis
from rise.ir.terms import Term
from rise.ir.traverse import postorder
from rise.ir.types import ArrayType, TupleType, Type

Axes: TypeAlias = frozenset[Axis]


@dataclass(frozen=True)
class Schedule:
    steps: list[tuple[Term, list[Term]]]
    """Each term to evaluate, and those whose values can then be dropped."""
    rank: int
    """The most axes that any of their values has."""


class Scheduler:
    """Remembers its answers for one term. `narrowed` holds the axes that may have less than their whole range."""

    def __init__(self) -> None:
        self._invariants: dict[tuple[Term, Axes], tuple[Term, ...]] = {}
        self._schedules: dict[tuple[Term, Hashable], Schedule] = {}
        self._ranged: dict[Term, Axes] = {}

    def schedule(self, root: Term, place: Hashable, narrowed: Axes, known: Mapping[Term, Any]) -> Schedule:
        """The steps that lead to `root` in a scope; `place` stands for its `narrowed` axes and `known` terms."""
        key = (root, place)
        if key not in self._schedules:
            order = list(postorder(root, children=lambda term: () if term in known else self.needs(term, narrowed)))
            dropped: dict[Term, list[Term]] = {term: [] for term in order if term not in known}
            last_users = {needed: term for term in dropped for needed in self.needs(term, narrowed)}
            for needed, user in last_users.items():
                dropped[user].append(needed)
            self._schedules[key] = Schedule(list(dropped.items()), max(map(_rank, {term.type for term in order})))
        return self._schedules[key]

    def needs(self, term: Term, narrowed: Axes) -> tuple[Term, ...]:
        """What is evaluated before `term`, in its own scope."""
        if isinstance(term, Index):
            array, subscripts = subscripts_of(term)
            return array, *subscripts.values()
        if not (inside := _inner_fields(term)):
            return term.children
        return *term.gather(name for name in term.subterms if name not in inside), *self.invariants(term, narrowed)

    def invariants(self, term: Term, narrowed: Axes) -> tuple[Term, ...]:
        """The largest subterms inside `term` that depend on nothing that it binds or narrows."""
        if (term, narrowed) not in self._invariants:
            bound, inner = frozenset(term.bound), narrowed_inside(term, narrowed)
            changed = frozenset(term.axes) if isinstance(term, Tiled | FoldTiles) else narrowed - inner

            def is_invariant(part: Term) -> bool:
                return bound.isdisjoint(part.free) and (not changed or changed.isdisjoint(self._ranged_axes(part)))

            def children(part: Term) -> Iterable[Term]:
                return () if is_invariant(part) else self.needs(part, inner)

            parts = postorder(*term.gather(_inner_fields(term)), children=children)
            self._invariants[term, narrowed] = tuple([part for part in parts if is_invariant(part)])
        return self._invariants[term, narrowed]

    def _ranged_axes(self, root: Term) -> Axes:
        """The axes whose current range `root` depends on."""
        for term in postorder(root, children=lambda term: () if term in self._ranged else term.children):
            if term not in self._ranged:
                own = [name for name in term.bound if isinstance(name, Axis)]
                own += term.axes if isinstance(term, Tiled | FoldTiles | Mma) else ()
                own += term.reduced if isinstance(term, Mma) else ()
                self._ranged[term] = frozenset(own).union(*(self._ranged[child] for child in term.children))
        return self._ranged[root]


def narrowed_inside(term: Term, narrowed: Axes) -> Axes:
    return narrowed.union(term.axes) if isinstance(term, Tiled | FoldTiles) else narrowed.difference(term.bound)


def subscripts_of(term: Index) -> tuple[Term, dict[int, Term]]:
    """`xs[i][j]` as one gather, which never builds the rows `xs[i]`: the array, and an index for some of its axes."""
    subscripts: dict[int, Term] = {}
    array: Term = term
    while isinstance(array, Index):
        subscripts = {axis + (axis >= array.axis): index for axis, index in subscripts.items()}
        subscripts[array.axis] = array.index
        array = array.xs
    return array, subscripts


def _inner_fields(term: Term) -> tuple[str, ...]:
    return ("body",) if isinstance(term, Tiled) else term.scope


def _rank(type_: Type) -> int:
    if isinstance(type_, ArrayType):
        return 1 + _rank(type_.element)
    return max(map(_rank, set(type_.items)), default=0) if isinstance(type_, TupleType) else 0
