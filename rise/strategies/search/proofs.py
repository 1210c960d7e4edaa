"""Why two terms of an e-graph are equal: the steps from one to the other. egglog keeps no proofs."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterator

from rise.ir.build import replace
from rise.ir.terms import Term
from rise.strategies.derivation import Site, Step, describe, sites, under
from rise.strategies.search.egraph import EGraph
from rise.strategies.search.spellings import Edits, Equation


class Explainer:
    """A proof forest. An edge is an equation, or a congruence that rests only on earlier edges."""

    def __init__(self, graph: EGraph) -> None:
        self._graph = graph
        self._edges: dict[Term, list[tuple[Term, Equation | None]]] = defaultdict(list)
        self._leaders: dict[Term, Term] = {}
        for equation in graph.equations:
            self._join(equation.left, equation.right, equation)

    def steps(self, start: Term, goal: Term) -> list[Step]:
        while self._leader(start) is not self._leader(goal):
            joined = self._join_congruent()
            assert joined
        steps: list[Step] = []
        pending: list[tuple[Site, Term, Term, Equation | None]] = [((), *hop) for hop in self._path(start, goal)]
        while pending:
            site, before, after, equation = pending.pop()
            if equation is None:
                for position, pair in reversed(list(enumerate(zip(before.children, after.children, strict=True)))):
                    if edits := self._graph.spellings.edits.get(pair):
                        steps += (under(step, *site, position) for step in _respelling(pair[0], edits))
                    else:
                        pending += [((*site, position), *hop) for hop in self._path(*pair)]
            else:
                backwards = str(after) if after is equation.left else None
                steps.append(Step(equation.rule.name, site, equation.choice, describe(after), (), backwards))
        return steps

    def _leader(self, term: Term) -> Term:
        leader = term
        while leader in self._leaders:
            leader = self._leaders[leader]
        if leader is not term:
            self._leaders[term] = leader
        return leader

    def _join(self, older: Term, newer: Term, equation: Equation | None) -> bool:
        if self._leader(older) is self._leader(newer):
            return False
        self._leaders[self._leader(newer)] = self._leader(older)
        self._edges[older].append((newer, equation))
        self._edges[newer].append((older, equation))
        return True

    def _join_congruent(self) -> bool:
        oldest: dict[object, Term] = {}
        joined = False
        for term in self._graph.terms():
            signature = (self._graph.node_of(term), *map(self._leader, term.children))
            joined |= self._join(oldest.setdefault(signature, term), term, None)
        return joined

    def _path(self, start: Term, goal: Term) -> Iterator[tuple[Term, Term, Equation | None]]:
        """The edges between two terms of one tree, last first."""
        reached: dict[Term, tuple[Term, Equation | None]] = {start: (start, None)}
        queue = deque([start])
        while goal not in reached:
            term = queue.popleft()
            for other, equation in self._edges[term]:
                if other not in reached:
                    reached[other] = term, equation
                    queue.append(other)
        while goal is not start:
            before, equation = reached[goal]
            yield before, goal, equation
            goal = before


def _respelling(formula: Term, edits: Edits) -> Iterator[Step]:
    for rule, left, right, choice in edits:
        site = next(site for term, site in sites(formula, True) if term is left)
        yield Step(rule.name, site, choice, describe(right), within=len(site))
        formula = replace(formula, {left: right})
