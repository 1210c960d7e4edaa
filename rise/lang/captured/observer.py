"""Sees which code a trace runs, which files it reads, and where it asks for the time or entropy. It is slow."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import CodeType, FrameType, ModuleType
from typing import Any, NamedTuple

from rise.lang.captured.bytecode import last_argument, word_set
from rise.lang.captured.disguises import Questions
from rise.lang.captured.libraries import package_of

_TIMERS = ("time", "monotonic", "perf_counter", "process_time", "thread_time", "clock_gettime")
CLOCKS = frozenset({*_TIMERS, *(f"{name}_ns" for name in _TIMERS), "localtime", "gmtime", "now", "utcnow", "today"})
ENTROPY = word_set(
    "default_rng RandomState SeedSequence PCG64 PCG64DXSM MT19937 Philox SFC64 Random SystemRandom seed "
    "urandom uuid1 uuid4 secrets randbelow randbits datetime64"
)
"""The words of code that may give another value each time."""
FILES = word_set("open load loadtxt genfromtxt fromfile read_text read_bytes read_csv imread loadmat")
_SAMPLED = CLOCKS | {"urandom"}


class Sample(NamedTuple):
    """A call of a clock or of the system's source of entropy."""

    function: str
    callers: list[tuple[CodeType, int]]
    """With the offset that each has come to; the innermost is first."""
    has_no_seed: bool
    """Whether the call that led here, from outside the module `random`, was given nothing or None."""


@dataclass
class Observation:
    executed: set[CodeType] = field(default_factory=set)
    samples: list[Sample] = field(default_factory=list)
    files: set[str] = field(default_factory=set)
    questions: Questions | None = None

    def note(self, frame: FrameType, event: str, function: Any) -> None:
        if event == "call":
            if frame.f_code not in self.executed and package_of(frame.f_globals.get("__name__")) != "rise":
                self.executed.add(frame.f_code)
                if self.questions:
                    self.questions.entering(frame)
            # It reaches the system's entropy with no call that can be seen.
            if frame.f_code.co_qualname == "Random.seed" and frame.f_locals.get("a", 0) is None:
                self.samples.append(Sample("urandom", list(_callers(frame)), True))
        elif event == "return" and self.questions:
            self.questions.leaving(frame, function, frame.f_code in self.executed)
        elif event == "c_call" and function.__name__ in _SAMPLED and isinstance(function.__self__, ModuleType | type):
            self.samples.append(Sample(function.__name__, list(_callers(frame)), _has_no_seed(frame)))
        elif event == "c_call":
            paths = [value for value in _files_of(function, frame) if isinstance(value, str | os.PathLike)]
            self.files.update(os.path.abspath(path) for path in paths if os.path.isfile(path))


def _files_of(function: Any, caller: FrameType) -> list[Any]:
    """What may name a file that a built-in function reads. Its arguments cannot be seen."""
    if isinstance(file := function.__self__, io.BufferedReader | io.TextIOWrapper):
        return [getattr(file, "name", None)] if getattr(file, "mode", None) in ("r", "rt", "rb") else []
    if function.__name__ in ("open", "fromfile"):
        code = caller.f_code
        return [*code.co_consts, *caller.f_locals.values(), *map(caller.f_globals.get, code.co_names)]
    return []


def _has_no_seed(frame: FrameType) -> bool:
    while frame.f_back and frame.f_globals.get("__name__") == "random":
        frame = frame.f_back
    argument = last_argument(frame.f_code, frame.f_lasti)
    if argument is None or argument.opname == "LOAD_CONST":
        return argument is None or argument.argval is None
    return argument.opname != "LOAD_ATTR" and {**frame.f_globals, **frame.f_locals}.get(argument.argval, 0) is None


def _callers(frame: FrameType | None) -> Iterator[tuple[CodeType, int]]:
    while frame is not None:
        yield frame.f_code, frame.f_lasti
        frame = frame.f_back


@contextmanager
def observing(wanted: bool, questions: Questions | None = None) -> Iterator[Observation]:
    observation, profiler = Observation(questions=questions), sys.getprofile()
    if not wanted:
        yield observation
        return
    sys.setprofile(observation.note)
    try:
        yield observation
    finally:
        sys.setprofile(profiler if callable(profiler) else None)
        if hasattr(profiler, "enable"):  # cProfile's
            profiler.enable()  # type: ignore[union-attr]
