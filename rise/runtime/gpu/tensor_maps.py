"""Tensor maps: the descriptors through which TMA copies tiles."""

from __future__ import annotations

import ctypes
from ctypes import c_uint32, c_uint64, c_void_p
from functools import lru_cache
from typing import Any

from rise.ir.errors import DeviceError
from rise.runtime import device
from rise.runtime.execute import MAP_BYTES
from rise.runtime.views import Shape

# The values of cuda.h's enumerations.
_UNSIGNED_TYPES = {1: 0, 2: 1, 4: 2, 8: 4}
_SWIZZLES = {0: 0, 32: 1, 64: 2, 128: 3}
_NO_INTERLEAVE, _PROMOTE_256_BYTES, _FILL_WITH_ZEROS = 0, 3, 0


def tensor_map(address: int, element_bytes: int, shape: Shape, strides: Shape, box: Shape, swizzle: int) -> bytes:
    """On one card a map depends on nothing but these, so it stays right when the memory is freed and reused.

    The driver is called directly: it needs the map aligned to 64 bytes, and cuda-bindings aligns it to 16.
    """
    if not address:  # an empty array, through which nothing is copied
        return bytes(MAP_BYTES)
    result, kind = aligned(bytes(MAP_BYTES)), _UNSIGNED_TYPES[element_bytes]
    layout = _layout(shape, strides, box, swizzle)
    if status := device.libcuda().cuTensorMapEncodeTiled(result, kind, len(shape), c_void_p(address), *layout):
        raise DeviceError(f"the driver refused a tensor map of shape {shape} with tiles of {box}: error {status}")
    return bytes(result)


def aligned(data: bytes, map_offset: int = 0) -> ctypes.Array[ctypes.c_char]:
    """A copy of `data`, in which a tensor map at that offset is aligned."""
    room = ctypes.create_string_buffer(len(data) + MAP_BYTES)
    copy = (ctypes.c_char * len(data)).from_buffer(room, -(ctypes.addressof(room) + map_offset) % MAP_BYTES)
    copy.raw = data
    return copy


@lru_cache(maxsize=256)
def _layout(shape: Shape, strides: Shape, box: Shape, swizzle: int) -> tuple[Any, ...]:
    wide, narrow = c_uint64 * len(shape), c_uint32 * len(shape)
    arrays = wide(*shape), wide(*strides), narrow(*box), narrow(*[1] * len(shape))
    return *arrays, _NO_INTERLEAVE, _SWIZZLES[swizzle], _PROMOTE_256_BYTES, _FILL_WITH_ZEROS
