"""Chooses how a program is lowered, from what `strategy=` and `rules=` were given."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from rise.hardware.declarations import Instruction
from rise.ir.errors import RiseTypeError, StrategyError
from rise.ir.indexed import Bind, Store
from rise.ir.parser import parse
from rise.ir.terms import Lambda, Term
from rise.rules.rule import Rule
from rise.strategies.combinators import Site, State, Strategy, as_strategy, by_hand
from rise.strategies.derivation import Derivation
from rise.strategies.lowering import Lowerer, Lowering, Problem, with_stages


def rules_given(rules: tuple[Any, ...], strategy: Any) -> tuple[Any, ...]:
    """With those that the strategy brings. Of two with one name, that of `rules` is the later edition."""
    own = (
        strategy.rules if isinstance(strategy, Derivation) else strategy.given if isinstance(strategy, Strategy) else ()
    )
    names = {getattr(rule, "name", None) for rule in rules}
    brought = (x for x in (*own, *[strategy] * isinstance(strategy, Rule | Instruction)) if x.name not in names)
    return tuple({id(item): item for item in (*brought, *rules)}.values())


def lowerer_for(problem: Problem, derivation: Derivation) -> Lowerer:
    return Lowerer(problem._replace(fuse=derivation.fuse, bridged=derivation.bridged))


def lower(problem: Problem, strategy: Any) -> tuple[Lowering, Lowerer]:
    if isinstance(strategy, Derivation):
        return (lowerer := lowerer_for(problem, strategy)).replayed(strategy), lowerer
    if strategy is None:
        found = [(lowerer.best(), lowerer) for lowerer in _groupings(problem)]
        return min((pair for pair in found if _is_warranted(pair[0])), key=lambda pair: pair[0].predicted_ms)
    if not isinstance(strategy, Strategy | Rule | Instruction | Term | str):
        raise RiseTypeError(
            f"strategy= takes a derivation, a strategy or a lowered term, not {type(strategy).__name__}"
        )
    errors = []
    for lowerer in _groupings(problem):
        own = _written(lowerer, strategy) if isinstance(strategy, Term | str) else as_strategy(strategy)
        try:
            return lowerer.directed(own), lowerer
        except StrategyError as error:
            errors.append(error)
    raise errors[0]


def variants(problem: Problem, limit: int) -> list[Lowering]:
    found = [list(filter(_is_warranted, lowerer.variants(limit))) for lowerer in _groupings(problem)]
    shares = [found[0][: limit - min(len(found[1]), limit // 2)], found[1]] if found[1:] else found
    return sorted([x for share in shares for x in share][:limit], key=lambda lowering: lowering.predicted_ms)


def _groupings(problem: Problem) -> Iterator[Lowerer]:
    yield (plain := Lowerer(problem))
    if any(isinstance(item, Rule) and not item.descends for item in problem.rules):
        bridged = Lowerer(problem._replace(bridged=True))
        if bridged.grouped is not plain.grouped:
            yield bridged


def _is_warranted(lowering: Lowering) -> bool:
    """Stages are bridged only for the sake of a rule that is then used."""
    names = {item.name for item in lowering.derivation.rules}
    return not lowering.derivation.bridged or any(step.rule in names for step in lowering.derivation.steps)


def _written(lowerer: Lowerer, given: Term | str) -> Strategy:
    """Puts each stage of a whole lowered program in the place of the program's own."""
    program, binds = parse(given) if isinstance(given, str) else given, list[Bind]()

    def noted(bind: Bind, _: int) -> Term:
        binds.append(bind)
        return bind.value

    if isinstance(program, Lambda) and isinstance(program.body, Store):
        with_stages(program, noted)
    values = iter(bind.value for bind in binds)
    same_stages = [bind.variables for bind in binds] == [job.frame.sink for job in lowerer.jobs]
    if not same_stages or with_stages(lowerer.grouped, lambda *_: next(values)) is not program:
        raise StrategyError(f"a lowered program must keep the parameters and stores of this one:\n{lowerer.grouped}")

    def run(state: State, site: Site) -> State:
        return by_hand(binds[state.number].value).run(state, site)

    return Strategy("the lowered program", run)
