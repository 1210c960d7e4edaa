"""The patterns that move no data, as index arithmetic."""

from __future__ import annotations

from collections.abc import Sequence

from rise.ir import sizes
from rise.ir.build import FALSE, TRUE, any_of, in_range, inside, op
from rise.ir.normalise.intervals import Intervals, of_type
from rise.ir.normalise.leaves import Leaf, select
from rise.ir.normalise.stages import Stages
from rise.ir.patterns import Join, Pad, Replicate, Slice, Slide, Split, Transpose, View
from rise.ir.sizes import Axis, Size
from rise.ir.terms import Idx, Term
from rise.ir.types import I64, shape_of


def view(stages: Stages, pattern: View, leaf: Leaf) -> Leaf:
    shape = shape_of(pattern.type)
    match pattern:
        case Transpose(_, order):
            return leaf._replace(axes=(*(leaf.axes[position] for position in order), *leaf.axes[len(order) :]))
        case Replicate(_, size, axis):
            return leaf.at((), axis, stages.axes([size]))
        case Slide(_, step, axis=axis) | Split(_, step, axis=axis):
            outer, inner = stages.axes(shape[axis : axis + 2])
            stride = pattern.step if isinstance(pattern, Slide) else step
            return leaf.at([Idx(outer * stride + inner)], axis, (outer, inner))
        case Join(_, axis):
            (flat,), row = stages.axes([shape[axis]]), pattern.length(axis + 1)
            return leaf.at([Idx(sizes.combine(operator, flat, row)) for operator in ("//", "%")], axis, [flat])
        case Slice(_, start, count, step, axis):
            (new,) = stages.axes([count])
            return leaf.at([Idx(start + new * step)], axis, [new])
    assert isinstance(pattern, Pad)
    (new,) = stages.axes([shape[pattern.axis]])
    source = _border(pattern.mode, new - pattern.before, pattern.length(pattern.axis))
    return leaf.at([Idx(source)], pattern.axis, [new])


def _border(mode: str, index: Size, length: Size) -> Size:
    if length == 0:
        return 0
    if mode == "wrap":
        return index % length
    if mode != "edge":
        period = 2 * length if mode == "symmetric" else sizes.maximum(2 * length - 2, 1)
        index = sizes.minimum(index % period, period - (mode == "symmetric") - index % period)
    return sizes.clamp(index, length)


def pad_with(stages: Stages, pattern: Pad, leaf: Leaf, fill: Leaf) -> Leaf:
    (new,) = stages.axes([shape_of(pattern.type)[pattern.axis]])
    source = Idx(new - pattern.before)
    inner = leaf.at([source], pattern.axis, [new])
    border = fill.over(inner.axes[len(inner.axes) - len(fill.axes) :])
    return select(inside(source, pattern.length(pattern.axis)), inner, border)


def wrapped(intervals: Intervals, index: Leaf, length: Size) -> tuple[Term, Term]:
    """Where an index that may count from the end points, and whether that is out of range."""
    position = index.body
    if in_range(position, length):
        return position, FALSE
    # What was read through a faulty index can have any value.
    low, high = map(int, (intervals.of(position) if index.fault is FALSE else of_type(I64))[:2])
    if low < 0:
        position = op("where", op("less", position, Idx(0)), op("add", position, Idx(length)), position)
    from_start = TRUE if sizes.at_most(-low, length) else op("greater_equal", position, Idx(0))
    before_end = TRUE if sizes.at_most(high + 1, length) else op("less", position, Idx(length))
    return position, _unless(intervals, from_start, before_end, "index")


def outside(intervals: Intervals, number: Leaf, least: Size, most: Size, cause: str) -> Term:
    """Whether `number` is faulty, or is not from `least` to `most`."""
    low, high = map(int, (intervals.of(number.body) if number.fault is FALSE else of_type(I64))[:2])
    above = TRUE if sizes.at_most(least, low) else op("greater_equal", number.body, Idx(least))
    below = TRUE if sizes.at_most(high, most) else op("less_equal", number.body, Idx(most))
    return any_of((number.fault, _unless(intervals, above, below, cause)))


def _unless(intervals: Intervals, above: Term, below: Term, cause: str) -> Term:
    fault = op("invert", op("bitwise_and", above, below))
    if fault is not FALSE:
        intervals.unproved.add(cause)
    return fault


def gather(intervals: Intervals, leaf: Leaf, index: Leaf, axis: int) -> Leaf:
    position, fault = wrapped(intervals, index, leaf.axes[axis].extent)
    return leaf.at([position], axis).faulting(any_of((index.fault, fault)))


def concatenate(stages: Stages, parts: Sequence[Leaf], axis: int) -> Leaf:
    shape = list(parts[0].shape)
    shape[axis] = sizes.total(part.shape[axis] for part in parts)
    axes = stages.axes(shape)
    return _choose([part for part in parts if part.shape[axis] != 0] or parts[:1], axes, axis, 0)


def _choose(parts: Sequence[Leaf], axes: tuple[Axis, ...], axis: int, start: Size) -> Leaf:
    """A binary search for the part that holds each index."""
    if len(parts) == 1:
        offset = 0 if parts[0].shape[axis] == 1 else axes[axis] - start
        return parts[0].at([Idx(offset if position == axis else a) for position, a in enumerate(axes)], 0, axes)
    half = len(parts) // 2
    middle = start + sizes.total(part.shape[axis] for part in parts[:half])
    first, second = _choose(parts[:half], axes, axis, start), _choose(parts[half:], axes, axis, middle)
    return select(op("less", Idx(axes[axis]), Idx(middle)), first, second)
