"""The meaning of `Scatter` and `Combine`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rise.ir.errors import RiseIndexError
from rise.ir.indexed import Combine
from rise.ir.interpreter.deferred import common_shape, expand
from rise.ir.interpreter.leaves import Leaf, Value, chosen, closed, faults_of, flatten, gathered, opened, with_shape
from rise.ir.interpreter.reductions import commuting
from rise.ir.interpreter.scope import Closure, Scope, meaning
from rise.ir.interpreter.views import checked_index
from rise.ir.patterns import Scatter
from rise.ir.values import NDArray


@meaning.register
def _scatter(term: Scatter, scope: Scope) -> Value:
    depth, base, values = scope.depth, scope[term.base], _flat(scope[term.values], scope.depth)
    given = flatten(opened(tuple(_flat(scope[indices], depth) for indices in term.indices), depth))
    indices = [checked_index(index, length) for index, length in zip(given, base.shape, strict=True)]
    result = _combined(scope[term.op], base, [index.array for index in indices], np.True_, values, depth)
    if (mask := faults_of(indices)) is None:
        return result
    fault = np.asarray(with_shape(mask.array, depth, values.shape).any(-1))
    if 0 in base.shape and not depth and fault:
        raise RiseIndexError("scatter: every index is out of range, since the array is empty")
    return result.faulted(Leaf(fault, depth))


@meaning.register
def _combine(term: Combine, scope: Scope) -> Value:
    counts, *indices, values = (_flat(leaf, scope.depth) for leaf in scope[term.updates])
    places = [index.array for index in indices]
    return _combined(scope[term.op], scope[term.base], places, counts.array, values, scope.depth)


def _flat(leaf: Leaf, depth: int) -> Leaf:
    return leaf.built().lifted(depth).moved(lambda array: array.reshape(*array.shape[:depth], math.prod(leaf.shape)))


def _combined(op: Closure, base: Leaf, indices: Sequence[NDArray], counts: Any, values: Leaf, depth: int) -> Leaf:
    """`base` with the one-dimensional `values` combined in, but for those that do not count or are out of range."""
    size = math.prod(base.shape)
    if not size or values.shape == (0,):
        return base
    targets = np.zeros((1,) * depth + values.shape, np.int64)
    for index, length in zip(indices, base.shape, strict=True):
        counts = counts & (index >= 0) & (index < length)
        targets = targets * length + index
    # What is left out goes to a spare place at the end.
    targets = np.where(counts, targets, size)
    flat, form = _flat(base, depth), commuting(op.function)
    if form and form.addend is op.function.params[1] and values.fault is None:
        result = Leaf(_by_ufunc(form.operations[0], flat.array, targets, values.array), depth, flat.fault)
    else:
        result = _by_sorting(op, flat, targets, values, depth)
    return result.moved(lambda array: array.reshape((*array.shape[:depth], *base.shape)))


def _by_ufunc(name: str, base: NDArray, targets: NDArray, values: NDArray) -> NDArray:
    batch, size = common_shape(array.shape[:-1] for array in (base, targets, values)), base.shape[-1]
    result = np.zeros((*batch, size + 1), base.dtype)
    result[..., :size] = base
    places = targets + np.arange(0, result.size, size + 1).reshape(*batch, 1)
    getattr(np, name).at(result.reshape(-1), places.reshape(-1), expand(values, places.shape).reshape(-1))
    return result[..., :size]


def _by_sorting(op: Closure, base: Leaf, targets: NDArray, values: Leaf, depth: int) -> Leaf:
    """Sorts the updates by target, and totals each run of equal targets by doubling."""
    order = np.argsort(targets, axis=-1, kind="stable")
    targets = np.take_along_axis(targets, order, -1)
    (count,), (size,) = values.shape, base.shape
    positions = np.arange(count).reshape(*[1] * depth, count)

    def at(array: Value, places: NDArray) -> Value:
        return gathered(array, depth + 1, [Leaf(places, depth + 1)])

    totals = at(values, order)
    for reach in (1 << power for power in range((count - 1).bit_length())):
        same = (positions >= reach) & (np.roll(targets, reach, -1) == targets)
        if not same.any():
            break
        earlier = at(closed(totals, depth, (count,)), positions - reach)
        totals = chosen(Leaf(same, depth + 1), op(depth + 1, earlier, totals), totals, depth + 1)
    ends = np.full((*targets.shape[:-1], size + 1), -1)
    is_end = (positions == count - 1) | (np.roll(targets, -1, -1) != targets)
    np.put_along_axis(ends, np.where(is_end, targets, size), positions, -1)
    ends, old = ends[..., :size], opened(base, depth)
    new = op(depth + 1, old, at(closed(totals, depth, (count,)), ends))
    return flatten(closed(chosen(Leaf(ends >= 0, depth + 1), new, old, depth + 1), depth, (size,)))[0]
