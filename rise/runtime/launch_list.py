"""The launches of a call as a sequence, whose memory does not grow with the counts of loops."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from rise.backend.plan import Launch, Repeat, Step


class LaunchList(Sequence[Launch]):
    def __init__(self, steps: Iterable[Step], times: int = 1) -> None:
        self._parts: list[Sequence[Launch]] = []
        for step in steps:
            if isinstance(step, Launch) and step.blocks != 0:
                self._parts.append((step,))
            elif isinstance(step, Repeat):
                rounds = max(step.times, 0) if isinstance(step.times, int) and step.until is None else 1
                self._parts.append(LaunchList(step.test + step.body, rounds))
        self._period, self._times = sum(map(len, self._parts)), times

    def __len__(self) -> int:
        return self._period * self._times

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return tuple(self[place] for place in range(len(self))[index])
        place = range(len(self))[index] % self._period
        for part in self._parts:
            if place < len(part):
                break
            place -= len(part)
        return part[place]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Sequence):
            return NotImplemented
        return len(self) == len(other) and all(a == b for a, b in zip(self, other, strict=True))

    def __repr__(self) -> str:
        names = [launch.name for launch in self[:8]] + ["..."] * (len(self) > 8)
        return f"<{len(self)} launches: {', '.join(names)}>"
