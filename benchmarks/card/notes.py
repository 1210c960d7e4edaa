"""A worker's side: it runs jobs, and tells the command of each step before it takes it."""

from __future__ import annotations

import os
import sys
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, NamedTuple, TypeVar

import numpy as np

import rise
from card import ROOT
from card.results import EMULATOR, Row

Found = TypeVar("Found")

# Between steps a job only imports and collects, which is slow on a machine that has just started.
BETWEEN_STEPS_SECONDS = 120
_LONGEST_MESSAGE = 600


class Progress(NamedTuple):
    row: Row
    step: str | None
    seconds: float
    """How long the command waits for the next word."""
    is_done: bool = False


class Notes:
    """A job's row. If the worker dies in a step, another gets the row with that step failed, and goes on without it."""

    def __init__(self, row: Row, send: Callable[[Progress], Any]) -> None:
        self.row, self._send = row, send
        self.job: str = row["job"]
        self.is_rehearsal: bool = row["setup"]["card"] == EMULATOR

    def begin(self, step: str | None, seconds: float = BETWEEN_STEPS_SECONDS) -> None:
        self._send(Progress(self.row, step, seconds))

    def fail(self, step: str, why: str) -> None:
        """A faulty kernel spoils its process for good, so then this ends the worker."""
        self.row["failures"][step] = brief(why)
        self.begin(step)
        if not self.is_rehearsal and not _card_responds():
            os._exit(1)

    def attempt(self, step: str, seconds: float, work: Callable[[], Found]) -> Found | None:
        """What `work` gives; or None if it fails, or has failed before."""
        if step in self.row["failures"]:
            return None
        self.begin(step, seconds)
        try:
            found = work()
        except Exception as error:
            traceback.print_exc()
            self.fail(step, described(error))
            found = None
        self.begin(None)
        return found

    def times(self, milliseconds: dict[str, float]) -> None:
        """The only way for a time to enter a row. The emulator's mean nothing, and are dropped."""
        if not self.is_rehearsal:
            self.row.setdefault("milliseconds", {}).update({name: rounded(ms) for name, ms in milliseconds.items()})


def described(error: BaseException) -> str:
    return brief(f"{type(error).__name__}: {error}")


def brief(message: str) -> str:
    """Results are committed, so their paths are from the repository's root. The log has the whole message."""
    return message.replace(f"{ROOT}/", "")[:_LONGEST_MESSAGE]


def rounded(value: float) -> float:
    return float(f"{value:.5g}")


def _card_responds() -> bool:
    try:
        rise.to_device(np.zeros(1)).numpy()
    except Exception:
        return False
    return True


def serve() -> None:
    """Until the command kills it, or is gone."""
    descriptor = int(sys.argv[1])
    os.set_inheritable(descriptor, False)
    connection = Connection(descriptor)
    while True:
        try:
            function, row = connection.recv()
        except EOFError:
            return
        print(f"== {row['job']}: {function.__name__}", flush=True)
        notes = Notes(row, connection.send)
        try:
            function(notes)
        except Exception as error:
            traceback.print_exc()
            notes.fail("job", described(error))
        connection.send(Progress(row, None, 0, is_done=True))
