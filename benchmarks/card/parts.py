"""The parts of a run, most valuable first, and their jobs."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from catalogue import PROGRAM_GROUPS, matches, names_in, products_in

from card import checks, model, sanitizer, speed
from card.notes import Notes
from card.results import CardError


@dataclass(frozen=True)
class Job:
    name: str
    run: Callable[[Notes], None]
    prepare: Callable[[Notes], None] | None = None
    """Fills caches for `run`, in parallel with other jobs, before any timing starts."""


@dataclass(frozen=True)
class Part:
    name: str
    minutes: float
    """The length of a turn."""
    jobs: Sequence[Job]
    is_timed: bool = True
    """Then its jobs run one at a time, in one process. Otherwise they run in parallel, each in a process of its own."""
    is_spare: bool = False
    """Then it waits until the others are finished."""
    sources: Sequence[str] = ("rise", "benchmarks", "examples")
    """The folders in which a change makes its results stale."""


def _workloads(names: Sequence[str]) -> list[Job]:
    return [Job(name, speed.measure, speed.prepare) for name in dict.fromkeys(names)]


def all_parts(products: Sequence[str] = ()) -> list[Part]:
    tests = [Job(name, checks.run_tests) for name in checks.job_names()]
    others = [*products, *names_in("types", "pipelines", "products", "arrays")]
    return [
        Part("checks", 3.5, tests, is_timed=False, sources=("rise", "tests")),
        Part("speed", 5.5, [Job("calls", speed.measure_calls, speed.prepare_calls), *_workloads(names_in("table"))]),
        Part("programs", 5, _workloads(names_in(*PROGRAM_GROUPS))),
        Part("model", 4, [Job(name, model.measure, model.prepare) for name in model.job_names()]),
        Part("sanitizer", 1.5, [Job(name, sanitizer.sanitize) for name in sanitizer.job_names()], is_timed=False),
        Part("extras", 5, _workloads(others), is_spare=True),
    ]


def chosen(words: Sequence[str]) -> list[Part]:
    """The parts with only the jobs that a word names, or with no words all of them."""
    parts = all_parts(products_in(words))

    def is_named(part: Part, job: Job, word: str) -> bool:
        return word == part.name or matches(job.name, word)

    for word in words:
        if not any(is_named(part, job, word) for part in parts for job in part.jobs):
            raise CardError(f"no part, group or job is called {word!r}; --list shows them")
    if words:
        kept = [[job for job in part.jobs if any(is_named(part, job, word) for word in words)] for part in parts]
        parts = [dataclasses.replace(part, jobs=jobs) for part, jobs in zip(parts, kept, strict=True) if jobs]
    return parts
