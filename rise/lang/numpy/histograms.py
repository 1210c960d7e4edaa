"""Counting, on `scatter`."""

from __future__ import annotations

from typing import Any

from rise.ir.errors import RiseTypeError, ShapeError
from rise.ir.types import F64, I64, array_of
from rise.lang.axes import as_int, rank, shape
from rise.lang.dtypes import extremes, strong
from rise.lang.numpy.elementwise import fill
from rise.lang.numpy.ufuncs import add
from rise.lang.numpy.updates import scatter
from rise.lang.operands import array_term, cast, kind_of
from rise.lang.public import numpy_function


@numpy_function
def bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Any:
    """How often each value occurs, or the sum of its weights. `minlength` must exceed every value of `x`'s type."""
    term, bins = array_term(x), as_int("bincount", minlength)
    low, high = extremes(strong(kind_of(term, "bincount")))
    if low < 0 or high >= bins:
        raise RiseTypeError(
            f"bincount: {term.type} can hold values outside range({bins}), so the result's length is not known when "
            "tracing; raise minlength, or use rise.scatter(rise.add, rise.zeros(bins, int), x, 1)"
        )
    values = fill("bincount", 1, array_of(shape(term), I64)) if weights is None else cast(weights, F64)
    if rank(term) != 1 or shape(values) != shape(term):
        raise ShapeError(f"bincount: needs values and weights along one axis, found {term.type} and {values.type}")
    zeros = fill("bincount", 0, array_of([bins], I64 if weights is None else F64))
    return scatter(add, zeros, cast(term, I64), values)
