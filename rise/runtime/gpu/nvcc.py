"""From CUDA text to a cubin, through the disk cache."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import warnings
from functools import cache
from pathlib import Path

from rise.ir.errors import DeviceError, ToolchainError
from rise.runtime.cache import cached

OPTIONS = ("-std=c++17", "-w")
_FLAG_VARIABLES = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN")


def architecture_for(arch: str, target: str) -> str:
    """What to compile code written for `arch` for, so that it runs on a card whose architecture is `target`."""
    wanted = re.fullmatch(r"sm_(\d+)(a?)", arch)
    if wanted and wanted[2] and arch == target + "a":
        return arch
    if wanted and not wanted[2] and int(wanted[1]) <= int(target.removeprefix("sm_")):
        return target
    raise DeviceError(f"this kernel is for {arch}, which an {target} GPU cannot run; compile with target={target!r}")


def find_nvcc() -> Path:
    toolkits = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda"]
    found = shutil.which("nvcc") or shutil.which("nvcc", path=os.pathsep.join(f"{t}/bin" for t in toolkits if t))
    if found is None:
        raise ToolchainError("nvcc was not found; install the CUDA toolkit, and put its bin folder on PATH")
    return Path(found)


@cache
def version_of(nvcc: Path) -> str:
    """All that it says of itself. Its file says nothing, as that may be a script that calls the real one."""
    done = subprocess.run([nvcc, "--version"], capture_output=True, text=True)
    if done.returncode:
        raise ToolchainError(f"{nvcc} does not run; install the CUDA toolkit again: {done.stderr.strip()}")
    return done.stdout


def cubin_of(source: str, arch: str) -> bytes:
    nvcc = find_nvcc()
    key = [source, arch, version_of(nvcc), *OPTIONS, *(os.environ.get(name, "") for name in _FLAG_VARIABLES)]
    return cached("cubin", key, lambda: _compile(source, arch, nvcc))


def _compile(source: str, arch: str, nvcc: Path) -> bytes:
    from pycuda.compiler import compile as compile_cuda
    from pycuda.driver import CompileError

    # `-w` leaves ptxas's remarks, which PyCUDA turns into a warning.
    warnings.filterwarnings("ignore", "The CUDA compiler succeeded", module=re.escape(__name__))
    try:
        return compile_cuda(source, str(nvcc), list(OPTIONS), no_extern_c=True, arch=arch, cache_dir=False)
    except CompileError as error:
        raise ToolchainError(f"nvcc could not compile a kernel for {arch}:\n{error.stdout}{error.stderr}") from None
