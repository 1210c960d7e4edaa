"""How long kernels take on the card."""

from __future__ import annotations

import statistics
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from numbers import Real
from typing import Any

import numpy as np

from rise.api.compiled import Compiled
from rise.ir.errors import RiseValueError
from rise.runtime.exchange import Exchange, device_of, leaves_in
from rise.runtime.views import Stopwatch, View
from rise.tools.kernel import Kernel
from rise.tools.tuning.scratch import scratch_arguments

ROUNDS = 5
# Work that takes this long varies little, so its rounds end early.
_ENOUGH_MS = 100.0


class Run:
    """A kernel with all its arguments, the captured ones included."""

    def __init__(self, compiled: Compiled, args: tuple[Any, ...]) -> None:
        self.compiled, self.args = compiled, args
        self._call = compiled.executable.bound(args)

    def __call__(self) -> Any:
        return self._call(self.args, None)

    def afresh(self) -> Any:
        """A result in memory that was first spoilt: a block from the pool may still hold an earlier, right result."""
        result = self()
        leaves = leaves_in(Exchange().adopt(result), self.compiled.plan.result_type)
        if not (views := [leaf for leaf in leaves if isinstance(leaf, View)]):
            return result
        for view in views:
            ones = view.device.upload(np.full(view.scalar.bytes, 0xFF, np.uint8).view(view.scalar.dtype), view.scalar)
            view.device.copy(ones.rearranged(0, view.shape, (0,) * len(view.shape)), view)
        return self._call(self.args, result)


def measure(kernels: Iterable[Kernel], args: Sequence[Any]) -> None:
    """Sets each kernel's `measured_ms`: the median of a few runs from a cold L2, on copies of `args`.

    A `rise.Array` among them gets seeded random data.
    """
    kernels = list(kernels)
    device = device_of((*args, *(kernel._captured for kernel in kernels)))
    stopwatch, copies = device.stopwatch(), scratch_arguments(tuple(args), device)
    for kernel in kernels:
        run = Run(kernel._compiled, copies + kernel._arithmetic(args) + scratch_arguments(kernel._captured, device))
        run()
        (kernel.measured_ms,) = in_turns([run], stopwatch)


def deadline_after(budget: Any) -> float:
    """When, by `time.monotonic()`, that many seconds from now are over."""
    if isinstance(budget, bool) or not isinstance(budget, Real) or not 0 < float(budget) < threading.TIMEOUT_MAX:
        raise RiseValueError(f"budget= is a positive, finite number of seconds, not {budget!r}")
    return time.monotonic() + float(budget)


def in_turns(works: Sequence[Callable[[], Any]], stopwatch: Stopwatch) -> list[float]:
    """The median milliseconds of each. They take turns to go first, since a card slows down as it heats."""
    times: list[list[float]] = [[] for _ in works]
    for turn in range(ROUNDS):
        for place in range(turn, turn + len(works)):
            times[place % len(works)].append(stopwatch(works[place % len(works)]))
        if min(map(sum, times)) > _ENOUGH_MS:
            break
    return [statistics.median(own) for own in times]
