"""Takes the best schedules out of a saturated e-graph, filling in their sizes on the way down.

It goes in two passes. The first gives each kind of launch one likely tile, which is enough to tell structures apart;
the second tries many tiles for the launches of the structures that came out ahead.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from rise.backend.check import frames, own_shared_bytes
from rise.backend.frame import Frame
from rise.hardware.declarations import Contraction
from rise.ir.errors import ScheduleError
from rise.ir.indexed import Bind, Gen
from rise.ir.lowered import Fused, MapBlocks, Pipeline, Tile, Tiled, is_open
from rise.ir.terms import Term
from rise.ir.types import ArrayType
from rise.strategies.aims import Aim, Tunables
from rise.strategies.cost import usage_of
from rise.strategies.derivation import Step
from rise.strategies.egraph import EGraph
from rise.strategies.explanation import Explainer, under
from rise.strategies.tunables import block_proposals, is_unbeatable, proposals, ring_depth
from rise.strategies.usage import Usage

# A schedule on the best tensor cores wins unless it is slower by this many cycles, which the cost of a call hides.
# So a product rounds the same way, and shows the same kind of code, however small it is.
TENSOR_CORE_MARGIN = 12_000
# How far behind the best a structure may be, as a share of its time, and still go on to the second pass.
FINALIST_SLACK = 0.5

_STRUCTURAL = ("level", "primitive", "via", "gatherer", "staged", "producer", "chained", "private")


@dataclass(frozen=True)
class Choice:
    """A term of the e-graph with its sizes, and a choice for each of its children that is a schedule."""

    node: Term
    tunables: Tunables
    children: dict[int, Choice]
    aim: Aim
    term: Term
    usage: Usage
    kinds: frozenset[tuple[Any, ...]]
    """The patterns and primitives in it. Choices that differ here differ in structure."""

    @property
    def preference(self) -> float:
        """For whole launches; less is better."""
        rates = (part.rate for kind in self.kinds for part in kind if isinstance(part, Contraction))
        return self.usage.span - TENSOR_CORE_MARGIN * max(((1 + rate) / 2 for rate in rates), default=0)

    def launches(self) -> Iterator[tuple[Term, Any]]:
        if isinstance(self.node, MapBlocks):
            yield self.node, self.aim.family
        else:
            yield from (launch for child in self.children.values() for launch in child.launches())


class Extractor:
    def __init__(self, graph: EGraph, width: int = 1, breadth: int = 5) -> None:
        """Keeps `width` structures for each part of a block, and tries `breadth` shapes for a product's tile."""
        self._graph, self._width, self._breadth = graph, width, breadth
        self._explainer = Explainer(graph)
        self._found: dict[tuple[int, Frame, Aim], list[Choice]] = {}
        self._candidates: dict[int, list[Term]] = {}
        self._finalists: set[tuple[Term, Any]] = set()

    def extract(self, term: Term, frame: Frame) -> list[Choice]:
        """The best, then the best of each other structure, then the rest."""
        rough = sorted(self._choices(term, frame, Aim()), key=lambda choice: choice.preference)
        # The best with the fewest launches gains most from a better tile, so it has its chance too.
        for choice in (*rough[:1], *sorted(rough, key=lambda choice: len(list(choice.launches())))[:1]):
            if choice.preference - rough[0].preference <= FINALIST_SLACK * rough[0].usage.span:
                self._finalists.update(choice.launches())
        self._found = {key: choices for key, choices in self._found.items() if key[1].level != "grid"}
        return self._choices(term, frame, Aim())

    def derivation(self, start: Term, choice: Choice) -> list[Step]:
        steps = self._explainer.steps(start, choice.node)
        if choice.tunables:
            last = max(position for position, step in enumerate(steps) if not step.site)
            steps[last] = dataclasses.replace(steps[last], tunables=tuple(choice.tunables.items()))
        for position, child in choice.children.items():
            steps += [under(step, position) for step in self.derivation(choice.node.children[position], child)]
        return steps

    def _choices(self, term: Term, frame: Frame, aim: Aim) -> list[Choice]:
        key = (self._graph.class_of(term), frame, aim)
        if key not in self._found:
            self._found[key] = []  # A class that contains itself offers nothing on the way round.
            made = [choice for node in self._nodes(term) for choice in self._node_choices(node, frame, aim)]
            self._found[key] = self._best(made, frame)
        return self._found[key]

    def _nodes(self, term: Term) -> list[Term]:
        """One term for each way to schedule `term`; formulas that are spelled differently count as different."""
        eclass = self._graph.class_of(term)
        if eclass not in self._candidates:
            distinct: dict[Any, Term] = {}
            for node in itertools.filterfalse(is_open, self._graph.equals(term)):
                formulas = itertools.filterfalse(_is_schedule, node.children)
                distinct.setdefault((self._graph.node_of(node), *formulas), node)
            self._candidates[eclass] = list(distinct.values())
        return self._candidates[eclass]

    def _below(self, node: Term) -> list[Term]:
        """Every pattern that `node` may come to hold."""
        found = {node: None}
        stack = [node]
        while stack:
            for child in filter(_is_schedule, stack.pop().children):
                fresh = [part for part in self._nodes(child) if part not in found]
                found.update(dict.fromkeys(fresh))
                stack += fresh
        return list(found)

    def _node_choices(self, node: Term, frame: Frame, aim: Aim) -> Iterator[Choice]:
        if not isinstance(node, MapBlocks):
            for tunables in proposals(node, frame, aim):
                yield from self._sized(node, tunables, frame, aim)
            return
        served, settled = set(), False
        for tunables, aim in block_proposals(node, frame, self._below(node), self._breadth):
            if settled and aim.family not in served:
                return
            if aim.family not in served or (node, aim.family) in self._finalists:
                for choice in self._sized(node, tunables, frame, aim):
                    served.add(aim.family)
                    settled |= self._width == 1 and is_unbeatable(aim, tunables, node)
                    yield choice

    def _sized(self, node: Term, tunables: Tunables, frame: Frame, aim: Aim) -> Iterator[Choice]:
        sized = node.replace(**tunables) if tunables else node
        try:
            inner = {position: place for position, place in enumerate(frames(sized, frame)) if place}
        except ScheduleError:
            return
        if aim.room:
            aim = aim._replace(room=aim.room - own_shared_bytes(sized, frame))
        options = []
        for position, place in inner.items():
            # Only a pipeline asks how much room is left, so nothing below it need tell rooms apart.
            below = aim._replace(room=0) if place.ahead or place.level != "block" else aim
            options.append(self._choices(node.children[position], place, below))
            if not options[-1]:
                return
        for parts in _best_combinations(options, 2 * self._width + 1):
            chosen = dict(zip(inner, parts, strict=True))
            if isinstance(node, Pipeline):
                tunables = tunables | ring_depth(node, aim, chosen[0].usage)
            children = [chosen[n].term if n in chosen else child for n, child in enumerate(node.children)]
            term = node.with_children(children, **tunables) if chosen else sized
            try:
                usage = usage_of(term, frame, [part.usage for part in parts])
            except ScheduleError:
                continue
            if not aim.room or usage.shared_bytes - own_shared_bytes(term, frame) <= aim.room:
                kind = (type(node), *(getattr(node, name, None) for name in _STRUCTURAL))
                kind += (len(node.body.binds),) if isinstance(node, Fused) else ()
                kinds = frozenset({kind}).union(*(part.kinds for part in parts))
                yield Choice(node, tunables, chosen, aim, term, usage, kinds)

    def _best(self, choices: list[Choice], frame: Frame) -> list[Choice]:
        choices.sort(key=lambda choice: choice.preference if frame.level == "grid" else choice.usage.score)
        first_of_kind: dict[Any, Choice] = {}
        for choice in choices:
            first_of_kind.setdefault(choice.kinds, choice)
        different = list(first_of_kind.values())
        if frame.level != "grid":
            return different[: self._width]
        return different + [choice for choice in choices if first_of_kind[choice.kinds] is not choice]


def _best_combinations(options: list[list[Choice]], depth: int) -> Iterable[tuple[Choice, ...]]:
    """The best of each, and that with one of them changed for one of its next best."""
    best = tuple(choices[0] for choices in options)
    changed = ((n, other) for n, choices in enumerate(options) for other in choices[1:depth])
    return [best, *((*best[:n], other, *best[n + 1 :]) for n, other in changed)]


def _is_schedule(term: Term) -> bool:
    return isinstance(term, Bind | Gen | Tiled | Tile) or (isinstance(term.type, ArrayType) and bool(term.children))
