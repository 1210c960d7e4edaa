"""A plan whose code is on a card, and the backend that runs it step by step."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from rise.backend.plan import Buffer, Launch, Plan
from rise.ir.types import ScalarType
from rise.runtime.execute import Argument, BufferArgument, MapArgument, Sizes, execute, span
from rise.runtime.gpu.kernels import Module
from rise.runtime.gpu.libraries import bindings, checked, driver
from rise.runtime.gpu.tensor_maps import MAP_BYTES, tensor_map
from rise.runtime.views import Leaf, Shape, View

if TYPE_CHECKING:
    from rise.runtime.gpu.card import Card

Slots: TypeAlias = Sequence[Any]
"""For each buffer of a call, its address, or its bytes if it is passed by value. A storage is an index into this."""


class LoadedPlan:
    def __init__(self, card: Card, plan: Plan, module: Module) -> None:
        self.card, self.plan, self.module = card, plan, module

    def __call__(self, inputs: Sequence[Leaf], outputs: Sequence[View], sizes: Sizes) -> None:
        slots = [leaf.address if isinstance(leaf, View) else leaf.tobytes() for leaf in (*inputs, *outputs)]
        with self.card:
            execute(self.plan, _Immediate(self, slots), range(len(slots)), sizes)


class PendingLaunch:
    """A launch that lacks only the addresses and values of its buffers."""

    def __init__(
        self, module: Module, launch: Launch, blocks: int, arguments: Sequence[Argument[int]], early: bool = False
    ) -> None:
        self._kernel = module.kernel(launch.name, tuple(map(_width, arguments)), launch.threads, launch.shared_bytes)
        self._blocks, self._arguments, self._early = blocks, arguments, early

    def ready(self, slots: Slots, stream: int) -> Callable[[], Any]:
        parameters = [_encode(argument, slots) for argument in self._arguments]
        return self._kernel.ready(self._blocks, parameters, stream, self._early)


class PendingClear:
    """A clearing of `size` bytes that lacks only their address. The host does not wait for it."""

    def __init__(self, storage: int, size: int) -> None:
        self._storage, self._size = storage, size

    def ready(self, slots: Slots, stream: int) -> Callable[[], Any]:
        if not stream:
            return partial(driver.memset_d8, slots[self._storage], 0, self._size)
        cuda = bindings()
        return partial(checked, cuda.cuMemsetD8Async, slots[self._storage], 0, self._size, cuda.CUstream(stream))


def _width(argument: Argument[int]) -> int:
    if isinstance(argument, BufferArgument) and argument.buffer.by_value:
        return argument.buffer.scalar.bytes
    return MAP_BYTES if isinstance(argument, MapArgument) else 8


def _encode(argument: Argument[int], slots: Slots) -> bytes:
    if isinstance(argument, int):
        return argument.to_bytes(8, "little", signed=True)
    value = slots[argument.storage]
    if isinstance(argument, MapArgument):
        layout = argument.shape, argument.strides, argument.box, argument.swizzle
        return tensor_map(value and value + argument.offset, argument.buffer.scalar.bytes, *layout)
    return value if argument.buffer.by_value else value.to_bytes(8, "little")


class _Immediate:
    """The backend of one call. Its scratch memory goes back to the pool when the last step is on the stream."""

    def __init__(self, loaded: LoadedPlan, slots: list[Any]) -> None:
        self._loaded, self._slots = loaded, slots
        self._scratch: list[Any] = []

    def allocate(self, buffer: Buffer, shape: Shape, strides: Shape) -> int:
        self._scratch.append(self._loaded.card.take(span(shape, strides) * buffer.scalar.bytes))
        self._slots.append(int(self._scratch[-1]))
        return len(self._slots) - 1

    def launch(self, launch: Launch, blocks: int, arguments: Sequence[Argument[int]]) -> None:
        PendingLaunch(self._loaded.module, launch, blocks, arguments).ready(self._slots, 0)()

    def transfer(self, source: int, destination: int, scalar: ScalarType, offset: int, count: int) -> None:
        origin, address = self._slots[source], self._slots[destination] + offset * scalar.bytes
        if isinstance(origin, bytes):
            driver.memcpy_htod(address, origin)
        else:
            driver.memcpy_dtod(address, origin, count * scalar.bytes)

    def clear(self, storage: int, size: int) -> None:
        PendingClear(storage, size).ready(self._slots, 0)()

    def read(self, storage: int, scalar: ScalarType) -> int:
        value = self._slots[storage]
        if not isinstance(value, bytes):
            driver.memcpy_dtoh(value := bytearray(scalar.bytes), self._slots[storage])
        return int(np.frombuffer(value, scalar.dtype)[0])
