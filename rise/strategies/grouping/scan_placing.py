"""Respells a scan that is read at shifted places, so that each of its reader's points has a prefix of its own."""

from __future__ import annotations

from rise.ir import sizes
from rise.ir.analysis.nests import scanned_axis
from rise.ir.build import instantiate, op, size_of, where
from rise.ir.indexed import Prefix
from rise.ir.sizes import Axis, Binary, Size
from rise.ir.terms import Idx


def aligned_scan(scan: Prefix) -> Prefix | None:
    """The same value as a scan along the reader's own axis, forwards or backwards, if it can be.

    The prefix that ends `lag` places back is that of a sequence with `lag` identities after its first element. They
    come after it since a clamped read before the start takes that element.
    """
    if scanned_axis(scan):
        return scan
    last, (counter,) = size_of(scan.last), scan.axes
    axes = [name for name in scan.last.free if isinstance(name, Axis)]
    if last is None or len(axes) != 1 or axes[0] in scan.body.free.difference(scan.axes):
        return None
    (axis,), step = axes, Axis(counter.name, axes[0].extent)
    for place in (axis, axis.extent - 1 - axis):
        lag = place - _unclamped(last, counter.extent)
        if isinstance(lag, int) and lag >= 0:
            is_new = op("bitwise_or", op("less", Idx(step), Idx(1)), op("greater", Idx(step), Idx(lag)))
            exists = op("less", Idx(step - lag), Idx(counter.extent))
            element = instantiate(scan.body, [counter], [Idx(sizes.maximum(step - lag, 0))])
            taken = op("bitwise_and", is_new, exists) if lag else exists
            return Prefix(scan.op, (step,), where(taken, element, scan.init), scan.init, Idx(place))
    return None


def _unclamped(index: Size, extent: Size) -> Size:
    if isinstance(index, Binary) and (bound := {"max": 0, "min": extent - 1}.get(index.operator)) is not None:
        for this, other in ((index.left, index.right), (index.right, index.left)):
            if other == bound:
                return _unclamped(this, extent)
    return index
