"""The benchmark programs that rise, PyTorch and JAX each spell in their own way."""

from __future__ import annotations

import runpy
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from definition import F32_FLOPS, TENSOR_FLOPS, Workload, arrays
from spellings import peer_convolution, per_library
from workloads import WORKLOADS, jacobi, product

TF32_FLOPS, BYTE_OPERATIONS = TENSOR_FLOPS / 2, TENSOR_FLOPS * 2

split_product = per_library(rise=lambda xp, a, b: xp.matmul(a, b, precision="split"), torch=product, jax=product)

tf32_product = per_library(
    rise=lambda xp, a, b: xp.matmul(a, b, precision="tf32"),
    torch=product,
    jax=lambda xp, a, b: xp.matmul(a, b, precision="tensorfloat32"),
)

# Both operands are stored along the depth, which is how tensor cores take bytes.
byte_product = per_library(
    rise=lambda xp, a, b: xp.i32(a) @ xp.i32(b.T),
    torch=lambda xp, a, b: xp._int_mm(a, b.T),
    jax=lambda xp, a, b: xp.matmul(a, b.T, preferred_element_type=xp.int32),
)

histogram = per_library(
    rise=lambda xp, values: xp.scatter(xp.add, xp.zeros(256, xp.i64), values, 1),
    torch=lambda xp, values: xp.bincount(values, minlength=256),
    jax=lambda xp, values: xp.bincount(values, length=256),
)

# The peers unroll the loop, as they do in jacobi_x32.
UNROLLED_JACOBI = WORKLOADS["jacobi_x32"]
iterated_jacobi = per_library(
    rise=lambda xp, grid: xp.iterate(lambda state: jacobi(xp, state), grid, 32),
    torch=UNROLLED_JACOBI.function,
    jax=UNROLLED_JACOBI.function,
)


def channels_last(xp: Any, images: Any, filters: Any) -> Any:
    padded = xp.pad(images, ((0, 0), (1, 1), (1, 1), (0, 0)))
    windows = padded.map(lambda image: xp.slide(image, (3, 3)))
    return xp.einsum("nhwyxc,kyxc->nhwk", windows, filters)


def channels_first(xp: Any, images: Any, filters: Any) -> Any:
    padded = xp.pad(images, ((0, 0), (0, 0), (1, 1), (1, 1)))
    windows = padded.map(lambda image: image.map(lambda plane: xp.slide(plane, (3, 3))))
    return xp.einsum("nchwyx,kcyx->nkhw", windows, filters)


def convolution(layout: str, in_rise: Callable[..., Any]) -> Workload:
    """3 x 3, from 64 to 256 channels, with a border of zeros. The filters and the result have the images' layout."""
    to_nhwc, from_nhwc = [layout.index(axis) for axis in "NHWC"], ["NHWC".index(axis) for axis in layout]

    def in_peer(xp: Any, images: Any, filters: Any) -> Any:
        images, filters = (xp.moveaxis(array, to_nhwc, (0, 1, 2, 3)) for array in (images, filters))
        return xp.moveaxis(peer_convolution(xp, images, filters, border=1), (0, 1, 2, 3), to_nhwc)

    shapes = [tuple(nhwc[axis] for axis in from_nhwc) for nhwc in ((32, 56, 56, 64), (256, 3, 3, 64))]
    function = per_library(rise=in_rise, torch=in_peer, jax=in_peer)
    seconds = 2 * 32 * 56 * 56 * 256 * 64 * 9 / TENSOR_FLOPS
    return Workload(function, arrays("float16", *shapes), seconds, small={32: 2, 56: 9})


def f64_product(*arrays: Any, with_dmma: bool) -> Any:
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "primitives" / "dmma.py"))
    return example["product"].compile(*arrays, rules=[example["dmma"]] * with_dmma)


F64_KERNELS = {"rise": partial(f64_product, with_dmma=True), "built-in": partial(f64_product, with_dmma=False)}
SQUARES = [(4096, 4096)] * 2

PER_LIBRARY = {
    "jacobi_x32_iterate": replace(UNROLLED_JACOBI, function=iterated_jacobi),
    "gemm_f32_split": Workload(split_product, arrays("float32", *SQUARES), 3 * 2**37 / TF32_FLOPS, target=2.0),
    "gemm_tf32": Workload(tf32_product, arrays("float32", *SQUARES), 2**37 / TF32_FLOPS, allows_tf32=True),
    "gemm_i8": Workload(
        byte_product, arrays("int8", *SQUARES), 2**37 / BYTE_OPERATIONS, reference=lambda xp, a, b: a @ b.T
    ),
    "gemm_f64_dmma": Workload(product, arrays("float64", *SQUARES), 2**37 / F32_FLOPS, kernels=F64_KERNELS),
    "conv3x3_nhwc": convolution("NHWC", channels_last),
    "conv3x3_nchw": convolution("NCHW", channels_first),
    "histogram": Workload(
        histogram, arrays("uint8", (1 << 26,)), reference=lambda xp, x: histogram(xp, x.long()).double()
    ),
}
