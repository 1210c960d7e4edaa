"""Arrays of any library that has `__cuda_array_interface__`."""

from __future__ import annotations

from typing import Any

import numpy as np

from rise.ir.errors import RiseTypeError, RiseValueError
from rise.ir.types import BF16, ScalarType, type_of_dtype
from rise.runtime.device import gpu
from rise.runtime.views import View, c_strides, canonical


def interface_of(value: Any) -> dict[str, Any] | None:
    try:
        return value.__cuda_array_interface__
    except (AttributeError, RuntimeError):  # JAX raises the latter for an array on the host
        return None


def view_of(value: Any, interface: dict[str, Any]) -> View:
    if interface.get("mask") is not None:
        raise RiseTypeError("masked arrays are not supported")
    scalar, shape, address = _scalar(value, interface), tuple(map(int, interface["shape"])), int(interface["data"][0])
    strides, card = c_strides(shape), gpu(0)
    if 0 not in shape:
        if in_bytes := interface.get("strides"):
            strides = canonical(shape, [int(stride) // scalar.bytes for stride in in_bytes])
        if any(offset % scalar.bytes for offset in (address, *(in_bytes or ()))):
            raise RiseValueError(f"the elements of this device array are not aligned to their {scalar.bytes} bytes")
        card = gpu(card.ordinal_of(address))
    return View(card, value, address, scalar, shape, strides)


def _scalar(value: Any, interface: dict[str, Any]) -> ScalarType:
    if str(getattr(value, "dtype", "")).endswith("bfloat16"):  # the interface has no name for it
        return BF16
    dtype = np.dtype(interface["typestr"])
    scalar = type_of_dtype(dtype)
    if not isinstance(scalar, ScalarType) or not dtype.isnative:
        raise RiseTypeError(f"a device array of another library must hold numbers in native byte order, not {dtype}")
    return scalar
