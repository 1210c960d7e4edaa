"""Arguments of any library, as NumPy values."""

from __future__ import annotations

from typing import Any

from rise.runtime.arrays import DeviceArray
from rise.runtime.exchange import Exchange


def to_host(value: Any) -> Any:
    exchange = Exchange()
    adopted = exchange.adopt(value)
    with exchange.ordered():
        return _downloaded(adopted)


def _downloaded(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_downloaded, value))
    if isinstance(value, dict):
        return {name: _downloaded(item) for name, item in value.items()}
    return value.numpy() if isinstance(value, DeviceArray) else value
