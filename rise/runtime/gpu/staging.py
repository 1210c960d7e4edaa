"""Copies between pageable memory and the card through two pinned buffers: the host fills one while the other moves."""

from __future__ import annotations

import ctypes
import threading
from concurrent import futures
from functools import cache, cached_property

import numpy as np

from rise.ir.values import NDArray
from rise.runtime.gpu.libraries import bindings, checked

STAGED_BYTES = 4 << 20
"""Below this, the driver's own staging does as well."""

_BUFFER_BYTES = 16 << 20
# One thread copies far more slowly than the bus does.
_THREADS, _PIECE_BYTES = 4, 2 << 20


class _Buffer:
    def __init__(self) -> None:
        cuda = bindings()
        self.address = int(checked(cuda.cuMemHostAlloc, _BUFFER_BYTES, 0))
        self.bytes = np.ctypeslib.as_array((ctypes.c_uint8 * _BUFFER_BYTES).from_address(self.address))
        self._moved = checked(cuda.cuEventCreate, cuda.CUevent_flags.CU_EVENT_DISABLE_TIMING)

    def mark(self, stream: int) -> None:
        checked(bindings().cuEventRecord, self._moved, stream)

    def wait(self) -> None:
        """For the copy before the last `mark`."""
        checked(bindings().cuEventSynchronize, self._moved)


class Staging:
    """The host's arrays are bytes, and may be reused when a method returns. The card's context must be current."""

    def __init__(self) -> None:
        self._lock = threading.Lock()

    @cached_property
    def _buffers(self) -> tuple[_Buffer, _Buffer]:
        return _Buffer(), _Buffer()

    def upload(self, source: NDArray, address: int, stream: int) -> None:
        with self._lock:
            for buffer, start, size in self._parts(source):
                buffer.wait()
                _copy(source[start : start + size], buffer.bytes[:size])
                checked(bindings().cuMemcpyHtoDAsync, address + start, buffer.address, size, stream)
                buffer.mark(stream)

    def download(self, address: int, destination: NDArray, stream: int) -> None:
        def fetch(buffer: _Buffer, start: int, size: int) -> None:
            buffer.wait()  # an upload on another stream may still be reading it
            checked(bindings().cuMemcpyDtoHAsync, buffer.address, address + start, size, stream)
            buffer.mark(stream)

        with self._lock:
            parts = self._parts(destination)
            fetch(*parts[0])
            for number, (buffer, start, size) in enumerate(parts, 1):
                if number < len(parts):
                    fetch(*parts[number])
                buffer.wait()
                _copy(buffer.bytes[:size], destination[start : start + size])

    def _parts(self, data: NDArray) -> list[tuple[_Buffer, int, int]]:
        starts = enumerate(range(0, data.size, _BUFFER_BYTES))
        return [(self._buffers[n % 2], start, min(_BUFFER_BYTES, data.size - start)) for n, start in starts]


@cache
def _threads() -> futures.Executor:
    return futures.ThreadPoolExecutor(_THREADS)


def _copy(source: NDArray, destination: NDArray) -> None:
    # Once the main thread has ended, as in `atexit`, a pool can be neither used nor imported.
    if source.size <= _PIECE_BYTES or not threading.main_thread().is_alive():
        destination[:] = source
    else:
        pieces = -(-source.size // _PIECE_BYTES)
        list(_threads().map(np.copyto, np.array_split(destination, pieces), np.array_split(source, pieces)))
