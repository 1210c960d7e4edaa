"""A plan whose code is on a card, and the backend that runs it step by step."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from rise.backend.plan import Buffer, Plan
from rise.ir.types import ScalarType
from rise.runtime.execute import Sizes, execute, span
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
        with self.card:
            execute(self.plan, _Immediate(self.module, cast("Stream", queue), slots), range(len(slots)), sizes)


class _Immediate(Recorder):
    """The backend of one call. Its scratch memory goes back when the last step is on the stream."""

    def __init__(self, module: Module, stream: Stream, slots: list[Any]) -> None:
        super().__init__(module)
        self._stream, self._slots = stream, slots
        self._scratch: list[Any] = []

    def allocate(self, buffer: Buffer, shape: Shape, strides: Shape) -> int:
        owner, address = self._stream.reserve(span(shape, strides) * buffer.scalar.bytes)
        self._scratch.append(owner)
        self._slots.append(address)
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
