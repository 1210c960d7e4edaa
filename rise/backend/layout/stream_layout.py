"""Where the values of a `stream` are: in which lane, in which register, and for how many steps."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

from rise.ir.analysis.accesses import address
from rise.ir.analysis.nests import global_reads
from rise.ir.analysis.stencils import FusedStage, fused_stages
from rise.ir.build import size_of
from rise.ir.indexed import WARP, Read, Store
from rise.ir.sizes import Axis, monomials


@dataclass(frozen=True)
class Rows:
    """One stage. For the result's row `y`, a lane at `x` computes its row `y + lead`, from `x + shift` on."""

    stage: FusedStage
    down: int | None
    across: int
    """Which of its axes follow those of the stream."""
    lead: int
    shift: int
    depth: int
    """How many rows it keeps."""
    left: int
    right: int
    """How many points it takes from the lanes on each side."""
    loads: tuple[Read, ...]
    """The reads of global memory that are started ahead."""

    def patch(self, tile: Mapping[Axis, int], run: int) -> list[int]:
        """The shape of what a lane computes at one step."""
        shape = self.stage.shape(tile)
        return [run if n == self.across else 1 if n == self.down else length for n, length in enumerate(shape)]

    def held(self, tile: Mapping[Axis, int], run: int) -> list[int]:
        """The shape of what a lane holds."""
        sides = {self.across: self.left + run + self.right, self.down: self.depth}
        return [sides.get(n, length) for n, length in enumerate(self.stage.shape(tile))]


@dataclass(frozen=True)
class StreamLayout:
    rows: tuple[Rows, ...]
    warm_up: int
    """The steps before the first result."""
    first_lane: int
    lanes: int
    """Those whose results are right. The others only serve their neighbours."""


@lru_cache(maxsize=256)
def stream_layout(store: Store, down: Axis | None, across: Axis, run: int, inner: bool = False) -> StreamLayout:
    """With `inner`, it is for the interior of stages that have borders."""
    stages, rows = fused_stages(store, inner), dict[FusedStage, Rows]()
    for stage in reversed(stages):
        vertical, horizontal = stage.position(down), stage.position(across) or 0
        own, span = [stage.gen.axes[n] for n in (vertical, horizontal) if n is not None], stage.spans[horizontal]
        loads = tuple(x for x in global_reads(own, stage.gen.body) if x.free.issuperset(own) and address(x) is not None)
        shift = int(span.low + span.high) // 2
        if loads and stage.variables:
            shift = _aligned(shift, loads[0], own[-1], run)
        lead = 0 if vertical is None else int(stage.spans[vertical].high)
        columns = [rows[use.reader].shift + n - shift for use in stage.uses for n in use.offsets(horizontal)]
        oldest = [rows[use.reader].lead + use.offsets(vertical)[0] for use in stage.uses if vertical is not None]
        sides = -min([0, *columns]), max([0, *columns])
        rows[stage] = Rows(
            stage, vertical, horizontal, lead, shift, lead - min(oldest, default=lead) + 1, *sides, loads
        )
    # The points of the warp's row at which each stage is right.
    valid = dict.fromkeys(stages, (0, WARP * run))
    for stage in stages:
        for use in stage.uses:
            low, high = (rows[use.reader].shift + n - rows[stage].shift for n in use.offsets(rows[stage].across))
            valid[use.reader] = (
                max(valid[use.reader][0], valid[stage][0] - low),
                min(valid[use.reader][1], valid[stage][1] - high),
            )
    first, end = math.ceil(valid[stages[-1]][0] / run), valid[stages[-1]][1] // run
    spans = [stage.spans[n] for stage in stages if (n := rows[stage].down) is not None]
    warm_up = max((int(span.high - span.low) for span in spans), default=0)
    return StreamLayout(tuple(rows[stage] for stage in stages), warm_up, first, end - first)


def _aligned(shift: int, read: Read, axis: Axis, run: int) -> int:
    """The nearest shift at which a lane's run of `read` starts at a multiple of its length."""
    index = next(size_of(index) or 0 for index in read.indices if axis in index.free)
    offset = dict(monomials(index)).get((), 0)
    return (shift + offset + run // 2) // run * run - offset
