"""Strategies in the manner of ELEVATE (Hagedorn et al., ICFP 2020): each rewrites a kernel's term, or fails."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from rise.backend.check.frame import Frame
from rise.hardware.declarations import Instruction
from rise.ir.errors import RiseError, StrategyError
from rise.ir.lowered import TUNABLES, MapBlocks
from rise.ir.parser import parse
from rise.ir.terms import Term
from rise.ir.types import shape_of
from rise.rules.rule import Rule
from rise.rules.schedule.primitives import rules_of
from rise.strategies.derivation import BY_HAND, SIZES, Site, Step, applied, describe, sites, subterm, under
from rise.strategies.search.searcher import Searcher, steps_to_sketch
from rise.strategies.sketches import HOLE, Sketch, as_sketch, checked_fields, fits, primitives_in, suggestion, to_fill

MOST_STEPS = 500


class Failure(Exception):
    """A strategy does not apply, so another may be tried. `near` ranks how far it got."""

    def __init__(self, reason: str, near: float = 0) -> None:
        super().__init__(reason)
        self.near = near

    def at_step(self, number: int, strategy: object) -> Failure:
        return Failure(f"step {number}, {strategy}: {self}", 4 * number + min(self.near, 3))


class State(NamedTuple):
    """A kernel's term, and the steps that led to it."""

    term: Term
    frame: Frame
    rules: Mapping[str, Rule]
    searcher: Searcher
    number: int
    """The kernel's place in the program."""
    steps: tuple[Step, ...] = ()

    def then(self, *steps: Step) -> State:
        term = self.term
        for step in steps:
            if len(self.steps) >= MOST_STEPS:
                raise StrategyError(f"the strategy takes more than {MOST_STEPS} steps; the last is {step.rule}")
            try:
                term = applied(step, term, self.rules, self.frame.target)
            except RiseError as error:
                raise Failure(f"{step.rule}: {error}", 3) from error
        return self._replace(term=term, steps=self.steps + steps)

    def named(self, items: Iterable[Any]) -> list[Rule]:
        """The rules that are given, or named, or that follow from primitives."""
        found: list[Rule] = []
        for item in items:
            known = self.rules.get(item) or Instruction.declared.get(item) if isinstance(item, str) else item
            if known is None:
                raise StrategyError(f"there is no rule {item}{suggestion(item, self.rules)}")
            own: Sequence[Any] = rules_of(known) if isinstance(known, Instruction) else [known]
            found += [self.rules[rule.name] for rule in own if rule.name in self.rules]
        return found


@dataclass(frozen=True, eq=False)
class Strategy:
    """`a >> b` is `seq(a, b)`, and `a | b` is `choice(a, b)`."""

    name: str
    run: Callable[[State, Site], State]
    given: tuple[Any, ...] = ()
    """The rules, primitives and names that it mentions, with None for each part that needs a kernel."""
    members: tuple[Strategy, ...] = ()
    """If it is a sequence."""

    def __rshift__(self, other: Any) -> Strategy:
        return seq(self, other)

    def __rrshift__(self, other: Any) -> Strategy:
        return seq(other, self)

    def __or__(self, other: Any) -> Strategy:
        return choice(self, other)

    def __ror__(self, other: Any) -> Strategy:
        return choice(other, self)

    def __repr__(self) -> str:
        return self.name


def as_strategy(given: Any) -> Strategy:
    return given if isinstance(given, Strategy) else use(given)


def _mentioned(items: Iterable[Any]) -> tuple[Any, ...]:
    for item in (items := tuple(items)):
        if not isinstance(item, str | Rule | Instruction):
            raise StrategyError(f"expected a strategy, a rule, a primitive or a name, not {type(item).__name__}")
    return items


def _name(function: str, /, *args: Any, **fields: Any) -> str:
    texts = [getattr(arg, "name", str(arg)) for arg in args] + [f"{name}={value!r}" for name, value in fields.items()]
    return f"{function}({', '.join(texts)})"


def _around(function: str, inner: Strategy, run: Callable[[State, Site], State], *args: Any) -> Strategy:
    return Strategy(_name(function, *args, inner), run, inner.given)


identity = Strategy("identity", lambda state, _: state)


def use(rule: Any, /, choice: int | None = None, **fields: Any) -> Strategy:
    """A rule, here. `fields` are its parameters, or fields of the pattern that it gives, such as a level or sizes."""
    fields = checked_fields(fields)
    if not isinstance(choice, int | None):
        raise StrategyError(f"use takes sizes by name, as in sizes={choice!r}")

    def run(state: State, site: Site) -> State:
        term, failure = subterm(state.term, site), Failure(f"{state.frame.target.name} does not have it")
        for own in state.named([rule]):
            results = own.apply(term, state.frame.target)
            for number, (result, settings) in enumerate(zip(results, own.choices(term), strict=False)):
                others = {name: value for name, value in fields.items() if (name, value) not in settings.items()}
                if choice in (None, number) and (tunables := to_fill(result, others)) is not None:
                    # A formula's parts are shared, and each is rewritten once for all its uses.
                    within = 0 if shape_of(term.type) else len(site)
                    return state.then(
                        Step(own.name, site, number, describe(result), (*tunables.items(),), within=within)
                    )
            if results:
                failure = Failure(f"{own.name} gives {' or '.join(map(describe, results))}, which does not fit", 2)
            else:
                failure = Failure(*own.obstacle(term))
        raise failure

    return Strategy(_name("use", rule, **fields), run, _mentioned([rule]))


def sized(**tunables: Any) -> Strategy:
    """Sets sizes of the pattern that is here."""
    if unknown := sorted(set(tunables).difference(TUNABLES)):
        raise StrategyError(f"{unknown[0]} is not a tunable; they are {', '.join(TUNABLES)}")
    tunables = checked_fields(tunables)

    def run(state: State, site: Site) -> State:
        term = subterm(state.term, site)
        if lacking := sorted(set(tunables).difference(term.field_names())):
            raise Failure(f"{describe(term)} has no {lacking[0]}")
        return state.then(Step(SIZES, site, gives=describe(term), tunables=(*tunables.items(),)))

    return Strategy(_name("sized", **tunables), run, (None,))


def by_hand(replacement: str | Term | Callable[[Term], Term]) -> Strategy:
    """Puts a term here: a printed one, or one that a function builds from the present one."""

    def run(state: State, site: Site) -> State:
        term = replacement(subterm(state.term, site)) if callable(replacement) else replacement
        term = parse(term) if isinstance(term, str) else term
        if not isinstance(term, Term):
            raise StrategyError(f"by_hand needs a term, not {type(term).__name__}")
        return state.then(Step(BY_HAND, site, gives=describe(term), written=str(term)))

    return Strategy("by_hand", run, (None,))


def seq(*strategies: Any) -> Strategy:
    """Each in turn."""
    members = tuple(part for own in map(as_strategy, strategies) for part in own.members or (own,))

    def run(state: State, site: Site) -> State:
        for number, member in enumerate(members, 1):
            try:
                state = member.run(state, site)
            except Failure as failure:
                raise failure.at_step(number, member) from None
        return state

    return Strategy(" >> ".join(map(str, members)), run, sum((member.given for member in members), ()), members)


def _first(tries: Iterable[tuple[Strategy, Site]], state: State) -> State:
    nearest = Failure("there is no such place", -1)
    for strategy, site in tries:
        try:
            return strategy.run(state, site)
        except Failure as failure:
            nearest = max(nearest, failure, key=lambda each: each.near)
    raise nearest


def choice(*strategies: Any) -> Strategy:
    """The first that does not fail."""
    members = [*map(as_strategy, strategies)]
    name, given = f"({' | '.join(map(str, members))})", sum((member.given for member in members), ())
    return Strategy(name, lambda state, site: _first(((member, site) for member in members), state), given)


def attempt(strategy: Any) -> Strategy:
    """Changes nothing where it would fail."""
    inner = as_strategy(strategy)
    return _around("attempt", inner, choice(inner, identity).run)


def repeat(strategy: Any) -> Strategy:
    """Until it fails, or changes nothing."""
    once = attempt(inner := as_strategy(strategy))

    def run(state: State, site: Site) -> State:
        while (after := once.run(state, site)).term is not state.term:
            state = after
        return state

    return _around("repeat", inner, run)


def _places(state: State, site: Site, outermost_first: bool, sketch: Sketch = HOLE) -> Iterator[Site]:
    found = sites(subterm(state.term, site), outermost_first)
    return ((*site, *place) for term, place in found if sketch is HOLE or fits(term, sketch))


def top_down(strategy: Any) -> Strategy:
    """Once, at the outermost place where it applies."""
    return dataclasses.replace(at(outermost(...), strategy), name=_name("top_down", strategy))


def bottom_up(strategy: Any) -> Strategy:
    """Once, at the innermost place where it applies."""
    return dataclasses.replace(at(innermost(...), strategy), name=_name("bottom_up", strategy))


def everywhere(strategy: Any) -> Strategy:
    """Once at each place where it applies, from the innermost. It fails if there is none."""
    once = attempt(inner := as_strategy(strategy))

    def run(state: State, site: Site) -> State:
        after = state
        for place in list(_places(state, site, False)):
            after = once.run(after, place)
        return after if after is not state else top_down(inner).run(state, site)

    return _around("everywhere", inner, run)


def normalise(strategy: Any) -> Strategy:
    """Until it applies nowhere."""
    return dataclasses.replace(repeat(top_down(strategy)), name=_name("normalise", strategy))


class Location(NamedTuple):
    sketch: Sketch
    outermost_first: bool

    def __repr__(self) -> str:
        return _name("outermost" if self.outermost_first else "innermost", self.sketch)


def outermost(sketch: Any) -> Location:
    return Location(as_sketch(sketch), True)


def innermost(sketch: Any) -> Location:
    return Location(as_sketch(sketch), False)


def at(location: Any, strategy: Any) -> Strategy:
    """At a path of child positions, or at the first part that fits a sketch and where the strategy applies."""
    inner = as_strategy(strategy)
    where = location if isinstance(location, tuple | list) else outermost(location)

    def run(state: State, site: Site) -> State:
        if isinstance(where, Location):
            return _first(((inner, x) for x in _places(state, site, where.outermost_first, where.sketch)), state)
        try:
            subterm(state.term, (*site, *where))
        except StrategyError as error:
            raise Failure(str(error)) from None
        return inner.run(state, (*site, *where))

    return _around("at", inner, run, where)


def in_kernel(number: int, strategy: Any) -> Strategy:
    """Only in that one of the derivation's groups, counted from 0."""
    inner = as_strategy(strategy)

    def run(state: State, site: Site) -> State:
        if state.number != number:
            raise Failure(f"there is no kernel {number}", -1)
        return inner.run(state, site)

    return Strategy(_name("in_kernel", number, inner), run, (*inner.given, None))


def _needed(state: State, steps: list[Step], site: Site, sketch: Sketch) -> list[Step]:
    """Without the steps that the sketch does not call for, which a later search can take or leave."""
    for position in reversed(range(len(steps))):
        fewer = steps[:position] + steps[position + 1 :]
        # Whether a launch is chained cannot be decided once its blocks have been.
        if position == len(fewer) or steps[position].gives != MapBlocks.keyword:
            with suppress(Failure, StrategyError):
                steps = fewer if fits(subterm(state.then(*fewer).term, site), sketch) else steps
    return steps


def saturate(rules: Sequence[Any] | None = None, sketch: Any = None, without: Sequence[Any] = ()) -> Strategy:
    """Searches with these rules, by default all, for the best schedule.

    With a sketch, it takes only those steps towards the best one that fits which the sketch calls for.
    """
    if isinstance(rules, Sketch):
        rules, sketch = None, rules
    listed, left_out = ([x] if isinstance(x, str | Rule | Instruction) else list(x or ()) for x in (rules, without))
    wanted = HOLE if sketch is None else as_sketch(sketch)

    def run(state: State, site: Site) -> State:
        term, searcher, dropped = subterm(state.term, site), state.searcher, state.named(left_out)
        chosen = [x for x in (state.rules.values() if rules is None else state.named(listed)) if x not in dropped]
        best = None if site else next(searcher.schedules(term, state.frame, chosen, wanted), None)
        if best and sketch is None:
            return state.then(*best[1].derivation(term, best[0]))
        if sketch is None:
            raise Failure("these rules lead to no complete schedule; a sketch would say where to stop")
        graph = searcher.saturated(term, chosen) if site else searcher.reports[-1].graph
        steps = best[1].derivation(term, best[0], only_fixed=True) if best else steps_to_sketch(graph, term, wanted)
        if steps is None:
            raise Failure(f"no term fits {wanted} among the {len(graph)} that were found ({graph.stop_reason})", 1)
        return state.then(*_needed(state, [under(step, *site) for step in steps], site, wanted))

    shown = {"sketch": wanted} if sketch is not None else {}
    return Strategy(
        _name("saturate", *listed, **shown), run, (*_mentioned([*listed, *left_out]), *primitives_in(wanted), None)
    )
