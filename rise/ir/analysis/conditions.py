"""Conditions on indices, as affine sizes that are at least 0 wherever the condition holds."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from rise.ir import sizes
from rise.ir.build import size_of
from rise.ir.sizes import Axis, Size
from rise.ir.terms import Op, Term

# What the right side less the left is multiplied by, and what is then added.
_COMPARISONS = {"less": (1, -1), "less_equal": (1, 0), "greater": (-1, -1), "greater_equal": (-1, 0)}

Box = Mapping[Axis, tuple[Size, Size]]
"""For each axis, its first point and its last."""


def margin(comparison: Term, holds: bool = True) -> Size | None:
    """It is at least 0 just where the comparison of indices holds, or where it does not."""
    if not isinstance(comparison, Op) or comparison.name not in _COMPARISONS:
        return None
    left, right = map(size_of, comparison.args)
    if left is None or right is None:
        return None
    sign, offset = _COMPARISONS[comparison.name]
    gap = sign * (right - left) + offset
    is_affine = all(isinstance(sizes.coefficient_of(gap, axis), int) for axis in axes_in(gap))
    return (gap if holds else -1 - gap) if is_affine else None


def margins(condition: Term, holds: bool = True) -> list[Size]:
    """Those that follow from it."""
    match condition:
        case Op("invert", (inner,)):
            return margins(inner, not holds)
        case Op(name, args) if name == ("bitwise_and" if holds else "bitwise_or"):
            return [gap for arg in args for gap in margins(arg, holds)]
    return [] if (gap := margin(condition, holds)) is None else [gap]


def axes_in(size: Size) -> list[Axis]:
    return [name for name in sizes.variables(size) if isinstance(name, Axis)]


def extreme_in(gap: Size, box: Box, largest: bool) -> Size:
    """Axes that the box lacks stay as they are."""
    rising = {axis: (sizes.coefficient_of(gap, axis) or 0) for axis in axes_in(gap) if axis in box}
    return sizes.substitute(gap, {axis: box[axis][sizes.at_most(0, x) == largest] for axis, x in rising.items()})


def live_range(gaps: Iterable[Size], along: Axis, box: Box) -> tuple[Size, Size]:
    """A start and a stop along an axis, outside which no point of the box meets all the conditions."""
    start: Size = 0
    stop = along.extent
    for gap in gaps:
        reach = sizes.substitute(extreme_in(gap, box, True), {along: 0})
        if sizes.coefficient_of(gap, along) == 1:
            start = sizes.maximum(start, 0 - reach)
        else:
            stop = sizes.minimum(stop, reach + 1)
    return start, sizes.maximum(stop, 0)
