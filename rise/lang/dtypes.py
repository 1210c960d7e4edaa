"""Between NumPy's dtypes and types, and NumPy's rules of promotion."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from rise.ir.errors import RiseTypeError
from rise.ir.types import BF16, F16, F32, F64, I64, ArrayType, ScalarType, TupleType, Type, element_of, shape_of
from rise.ir.types import type_of_dtype as _type_of_dtype

Kind: TypeAlias = ScalarType | type
"""What promotion knows of an operand: its element type, or `int` or `float` for a weak Python number."""


def element_type(dtype: Any) -> Type:
    """The type for anything that serves as a dtype, PyTorch's included."""
    if isinstance(dtype, ScalarType | TupleType):
        return dtype
    if type(dtype).__module__ == "torch":
        dtype = str(dtype).removeprefix("torch.")
    try:
        found = np.dtype(dtype)
    except (TypeError, ValueError):
        raise RiseTypeError(f"{dtype!r} is not a dtype") from None
    return _type_of_dtype(found)


def scalar_type(dtype: Any) -> ScalarType:
    found = element_type(dtype)
    if not isinstance(found, ScalarType):
        raise RiseTypeError(f"expected the dtype of a number, found {found}")
    return found


def dtype_of(type_: Type) -> np.dtype[Any]:
    if isinstance(type_, ArrayType):
        return np.dtype((dtype_of(element_of(type_)), shape_of(type_)))
    if isinstance(type_, TupleType):
        names = type_.names or [f"f{position}" for position in range(len(type_.items))]
        return np.dtype([(name, dtype_of(item)) for name, item in zip(names, type_.items, strict=True)])
    assert isinstance(type_, ScalarType)
    return type_.dtype


def strong(kind: Kind) -> ScalarType:
    """The type that a Python number takes when it meets nothing else."""
    return kind if isinstance(kind, ScalarType) else I64 if kind is int else F64


def promote(kinds: Iterable[Kind]) -> ScalarType:
    """`np.result_type`, where bf16 meets other types as it does in a ufunc."""
    distinct = tuple(dict.fromkeys(kinds))
    if BF16 not in distinct:
        return scalar_type(np.result_type(*(k.dtype if isinstance(k, ScalarType) else k(0) for k in distinct)))
    if F16 in distinct:
        return promote(F32 if kind is BF16 else kind for kind in distinct)
    return promote(F32 if k is BF16 else k for k in distinct) if any(map(_widens_bf16, distinct)) else BF16


def _widens_bf16(kind: Kind) -> bool:
    return isinstance(kind, ScalarType) and kind is not BF16 and kind.bytes > 1


@cache
def resolve(name: str, kinds: tuple[Kind, ...]) -> tuple[ScalarType, ...]:
    """The types to which the ufunc `name` converts its operands."""
    ufunc = getattr(np, name)
    if not any(isinstance(kind, ScalarType) for kind in kinds):
        kinds = tuple(map(strong, kinds))
    elif BF16 in kinds and name != "ldexp":
        kinds = tuple(kind if isinstance(kind, ScalarType) else BF16 for kind in kinds)
    given = tuple(kind.dtype if isinstance(kind, ScalarType) else kind for kind in kinds)
    try:
        return tuple(map(scalar_type, ufunc.resolve_dtypes(given + (None,) * ufunc.nout)[: ufunc.nin]))
    except TypeError:
        raise RiseTypeError(f"{name}: does not take {' and '.join(str(strong(kind)) for kind in kinds)}") from None


def converts(kind: Kind, to: ScalarType) -> bool:
    """NumPy's `same_kind` rule, under which a float never becomes an integer unasked."""
    if kind is int:
        return to.kind != "b"
    return "buif".index(strong(kind).kind) <= "buif".index(to.kind)


@cache
def extremes(scalar: ScalarType) -> tuple[Any, Any]:
    """The least and the greatest value of a type."""
    if scalar.kind in "iu":
        limits = np.iinfo(scalar.dtype)
        return int(limits.min), int(limits.max)
    return (False, True) if scalar.kind == "b" else (-np.inf, np.inf)
