"""What running a term takes of one multiprocessor, in cycles and bytes."""

from __future__ import annotations

import operator
from typing import NamedTuple

MEMORY_LATENCY = 1300
BARRIER = 40
SHARED_BYTES_PER_CYCLE = 128
L2_BYTES_PER_CYCLE = 77


class Usage(NamedTuple):
    """For one unit. `tensor`, `issue` and `local` are cycles of the multiprocessor's pipes."""

    span: float = 0
    """From start to end, with the multiprocessor to itself."""
    tensor: float = 0
    issue: float = 0
    local: float = 0
    """The L1 cache and shared memory."""
    l2_bytes: float = 0
    incoming_bytes: float = 0
    """Unlike `l2_bytes`, this counts what other blocks of the cluster fetch for it."""
    reread_bytes: float = 0
    """Those of `l2_bytes` that it has read before, and that may have left the cache since."""
    startup: float = 0
    """Cycles that a block pays once, however many tiles it takes."""
    shared_bytes: int = 0
    registers: int = 0

    @property
    def busy(self) -> float:
        return max(self.tensor, self.issue, self.local, self.incoming_bytes / L2_BYTES_PER_CYCLE)

    @property
    def score(self) -> float:
        """For choosing within a block: besides the span, what it takes from the blocks that run beside it."""
        return self.span + (self.startup + self.busy) / 4 + (self.issue + self.local) / 16 + self.reread_bytes / 32

    def then(self, other: Usage) -> Usage:
        return Usage._make(map(operator.add, self, other))

    def times(self, work: float, rounds: float | None = None) -> Usage:
        """`work` runs of it, in `rounds` that follow each other."""
        moved = self.l2_bytes, self.incoming_bytes, self.reread_bytes
        pipes = [part * work for part in (self.tensor, self.issue, self.local, *moved)]
        span = self.span * (work if rounds is None else rounds)
        return Usage._make((span, *pipes, self.startup, self.shared_bytes, self.registers)).no_faster_than_pipes()

    def no_faster_than_pipes(self) -> Usage:
        return self if self.span >= self.busy else self._replace(span=self.busy)
