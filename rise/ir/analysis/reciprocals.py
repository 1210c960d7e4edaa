"""Finds the divisions by a constant that a product gives to the last bit."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from rise.ir.terms import Const, Op, Term, const
from rise.ir.types import F32, HALVES


def reciprocal_in(term: Term) -> Const | None:
    """If it divides a half by a constant: an f32 that each half can be multiplied by instead."""
    match term:
        case Op("divide", (_, Const() as divisor)) if divisor.scalar in HALVES:
            return _checked_reciprocal(divisor)
    return None


@lru_cache(maxsize=256)
def _checked_reciprocal(divisor: Const) -> Const | None:
    """There are few enough halves to try them all."""
    dtype = divisor.scalar.dtype
    with np.errstate(all="ignore"):
        every, wide = np.arange(1 << 16, dtype=np.uint16).view(dtype).astype(np.float32), np.float32(divisor.value)
        quotients, products = (every / wide).astype(dtype), (every * (1 / wide)).astype(dtype)
        same = (quotients.view(np.uint16) == products.view(np.uint16)) | (np.isnan(quotients) & np.isnan(products))
        return const(1 / wide, F32) if same.all() else None
