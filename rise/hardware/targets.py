"""The GPUs that code is planned for: their limits, and the rates that the cost model uses."""

from __future__ import annotations

import dataclasses
import re
from dataclasses import dataclass
from functools import cache

from rise.ir.errors import RiseValueError

# The bytes in which global memory is fetched, and cached.
SECTOR, LINE = 32, 128


@dataclass(frozen=True, eq=False)
class Target:
    generation: int
    """The compute capability, as in `sm_90`."""
    multiprocessors: int
    clock_ghz: float
    shared_bytes: int
    """The most that one block can have. A multiprocessor has 1024 more, and each block costs that much extra."""
    resident_threads: int
    memory_bytes_per_cycle: float
    l2_bytes: int
    l2_bytes_per_cycle: float
    tensor_rate: int
    """Half-precision multiply-adds in a cycle on one multiprocessor."""
    lanes: int
    """f32 operations in a cycle on one multiprocessor."""
    f64_lanes: int
    clusters: bool = False
    overlaps_launches: bool = False
    producers: bool = False
    """Whether warps can trade registers, and sleep at barriers in shared memory."""
    registers: int = 65536
    correction: tuple[tuple[str, float], ...] = ()
    """The cost model's fitted weights, by name."""

    @property
    def name(self) -> str:
        return f"sm_{self.generation}"

    @property
    def arch(self) -> str:
        """What nvcc is asked for: Hopper's own instructions need the `a` variant."""
        return self.name + "a" * (self.generation == 90)


_A100 = Target(80, 108, 1.41, 163 * 1024, 2048, 1250, 40 << 20, 3200, 1024, 64, 32)
_GEFORCE = Target(86, 82, 1.7, 99 * 1024, 1536, 500, 6 << 20, 1300, 256, 128, 2)
_H100 = Target(
    90,
    132,
    1.65,
    227 * 1024,
    2048,
    1750,
    50 << 20,
    8800,
    2048,
    128,
    64,
    clusters=True,
    overlaps_launches=True,
    producers=True,
)
TARGETS = {target.generation: target for target in (_A100, _GEFORCE, _H100)}


@cache
def target_named(
    name: str, multiprocessors: int | None = None, correction: tuple[tuple[str, float], ...] = ()
) -> Target:
    """A generation without figures of its own is planned for with the smallest limits of those that have them."""
    match = re.fullmatch(r"sm_(\d{2,3})a?", name)
    if not match or int(match[1]) < min(TARGETS):
        raise RiseValueError(f"the target {name!r} is not supported: name sm_80 or later, such as 'sm_90'")
    target = TARGETS.get(int(match[1]), _GEFORCE)
    return dataclasses.replace(
        target,
        generation=int(match[1]),
        multiprocessors=multiprocessors or target.multiprocessors,
        correction=correction,
    )
