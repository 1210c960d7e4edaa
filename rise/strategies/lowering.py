"""The default strategy: normalise, group, and then saturate and extract each kernel alone."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rise.backend.check import Frame, check
from rise.hardware.targets import Target
from rise.ir import sizes
from rise.ir.errors import ScheduleError, StrategyError
from rise.ir.indexed import Bind, Combine, Gen, Loop, Store
from rise.ir.normalise import normalise
from rise.ir.terms import Lambda, Term, Var
from rise.ir.types import Memory
from rise.rules.analysis import outer_reductions
from rise.rules.registry import rules_for
from rise.rules.rule import Rule
from rise.strategies.cost import milliseconds, usage_in_full
from rise.strategies.derivation import Derivation, Stage, replay
from rise.strategies.egraph import EGraph
from rise.strategies.extraction import Choice, Extractor
from rise.strategies.footprints import UNKNOWN_STEPS
from rise.strategies.grouping import group

EXPLORED_WIDTH, EXPLORED_BREADTH = 4, 6


@dataclass(frozen=True)
class Lowering:
    term: Lambda
    derivation: Derivation
    predicted_ms: float


@dataclass(frozen=True)
class _Job:
    """One stage that is to be scheduled."""

    title: str
    term: Term
    frame: Frame
    runs: int


class Lowerer:
    def __init__(
        self, program: Lambda, memories: Sequence[Sequence[Memory | None]], target: Target, rules: Sequence[Any] = ()
    ) -> None:
        self.target, self.extra = target, tuple(rules)
        self.rules: Mapping[str, Rule] = rules_for(target, rules)
        self.grouped = group(normalise(program, memories))
        self.jobs: list[_Job] = []
        self._rebuilt(self._note)

    def best(self) -> Lowering:
        searches = [self._search(job) for job in self.jobs]
        return self._extracted([(search, choices[0]) for search, choices in searches])

    def variants(self, limit: int) -> list[Lowering]:
        """The best schedule, and others that differ from it in one kernel: new structures first, then new sizes."""
        searches = [self._search(job, EXPLORED_WIDTH, max(EXPLORED_BREADTH, limit // 4)) for job in self.jobs]
        best = [(search, choices[0]) for search, choices in searches]
        ranked = sorted((rank, n) for n, (_, choices) in enumerate(searches) for rank in range(1, len(choices)))
        picks = [
            best,
            *([*best[:n], (searches[n][0], searches[n][1][rank]), *best[n + 1 :]] for rank, n in ranked[: limit - 1]),
        ]
        found = {lowering.term: lowering for lowering in map(self._extracted, picks)}
        return sorted(found.values(), key=lambda lowering: lowering.predicted_ms)

    def replayed(self, derivation: Derivation) -> Lowering:
        if len(derivation.stages) != len(self.jobs):
            raise StrategyError(
                f"the derivation has {len(derivation.stages)} stages, and this program {len(self.jobs)}"
            )
        terms, total = [], 0.0
        for job, stage in zip(self.jobs, derivation.stages, strict=True):
            terms.append(replay(stage, job.term, self.rules, self.target))
            try:
                check(terms[-1], job.frame)
                total += job.runs * milliseconds(usage_in_full(terms[-1], job.frame), self.target)
            except ScheduleError as error:
                raise StrategyError(f"after step {len(stage.steps)} of {stage.title}: {error}") from error
        return self._lowering(terms, [stage.steps for stage in derivation.stages], total)

    def _search(self, job: _Job, *extent: int) -> tuple[Extractor, list[Choice]]:
        # Rules that grow the graph may use up its budget; those that descend always reach a schedule by themselves.
        everything = list(self.rules.values())
        for rules in (everything, [rule for rule in everything if rule.descends]):
            graph = EGraph(job.term, rules, self.target)
            extractor = Extractor(graph, *extent)
            if choices := extractor.extract(job.term, job.frame):
                return extractor, choices
        raise ScheduleError(f"{job.title}: no schedule was found before the search ended ({graph.stop_reason})")

    def _extracted(self, picks: Sequence[tuple[Extractor, Choice]]) -> Lowering:
        jobs = list(zip(self.jobs, picks, strict=True))
        steps = [tuple(extractor.derivation(job.term, choice)) for job, (extractor, choice) in jobs]
        total = sum(job.runs * milliseconds(choice.usage, self.target) for job, (_, choice) in jobs)
        return self._lowering([choice.term for _, choice in picks], steps, total)

    def _lowering(self, terms: Sequence[Term], steps: Sequence[Any], total: float) -> Lowering:
        stages = tuple(Stage(job.title, own) for job, own in zip(self.jobs, steps, strict=True))
        supply = iter(terms)
        return Lowering(self._rebuilt(lambda *_: next(supply)), Derivation(self.target.name, stages, self.extra), total)

    def _note(self, bind: Bind, runs: int) -> Term:
        value = bind.value
        if isinstance(value, Combine):
            value = value.with_children([value.op, *(part.replace(level="grid") for part in value.children[1:])])
        else:
            value = value.replace(level="program")
        self.jobs.append(_Job(_title(bind), value, Frame(self.target, sink=bind.variables), runs))
        return value

    def _rebuilt(self, schedule: Callable[[Bind, int], Term]) -> Lambda:
        """The grouped program with each stage, in order, replaced by what `schedule` gives."""

        def binds(store: Store, runs: int) -> Iterator[Bind]:
            for bind in store.binds:
                match bind.value:
                    case Var():
                        yield bind
                    case Loop(axis, times=times) as loop:
                        count = runs * (UNKNOWN_STEPS if times or loop.until else sizes.typical(axis.extent))
                        parts = [rebuilt(part, count) if isinstance(part, Store) else part for part in loop.children]
                        yield bind.replace(value=loop.with_children(parts))
                    case _:
                        yield bind.replace(value=schedule(bind, runs))

        def rebuilt(store: Store, runs: int) -> Store:
            return store.replace(binds=tuple(binds(store, runs)))

        assert isinstance(self.grouped.body, Store)
        return self.grouped.replace(body=rebuilt(self.grouped.body, 1))


def _title(bind: Bind) -> str:
    """Says what a group computes, and from what."""
    value = bind.value
    shape = "combine"
    if isinstance(value, Gen):
        reductions = (f" red({', '.join(map(str, term.axes))})" for term in outer_reductions(value.body))
        shape = f"gen({', '.join(map(str, value.axes))}){''.join(list(reductions)[:4])}"
    sources = sorted(name.name for name in value.free if isinstance(name, Var))
    results = ", ".join(variable.name for variable in bind.variables)
    return f"{results}: {value.type} = {shape}" + f" of {', '.join(sources)}" * bool(sources)
