"""Operations that rise, PyTorch and JAX spell differently. Each takes the namespace `xp`; NumPy goes with rise."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def is_torch(xp: Any) -> bool:
    return xp.__name__ == "torch"


def is_jax(xp: Any) -> bool:
    return xp.__name__ == "jax.numpy"


def per_library(*, rise: Callable[..., Any], torch: Callable[..., Any], jax: Callable[..., Any]) -> Callable[..., Any]:
    spellings = {"rise": rise, "numpy": rise, "torch": torch, "jax.numpy": jax}
    return lambda xp, *arrays: spellings[xp.__name__](xp, *arrays)


def cast(xp: Any, x: Any, dtype: str) -> Any:
    """Doubles are not rounded to a narrower float: a program that is given them is being run as the reference."""
    if x.dtype == xp.float64 and "float" in dtype:
        return x
    return x.to(getattr(xp, dtype)) if is_torch(xp) else x.astype(dtype)


def f32(xp: Any, x: Any) -> Any:
    return cast(xp, x, "float32")


def wide_product(xp: Any, a: Any, b: Any) -> Any:
    """A product of halves, in f32. The peers would leave the tensor cores if the operands were widened first."""
    if is_torch(xp):
        return f32(xp, a @ b)
    return xp.matmul(a, b, preferred_element_type=xp.float32) if is_jax(xp) else f32(xp, a) @ f32(xp, b)


def with_border(xp: Any, x: Any, width: int = 1) -> Any:
    """`width` more elements on every side, equal to the nearest one."""
    if is_torch(xp):
        return xp.nn.functional.pad(x[None], [width] * (2 * x.ndim), mode="replicate")[0]
    return xp.pad(x, width, mode="edge")


def fold(xp: Any, step: Callable[[Any, Any], Any], items: Any, state: Any) -> Any:
    if xp.__name__ == "rise":
        return xp.fold(step, items, state)
    if is_jax(xp):
        from jax import lax

        return lax.scan(lambda state, item: (step(state, item), None), state, items)[0]
    for item in items:
        state = step(state, item)
    return state


def torch_attention(torch: Any, queries: Any, keys: Any, values: Any, **options: Any) -> Any:
    """By the fastest of PyTorch's kernels that takes these arguments."""
    kinds = torch.nn.attention.SDPBackend
    order = [kinds.CUDNN_ATTENTION, kinds.FLASH_ATTENTION, kinds.EFFICIENT_ATTENTION, kinds.MATH]
    with torch.nn.attention.sdpa_kernel(order, set_priority=True):
        return torch.nn.functional.scaled_dot_product_attention(queries, keys, values, **options)


def peer_convolution(xp: Any, images: Any, filters: Any, border: int, stride: int = 1, groups: int = 1) -> Any:
    """By cuDNN, with a border of zeros. The images, the filters and the result have their channels last."""
    if is_torch(xp):
        # These views copy nothing: cuDNN is told the layout by their strides.
        images, filters = images.permute(0, 3, 1, 2), filters.permute(0, 3, 1, 2)
        return xp.nn.functional.conv2d(images, filters, None, stride, border, 1, groups).permute(0, 2, 3, 1)
    from jax import lax

    options = {"dimension_numbers": ("NHWC", "OHWI", "NHWC"), "feature_group_count": groups}
    return lax.conv_general_dilated(images, filters, (stride, stride), [(border, border)] * 2, **options)
