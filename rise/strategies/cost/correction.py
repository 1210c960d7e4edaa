"""The analytic estimate of one launch, and the fitted factor that corrects it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

# Cycles, fitted to products timed on a Hopper card.
LAUNCH = 1600
LIMITS = ("memory", "L2", "tensor cores", "arithmetic", "shared memory", "latency", "chain")
PREDICTORS = ("constant", "launch", *LIMITS, "occupancy", "tail", "producer", "cluster")


class Estimate(NamedTuple):
    cycles: float
    limits: tuple[float, ...]
    """The cycles that it would take if only one of `LIMITS` held it back."""
    memory_bytes: float
    instructions: float
    """Of one thread."""
    registers: int
    occupancy: float
    waves: float
    producer: bool
    cluster: bool

    @property
    def bound(self) -> str:
        return max(zip((LAUNCH, *self.limits), ("launch", *LIMITS), strict=True))[1]

    @property
    def predictors(self) -> dict[str, float]:
        """Each lies between 0 and 1, so that no weight can run away on a program unlike those it was fitted to."""
        shares = (min(limit / self.cycles, 1) for limit in (LAUNCH, *self.limits))
        tail = 1 - self.waves / max(math.ceil(self.waves), 1)
        return dict(
            zip(PREDICTORS, map(float, (1, *shares, self.occupancy, tail, self.producer, self.cluster)), strict=True)
        )

    def corrected(self, weights: Sequence[tuple[str, float]]) -> float:
        if not weights:
            return self.cycles
        predictors = self.predictors
        return self.cycles * math.exp(min(sum(weight * predictors.get(name, 0) for name, weight in weights), 20))
