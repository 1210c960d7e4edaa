"""An exported kernel, built by nvcc and called through ctypes: on the GPU if there is one, else on a fake runtime."""

import ctypes
import os
import subprocess
from pathlib import Path

import numpy as np
from fake_cuda import STREAM, FakeCuda

import rise
from rise.ir.types import TupleType
from rise.ir.values import assemble, bind_sizes, leaves_of
from rise.runtime.device import device_kind
from rise.runtime.emulator import memory
from rise.runtime.execute import concrete_all

OK, BAD_ARGUMENT, BAD_SIZE, BAD_INDEX, NO_MEMORY, CUDA_ERROR = range(6)
ON_GPU = device_kind() == "cuda"


def build(*command, folder):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr


def compiled(kernel, source):
    """The object file, by the command that the exported file's first line gives."""
    kernel.export(source)
    command = source.read_text().splitlines()[0].partition(": ")[2].split()
    build(*command, "-Xcompiler=-fPIC,-Wall,-Wextra,-Wno-psabi", source.name, folder=source.parent)
    return source.with_suffix(".o")


class Exported:
    def __init__(self, kernel, source, *, fake=not ON_GPU):
        self.plan, library, folder = kernel.plan, source.with_suffix(".so"), source.parent
        self.object = compiled(kernel, source)
        self.fake = FakeCuda(self.plan, source.read_text()) if fake else None
        if fake:
            runtime = folder / f"fake_{library.name}"
            options = "-shared", "-cudart=none", "-cudadevrt=none"
            build("nvcc", *options, "-Xcompiler=-fPIC", _FAKE_SOURCE, "-o", runtime, folder=folder)
            ctypes.c_void_p.in_dll(ctypes.CDLL(runtime), "handler").value = _address(self.fake.handler)
            build("g++", "-shared", "-Wl,-z,lazy", self.object, runtime, "-o", library, folder=folder)
        else:
            build("nvcc", "-shared", self.object, "-o", library, folder=folder)
        self._library = _load_lazily(library)
        self._function = self._library[f"rise_{source.stem}"]
        self._error = self._library[f"rise_{source.stem}_error"]
        self._error.restype = ctypes.c_char_p

    @property
    def error(self):
        return self._error().decode()

    def __call__(self, *args, tamper=lambda values: None):
        """The status and the result. `tamper` may change the list of the launcher's arguments."""
        plan = self.plan
        leaves = leaves_of(args, TupleType(plan.argument_types[: len(args)]))
        inputs = plan.inputs[: len(leaves)]
        sizes = bind_sizes([buffer.shape for buffer in inputs], [leaf.shape for leaf in leaves])
        values, readers = [ctypes.c_int64(size) for size in sizes.values()], []
        for buffer, leaf in zip(inputs, leaves, strict=True):
            if buffer.by_value:
                values.append(np.ctypeslib.as_ctypes(leaf.view("u2" if leaf.itemsize == 2 else leaf.dtype).copy()))
            else:
                readers.append(self._place(memory.copy_in(buffer, leaf, concrete_all(buffer.strides, sizes)), values))
        for buffer in plan.outputs:
            layout = concrete_all(buffer.shape, sizes), concrete_all(buffer.strides, sizes)
            readers.append(self._place(memory.allocate(buffer, *layout), values))
        tamper(values)
        if self.fake:
            self.fake.calls.clear()
        status = self._function(*values, ctypes.c_void_p(STREAM if self.fake else 0))
        assert not self.fake or not (self.fake.errors or self.fake.scratch), self.fake.errors
        return status, assemble(plan.result_type, [read() for read in readers[-len(plan.outputs) :]])

    def _place(self, allocation, values):
        """Appends the array's address to `values`, and gives a function that reads the array."""
        if self.fake:
            values.append(ctypes.c_void_p(self.fake.keep(allocation)))
            return lambda: allocation.array
        origin = allocation.address - allocation.memory.ctypes.data
        padding = -origin % 256
        resident = rise.to_device(np.concatenate([np.zeros(padding, np.uint8), allocation.memory]))
        values.append(ctypes.c_void_p(resident.__cuda_array_interface__["data"][0] + padding + origin))

        def read():
            allocation.memory[:] = resident.numpy()[padding:]
            return allocation.array

        return read


_FAKE_SOURCE = Path(__file__).with_name("fake_cuda.cpp")


def _address(function):
    return ctypes.cast(function, ctypes.c_void_p).value


def _load_lazily(path):
    """The fake lacks what only `<<<>>>` would call, and ctypes by itself binds every name at once."""
    dlopen = ctypes.CDLL(None).dlopen
    dlopen.restype = ctypes.c_void_p
    handle = dlopen(os.fsencode(path), os.RTLD_LAZY)
    assert handle
    return ctypes.CDLL(str(path), handle=handle)
