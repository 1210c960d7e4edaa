"""The benchmark programs. Each is written once over a namespace `xp`, which is rise, PyTorch, JAX or NumPy."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

# An H100: the measured rates of a copy and of cuBLAS on halves, and the data sheet's rate in f32.
BYTES_PER_SECOND = 3.0e12
TENSOR_FLOPS = 800e12
F32_FLOPS = 67e12

DTYPES = {"u8": "uint8", "f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64"}


@dataclass(frozen=True)
class Workload:
    function: Callable[..., Any]
    """Takes `xp`, and then the arrays."""
    dtype: str
    shapes: Sequence[tuple[int, ...]]
    arithmetic_seconds: float = 0.0
    orders: str = ""
    """`T` for each array that is stored transposed, `N` for the others."""
    reference: Callable[..., Any] | None = None
    """The result in float64, if `function` cannot give it; or its leading rows, where all of them would not fit."""
    is_argmin: bool = False
    """Then `reference` gives the costs that it chooses among, since rounding may decide near ties."""
    allows_tf32: bool = False
    tolerance: float | None = None
    """The error allowed, if it is not the one that goes with `dtype`."""
    kernels: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    """Variants to time too, each compiled from the arrays. One called `rise` stands in for `function` over rise."""
    resident_calls: int = 0
    """If not 0, rise takes the first array in the layout that `tune_layout` finds best for so many calls."""
    share_moved: float = 1.0
    """The share of the arrays' bytes that must be read or written."""

    def floor_ms(self, bytes_moved: int) -> float:
        return 1e3 * max(self.share_moved * bytes_moved / BYTES_PER_SECOND, self.arithmetic_seconds)


def product(xp: Any, a: Any, b: Any) -> Any:
    return a @ b


def gemm(m: int, n: int, k: int, dtype: str = "float16", orders: str = "NN") -> Workload:
    rate = TENSOR_FLOPS if dtype in ("float16", "bfloat16") else F32_FLOPS
    return Workload(product, dtype, [(m, k), (k, n)], 2 * m * n * k / rate, orders)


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
    if xp.__name__ == "torch" and queries.element_size() == 2:
        with xp.nn.attention.sdpa_kernel(xp.nn.attention.SDPBackend.CUDNN_ATTENTION):
            return xp.nn.functional.scaled_dot_product_attention(queries, keys, values)
    return softmax(xp, queries @ keys.swapaxes(-1, -2) / math.sqrt(queries.shape[-1])) @ values


def with_border(xp: Any, x: Any, width: int = 1) -> Any:
    """`width` more elements on every side, equal to the nearest one."""
    if xp.__name__ == "torch":
        return xp.nn.functional.pad(x[None], [width] * (2 * x.ndim), mode="replicate")[0]
    return xp.pad(x, width, mode="edge")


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


def first_rows(function: Callable[..., Any], rows: int, arrays: int = 1) -> Callable[..., Any]:
    """`function` on the leading rows of its first `arrays` arrays."""
    return lambda xp, *given: function(xp, *(array[:rows] for array in given[:arrays]), *given[arrays:])


IMAGE, ROWS, VECTOR = (8192, 8192), (16384, 4096), (1 << 27,)

WORKLOADS = {
    "gemm_4096": gemm(4096, 4096, 4096),
    "gemm_8192": gemm(8192, 8192, 8192, "bfloat16"),
    "gemm_odd": gemm(4097, 4099, 4101),
    "gemm_bias_relu": Workload(dense_layer, "float16", [(16384, 512), (512, 4096), (4096,)], 2**36 / TENSOR_FLOPS),
    "gemm_skinny": gemm(16, 8192, 8192),
    "gemm_batched": Workload(product, "float16", [(16384, 64, 64)] * 2, 2**33 / TENSOR_FLOPS),
    "gemm_f32": gemm(4096, 4096, 4096, "float32"),
    "kmeans_assign": Workload(
        nearest_centre,
        "float16",
        [(1 << 20, 128), (1024, 128)],
        2**38 / TENSOR_FLOPS,
        reference=first_rows(centre_costs, 1 << 16),
        is_argmin=True,
    ),
    "minplus": Workload(min_plus, "float32", [(2048, 2048)] * 2, 2**35 / F32_FLOPS, reference=first_rows(min_plus, 64)),
    "nbody": Workload(gravity, "float32", [(32768, 4)], 24 * 2**30 / F32_FLOPS, reference=partial(gravity, first=2048)),
    "attention": Workload(
        attention,
        "float16",
        [(4, 16, 4096, 128)] * 3,
        2**39 / TENSOR_FLOPS,
        reference=first_rows(attention, 1, arrays=3),
    ),
    "dot": Workload(lambda xp, a, b: (a * b).sum(), "float32", [VECTOR, VECTOR]),
    "gemv": Workload(product, "float32", [(16384, 16384), (16384,)]),
    "column_sum": Workload(lambda xp, a: a.sum(axis=0), "float32", [(1 << 20, 100)]),
    "cumsum": Workload(lambda xp, a: a.cumsum(0), "float32", [VECTOR]),
    "softmax": Workload(softmax, "float32", [ROWS]),
    "layernorm": Workload(layer_norm, "float32", [ROWS]),
    "transpose_add": Workload(lambda xp, a, b: a.T + b, "float32", [IMAGE, IMAGE]),
    "jacobi": Workload(jacobi, "float32", [IMAGE]),
    "heat3d": Workload(heat, "float32", [(512, 512, 512)]),
    "blur17": Workload(binomial_blur, "float32", [IMAGE]),
    "unsharp": Workload(unsharp, "float32", [IMAGE]),
    "harris": Workload(harris, "float32", [IMAGE]),
    "jacobi_x32": Workload(lambda xp, grid: jacobi(xp, grid, 32), "float32", [IMAGE], 320 * 2**26 / F32_FLOPS),
    "particles": Workload(kinetic_energy, "float32", [(1 << 24, 16)]),
    "particles_tuned": Workload(kinetic_energy, "float32", [(1 << 24, 16)], resident_calls=1000, share_moved=4 / 16),
}
