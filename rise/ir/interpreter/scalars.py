"""The scalar operations, on arrays that broadcast together. The caller silences NumPy's warnings."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from typing import TypeAlias

import numpy as np

from rise.ir.types import HALVES, ScalarType
from rise.ir.values import NDArray

Function: TypeAlias = Callable[..., NDArray]

_NOT_WIDENED = frozenset({"where", "nextafter", "negative", "absolute", "copysign"})
"""These work on the bits of an f16 or bf16. The others are computed in f32, and rounded."""


def _erf(x: NDArray) -> NDArray:
    return np.fromiter(map(math.erf, x.ravel().tolist()), np.float64, x.size).reshape(x.shape)


def _power(base: NDArray, exponent: NDArray) -> NDArray:
    if base.dtype.kind != "i":
        return np.power(base, exponent)  # type: ignore[no-any-return]
    negative = exponent < 0
    return np.where(negative & (np.abs(base) != 1), 0, np.power(base, np.where(negative, exponent & 1, exponent)))


def _truncate_tf32(x: NDArray) -> NDArray:
    return np.asarray(x.view(np.uint32) & np.uint32(0xFFFFE000)).view(np.float32)


def _round_tf32(x: NDArray) -> NDArray:
    bits = x.view(np.uint32)
    nearest = _truncate_tf32(bits + np.uint32(0x1000))
    # The quiet bit keeps a NaN whose payload is dropped from becoming an infinity.
    quiet = _truncate_tf32(bits | np.uint32(0x400000))
    return np.where(np.isnan(x), quiet, np.where(np.isinf(nearest), _truncate_tf32(x), nearest))


_NOT_UFUNCS: dict[str, Function] = {
    "erf": _erf,
    "power": _power,
    "rsqrt": lambda x: 1 / np.sqrt(x, dtype=np.float64),
    "mantissa": lambda x: np.frexp(x)[0],
    "exponent": lambda x: np.frexp(x)[1],
    "rounded": np.positive,
    "exp2_flushed": lambda x: np.where(x < -126, np.float32(0), np.exp2(x)),
    "round_tf32": _round_tf32,
    "truncate_tf32": _truncate_tf32,
}


@cache
def operation(name: str, operand: ScalarType, result: ScalarType) -> Function:
    function, half, dtype = _NOT_UFUNCS.get(name) or getattr(np, name), operand.dtype, result.dtype
    if operand not in HALVES or name in _NOT_WIDENED:
        return lambda *args: np.asarray(function(*args), dtype)
    return lambda *args: np.asarray(function(*(a.astype(np.float32) if a.dtype == half else a for a in args)), dtype)


@cache
def cast(to: ScalarType) -> Function:
    return lambda array: array.astype(to.dtype, copy=False)
