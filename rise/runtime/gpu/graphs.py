"""Several launches as one CUDA graph, which costs the host less than a single launch does."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from rise.ir.errors import DeviceError
from rise.runtime.gpu.libraries import beside_captures, bindings, checked

Launches = Sequence[Callable[[], Any]]

# Building a graph takes as long as dozens of launches, so it waits until they have been repeated this often.
_REPEATS = 8


class Repeated:
    """The launches that `ready(stream)` gives, on the legacy default stream. The card's context must be current."""

    def __init__(self, ready: Callable[[int], Launches]) -> None:
        self._ready, self._launches, self._calls = ready, ready(0), 0

    def __call__(self) -> None:
        self._calls += 1
        if self._calls == _REPEATS:
            # A graph only saves time. With no memory for one, or a driver too old, the launches stay as they are.
            with suppress(DeviceError), beside_captures():
                cuda, graph = bindings(), _captured(self._ready)
                weakref.finalize(self, _destroy, graph).atexit = False
                self._launches = [partial(checked, cuda.cuGraphLaunch, graph, cuda.CUstream(0))]
        for launch in self._launches:
            launch()


def _destroy(graph: Any) -> None:
    """The collector calls it at any moment, even in a forked child, where the driver refuses everything."""
    with suppress(DeviceError), beside_captures():
        bindings().cuGraphExecDestroy(graph)


def _captured(ready: Callable[[int], Launches]) -> Any:
    cuda = bindings()
    stream = checked(cuda.cuStreamCreate, cuda.CUstream_flags.CU_STREAM_NON_BLOCKING)
    try:
        launches = ready(int(stream))
        checked(cuda.cuStreamBeginCapture, stream, cuda.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)
        try:
            for launch in launches:
                launch()
        finally:
            graph = checked(cuda.cuStreamEndCapture, stream)
        try:
            return checked(cuda.cuGraphInstantiate, graph, 0)
        finally:
            cuda.cuGraphDestroy(graph)
    finally:
        cuda.cuStreamDestroy(stream)
