"""The emulator as a backend for the walk over a plan."""

from __future__ import annotations

import ctypes
import struct
import threading
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from rise.backend.plan import LARGEST_CLUSTER, Buffer, Launch, Plan
from rise.ir.errors import DeviceError, ShapeError
from rise.ir.sizes import Symbol
from rise.ir.types import ScalarType
from rise.runtime.emulator import build, counters, memory, tensor_maps
from rise.runtime.emulator.memory import Allocation, Array
from rise.runtime.execute import MAP_BYTES, Argument, MapArgument, concrete_all, execute
from rise.runtime.forks import hold_across_forks

_MOST_THREADS, _MOST_SHARED_BYTES = 1024, 227 * 1024
# What `shared_memory()` may lose in aligning.
_SHARED_SLACK = 1024

# The machine keeps one launch's state.
_MACHINE_LOCK = threading.Lock()
hold_across_forks(_MACHINE_LOCK)


class _Region(ctypes.Structure):
    """`Region` of machine/state.h."""

    _fields_ = (
        ("begin", ctypes.c_uint64),
        ("bytes", ctypes.c_uint64),
        ("name", ctypes.c_char_p),
        ("writable", ctypes.c_bool),
    )


class _Launch(ctypes.Structure):
    """`Launch` of machine/state.h."""

    _fields_ = (
        ("kernel", ctypes.c_void_p),
        ("arguments", ctypes.POINTER(ctypes.c_void_p)),
        ("regions", ctypes.POINTER(_Region)),
        *((name, ctypes.c_uint32) for name in ("region_count", "blocks", "threads", "cluster", "shared_bytes")),
        ("synchronises", ctypes.c_bool),
        ("counts", ctypes.c_void_p),
    )


def run(plan: Plan, inputs: Sequence[Array], sizes: Mapping[Symbol, int]) -> list[Array]:
    """Runs `plan` on one array for each of its inputs, and returns a dense array for each of its outputs."""
    given = []
    for buffer, values in zip(plan.inputs, map(np.asarray, inputs), strict=True):
        if values.shape != (shape := concrete_all(buffer.shape, sizes)):
            raise ShapeError(f"{buffer.name} has shape {values.shape}, but the plan needs {shape}")
        given.append(memory.copy_in(buffer, values, concrete_all(buffer.strides, sizes)))
    outputs = [
        memory.allocate(buffer, concrete_all(buffer.shape, sizes), concrete_all(buffer.strides, sizes))
        for buffer in plan.outputs
    ]
    execute(plan, _Emulator(plan), given + outputs, sizes)
    return [output.array for output in outputs]


class _Emulator:
    def __init__(self, plan: Plan) -> None:
        self.kernels = build.kernels(plan)

    def allocate(self, buffer: Buffer, shape: tuple[int, ...], strides: tuple[int, ...]) -> Allocation:
        return memory.allocate(buffer, shape, strides)

    def launch(self, launch: Launch, blocks: int, arguments: Sequence[Argument[Allocation]]) -> None:
        _check_limits(launch, blocks)
        # Tensor maps need the most room and the most alignment.
        slot = MAP_BYTES
        values = ctypes.create_string_buffer(slot * (len(arguments) + 1))
        first = -(-ctypes.addressof(values) // slot) * slot
        packed = b"".join(_encode(argument).ljust(slot, b"\0") for argument in arguments)
        ctypes.memmove(first, packed, len(packed))
        regions = self._regions(arguments)
        description = _Launch(
            kernel=self.kernels.entry(launch.name),
            arguments=(ctypes.c_void_p * len(arguments))(*range(first, first + len(packed), slot)),
            regions=(_Region * len(regions))(*regions),
            region_count=len(regions),
            blocks=blocks,
            threads=launch.threads,
            cluster=launch.cluster,
            shared_bytes=max(launch.shared_bytes - _SHARED_SLACK, 0),
            synchronises=launch.synchronises or launch.cluster > 1,
            counts=counters.address(),
        )
        with _MACHINE_LOCK:
            fault = build.machine().launch(ctypes.byref(description))
        if fault:
            raise DeviceError(f"in kernel {launch.name}, {fault.decode(errors='replace')}")

    def _regions(self, arguments: Sequence[Argument[Allocation]]) -> list[_Region]:
        """The memory that a launch may touch: the largest first, as each access searches it, and constants last."""
        regions = [
            _Region(each.storage.memory.ctypes.data, each.storage.memory.size, name, each.storage.writable)
            for each in arguments
            if not isinstance(each, int) and not each.buffer.by_value
            for name in [f"buffer {each.buffer.name}".encode(errors="replace")]
        ]
        begin, end = self.kernels.image
        return [*sorted(regions, key=lambda region: -region.bytes), _Region(begin, end - begin, b"the constants")]

    def transfer(
        self, source: Allocation, destination: Allocation, scalar: ScalarType, offset: int, count: int
    ) -> None:
        start, size = offset * scalar.bytes, count * scalar.bytes
        if size > source.memory.size or not 0 <= start <= destination.memory.size - size or not destination.writable:
            raise DeviceError(f"a transfer of {count} elements to offset {offset} is out of bounds")
        destination.memory[start : start + size] = source.memory[:size]

    def clear(self, storage: Allocation, size: int) -> None:
        storage.memory[:size] = 0

    def repeat(self, lap: Callable[[], None], times: int) -> None:
        for _ in range(times):
            lap()

    def read(self, storage: Allocation, scalar: ScalarType) -> int:
        return int(storage.array.item())


def _encode(argument: Argument[Allocation]) -> bytes:
    if isinstance(argument, int):
        return struct.pack("q", argument)
    if isinstance(argument, MapArgument):
        return tensor_maps.encode(argument)
    return argument.storage.memory.tobytes() if argument.buffer.by_value else struct.pack("P", argument.storage.address)


def _check_limits(launch: Launch, blocks: int) -> None:
    for what, value, least, most in (
        ("threads in a block", launch.threads, 1, _MOST_THREADS),
        ("blocks in a cluster", launch.cluster, 1, LARGEST_CLUSTER),
        ("bytes of shared memory", launch.shared_bytes, 0, _MOST_SHARED_BYTES),
    ):
        if not least <= value <= most:
            raise DeviceError(f"kernel {launch.name} asks for {value} {what}; the range is {least} to {most}")
    if blocks % launch.cluster:
        raise DeviceError(f"kernel {launch.name} has {blocks} blocks, which do not fill clusters of {launch.cluster}")
