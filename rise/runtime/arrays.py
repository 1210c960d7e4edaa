"""Arrays that stay on the device."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from rise.ir.errors import RiseBufferError, RiseIndexError, RiseTypeError, RiseValueError
from rise.ir.types import (
    GROUP,
    ScalarType,
    TupleType,
    Type,
    array_of,
    element_of,
    leaf_types,
    leaves_of_item,
    scalar_of,
    shape_of,
)
from rise.ir.values import NDArray, assemble, has_dtype, leaves_of, type_of
from rise.lang.dtypes import dtype_of
from rise.runtime.layouts import Layout, checked_layout, converted, layout_of, lie_as
from rise.runtime.views import Device, Shape, View


class DeviceArray:
    """An array in a device's memory. Basic subscripts and transposes give views of the same memory.

    Each field of an array of records is an array of its own, so there is one of `views` for each of `leaf_types`.
    """

    __slots__ = ("__weakref__", "_layout", "element", "key", "shape", "views")

    def __init__(
        self, element: Type, shape: Shape, views: Sequence[View], key: Hashable = None, layout: Layout | None = None
    ) -> None:
        self.element = element
        self.shape = shape
        self.views = views
        self._layout = layout
        # All that a kernel may be specialised to, kept ready because each call looks its kernel up by it.
        self.key = key or (
            element,
            shape,
            *[(v.device, v.strides, v.alignment, v.group_stride, v.writable) for v in views],
        )

    @classmethod
    def of(cls, view: View) -> DeviceArray:
        return cls(view.scalar, view.shape, (view,))

    @property
    def type(self) -> Type:
        return array_of(self.shape, self.element)

    @property
    def dtype(self) -> np.dtype[Any]:
        return dtype_of(self.element)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def layout(self) -> Layout | None:
        """As `to_device` takes it; None for a view that lies in no such way."""
        return self._layout or layout_of(self.views, self.ndim)

    @property
    def writable(self) -> bool:
        return all(view.writable for view in self.views)

    @property
    def T(self) -> DeviceArray:
        return self.transpose()

    def transpose(self, axes: Sequence[int] | None = None) -> DeviceArray:
        order = range(self.ndim)[::-1] if axes is None else [axis + self.ndim * (axis < 0) for axis in axes]
        if sorted(order) != list(range(self.ndim)):
            raise RiseValueError(f"{axes} is not an order of {self.ndim} axes")
        return self._select([0] * self.ndim, [(axis, 1, self.shape[axis]) for axis in order])

    def numpy(self) -> NDArray:
        """A copy on the host."""
        leaves = [view.device.download(view) for view in self.views]
        if isinstance(self.element, ScalarType):
            return leaves[0]
        # Under one more axis, a single record is assembled as a structured array too.
        return assemble(array_of((1,), self.type), [leaf[None] for leaf in leaves]).reshape(self.shape)

    def item(self) -> Any:
        return self.numpy().item()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray:
        if copy is False:
            raise RiseValueError("a device array cannot become a NumPy array without a copy")
        return np.asarray(self.numpy(), dtype)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if not isinstance(self.element, ScalarType) or self.views[0].device.name == "emulator":
            raise AttributeError("only arrays of numbers on a GPU have __cuda_array_interface__")
        (view,) = self.views
        if view.group_stride:
            raise AttributeError("an array in groups has no strides; convert it with to_device(x, layout='aos')")
        return {
            "version": 3,
            "shape": self.shape,
            "typestr": self.dtype.str,
            "strides": tuple(stride * view.scalar.bytes for stride in view.strides),
            "data": (view.address if self.size else 0, not view.writable),
            "stream": 1,  # the legacy default stream
        }

    def __dlpack_device__(self) -> tuple[int, int]:
        from rise.runtime import dlpack

        return dlpack.device_pair(self._only_view().device)

    def __dlpack__(
        self, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: bool | None = None
    ) -> Any:
        from rise.runtime import dlpack

        return dlpack.capsule(self._only_view(), stream, max_version, dl_device, copy)

    def _only_view(self) -> View:
        if not isinstance(self.element, ScalarType):
            raise RiseBufferError(f"DLPack has no records such as {self.element}; export each field, as in x['name']")
        return self.views[0]

    def __len__(self) -> int:
        if not self.shape:
            raise RiseTypeError("a 0-d array has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[DeviceArray]:
        return (self[index] for index in range(len(self)))

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __reduce__(self) -> tuple[Any, ...]:
        return to_device, (self.numpy(), self.layout)

    def __repr__(self) -> str:
        return f"DeviceArray({self.type})"

    def __getitem__(self, subscript: Any) -> DeviceArray:
        if isinstance(subscript, str):
            return self._field(subscript)
        starts: list[int] = []
        kept: list[tuple[int | None, int, int]] = []
        for part in _one_for_each_axis(subscript, self.ndim):
            axis = len(starts)
            if part is None:
                kept.append((None, 0, 1))
            elif isinstance(chosen := _choose(part, self.shape[axis]), range):
                starts.append(chosen.start)
                kept.append((axis, chosen.step, len(chosen)))
            else:
                starts.append(chosen)
        return self._select(starts, kept)

    def _select(self, starts: Sequence[int], kept: Sequence[tuple[int | None, int, int]]) -> DeviceArray:
        """The view from index `starts`. Each of its axes is an old one or None, with a step along it and an extent."""
        shape = tuple(extent for _, _, extent in kept)
        of_records = any(axis == 0 for axis, _, _ in kept)
        keeps_groups = of_records and kept[0][:2] == (0, 1) and starts[0] % GROUP == 0
        views = []
        for view in self.views:
            if view.group_stride and of_records and not keeps_groups:
                view = _ungrouped(view)
            strides = (
                *(0 if axis is None else view.strides[axis] * by for axis, by, _ in kept),
                *view.strides[self.ndim :],
            )
            group_stride = view.group_stride if keeps_groups else 0
            views.append(
                view.rearranged(view.offset_of(starts), shape + view.shape[self.ndim :], strides, group_stride)
            )
        return DeviceArray(self.element, shape, views)

    def _field(self, name: str) -> DeviceArray:
        record = self.element
        if not isinstance(record, TupleType) or record.names is None or name not in record.names:
            raise RiseValueError(f"{self.type} has no field {name!r}")
        position = record.names.index(name)
        item = record.items[position]
        views = self.views[leaves_of_item(record, position)]
        shape = views[0].shape[: self.ndim + len(shape_of(item))]
        return DeviceArray(element_of(item), shape, views)


def to_device(value: Any, layout: Any = None) -> Any:
    """A copy of a host array on the current device; for a tuple or dict of arrays, a tuple or dict of copies.

    `layout` is "aos", "soa", "aosoa" (groups of 32 records) or an order of the axes, the outermost first.
    An array that is on a device already is copied only to change its layout.
    """
    from rise.runtime.exchange import Exchange

    exchange = Exchange()
    adopted = exchange.adopt(value)
    with exchange.ordered():
        return _resident(adopted, exchange.device, layout)


def _resident(value: Any, device: Device, layout: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(_resident(item, device, layout) for item in value)
    if isinstance(value, dict):
        return {name: _resident(item, device, layout) for name, item in value.items()}
    array = value if isinstance(value, DeviceArray) else uploaded(value, device)
    if layout is None or (layout := checked_layout(layout, array.ndim)) == array.layout:
        return array
    views = array.views if lie_as(array.views, array.ndim, layout) else converted(array.views, array.ndim, layout)
    return DeviceArray(array.element, array.shape, views, layout=layout)


def _ungrouped(view: View) -> View:
    copy = view.device.allocate(view.scalar, view.shape)
    view.device.copy(view, copy)
    return dataclasses.replace(copy, writable=False)


def uploaded(value: Any, device: Device) -> DeviceArray:
    type_ = type_of(value)
    leaves = zip(leaves_of(value, type_), map(scalar_of, leaf_types(type_)), strict=True)
    views = [device.upload(leaf, scalar) for leaf, scalar in leaves]
    return DeviceArray(element_of(type_), np.shape(value), views)


def assemble_on_device(type_: Type, views: Iterable[View]) -> Any:
    """As `assemble`, with a `DeviceArray` wherever that has a NumPy array."""
    views = list(views)
    element, shape = element_of(type_), shape_of(type_)
    if not isinstance(element, TupleType):
        return DeviceArray.of(views[0])
    if shape and has_dtype(element):
        return DeviceArray(_with_extents(element, iter(views), len(shape)), views[0].shape[: len(shape)], views)
    supply = iter(views)
    items = [assemble_on_device(array_of(shape, t), [next(supply) for _ in leaf_types(t)]) for t in element.items]
    return tuple(items) if element.names is None else dict(zip(element.names, items, strict=True))


def _with_extents(type_: Type, views: Iterator[View], rank: int) -> Type:
    """The type of something under `rank` axes, with the extents of its leaves in place of symbolic sizes."""
    own = [next(views) for _ in leaf_types(type_)]
    element, inner, supply = element_of(type_), rank + len(shape_of(type_)), iter(own)
    if isinstance(element, TupleType):
        element = TupleType(tuple(_with_extents(item, supply, inner) for item in element.items), element.names)
    return array_of(own[0].shape[rank:inner], element)


def _one_for_each_axis(subscript: Any, rank: int) -> list[Any]:
    parts = list(subscript) if isinstance(subscript, tuple) else [subscript]
    ellipses = [position for position, part in enumerate(parts) if part is ...]
    missing = rank - sum(part is not None and part is not ... for part in parts)
    if missing < 0 or len(ellipses) > 1:
        raise RiseIndexError(f"too many indices for an array of {rank} axes")
    position = ellipses[0] if ellipses else len(parts)
    return parts[:position] + [slice(None)] * missing + parts[position + 1 :]


def _choose(part: Any, extent: int) -> int | range:
    if isinstance(part, bool) or not isinstance(part, int | np.integer | slice):
        raise RiseIndexError("a device array takes integers, slices, None and `...`; gather inside a program")
    try:
        return range(extent)[part]
    except IndexError:
        raise RiseIndexError(f"index {part} is out of range for an axis of size {extent}") from None
    except ValueError as error:
        raise RiseValueError(str(error)) from None
    except TypeError as error:
        raise RiseTypeError(str(error)) from None
