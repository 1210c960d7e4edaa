"""Which device runs programs."""

from __future__ import annotations

import ctypes
import os
from functools import cache
from typing import TYPE_CHECKING

from rise.ir.errors import DeviceError, RiseValueError
from rise.runtime.emulated_device import EMULATOR
from rise.runtime.views import Device

if TYPE_CHECKING:
    from rise.runtime.gpu.card import Card


def device_kind() -> str:
    """`cuda` or `emulator`: what RISE_DEVICE says, else `cuda` where there is an NVIDIA driver."""
    kind = os.environ.get("RISE_DEVICE") or ("cuda" if has_driver() else "emulator")
    if kind not in ("cuda", "emulator"):
        raise RiseValueError(f"RISE_DEVICE must be 'cuda' or 'emulator', not {kind!r}")
    return kind


def current_device() -> Device:
    """Where host arrays go. Arrays that are already on a GPU take their call there."""
    return gpu(0) if device_kind() == "cuda" else EMULATOR


def current_target() -> str:
    return current_device().target


def gpus() -> list[Card]:
    """All that the process can see. To list them opens no context."""
    first = gpu(0)
    from rise.runtime.gpu.libraries import driver

    return [first, *map(gpu, range(1, driver.Device.count()))]


@cache
def has_unlike_gpus() -> bool:
    return device_kind() == "cuda" and len({(card.model, card.multiprocessors) for card in gpus()}) > 1


def gpu(ordinal: int) -> Card:
    if device_kind() != "cuda":
        raise DeviceError("this array is on a GPU, but RISE_DEVICE is 'emulator'; unset it, or pass a host array")
    if not has_driver():
        raise DeviceError("there is no NVIDIA driver (libcuda.so.1); install one, or set RISE_DEVICE=emulator")
    from rise.runtime.gpu.card import card_at

    return card_at(ordinal)


def release_memory() -> None:
    """Gives the driver all the device memory that rise keeps for reuse. It waits for the GPUs that have some."""
    if device_kind() == "cuda":
        for card in gpus():
            card.release_memory()


@cache
def libcuda() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


@cache
def has_driver() -> bool:
    try:
        libcuda()
    except OSError:
        return False
    return True
