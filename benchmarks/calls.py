"""What a warm call costs the host, and whether calls leak. With no GPU, the driver is one that does nothing."""

import gc
import importlib.util
import itertools
import sys
import timeit
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any
from unittest.mock import MagicMock

import numpy as np

import rise
from rise.runtime import device

ELEMENTS, CALLS = 1024, 100_000


def install_null_driver() -> None:
    """What a call uses of it are built-in functions that return at once. A block's address is its size."""
    driver = MagicMock(Error=type("Error", (Exception,), {}))
    card = driver.Device.return_value
    card.name.return_value, card.total_memory.return_value = "null", 1 << 36
    card.compute_capability.return_value, card.get_attribute.return_value = (8, 0), 108
    card.retain_primary_context.return_value = SimpleNamespace(push=int, pop=int)
    driver.DeviceMemoryPool.return_value = SimpleNamespace(allocate=abs, held_blocks=1, managed_bytes=0, active_bytes=0)
    function = SimpleNamespace(_launch_kernel="".format, get_attribute=lambda _: 1 << 16)
    driver.module_from_buffer.return_value.get_function.return_value = function
    sys.modules.update({"pycuda": SimpleNamespace(driver=driver), "pycuda.driver": driver})
    device.has_driver = lambda: True
    importlib.import_module("rise.runtime.gpu.versions").check_nvcc = lambda: None
    importlib.import_module("rise.runtime.gpu.card").cubin_of = lambda source, arch: b""


def posing_as_cuda(torch: Any) -> None:
    """CPU tensors stand in. Reading their attributes costs the same."""
    torch.Tensor.is_cpu, torch.Tensor.is_cuda = False, True
    torch.Tensor.get_device = torch.Tensor.is_complex  # 0, by as quick a function
    torch._C._cuda_getCurrentRawStream = abs
    torch._C._dynamo.guards._empty_strided_cuda = torch._C._dynamo.guards._empty_strided_cpu


def resident_megabytes() -> float:
    gc.collect()
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * 4096 / 2**20


def report(name: str, call: Callable[[], Any]) -> None:
    timeit.timeit(call, number=1000)
    before = resident_megabytes()
    fastest = min(timeit.repeat(call, number=CALLS // 200, repeat=200)) * 200 / CALLS
    print(f"{name:60}{fastest * 1e6:6.2f} µs, {resident_megabytes() - before:+.1f} MB in {CALLS} calls", flush=True)


def ways_to_call(x: Any, y: Any, out: Any) -> dict[str, Callable[[], Any]]:
    """The first call of each computes `2 * x + y`."""
    axpy, numbers = rise.program(lambda a, x, y: a * x + y), map(float, itertools.count(2))
    return {
        "new result": lambda: axpy(2.0, x, y),
        "with out=": lambda: axpy(2.0, x, y, out=out),
        "with out= and a new a": lambda: axpy(next(numbers), x, y, out=out),
    }


def time_calls(library: str, x: Any, y: Any, out: Any) -> None:
    for way, call in ways_to_call(x, y, out).items():
        report(f"a * x + y on {library}, {way}", call)


def main() -> None:
    if is_null := not device.has_driver():
        print("With a null driver: the launch, the context and the pool cost nothing here.")
        install_null_driver()
    time_calls("DeviceArrays", *rise.to_device(np.ones((3, ELEMENTS), np.float32)))
    if importlib.util.find_spec("torch"):
        import torch

        if is_null:
            posing_as_cuda(torch)
        time_calls("tensors", *torch.ones(3, ELEMENTS, device="cpu" if is_null else "cuda"))


if __name__ == "__main__":
    main()
