"""A plan whose code is on a card, and the backend that runs it step by step."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from rise.backend.plan import Buffer, Plan
from rise.ir.types import ScalarType
from rise.runtime.execute import Sizes, concrete_all, execute, span
from rise.runtime.gpu.kernels import Module
from rise.runtime.gpu.pending import Pending, Recorder
from rise.runtime.views import Leaf, Queue, Shape, View

if TYPE_CHECKING:
    from rise.runtime.gpu.card import Card
    from rise.runtime.gpu.streams import Stream


class LoadedPlan:
    def __init__(self, card: Card, plan: Plan, module: Module) -> None:
        self.card, self.plan, self.module = card, plan, module

    def __call__(self, queue: Queue, inputs: Sequence[Leaf], outputs: Sequence[View], sizes: Sizes) -> None:
        slots = [leaf.address if isinstance(leaf, View) else leaf.tobytes() for leaf in (*inputs, *outputs)]
        # Before the context is pushed, since a library may switch devices to allocate. The memory goes back when the
        # last step is on the stream.
        scratch = [queue.reserve(_bytes(buffer, sizes)) for buffer in self.plan.scratch]
        backend = _Immediate(self.module, cast("Stream", queue), slots, [address for _, address in scratch])
        with self.card:
            execute(self.plan, backend, range(len(slots)), sizes)


def _bytes(buffer: Buffer, sizes: Sizes) -> int:
    return span(concrete_all(buffer.shape, sizes), concrete_all(buffer.strides, sizes)) * buffer.scalar.bytes


class _Immediate(Recorder):
    """The backend of one call. `scratch` has the address of each scratch buffer."""

    def __init__(self, module: Module, stream: Stream, slots: list[Any], scratch: Sequence[int]) -> None:
        super().__init__(module)
        self._stream, self._slots, self._scratch = stream, slots, iter(scratch)

    def allocate(self, buffer: Buffer, shape: Shape, strides: Shape) -> int:
        self._slots.append(next(self._scratch))
        return len(self._slots) - 1

    def note(self, step: Pending) -> None:
        if self.in_lap:
            super().note(step)
        else:
            step.ready(self._slots, self._stream.handle)()

    def may_start_early(self) -> bool:
        # Elsewhere the walk is too slow for kernels to overlap.
        return self.in_lap and super().may_start_early()

    def read(self, storage: int, scalar: ScalarType) -> int:
        value = self._slots[storage]
        if isinstance(value, bytes):
            return int(np.frombuffer(value, scalar.dtype)[0])
        return int(self._stream.read(View(self._stream.device, None, value, scalar, (), ())))
