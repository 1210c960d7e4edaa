"""Timing work on a card with CUDA events, from a cold L2."""

from __future__ import annotations

import struct
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from rise.runtime.gpu.libraries import driver

if TYPE_CHECKING:
    from rise.runtime.gpu.card import Card

_THREADS = 1024
_TIMES_THE_CACHE = 4
# About a millisecond, in which the host queues the timed work: its own time must not fall between the events.
_WAIT_CYCLES = 2_000_000

# It reads, since lines that it wrote would go back to memory while the timed work runs.
SOURCE = """
extern "C" __global__ void flush(uint4* zeros, long long count, long long cycles) {
  const long long start = clock64();
  unsigned seen = 0;
  for (long long i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
    const uint4 value = zeros[i];
    seen |= value.x | value.y | value.z | value.w;
  }
  if (seen) zeros->x = 0;  // keeps the loads
  if (blockIdx.x == 0 && threadIdx.x == 0) {
    while (clock64() - start < cycles) {}
  }
}
"""


class ColdStopwatch:
    def __init__(self, card: Card) -> None:
        self._card, size = card, _TIMES_THE_CACHE * card.l2_bytes
        self._zeros, address = card.reserve(size)
        module = card.module(SOURCE, card.target)
        parameters = [struct.pack("=q", value) for value in (address, size // 16, _WAIT_CYCLES)]
        with card:
            driver.memset_d8(address, 0, size)
            self._flush = module.kernel("flush", (8, 8, 8), _THREADS, 0).ready(card.multiprocessors or 1, parameters, 0)

    def __call__(self, work: Callable[[], Any]) -> float:
        with self._card:
            return self._timed(work)

    def _timed(self, work: Callable[[], Any]) -> float:
        """Its events are made and destroyed inside the context."""
        start, end = driver.Event(), driver.Event()
        self._flush()
        start.record()
        work()
        end.record().synchronize()
        return float(start.time_till(end))
