"""One GPU: its primary context, its memory and its modules. As a queue, it is the legacy default stream."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable, Hashable
from functools import cached_property, lru_cache
from types import TracebackType
from typing import Any, TypeVar

from rise.backend.plan import Launch, Plan, TensorMap
from rise.ir.errors import DeviceError
from rise.runtime.execute import all_steps
from rise.runtime.gpu import versions
from rise.runtime.gpu.kernels import Module
from rise.runtime.gpu.libraries import bindings, checked, driver
from rise.runtime.gpu.loaded_plan import LoadedPlan
from rise.runtime.gpu.nvcc import architecture_for, cubin_of
from rise.runtime.gpu.pool import Pool
from rise.runtime.gpu.staging import Staging
from rise.runtime.gpu.stopwatch import ColdStopwatch
from rise.runtime.gpu.streams import Borrowed, Stream, is_capturing
from rise.runtime.gpu.tensor_maps import tensor_map
from rise.runtime.interop.library import Library
from rise.runtime.views import Device, View

Made = TypeVar("Made")

NO_MEMORY = (MemoryError, RuntimeError, driver.MemoryError)
"""What the driver or a library may raise when the card is full."""

_IDLE_SHARE = 4
"""The pool may keep one part in this many of a card's memory."""

_MADE: dict[Hashable, Any] = {}
_MAKING = threading.RLock()


def card_at(ordinal: int) -> Card:
    return _once(ordinal, Card, lambda: Card(ordinal))


def _once(ordinal: int, kind: Hashable, make: Callable[[], Made]) -> Made:
    with _MAKING:
        if (ordinal, kind) not in _MADE:
            try:
                _MADE[ordinal, kind] = made = make()
            except driver.Error as error:
                raise DeviceError(f"GPU {ordinal} cannot be used ({error}); RISE_DEVICE=emulator needs none") from None
            # It outlives the interpreter: PyCUDA's clean-up fails if another thread, or process, made it.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(made))
        return _MADE[ordinal, kind]  # type: ignore[no-any-return]


class Card(Device, Stream):
    """`with card:` makes its context current, and turns PyCUDA's errors into rise's.

    The context is opened when it is first needed, which is never for a card that is only described or planned for.
    It is never left pushed, since PyCUDA aborts the process when a thread ends so.
    """

    def __init__(self, ordinal: int) -> None:
        driver.init()
        self._device = device = driver.Device(ordinal)
        self.card, self.handle, self.staging = self, 0, Staging()
        self.ordinal: int = ordinal
        self.name = f"cuda:{ordinal}"
        self.model = device.name()
        self.l2_bytes = device.get_attribute(driver.device_attribute.L2_CACHE_SIZE)
        self.target = "sm_{}{}".format(*device.compute_capability())
        self.multiprocessors = device.get_attribute(driver.device_attribute.MULTIPROCESSOR_COUNT)
        self.tensor_map = lru_cache(maxsize=4096)(tensor_map)
        self._modules: dict[tuple[str, str], Module] = {}

    @cached_property
    def context(self) -> Any:
        return _once(self.ordinal, "context", self._device.retain_primary_context)

    @cached_property
    def pool(self) -> Pool:
        return _once(self.ordinal, Pool, lambda: Pool(self, self._device.total_memory() // _IDLE_SHARE))

    def __enter__(self) -> None:
        push = self.context.push
        try:
            push()
        except driver.Error as error:
            raise self.failure(error) from None
        except BaseException:  # a Ctrl-C, which Python raises when the push is done
            self.context.pop()
            raise

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        self.context.pop()
        if isinstance(error, driver.Error):
            raise self.failure(error) from None

    def failure(self, error: BaseException) -> DeviceError:
        return DeviceError(f"{self.name}: {error}")

    def reserve(self, size: int) -> tuple[Any, int]:
        with self:
            block = self.pool.take(size)
        return block, int(block)

    def release_memory(self) -> bool:
        """Whether its pool had any to give the driver."""
        return "pool" in vars(self) and self.pool.release()

    def with_room(self, allocate: Callable[[], Made]) -> Made:
        """For what takes memory from outside the pool. If it fails, it gets the pool's idle memory and one more try."""
        try:
            return allocate()
        except NO_MEMORY:
            if not self.release_memory():
                raise
        return allocate()

    def lend(self, view: View, stream: int | None) -> Any:
        if not stream or not view.addresses:
            return view.owner
        with self:
            if not is_capturing(stream):  # a capture cannot wait for work outside it
                self.order(first=0, then=stream)
            cuda = bindings()
            whole = cuda.CUpointer_attribute.CU_POINTER_ATTRIBUTE_RANGE_SIZE
            size = int(checked(cuda.cuPointerGetAttribute, whole, view.address))
        return self.pool.lend(view.owner, size)

    def borrowed(self, library: Library) -> Borrowed:
        return Borrowed(self, library)

    def load(self, plan: Plan) -> LoadedPlan:
        arch, launches = architecture_for(plan.arch, self.target), all_steps(plan.steps)
        if any(isinstance(p, TensorMap) for step in launches if isinstance(step, Launch) for p in step.parameters):
            versions.check_tensor_maps()
        return LoadedPlan(self, plan, self.module(plan.source, arch))

    def build(self, plan: Plan) -> None:
        cubin_of(plan.source, architecture_for(plan.arch, self.target))

    def stopwatch(self) -> ColdStopwatch:
        return ColdStopwatch(self)

    def module(self, source: str, arch: str) -> Module:
        if (source, arch) not in self._modules:
            versions.check_nvcc()
            cubin = cubin_of(source, arch)
            with self:
                self._modules.setdefault((source, arch), Module(self, cubin))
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

    def wait_for_all(self) -> None:
        with self:
            self.context.synchronize()
