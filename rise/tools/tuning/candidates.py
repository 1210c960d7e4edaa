"""Candidates that are searched for and compiled in the background, ahead of their timing."""

from __future__ import annotations

import os
import queue
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

from rise.api.compiled import Compiled
from rise.api.compiler import Request
from rise.runtime.views import Device
from rise.strategies.derivation import Derivation
from rise.tools.tuning.proposals import Search

_MOST_COMPILERS = 16


class Candidate(NamedTuple):
    compiled: Compiled
    built: Future[None]
    """Done; its result raises what the compiler did."""


class Candidates:
    """Compiles start in the order of the search. One that takes long holds up none of the others."""

    def __init__(self, request: Request, starts: Sequence[Derivation], device: Device) -> None:
        self._device, self._search = device, Search(request, starts)
        # The search and the timing need a core each.
        self._pool = ThreadPoolExecutor(min(max(len(os.sched_getaffinity(0)) - 2, 2), _MOST_COMPILERS))
        self._ready: queue.SimpleQueue[Candidate | int] = queue.SimpleQueue()
        self._taken = 0
        self._total: int | None = None

    def begin(self, default: Compiled) -> Future[None]:
        """Compiles the default kernel, and then all that differ from it."""
        built = self._pool.submit(self._device.build, default.plan)
        threading.Thread(target=self._feed, args=({str(default.lowered)},), daemon=True).start()
        return built

    def take(self, deadline: float) -> Candidate | None:
        """The next one, or None if there are no more or none comes before that `time.monotonic()`."""
        while self._taken != self._total and (seconds := deadline - time.monotonic()) > 0:
            try:
                item = self._ready.get(timeout=seconds)
            except queue.Empty:
                break
            if isinstance(item, Candidate):
                self._taken += 1
                return item
            self._total = item
        return None

    def close(self) -> None:
        """Waits for nothing. Compiles that are running end by themselves, and are cached."""
        self._search.stop()
        self._pool.shutdown(wait=False, cancel_futures=True)

    def _feed(self, seen: set[str]) -> None:
        count = 0
        try:
            for compiled in self._search:
                if (text := str(compiled.lowered)) not in seen:
                    seen.add(text)
                    try:
                        built = self._pool.submit(self._device.build, compiled.plan)
                    except RuntimeError:  # closed
                        return
                    built.add_done_callback(partial(self._announce, compiled))
                    count += 1
        finally:
            self._ready.put(count)

    def _announce(self, compiled: Compiled, built: Future[None]) -> None:
        self._ready.put(Candidate(compiled, built))
