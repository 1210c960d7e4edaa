"""Choosing one layout for an array that several programs share."""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any, TypeAlias

from rise.ir.errors import RiseTypeError, RiseValueError
from rise.runtime.arrays import DeviceArray, to_device
from rise.runtime.exchange import device_of
from rise.runtime.layouts import NAMED, Layout
from rise.runtime.views import Stopwatch
from rise.tools.tuning.measuring import deadline_after, in_turns
from rise.tools.tuning.progress import progress
from rise.tools.tuning.scratch import scratch_arguments

Use: TypeAlias = Callable[[DeviceArray], Any]

_MOST_PERMUTED_AXES = 3


@dataclass(frozen=True)
class LayoutTimes:
    layout: Layout | None
    conversion_ms: float
    uses_ms: tuple[float, ...]
    """One call of each use."""
    total_ms: float
    """The conversion, and each use as often as it is called."""


class LayoutComparison(tuple[LayoutTimes, ...]):
    """The layouts that were measured, the least total first. It prints as a table."""

    def __repr__(self) -> str:
        rows = [["layout", "conversion", *(f"use {n}" for n, _ in enumerate(self[0].uses_ms, 1)), "total ms"]]
        for row in self:
            times = (row.conversion_ms, *row.uses_ms, row.total_ms)
            rows.append([str(row.layout or "as given"), *(f"{ms:.4g}" for ms in times)])
        return "\n".join(first.ljust(10) + "".join(cell.rjust(12) for cell in others) for first, *others in rows)


def tune_layout(
    x: Any, uses: Iterable[Use | tuple[Use, float]], *, budget: float = 30
) -> tuple[DeviceArray, LayoutComparison]:
    """`x` on the device in the layout that takes the least time in all, its conversion included; and the comparison.

    Each use is a function of the array, or a pair of that and how often it will be called. They are called on copies
    in each layout, which compiles their programs. No further layout is tried once `budget` seconds have passed.
    """
    deadline, weighted = deadline_after(budget), _weighted(uses)
    stopwatch, given = device_of((x,)).stopwatch(), to_device(x)
    if not isinstance(given, DeviceArray) or not given.ndim:
        raise RiseTypeError("tune_layout takes one array with at least one axis")
    rows: list[LayoutTimes] = []
    seen: set[Hashable] = set()
    with progress("Tuning a layout", budget) as show:
        for layout in [None, *_candidates(given.ndim)]:
            array = to_device(given, layout) if layout else scratch_arguments((given,))[0]
            if array.key not in seen:
                seen.add(array.key)
                convert = partial(to_device, given, layout) if layout else None
                rows.append(_measured(layout or given.layout, convert, array, weighted, stopwatch))
                show(", ".join(f"{row.layout or 'as given'} {row.total_ms:.4g} ms" for row in rows))
            if time.monotonic() > deadline:
                break
    comparison = LayoutComparison(sorted(rows, key=lambda row: row.total_ms))
    return to_device(given, comparison[0].layout), comparison


def _candidates(rank: int) -> list[Layout]:
    return [*NAMED, *(itertools.permutations(range(rank)) if rank <= _MOST_PERMUTED_AXES else ())]


def _measured(
    layout: Layout | None,
    convert: Callable[[], Any] | None,
    array: DeviceArray,
    uses: list[tuple[Use, float]],
    stopwatch: Stopwatch,
) -> LayoutTimes:
    works = [partial(use, array) for use, _ in uses]
    for work in works:
        work()
    conversion, times = in_turns([convert], stopwatch)[0] if convert else 0.0, in_turns(works, stopwatch)
    total = conversion + sum(ms * count for ms, (_, count) in zip(times, uses, strict=True))
    return LayoutTimes(layout, conversion, tuple(times), total)


def _weighted(uses: Any) -> list[tuple[Use, float]]:
    if not isinstance(uses, Iterable):
        raise RiseTypeError(f"uses is a list of functions of the array, not a {type(uses).__name__}")
    pairs = [use if isinstance(use, tuple) else (use, 1) for use in uses]
    if not pairs:
        raise RiseValueError("tune_layout needs at least one use of the array")
    for pair in pairs:
        if len(pair) != 2 or not callable(pair[0]) or not isinstance(pair[1], Real):
            raise RiseTypeError(f"a use is a function of the array, or a pair of one and a number of calls: {pair!r}")
        if not 0 <= float(pair[1]) < math.inf:
            raise RiseValueError(f"a use cannot be called {pair[1]} times")
    return pairs
