"""Plans around hand-written kernels."""

import shutil
import subprocess

import numpy as np
import pytest

from rise.backend import prelude
from rise.backend.plan import Buffer, Clear, Launch, Plan, Pointer
from rise.ir.types import TupleType, array_of, dense_strides, type_of_dtype
from rise.runtime import emulator
from rise.runtime.executable import Executable

needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")


def nvcc(text, folder, *flags):
    (folder / "test.cu").write_text(prelude.definitions(text) + text)
    command = ["nvcc", "-std=c++17", *flags, "test.cu", "-o", "output"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return (folder / "output").read_bytes()


def dense_buffer(name, array, **options):
    return Buffer(name, type_of_dtype(array.dtype), array.shape, dense_strides(array.shape), **options)


def plan_of(text, inputs, outputs, steps, *, scratch=(), arch="sm_90a", **options):
    def types(buffers):
        return tuple(array_of(buffer.shape, buffer.scalar) for buffer in buffers)

    source = prelude.definitions(text) + text
    result = TupleType(types(outputs))
    return Plan(source, arch, types(inputs), tuple(inputs), result, tuple(outputs), scratch, tuple(steps), **options)


def kernel_plan(body, inputs, outputs, *, before="", maps=None, blocks=1, threads=32, shared=0, cluster=1, **options):
    """One kernel whose parameters are named after `inputs`, `outputs` (arrays like the results) and `maps`.

    Arrays in `cleared` describe more parameters: scratch that starts as zeros.
    """
    maps, groups = maps or {}, (inputs, outputs, options.pop("cleared", {}))
    reads, writes, scratch = ([dense_buffer(*item) for item in arrays.items()] for arrays in groups)
    declared = [f"const {buffer.scalar}* {buffer.name}" for buffer in reads]
    declared += [f"{buffer.scalar}* {buffer.name}" for buffer in writes + scratch]
    declared += [f"const __grid_constant__ TensorMap {name}" for name in maps]
    clustered = f"__cluster_dims__({cluster}, 1, 1) " * (cluster > 1)
    text = f"""{before}
extern "C" __global__ void {clustered}kernel({", ".join(declared)}) {{
  [[maybe_unused]] const int t = threadIdx.x;
  {body}
}}
"""
    parameters = (*(Pointer(buffer.name) for buffer in reads + writes + scratch), *maps.values())
    launch = Launch("kernel", blocks, threads, shared and shared + 1024, parameters, cluster, options.pop("sync", True))
    steps = [*(Clear(buffer.name) for buffer in scratch), launch]
    return plan_of(text, reads, writes, steps, scratch=tuple(scratch), **options)


def emulate(body, inputs, outputs, **options):
    results = emulator.run(kernel_plan(body, inputs, outputs, **options), list(inputs.values()), {})
    return results[0] if len(results) == 1 else results


def on_device(body, inputs, outputs, **options):
    """On the GPU if there is one, so that the same text checks the model against the card."""
    results = Executable(kernel_plan(body, inputs, outputs, **{"arch": "sm_80"} | options))(tuple(inputs.values()))
    return results[0] if len(results) == 1 else results


def whole_numbers(shape, dtype, seed=0):
    """Small enough that products and their sums are exact."""
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(dtype)


def swizzle(data, width):
    """The shared memory that holds these bytes: chunk c of each 128 bytes moves by the number of that line."""
    chunks = np.ascontiguousarray(data).view(np.uint8).reshape(-1, 16)
    at = np.arange(len(chunks))
    return chunks[at ^ (at // 8 % (max(width, 16) // 16))].ravel()


WGMMA_BODY = """
template <class T, int N, bool A_TRANSPOSED, bool B_TRANSPOSED>
DEVICE void wgmma(f32* d, u64 a, u64 b, bool accumulate) {
  const auto position = [](int t, int i) {
    return emu::Position{16 * (t / 32) + t % 32 / 4 + 8 * (i / 2 % 2), 8 * (i / 4) + 2 * (t % 4) + i % 2};
  };
  emu::contract<T, f32>(128, 64, N, 16, emu::in_shared<T>(a, A_TRANSPOSED), emu::in_shared<T>(b, B_TRANSPOSED),
                           emu::in_registers<f32>(d, N / 2, position), accumulate, true,
                           [](T x, T y) -> f32 { return to_f32(x) * to_f32(y); });
}
"""
