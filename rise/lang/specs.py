"""Element types, and arrays that have a type but no data."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from rise.ir.errors import RiseTypeError, ShapeError
from rise.ir.sizes import Expr, Symbol
from rise.ir.types import SCALAR_TYPES, ScalarType, Type, array_of
from rise.lang.arithmetic import check_fits
from rise.lang.axes import as_shape
from rise.lang.dtypes import dtype_of, element_type
from rise.lang.numpy.creation import asarray
from rise.lang.numpy.ufuncs import astype
from rise.lang.values import is_python_number, is_traced, is_weak


@dataclass(frozen=True, eq=False)
class ElementType:
    """Calling one casts, and NumPy takes one as a dtype."""

    scalar: ScalarType

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.scalar.dtype

    def __call__(self, x: Any) -> Any:
        if is_traced(x) or not isinstance(x, int | float | np.integer | np.floating):
            return asarray(x, self) if is_weak(x) or isinstance(x, list | tuple) else astype(x, self)
        if is_python_number(x) and self.scalar.kind in "iu":
            check_fits(x, self.scalar)
        with np.errstate(all="ignore"):
            return np.asarray(x).astype(self.dtype)[()]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ElementType | np.dtype | type | str) and self.dtype == other

    def __hash__(self) -> int:
        return hash(self.dtype)

    def __repr__(self) -> str:
        return f"rise.{self.scalar}"


def _types(names: str) -> list[ElementType]:
    return [ElementType(SCALAR_TYPES[name]) for name in names.split()]


bool_, f16, bf16, f32, f64 = _types("bool f16 bf16 f32 f64")
i8, i16, i32, i64, u8, u16, u32, u64 = _types("i8 i16 i32 i64 u8 u16 u32 u64")


def Size(name: str) -> Symbol:
    """A symbolic size, for the shape of an `Array`: one kernel then serves every value of it."""
    if not isinstance(name, str) or not name:
        raise RiseTypeError(f"Size: needs a name, found {name!r}")
    return Symbol(name)


@dataclass(frozen=True, init=False)
class Array:
    """Stands for an argument wherever no data is needed."""

    shape: tuple[Any, ...]
    dtype: np.dtype[Any]

    def __init__(self, shape: Any, dtype: Any) -> None:
        sizes = as_shape("Array", shape)
        if any(isinstance(size, int) and size < 0 for size in sizes):
            raise ShapeError(f"Array: the shape {sizes} has a negative size")
        object.__setattr__(self, "shape", sizes)
        object.__setattr__(self, "dtype", dtype if isinstance(dtype, np.dtype) else _dtype(dtype))
        element_type(self.dtype)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def type(self) -> Type:
        return array_of(self.shape, element_type(self.dtype))


def type_of_spec(given: Any, dtype: Any = None) -> Type:
    """The type that an `Array` or an element type stands for, or given a `dtype`, a bare shape."""
    if isinstance(given, Array):
        return given.type
    return (
        Array(given, dtype).type if dtype is not None and isinstance(given, tuple | int | Expr) else element_type(given)
    )


def _dtype(given: Any) -> np.dtype[Any]:
    return dtype_of(element_type(given))
