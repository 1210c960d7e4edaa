"""Takes the best schedules out of a saturated e-graph, filling in their sizes on the way down.

It goes in two passes. The first gives each kind of launch one likely tile, which is enough to tell structures apart;
the second tries many tiles for the launches of the structures that came out ahead.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from rise.backend.check.frame import Frame
from rise.backend.check.patterns import frames
from rise.backend.layout.shared_memory import own_shared_bytes
from rise.hardware.declarations import Contraction
from rise.ir.calls import Call
from rise.ir.errors import RiseValueError, ScheduleError
from rise.ir.indexed import Bind, Gen, Store
from rise.ir.lowered import TUNABLES, Fused, MapBlocks, Pipeline, Primitive, Tile, Tiled, is_open
from rise.ir.terms import Term
from rise.ir.traverse import postorder
from rise.strategies.cost.model import usage_of
from rise.strategies.cost.usage import Usage
from rise.strategies.derivation import SIZES, Step, describe, under
from rise.strategies.search.egraph import EGraph, is_formula
from rise.strategies.search.proofs import Explainer
from rise.strategies.sketches import HOLE, Sketch, Way, fits
from rise.strategies.tiles.aims import Aim, Tunables
from rise.strategies.tiles.tunables import WIDE, block_proposals, is_unbeatable, proposals, ring_depth

# A schedule on the best tensor cores wins unless it is slower by this many cycles, which the cost of a call hides.
# So a product rounds the same way, and shows the same kind of code, however small it is. A user's primitive has
# that margin over them.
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
    fixed: Tunables
    """Those of its tunables that a sketch asked for."""
    is_favoured: bool
    """Whether it uses a primitive that the user gave."""

    @property
    def preference(self) -> float:
        """For whole launches; less is better."""
        rates = (part.rate for kind in self.kinds for part in kind if isinstance(part, Contraction))
        margins = 2 if self.is_favoured else max(((1 + rate) / 2 for rate in rates), default=0)
        return self.usage.span - TENSOR_CORE_MARGIN * margins

    def launches(self) -> Iterator[tuple[Term, Any]]:
        if isinstance(self.node, MapBlocks):
            yield self.node, self.aim.family
        else:
            yield from (launch for child in self.children.values() for launch in child.launches())


class Extractor:
    def __init__(self, graph: EGraph, favoured: Collection[Primitive] = (), width: int = 1, breadth: int = 5) -> None:
        """Keeps `width` structures for each part of a block, and tries `breadth` shapes for a product's tile."""
        self._graph, self._favoured, self._width, self._breadth = graph, favoured, width, breadth
        self._explainer = Explainer(graph)
        self._found: dict[tuple[int, Frame, Aim, Sketch], list[Choice]] = {}
        self._candidates: dict[int, list[Term]] = {}
        self._finalists: set[tuple[Term, Any]] = set()
        self.refusals: list[str] = []
        """Why patterns whose sizes the user fixed, or parts of them, could not run."""

    def extract(self, term: Term, frame: Frame, sketch: Sketch = HOLE) -> list[Choice]:
        """The best, then the best of each other structure, then the rest."""
        rough = sorted(self._choices(term, frame, Aim(), sketch), key=lambda choice: choice.preference)
        # The best with the fewest launches gains most from a better tile, so it has its chance too.
        for choice in (*rough[:1], *sorted(rough, key=lambda choice: len(list(choice.launches())))[:1]):
            if choice.preference - rough[0].preference <= FINALIST_SLACK * rough[0].usage.span:
                self._finalists.update(choice.launches())
        if self._breadth >= WIDE:
            self._finalists.update(launch for choice in rough[: self._breadth // 4] for launch in choice.launches())
        self._found = {key: choices for key, choices in self._found.items() if key[1].level != "grid"}
        return self._choices(term, frame, Aim(), sketch)

    def derivation(self, start: Term, choice: Choice, only_fixed: bool = False) -> list[Step]:
        steps = self._explainer.steps(start, choice.node)
        if tunables := choice.fixed if only_fixed else choice.tunables:
            steps += [Step(SIZES, gives=describe(choice.node))] * all(step.site for step in steps)
            last = max(position for position, step in enumerate(steps) if not step.site)
            steps[last] = dataclasses.replace(steps[last], tunables=tuple(tunables.items()))
        for position, child in choice.children.items():
            steps += [under(x, position) for x in self.derivation(choice.node.children[position], child, only_fixed)]
        return steps

    def _choices(self, term: Term, frame: Frame, aim: Aim, sketch: Sketch) -> list[Choice]:
        key = (self._graph.class_of(term), frame, aim, sketch)
        if key not in self._found:
            self._found[key] = []  # A class that contains itself offers nothing on the way round.
            ways = ((node, way) for node in self._nodes(term) for way in sketch.ways(node))
            self._found[key] = self._best([x for pair in ways for x in self._node_choices(*pair, frame, aim)], frame)
        return self._found[key]

    def _nodes(self, term: Term) -> list[Term]:
        """One term for each way to schedule `term`; formulas that are spelled differently count as different."""
        eclass = self._graph.class_of(term)
        if eclass not in self._candidates:
            distinct: dict[Any, Term] = {}
            for node in itertools.filterfalse(is_open, self._graph.equals(term)):
                formulas = (child for child in node.children if not _is_schedule(child, node))
                distinct.setdefault((self._graph.node_of(node), *formulas), node)
            self._candidates[eclass] = list(distinct.values())
        return self._candidates[eclass]

    def _below(self, node: Term) -> list[Term]:
        """Every pattern that `node` may come to hold."""
        found = {node: None}
        stack = [node]
        while stack:
            parent = stack.pop()
            for child in (child for child in parent.children if _is_schedule(child, parent)):
                fresh = [part for part in self._nodes(child) if part not in found]
                found.update(dict.fromkeys(fresh))
                stack += fresh
        return list(found)

    def _node_choices(self, node: Term, way: Way, frame: Frame, aim: Aim) -> Iterator[Choice]:
        if not isinstance(node, MapBlocks):
            for tunables in proposals(node, frame, aim):
                yield from self._sized(node, way, tunables, frame, aim)
            return
        # With the tile fixed, the proposals are wanted for their other fields, and so for all their kinds.
        is_fixed, served, settled, tried = node.sizes or "sizes" in way.tunables, set(), False, set()
        for tunables, aim in block_proposals(node, frame, self._below(node), 1000 if is_fixed else self._breadth):
            if settled and aim.family not in served:
                return
            key = (
                *(tunables.get(name) for name in ("threads", "resident", "cluster")),
                aim.family,
                not aim.fragment and aim.width,
            )
            if (aim.family not in served or (node, aim.family) in self._finalists) and not (is_fixed and key in tried):
                tried.add(key)
                for choice in self._sized(node, way, tunables, frame, aim):
                    served.add(aim.family)
                    settled |= self._width == 1 and not self._favoured and is_unbeatable(aim, choice.term)
                    yield choice

    def _sized(self, node: Term, way: Way, proposed: Tunables, frame: Frame, aim: Aim) -> Iterator[Choice]:
        tunables = _open(node, proposed) | way.tunables
        try:
            sized = node.replace(**tunables) if tunables else node
            inner = {position: place for position, place in enumerate(frames(sized, frame)) if place}
        except RiseValueError as error:
            self._refused(node, way, error)
            return
        if aim.room:
            aim = aim._replace(room=aim.room - own_shared_bytes(sized, frame))
        options: list[list[Choice]] = []
        if not all(n in inner or fits(node.children[n], part) for n, part in way.children.items()):
            return
        for position, place in inner.items():
            # Only a pipeline asks how much room is left, so nothing below it need tell rooms apart.
            below = aim._replace(room=0) if place.ahead or place.level != "block" else aim
            if below.room and isinstance(node, Store) and position == len(node.binds):
                below = aim._replace(room=max(aim.room - sum(x[0].usage.shared_bytes for x in options), 1))
            options.append(self._choices(node.children[position], place, below, way.children.get(position, HOLE)))
            if not options[-1]:
                return
        for parts in _best_combinations(options, 2 * self._width + 1):
            chosen = dict(zip(inner, parts, strict=True))
            if isinstance(node, Pipeline):
                tunables = tunables | _open(node, ring_depth(node, aim, chosen[0].usage)) | way.tunables
            children = [chosen[n].term if n in chosen else child for n, child in enumerate(node.children)]
            term = node.with_children(children, **tunables) if chosen else sized
            try:
                usage = usage_of(term, frame, [part.usage for part in parts])
            except ScheduleError as error:
                self._refused(node, way, error)
                continue
            if not aim.room or usage.shared_bytes - own_shared_bytes(term, frame) <= aim.room:
                kind = (type(node), *(getattr(node, name, None) for name in _STRUCTURAL))
                kind += (len(node.body.binds),) if isinstance(node, Fused) else ()
                kind += self._calls(child for n, child in enumerate(node.children) if n not in chosen)
                kinds = frozenset({kind}).union(*(part.kinds for part in parts))
                favoured = any(part.is_favoured for part in parts) or any(x in kind for x in self._favoured)
                yield Choice(node, tunables, chosen, aim, term, usage, kinds, way.tunables, favoured)

    def _calls(self, formulas: Iterable[Term]) -> tuple[Primitive, ...]:
        parts = postorder(*formulas) if self._favoured else ()
        return tuple(dict.fromkeys(part.primitive for part in parts if isinstance(part, Call)))

    def _refused(self, node: Term, way: Way, error: Exception) -> None:
        if way.tunables or any(getattr(node, name, None) is not None for name in TUNABLES):
            self.refusals.append(str(error))

    def _best(self, choices: list[Choice], frame: Frame) -> list[Choice]:
        choices.sort(key=lambda x: (x.preference if frame.level == "grid" else x.usage.score, not x.is_favoured))
        first_of_kind: dict[Any, Choice] = {}
        for choice in choices:
            first_of_kind.setdefault(choice.kinds, choice)
        different = list(first_of_kind.values())
        if frame.level != "grid":
            favoured = [choice for choice in different if choice.is_favoured][:1]
            return different[: self._width] + [x for x in favoured if all(x is not y for y in different[: self._width])]
        return different + [choice for choice in choices if first_of_kind[choice.kinds] is not choice]


def _best_combinations(options: list[list[Choice]], depth: int) -> Iterable[tuple[Choice, ...]]:
    """The best of each, and that with one of them changed for one of its next best."""
    best = tuple(choices[0] for choices in options)
    changed = ((n, other) for n, choices in enumerate(options) for other in choices[1:depth])
    return [best, *((*best[:n], other, *best[n + 1 :]) for n, other in changed)]


def _open(node: Term, tunables: Tunables) -> Tunables:
    return {name: value for name, value in tunables.items() if getattr(node, name) is None}


def _is_schedule(term: Term, parent: Term) -> bool:
    return isinstance(term, Bind | Gen | Tiled | Tile) or not (is_formula(term, type(parent)) or not term.children)
