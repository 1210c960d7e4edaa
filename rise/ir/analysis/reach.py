"""How far an index strays from a straight line through its reader's axis, borders included."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache

import numpy as np

from rise.ir import sizes
from rise.ir.sizes import Axis, Binary, Size
from rise.ir.values import index_values

# So many points at each end of an axis are looked at one by one. Those between are bounded all at once.
END = 256
LARGEST_WINDOW = 1200


@dataclass(frozen=True)
class Reach:
    """At each point `p` of an axis, the index lies between `slope * p + low` and `slope * p + high`.

    If it `wraps`, that holds once a multiple of the indexed extent is added.
    """

    slope: Fraction
    low: Fraction
    high: Fraction
    wraps: bool
    inner: tuple[int, int] | None
    """If, away from the borders, it is `p` plus an offset: the least and the greatest of those."""


def reach_of(index: Size, own: Collection[Axis], extent: Size) -> tuple[Axis, Reach] | None:
    """For an index into an axis of that `extent` which follows one of the axes `own`. Any others make a window."""
    names = sorted(sizes.variables(index), key=str)
    followed = [name for name in names if name in own]
    axes = [name for name in names if isinstance(name, Axis) and isinstance(name.extent, int) and name.extent]
    if len(followed) != 1 or len(axes) < len(names) or not isinstance(extent, int) or not extent:
        return None
    # Under plain names, most indices are ones that have been seen before.
    (axis,) = (name for name in axes if name in own)
    plain = {name: Axis("p" if name is axis else f"d{n}", name.extent) for n, name in enumerate(axes)}
    reach = _reach(sizes.substitute(index, plain), plain[axis], extent)  # type: ignore[arg-type]
    return (axis, reach) if reach else None


@lru_cache(maxsize=4096)
def _reach(index: Size, axis: Axis, extent: int) -> Reach | None:
    window = [name for name in sizes.variables(index) if isinstance(name, Axis) and name is not axis]
    slope, length = _slope(index, axis), sizes.typical(axis.extent)
    if slope <= 0 or slope.denominator > 16 or sizes.trips(window) > LARGEST_WINDOW:
        return None
    ends = np.unique(np.r_[: min(END, length), max(length - END - slope.denominator, 0) : length])
    points, *others = np.ix_(ends, *(np.arange(sizes.typical(name.extent)) for name in window))
    values = index_values(index, dict(zip((axis, *window), (points, *others), strict=True)), {})
    # In units of one over the slope's denominator.
    strays = np.ravel(values * slope.denominator - points * slope.numerator)
    middle = [
        bound
        for start in range(END, END + slope.denominator)
        if (count := (length - 2 * END) // slope.denominator) > 0
        for point in [start + slope.denominator * Axis("q", count)]
        for bound in sizes.bounds(sizes.substitute(index, {axis: point}) * slope.denominator - point * slope.numerator)
    ]
    strays = np.r_[strays, np.array(middle, np.int64)]
    inner = _inner_offsets(index, axis)
    if slope == 1 and isinstance(index, Binary) and index.operator == "%" and index.right == extent:
        unwrapped = index.left - axis
        if axis not in sizes.variables(unwrapped):
            low, high = sizes.bounds(unwrapped)
            turns = round((low + high) / 2 / extent) * extent
            return Reach(slope, Fraction(low - turns), Fraction(high - turns), True, inner)
    least, greatest = (Fraction(int(bound), slope.denominator) for bound in (strays.min(), strays.max()))
    return Reach(slope, least, greatest, False, inner)


def _slope(index: Size, axis: Axis) -> Fraction:
    """With clamps and reflections left out. Any slope would give a true reach, but only this one a short one."""
    match index:
        case int() | Axis():
            return Fraction(index is axis)
        case Binary("//" | "exact", left, int(right)):
            return _slope(left, axis) / right
        case Binary(_, left, right):
            return max(_slope(left, axis), _slope(right, axis))
    parts = sizes.monomials(index)
    return Fraction(sum(c * math.prod(_slope(atom, axis) for atom in atoms) for atoms, c in parts if atoms))


def _inner_offsets(index: Size, axis: Axis) -> tuple[int, int] | None:
    point = sizes.typical(axis.extent) // 2 - 1 + Axis("q", 2)
    offsets = sizes.substitute(index, {axis: point}) - point
    return sizes.bounds(offsets) if is_affine(offsets) and Axis("q", 2) not in sizes.variables(offsets) else None


def is_affine(index: Size) -> bool:
    return all(
        len(atoms) <= 1 and not isinstance(atom, Binary) for atoms, _ in sizes.monomials(index) for atom in atoms
    )
