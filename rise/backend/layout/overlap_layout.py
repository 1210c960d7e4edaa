"""Where the stages of an `overlap` lie in shared memory."""

from __future__ import annotations

import math
from functools import lru_cache

from rise.backend.layout.shared_tiles import CHUNK
from rise.ir.analysis.stencils import fused_stages
from rise.ir.indexed import Store
from rise.ir.sizes import Axis
from rise.ir.terms import Var
from rise.ir.types import scalar_of


@lru_cache(maxsize=256)
def overlap_layout(store: Store, tile: tuple[tuple[Axis, int], ...]) -> tuple[dict[Var, int], int]:
    """The byte at which each variable starts, and the bytes of all. A variable's room is free after its last reader."""
    stages, places, top = fused_stages(store), dict[Var, int](), 0
    order = {stage: position for position, stage in enumerate(stages)}
    taken: list[tuple[int, int, int]] = []
    for stage in stages:
        taken = [room for room in taken if room[2] >= order[stage]]
        for variable in stage.variables:
            size = -(-math.prod(stage.shape(dict(tile))) * scalar_of(variable.type).bytes // CHUNK) * CHUNK
            starts = (0, *sorted(end for _, end, _ in taken))
            places[variable] = start = next(x for x in starts if all(x + size <= a or b <= x for a, b, _ in taken))
            taken.append((start, start + size, max(order[use.reader] for use in stage.uses)))
            top = max(top, start + size)
    return places, top
