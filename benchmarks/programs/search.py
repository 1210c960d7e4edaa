"""Programs that need algebra, or a good choice of what to store."""

from __future__ import annotations

from typing import Any

import numpy as np
from definition import TENSOR_FLOPS, Argument, Goal, Workload, table_of
from numpy.lib.stride_tricks import sliding_window_view
from spellings import cast, f32, is_jax, is_torch, peer_convolution, with_border
from workloads import stencil

import rise
from programs import SUSTAINED_FLOPS, bf16s, f16s, f32s
from programs.fused import silu

SEARCH: dict[str, Workload] = {}
workload = table_of(SEARCH)

SQUARE, SIDE, SMALL_SQUARE = (16384, 16384), (16384,), {16384: 300}
LONG, SMALL_LONG = f32s((1 << 27,)), {1 << 27: 70001}


def is_peer(xp: Any) -> bool:
    return is_torch(xp) or is_jax(xp)


@workload(f32s(SQUARE, SQUARE, SIDE), goal=Goal(launches=4), small=SMALL_SQUARE, fastmath=True)
def chain(xp: Any, a: Any, b: Any, v: Any) -> Any:
    return a @ b @ v


@workload([Argument("int32", (1 << 24,), below=100)] * 2, goal=Goal(launches=3), small={1 << 24: 1001})
def sum_of_outer_product(xp: Any, x: Any, y: Any) -> Any:
    if is_peer(xp):  # as it is written, they would take 2^48 steps
        return x * y.sum(dtype=xp.int32)
    return (x[:, None] * y).sum(1, dtype="int32")


def squared_gaps(xp: Any, x: Any, y: Any) -> Any:
    """Between each row of `x` and each of `y`."""
    return xp.cdist(x, y) ** 2 if is_torch(xp) else ((x[:, None] - y) ** 2).sum(2)


@workload(
    f16s((65536, 256), (1024, 256)),
    2**35 / TENSOR_FLOPS,
    goal=Goal(launches=3, within=2, tensor_cores=True),
    small={65536: 200, 256: 64, 1024: 130},
    fastmath=True,
)
def squared_distances(xp: Any, points: Any, centres: Any) -> Any:
    return squared_gaps(xp, f32(xp, points), f32(xp, centres))


def accelerations(xp: Any, pulled: Any, bodies: Any) -> Any:
    gaps = bodies[None, :, :3] - pulled[:, None, :3]
    squared = (gaps * gaps).sum(2) + 0.01
    return (gaps * (bodies[:, 3] / (squared * xp.sqrt(squared)))[..., None]).sum(1)


@workload(
    f32s((32768, 4)),
    24 * 2**30 / SUSTAINED_FLOPS,
    goal=Goal(launches=2),
    small={32768: 300},
    reference=lambda xp, bodies: accelerations(xp, bodies[:2048], bodies),
    fastmath=True,
)
def gravity(xp: Any, bodies: Any) -> Any:
    """A body is x, y, z and mass."""
    return accelerations(xp, bodies, bodies)


@workload(f32s((1 << 26,)), goal=Goal(within=2), small={1 << 26: 5000})
def moving_average(xp: Any, x: Any) -> Any:
    if is_torch(xp):
        return xp.nn.functional.avg_pool1d(x[None], 1000, stride=1)[0]
    if is_jax(xp):
        from jax import lax

        return lax.reduce_window(x, 0.0, lax.add, (1000,), (1,), "VALID") / 1000
    return sliding_window_view(x, 1000).mean(-1)


@workload(
    f16s((4096, 4096), (31, 31)),
    2 * 4096**2 * 31 * 64 / TENSOR_FLOPS,
    goal=Goal(launches=2, within=2, tensor_cores=True),
    small={4096: 150, 31: 31},
    reference=lambda xp, image, weights: large_filter(xp, image[:200], weights),
)
def large_filter(xp: Any, image: Any, weights: Any) -> Any:
    if is_peer(xp):
        return peer_convolution(xp, image[None, :, :, None], weights[None, :, :, None], border=0)[0, :, :, 0]
    return (sliding_window_view(image, weights.shape) * weights).sum((2, 3))


def patches(images: Any, side: int) -> Any:
    """The square round each pixel, with zeros past the border. The axes are image, y, x, channel, and the square's."""
    border = (side // 2, side // 2)
    return sliding_window_view(np.pad(images, ((0, 0), border, border, (0, 0))), (side, side), (1, 2))


def convolve(xp: Any, images: Any, filters: Any, stride: int = 1) -> Any:
    side = filters.shape[1]
    if is_peer(xp):
        return peer_convolution(xp, images, filters, side // 2, stride)
    return xp.einsum("bhwcij,oijc->bhwo", patches(images, side)[:, ::stride, ::stride], filters)


@workload(
    bf16s((128, 224, 224, 3), (64, 7, 7, 3)),
    2 * 128 * 112**2 * 64 * 147 / TENSOR_FLOPS,
    goal=Goal(launches=3, within=2.5, tensor_cores=True),
    small={128: 1, 224: 32, 64: 64},
)
def first_layer(xp: Any, images: Any, filters: Any) -> Any:
    """That of a ResNet, which has only three channels."""
    return convolve(xp, images, filters, stride=2)


@workload(
    bf16s((128, 56, 56, 96), (7, 7, 96)),
    2 * 128 * 56**2 * 96 * 49 / SUSTAINED_FLOPS,
    goal=Goal(within=2.5),
    small={128: 1, 56: 13, 96: 24},
    reference=lambda xp, images, filters: depthwise(xp, images[:4], filters),
)
def depthwise(xp: Any, images: Any, filters: Any) -> Any:
    if is_peer(xp):
        return peer_convolution(xp, images, xp.moveaxis(filters, 2, 0)[..., None], border=3, groups=images.shape[3])
    return xp.einsum("bhwcij,ijc->bhwc", patches(images, 7), filters)


@workload(
    bf16s((16, 64, 64, 320), (320, 3, 3, 320)),
    2 * 16 * 4096 * 320**2 * 9 / TENSOR_FLOPS,
    goal=Goal(launches=4, within=2, tensor_cores=True),
    small={16: 1, 64: 9, 320: 64},
)
def norm_then_convolve(xp: Any, images: Any, filters: Any) -> Any:
    """Group normalisation, an activation and a convolution, as in a diffusion model."""
    groups = f32(xp, images).reshape(len(images), -1, 32, images.shape[-1] // 32)
    centred = groups - groups.mean((1, 3), keepdims=True)
    spread = xp.var(groups, (1, 3), keepdims=True, correction=0) + 1e-5
    normalised = centred * (xp.rsqrt(spread) if xp is rise else spread**-0.5)
    return convolve(xp, cast(xp, silu(xp, normalised), "bfloat16").reshape(images.shape), filters)


@workload(f32s(SQUARE, SIDE, SIDE), goal=Goal(launches=2), small=SMALL_SQUARE)
def both_ways(xp: Any, a: Any, right: Any, left: Any) -> Any:
    return a @ right, left @ a


@workload(LONG, goal=Goal(launches=2), small=SMALL_LONG)
def variance(xp: Any, x: Any) -> Any:
    return xp.var(x, correction=0)


@workload(LONG, goal=Goal(launches=2, within=2), small=SMALL_LONG)
def drawdown(xp: Any, returns: Any) -> Any:
    """The greatest fall from an earlier peak."""
    wealth = returns.cumsum(0)
    if is_jax(xp):
        from jax import lax

        return (lax.cummax(wealth) - wealth).max()
    return ((wealth.cummax(0).values if is_torch(xp) else np.maximum.accumulate(wealth)) - wealth).max()


@workload(
    f32s((40000, 64)) * 2,
    4 * 40000**2 * 64 / SUSTAINED_FLOPS,
    goal=Goal(launches=5, within=2.5),
    small={40000: 300, 64: 16},
)
def hausdorff(xp: Any, x: Any, y: Any) -> Any:
    distances = xp.cdist(x, y) if is_torch(xp) else xp.sqrt(squared_gaps(xp, x, y))
    return xp.maximum(xp.amin(distances, 1).max(), xp.amin(distances, 0).max())


@workload(f32s(SQUARE, SQUARE), goal=Goal(launches=2), small=SMALL_SQUARE)
def trace_of_product(xp: Any, a: Any, b: Any) -> Any:
    return xp.trace(a @ b)


@workload(LONG, goal=Goal(launches=2), small=SMALL_LONG)
def largest_sum_of_lags(xp: Any, x: Any) -> Any:
    length = len(x) - 32
    return sum(x[lag : lag + length] for lag in range(32)).max()


def box_blur(xp: Any, image: Any) -> Any:
    if is_peer(xp):
        return stencil(xp, image, [1 / 9] * 9)
    return image.pad(1, "edge").slide((3, 3)).map(lambda window: window.sum() / 9, depth=2)


def for_any_size(image: Any) -> rise.Kernel:
    any_image = rise.Array((rise.Size("H"), rise.Size("W")), rise.f32)
    return SEARCH["any_size_unsharp"].program().compile(any_image)


@workload(f32s((8192, 8192)), goal=Goal(), small={8192: 301}, kernels={"rise": for_any_size})
def any_size_unsharp(xp: Any, image: Any) -> Any:
    """rise's kernel has symbolic sizes. The peers' are for this image."""
    return 2 * image - box_blur(xp, box_blur(xp, box_blur(xp, image)))


@workload(f32s((8192, 8192), (4,)), goal=Goal(), small={8192: 90})
def window_of_row_sums(xp: Any, image: Any, weights: Any) -> Any:
    """A separable 7 x 7 filter, written as the sum of each window's row sums."""

    def weighted(x: Any) -> Any:
        return sum((weights[gap] * (x[3 - gap] + x[3 + gap]) for gap in (1, 2, 3)), weights[0] * x[3])

    if is_peer(xp):
        padded, (height, width) = with_border(xp, image, 3), image.shape
        rows = weighted([padded[:, x : x + width] for x in range(7)])
        return weighted([rows[y : y + height] for y in range(7)])
    return image.pad(3, "edge").slide((7, 7)).map(lambda window: weighted(window.map(weighted)), depth=2)


@workload(
    [*f32s((1 << 22, 16)), Argument("int32", (1 << 22, 16), below=1 << 22), *f32s((1 << 22,))],
    goal=Goal(within=3),
    small={1 << 22: 999},
)
def sparse_product(xp: Any, values: Any, columns: Any, x: Any) -> Any:
    """The matrix has 16 entries in each row."""
    return (values * x[columns]).sum(1)
