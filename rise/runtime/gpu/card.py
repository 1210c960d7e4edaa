"""One GPU: its primary context, its memory and its modules. As a queue, it is the legacy default stream."""

from __future__ import annotations

import ctypes
import threading
from types import TracebackType
from typing import Any

from rise.backend.plan import Plan
from rise.ir.errors import DeviceError
from rise.runtime.gpu.kernels import Module
from rise.runtime.gpu.libraries import bindings, checked, driver
from rise.runtime.gpu.loaded_plan import LoadedPlan
from rise.runtime.gpu.nvcc import architecture_for, cubin_of
from rise.runtime.gpu.staging import Staging
from rise.runtime.gpu.stopwatch import ColdStopwatch
from rise.runtime.gpu.streams import Borrowed, Stream
from rise.runtime.interop.library import Library
from rise.runtime.views import ALLOCATION_ALIGNMENT, Device

_CARDS: dict[int, Card] = {}
_OPENING = threading.Lock()


def open_card(ordinal: int) -> Card:
    with _OPENING:
        if ordinal not in _CARDS:
            try:
                _CARDS[ordinal] = Card(ordinal)
            except driver.Error as error:
                raise DeviceError(f"GPU {ordinal} cannot be used ({error}); RISE_DEVICE=emulator needs none") from None
            # A card outlives the interpreter: PyCUDA's clean-up fails if another thread, or process, opened it.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(_CARDS[ordinal]))
        return _CARDS[ordinal]


class Card(Device, Stream):
    """`with card:` makes its context current, and turns PyCUDA's errors into rise's.

    The context is never left pushed, since PyCUDA aborts the process when a thread ends so.
    """

    def __init__(self, ordinal: int) -> None:
        driver.init()
        device = driver.Device(ordinal)
        self.card, self.handle, self.staging = self, 0, Staging()
        self.ordinal = ordinal
        self.name = f"cuda:{ordinal}"
        self.model = device.name()
        self.l2_bytes = device.get_attribute(driver.device_attribute.L2_CACHE_SIZE)
        self.target = "sm_{}{}".format(*device.compute_capability())
        self.multiprocessors = device.get_attribute(driver.device_attribute.MULTIPROCESSOR_COUNT)
        self.context = device.retain_primary_context()
        self._modules: dict[tuple[str, str], Module] = {}
        with self:
            self._pool = driver.DeviceMemoryPool()

    def __enter__(self) -> None:
        self.context.push()

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        self.context.pop()
        if isinstance(error, driver.Error):
            raise self.failure(error) from None

    def failure(self, error: BaseException) -> DeviceError:
        return DeviceError(f"{self.name}: {error}")

    def reserve(self, size: int) -> tuple[Any, int]:
        with self:
            block = self.take(size)
        return block, int(block)

    def take(self, size: int) -> Any:
        """A block of the pool, inside the context. One stream uses them all, so a freed one may be reused at once."""
        try:
            return self._pool.allocate(size if size > ALLOCATION_ALIGNMENT else ALLOCATION_ALIGNMENT)
        finally:
            # An empty pool aborts the process if a block comes back outside the context, as garbage does.
            # So it always holds one of a size that nothing asks for.
            if not self._pool.held_blocks:
                self._pool.allocate(1).free()

    def borrowed(self, library: Library) -> Borrowed:
        return Borrowed(self, library)

    def load(self, plan: Plan) -> LoadedPlan:
        return LoadedPlan(self, plan, self.module(plan.source, architecture_for(plan.arch, self.target)))

    def build(self, plan: Plan) -> None:
        cubin_of(plan.source, architecture_for(plan.arch, self.target))

    def stopwatch(self) -> ColdStopwatch:
        return ColdStopwatch(self)

    def module(self, source: str, arch: str) -> Module:
        if (source, arch) not in self._modules:
            cubin = cubin_of(source, arch)
            with self:
                self._modules.setdefault((source, arch), Module(cubin))
        return self._modules[source, arch]

    def order(self, first: int, then: int) -> None:
        """Makes later work on one stream wait for the work that is now on another."""
        cuda = bindings()
        with self:
            event = checked(cuda.cuEventCreate, cuda.CUevent_flags.CU_EVENT_DISABLE_TIMING)
            try:
                checked(cuda.cuEventRecord, event, first)
                checked(cuda.cuStreamWaitEvent, then, event, 0)
            finally:
                cuda.cuEventDestroy(event)

    def wait_for(self, stream: int) -> None:
        with self:
            checked(bindings().cuStreamSynchronize, stream)

    def ordinal_of(self, address: int) -> int:
        """Which GPU, this or another, has that memory."""
        cuda = bindings()
        with self:
            attribute = cuda.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
            return int(checked(cuda.cuPointerGetAttribute, attribute, address))
