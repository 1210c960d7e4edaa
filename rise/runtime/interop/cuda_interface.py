"""Arrays that `__cuda_array_interface__` describes in full: CuPy's, PyCUDA's, and those of unknown libraries."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Hashable
from functools import cached_property, partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from rise.ir.errors import DeviceError, RiseTypeError, RiseValueError
from rise.ir.types import BF16, ScalarType, type_of_dtype
from rise.runtime.device import gpu
from rise.runtime.interop.library import Library
from rise.runtime.views import Shape, View, c_strides, canonical

if TYPE_CHECKING:
    from rise.runtime.gpu.card import Card

_LEGACY_STREAM = 1


def interface_of(value: Any) -> dict[str, Any] | None:
    try:
        return value.__cuda_array_interface__
    except (AttributeError, RuntimeError):
        return None


class Unknown(Library):
    """Its arrays cannot be made, so results are `DeviceArray`s."""

    name = "another library"

    def adopt(self, array: Any, writing: bool) -> View:
        interface = array.__cuda_array_interface__
        if interface.get("mask") is not None:
            raise RiseTypeError("masked arrays are not supported")
        (address, is_read_only), shape = interface["data"], tuple(map(int, interface["shape"]))
        if writing and is_read_only:
            raise RiseValueError("`out` is read-only")
        scalar, address, strides = _scalar(array, interface), int(address), c_strides(shape)
        if 0 not in shape:
            if in_bytes := interface.get("strides"):
                strides = canonical(shape, [int(stride) // scalar.bytes for stride in in_bytes])
            if any(offset % scalar.bytes for offset in (address, *(in_bytes or ()))):
                raise RiseValueError(f"the elements of this device array are not aligned to their {scalar.bytes} bytes")
        return View(self._card(array, 0 if 0 in shape else address), array, address, scalar, shape, strides)

    def _card(self, array: Any, address: int) -> Card:
        gpu(0)  # starts the driver, or says why it cannot
        from rise.runtime.gpu.libraries import ordinal_of

        return gpu(ordinal_of(address))

    def key(self, array: Any) -> Hashable:
        view = self.adopt(array, writing=False)
        return view.device, view.scalar, view.shape, view.strides, view.alignment

    def address_reader(self) -> Callable[[Any], int]:
        return lambda array: int(array.__cuda_array_interface__["data"][0])

    def allocator(self, card: Card, scalar: ScalarType, shape: Shape) -> Callable[[], Any]:
        raise RiseTypeError("arrays of an unknown library cannot be made")

    def stream_of(self, array: Any, card: Card) -> int | None:
        stream = array.__cuda_array_interface__.get("stream")
        return 0 if stream == _LEGACY_STREAM else stream


class CuPy(Unknown):
    name = "CuPy"
    has_streams = True

    def _card(self, array: Any, address: int) -> Card:
        return gpu(array.data.device_id)

    def key(self, array: Any) -> Hashable:
        memory = array.data
        return array.dtype, array.shape, array.strides, memory.ptr & 15, memory.device_id

    def address_reader(self) -> Callable[[Any], int]:
        return attrgetter("data.ptr")

    def allocator(self, card: Card, scalar: ScalarType, shape: Shape) -> Callable[[], Any]:
        return partial(sys.modules["cupy"].ndarray, shape, scalar.dtype)

    def stream_of(self, array: Any, card: Card) -> int:
        """The interface names the stream of the current device, which need not be the array's."""
        return self.stream_reader(card)()

    def stream_reader(self, card: Card) -> Callable[[], int]:
        current, ordinal = sys.modules["cupy"].cuda.get_current_stream, card.ordinal
        return lambda: current(ordinal).ptr


class PyCuda(Unknown):
    """It has no current stream. Unless asked otherwise, its streams keep in step with the legacy default one."""

    name = "PyCUDA"

    @cached_property
    def _context_of(self) -> Callable[[int], int]:
        from rise.runtime.gpu.libraries import context_of

        return context_of

    def _card(self, array: Any, address: int) -> Card:
        card = super()._card(array, address)
        if address and self._context_of(address) != card.context.handle:
            raise DeviceError(
                "this GPUArray is not in its device's primary context, where programs run; "
                "import pycuda.autoprimaryctx in place of pycuda.autoinit"
            )
        return card

    def key(self, array: Any) -> Hashable:
        address = _gpudata(array)
        return array.dtype, array.shape, array.strides, address & 15, address and self._context_of(address)

    def address_reader(self) -> Callable[[Any], int]:
        return _gpudata

    def allocator(self, card: Card, scalar: ScalarType, shape: Shape) -> Callable[[], Any]:
        """From the pool, since PyCUDA's own allocator calls the driver each time."""
        make, size = sys.modules["pycuda.gpuarray"].GPUArray, math.prod(shape) * scalar.bytes
        return lambda: make(shape, scalar.dtype, gpudata=card.pool.take(size))

    def stream_of(self, array: Any, card: Card) -> int:
        return 0


def _gpudata(array: Any) -> int:
    return int(array.gpudata) if array.size else 0


def _scalar(value: Any, interface: dict[str, Any]) -> ScalarType:
    if str(getattr(value, "dtype", "")).endswith("bfloat16"):  # the interface has no name for it
        return BF16
    dtype = np.dtype(interface["typestr"])
    scalar = type_of_dtype(dtype)
    if not isinstance(scalar, ScalarType) or not dtype.isnative:
        raise RiseTypeError(f"a device array of another library must hold numbers in native byte order, not {dtype}")
    return scalar
