"""The programs whose variants are measured: some of every family, large enough that launching is not all their time."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import rise

_BINS = 1024


@dataclass(frozen=True)
class Subject:
    family: str
    function: Callable[..., Any]
    dtype: str
    shapes: tuple[tuple[int, ...], ...]

    def arguments(self) -> list[rise.Array]:
        return [rise.Array(shape, self.dtype) for shape in self.shapes]


def _subject(family: str, function: Callable[..., Any], *shapes: tuple[int, ...], dtype: str = "float32") -> Subject:
    return Subject(family, function, dtype, shapes)


def _gelu(x: Any) -> Any:
    return 0.5 * x * (1 + rise.tanh(0.7978846 * (x + 0.044715 * x * x * x)))


def _softmax(x: Any) -> Any:
    weights = rise.exp(x - x.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def _layer_norm(x: Any) -> Any:
    centred = x - x.mean(axis=-1, keepdims=True)
    return centred * rise.rsqrt((centred * centred).mean(axis=-1, keepdims=True) + 1e-5)


def _bin_of(x: Any) -> Any:
    """Spreads numbers from a standard normal distribution over the bins."""
    return rise.i32((x + 4) * (_BINS / 8)).clip(0, _BINS - 1)


def _histogram(x: Any) -> Any:
    return rise.scatter(rise.add, rise.zeros(_BINS, rise.i32), _bin_of(x), 1)


def _maximum_by_bin(keys: Any, values: Any) -> Any:
    return rise.scatter(rise.maximum, rise.zeros(_BINS, rise.f32), _bin_of(keys), values)


def _product(a: Any, b: Any) -> Any:
    return a @ b


def _convolution(image: Any, filters: Any) -> Any:
    windows = image.pad(((1, 1), (1, 1), (0, 0))).slide(filters.shape[:2])
    return rise.einsum("hwyxc,yxcf->hwf", windows, filters)


def _box_blur(image: Any) -> Any:
    return image.pad(2, "edge").slide((5, 5)).map(lambda window: window.sum() / 25, depth=2)


def _jacobi(grid: Any) -> Any:
    p = grid.pad(1, "edge")
    return 0.2 * (grid + p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:])


def _heat(grid: Any) -> Any:
    p, inner = grid.pad(1, "edge"), slice(1, -1)
    sides = slice(None, -2), slice(2, None)
    return 0.4 * grid + 0.1 * sum(p[s, inner, inner] + p[inner, s, inner] + p[inner, inner, s] for s in sides)


_SQUARE, _LONG = (4096, 4096), (1 << 25,)

SUBJECTS = {
    "axpy": _subject("elementwise", lambda x, y: 2 * x + y, _LONG, _LONG),
    "bias_gelu": _subject("elementwise", lambda x, bias: _gelu(x + bias), (8191, 3001), (3001,)),
    "transpose_add": _subject("transpose", lambda a, b: a.T + b, _SQUARE, _SQUARE),
    "channels_last": _subject("transpose", lambda x: x.transpose((0, 2, 1)), (64, 96, 3136), dtype="float16"),
    "dot": _subject("reduction", lambda a, b: (a * b).sum(), _LONG, _LONG),
    "row_maximum": _subject("reduction", lambda x: x.max(axis=1), (65536, 300)),
    "column_sum": _subject("reduction", lambda x: x.sum(axis=0), (1 << 18, 100)),
    "matrix_vector": _subject("reduction", _product, (8192, 4096), (4096,)),
    "cumsum": _subject("scan", lambda x: x.cumsum(0), _LONG),
    "row_cumsum": _subject("scan", lambda x: x.cumsum(1), (16384, 1000)),
    "softmax": _subject("normalisation", _softmax, _SQUARE),
    "layer_norm": _subject("normalisation", _layer_norm, (32768, 768)),
    "histogram": _subject("scatter", _histogram, _LONG),
    "maximum_by_bin": _subject("scatter", _maximum_by_bin, (1 << 23,), (1 << 23,)),
    "product_f32": _subject("register contraction", _product, (2048, 1024), (1024, 2048)),
    "min_plus": _subject("register contraction", lambda a, b: (a[:, :, None] + b).min(axis=1), *[(1024, 1024)] * 2),
    "product_f16": _subject("tensor contraction", _product, (4096, 2048), (2048, 4096), dtype="float16"),
    "product_skinny": _subject("tensor contraction", _product, (16, 4096), (4096, 8192), dtype="float16"),
    "product_batched": _subject("tensor contraction", _product, *[(2048, 64, 64)] * 2, dtype="float16"),
    "convolution_f16": _subject("convolution", _convolution, (256, 256, 64), (3, 3, 64, 128), dtype="float16"),
    "convolution_f32": _subject("convolution", _convolution, (256, 256, 16), (3, 3, 16, 32)),
    "box_blur": _subject("stencil", _box_blur, (3024, 4032)),
    "jacobi_x4": _subject("stencil", lambda grid: rise.iterate(_jacobi, grid, 4), _SQUARE),
    "heat": _subject("stencil", _heat, (256, 256, 256)),
}
