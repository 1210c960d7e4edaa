"""One kernel's search: saturation, then extraction, and a report of how it went."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from rise.backend.check.frame import Frame
from rise.hardware.targets import Target
from rise.ir.lowered import Primitive
from rise.ir.pictured import Pictured
from rise.ir.terms import Term
from rise.rules.rule import Rule
from rise.strategies.derivation import SIZES, Step, under
from rise.strategies.search.egraph import EGraph
from rise.strategies.search.extraction import Choice, Extractor
from rise.strategies.search.proofs import Explainer
from rise.strategies.sketches import HOLE, Sketch, fits
from rise.strategies.tiles.tunables import WIDE


@dataclass(frozen=True)
class Report(Pictured):
    """How a search went."""

    title: str
    graph: EGraph = field(repr=False)
    start: Term = field(repr=False)

    @property
    def nodes(self) -> int:
        return len({self.graph.node_of(term) for term in self.graph.terms()})

    @property
    def classes(self) -> int:
        return len({self.graph.class_of(term) for term in self.graph.terms()})

    @property
    def fired(self) -> Counter[str]:
        """How many equations each rule added."""
        return Counter(equation.rule.name for equation in self.graph.equations)

    @property
    def stop_reason(self) -> str:
        return self.graph.stop_reason

    @property
    def over_budget(self) -> list[str]:
        """The rules that were stopped because they kept growing the graph."""
        return sorted(self.graph.exhausted)

    @property
    def outcome(self) -> str:
        stopped = f", reached by {', '.join(self.over_budget)}" * bool(self.over_budget)
        size = f"{self.nodes} nodes in {self.classes} classes after {self.graph.iterations} iterations"
        return f"{size}: {self.stop_reason}{stopped}"

    def __repr__(self) -> str:
        fired = ", ".join(f"{name} {count}" for name, count in self.fired.most_common())
        return f"{self.title}\n  {self.outcome}\n  fired: {fired or 'nothing'}"


@dataclass
class Searcher:
    title: str
    target: Target
    favoured: Collection[Primitive] = ()
    reports: list[Report] = field(default_factory=list)

    def saturated(self, term: Term, rules: Sequence[Rule]) -> EGraph:
        self.reports.append(Report(self.title, EGraph(term, rules, self.target), term))
        return self.reports[-1].graph

    def schedules(
        self, term: Term, frame: Frame, rules: Sequence[Rule], sketch: Sketch = HOLE, **extent: int
    ) -> Iterator[tuple[Choice, Extractor]]:
        """Complete ones that fit the sketch, the best first."""
        # Rules that grow the graph may use up its budget; those that descend always reach a schedule by themselves.
        for chosen in (rules, [rule for rule in rules if rule.descends]):
            graph = self.saturated(term, chosen)
            extractor = Extractor(graph, self.favoured, **extent)
            choices = extractor.extract(term, frame, sketch)
            if not choices and extractor.refusals:
                # Sizes that a user has fixed may suit only the rarer proposals.
                extractor = Extractor(graph, self.favoured, breadth=WIDE)
                choices = extractor.extract(term, frame, sketch)
            yield from ((choice, extractor) for choice in choices)
            if choices or graph.stop_reason in ("saturated", "match limit"):
                return

    def obstacle(self, term: Term, frame: Frame) -> str:
        """After a search from `term` that found nothing."""
        extractor = Extractor(self.reports[-1].graph, self.favoured)
        extractor.extract(term, frame)
        commonest = [reason for reason, _ in Counter(extractor.refusals).most_common(2)]
        return "; or ".join(commonest) or "no rule and no size makes the rest of it runnable"


def steps_to_sketch(graph: EGraph, term: Term, sketch: Sketch) -> list[Step] | None:
    """To the oldest term that fits, complete or not."""
    explainer, found = Explainer(graph), dict[tuple[Term, Sketch], list[Step] | None]()

    def reach(start: Term, wanted: Sketch) -> list[Step] | None:
        if (start, wanted) not in found:
            found[start, wanted] = None
            found[start, wanted] = [] if fits(start, wanted) else next(routes(start, wanted), None)
        return found[start, wanted]

    def routes(start: Term, wanted: Sketch) -> Iterator[list[Step]]:
        for node in graph.equals(start):
            for way in wanted.ways(node):
                below = {n: reach(node.children[n], part) for n, part in way.children.items()}
                if None not in below.values():
                    sized = [Step(SIZES, gives=node.keyword, tunables=tuple(way.tunables.items()))] * bool(way.tunables)
                    inner = (under(step, n) for n, steps in below.items() for step in steps or ())
                    yield [*explainer.steps(start, node), *sized, *inner]

    return reach(term, sketch)
