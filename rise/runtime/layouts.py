"""The ways in which an array's records and fields may lie in memory.

A plain array's first axis counts as its records, and its other axes as their fields.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from rise.ir.errors import RiseValueError
from rise.ir.types import GROUP
from rise.runtime.views import Shape, View, c_strides, canonical, canonical_group, padded, reach

Layout: TypeAlias = str | tuple[int, ...]
"""One of `NAMED`, or the array's axes from the outermost in memory to the innermost."""

NAMED = ("aos", "soa", "aosoa")


class _Place(NamedTuple):
    """Where one field lies in a block of memory. `offset` counts bytes, and the strides elements."""

    offset: int
    strides: Shape
    group_stride: int = 0


def checked_layout(layout: Any, rank: int) -> Layout:
    if isinstance(layout, str) and layout in NAMED:
        if not rank:
            raise RiseValueError(f"the layout {layout!r} needs an array with at least one axis")
        return layout
    try:
        order = tuple(axis + rank * (axis < 0) for axis in map(operator.index, layout))
    except TypeError:
        order = None
    if order is None or isinstance(layout, str | bytes | set | dict):
        raise RiseValueError(f"a layout is 'aos', 'soa', 'aosoa' or an order of axes such as (1, 0), not {layout!r}")
    if sorted(order) != list(range(rank)):
        raise RiseValueError(f"the layout {layout!r} is not an order of this array's {rank} axes")
    return order


def lie_as(views: Sequence[View], rank: int, layout: Layout) -> bool:
    """Whether the fields of an array with `rank` axes have the strides of that layout."""
    return all(
        (view.strides, view.group_stride)
        == (canonical(view.shape, place.strides), canonical_group(view.shape, place.strides, place.group_stride))
        for view, place in zip(views, _places(views, rank, layout), strict=True)
    )


def layout_of(views: Sequence[View], rank: int) -> Layout | None:
    """The first layout that describes them."""
    if not rank or not views:
        return None
    order = tuple(sorted(range(rank), key=lambda axis: -views[0].strides[axis]))
    layouts: list[Layout] = [*NAMED, order]
    return next((layout for layout in layouts if lie_as(views, rank, layout)), None)


def converted(views: Sequence[View], rank: int, layout: Layout) -> list[View]:
    """Copies of the fields in one new block of memory, made on their device."""
    pairs = list(zip(views, _places(views, rank, layout), strict=True))
    device = views[0].device
    owner, address = device.reserve(max(place.offset + _bytes(view, place) for view, place in pairs))
    copies = []
    for view, place in pairs:
        origin = View(device, owner, address + place.offset * (0 not in view.shape), view.scalar, (), ())
        copies.append(origin.rearranged(0, view.shape, place.strides, place.group_stride))
        device.copy(view, copies[-1])
    return copies


def _places(views: Sequence[View], rank: int, layout: Layout) -> Iterator[_Place]:
    if layout == "aos":
        return _interleaved(views, rank)
    return _grouped(views) if layout == "aosoa" else _apart(views, rank, layout)


def _interleaved(views: Sequence[View], rank: int) -> Iterator[_Place]:
    """Each record is a C struct: a field starts at a multiple of its scalar's size."""
    offsets, end = [], 0
    for view in views:
        offsets.append(end + -end % view.scalar.bytes)
        end = offsets[-1] + math.prod(view.shape[rank:]) * view.scalar.bytes
    record = end + -end % max((view.scalar.bytes for view in views), default=1)
    for view, offset in zip(views, offsets, strict=True):
        outer = (stride * record // view.scalar.bytes for stride in c_strides(view.shape[:rank]))
        yield _Place(offset, (*outer, *c_strides(view.shape[rank:])))


def _grouped(views: Sequence[View]) -> Iterator[_Place]:
    """A group holds `GROUP` values of one number of its records, then `GROUP` of the next."""
    sizes = [GROUP * math.prod(view.shape[1:]) * view.scalar.bytes for view in views]
    for view, offset in zip(views, itertools.accumulate(sizes, initial=0), strict=False):
        yield _Place(offset, (1, *c_strides((*view.shape[1:], GROUP))[:-1]), sum(sizes) // view.scalar.bytes)


def _apart(views: Sequence[View], rank: int, layout: Layout) -> Iterator[_Place]:
    """Each field is a dense array of its own. In "soa", the axes that count records are its innermost."""
    is_plain = [len(view.shape) for view in views] == [rank]
    offset, records = 0, 1 if is_plain else rank
    for view in views:
        axes = range(len(view.shape))
        order = [*axes[records:], *axes[:records]] if isinstance(layout, str) else [*layout, *axes[rank:]]
        strides = c_strides(tuple(view.shape[axis] for axis in order))
        place = _Place(offset, tuple(strides[order.index(axis)] for axis in axes))
        offset += padded(_bytes(view, place))
        yield place


def _bytes(view: View, place: _Place) -> int:
    return reach(view.scalar, view.shape, place.strides, place.group_stride).stop
