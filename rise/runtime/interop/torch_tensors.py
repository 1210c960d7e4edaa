"""PyTorch's tensors. The private functions are those that torch.compile's own code calls, to skip the dispatcher."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from rise.ir.errors import RiseTypeError, RiseValueError
from rise.ir.types import SCALAR_TYPES, ScalarType
from rise.ir.values import NDArray
from rise.runtime.device import gpu
from rise.runtime.interop.library import Library
from rise.runtime.views import Leaf, Shape, View, c_strides, canonical

if TYPE_CHECKING:
    from rise.runtime.gpu.card import Card


class Torch(Library):
    name = "PyTorch"
    has_streams = keeps_captured_memory = True
    follows_context = False

    def adopt(self, array: Any, writing: bool) -> Leaf:
        _check(array)
        if writing and array.is_neg():
            raise RiseValueError("`out` cannot be a lazily negated tensor")
        tensor, scalar = array.detach().resolve_neg(), scalar_type(array.dtype)
        if tensor.is_cpu:
            # It passes as integers, since PyTorch does not know NumPy's bf16.
            return tensor.view(getattr(_torch(), f"int{8 * scalar.bytes}")).numpy().view(scalar.dtype)
        shape = tuple(tensor.shape)
        strides = canonical(shape, tensor.stride())
        return View(gpu(tensor.get_device()), tensor, tensor.data_ptr(), scalar, shape, strides)

    def key(self, array: Any) -> Hashable:
        return (
            array.dtype,
            array.shape,
            array.stride(),
            array.data_ptr() & 15,
            array.get_device(),
            array.is_neg(),
            _is_differentiated(array),
        )

    def matcher(self, example: Any) -> Callable[[Any], bool]:
        torch = _torch()
        guards = torch._C._dynamo.guards.TensorGuards(example, dynamic_dims_sizes=None, dynamic_dims_strides=None)
        check, forward = guards.check, torch.autograd.forward_ad
        if example.requires_grad:
            return lambda tensor: check(tensor) and not _is_differentiated(tensor)
        return lambda tensor: forward._current_level < 0 and check(tensor)

    def address_reader(self) -> Callable[[Any], int]:
        return _torch().Tensor.data_ptr

    def allocator(self, card: Card, scalar: ScalarType, shape: Shape) -> Callable[[], Any]:
        torch, dtype, ordinal = _torch(), torch_dtype(scalar), card.ordinal
        on_current = partial(torch._C._dynamo.guards._empty_strided_cuda, shape, c_strides(shape), dtype)
        if torch.cuda.device_count() <= 1:
            return on_current
        current, on_card = torch._C._cuda_getDevice, partial(torch.empty, shape, dtype=dtype, device=card.name)
        return lambda: on_current() if current() == ordinal else on_card()

    def stream_reader(self, card: Card) -> Callable[[], int]:
        return partial(_torch()._C._cuda_getCurrentRawStream, card.ordinal)

    def write_marker(self) -> Callable[[tuple[Any, ...]], Any]:
        """Lets autograd notice that a value which it saved is gone."""
        return _torch().autograd.graph.increment_version

    def from_host(self, array: NDArray, scalar: ScalarType, like: Any) -> Any:
        return _torch().from_numpy(array.view(f"i{scalar.bytes}")).view(torch_dtype(scalar))


def scalar_type(dtype: Any) -> ScalarType:
    if dtype not in (scalars := _scalars(_torch())):
        raise RiseTypeError(f"{dtype} is not an element type; rise has {', '.join(SCALAR_TYPES)}")
    return scalars[dtype]


def torch_dtype(scalar: ScalarType) -> Any:
    return getattr(_torch(), scalar.dtype.name)


def _is_differentiated(tensor: Any) -> bool:
    torch = _torch()
    if tensor.requires_grad and torch.is_grad_enabled():
        return True
    forward = torch.autograd.forward_ad
    return forward._current_level >= 0 and forward.unpack_dual(tensor).tangent is not None


def _check(tensor: Any) -> None:
    if _is_differentiated(tensor):
        raise RiseValueError(
            "this tensor requires gradients, which a program does not record; pass `tensor.detach()`, "
            "call under `torch.no_grad()`, or give a `rise.torch_operator` a backward function"
        )
    if tensor.layout != _torch().strided or tensor.is_nested or not (tensor.is_cuda or tensor.is_cpu):
        raise RiseTypeError(f"only dense CPU and CUDA tensors are supported, not {tensor.layout} on {tensor.device}")
    try:
        has_data = not tensor.numel() or tensor.data_ptr()
    except RuntimeError:
        has_data = False
    if not has_data:
        raise RiseTypeError(
            f"this {type(tensor).__name__} holds no data of its own; where PyTorch traces, use a `rise.torch_operator`"
        )


@cache
def _scalars(torch: Any) -> dict[Any, ScalarType]:
    return {getattr(torch, scalar.dtype.name): scalar for scalar in SCALAR_TYPES.values()}


def _torch() -> Any:
    return sys.modules["torch"]
