"""PyCUDA, and cuda-bindings for what PyCUDA lacks: graphs, parameter offsets and other libraries' streams."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from rise.ir.errors import DeviceError, ToolchainError
from rise.runtime.gpu import versions

_ADVICE = (
    "run `pip install 'rise-cuda[cuda]'` with the CUDA toolkit's nvcc on PATH, "
    "or set RISE_DEVICE=emulator to run without the GPU"
)

try:
    import pycuda.driver as driver
except ImportError as error:
    if "undefined symbol: cu" in str(error):
        raise ToolchainError(
            f"PyCUDA was built for a later CUDA than the driver ({error}), and {versions.driver_found()}; "
            "update the driver to the toolkit's version, or build PyCUDA again with the driver's"
        ) from error
    raise ToolchainError(f"PyCUDA cannot be imported ({error}); {_ADVICE}") from error

__all__ = ["beside_captures", "bindings", "checked", "context_of", "driver", "ordinal_of"]


@cache
def bindings() -> Any:
    try:
        from cuda.bindings import driver as module
    except ImportError as error:
        raise ToolchainError(f"cuda-bindings cannot be imported ({error}); {_ADVICE}") from error
    return module


def checked(function: Any, *args: Any) -> Any:
    """Calls a function of cuda-bindings, and returns its first result."""
    try:
        returned = function(*args)
    except RuntimeError as error:  # the driver lacks it
        versions.check_bindings(sys.modules["cuda.bindings"].__version__)
        raise DeviceError(f"{error}, and {versions.driver_found()}; update the NVIDIA driver") from None
    if returned[0]:
        raise DeviceError(f"{function.__name__} failed: {returned[0].name}")
    return returned[1] if len(returned) > 1 else None


@contextmanager
def beside_captures() -> Iterator[None]:
    """For calls that put nothing on a stream. While a library captures a graph, the driver may refuse them."""
    cuda = bindings()
    before = checked(cuda.cuThreadExchangeStreamCaptureMode, cuda.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)
    try:
        yield
    finally:
        cuda.cuThreadExchangeStreamCaptureMode(before)


def ordinal_of(address: int) -> int:
    """Which GPU has this memory; for an empty array's 0, the thread's current GPU. It needs and opens no context."""
    cuda = bindings()
    if not address:
        has_no_context, device = cuda.cuCtxGetDevice()
        return 0 if has_no_context else int(device)
    attribute = cuda.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    return int(checked(cuda.cuPointerGetAttribute, attribute, address))


def context_of(address: int) -> int:
    """The handle of the context that allocated this memory."""
    cuda = bindings()
    return int(checked(cuda.cuPointerGetAttribute, cuda.CUpointer_attribute.CU_POINTER_ATTRIBUTE_CONTEXT, address))
