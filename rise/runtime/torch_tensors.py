"""PyTorch's tensors. Nothing here imports PyTorch: whoever holds a tensor already has."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cache, partial
from typing import Any

from rise.ir.errors import RiseTypeError, RiseValueError
from rise.ir.types import SCALAR_TYPES, ScalarType
from rise.ir.values import NDArray
from rise.runtime.device import gpu
from rise.runtime.views import Shape, View, c_strides, canonical


def is_tensor_class(cls: type) -> bool:
    return issubclass(cls, getattr(sys.modules.get("torch"), "Tensor", ()))


def tensor_key(tensor: Any) -> Hashable:
    """All that `checked` and `view_of` depend on, but for the high bits of the address."""
    return (
        tensor.dtype,
        tensor.shape,
        tensor.stride(),
        tensor.data_ptr() & 15,
        tensor.get_device(),
        tensor.is_neg(),
        tensor.requires_grad and _torch().is_grad_enabled(),
    )


def checked(tensor: Any) -> Any:
    """The tensor, if a program can take it, with a negation that PyTorch has put off carried out."""
    torch = _torch()
    if tensor.requires_grad and torch.is_grad_enabled():
        raise RiseValueError(
            "this tensor requires gradients, which a program does not record; "
            "pass `tensor.detach()`, or call under `torch.no_grad()`"
        )
    if tensor.layout != torch.strided or tensor.is_nested or not (tensor.is_cuda or tensor.is_cpu):
        raise RiseTypeError(f"only dense CPU and CUDA tensors are supported, not {tensor.layout} on {tensor.device}")
    if tensor.dtype not in _scalars():
        raise RiseTypeError(f"{tensor.dtype} is not an element type; rise has {', '.join(SCALAR_TYPES)}")
    if tensor.numel() and not tensor.data_ptr():
        raise RiseTypeError(f"this {type(tensor).__name__} holds no data of its own")
    return tensor.detach().resolve_neg()


def view_of(tensor: Any) -> View:
    """A CUDA tensor's memory."""
    shape, scalar = tuple(tensor.shape), _scalars()[tensor.dtype]
    return View(gpu(tensor.get_device()), tensor, tensor.data_ptr(), scalar, shape, canonical(shape, tensor.stride()))


def to_numpy(tensor: Any) -> NDArray:
    """A CPU tensor's memory. It passes as integers, since PyTorch does not know NumPy's bf16."""
    scalar = _scalars()[tensor.dtype]
    return tensor.view(getattr(_torch(), f"int{8 * scalar.bytes}")).numpy().view(scalar.dtype)


def from_numpy(array: NDArray, scalar: ScalarType) -> Any:
    return _torch().from_numpy(array.view(f"i{scalar.bytes}")).view(_dtype(scalar))


def allocator(ordinal: int, scalar: ScalarType, shape: Shape) -> Callable[[], Any]:
    """Makes uninitialised tensors in C order, for the current stream. The card's context must be current."""
    torch = _torch()
    # What torch.compile's own code calls; it skips the dispatcher.
    with suppress(AttributeError):
        return partial(torch._C._dynamo.guards._empty_strided_cuda, shape, c_strides(shape), _dtype(scalar))
    return partial(torch.empty_strided, shape, c_strides(shape), dtype=_dtype(scalar), device=torch.device(ordinal))


def address_reader() -> Callable[[Any], int]:
    return _torch().Tensor.data_ptr


def stream_reader(ordinal: int) -> Callable[[], int]:
    """Gives the handle of the current stream, which is 0 for the default one."""
    torch = _torch()
    # The public way builds a Stream object each time.
    with suppress(AttributeError):
        return partial(torch._C._cuda_getCurrentRawStream, ordinal)
    return lambda: torch.cuda.current_stream(ordinal).cuda_stream


def mark_written(tensor: Any) -> None:
    """Lets autograd notice that a value which it saved is gone."""
    _torch().autograd.graph.increment_version(tensor)


def _torch() -> Any:
    return sys.modules["torch"]


def _dtype(scalar: ScalarType) -> Any:
    return getattr(_torch(), scalar.dtype.name, None)


@cache
def _scalars() -> dict[Any, ScalarType]:
    return {_dtype(scalar): scalar for scalar in SCALAR_TYPES.values()}
