"""JAX's arrays. Its streams are its own, so the host waits for a call's inputs and then for its results."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable
from operator import methodcaller
from typing import TYPE_CHECKING, Any

import numpy as np

from rise.ir.errors import RiseTypeError, RiseValueError
from rise.ir.types import SCALAR_TYPES, ScalarType, scalar_of, type_of_dtype
from rise.ir.values import NDArray
from rise.runtime.device import gpu
from rise.runtime.interop.library import Library
from rise.runtime.views import Leaf, Shape, View, c_strides, canonical

if TYPE_CHECKING:
    from rise.runtime.gpu.card import Card


class Jax(Library):
    """Results keep their 64-bit types, which JAX would otherwise narrow without a word."""

    name = "JAX"
    follows_context = False

    def adopt(self, array: Any, writing: bool) -> Leaf:
        """`__cuda_array_interface__` would refuse bf16, and any order of axes but C's."""
        device = _device_of(array)
        if writing:
            raise RiseValueError("JAX's arrays never change; leave out `out`")
        scalar = scalar_of(type_of_dtype(array.dtype))
        if device.platform == "cpu":
            return np.asarray(array)
        if device.platform != "gpu" or array.sharding.memory_kind != "device":
            raise RiseTypeError(f"only JAX arrays on the CPU or in a GPU's memory are supported, not {array.sharding}")
        order = array.format.layout.major_to_minor
        steps = dict(zip(order, c_strides(tuple(array.shape[axis] for axis in order)), strict=True))
        strides = canonical(array.shape, [steps[axis] for axis in range(array.ndim)])
        address = array.block_until_ready().unsafe_buffer_pointer()
        return View(gpu(device.local_hardware_id), array, address, scalar, array.shape, strides)

    def key(self, array: Any) -> Hashable:
        return _device_of(array), array.dtype, array.shape, array.format, array.unsafe_buffer_pointer() & 15

    def address_reader(self) -> Callable[[Any], int]:
        return methodcaller("unsafe_buffer_pointer")

    def allocator(self, card: Card, scalar: ScalarType, shape: Shape) -> Callable[[], Any]:
        """JAX's own memory, since it holds most of the card's and would not say when it is done with ours."""
        jax = sys.modules["jax"]
        (device,) = (device for device in jax.local_devices(backend="gpu") if device.local_hardware_id == card.ordinal)

        def allocate() -> Any:
            # With `device=` alone, JAX would make the array on its default device and then copy it.
            with jax.enable_x64(True), jax.ensure_compile_time_eval(), jax.default_device(device):
                return jax.numpy.empty(shape, scalar.dtype, device=device).block_until_ready()

        return allocate

    def stream_of(self, array: Any, card: Card) -> None:
        return None

    def from_host(self, array: NDArray, scalar: ScalarType, like: Any) -> Any:
        jax = sys.modules["jax"]
        with jax.enable_x64(True):
            return jax.device_put(array, _device_of(like))


def _device_of(array: Any) -> Any:
    """Of an array that a program can take."""
    if isinstance(array, sys.modules["jax.core"].Tracer):
        raise RiseTypeError("JAX is tracing this array, and a program needs data; call it outside jit, grad and vmap")
    if not isinstance(array.dtype, np.dtype):
        raise RiseTypeError(f"{array.dtype} is not an element type; rise has {', '.join(SCALAR_TYPES)}")
    if array.is_deleted():
        raise RiseValueError("this JAX array has been deleted or donated")
    device, *others = array.devices()
    if others:
        raise RiseValueError(f"this JAX array is spread over {1 + len(others)} devices, and a call runs on one")
    return device
