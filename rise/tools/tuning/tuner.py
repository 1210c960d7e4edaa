"""Finding a program's fastest kernel within a budget."""

from __future__ import annotations

import contextlib
import logging
import time
from concurrent.futures import wait
from typing import Any, NamedTuple

from rise.api import winners
from rise.api.compiled import Compiled
from rise.api.compiler import Request
from rise.ir.errors import DeviceError, RiseError
from rise.ir.terms import Term
from rise.runtime.exchange import device_of
from rise.runtime.views import Stopwatch
from rise.tools.tuning.candidates import Candidate, Candidates
from rise.tools.tuning.checking import Reference
from rise.tools.tuning.measuring import Run, in_turns
from rise.tools.tuning.progress import progress
from rise.tools.tuning.scratch import scratch_arguments

# A smaller gain may be noise.
_MARGIN = 0.99
# A slow kernel runs twice for the check, once for its time, and in turns with two others.
_RUNS_IN_TRIAL = 6

_log = logging.getLogger("rise.tuning")


class Timed(NamedTuple):
    run: Run
    milliseconds: float


def tune(request: Request, args: tuple[Any, ...], name: str, deadline: float) -> tuple[Compiled, float | None]:
    """Stores the fastest kernel, and gives it with its time. `args` include the captured arrays."""
    device = device_of(args)
    stopwatch = device.stopwatch()
    with (
        progress(f"Tuning {name}", deadline - time.monotonic()) as show,
        contextlib.closing(Candidates(request, winners.nearby(request, name), device)) as candidates,
    ):
        default = request.best()
        built, copies = candidates.begin(default), scratch_arguments(args)
        if not wait([built], max(deadline - time.monotonic(), 0)).done:
            return winners.tuned_or_best(request), None
        built.result()
        race = _Race(request.term, Run(default, copies), stopwatch, deadline)
        try:
            while candidate := candidates.take(deadline - race.trial_seconds):
                race.enter(candidate)
                show(str(race))
        except KeyboardInterrupt:
            _log.info("interrupted")
        finally:
            # A run that compared nothing must not replace an earlier winner.
            if race.timed:
                winners.remember(request, name, race.best.run.compiled)
    if not race.timed and (earlier := winners.tuned_or_best(request)).plan != default.plan:
        return earlier, None
    return race.best.run.compiled, race.best.milliseconds


class _Race:
    """`best` changes only once a candidate has proved itself, so the race may stop at any moment."""

    def __init__(self, term: Term, default: Run, stopwatch: Stopwatch, deadline: float) -> None:
        start = time.monotonic()
        self._stopwatch, self._deadline, self._reference = stopwatch, deadline, Reference(term, default)
        self.default = self.best = Timed(default, *in_turns([default], stopwatch))
        self.timed = self.skipped = 0
        self.trial_seconds = time.monotonic() - start
        """What the last trial took, and so the next may."""

    def enter(self, candidate: Candidate) -> None:
        start = time.monotonic()
        try:
            problem = self._try(candidate)
        except RiseError as error:
            problem = str(error)
            if isinstance(error, DeviceError):
                self._stopwatch(self.default.run)  # raises if the fault has left the card unusable
        if problem:
            self.skipped += 1
            _log.info("skipped a candidate: %s\n%s", problem, candidate.compiled.derivation)
        else:
            self.timed += 1
            self.trial_seconds = time.monotonic() - start

    def _try(self, candidate: Candidate) -> str | None:
        """Says why not, if the candidate cannot be timed."""
        candidate.built.result()
        default = self.default.run
        slowdown = max(candidate.compiled.predicted_ms / (default.compiled.predicted_ms or 1), 1)
        if time.monotonic() + _RUNS_IN_TRIAL * slowdown * self.default.milliseconds / 1e3 > self._deadline:
            return "it would not end within the budget"
        run = Run(candidate.compiled, default.args)
        if not self._reference.agrees(run.afresh()):
            return "its result differs from the default kernel's"
        if in_turns([run], self._stopwatch)[0] < _MARGIN * self.best.milliseconds:
            self._challenge(run)
        return None

    def _challenge(self, challenger: Run) -> None:
        runs = list(dict.fromkeys([self.default.run, self.best.run, challenger]))
        times = dict(zip(runs, in_turns(runs, self._stopwatch), strict=True))
        holder = min(runs[:-1], key=times.__getitem__)
        winner = challenger if times[challenger] < _MARGIN * times[holder] else holder
        self.default, self.best = Timed(runs[0], times[runs[0]]), Timed(winner, times[winner])

    def __str__(self) -> str:
        times = f"best {self.best.milliseconds:.4g} ms, default {self.default.milliseconds:.4g} ms"
        return f"{self.timed} timed, {self.skipped} skipped; {times}"
