"""Other libraries' arrays. Nothing here imports a library: whoever holds one of its arrays already has."""

from __future__ import annotations

import sys
from typing import Any

from rise.runtime.interop.cuda_interface import CuPy, PyCuda, Unknown, interface_of
from rise.runtime.interop.jax_arrays import Jax
from rise.runtime.interop.library import Library
from rise.runtime.interop.torch_tensors import Torch

UNKNOWN = Unknown()
_JAX = Jax()
_CLASSES = (
    ("torch", "Tensor", Torch()),
    ("cupy", "ndarray", CuPy()),
    ("pycuda.gpuarray", "GPUArray", PyCuda()),
    ("jax", "Array", _JAX),
    ("jax.core", "Tracer", _JAX),
)


def library_of_class(cls: type) -> Library | None:
    known = (found for module, name, found in _CLASSES if issubclass(cls, getattr(sys.modules.get(module), name, ())))
    return next(known, None)


def library_of(value: Any) -> Library | None:
    return library_of_class(type(value)) or (UNKNOWN if interface_of(value) else None)
