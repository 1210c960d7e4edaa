"""Where a lowered term stands."""

from __future__ import annotations

from typing import Any, NamedTuple

from rise.backend.layout.shared_tiles import TileLayout
from rise.hardware.declarations import Descriptor, FragmentLayout
from rise.hardware.targets import Target
from rise.ir import sizes
from rise.ir.indexed import WARP
from rise.ir.lowered import WHOLE, Primitive
from rise.ir.sizes import Axis, Size
from rise.ir.terms import Var
from rise.ir.types import scalar_of


class Team(NamedTuple):
    """How a block's threads form teams, as `MapTeams` says. The lanes of a team that are in one warp are a group."""

    teams: int
    lanes: int
    strided: bool
    run: int
    turns: int

    @property
    def spacing(self) -> int:
        """From the thread of one lane to that of the next."""
        return self.teams if self.strided else 1

    @property
    def group(self) -> int:
        return min(self.lanes, max(WARP // self.spacing, 1))

    @property
    def groups(self) -> int:
        return self.lanes // self.group

    def place(self, thread: Size) -> tuple[Size, Size]:
        """A thread's team, and its lane."""
        if self.strided:
            return thread % self.teams, thread // self.teams
        return thread // self.lanes, thread % self.lanes

    def turns_over(self, length: Size) -> Size:
        return sizes.ceil_divide(length, self.lanes * self.run)

    def batches(self, length: Size) -> tuple[Size, int]:
        """How many batches a loop takes, and how many turns each has."""
        needed = self.turns_over(length)
        count = sizes.ceil_divide(needed, self.turns)
        return count, -(-needed // count) if isinstance(needed, int) and isinstance(
            count, int
        ) and count else self.turns


class Frame(NamedTuple):
    """Where a term stands: who runs it, on how large a tile, and where its value goes."""

    target: Target
    level: str = "grid"
    threads: int = 0
    block_threads: int = 0
    tile: tuple[tuple[Axis, int], ...] = ()
    block_tile: tuple[tuple[Axis, int], ...] = ()
    cluster: tuple[tuple[Axis, int], ...] = ()
    resident: int = 1
    registers: int = 0
    """What each thread starts with. It may claim more, but one instruction cannot use them."""
    sink: tuple[Var, ...] = ()
    """The variables that it is written to; none for a fragment."""
    ahead: str = ""
    """`threads` or `producer`, if it is a store that a pipeline runs ahead, and by whom."""
    staged: int = 0
    """If the fragment is for a staged write, the bytes of each element that is written."""
    gatherer: Primitive | None = None
    operand: FragmentLayout | Descriptor | None = None
    depth: Axis | None = None
    """The form in which an instruction takes it, and the axis that it sums along."""
    reduced: Axis | None = None
    """The axis along which the fragment is to be reduced, which must stay within a warp."""
    held: bool = False
    """Whether the fragment stays in its unit's registers, for another product to read."""
    rows: tuple[Axis, ...] = ()
    """The axes of what a fold around it carries for each row."""
    live: tuple[Size, ...] = ()
    """The conditions by which that fold skips steps."""
    team: Team | None = None
    chained: bool = False
    hole: tuple[range, ...] = ()
    """A box of the array that is left to others."""
    private_bytes: int = 0
    """The shared memory in which a block combines its updates."""
    counters: frozenset[Axis] = frozenset()
    """Of the loops of launches around it. Each has one value in a launch."""

    def ranges(self) -> dict[Axis, int]:
        """How many points it has along each axis of which it may not have all."""
        return dict.fromkeys(self.counters, 1) | dict(self.tile)

    def size(self, axis: Axis) -> int:
        """The tile's length; an axis that no loop has narrowed has its typical extent."""
        for known, size in self.tile:
            if known is axis:
                return size
        return sizes.typical(axis.extent)

    def length(self, axis: Axis) -> Size:
        """How far the tile goes along `axis`, where it is not the last."""
        return axis.extent if self.is_whole(axis) else self.size(axis)

    def is_whole(self, axis: Axis) -> bool:
        return axis not in dict(self.tile) or sizes.at_most(axis.extent, self.size(axis))

    def shape(self, axes: tuple[Axis, ...]) -> tuple[int, ...]:
        return tuple([self.size(axis) for axis in axes])

    def narrowed(self, axes: tuple[Axis, ...], shape: tuple[int, ...], **changes: Any) -> Frame:
        cut = {axis: size for axis, size in zip(axes, shape, strict=True) if size != WHOLE}
        tile = tuple((dict(self.tile) | cut).items())
        inner = self._replace(tile=tile, **changes)
        return inner._replace(block_tile=tile) if inner.level == "block" else inner

    def layout(self, variable: Var, axes: tuple[Axis, ...]) -> TileLayout:
        assert variable.memory is not None
        shape = self._replace(tile=self.block_tile).shape(axes)
        return TileLayout(scalar_of(variable.type), shape, variable.memory.swizzle, variable.memory.padding)
