"""`rise doctor`: what is installed, what is missing, and how to fix it."""

from __future__ import annotations

import argparse
import importlib
import platform
import re
import sys
from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import requires, version
from typing import Any, NamedTuple

import numpy as np

import rise
from rise.api.compiler import choose_target
from rise.runtime import cache, device, fits
from rise.runtime.gpu import nvcc, versions


class _Check(NamedTuple):
    name: str
    describe: Callable[[], str]
    """Raises an error that says how to fix what is wrong."""
    purpose: str | None = None
    """What it serves, if programs run without it."""


def add_commands(commands: Any) -> None:
    commands.add_parser("doctor", help="check the installation, and say how to fix it").set_defaults(run=_doctor)


def _doctor(_: argparse.Namespace) -> None:
    print(f"rise {version('rise-cuda')}, on Python {platform.python_version()} at {sys.executable}\n")
    problems = 0
    for check in _checks():
        try:
            verdict, text = "ok", check.describe()
        except Exception as error:  # a broken library may raise anything
            verdict, text = ("absent", f"for {check.purpose}: {error}") if check.purpose else ("PROBLEM", str(error))
            problems += not check.purpose
        print(f"{verdict:8}{check.name:15}{text}", flush=True)
    if problems:
        sys.exit("\nrise: fix each PROBLEM above, from the top")
    print("\nrise is ready.")


def _checks() -> Iterator[_Check]:
    on_gpu = device.device_kind() == "cuda"
    for_gpu = None if on_gpu else "a GPU"
    for requirement in requires("rise-cuda") or ():
        if ";" not in requirement:
            name = re.split(r"[^\w-]", requirement)[0]
            yield _Check(name, partial(_library, name, name.replace("-", "_")))
    yield _Check("NVIDIA driver", _driver, for_gpu)
    yield _Check("nvcc", partial(_nvcc, on_gpu), None if on_gpu else "a GPU, and to build exported kernels")
    yield _Check("PyCUDA", partial(_library, "pycuda", "pycuda.driver"), for_gpu)
    yield _Check("cuda-bindings", partial(_bindings, on_gpu), for_gpu)
    if on_gpu:
        yield _Check("GPUs", _gpus)
    yield _Check("g++", _gcc, "the emulator" if on_gpu else None)
    yield _Check("matplotlib", partial(_library, "matplotlib", "matplotlib"), "plots")
    yield _Check("scikit-learn", partial(_library, "scikit-learn", "sklearn"), "`rise fit`")
    yield _Check("cache", _cache)
    yield _Check("cost model", _cost_model)
    yield _Check("a kernel", _kernel)
    yield _Check("tensor cores", _product)


def _library(distribution: str, module: str) -> str:
    try:
        importlib.import_module(module)
    except ImportError as error:
        if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
            raise rise.ToolchainError(f"run `pip install {distribution}`") from None
        raise rise.ToolchainError(f"it is installed, but cannot be imported ({error})") from None
    return version(distribution)


def _driver() -> str:
    if not device.has_driver():
        raise rise.DeviceError("install NVIDIA's driver, which has libcuda.so.1; RISE_DEVICE=emulator needs none")
    versions.check_tensor_maps()
    return "for CUDA {}.{}".format(*versions.driver_version())


def _nvcc(on_gpu: bool) -> str:
    path = nvcc.find_nvcc()
    if on_gpu and device.has_driver():
        versions.check_nvcc()
    return " ".join([*re.findall(r"V(\d[\d.]+)", nvcc.version_of(path)), "at", str(path)])


def _bindings(on_gpu: bool) -> str:
    found = _library("cuda-bindings", "cuda.bindings.driver")
    if on_gpu and device.has_driver():
        versions.check_bindings(found)
    return found


def _gpus() -> str:
    return "; ".join(f"{card.name} is {card.model}, {card.target}" for card in device.gpus())


def _gcc() -> str:
    from rise.runtime.emulator.build import compiler

    path, numbers = compiler()
    return f"{'.'.join(map(str, numbers))} at {path}"


def _cache() -> str:
    try:
        cache.check()
    except OSError as error:
        raise rise.DeviceError(
            f"every process compiles afresh ({error}); set RISE_CACHE_DIR to a folder of your own"
        ) from None
    return str(cache.folder())


def _cost_model() -> str:
    target = choose_target(None)
    kind = "fitted" if target.correction else f"analytic, as there is no fit in {fits.data_folder()}"
    return f"for {target.name}, {kind}"


def _kernel() -> str:
    x = np.arange(100)
    # Exploring passes the cache by, and so tries the search too.
    (kernel,) = rise.program(lambda x: (x * x).sum()).explore(x, limit=1)
    if kernel(x) != x @ x:
        raise rise.DeviceError("a sum of squares came out wrong")
    return f"was derived, and ran correctly on the {device.current_device().model}"


def _product() -> str:
    # Small integers, so that every sum is exact.
    a, b = np.random.default_rng(0).integers(-4, 5, (2, 256, 256)).astype(np.float16)
    kernel = rise.program(lambda a, b: a.astype(np.float32) @ b.astype(np.float32)).compile(a, b)
    instruction = re.search(r"wgmma|mma\.sync", kernel.source)
    if instruction is None:
        raise rise.DeviceError(f"a product of halves did not reach them:\n{kernel.explain()}")
    if wrong := np.count_nonzero(kernel(a, b) != a.astype(np.float32) @ b.astype(np.float32)):
        raise rise.DeviceError(f"{wrong} of the {a.size} elements of a product by {instruction[0]} differ from NumPy's")
    return f"a product by {instruction[0]} matches NumPy on the {device.current_device().model}"
