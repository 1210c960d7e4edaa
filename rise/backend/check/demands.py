"""What the checks of all the patterns share."""

from __future__ import annotations

import math

from rise.backend.check.frame import Frame
from rise.hardware.declarations import Contraction
from rise.ir.analysis.nests import scan_in, scanned_axis
from rise.ir.errors import ScheduleError
from rise.ir.indexed import Gen, Store
from rise.ir.lowered import AsMatrix, FoldTiles, Fused, MapFragment, Mma, ReduceFragment, Spread, Sweep, Tile, Tiled
from rise.ir.sizes import Axis
from rise.ir.terms import Term

# What a thread needs beside its fragments.
BASE_REGISTERS = 32


def require(holds: object, term: Term, condition: str) -> None:
    if not holds:
        raise ScheduleError(f"{term.keyword}: {condition}")


def axes_of(tile: Term) -> tuple[Axis, ...]:
    match tile:
        case AsMatrix(inner) | FoldTiles(body=inner) | Store(body=inner) | Fused(inner):
            return axes_of(inner)
        case Gen(axes) | Tiled(axes) | Tile(axes) | MapFragment(axes) | Mma(axes=axes) | ReduceFragment(axes):
            return axes
    raise ScheduleError(f"{tile.keyword}: is not a tile")


def contraction_of(term: Mma) -> Contraction:
    assert isinstance(term.primitive, Contraction)
    return term.primitive


def team_width(term: Spread | Sweep, frame: Frame) -> int:
    """For how many results a team goes through its loops at once."""
    along = lanes_axes(term)
    return math.prod(frame.size(axis) for axis in term.axes if axis not in along)


def lanes_axes(term: Spread | Sweep) -> tuple[Axis, ...]:
    """The axes of the tile that a team's lanes share out."""
    if isinstance(term, Spread):
        return term.along
    scan = scan_in(term.body)
    return tuple(axis for axis in term.axes if scan and axis is scanned_axis(scan))


def counters_of(launch: Term) -> frozenset[Axis]:
    """The counters that it reads of the loops of launches around it."""
    return frozenset(name for name in launch.free if isinstance(name, Axis))
