"""A CUDA runtime for exported launchers, whose memory is NumPy's and whose kernels run in the emulator."""

import ctypes
import dataclasses
import re
from ctypes import c_char_p, c_int, c_int64, c_uint32, c_uint64

import numpy as np

from rise.backend.plan import Buffer, Integer, Launch, Pointer
from rise.ir.types import SCALAR_TYPES
from rise.runtime.emulator import backend, memory
from rise.runtime.execute import BufferArgument, MapArgument, all_steps

STREAM = 0x5712EA
HANDLER = ctypes.CFUNCTYPE(c_int, c_char_p, ctypes.POINTER(c_int64), c_int)
_NO_MEMORY, _UNKNOWN = 2, 999


def _items(kind, address, count):
    return tuple((kind * count).from_address(address))


class FakeCuda:
    def __init__(self, plan, exported_text):
        self.text, self.emulator = exported_text, backend._Emulator(plan)
        self.buffers = {buffer.name: buffer for buffer in plan.inputs + plan.outputs + plan.scratch}
        self.launches = {step.name: step for step in all_steps(plan.steps) if isinstance(step, Launch)}
        self.names, self.shared_limits, self.maps = {}, {}, []
        self.allocations, self.scratch, self.downloads = [], set(), []
        self.calls, self.early, self.errors = [], [], []
        self.failing = None
        """Which of the `calls` fails."""
        self.failure = _UNKNOWN
        self.handler = HANDLER(self._handle)

    def keep(self, allocation):
        self.allocations.append(allocation)
        return allocation.address

    def _handle(self, name, values, count):
        self.calls.append(name := name.decode())
        if len(self.calls) - 1 == self.failing and name != "free":
            return _NO_MEMORY if name == "allocate" else self.failure
        try:
            getattr(self, f"_{name}")(*values[:count])
        except Exception as error:
            self.errors.append(error)
            return _UNKNOWN
        return 0

    def _holding(self, address, size=0):
        """The allocation that has these bytes, seen from `address`."""
        (found,) = (a for a in self.allocations if 0 <= address - a.memory.ctypes.data <= a.memory.size - size)
        return dataclasses.replace(found, address=address)

    def _bytes(self, size):
        return memory.allocate(Buffer("bytes", SCALAR_TYPES["u8"], (size,), (1,), 256), (size,), (1,))

    def _register(self, host, name):
        self.names[host] = ctypes.string_at(name).decode()

    def _find(self, result, symbol):
        # nvcc leaves a table's values out of the host's code.
        words = re.search(rf"{self.names[symbol]}\[\] = {{([^}}]*)}}", self.text)[1].split(",")
        table = self._bytes(8 * len(words))
        table.memory.view("u8")[:] = [int(word, 16) for word in words]
        c_uint64.from_address(result).value = self.keep(table)

    def _allocate(self, result, size, stream):
        assert stream == STREAM
        c_uint64.from_address(result).value = address = self.keep(self._bytes(size))
        self.scratch.add(address)

    def _free(self, address, stream):
        assert stream == STREAM
        self.scratch.remove(address)
        self.allocations = [each for each in self.allocations if each.address != address]

    def _fill(self, address, byte, size, stream):
        assert stream == STREAM and self._holding(address, size).writable
        ctypes.memset(address, byte, size)

    def _copy(self, to, source, size, stream):
        assert stream == STREAM and self._holding(to, size).writable and self._holding(source, size)
        ctypes.memmove(to, source, size)

    def _download(self, to, source, size, stream):
        """It arrives only at the wait."""
        assert stream == STREAM and self._holding(source, size)
        self.downloads.append((to, ctypes.string_at(source, size), size))

    def _wait(self, stream):
        assert stream == STREAM
        while self.downloads:
            ctypes.memmove(*self.downloads.pop())

    def _allow_shared(self, kernel, size):
        self.shared_limits[kernel] = size

    def _encode(self, result, width, rank, address, shape, strides, box, swizzle):
        assert result % 64 == 0
        layout = _items(c_uint64, shape, rank), _items(c_uint64, strides, rank - 1), _items(c_uint32, box, rank)
        c_uint64.from_address(result).value = len(self.maps)
        self.maps.append((width, self._holding(address), *layout, swizzle))

    def _launch(self, kernel, blocks, threads, shared_bytes, early, pointers, stream):
        step = self.launches[self.names[kernel][self.names[kernel].rindex("compute_") :]]
        assert stream == STREAM and blocks > 0 and shared_bytes <= self.shared_limits.get(kernel, 48 * 1024)
        assert (threads, shared_bytes) == (step.threads, step.shared_bytes)
        before = [call for call in self.calls[:-1] if call not in ("register", "find", "encode", "allow_shared")]
        assert early == (step.starts_early and before[-1:] in ([], ["launch"]))
        self.early.append(early)
        places = _items(c_uint64, pointers, len(step.parameters))
        self.emulator.launch(step, blocks, list(map(self._argument, step.parameters, places)))

    def _argument(self, parameter, place):
        if isinstance(parameter, Integer):
            return c_int64.from_address(place).value
        buffer = self.buffers[parameter.buffer]
        if buffer.by_value:
            value = np.frombuffer(ctypes.string_at(place, buffer.scalar.bytes), buffer.scalar.dtype).reshape(())
            return BufferArgument(buffer, memory.copy_in(buffer, value, ()))
        if isinstance(parameter, Pointer):
            return BufferArgument(buffer, self._holding(c_uint64.from_address(place).value))
        assert place % 64 == 0
        width, *layout = self.maps[c_uint64.from_address(place).value]
        assert width == buffer.scalar.bytes
        return MapArgument(buffer, *layout)
