"""Taking a call's arrays from their libraries, and giving its results back in kind."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from rise.ir.errors import LimitError, RiseTypeError, RiseValueError
from rise.ir.limits import MAX_NESTING
from rise.ir.meanings import require_plain_class
from rise.ir.types import ScalarType, TupleType, Type, array_of, element_of, shape_of
from rise.ir.values import assemble, leaves_of
from rise.runtime.arrays import DeviceArray, assemble_on_device
from rise.runtime.device import current_device
from rise.runtime.interop import UNKNOWN, library_of
from rise.runtime.interop.library import Library
from rise.runtime.views import Device, Leaf, Queue, Shape, View, c_strides

if TYPE_CHECKING:
    from rise.runtime.gpu.card import Card


class Exchange:
    """What one call has learnt from its arrays: their device, their library and the streams that use them."""

    def __init__(self) -> None:
        self._device: Device | None = None
        self._is_settled = False
        """Whether an array with elements lies there. Some libraries cannot say where an empty one is."""
        self._library: Library | None = None
        """The first known one with an array on a GPU. Results are its arrays."""
        self._on_host: tuple[Library, Any] | None = None
        """Otherwise they are like this one."""
        self._stranded: Library | None = None
        """One that left more than a number on the host."""
        self._streams: set[int | None] = set()
        self._may_be_busy = False
        """Whether an unknown library has named no stream, so that any may still be writing its array."""
        self._written: list[tuple[Library, Any]] = []

    @property
    def device(self) -> Device:
        return self._device or current_device()

    def adopt(self, value: Any, writing: bool = False, depth: int = 0) -> Any:
        """`value`, with each array of another library as a `DeviceArray` or a NumPy array over the same memory."""
        if depth > MAX_NESTING:
            raise LimitError(f"tuples and dicts may nest at most {MAX_NESTING} deep")
        if value is None and not writing:
            return ()
        require_plain_class(type(value))
        if isinstance(value, tuple):
            return tuple([self.adopt(item, writing, depth + 1) for item in value])
        if isinstance(value, dict):
            return {name: self.adopt(item, writing, depth + 1) for name, item in value.items()}
        if isinstance(value, DeviceArray):
            self._streams.add(0)
        elif library := library_of(value):
            value = self._adopt_foreign(library, value, writing)
        if isinstance(value, DeviceArray):
            for view in value.views:
                self._settle_on(view)
            if writing and not value.writable:
                raise RiseValueError("it is a copy of part of an array in groups, so the array would not be written")
        elif writing and not (isinstance(value, np.ndarray) and value.flags.writeable and value.dtype.isnative):
            raise RiseValueError(f"needs writable arrays in native byte order, and this {type(value).__name__} is not")
        return value

    def allocate(self, scalar: ScalarType, shape: Shape) -> View:
        """Room for a result."""
        if self._library is None:
            self._streams.add(0)
            return self.device.allocate(scalar, shape)
        array = self._library.allocate(self._card, scalar, shape)
        self._streams.add(self._library.stream_of(array, self._card))
        return View(self._card, array, self._library.address_reader()(array), scalar, shape, c_strides(shape))

    def deliver(self, type_: Type, views: Sequence[View]) -> Any:
        """The result that `allocate` made room for, in the library that the arguments came from."""
        if self._library is not None:
            return assemble(type_, [view.owner for view in views])
        if self._device is not None and self._stranded is None:
            return assemble_on_device(type_, views)
        arrays = [view.device.download(view) for view in views]
        if self._on_host is not None:
            library, like = self._on_host
            arrays = [library.from_host(a, view.scalar, like) for a, view in zip(arrays, views, strict=True)]
        return assemble(type_, arrays)

    def ordered(self) -> AbstractContextManager[None]:
        """Puts the device's own work inside after what the arrays' streams hold now, and before what comes later."""
        return self._joined(0)

    @contextmanager
    def working(self) -> Iterator[Queue]:
        """The queue for a call: its library's current stream and memory if it has such, else the device's own."""
        library = self._library
        if library is not None and self._stranded is not None:
            raise RiseValueError(
                f"the arrays of one call must be on one device, but {library.name} has one on {self._device} "
                f"and {self._stranded.name} has one on the CPU"
            )
        if library is None or not library.has_streams:
            with self.ordered():
                yield self.device
            return
        with self._card.borrowed(library) as stream, self._joined(stream.handle, stream.is_capturing):
            yield stream

    @contextmanager
    def _joined(self, own: int, is_capturing: bool = False) -> Iterator[None]:
        # A capture cannot wait for work outside it. What a graph uses must be ready when the graph is launched.
        others = [] if is_capturing else [stream for stream in self._streams - {own} if stream is not None]
        if self._may_be_busy and not is_capturing:
            self._card.wait_for_all()
        for stream in others:
            self._card.order(first=stream, then=own)
        try:
            yield
        finally:
            for library, array in self._written:
                if mark := library.write_marker():
                    mark((array,))
            for stream in others:
                self._card.order(first=own, then=stream)
            if None in self._streams and not is_capturing:
                self._card.wait_for(own)

    @property
    def _card(self) -> Card:
        return cast("Card", self._device)

    def _settle_on(self, view: View) -> None:
        if 0 in view.shape:
            self._device = self._device or view.device
        elif self._is_settled and self._device is not view.device:
            raise RiseValueError(f"the arrays of one call must be on one device, not {self._device} and {view.device}")
        else:
            self._device, self._is_settled = view.device, True

    def _adopt_foreign(self, library: Library, array: Any, writing: bool) -> Any:
        leaf = library.adopt(array, writing)
        if writing:
            self._written.append((library, array))
        if not isinstance(leaf, View):
            self._on_host = self._on_host or (library, array)
            self._stranded = self._stranded or (library if leaf.ndim else None)
            return leaf
        if self._library is None and library is not UNKNOWN:
            self._library = library
        if 0 not in leaf.shape:
            self._streams.add(stream := library.stream_of(array, cast("Card", leaf.device)))
            self._may_be_busy |= stream is None and library is UNKNOWN
        return DeviceArray.of(leaf)


def device_of(values: Iterable[Any]) -> Device:
    """Where a call on these values runs."""
    exchange = Exchange()
    for value in values:
        exchange.adopt(value)
    return exchange.device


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
