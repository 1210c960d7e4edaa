"""Takes the best schedules out of a saturated e-graph, filling in their sizes on the way down."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from rise.backend.check import Frame, frames, own_shared_bytes
from rise.ir.errors import ScheduleError
from rise.ir.indexed import Bind
from rise.ir.lowered import MapBlocks, Pipeline, is_open
from rise.ir.terms import Term
from rise.ir.types import shape_of
from rise.strategies.cost import Usage, usage_of
from rise.strategies.derivation import Step
from rise.strategies.egraph import EGraph
from rise.strategies.explanation import Explainer, under
from rise.strategies.tunables import Aim, Tunables, proposals, ring_depth

# A schedule on tensor cores wins unless it is slower by this many cycles, which the cost of a call hides. So a
# product rounds the same way, and shows the same kind of code, however small it is.
TENSOR_CORE_MARGIN = 10_000


@dataclass(frozen=True)
class Choice:
    """A term of the e-graph with its sizes, and a choice for each of its children that is a schedule."""

    node: Term
    tunables: Tunables
    children: dict[int, Choice]
    term: Term
    usage: Usage
    kinds: frozenset[Any]
    """The patterns and primitives in it. Choices that differ here differ in structure."""


class Extractor:
    def __init__(self, graph: EGraph, width: int = 1, breadth: int = 2) -> None:
        """Keeps `width` structures for each part of a kernel. `breadth` scales how many tile shapes are tried."""
        self.graph, self.width, self.breadth = graph, width, breadth
        self.explainer = Explainer(graph)
        self.found: dict[tuple[Any, Frame, Aim], list[Choice]] = {}
        self.candidates: dict[Any, list[Term]] = {}

    def choices(self, term: Term, frame: Frame, aim: Aim = Aim()) -> list[Choice]:  # noqa: B008
        """Best first."""
        key = (self.graph.class_of(term), frame, aim)
        if key not in self.found:
            self.found[key] = []  # A class that contains itself offers nothing on the way round.
            made = [choice for node in self._nodes(term) for choice in self._sized(node, frame, aim)]
            self.found[key] = self._best(made, frame)
        return self.found[key]

    def derivation(self, start: Term, choice: Choice) -> list[Step]:
        steps = list(self.explainer.steps(start, choice.node))
        if choice.tunables:
            last = max(position for position, step in enumerate(steps) if not step.site)
            steps[last] = dataclasses.replace(steps[last], tunables=tuple(choice.tunables.items()))
        for position, child in choice.children.items():
            steps += [under(step, position) for step in self.derivation(choice.node.children[position], child)]
        return steps

    def _nodes(self, term: Term) -> list[Term]:
        """One term for each way to schedule `term`; formulas that are spelled differently count as different."""
        eclass = self.graph.class_of(term)
        if eclass not in self.candidates:
            distinct: dict[Any, Term] = {}
            for node in self.graph.equals(term):
                formulas = (child for child in node.children if not shape_of(child.type) and not _is_schedule(child))
                if not is_open(node):
                    distinct.setdefault((self.graph.node_of(node), *formulas), node)
            self.candidates[eclass] = list(distinct.values())
        return self.candidates[eclass]

    def _below(self, node: Term) -> Iterator[Term]:
        seen, stack = set(), [node]
        while stack:
            for child in filter(_is_schedule, stack.pop().children):
                fresh = [part for part in self._nodes(child) if part not in seen]
                seen.update(fresh)
                stack += fresh
                yield from fresh

    def _sized(self, node: Term, frame: Frame, aim: Aim) -> Iterator[Choice]:
        for tunables, inner_aim in proposals(node, frame, aim, self._below(node), self.breadth):
            sized = node.replace(**tunables) if tunables else node
            try:
                inner = {position: place for position, place in enumerate(frames(sized, frame)) if place}
            except ScheduleError:
                continue
            if inner_aim.room:
                inner_aim = inner_aim._replace(room=inner_aim.room - own_shared_bytes(sized, frame))
            options = []
            for position, place in inner.items():
                # Only a pipeline asks how much room is left, so nothing below it need tell rooms apart.
                below = inner_aim._replace(room=0) if place.ahead or place.level != "block" else inner_aim
                options.append(self.choices(node.children[position], place, below))
                if not options[-1]:
                    break
            for parts in itertools.islice(itertools.product(*options), 4 * self.width**2):
                if choice := self._assembled(node, tunables, frame, inner_aim, dict(zip(inner, parts, strict=True))):
                    yield choice

    def _assembled(
        self, node: Term, tunables: Tunables, frame: Frame, aim: Aim, parts: dict[int, Choice]
    ) -> Choice | None:
        if isinstance(node, Pipeline):
            tunables = tunables | ring_depth(node, aim, parts[0].usage)
        children = [parts[n].term if n in parts else child for n, child in enumerate(node.children)]
        term = node.with_children(children, **tunables) if parts else node
        try:
            usage = usage_of(term, frame, [part.usage for part in parts.values()])
        except ScheduleError:
            return None
        if aim.room and usage.shared_bytes - own_shared_bytes(term, frame) > aim.room:
            return None
        plain = (value for name, value in node.fields().items() if name in _STRUCTURAL)
        kinds = frozenset({(type(node), *plain)}).union(*(part.kinds for part in parts.values()))
        return Choice(node, tunables, parts, term, usage, kinds)

    def _best(self, choices: list[Choice], frame: Frame) -> list[Choice]:
        if frame.level == "grid":
            choices.sort(key=lambda choice: choice.usage.span - TENSOR_CORE_MARGIN * (choice.usage.tensor > 0))
        else:
            choices.sort(key=lambda choice: choice.usage.score)
        if self.width == 1:
            return choices[:1]
        first_of_kind: dict[Any, Choice] = {}
        for choice in choices:
            first_of_kind.setdefault(choice.kinds, choice)
        if frame.level != "grid":
            return list(first_of_kind.values())[: self.width]
        different = [choice for choice in choices if first_of_kind[choice.kinds] is choice]
        return different + [choice for choice in choices if first_of_kind[choice.kinds] is not choice]


_STRUCTURAL = ("level", "primitive", "via", "gatherer", "staged", "producer")


def _is_schedule(term: Term) -> bool:
    return isinstance(term, Bind | MapBlocks) or hasattr(term, "level") or bool(shape_of(term.type) and term.children)
