"""Sharing a command's minutes among the parts, and going on from the results that exist."""

from __future__ import annotations

import copy
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from card import results, workers
from card.machine import source_digest
from card.parts import Job, Part
from card.results import Row
from card.workers import Task

# More would be compiled than a turn can time.
MOST_TIMED_JOBS = 36
SHORTEST_TURN_SECONDS = 20
_MOST_OF_A_TURN = 2 / 3
# A part that has a result this recent has had its first turn, though another command gave it.
_ONE_SITTING = timedelta(hours=6)


class Run:
    """One command. Its file starts with the rows of earlier ones, so that it is whole by itself."""

    def __init__(self, setup: dict[str, str], folder: Path, earlier: Sequence[Path], again: bool = False) -> None:
        self.path, self.log = results.file_for(setup["card"], folder), folder / "log.txt"
        rows = results.read(*(results.file_for(setup["card"], each) for each in (*earlier, folder)))
        results.write(self.path, rows)
        self.rows = {} if again else {row["job"]: row for row in rows}
        self._setup, self._setups, self._start = setup, dict[str, dict[str, str]](), datetime.now(UTC)
        self._finished_now: set[str] = set()

    def setup_of(self, part: Part) -> dict[str, str]:
        if part.name not in self._setups:
            self._setups[part.name] = self._setup | {"source": source_digest(part.sources)}
        return self._setups[part.name]

    def current(self, part: Part, job: Job) -> Row | None:
        """The job's row, unless it has none or that is stale."""
        row = self.rows.get(job.name)
        return row if row and row["setup"] == self.setup_of(part) else None

    def pending(self, part: Part) -> list[Job]:
        """Those with no result, and then the oldest. A job that failed gets one more try from each command."""

        def is_done(job: Job) -> bool:
            row = self.current(part, job)
            return job.name in self._finished_now or bool(row and row["finished"] and not results.own_failures(row))

        def age(job: Job) -> str:
            row = self.rows.get(job.name)
            return row["date"] if row and row["finished"] else ""

        return sorted((job for job in part.jobs if not is_done(job)), key=age)

    def turns(self, parts: Sequence[Part], deadline: float) -> Iterator[Part]:
        """First, each part that has not had a turn and can have most of one. The time that is left goes round."""
        taken = Counter[str]()
        recently = _stamp(self._start - _ONE_SITTING)

        def priority(part: Part) -> tuple[bool, bool, int]:
            dates = [self.rows[job.name]["date"] for job in part.jobs if job.name in self.rows]
            is_begun = part.name in taken or max(dates, default="") > recently
            fits = not taken or _MOST_OF_A_TURN * 60 * part.minutes <= deadline - time.monotonic()
            return part.is_spare, is_begun or not fits, taken[part.name]

        while (waiting := [*filter(self.pending, parts)]) and deadline - time.monotonic() > SHORTEST_TURN_SECONDS:
            part = min(waiting, key=priority)
            taken[part.name] += 1
            yield part

    def take_turn(self, part: Part, count: int, deadline: float) -> Iterator[Row]:
        """Yields each row once it is on disk."""
        deadline, jobs = min(deadline, time.monotonic() + 60 * part.minutes), self.pending(part)
        tasks = [Task(job.run, self._starting_row(part, job)) for job in jobs]
        if part.is_timed:
            # Compiling may take half of the turn. What is not ready by then goes last, and compiles as it runs.
            tasks = self._prepared(jobs[:MOST_TIMED_JOBS], tasks, count, (time.monotonic() + deadline) / 2)
        for row in workers.run(tasks, 1 if part.is_timed else count, deadline, self.log, reuse=part.is_timed):
            results.append(self.path, row)
            self.rows[row["job"]] = row
            if row["finished"]:
                self._finished_now.add(row["job"])
            yield row

    def _prepared(self, jobs: Sequence[Job], tasks: Sequence[Task], count: int, deadline: float) -> list[Task]:
        """The jobs' tasks, with what their preparation has found."""
        rows = {task.row["job"]: task.row for task in tasks}
        preparations = [Task(job.prepare, rows[job.name]) for job in jobs if job.prepare]
        unready = {task.row["job"] for task in preparations}
        for row in workers.run(preparations, count, deadline, self.log):
            # A step that overran is not tried again. Any other failure may have come from sharing the card's memory.
            overran = {step: why for step, why in row["failures"].items() if why.startswith(workers.OVERRAN)}
            row["failures"] = {step: why for step, why in overran.items() if step != "job"}
            rows[row["job"]] = row
            if row["finished"]:
                unready.remove(row["job"])
        return [Task(job.run, rows[job.name]) for job in sorted(jobs, key=lambda job: job.name in unready)]

    def _starting_row(self, part: Part, job: Job) -> Row:
        row = self.current(part, job)
        if row and not row["finished"]:
            return copy.deepcopy(row) | {"date": _stamp(self._start)}
        setup = self.setup_of(part)
        return {"job": job.name, "date": _stamp(self._start), "setup": setup, "finished": False, "failures": {}}


def _stamp(moment: datetime) -> str:
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")
