"""Whether the driver is new enough. Versions are CUDA's, as `nvidia-smi` shows them."""

from __future__ import annotations

import ctypes
import re

from rise.ir.errors import DeviceError
from rise.runtime import device
from rise.runtime.gpu import nvcc


def driver_version() -> tuple[int, int]:
    number = ctypes.c_int()
    device.libcuda().cuDriverGetVersion(ctypes.pointer(number))
    return number.value // 1000, number.value % 1000 // 10


def driver_found() -> str:
    return "this driver supports CUDA {}.{}".format(*driver_version())


def check_tensor_maps() -> None:
    """Only `cuFuncGetParamInfo` can say where a tensor map lies among a kernel's parameters."""
    _require((12, 4), "a kernel that copies by TMA")


def check_nvcc() -> None:
    """A driver loads the code of any nvcc up to its own major version."""
    if release := re.search(r"release ((\d+)\.\d+)", nvcc.version_of(nvcc.find_nvcc())):
        cure = f", or put the nvcc of CUDA {driver_version()[0]} on PATH"
        _require((int(release[2]), 0), f"code from nvcc {release[1]}", cure)


def check_bindings(version: str) -> None:
    cure = f", or run `pip install 'cuda-bindings=={driver_version()[0]}.*'`"
    _require((int(version.partition(".")[0]), 0), f"cuda-bindings {version}", cure)


def _require(needed: tuple[int, int], what: str, other_cure: str = "") -> None:
    if driver_version() < needed:
        raise DeviceError(
            f"{what} needs an NVIDIA driver for CUDA {needed[0]}.{needed[1]} or later, and {driver_found()}; "
            f"update the driver{other_cure}"
        )
