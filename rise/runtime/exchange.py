"""Taking a call's arrays from their libraries, and giving its results back in kind."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from rise.ir.errors import LimitError, RiseTypeError, RiseValueError
from rise.ir.limits import MAX_NESTING
from rise.ir.types import ScalarType, TupleType, Type, array_of, element_of, shape_of
from rise.ir.values import assemble, leaves_of
from rise.runtime import cuda_interface, torch_tensors
from rise.runtime.arrays import DeviceArray, assemble_on_device
from rise.runtime.device import current_device
from rise.runtime.views import Device, Leaf, Shape, View

if TYPE_CHECKING:
    from rise.runtime.gpu.card import Card


class Exchange:
    """What one call has learnt from its arrays: their device, their library and the streams that use them."""

    def __init__(self) -> None:
        self._device: Device | None = None
        self._has_cpu_tensors = False
        self._has_cuda_tensors = False
        self._streams: set[int] = set()
        self._has_unknown_streams = False
        self._written: list[Any] = []

    @property
    def device(self) -> Device:
        return self._device or current_device()

    def adopt(self, value: Any, writing: bool = False, depth: int = 0) -> Any:
        """`value`, with each array of another library as a `DeviceArray` or a NumPy array over the same memory."""
        if depth > MAX_NESTING:
            raise LimitError(f"tuples and dicts may nest at most {MAX_NESTING} deep")
        if value is None and not writing:
            return ()
        if isinstance(value, tuple):
            return tuple([self.adopt(item, writing, depth + 1) for item in value])
        if isinstance(value, dict):
            return {name: self.adopt(item, writing, depth + 1) for name, item in value.items()}
        if torch_tensors.is_tensor_class(type(value)):
            value = self._adopt_tensor(value, writing)
        elif not isinstance(value, DeviceArray) and (interface := cuda_interface.interface_of(value)):
            value = self._adopt_foreign(value, interface, writing)
        if isinstance(value, DeviceArray):
            for view in value.views:
                self._settle_on(view.device)
            if writing and not value.writable:
                raise RiseValueError("it is a copy of part of an array in groups, so the array would not be written")
        elif writing and not (isinstance(value, np.ndarray) and value.flags.writeable and value.dtype.isnative):
            raise RiseValueError(f"needs writable arrays in native byte order, and this {type(value).__name__} is not")
        return value

    def allocate(self, scalar: ScalarType, shape: Shape) -> View:
        """Room for a result."""
        if self._has_cuda_tensors:
            with self._card:
                return torch_tensors.view_of(torch_tensors.allocator(self._card.ordinal, scalar, shape)())
        return self.device.allocate(scalar, shape)

    def deliver(self, type_: Type, views: Sequence[View]) -> Any:
        """The result that `allocate` made room for, in the library that the arguments came from."""
        if self._has_cuda_tensors:
            return assemble(type_, [view.owner for view in views])
        if self._device is not None:
            return assemble_on_device(type_, views)
        arrays = [view.device.download(view) for view in views]
        if self._has_cpu_tensors:
            arrays = [torch_tensors.from_numpy(a, view.scalar) for a, view in zip(arrays, views, strict=True)]
        return assemble(type_, arrays)

    @contextmanager
    def ordered(self) -> Iterator[None]:
        """Puts the work inside after what the arrays' streams hold now, and before what they are given later."""
        for stream in self._streams:
            self._card.order(first=stream, then=0)
        try:
            yield
        finally:
            for tensor in self._written:
                torch_tensors.mark_written(tensor)
            for stream in self._streams:
                self._card.order(first=0, then=stream)
            if self._has_unknown_streams:
                self._card.finish()

    @property
    def _card(self) -> Card:
        return cast("Card", self._device)

    def _settle_on(self, device: Device) -> None:
        if self._device not in (None, device):
            raise RiseValueError(f"the arrays of one call must be on one device, not {self._device} and {device}")
        self._device = device

    def _adopt_tensor(self, original: Any, writing: bool) -> Any:
        tensor = torch_tensors.checked(original)
        if writing:
            if original.is_neg():
                raise RiseValueError("`out` cannot be a lazily negated tensor")
            self._written.append(original)
        if tensor.is_cpu:
            self._has_cpu_tensors = True
            return torch_tensors.to_numpy(tensor)
        self._has_cuda_tensors = True
        if stream := torch_tensors.stream_reader(tensor.get_device())():
            self._streams.add(stream)
        return DeviceArray.of(torch_tensors.view_of(tensor))

    def _adopt_foreign(self, value: Any, interface: dict[str, Any], writing: bool) -> DeviceArray:
        if writing and interface["data"][1]:
            raise RiseValueError("`out` is read-only")
        stream = interface.get("stream")
        if stream is None:
            # Its library may free or read it on any stream as soon as the call returns.
            self._has_unknown_streams = True
        elif stream > 1:  # 1 is the legacy default stream
            self._streams.add(stream)
        return DeviceArray.of(cuda_interface.view_of(value, interface))


def leaves_in(value: Any, type_: Type) -> list[Leaf]:
    """As `leaves_of`, for an adopted value: any part of it may be on a device."""
    element = element_of(type_)
    if isinstance(value, DeviceArray):
        if value.element is element:
            return list(value.views)
        if not (isinstance(value.element, TupleType) and isinstance(element, TupleType)):
            raise RiseTypeError(f"expected {type_}, found {value.type}")
        value = {name: value[name] for name in value.element.names or ()}
    if not isinstance(value, tuple | dict):
        return [*leaves_of(value, type_)]
    parts = _parts(value, element) if isinstance(element, TupleType) else None
    if parts is None:
        found = f"a tuple of {len(value)}" if isinstance(value, tuple) else f"a record with the fields {list(value)}"
        raise RiseTypeError(f"expected {type_}, found {found}")
    return [leaf for part, item in parts for leaf in leaves_in(part, array_of(shape_of(type_), item))]


def _parts(value: tuple[Any, ...] | dict[str, Any], whole: TupleType) -> list[tuple[Any, Type]] | None:
    if isinstance(value, dict) and whole.names is not None and value.keys() == set(whole.names):
        return list(zip([value[name] for name in whole.names], whole.items, strict=True))
    if isinstance(value, tuple) and whole.names is None and len(value) == len(whole.items):
        return list(zip(value, whole.items, strict=True))
    return None
