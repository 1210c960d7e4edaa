"""Compiling the machine and a plan's kernels with g++, and loading them."""

from __future__ import annotations

import _ctypes
import ctypes
import platform
import shutil
import subprocess
import tempfile
import weakref
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path

from rise.backend import prelude
from rise.backend.plan import Launch, Parameter, Plan, Pointer, TensorMap
from rise.ir.errors import DeviceError, ToolchainError
from rise.runtime.cache import cached_file
from rise.runtime.emulator.memory import POISON
from rise.runtime.emulator.tensor_maps import MAP_BYTES, SIGNATURE
from rise.runtime.execute import all_steps

_FOLDER = Path(__file__).parent
_OLDEST_GCC = 11
_INSTALL = f"install g++ {_OLDEST_GCC} or later, for example with `apt install g++`"

_FLAGS = (
    *("-std=c++17", "-shared", "-fPIC", "-pipe", "-fvisibility=hidden", "-fno-plt", "-fno-exceptions", "-fno-rtti"),
    *("-fno-strict-aliasing", "-fwrapv", "-ffp-contract=off", "-fno-math-errno"),
    # Hardening that some distributions turn on, and that does not survive a switch of stacks.
    *("-U_FORTIFY_SOURCE", "-fno-stack-protector", "-fcf-protection=none"),
)
_MACHINE_FLAGS = ("-O1", "-finline-small-functions", f"-DEMU_POISON={POISON}", f"-DEMU_TENSOR_SIGNATURE={SIGNATURE}")
_KERNEL_FLAGS = (
    *("-O1", "-DRISE_EMULATOR", "-fno-asynchronous-unwind-tables", "-fno-threadsafe-statics", "-fmax-errors=3"),
    # The instrumentation calls machine/accesses.h; `-nostdlib` keeps the sanitizers' own libraries out.
    *("-fsanitize=thread,bounds-strict,integer-divide-by-zero", "-fno-sanitize-recover=all", "-nostdlib"),
    *("--param=tsan-instrument-func-entry-exit=0", "--param=tsan-distinguish-volatile=1"),
    # The card's limit on a thread's local memory.
    "-Werror=frame-larger-than=524288",
)


class Kernels:
    """A plan's kernels, loaded. They are unloaded when this is dropped."""

    def __init__(self, path: Path) -> None:
        self._library = _load(path)
        weakref.finalize(self, _ctypes.dlclose, self._library._handle).atexit = False
        self.image = self._address("emu_image_begin"), self._address("emu_image_end")
        """Where their code and constant tables begin and end."""

    def entry(self, name: str) -> int:
        """The address of a function that calls the kernel `name` on an array of pointers to its arguments."""
        return self._address(f"emu_enter_{name}")

    def _address(self, symbol: str) -> int:
        return ctypes.c_size_t.in_dll(self._library, symbol).value


@cache
def machine() -> ctypes.CDLL:
    """The scheduler and the model of the hardware."""
    return _load(_machine_file())


def kernels(plan: Plan) -> Kernels:
    by_value = {buffer.name: buffer.scalar.bytes for buffer in plan.inputs if buffer.by_value}

    def size(parameter: Parameter) -> int:
        if isinstance(parameter, Pointer):
            return by_value.get(parameter.buffer, 8)
        return MAP_BYTES if isinstance(parameter, TensorMap) else 8

    launches = {step.name: step for step in all_steps(plan.steps) if isinstance(step, Launch)}
    entries = "".join(_entry(name, [*map(size, launch.parameters)]) for name, launch in launches.items())
    return _kernels(plan.source, plan.emulated, entries)


def _entry(name: str, sizes: Sequence[int]) -> str:
    arguments = ", ".join(f"emu::Argument<{size}>{{emu_at[{position}]}}" for position, size in enumerate(sizes))
    return (
        f"static EMU_UNCHECKED void emu_call_{name}(void* const* emu_at) {{ {name}({arguments}); }}\n"
        f"EMU_EXPORT emu_enter_{name} = (void*)emu_call_{name};\n"
    )


@lru_cache(maxsize=256)
def _kernels(source: str, emulated: str, entries: str) -> Kernels:
    machine()
    body = prelude.with_host_bodies(source, emulated)
    text = f'#include "kernel.h"\n#line 1 "kernel.cu"\n{body}\n{entries}'

    def build() -> bytes:
        poison_locals = ["-ftrivial-auto-var-init=pattern"] * (_compiler()[1] >= 12)
        return _compile(text, [*_KERNEL_FLAGS, *poison_locals], [str(_machine_file()), "-lgcc"])

    return Kernels(cached_file("emulator", [*_fingerprint(), text], build))


def _machine_file() -> Path:
    # Kernels name the machine by this, and so find the one that is loaded, wherever its file is.
    flags = [*_MACHINE_FLAGS, "-Wl,-soname,librise-machine.so", "-Wl,--no-as-needed"]
    return cached_file("emulator", _fingerprint(), lambda: _compile('#include "launch.cpp"\n', flags, ["-lm"]))


@cache
def _fingerprint() -> tuple[str | bytes, ...]:
    """All that a compiled file depends on, besides its own text."""
    files = [Path(__file__), prelude.FOLDER / "types.cuh", *_FOLDER.glob("include/*"), *_FOLDER.glob("machine/*")]
    host = platform.machine(), *platform.libc_ver(), str(_compiler())
    return *host, *_MACHINE_FLAGS, *(path.read_bytes() for path in sorted(files))


@cache
def _compiler() -> tuple[str, int]:
    """Its path and its major version."""
    path = shutil.which("g++")
    if path is None:
        raise ToolchainError(f"the emulator needs a C++ compiler: {_INSTALL}")
    version = subprocess.run([path, "-dumpfullversion"], capture_output=True, text=True).stdout.partition(".")[0]
    if not version.isdigit() or int(version) < _OLDEST_GCC:
        raise ToolchainError(f"the emulator cannot use {path}: {_INSTALL}")
    return path, int(version)


def _compile(text: str, flags: Sequence[str], libraries: Sequence[str]) -> bytes:
    includes = [f"-I{folder}" for folder in (_FOLDER / "include", _FOLDER / "machine", prelude.FOLDER)]
    with tempfile.TemporaryDirectory(prefix="rise-") as folder:
        output = Path(folder, "output.so")
        command = [_compiler()[0], *_FLAGS, *flags, *includes, "-xc++", "-", "-xnone", *libraries, "-o", str(output)]
        done = subprocess.run(command, input=text.encode(), capture_output=True)
        if done.returncode:
            raise DeviceError(f"g++ could not compile for the emulator:\n{done.stderr.decode(errors='replace')[:4000]}")
        return output.read_bytes()


def _load(path: Path) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(str(path))
    except OSError as error:
        raise DeviceError(f"the emulator could not load what it compiled: {error}") from error
