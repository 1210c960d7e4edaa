"""The emulator as a device: its memory is NumPy's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from rise.ir.errors import DeviceError
from rise.ir.values import NDArray
from rise.runtime.views import ALLOCATION_ALIGNMENT, Device, Leaf, Queue, Runner, Stopwatch, View, padded

if TYPE_CHECKING:
    from rise.backend.plan import Plan
    from rise.runtime.execute import Sizes


class EmulatedDevice(Device):
    name = model = "emulator"
    target = "sm_90"
    multiprocessors = None

    def reserve(self, size: int) -> tuple[Any, int]:
        try:
            owner = np.empty(size + ALLOCATION_ALIGNMENT, np.uint8)
        except MemoryError:
            raise DeviceError(f"{self.name}: out of memory for {size} bytes") from None
        return owner, padded(owner.ctypes.data)

    def write(self, destination: View, source: NDArray) -> None:
        _as_numpy(destination)[...] = source

    def read(self, source: View) -> NDArray:
        return _as_numpy(source).copy()

    def copy_strided(self, source: View, destination: View) -> None:
        self.write(destination, _as_numpy(source))

    def load(self, plan: Plan) -> Runner:
        from rise.runtime import emulator

        def run(_: Queue, inputs: Sequence[Leaf], outputs: Sequence[View], sizes: Sizes) -> None:
            arrays = [self._values(leaf) if isinstance(leaf, View) else leaf for leaf in inputs]
            for output, result in zip(outputs, emulator.run(plan, arrays, sizes), strict=True):
                self.write(output, result)

        return run

    def _values(self, view: View) -> NDArray:
        return self.download(view) if view.group_stride else _as_numpy(view)

    def build(self, plan: Plan) -> None:
        from rise.runtime.emulator import build

        build.kernels(plan)

    def stopwatch(self) -> Stopwatch:
        raise DeviceError(
            "cannot measure without a GPU, since the emulator's times mean nothing; "
            "a program's `explore` ranks its kernels by predicted time, and needs none"
        )


def _as_numpy(view: View) -> NDArray:
    strides = [stride * view.scalar.bytes for stride in view.strides]
    return np.ndarray(view.shape, view.scalar.dtype, view.owner, view.address - view.owner.ctypes.data, strides)


EMULATOR = EmulatedDevice()
