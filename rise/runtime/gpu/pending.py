"""Steps that lack only the addresses and values of their buffers. The card's context must be current."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any, TypeAlias

from rise.backend.plan import Launch
from rise.ir.types import ScalarType
from rise.runtime.execute import MAP_BYTES, Argument, BufferArgument, MapArgument
from rise.runtime.gpu.graphs import Launches, Repeated
from rise.runtime.gpu.kernels import Module
from rise.runtime.gpu.libraries import bindings, checked, driver

Slots: TypeAlias = Sequence[Any]
"""For each buffer of a call, its address, or its bytes if it is passed by value. A storage is an index into this."""


class PendingLaunch:
    def __init__(
        self, module: Module, launch: Launch, blocks: int, arguments: Sequence[Argument[int]], early: bool
    ) -> None:
        self._kernel = module.kernel(launch.name, tuple(map(_width, arguments)), launch.threads, launch.shared_bytes)
        self._encoders = [_encoder(argument, module.card.tensor_map) for argument in arguments]
        self._blocks, self._early = blocks, early

    def ready(self, slots: Slots, stream: int) -> Callable[[], Any]:
        parameters = [encode(slots) for encode in self._encoders]
        return self._kernel.ready(self._blocks, parameters, stream, self._early)


@dataclass(frozen=True)
class PendingClear:
    storage: int
    size: int

    def ready(self, slots: Slots, stream: int) -> Callable[[], Any]:
        return _fill(slots[self.storage], b"\0", self.size, stream)


@dataclass(frozen=True)
class PendingTransfer:
    """`offset` and `size` count bytes."""

    source: int
    destination: int
    offset: int
    size: int

    def ready(self, slots: Slots, stream: int) -> Callable[[], Any]:
        origin, address = slots[self.source], slots[self.destination] + self.offset
        if isinstance(origin, bytes):
            # A copy from the host may wait for the stream, and a graph of it would read the host's memory much later.
            words = [_fill(address + at, origin[at : at + 4], 1, stream) for at in range(0, self.size, 4)]
            return partial(_run, words, 1)
        if not stream:
            return partial(driver.memcpy_dtod, address, origin, self.size)
        cuda = bindings()
        return partial(checked, cuda.cuMemcpyDtoDAsync, address, origin, self.size, cuda.CUstream(stream))


@dataclass(frozen=True)
class PendingLoop:
    lap: Sequence[Pending]
    times: int

    def ready(self, slots: Slots, stream: int) -> Callable[[], Any]:
        return partial(_run, ready_all(self.lap, slots, stream), self.times)


Pending: TypeAlias = PendingLaunch | PendingClear | PendingTransfer | PendingLoop


def ready_all(steps: Sequence[Pending], slots: Slots, stream: int) -> Launches:
    """The steps. Launches that follow one another become a graph if they are run often.

    A graph may outlive its memory, and be used again when other memory has the same addresses. That is safe only for
    kernels, to which an address is a number: the driver ties a copy or a fill to the allocation that it found there.
    """
    # Another library may be capturing its own stream, and a graph cannot be launched into that.
    if stream:
        return _each_ready(steps, slots, stream)
    launches: list[Callable[[], Any]] = []
    for are_kernels, group in groupby(steps, lambda step: isinstance(step, PendingLaunch)):
        run = list(group)
        ready = partial(_each_ready, run, slots)
        launches += [Repeated(ready)] if are_kernels and len(run) > 1 else ready(0)
    return launches


def _each_ready(steps: Sequence[Pending], slots: Slots, stream: int) -> Launches:
    return [step.ready(slots, stream) for step in steps]


class Recorder:
    """What the backends on a card share: each step of a walk becomes a pending one, and goes to `note`."""

    def __init__(self, module: Module) -> None:
        self.steps: list[Pending] = []
        self.in_lap = False
        self._module = module

    def note(self, step: Pending) -> None:
        self.steps.append(step)

    def may_start_early(self) -> bool:
        """A kernel that starts early waits only for kernels, and more than one step can come before a lap."""
        return isinstance(self.steps[-1], PendingLaunch) if self.steps else not self.in_lap

    def launch(self, launch: Launch, blocks: int, arguments: Sequence[Argument[int]]) -> None:
        early = launch.starts_early and self.may_start_early()
        self.note(PendingLaunch(self._module, launch, blocks, arguments, early))

    def transfer(self, source: int, destination: int, scalar: ScalarType, offset: int, count: int) -> None:
        self.note(PendingTransfer(source, destination, offset * scalar.bytes, count * scalar.bytes))

    def clear(self, storage: int, size: int) -> None:
        self.note(PendingClear(storage, size))

    def repeat(self, lap: Callable[[], None], times: int) -> None:
        before, self.steps, self.in_lap = self.steps, [], True
        lap()
        steps, self.steps, self.in_lap = self.steps, before, False
        if steps:
            self.note(PendingLoop(steps, times))


def _run(launches: Launches, times: int) -> None:
    for _ in range(times):
        for launch in launches:
            launch()


def _fill(address: int, word: bytes, count: int, stream: int) -> Callable[[], Any]:
    """Writes `count` copies of a word of 1, 2 or 4 bytes. The host does not wait for it."""
    bits, value = 8 * len(word), int.from_bytes(word, "little")
    if not stream:
        return partial(getattr(driver, f"memset_d{bits}"), address, value, count)
    cuda = bindings()
    return partial(checked, getattr(cuda, f"cuMemsetD{bits}Async"), address, value, count, cuda.CUstream(stream))


def _width(argument: Argument[int]) -> int:
    if isinstance(argument, BufferArgument) and argument.buffer.by_value:
        return argument.buffer.scalar.bytes
    return MAP_BYTES if isinstance(argument, MapArgument) else 8


def _encoder(argument: Argument[int], tensor_map: Callable[..., bytes]) -> Callable[[Slots], bytes]:
    if isinstance(argument, int):
        constant = argument.to_bytes(8, "little", signed=True)
        return lambda _: constant
    slot = argument.storage
    if isinstance(argument, MapArgument):
        layout = argument.buffer.scalar.bytes, argument.shape, argument.strides, argument.box, argument.swizzle
        offset = argument.offset
        return lambda slots: tensor_map(slots[slot] and slots[slot] + offset, *layout)
    return itemgetter(slot) if argument.buffer.by_value else lambda slots: slots[slot].to_bytes(8, "little")
