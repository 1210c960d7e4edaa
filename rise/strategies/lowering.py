"""Normalises and groups a program, and schedules each kernel alone: by search, by a strategy, or by a derivation."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from rise.backend.check.demands import axes_of
from rise.backend.check.frame import Frame
from rise.backend.check.patterns import check
from rise.backend.emit.tally import UNKNOWN_STEPS
from rise.hardware.targets import Target
from rise.ir import sizes
from rise.ir.analysis.nests import loops_once
from rise.ir.build import substitute
from rise.ir.errors import ScheduleError, StrategyError
from rise.ir.indexed import Bind, Combine, Gen, Loop, Red, Store
from rise.ir.lowered import AsArrays, Fuse, Primitive, is_open
from rise.ir.normalise import normalise
from rise.ir.terms import Lambda, Name, Term, Var
from rise.ir.traverse import conditions, postorder
from rise.ir.types import Memory, element_of
from rise.rules.registry import rules_for
from rise.rules.rule import Rule
from rise.strategies.combinators import Failure, State, Strategy
from rise.strategies.cost.model import milliseconds, usage_in_full
from rise.strategies.derivation import WHOLE_PROGRAM, Derivation, Stage, Step, applied, replay, with_sizes_merged
from rise.strategies.grouping.kernels import group
from rise.strategies.history import Change, History
from rise.strategies.restaging import across_stages, restaged
from rise.strategies.search.searcher import Report, Searcher
from rise.strategies.sketches import HOLE, Sketch

EXPLORED_WIDTH, EXPLORED_BREADTH = 4, 6


class Problem(NamedTuple):
    program: Lambda
    memories: Sequence[Sequence[Memory | None]]
    target: Target
    rules: Sequence[Any] = ()
    fuse: bool = True


@dataclass(frozen=True)
class Lowering:
    term: Lambda
    derivation: Derivation
    predicted_ms: float


@dataclass(frozen=True)
class Job:
    """One stage that is to be scheduled."""

    title: str
    term: Term
    frame: Frame
    runs: int


@dataclass(frozen=True)
class Schedule:
    term: Term
    steps: tuple[Step, ...]
    milliseconds: float
    preference: float = 0


class Lowerer:
    def __init__(self, problem: Problem, rewrites: Sequence[Step] = ()) -> None:
        self.problem, self.target, self.extra = problem, problem.target, tuple(problem.rules)
        types = {element_of(term.type) for term in postorder(problem.program)}
        self.rules: Mapping[str, Rule] = rules_for(self.target, self.extra, types)
        self._normal = program = normalise(*problem[:2])
        wide = across_stages(self.extra, program, conditions(problem.program))
        body = replay(Stage(WHOLE_PROGRAM, tuple(rewrites)), program.body, wide, self.target)
        self.whole = State(body, Frame(self.target), wide, Searcher("", self.target), 0, tuple(rewrites))
        """The program before it is grouped, which the rules that are written as programs can rewrite further."""
        if isinstance(body, Store) and isinstance(program.body, Store) and rewrites:
            program = program.replace(body=restaged(body, program.body))
        self.grouped, self.notes = group(program, self.target, problem.fuse)
        self._found: dict[Any, Schedule] = {}
        self.jobs: list[Job] = []
        self.reports: list[Report] = []
        with_stages(self.grouped, self._note)

    def after(self, rewrites: Sequence[Step]) -> Lowerer:
        """For the rewritten program. The two share their searches."""
        other = Lowerer(self.problem, rewrites)
        other._found, other.reports = self._found, self.reports
        return other

    def best(self) -> Lowering:
        return self._lowering(self._finished([None] * len(self.jobs)))

    def variants(self, limit: int, is_new: Callable[[Lowering], bool] = bool) -> list[Lowering]:
        """The best schedule, and others that differ from it in one kernel: new structures first, then new sizes."""
        extent = {"width": EXPLORED_WIDTH, "breadth": max(EXPLORED_BREADTH, limit // 4)}
        best = self._finished([None] * len(self.jobs))
        costliest = sorted(range(len(best)), key=lambda n: -best[n].milliseconds)[:limit]
        others = [zip(itertools.repeat(n), self.search(self.jobs[n], HOLE, None, (), **extent)) for n in costliest]
        changes = filter(None, itertools.chain.from_iterable(itertools.zip_longest(*others)))
        picks = itertools.chain(
            [best], ([*best[:n], own, *best[n + 1 :]] for n, own in changes if own.term is not best[n].term)
        )
        found = itertools.islice(filter(is_new, map(self._lowering, picks)), limit)
        return sorted(found, key=lambda lowering: lowering.predicted_ms)

    def replayed(self, derivation: Derivation) -> Lowering:
        return self._lowering(self.schedules_of(derivation))

    def schedules_of(self, derivation: Derivation) -> list[Schedule]:
        if len(derivation.stages) != len(self.jobs):
            raise StrategyError(
                f"the derivation has {len(derivation.stages)} stages, and this program {len(self.jobs)}"
            )
        return [self._replay(*pair) for pair in zip(self.jobs, derivation.stages, strict=True)]

    def directed(self, strategy: Strategy, earlier: Sequence[Failure] = ()) -> Lowering:
        """The strategy in each kernel where it applies, and then a search for whatever is still open."""
        schedules, failures = list[Schedule | None](), []
        for number, job in enumerate(self.jobs):
            try:
                state = strategy.run(State(job.term, job.frame, self.rules, self._searcher(job), number), ())
                schedules.append(self._completed(job, state))
            except Failure as failure:
                failures.append((failure.near, job.title.splitlines()[0], failure))
                schedules.append(None)
        if failures and not any(schedules):
            failures += [(failure.near, WHOLE_PROGRAM, failure) for failure in earlier]
            _, title, reason = max(failures, key=lambda each: each[0])
            raise StrategyError(f"in {title}: {reason}")
        return self._lowering(self._finished(schedules))

    def history(self, derivation: Derivation) -> History:
        changes = History()
        starts = [(self._normal.body, self.whole.rules), *((job.term, self.rules) for job in self.jobs)]
        for (term, rules), stage in zip(
            starts, (Stage(WHOLE_PROGRAM, derivation.rewrites), *derivation.stages), strict=True
        ):
            for step in stage.steps:
                before, term = term, applied(step, term, rules, self.target)
                changes.append(Change(step, before, term, stage.title))
        return changes

    def search(
        self, job: Job, sketch: Sketch = HOLE, after: State | None = None, without: Sequence[Any] = (), **extent: int
    ) -> Iterator[Schedule]:
        start, steps = (after.term, after.steps) if after else (job.term, ())
        rules = [rule for rule in self.rules.values() if rule not in without]
        for choice, extractor in self._searcher(job).schedules(start, job.frame, rules, sketch, **extent):
            own = with_sizes_merged([*steps, *extractor.derivation(start, choice)])
            yield Schedule(choice.term, own, job.runs * milliseconds(choice.usage.span, self.target), choice.preference)

    def _searcher(self, job: Job) -> Searcher:
        favoured = [item for item in self.extra if isinstance(item, Primitive)]
        return Searcher(job.title.splitlines()[0], self.target, favoured, self.reports)

    def _completed(self, job: Job, state: State) -> Schedule:
        try:
            return self._replay(job, Stage(job.title, state.steps))
        except StrategyError as error:
            if found := next(self.search(job, HOLE, state), None):
                return found
            if not any(map(is_open, postorder(state.term))) and "has no sizes" not in str(error):
                raise
        reason = self._searcher(job).obstacle(state.term, job.frame)
        raise StrategyError(f"in {job.title.splitlines()[0]}: no schedule completes what the strategy gives: {reason}")

    def _finished(self, schedules: Sequence[Schedule | None]) -> list[Schedule]:
        """With the best for each that is missing. Kernels that differ only in their arrays' names share one search."""

        def best(job: Job) -> Schedule:
            if (key := _anonymous(job)) in self._found:
                return self._replay(job, Stage(job.title, self._found[key].steps))
            found = list(itertools.islice(self.search(job), 1))
            # Extraction prunes, so more spellings could crowd out the schedule that it would have found without them.
            if self.extra and (
                fired := [x for x in self.extra if isinstance(x, Rule) and x.name in self.reports[-1].fired]
            ):
                found[:0] = itertools.islice(self.search(job, without=fired), 1)
            if not found:
                reason = self.reports[-1].stop_reason
                raise ScheduleError(f"{job.title}: no schedule was found before the search ended ({reason})")
            return self._found.setdefault(key, min(found, key=lambda schedule: schedule.preference))

        return [schedule or best(job) for job, schedule in zip(self.jobs, schedules, strict=True)]

    def _replay(self, job: Job, stage: Stage) -> Schedule:
        term = replay(stage, job.term, self.rules, self.target)
        try:
            check(term, job.frame)
            return Schedule(
                term, stage.steps, job.runs * milliseconds(usage_in_full(term, job.frame).span, self.target)
            )
        except ScheduleError as error:
            raise StrategyError(f"after step {len(stage.steps)} of {stage.title}: {error}") from error

    def _lowering(self, schedules: Sequence[Schedule]) -> Lowering:
        stages = tuple(Stage(job.title, own.steps) for job, own in zip(self.jobs, schedules, strict=True))
        terms, total = (own.term for own in schedules), sum(own.milliseconds for own in schedules)
        derivation = Derivation(self.target.name, stages, self.extra, self.problem.fuse, self.whole.steps)
        return Lowering(with_stages(self.grouped, lambda *_: next(terms)), derivation, total)

    def _note(self, bind: Bind, runs: int) -> Term:
        value = bind.value
        if isinstance(value, Combine):
            value = value.with_children([value.op, *(part.replace(level="grid") for part in value.children[1:])])
        elif isinstance(value, AsArrays):
            value = value.replace(body=value.body.replace(level="program"))
        else:
            value = value.replace(level="program")
        title = "\n  ".join([_title(bind), *self.notes.groups.get(bind.variables[0], ())])
        self.jobs.append(Job(title, value, Frame(self.target, sink=bind.variables), runs))
        return value


def with_stages(program: Lambda, schedule: Callable[[Bind, int], Term]) -> Lambda:
    """`program` with each stage, in order, replaced by what `schedule` gives for it and the number of its runs."""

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

    assert isinstance(program.body, Store)
    return program.replace(body=rebuilt(program.body, 1))


def _anonymous(job: Job) -> tuple[Term, ...]:
    """The job's term and results, with its arrays numbered in the order of their first use."""
    arrays = [term for term in postorder(job.term) if isinstance(term, Var) and term in job.term.free]
    numbered: dict[Name, Term] = {array: array.replace(name=f"#{n}") for n, array in enumerate(arrays)}
    return substitute(job.term, numbered), *(variable.replace(name="") for variable in job.frame.sink)


def _title(bind: Bind) -> str:
    """Says what a group computes, and from what."""
    value = bind.value.body if isinstance(bind.value, AsArrays) else bind.value
    shape = "combine"
    if isinstance(value, Fuse):
        shape = f"stencil({', '.join(map(str, axes_of(value)))})"
    elif isinstance(value, Gen):
        loops = (loop for loop in loops_once(value.body) if isinstance(loop, Red))
        reductions = (f" {loop.keyword}({', '.join(map(str, loop.axes))})" for loop in loops)
        shape = f"gen({', '.join(map(str, value.axes))}){''.join(list(reductions)[:4])}"
    sources = sorted(name.name for name in value.free if isinstance(name, Var))
    results = ", ".join(variable.name for variable in bind.variables)
    return f"{results}: {bind.type} = {shape}" + f" of {', '.join(sources)}" * bool(sources)
