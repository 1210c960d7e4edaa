"""The default strategy: normalise, group, and then saturate and extract each kernel alone."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from rise.backend.check import axes_of, check
from rise.backend.frame import Frame
from rise.backend.tally import UNKNOWN_STEPS
from rise.hardware.targets import Target
from rise.ir import sizes
from rise.ir.build import substitute
from rise.ir.errors import RiseTypeError, ScheduleError, StrategyError
from rise.ir.indexed import Bind, Combine, Gen, Loop, Red, Store
from rise.ir.lowered import Fuse
from rise.ir.nests import loops_once
from rise.ir.normalise import normalise
from rise.ir.terms import Lambda, Name, Term, Var
from rise.ir.traverse import postorder
from rise.ir.types import Memory, element_of
from rise.rules.registry import rules_for
from rise.rules.rule import Rule
from rise.strategies.cost import milliseconds, usage_in_full
from rise.strategies.derivation import Derivation, Stage, Step, replay
from rise.strategies.egraph import EGraph
from rise.strategies.extraction import Extractor
from rise.strategies.grouping import group
from rise.strategies.usage import Usage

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


@dataclass(frozen=True)
class _Schedule:
    term: Term
    steps: tuple[Step, ...]
    milliseconds: float


class Problem(NamedTuple):
    program: Lambda
    memories: Sequence[Sequence[Memory | None]]
    target: Target
    rules: Sequence[Any] = ()
    fuse: bool = True


def lower(problem: Problem, strategy: Any) -> Lowering:
    if strategy is None:
        return Lowerer(*problem).best()
    if not isinstance(strategy, Derivation):
        raise RiseTypeError(f"strategy= takes a kernel's derivation, not {type(strategy).__name__}")
    rules = tuple(dict.fromkeys((*strategy.rules, *problem.rules)))
    return Lowerer(*problem._replace(rules=rules, fuse=strategy.fuse)).replayed(strategy)


def variants(problem: Problem, limit: int) -> list[Lowering]:
    return Lowerer(*problem).variants(limit)


class Lowerer:
    def __init__(
        self,
        program: Lambda,
        memories: Sequence[Sequence[Memory | None]],
        target: Target,
        rules: Sequence[Any] = (),
        fuse: bool = True,
    ) -> None:
        self.target, self.extra, self.fuse = target, tuple(rules), fuse
        types = {element_of(term.type) for term in postorder(program)}
        self.rules: Mapping[str, Rule] = rules_for(target, self.extra, types)
        self.grouped, self.reasons = group(normalise(program, memories), target, fuse)
        self.jobs: list[_Job] = []
        self._rebuilt(self._note)

    def best(self) -> Lowering:
        return self._lowering(self._best_schedules())

    def variants(self, limit: int) -> list[Lowering]:
        """The best schedule, and others that differ from it in one kernel: new structures first, then new sizes."""
        breadth, best = max(EXPLORED_BREADTH, limit // 4), self._best_schedules()
        costliest = sorted(range(len(best)), key=lambda n: -best[n].milliseconds)[:limit]
        others = [zip(itertools.repeat(n), self._search(self.jobs[n], EXPLORED_WIDTH, breadth)) for n in costliest]
        picks = [best]
        for n, schedule in filter(None, itertools.chain.from_iterable(itertools.zip_longest(*others))):
            if len(picks) == limit:
                break
            if all(schedule.term is not pick[n].term for pick in picks):
                picks.append([*best[:n], schedule, *best[n + 1 :]])
        return sorted(map(self._lowering, picks), key=lambda lowering: lowering.predicted_ms)

    def replayed(self, derivation: Derivation) -> Lowering:
        if len(derivation.stages) != len(self.jobs):
            raise StrategyError(
                f"the derivation has {len(derivation.stages)} stages, and this program {len(self.jobs)}"
            )
        return self._lowering([self._replay(*pair) for pair in zip(self.jobs, derivation.stages, strict=True)])

    def _best_schedules(self) -> list[_Schedule]:
        """Kernels that differ only in their arrays' names share one search."""
        found: dict[Any, _Schedule] = {}
        schedules = []
        for job in self.jobs:
            key = _anonymous(job)
            if key in found:
                schedules.append(self._replay(job, Stage(job.title, found[key].steps)))
            else:
                schedules.append(found.setdefault(key, next(self._search(job))))
        return schedules

    def _search(self, job: _Job, *extent: int) -> Iterator[_Schedule]:
        # Rules that grow the graph may use up its budget; those that descend always reach a schedule by themselves.
        everything = list(self.rules.values())
        for rules in (everything, [rule for rule in everything if rule.descends]):
            graph = EGraph(job.term, rules, self.target)
            extractor = Extractor(graph, *extent)
            if choices := extractor.extract(job.term, job.frame):
                return (self._schedule(job, c.term, extractor.derivation(job.term, c), c.usage) for c in choices)
        raise ScheduleError(f"{job.title}: no schedule was found before the search ended ({graph.stop_reason})")

    def _replay(self, job: _Job, stage: Stage) -> _Schedule:
        term = replay(stage, job.term, self.rules, self.target)
        try:
            check(term, job.frame)
            return self._schedule(job, term, stage.steps, usage_in_full(term, job.frame))
        except ScheduleError as error:
            raise StrategyError(f"after step {len(stage.steps)} of {stage.title}: {error}") from error

    def _schedule(self, job: _Job, term: Term, steps: Sequence[Step], usage: Usage) -> _Schedule:
        return _Schedule(term, tuple(steps), job.runs * milliseconds(usage.span, self.target))

    def _lowering(self, schedules: Sequence[_Schedule]) -> Lowering:
        stages = tuple(Stage(job.title, own.steps) for job, own in zip(self.jobs, schedules, strict=True))
        terms, total = (own.term for own in schedules), sum(own.milliseconds for own in schedules)
        return Lowering(
            self._rebuilt(lambda *_: next(terms)), Derivation(self.target.name, stages, self.extra, self.fuse), total
        )

    def _note(self, bind: Bind, runs: int) -> Term:
        value = bind.value
        if isinstance(value, Combine):
            value = value.with_children([value.op, *(part.replace(level="grid") for part in value.children[1:])])
        else:
            value = value.replace(level="program")
        self.jobs.append(
            _Job(
                "\n  ".join([_title(bind), *self.reasons.get(bind.variables[0], ())]),
                value,
                Frame(self.target, sink=bind.variables),
                runs,
            )
        )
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


def _anonymous(job: _Job) -> tuple[Term, ...]:
    """The job's term and results, with its arrays numbered in the order of their first use."""
    arrays = [term for term in postorder(job.term) if isinstance(term, Var) and term in job.term.free]
    numbered: dict[Name, Term] = {array: array.replace(name=f"#{n}") for n, array in enumerate(arrays)}
    return substitute(job.term, numbered), *(variable.replace(name="") for variable in job.frame.sink)


def _title(bind: Bind) -> str:
    """Says what a group computes, and from what."""
    value = bind.value
    shape = "combine"
    if isinstance(value, Fuse):
        shape = f"stencil({', '.join(map(str, axes_of(value)))})"
    elif isinstance(value, Gen):
        loops = (loop for loop in loops_once(value.body) if isinstance(loop, Red))
        reductions = (f" {loop.keyword}({', '.join(map(str, loop.axes))})" for loop in loops)
        shape = f"gen({', '.join(map(str, value.axes))}){''.join(list(reductions)[:4])}"
    sources = sorted(name.name for name in value.free if isinstance(name, Var))
    results = ", ".join(variable.name for variable in bind.variables)
    return f"{results}: {value.type} = {shape}" + f" of {', '.join(sources)}" * bool(sources)
