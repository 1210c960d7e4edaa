"""Global memory: buffers on the host, laid out as awkwardly as their plan allows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from rise.backend.plan import Buffer
from rise.ir.types import Memory
from rise.runtime.execute import span

Array: TypeAlias = "np.ndarray[Any, Any]"

POISON = 0x7FFB
"""Each 16 bits of memory that has not been written: a NaN in every float type, and far too large as an index."""

# Keeps an access that just misses one buffer from landing in another.
_MARGIN_BYTES = 4096


@dataclass(frozen=True)
class Allocation:
    array: Array
    """The buffer's elements, with its strides."""
    memory: Array
    """All the bytes that kernels may touch."""
    address: int
    """Of the element at index 0."""
    writable: bool


def allocate(buffer: Buffer, shape: tuple[int, ...], strides: tuple[int, ...]) -> Allocation:
    """Poisoned memory for an output or a scratch buffer."""
    return _place(buffer, shape, strides, 0, span(shape, strides), writable=True)


def copy_in(buffer: Buffer, values: Array, strides: tuple[int, ...]) -> Allocation:
    """An input. Its memory reaches from its lowest element to its highest, and any gaps are poisoned."""
    if buffer.group_stride != 0 and values.size:
        return _copy_in_groups(buffer, values, strides)
    reaches = [(extent - 1) * stride for extent, stride in zip(values.shape, strides, strict=True)]
    before, count = (-sum(min(reach, 0) for reach in reaches), 1 + sum(map(abs, reaches))) if values.size else (0, 0)
    allocation = _place(buffer, values.shape, strides, before, count, writable=False)
    distinct = (*(slice(None) if stride else slice(1) for stride in strides), ...)
    allocation.array[distinct] = values[distinct]
    return allocation


def _copy_in_groups(buffer: Buffer, values: Array, strides: tuple[int, ...]) -> Allocation:
    """No NumPy array has such strides, so the allocation's `array` is only its first element."""
    step: Any = Memory("global", strides, group_stride=buffer.group_stride).step
    offsets = np.asarray(sum(np.ix_(*(step(axis, np.arange(extent)) for axis, extent in enumerate(values.shape)))))
    before = -int(offsets.min())
    allocation = _place(buffer, (), (), before, before + int(offsets.max()) + 1, writable=False)
    allocation.memory.view(buffer.scalar.dtype)[offsets + before] = values
    return allocation


def _place(
    buffer: Buffer, shape: tuple[int, ...], strides: tuple[int, ...], before: int, count: int, *, writable: bool
) -> Allocation:
    """Room for `count` elements, `before` of them below index 0, whose address is an odd multiple of the alignment."""
    width, alignment = buffer.scalar.bytes, max(buffer.alignment, buffer.scalar.bytes)
    raw = np.full((count * width + 1) // 2 + _MARGIN_BYTES + alignment, POISON, np.uint16).view(np.uint8)
    base = raw.ctypes.data
    origin = _MARGIN_BYTES + before * width
    origin += (alignment - base - origin) % (2 * alignment)
    array: Array = np.ndarray(shape, buffer.scalar.dtype, raw.data, origin, [stride * width for stride in strides])
    return Allocation(array, raw[origin - before * width :][: count * width], base + origin, writable)
