"""Timing contenders in turns, by the host's clock, as queues of calls."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

ROUNDS = 7
QUEUE_SECONDS = 0.01
# A contender that has used this much is slow enough to vary little, and sits out the remaining rounds.
ENOUGH_SECONDS = 0.5


@dataclass(frozen=True)
class Contender:
    function: Callable[..., Any]
    args: Sequence[Any]
    wait: Callable[[Any], Any]
    """Returns when the work that gave this result is done."""

    def seconds(self, calls: int) -> float:
        """The time of one call in a queue of them."""
        function, args = self.function, self.args
        start = time.perf_counter()
        for _ in range(calls):
            result = function(*args)
        self.wait(result)
        return (time.perf_counter() - start) / calls

    def queue_length(self) -> int:
        # The first call may be slow for once, if its memory has been given back.
        if self.seconds(1) > ENOUGH_SECONDS or self.seconds(1) > QUEUE_SECONDS:
            return 1
        return max(3, min(1000, int(QUEUE_SECONDS / self.seconds(3))))


def interleaved_milliseconds(contenders: dict[str, Contender]) -> dict[str, float]:
    """Medians over rounds that each start with another contender, since a card slows down as it heats."""
    queues = {name: contender.queue_length() for name, contender in contenders.items()}
    names = list(contenders)
    times: dict[str, list[float]] = {name: [] for name in names}
    for turn in range(-(-ROUNDS // len(names)) * len(names)):
        for name in names[turn % len(names) :] + names[: turn % len(names)]:
            if queues[name] * sum(times[name]) < ENOUGH_SECONDS:
                times[name].append(contenders[name].seconds(queues[name]))
    return {name: 1e3 * statistics.median(seconds) for name, seconds in times.items()}
