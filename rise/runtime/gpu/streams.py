"""A card's streams as queues: the legacy default one, and the current one of another library."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from rise.ir.errors import DeviceError
from rise.ir.types import SCALAR_TYPES
from rise.ir.values import NDArray
from rise.runtime.gpu import strided_copy
from rise.runtime.gpu.libraries import bindings, checked, driver
from rise.runtime.gpu.staging import STAGED_BYTES
from rise.runtime.interop.library import Library
from rise.runtime.views import Device, Queue, View

if TYPE_CHECKING:
    from rise.runtime.gpu.card import Card


def is_capturing(stream: int) -> bool:
    """The card's context must be current."""
    return bool(stream and checked(bindings().cuStreamIsCapturing, stream))


class Stream(Queue):
    card: Card
    handle: int
    is_capturing = False

    @property
    def device(self) -> Device:
        return self.card

    def write(self, destination: View, source: NDArray) -> None:
        if not source.size:
            return
        if self.is_capturing:
            raise DeviceError(
                "a CUDA graph cannot capture the upload of a host array; put it on the device before the capture, "
                "whether it is an argument or one that the function reads"
            )
        order = sorted(range(source.ndim), key=lambda axis: -destination.strides[axis])
        data = _bytes_of(np.ascontiguousarray(source.transpose(order)))
        with self.card:
            if self._stages(data):
                self.card.staging.upload(data, destination.address, self.handle)
            else:
                driver.memcpy_htod(destination.address, data)

    def read(self, source: View) -> NDArray:
        result = np.empty(source.shape, source.scalar.dtype)
        if not result.size:
            return result
        if self.is_capturing:
            raise DeviceError(
                "a CUDA graph cannot capture this call, since the host waits for a value: a result on the host, "
                "a loop's count or `until`, or whether an index was out of range (`take` can clip indices instead)"
            )
        data = _bytes_of(result)
        with self.card:
            if self._stages(data):
                self.card.staging.download(source.address, data, self.handle)
            else:
                driver.memcpy_dtoh(data, source.address)
        return result

    def copy_strided(self, source: View, destination: View) -> None:
        module = self.card.module(strided_copy.SOURCE, self.card.target)
        with self.card:
            strided_copy.launch(module, source, destination, self.handle)

    def _stages(self, data: NDArray) -> bool:
        """PyCUDA copies only on its own streams."""
        return bool(self.handle) or data.size >= STAGED_BYTES


class Borrowed(Stream):
    """A library's current stream, for the length of a `with`. Memory comes from the library, for that stream alone."""

    def __init__(self, card: Card, library: Library) -> None:
        self.card, self._library = card, library
        with card:
            self.handle = library.stream_reader(card)()
            self.is_capturing = is_capturing(self.handle)
        self._graph_memory: list[Any] = []

    def __enter__(self) -> Borrowed:
        return self

    def __exit__(self, *_: Any) -> None:
        with self.card:
            for pointer in self._graph_memory:
                checked(bindings().cuMemFreeAsync, pointer, self.handle)

    def reserve(self, size: int) -> tuple[Any, int]:
        if self.is_capturing and not self._library.keeps_captured_memory:
            # The library would hand the memory on while the graph still used it. This way the graph owns it.
            with self.card:
                self._graph_memory.append(checked(bindings().cuMemAllocAsync, max(size, 1), self.handle))
            return None, int(self._graph_memory[-1])
        array = self._library.allocate(self.card, SCALAR_TYPES["u8"], (max(size, 1),))
        return array, self._library.address_reader()(array)


def _bytes_of(array: NDArray) -> NDArray:
    """Python's buffer protocol has no bf16."""
    return array.reshape(-1).view(np.uint8)
