"""The speed table. Each program is written once over a namespace `xp`, which is rise, PyTorch, JAX or NumPy."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from definition import F32_FLOPS, TENSOR_FLOPS, Argument, Workload, arrays, first_rows
from spellings import is_torch, torch_attention, with_border


def product(xp: Any, a: Any, b: Any) -> Any:
    return a @ b


def gemm(m: int, n: int, k: int, dtype: str = "float16", orders: str = "NN", target: float | None = None) -> Workload:
    rate = TENSOR_FLOPS if dtype in ("float16", "bfloat16") else F32_FLOPS
    a, b = Argument(dtype, (m, k), transposed=orders[0] == "T"), Argument(dtype, (k, n), transposed=orders[1] == "T")
    return Workload(product, [a, b], 2 * m * n * k / rate, target)


def dense_layer(xp: Any, x: Any, weights: Any, bias: Any) -> Any:
    return (x @ weights + bias).clip(0)


def centre_costs(xp: Any, points: Any, centres: Any) -> Any:
    return (centres * centres).sum(axis=1) - 2 * (points @ centres.T)


def nearest_centre(xp: Any, points: Any, centres: Any) -> Any:
    return centre_costs(xp, points, centres).argmin(axis=1)


def min_plus(xp: Any, a: Any, b: Any) -> Any:
    return xp.amin(a[:, :, None] + b[None], axis=1)


def softmax(xp: Any, x: Any) -> Any:
    weights = xp.exp(x - xp.amax(x, axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def layer_norm(xp: Any, x: Any) -> Any:
    centred = x - x.mean(axis=-1, keepdims=True)
    return centred / xp.sqrt((centred * centred).mean(axis=-1, keepdims=True) + 1e-5)


def attention(xp: Any, queries: Any, keys: Any, values: Any) -> Any:
    if is_torch(xp):
        return torch_attention(xp, queries, keys, values)
    return softmax(xp, queries @ keys.swapaxes(-1, -2) / math.sqrt(queries.shape[-1])) @ values


def stencil(xp: Any, image: Any, weights: Sequence[float]) -> Any:
    """A 3 x 3 weighted sum; the weights go row by row."""
    padded, (height, width) = with_border(xp, image), image.shape
    taps = [(weight, *divmod(place, 3)) for place, weight in enumerate(weights) if weight]
    return sum(weight * padded[y : y + height, x : x + width] for weight, y, x in taps)


def smooth(xp: Any, image: Any) -> Any:
    return stencil(xp, image, [weight / 16 for weight in (1, 2, 1, 2, 4, 2, 1, 2, 1)])


def jacobi(xp: Any, grid: Any, steps: int = 1) -> Any:
    for _ in range(steps):
        grid = stencil(xp, grid, [0, 0.2, 0, 0.2, 0.2, 0.2, 0, 0.2, 0])
    return grid


def harris(xp: Any, image: Any) -> Any:
    across = stencil(xp, image, [-1, 0, 1, -2, 0, 2, -1, 0, 1])
    down = stencil(xp, image, [-1, -2, -1, 0, 0, 0, 1, 2, 1])
    xx, yy, xy = smooth(xp, across * across), smooth(xp, down * down), smooth(xp, across * down)
    return xx * yy - xy * xy - 0.04 * (xx + yy) * (xx + yy)


def unsharp(xp: Any, image: Any) -> Any:
    return image + 1.5 * (image - smooth(xp, smooth(xp, image)))


def heat(xp: Any, grid: Any) -> Any:
    padded = with_border(xp, grid)
    first, *others = [
        padded[tuple(side if other == axis else slice(1, -1) for other in range(3))]
        for axis in range(3)
        for side in (slice(None, -2), slice(2, None))
    ]
    return 0.4 * grid + 0.1 * sum(others, first)


def binomial_blur(xp: Any, image: Any) -> Any:
    taps = [math.comb(16, place) / 65536 for place in range(17)]
    height, width = (size - 16 for size in image.shape)
    rows = sum(tap * image[y : y + height] for y, tap in enumerate(taps))
    return sum(tap * rows[:, x : x + width] for x, tap in enumerate(taps))


def gravity(xp: Any, bodies: Any, first: int | None = None) -> Any:
    """Each body's acceleration; a body is x, y, z and mass."""
    x, y, z = (bodies[None, :, axis] - bodies[:first, None, axis] for axis in range(3))
    squared = x * x + y * y + z * z + 0.01
    pull = bodies[None, :, 3] / (squared * xp.sqrt(squared))
    return xp.stack([(pull * gap).sum(axis=1) for gap in (x, y, z)], axis=1)


def kinetic_energy(xp: Any, particles: Any) -> Any:
    u, v, w, mass = (particles[:, field] for field in range(3, 7))
    return (0.5 * mass * (u * u + v * v + w * w)).sum()


IMAGE, ROWS, VECTOR = (8192, 8192), (16384, 4096), (1 << 27,)
f16, f32 = partial(arrays, "float16"), partial(arrays, "float32")

WORKLOADS = {
    "gemm_4096": gemm(4096, 4096, 4096, target=1.0),
    "gemm_8192": gemm(8192, 8192, 8192, "bfloat16", target=1.0),
    "gemm_odd": gemm(4097, 4099, 4101, target=1.0),
    "gemm_bias_relu": Workload(dense_layer, f16((16384, 512), (512, 4096), (4096,)), 2**36 / TENSOR_FLOPS, target=1.1),
    "gemm_skinny": gemm(16, 8192, 8192, target=0.97),
    "gemm_batched": Workload(product, f16((16384, 64, 64)) * 2, 2**33 / TENSOR_FLOPS, target=0.97),
    "gemm_f32": gemm(4096, 4096, 4096, "float32", target=0.9),
    "kmeans_assign": Workload(
        nearest_centre,
        f16((1 << 20, 128), (1024, 128)),
        2**38 / TENSOR_FLOPS,
        target=3.5,
        reference=first_rows(centre_costs, 1 << 16),
        is_argmin=True,
    ),
    "minplus": Workload(
        min_plus, f32((2048, 2048)) * 2, 2**35 / F32_FLOPS, target=4.0, reference=first_rows(min_plus, 64)
    ),
    "nbody": Workload(
        gravity, f32((32768, 4)), 24 * 2**30 / F32_FLOPS, target=1.1, reference=partial(gravity, first=2048)
    ),
    "attention": Workload(
        attention,
        f16((4, 16, 4096, 128)) * 3,
        2**39 / TENSOR_FLOPS,
        target=0.95,
        small={4: 2, 16: 2},
        reference=first_rows(attention, 1, arrays=3),
    ),
    "dot": Workload(lambda xp, a, b: (a * b).sum(), f32(VECTOR, VECTOR), target=0.97),
    "gemv": Workload(product, f32((16384, 16384), (16384,)), target=0.97),
    "column_sum": Workload(lambda xp, a: a.sum(axis=0), f32((1 << 20, 100)), target=1.0),
    "cumsum": Workload(lambda xp, a: a.cumsum(0), f32(VECTOR), target=1.2),
    "softmax": Workload(softmax, f32(ROWS), target=0.97),
    "layernorm": Workload(layer_norm, f32(ROWS), target=0.97),
    "transpose_add": Workload(lambda xp, a, b: a.T + b, f32(IMAGE, IMAGE), target=0.97),
    "jacobi": Workload(jacobi, f32(IMAGE), target=1.0),
    "heat3d": Workload(heat, f32((512, 512, 512)), target=1.05),
    "blur17": Workload(binomial_blur, f32(IMAGE), target=2.6),
    "unsharp": Workload(unsharp, f32(IMAGE), target=6.5),
    "harris": Workload(harris, f32(IMAGE), target=11.0),
    "jacobi_x32": Workload(lambda xp, grid: jacobi(xp, grid, 32), f32(IMAGE), 320 * 2**26 / F32_FLOPS, target=6.0),
    "particles": Workload(kinetic_energy, f32((1 << 24, 16)), target=0.97),
    "particles_tuned": Workload(kinetic_energy, f32((1 << 24, 16)), target=3.0, resident_calls=1000, bytes_moved=2**28),
}
