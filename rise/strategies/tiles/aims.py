"""What extraction hands down from a block's tile to the patterns in it."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

from rise.hardware.declarations import Contraction
from rise.ir import sizes
from rise.ir.sizes import Axis

Tunables: TypeAlias = dict[str, Any]
Shape: TypeAlias = tuple[int, ...]


class Aim(NamedTuple):
    """What a block's tile was sized for. Below it, only choices that lead there are tried."""

    level: str = ""
    """The units that do the arithmetic."""
    fragment: bool = False
    primitive: Contraction | None = None
    roles: tuple[Axis, ...] = ()
    room: int = 0
    """Bytes of shared memory that are left."""
    width: int = 0
    """A thread's run of elements, or a fragment's length along the axis that is then reduced."""
    inside: tuple[tuple[str, Any], ...] = ()
    """Tunables that were chosen with the tile, for its teams or its streams."""
    is_square: bool = False
    is_fed: bool = False
    """Whether the product takes an operand from others, in registers."""
    skips: bool = False
    """Whether its fold is to skip idle steps. Such a product loses nothing by that, as it has no cluster."""

    @property
    def family(self) -> tuple[Any, ...]:
        """One tile of each family is enough to tell which structure wins."""
        return self.level, self.fragment, self.primitive, self.roles, self.inside, self.is_square, self.is_fed


Proposal: TypeAlias = tuple[Tunables, Aim]


def extent_of(axis: Axis) -> int:
    return max(sizes.typical(axis.extent), 1)
