"""Chooses how a program is lowered, from what `strategy=` and `rules=` were given."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from rise.hardware.declarations import Instruction
from rise.ir.errors import RiseTypeError, ScheduleError, StrategyError
from rise.ir.indexed import Bind, Store
from rise.ir.parser import parse
from rise.ir.terms import Lambda, Term
from rise.rules.rule import Rule
from rise.rules.surface import SurfaceRule
from rise.strategies.combinators import (
    Failure,
    State,
    Strategy,
    by_hand,
    everywhere,
    identity,
    saturate,
    seq,
    top_down,
    use,
)
from rise.strategies.derivation import Derivation, Site, sites
from rise.strategies.lowering import Lowerer, Lowering, Problem, with_stages
from rise.strategies.sketches import Sketch, contains

# How many rewritten programs are scheduled, and how far behind the best one may be and still be rewritten further.
MOST_PROGRAMS, SLACK = 8, 1.25


def as_request(strategy: Any) -> Any:
    """What `strategy=` stands for: nothing, a derivation, a strategy or a lowered program."""
    match strategy:
        case SurfaceRule():
            return top_down(strategy)
        case Sketch() | Instruction():
            return saturate(sketch=strategy if isinstance(strategy, Sketch) else contains(strategy))
        case Rule():
            return use(strategy)
        case str():
            return use(strategy) if strategy.isidentifier() else parse(strategy)
        case None | Derivation() | Strategy() | Term():
            return strategy
    raise RiseTypeError(f"strategy= takes a derivation, a strategy or a lowered term, not {type(strategy).__name__}")


def rules_given(rules: tuple[Any, ...], strategy: Any) -> tuple[Any, ...]:
    """With those that the strategy brings. Of two with one name, that of `rules` is the later edition."""
    own = strategy.rules if isinstance(strategy, Derivation) else getattr(as_request(strategy), "given", ())
    names = {getattr(rule, "name", None) for rule in rules}
    return tuple(
        {
            id(item): item
            for item in (*(x for x in own if isinstance(x, Rule | Instruction) and x.name not in names), *rules)
        }.values()
    )


def lowerer_for(problem: Problem, derivation: Derivation) -> Lowerer:
    return Lowerer(problem._replace(fuse=derivation.fuse), derivation.rewrites)


def lower(problem: Problem, strategy: Any) -> tuple[Lowering, Lowerer]:
    match strategy := as_request(strategy):
        case None:
            return _programs(problem)[0]
        case Derivation():
            return (lowerer := lowerer_for(problem, strategy)).replayed(strategy), lowerer
        case Term():
            return (lowerer := Lowerer(problem)).directed(_written(lowerer, strategy)), lowerer
    return _directed(Lowerer(problem), strategy)


def variants(problem: Problem, limit: int, is_new: Callable[[Lowering], bool]) -> list[Lowering]:
    """Those of the best program, with the best of each other that the rules make of it."""
    (_, lowerer), *others = _programs(problem)
    found = lowerer.variants(limit - min(len(others), limit // 2), is_new)
    found += itertools.islice(filter(is_new, (lowering for lowering, _ in others)), limit - len(found))
    return sorted(found, key=lambda lowering: lowering.predicted_ms)


def _programs(problem: Problem) -> list[tuple[Lowering, Lowerer]]:
    """The program, and what rules with loops make of it, each with its best schedule. The fastest comes first."""
    first = Lowerer(problem)
    found, expanded = [(first.best(), first)], set()
    seen = {first.grouped}
    while waiting := [
        x for best, x in found if x not in expanded and best.predicted_ms <= SLACK * found[0][0].predicted_ms
    ]:
        expanded.add(waiting[0])
        for state in itertools.islice(_rewritten(waiting[0].whole), MOST_PROGRAMS - len(found)):
            with suppress(StrategyError, ScheduleError):
                if (lowerer := first.after(state.steps)).grouped not in seen:
                    seen.add(lowerer.grouped)
                    found.append((lowerer.best(), lowerer))
        found.sort(key=lambda pair: pair[0].predicted_ms)
    return found


def _rewritten(state: State) -> Iterator[State]:
    """With each rule used everywhere, and then at one place. A rule without loops changes no grouping."""
    rules = [rule for rule in state.rules.values() if isinstance(rule, SurfaceRule) and rule.has_loops]
    for rule in rules:
        with suppress(Failure, StrategyError):
            yield everywhere(rule).run(state, ())
    for (term, site), rule in itertools.product(sites(state.term, True) if rules else (), rules):
        for choice in range(len(rule.apply(term, state.frame.target))):
            yield use(rule, choice).run(state, site)


def _directed(lowerer: Lowerer, strategy: Strategy) -> tuple[Lowering, Lowerer]:
    """Its first steps rewrite the whole program, for as long as they use only rules that are written as programs."""
    members, state, failures = list(strategy.members or [strategy]), lowerer.whole, []
    for number, member in enumerate(members):
        if not member.given or not all(getattr(x, "name", x) in state.rules for x in member.given):
            break
        try:
            state, members[number] = member.run(state, ()), identity
        except Failure as failure:
            failures.append(failure.at_step(number + 1, member))
            break
    lowerer = lowerer.after(state.steps) if state.steps else lowerer
    return lowerer.directed(seq(*members), failures), lowerer


def _written(lowerer: Lowerer, program: Term) -> Strategy:
    """Puts each stage of a whole lowered program in the place of the program's own."""
    binds = list[Bind]()

    def noted(bind: Bind, _: int) -> Term:
        binds.append(bind)
        return bind.value

    if isinstance(program, Lambda) and isinstance(program.body, Store):
        # A kernel's term defines the parameters that its user does not pass.
        further = lowerer.grouped.params[len(program.params) :]
        own = tuple(bind for bind in program.body.binds if set(bind.variables).isdisjoint(further))
        program = Lambda((*program.params, *further), program.body.replace(binds=own))
        with_stages(program, noted)
    values = iter(bind.value for bind in binds)
    same_stages = [bind.variables for bind in binds] == [job.frame.sink for job in lowerer.jobs]
    if not same_stages or with_stages(lowerer.grouped, lambda *_: next(values)) is not program:
        raise StrategyError(f"a lowered program must keep the parameters and stores of this one:\n{lowerer.grouped}")

    def run(state: State, site: Site) -> State:
        return by_hand(binds[state.number].value).run(state, site)

    return seq(Strategy("the lowered program", run))
