"""Programs whose several loops belong in one kernel."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from definition import TENSOR_FLOPS, Argument, Goal, Workload, first_rows, table_of
from spellings import cast, f32, is_jax, is_torch, torch_attention, wide_product
from workloads import softmax

from programs import bf16s, f16s

FUSED: dict[str, Workload] = {}
workload = table_of(FUSED)


def attend(xp: Any, q: Any, k: Any, v: Any, sees: Callable[[Any, Any], Any] | None = None) -> Any:
    """`sees` says which keys count for a query, given the positions of both."""
    scores = wide_product(xp, q, k.mT) * q.shape[-1] ** -0.5
    if sees:
        scores = xp.where(sees(xp.arange(q.shape[-2])[:, None], xp.arange(k.shape[-2])), scores, -math.inf)
    return softmax(xp, scores).astype(v.dtype) @ v


def jax_attention(*arrays: Any, **options: Any) -> Any:
    import jax

    kernel = "cudnn" if jax.default_backend() == "gpu" else None
    by_position = (array.swapaxes(1, 2) for array in arrays)
    return jax.nn.dot_product_attention(*by_position, implementation=kernel, **options).swapaxes(1, 2)


def silu(xp: Any, x: Any) -> Any:
    return x / (1 + xp.exp(-x))


def self_attention(xp: Any, q: Any, k: Any, v: Any, is_causal: bool) -> Any:
    if is_torch(xp):
        return torch_attention(xp, q, k, v, is_causal=is_causal)
    if is_jax(xp):
        return jax_attention(q, k, v, is_causal=is_causal)
    return attend(xp, q, k, v, (lambda query, key: key <= query) if is_causal else None)


HEADS, FEW_HEADS = bf16s((5, 32, 4096, 128)) * 3, {5: 1, 32: 2, 4096: 300, 128: 64}
SCORES_SECONDS = 2 * 160 * 4096**2 * 128 / TENSOR_FLOPS


@workload(
    HEADS,
    2 * SCORES_SECONDS,
    goal=Goal(tensor_cores=True),
    small=FEW_HEADS,
    reference=lambda xp, *arrays: attention(xp, *(array[:1] for array in arrays)),
)
def attention(xp: Any, q: Any, k: Any, v: Any) -> Any:
    return self_attention(xp, q, k, v, is_causal=False)


@workload(
    HEADS,
    SCORES_SECONDS,
    goal=Goal(tensor_cores=True),
    small=FEW_HEADS,
    reference=lambda xp, *arrays: causal_attention(xp, *(array[:1] for array in arrays)),
)
def causal_attention(xp: Any, q: Any, k: Any, v: Any) -> Any:
    return self_attention(xp, q, k, v, is_causal=True)


def in_window(query: Any, key: Any, width: int) -> Any:
    return (key <= query) & (query - key < width)


def torch_window_attention(torch: Any, q: Any, k: Any, v: Any, width: int) -> Any:
    """Each block of queries takes its own keys and those of the block before."""
    k, v = k.repeat_interleave(4, 1), v.repeat_interleave(4, 1)
    positions, blocks = torch.arange(q.shape[2], device=q.device), []
    for start in range(0, q.shape[2], width):
        own, seen = slice(start, start + width), slice(max(start - width, 0), start + width)
        mask = in_window(positions[own, None], positions[seen], width)
        blocks.append(torch_attention(torch, q[:, :, own], k[:, :, seen], v[:, :, seen], attn_mask=mask))
    return torch.cat(blocks, 2)


@workload(
    f16s((1, 8, 32768, 128), (1, 2, 32768, 128), (1, 2, 32768, 128)),
    4 * 8 * 30720 * 4096 * 128 / TENSOR_FLOPS,
    goal=Goal(tensor_cores=True),
    small={32768: 520, 128: 32},
)
def grouped_window_attention(xp: Any, q: Any, k: Any, v: Any) -> Any:
    """Four heads of queries share each head of keys, and look back over an eighth of the sequence."""
    width = q.shape[2] // 8
    if is_torch(xp):
        return torch_window_attention(xp, q, k, v, width)
    if is_jax(xp):
        return jax_attention(q, k, v, is_causal=True, local_window_size=(width - 1, 0))
    k, v = xp.repeat(k, 4, axis=1), xp.repeat(v, 4, axis=1)
    return attend(xp, q, k, v, lambda query, key: in_window(query, key, width))


@workload(
    [
        *bf16s((32, 8, 4, 128), (16384, 16, 8, 128), (16384, 16, 8, 128)),
        Argument("int32", (32, 512), below=16384),
        Argument("int32", (32,), below=8192),
    ],
    goal=Goal(launches=2),
    small={32: 2, 128: 32, 16384: 20, 512: 9, 8192: 144},
)
def paged_decoding(xp: Any, q: Any, key_pages: Any, value_pages: Any, page_table: Any, last: Any) -> Any:
    """One new token of each sequence attends to a cache that is kept in pages of 16 tokens."""
    k, v = (pages[page_table].reshape(len(q), -1, 8, q.shape[-1]).swapaxes(1, 2) for pages in (key_pages, value_pages))
    last = last[:, None, None, None]
    if is_torch(xp):
        return torch_attention(xp, q, k, v, attn_mask=xp.arange(k.shape[2], device=k.device) <= last)
    return attend(xp, q, k, v, lambda _, key: key <= last)


@workload(
    bf16s((8192, 4096), (14336, 4096), (14336, 4096)),
    4 * 8192 * 4096 * 14336 / TENSOR_FLOPS,
    goal=Goal(within=1.2, tensor_cores=True),
    small={8192: 200, 4096: 136, 14336: 264},
)
def swiglu(xp: Any, x: Any, gate: Any, up: Any) -> Any:
    return cast(xp, silu(xp, wide_product(xp, x, gate.T)) * wide_product(xp, x, up.T), "bfloat16")


def loss_by_blocks(torch: Any, x: Any, weights: Any, labels: Any) -> Any:
    """All the logits would take 38 GB in float64."""
    blocks = zip(x.split(2048), labels.split(2048), strict=True)
    return sum(len(rows) * cross_entropy(torch, rows, weights, own) for rows, own in blocks) / len(x)


@workload(
    [*bf16s((36864, 4096), (128256, 4096)), Argument("int32", (36864,), below=128256)],
    2 * 36864 * 4096 * 128256 / TENSOR_FLOPS,
    goal=Goal(launches=4, tensor_cores=True),
    small={36864: 150, 4096: 72, 128256: 700},
    reference=loss_by_blocks,
)
def cross_entropy(xp: Any, x: Any, weights: Any, labels: Any) -> Any:
    logits = wide_product(xp, x, weights.T)
    if is_torch(xp):
        return xp.nn.functional.cross_entropy(logits, labels.long())
    largest = logits.max(1)
    log_total = largest + xp.log(xp.exp(logits - largest[:, None]).sum(1))
    return (log_total - xp.take_along_axis(logits, labels[:, None], 1)[:, 0]).mean()


@workload(
    f16s((50000, 64)) * 3,
    4 * 50000**2 * 64 / TENSOR_FLOPS,
    goal=Goal(within=2, tensor_cores=True),
    small={50000: 333, 64: 32},
    reference=lambda xp, x, y, b: kernel_product(xp, x[:4096], y, b),
)
def kernel_product(xp: Any, x: Any, y: Any, b: Any) -> Any:
    """A kernel matrix, too large to keep, times a block of vectors."""
    return cast(xp, xp.exp(wide_product(xp, x, y.T) - 8), "float16") @ b


def centre_costs(xp: Any, points: Any, centres: Any) -> Any:
    return (f32(xp, centres) ** 2).sum(1) - 2 * wide_product(xp, points, centres.T)


@workload(
    f16s((1 << 20, 128), (1024, 128)),
    2**38 / TENSOR_FLOPS,
    goal=Goal(launches=2, tensor_cores=True),
    small={1 << 20: 500, 128: 64, 1024: 200},
    reference=first_rows(centre_costs, 1 << 16),
    is_argmin=True,
)
def nearest_centre(xp: Any, points: Any, centres: Any) -> Any:
    return centre_costs(xp, points, centres).argmin(1)


@workload(
    [*bf16s((16, 4096)), Argument("uint8", (28672, 2048), below=256), *bf16s((28672, 32))],
    32 * 4096 * 28672 / TENSOR_FLOPS,
    goal=Goal(launches=2, within=2, tensor_cores=True),
    small={4096: 256, 28672: 72, 2048: 128, 32: 2, 256: 256},
)
def four_bit_weights(xp: Any, x: Any, packed: Any, scales: Any) -> Any:
    """Each byte holds two weights, and each group of 128 has a scale."""
    codes = xp.stack([packed & 15, packed >> 4], -1).reshape(*scales.shape, -1)
    weights = (cast(xp, codes, "bfloat16") - 8) * scales[..., None]
    return x @ weights.reshape(len(packed), -1).T


@workload(f16s((8192, 8192)), 8192**3 / TENSOR_FLOPS, goal=Goal(tensor_cores=True), small={8192: 300})
def lower_gram(xp: Any, a: Any) -> Any:
    return xp.tril(a @ a.T)
