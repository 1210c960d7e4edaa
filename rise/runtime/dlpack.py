"""Views as DLPack capsules.

NumPy makes each capsule, for an array of integers at the view's address that it never reads. Its deleter, written in C,
may run in any thread and at any moment. The device and the element type are then put right in the capsule's struct.
"""

from __future__ import annotations

import ctypes
import operator
from types import SimpleNamespace
from typing import Any

import numpy as np

from rise.ir.errors import RiseBufferError, RiseValueError
from rise.ir.types import BF16
from rise.runtime.emulated_device import EMULATOR
from rise.runtime.views import Device, View

_CPU, _CUDA = (1, 0), 2
_TYPE_CODES, _BFLOAT = {"i": 0, "u": 1, "f": 2, "b": 6}, 4
_READ_ONLY, _IS_COPY = 1, 2
_NO_STREAM, _LEGACY_STREAM = -1, 1


class _Tensor(ctypes.Structure):
    """The start of a `DLTensor`, and so of a `DLManagedTensor`."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("type_code", ctypes.c_uint8),
    )


class _Versioned(ctypes.Structure):
    """The start of a `DLManagedTensorVersioned`."""

    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


_contents = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def device_pair(device: Device) -> tuple[int, int]:
    return _CPU if device.ordinal is None else (_CUDA, device.ordinal)


def capsule(view: View, stream: Any, max_version: Any, dl_device: Any, copy: bool | None) -> Any:
    """The arguments are those of `__dlpack__` in the array API standard."""
    own = device_pair(view.device)
    wanted = own if dl_device is None else tuple(dl_device)
    if wanted not in (own, _CPU):
        raise RiseBufferError(f"an array on {view.device} can be exported there or to the CPU, not to device {wanted}")
    handle, is_versioned = _handle(stream, wanted), max_version is not None and max_version[0] >= 1
    obstacle = _obstacle(view, wanted, is_versioned)
    if obstacle and copy is False:
        raise RiseBufferError(f"this array cannot be exported without a copy, since {obstacle}; leave out copy=False")
    # PyTorch aborts the process on a negative stride, so only a consumer that insists gets one.
    is_copied = bool(copy or obstacle or (copy is None and any(stride < 0 for stride in view.strides)))
    flags = 0 if view.writable else _READ_ONLY
    if is_copied:
        # What was written to a copy that nobody asked for would be lost.
        flags = _IS_COPY if copy or wanted != own else _IS_COPY | _READ_ONLY
        view = _copied(view, view.device if wanted == own else EMULATOR)
    return _wrapped(view, view.device.lend(view, handle), flags, is_versioned)


def _handle(stream: Any, device: tuple[int, ...]) -> int | None:
    """The consumer's stream as the runtime names it; None if nothing is to be ordered."""
    if stream is None or operator.index(stream) == _NO_STREAM:
        return None
    if device == _CPU:
        raise RiseValueError(f"an array on the CPU takes stream=None, not {stream}")
    if stream < _LEGACY_STREAM:
        raise RiseValueError(f"stream= is a CUDA stream's handle, 1 for the default stream or -1 for none: {stream}")
    return 0 if stream == _LEGACY_STREAM else int(stream)


def _obstacle(view: View, wanted: tuple[int, ...], is_versioned: bool) -> str | None:
    if wanted != device_pair(view.device):
        return f"it is on {view.device}"
    if view.group_stride:
        return "it lies in groups"
    return None if view.writable or is_versioned else "DLPack before 1.0 cannot say that it is read-only"


def _copied(view: View, device: Device) -> View:
    if device is not view.device:
        return device.upload(view.device.download(view), view.scalar)
    copy = device.allocate(view.scalar, view.shape)
    device.copy(view, copy)
    return copy


def _wrapped(view: View, keeper: Any, flags: int, is_versioned: bool) -> Any:
    width, is_empty = view.scalar.bytes, 0 in view.shape
    layout = {"shape": view.shape, "strides": tuple(stride * width for stride in view.strides), "typestr": f"=u{width}"}
    lender = SimpleNamespace(keeper=keeper, __array_interface__=layout | {"data": (view.address, False), "version": 3})
    array: Any = np.empty(view.shape, f"u{width}") if is_empty else np.asarray(lender)
    if is_versioned:
        made = array.__dlpack__(max_version=(1, 0))
        managed = _Versioned.from_address(_contents(made, b"dltensor_versioned"))
        managed.flags, tensor = flags, managed.tensor
    else:
        made = array.__dlpack__()
        tensor = _Tensor.from_address(_contents(made, b"dltensor"))
    tensor.device[:] = device_pair(view.device)
    tensor.type_code = _BFLOAT if view.scalar is BF16 else _TYPE_CODES[view.scalar.dtype.kind]
    if is_empty:
        tensor.data = None
    return made
