"""Stand-ins for a call's arguments, so that no trial touches the user's data."""

from __future__ import annotations

import dataclasses
import math
from collections import defaultdict
from typing import Any

import numpy as np

from rise.ir.sizes import typical
from rise.ir.types import SCALAR_TYPES, leaf_types, scalar_of, shape_of
from rise.ir.values import NDArray, leaves_of, type_of
from rise.lang.outlines import map_leaves
from rise.lang.specs import Array
from rise.runtime.arrays import DeviceArray, uploaded
from rise.runtime.describe import describe
from rise.runtime.exchange import Exchange
from rise.runtime.views import ALLOCATION_ALIGNMENT, Device, View

_LARGEST_INTEGER = 7
# Random data repeats after this many elements: a prime, so that rows differ.
_PERIOD = 1_000_003


def scratch_arguments(args: tuple[Any, ...], device: Device | None = None) -> tuple[Any, ...]:
    """Copies on the device that lie as the arguments do, with random data for each `Array`. Numbers stay numbers.

    Host arrays go to `device`, or else where the others are.
    """
    exchange, generator = Exchange(), np.random.default_rng(0)
    adopted = exchange.adopt(args)
    device = device or exchange.device
    # An integer may be an index into any axis.
    extents = [typical(size) for leaf in leaf_types(describe(adopted).type) for size in shape_of(leaf)]
    integers = min([_LARGEST_INTEGER + 1, *(extent for extent in extents if extent > 1)])

    def stand_in(value: Any) -> Any:
        if isinstance(value, DeviceArray):
            return _clone(value)
        if isinstance(value, Array):
            return uploaded(_random(value, generator, integers), device)
        return uploaded(value, device) if np.ndim(value) else value

    with exchange.ordered():
        return map_leaves(stand_in, adopted)


def _random(wanted: Array, generator: np.random.Generator, integers: int) -> NDArray:
    array = np.empty(tuple(map(typical, wanted.shape)), wanted.dtype.newbyteorder("="))
    type_ = type_of(array)
    for leaf, scalar in zip(leaves_of(array, type_), map(scalar_of, leaf_types(type_)), strict=True):
        count, end = min(math.prod(leaf.shape), _PERIOD), 2 if scalar.kind == "b" else integers
        values = generator.standard_normal(count) if scalar.kind == "f" else generator.integers(end, size=count)
        leaf[...] = np.resize(values.astype(scalar.dtype), leaf.shape)
    return array


def _clone(array: DeviceArray) -> DeviceArray:
    """Whole blocks of memory are copied, so that strides, alignment and interleaved fields stay as they are."""
    blocks: dict[int, list[View]] = defaultdict(list)
    for view in array.views:
        if view.addresses:
            blocks[id(view.owner)].append(view)
    clones: dict[View, View] = {}
    for views in blocks.values():
        device, byte = views[0].device, SCALAR_TYPES["u8"]
        first = min(view.addresses.start for view in views)
        size, skipped = max(view.addresses.stop for view in views) - first, first % ALLOCATION_ALIGNMENT
        copy = device.allocate(byte, (skipped + size,)).rearranged(skipped, (size,), (1,))
        device.copy(View(device, views[0].owner, first, byte, (size,), (1,)), copy)
        for view in views:
            clones[view] = dataclasses.replace(view, owner=copy.owner, address=view.address - first + copy.address)
    return DeviceArray(array.element, array.shape, [clones.get(view, view) for view in array.views])
