"""The plain roofline: a kernel is as slow as the slowest of memory and arithmetic, each at its peak rate."""

from __future__ import annotations

from typing import NamedTuple

from rise.hardware.targets import target_named
from rise.tools.kernel import Kernel

# A multiply-add is two operations.
_FUSED = 2


class Roofs(NamedTuple):
    """Bytes or operations in a millisecond."""

    memory: float
    lanes: float
    tensor_cores: float

    @staticmethod
    def of(kernel: Kernel) -> Roofs:
        target = kernel._compiled.target or target_named(kernel.derivation.target)
        cycles = target.clock_ghz * 1e6
        each_unit = _FUSED * target.multiprocessors * cycles
        return Roofs(target.memory_bytes_per_cycle * cycles, target.lanes * each_unit, target.tensor_rate * each_unit)


def roofline_ms(kernel: Kernel) -> float:
    amounts = (kernel.features[name] for name in ("memory_bytes", "operations", "tensor_operations"))
    return max(amount / rate for amount, rate in zip(amounts, Roofs.of(kernel), strict=True))
