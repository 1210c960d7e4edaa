"""Many shapes and types for a few programs, to find where the schedules are weakest."""

from __future__ import annotations

from dataclasses import replace

from definition import DTYPES, Workload, arrays
from spellings import per_library
from workloads import gemm, layer_norm, softmax

PRODUCTS = [
    *(f"{size},{size},{size}" for size in (512, 768, 1024, 1536, 2048, 3072, 6144, 16384)),
    *("1000,1000,1000", "1023,1025,1027", "3001,2003,5003"),
    *("512,16384,4096", "16384,512,4096", "16384,16384,512", "512,512,16384", "1024,1024,8192", "8192,1024,512"),
    *("2048,11008,4096,bf16,NT", "4096,4096,4096,f16,TN", "5120,3072,2048,bf16,TT"),
]

# JAX leaves the running sums of u8 in u8, so it does less work on those than the others.
ON_ANY_TYPE = {
    "row_sum": lambda xp, x: x.sum(axis=1),
    "column_sum": lambda xp, x: x.sum(axis=0),
    "row_cumsum": lambda xp, x: x.cumsum(1),
    "column_cumsum": lambda xp, x: x.cumsum(0),
    "transpose": lambda xp, x: x.T.contiguous() if xp.__name__ == "torch" else x.T,
}
# PyTorch is given its own fused kernels, so that it is a fair peer without torch.compile.
ON_FLOATS = {
    "row_argmin": lambda xp, x: x.argmin(axis=1),
    "softmax": per_library(rise=softmax, torch=lambda xp, x: x.softmax(1), jax=softmax),
    "layernorm": per_library(rise=layer_norm, torch=lambda xp, x: xp.layer_norm(x, x.shape[1:]), jax=layer_norm),
}

F32_SHAPES = [(1 << 20, 3), (1 << 20, 32), (1 << 17, 257), (8191, 4099), (256, 100_003), (3, 1 << 20), (100, 100)]
OTHER_SHAPES = [(1 << 18, 100), (8192, 4096)]

# The count of products, and then M, N and K.
BATCHES = {
    "f16": [(65536, 16, 16, 16), (4096, 33, 65, 17), (64, 512, 512, 64), (8, 32, 32, 32)],
    "f32": [(1 << 20, 3, 3, 3), (16384, 32, 32, 32), (1000, 100, 100, 100)],
    "f64": [(65536, 8, 8, 8), (64, 256, 256, 256)],
}


def on_matrix(program: str, scalar: str, shape: tuple[int, int]) -> Workload:
    workload = Workload((ON_ANY_TYPE | ON_FLOATS)[program], arrays(DTYPES[scalar], shape))
    return replace(workload, reference=lambda xp, x: x, is_argmin=True) if program == "row_argmin" else workload


def batched(scalar: str, count: int, m: int, n: int, k: int) -> Workload:
    one = gemm(m, n, k, DTYPES[scalar])
    arguments = arrays(one.dtype, *((count, *shape) for shape in one.shapes))
    return replace(one, arguments=arguments, arithmetic_seconds=count * one.arithmetic_seconds)


def label(program: str, scalar: str, sizes: tuple[int, ...]) -> str:
    return f"{program},{scalar},{'x'.join(map(str, sizes))}"


ARRAYS = {
    label(program, scalar, shape): on_matrix(program, scalar, shape)
    for program in ON_ANY_TYPE | ON_FLOATS
    for scalar in ("f32", "f16", "f64", "u8")
    for shape in (F32_SHAPES if scalar == "f32" else OTHER_SHAPES)
    if scalar != "u8" or program in ON_ANY_TYPE
} | {label("batched", scalar, sizes): batched(scalar, *sizes) for scalar in BATCHES for sizes in BATCHES[scalar]}
