"""Running jobs in worker processes, which may crash or hang."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.connection import Pipe, wait
from pathlib import Path
from typing import NamedTuple

from card.notes import BETWEEN_STEPS_SECONDS, Notes, Progress
from card.results import Row

# A job that loses so many workers is given up, since each costs a time limit or a new start.
MOST_DEATHS = 4
OVERRAN = "it was stopped after"


class Task(NamedTuple):
    function: Callable[[Notes], None]
    row: Row


class Worker:
    """A process, in a group of its own, so that the compilers that it has started end with it."""

    def __init__(self, log: Path) -> None:
        self.connection, theirs = Pipe()
        command = [sys.executable, "-u", "-X", "faulthandler", "-c", "from card.notes import serve; serve()"]
        with theirs, log.open("ab") as output:
            self._process = subprocess.Popen(
                [*command, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[theirs.fileno()],
                process_group=0,
            )

    def fileno(self) -> int:
        return self.connection.fileno()

    def take(self, task: Task) -> None:
        self.function = task.function
        self._note(Progress(task.row, None, BETWEEN_STEPS_SECONDS))
        with contextlib.suppress(OSError):  # `listen` will find that it has died
            self.connection.send(tuple(task))

    def listen(self) -> str | None:
        """Takes in what it has said. If it has died or overrun, it is ended, and this says which."""
        try:
            while not self.progress.is_done and self.connection.poll():
                self._note(self.connection.recv())
        except (EOFError, OSError):
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(1)
            return f"its process ended with status {self.end()}"
        if not self.progress.is_done and time.monotonic() >= self.due:
            self.end()
            return f"{OVERRAN} {self.progress.seconds:g} seconds"
        return None

    def end(self) -> int | None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self.connection.close()
        # The driver may keep a process for a while, until its kernel has been stopped.
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(10)
        return self._process.returncode

    def _note(self, progress: Progress) -> None:
        self.progress, self.due = progress, time.monotonic() + progress.seconds


def run(tasks: Iterable[Task], count: int, deadline: float, log: Path, reuse: bool = True) -> Iterator[Row]:
    """Runs tasks in order on `count` workers, and yields each row when its task ends.

    At the deadline it yields the rows of those that are under way, unfinished. No worker outlives it.
    """
    waiting, deaths = deque(tasks), Counter[str]()
    idle, busy = list[Worker](), list[Worker]()
    try:
        while (waiting or busy) and time.monotonic() < deadline:
            while waiting and len(busy) < count:
                busy.append(idle.pop() if idle else Worker(log))
                busy[-1].take(waiting.popleft())
            wait(busy, max(min(deadline, *(worker.due for worker in busy)) - time.monotonic(), 0))
            for worker in list(busy):
                death = worker.listen()
                row, step, _, is_done = worker.progress
                if not (death or is_done):
                    continue
                busy.remove(worker)
                if death:
                    row["failures"].setdefault(step or "job", death)
                    deaths[row["job"]] += 1
                    if deaths[row["job"]] == MOST_DEATHS:
                        row["failures"].setdefault("job", f"it was given up after losing {MOST_DEATHS} processes")
                    if "job" not in row["failures"]:
                        waiting.appendleft(Task(worker.function, row))
                        continue
                elif reuse:
                    idle.append(worker)
                else:
                    worker.end()
                yield row | {"finished": True}
        unfinished = [worker.progress.row for worker in busy] + [row for _, row in waiting if row["job"] in deaths]
        yield from (row | {"finished": False} for row in unfinished)
    finally:
        for worker in (*busy, *idle):
            worker.end()
