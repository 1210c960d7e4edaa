"""Why two terms of an e-graph are equal: the steps from one to the other. egglog keeps no proofs."""

from __future__ import annotations

import dataclasses
from collections import defaultdict, deque
from collections.abc import Iterator

from rise.ir.terms import Term
from rise.strategies.derivation import Step
from rise.strategies.egraph import EGraph


class Explainer:
    def __init__(self, graph: EGraph) -> None:
        self.graph = graph
        self.forwards: dict[Term, list[tuple[Term, Step]]] = defaultdict(list)
        self.backwards: dict[Term, list[tuple[Term, Step]]] = defaultdict(list)
        self.found: dict[tuple[Term, Term], list[Step]] = {}
        for rule, left, right, choice in graph.equations:
            self.forwards[left].append((right, Step(rule.name, (), choice, describe(right))))
            self.backwards[right].append((left, Step(rule.name, (), choice, describe(left))))

    def steps(self, start: Term, goal: Term) -> list[Step]:
        """With rules used from left to right if that can be done."""
        steps = self._search(start, goal, False, frozenset())
        if steps is None:
            steps = self._search(start, goal, True, frozenset())
        assert steps is not None
        return steps

    def _search(self, start: Term, goal: Term, both_ways: bool, busy: frozenset[object]) -> list[Step] | None:
        if (start, goal) in self.found or (start, goal) in busy:
            return self.found.get((start, goal))
        paths: dict[Term, list[Step]] = {start: []}
        queue = deque([start])
        while queue and goal not in paths:
            term = queue.popleft()
            for other, steps in self._neighbours(term, paths, both_ways, busy | {(start, goal)}):
                paths[other] = paths[term] + steps
                queue.append(other)
        if goal in paths:
            self.found[start, goal] = paths[goal]
        return paths.get(goal)

    def _neighbours(
        self, term: Term, seen: dict[Term, list[Step]], both_ways: bool, busy: frozenset[object]
    ) -> Iterator[tuple[Term, list[Step]]]:
        yield from ((other, [step]) for other, step in self.forwards[term] if other not in seen)
        for other in self.graph.equals(term):
            if other not in seen and self.graph.node_of(other) == self.graph.node_of(term):
                parts = [
                    self._search(*pair, both_ways, busy) for pair in zip(term.children, other.children, strict=True)
                ]
                if None not in parts:
                    yield other, [under(step, position) for position, part in enumerate(parts) for step in part or ()]
        for other, step in self.backwards[term] if both_ways else ():
            if other not in seen:
                yield other, [dataclasses.replace(step, backwards_to=str(other))]


def under(step: Step, *positions: int) -> Step:
    return dataclasses.replace(step, site=(*positions, *step.site))


def describe(term: Term) -> str:
    level = getattr(term, "level", None)
    return f"{term.keyword}@{level}" if level else term.keyword
