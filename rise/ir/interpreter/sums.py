"""Reductions and prefixes under the commutative operations, by NumPy's ufuncs. Floats are added in f64."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from rise.ir.interpreter import deferred
from rise.ir.interpreter.deferred import Data, Deferred, Shape, compact, expand, varying
from rise.ir.interpreter.leaves import Leaf, with_shape
from rise.ir.types import HALVES, scalar_of, type_of_dtype
from rise.ir.values import NDArray

LARGEST_FACTOR = 1 << 22
"""How many elements of each factor a matrix multiplication is given at a time."""
CACHED_FACTOR = 1 << 18


def reduce_leaf(name: str, elements: Leaf, init: Leaf, depth: int, count: int) -> Leaf:
    """`init` combined with all that lies along the first `count` axes, none of which is empty."""
    elements, init = elements.lifted(depth), init.lifted(depth)
    axes = tuple(range(depth, depth + count))
    total = _total(name, elements.data, axes).squeeze(axes)
    fault = None if elements.fault is None else compact(elements.fault).any(axes)
    return _after_init(name, init, total, fault, init.shape)


def scan_leaf(name: str, elements: Leaf, init: Leaf, depth: int) -> Leaf:
    """`init` combined with each prefix along the first axis."""
    elements, init = elements.lifted(depth), init.lifted(depth + 1)
    data, wide = elements.data, _accumulator(name, elements.data.dtype)
    if factors := _factors(name, data):
        first, second = (compact(deferred.build(factor)).astype(wide) for factor in factors)
        terms = first * second
    else:
        terms = compact(elements.array).astype(wide)
    prefixes = getattr(np, name).accumulate(with_shape(terms, depth, elements.shape[:1]), depth, wide)
    fault = None if elements.fault is None else np.logical_or.accumulate(compact(elements.fault), depth)
    return _after_init(name, Leaf(init.data, depth, init.fault), prefixes, fault, elements.shape)


def _after_init(name: str, init: Leaf, total: NDArray, fault: Any, shape: Shape) -> Leaf:
    result = np.asarray(getattr(np, name)(compact(init.array).astype(total.dtype), total), init.data.dtype)
    if init.fault is not None:
        fault = init.fault if fault is None else init.fault | fault
    fault = None if fault is None else with_shape(fault, init.outer, shape)
    return Leaf(with_shape(result, init.outer, shape), init.outer, fault)


def _accumulator(name: str, dtype: np.dtype[Any]) -> np.dtype[Any]:
    scalar = scalar_of(type_of_dtype(dtype))
    if name == "add" and scalar.kind == "f":
        return np.dtype(np.float64)
    return np.dtype(np.float32) if scalar in HALVES else dtype


def _factors(name: str, data: Data) -> tuple[Data, ...]:
    return tuple(data.operands) if name == "add" and isinstance(data, Deferred) and data.is_product else ()


def _total(name: str, data: Data, axes: tuple[int, ...]) -> NDArray:
    """The reduction along `axes`, which are kept with length 1."""
    ufunc, wide, factors = getattr(np, name), _accumulator(name, data.dtype), _factors(name, data)
    shape = tuple(data.shape[axis] if axis in axes else length for axis, length in enumerate(varying(data)))
    total = np.empty([1 if axis in axes else length for axis, length in enumerate(shape)], wide)

    # If a factor's elements are each used once, large blocks gain nothing, and their f64 copies leave the cache.
    largest = CACHED_FACTOR if shape in map(varying, factors) else LARGEST_FACTOR

    def factors_fit(block: Shape) -> bool:
        return all(
            math.prod(n for axis, n in enumerate(block) if axis in axes or varying(factor)[axis] > 1)
            <= (deferred.BLOCK if isinstance(factor, Deferred) else largest)
            for factor in factors
        )

    # NumPy starts a sum from 0.0, which would lose the sign of a sum of negative zeros.
    start = {"initial": -0.0} if name == "add" and wide.kind == "f" else {}
    for block in deferred.blocks(shape, factors_fit) if factors else deferred.blocks(shape):
        lengths = {axis: block[axis].stop - block[axis].start for axis in axes}
        parts = [deferred.part(operand, block) for operand in factors or (data,)]
        parts = [expand(part, tuple(lengths.get(axis, n) for axis, n in enumerate(part.shape))) for part in parts]
        if factors:
            partial = _contract(parts[0], parts[1], axes, wide)
        else:
            partial = ufunc.reduce(parts[0], axes, wide, keepdims=True, **start)
        target = total[(*(slice(None) if axis in axes else cut for axis, cut in enumerate(block)), ...)]
        target[...] = ufunc(target, partial) if any(block[axis].start for axis in axes) else partial
    return total


def _contract(a: NDArray, b: NDArray, summed: tuple[int, ...], wide: np.dtype[Any]) -> NDArray:
    """`(a * b).sum(summed, keepdims=True)` as one batched matrix multiplication."""
    kept = [axis for axis in range(a.ndim) if axis not in summed]
    rows = [axis for axis in kept if b.shape[axis] == 1]
    columns = [axis for axis in kept if b.shape[axis] > 1 and a.shape[axis] == 1]
    batch = [axis for axis in kept if b.shape[axis] > 1 and a.shape[axis] > 1]
    terms = math.prod(a.shape[axis] for axis in summed)
    # Only floats reach BLAS, and f64 holds small integers exactly.
    through_f64 = wide.kind == "f" or _magnitude(a) * _magnitude(b) * terms < 1 << 53

    def matrices(array: NDArray, first: list[int], second: list[int], absent: list[int]) -> NDArray:
        ordered = array.astype(np.float64 if through_f64 else wide, copy=False).transpose(
            batch + first + second + absent
        )
        return ordered.reshape([math.prod(array.shape[axis] for axis in group) for group in (batch, first, second)])

    product = matrices(a, rows, list(summed), columns) @ matrices(b, list(summed), columns, rows)
    if through_f64 and wide.kind != "f":
        product = product.astype(np.int64).astype(wide)
    order = [*batch, *rows, *columns, *summed]
    lengths = [1 if axis in summed else max(a.shape[axis], b.shape[axis]) for axis in order]
    return product.reshape(lengths).transpose(np.argsort(order))  # type: ignore[no-any-return]


def _magnitude(array: NDArray) -> int:
    return max(-int(array.min()), int(array.max()))
