"""Values, for all points of the enclosing maps at once.

A value is a `Leaf` or a tuple of values: an array of tuples is held as a tuple of arrays. Each enclosing map or
generator adds a batch axis in front, and `depth` counts them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import TypeAlias

import numpy as np

from rise.ir.interpreter import deferred, scalars
from rise.ir.interpreter.deferred import Data, Deferred, Shape, common_shape, compact, expand
from rise.ir.types import TupleType, Type, element_of, scalar_of, type_of_dtype
from rise.ir.values import NDArray

Value: TypeAlias = "Leaf | tuple[Value, ...]"


@dataclass(slots=True, eq=False)
class Leaf:
    """An array of scalars under `outer` batch axes. A batch axis has length 1 if the value does not depend on it."""

    data: Data
    outer: int = 0
    fault: NDArray | None = None
    """Where an element came from an index out of range; it has the same axes as `data`."""
    origin: Shape = ()
    """For a tile: the absolute coordinates of its first element."""

    @property
    def array(self) -> NDArray:
        return deferred.build(self.data)

    @property
    def shape(self) -> Shape:
        """Without the batch axes."""
        return self.data.shape[self.outer :]

    def moved(self, view: Callable[[NDArray], NDArray], outer: int | None = None) -> Leaf:
        fault = None if self.fault is None else view(self.fault)
        return Leaf(deferred.move(self.data, view), self.outer if outer is None else outer, fault, self.origin)

    def lifted(self, depth: int) -> Leaf:
        """The same value under `depth` batch axes."""
        if depth == self.outer:
            return self
        new_axes = (*[slice(None)] * self.outer, *[None] * (depth - self.outer))
        return self.moved(lambda array: array[new_axes], depth)

    def built(self) -> Leaf:
        """As if stored in memory: a product is now rounded."""
        return Leaf(self.array, self.outer, self.fault, self.origin)

    def faulted(self, mask: Leaf | None) -> Leaf:
        """This value, made an error to use wherever the scalar `mask` is true."""
        if mask is None:
            return self
        leaf = self.lifted(max(self.outer, mask.outer))
        fault = mask.lifted(len(leaf.data.shape)).array
        fault = fault if leaf.fault is None else fault | compact(leaf.fault)
        return Leaf(leaf.data, leaf.outer, with_shape(fault, leaf.outer, leaf.shape), leaf.origin)


def with_shape(array: NDArray, depth: int, shape: Shape) -> NDArray:
    """`array` with the axes that follow the batch axes broadcast to `shape`."""
    return expand(np.asarray(array), (*array.shape[:depth], *shape, *array.shape[depth + len(shape) :]))


def each(function: Callable[..., Leaf], first: Value, *more: Value) -> Value:
    """`function` on corresponding leaves."""
    if isinstance(first, Leaf):
        return function(first, *more)
    return tuple([each(function, *items) for items in zip(first, *more, strict=True)])  # type: ignore[arg-type]


def flatten(value: Value) -> list[Leaf]:
    return [value] if isinstance(value, Leaf) else [leaf for item in value for leaf in flatten(item)]


def unflatten(type_: Type, leaves: Iterator[Value]) -> Value:
    element = element_of(type_)
    return (
        tuple([unflatten(item, leaves) for item in element.items]) if isinstance(element, TupleType) else next(leaves)
    )


def moved(value: Value, depth: int, view: Callable[[NDArray], NDArray]) -> Value:
    """`view` on each array, which it is given under `depth` batch axes."""
    return each(lambda leaf: leaf.lifted(depth).moved(view), value)


def opened(value: Value, depth: int, count: int = 1) -> Value:
    """The elements of an array: its first `count` axes become batch axes."""

    def open_leaf(leaf: Leaf) -> Leaf:
        leaf = leaf.lifted(depth)
        return Leaf(leaf.data, depth + count, leaf.fault, leaf.origin[count:])

    return each(open_leaf, value)


def closed(value: Value, depth: int, shape: Shape, origin: Shape = ()) -> Value:
    """The inverse of `opened`: the batch axes after the first `depth` become the axes of an array."""

    def close_leaf(leaf: Leaf) -> Leaf:
        leaf = leaf.lifted(depth + len(shape)).moved(lambda array: with_shape(array, depth, shape), depth)
        leaf.origin = (*(origin or [0] * len(shape)), *leaf.origin) if origin or leaf.origin else ()
        return leaf

    return each(close_leaf, value)


def sliced(value: Value, depth: int, *subscripts: int | slice) -> Value:
    return moved(value, depth, lambda array: array[(*[slice(None)] * depth, *subscripts, ...)])


def counting(span: range, axis: int) -> Leaf:
    """The scalar that runs over `span` along one batch axis."""
    return Leaf(np.arange(span.start, span.stop, dtype=np.int64).reshape(*[1] * axis, len(span)), axis + 1)


def elementwise(function: scalars.Function, args: Sequence[Leaf], result: Type, name: str = "") -> Leaf:
    """An operation on scalars. Faults spread, except from the side of a `where` that is not chosen."""
    depth = max(arg.outer for arg in args)
    args = [arg.lifted(depth) for arg in args]
    data = deferred.apply(function, [arg.data for arg in args], scalar_of(result), name == "multiply")
    faults = [None if arg.fault is None else compact(arg.fault) for arg in args]
    if name == "where" and not (faults[1] is None and faults[2] is None):
        faults[1:] = [np.where(compact(args[0].array), *(False if fault is None else fault for fault in faults[1:]))]
    present = [fault for fault in faults if fault is not None]
    return Leaf(data, depth, np.asarray(reduce(np.logical_or, present)) if present else None)


def chosen(mask: Leaf, if_true: Value, if_false: Value, depth: int) -> Value:
    """`where` on values of any type, by a scalar mask."""

    def choose(a: Leaf, b: Leaf) -> Leaf:
        sides = flatten(opened((a, b), depth, len(a.shape)))
        picked = elementwise(np.where, [mask, *sides], type_of_dtype(a.data.dtype), "where")
        return flatten(closed(picked, depth, a.shape))[0]

    return each(choose, if_true, if_false)


def concatenated(values: Sequence[Value], depth: int, axis: int = 0) -> Value:
    position = depth + axis

    def join(arrays: list[NDArray]) -> NDArray:
        parts = [compact(array, [position]) for array in arrays]
        others = common_shape((*part.shape[:position], 1, *part.shape[position + 1 :]) for part in parts)
        parts = [expand(part, (*others[:position], part.shape[position], *others[position + 1 :])) for part in parts]
        whole = np.concatenate(parts, position)
        shape = arrays[0].shape
        return with_shape(whole, depth, (*shape[depth:position], whole.shape[position], *shape[position + 1 :]))

    def join_leaves(*given: Leaf) -> Leaf:
        leaves = [leaf.lifted(depth) for leaf in given]
        fault = None
        if any(leaf.fault is not None for leaf in leaves):
            fault = join([np.broadcast_to(False, x.data.shape) if x.fault is None else x.fault for x in leaves])
        return Leaf(join([leaf.array for leaf in leaves]), depth, fault, leaves[0].origin)

    return each(join_leaves, *values)


def gathered(value: Value, depth: int, indices: Sequence[Leaf]) -> Value:
    """The element at `indices` of the first axes, in absolute coordinates. An index out of range is clamped."""
    subscripts, mask = [index.lifted(depth).data for index in indices], faults_of(indices)

    def gather(leaf: Leaf) -> Leaf:
        def clamped(arrays: Iterable[NDArray]) -> list[NDArray]:
            sides = zip(arrays, (*leaf.origin, *[0] * len(indices)), leaf.shape, strict=False)
            return [np.asarray(np.minimum(np.maximum(index - start, 0), length - 1)) for index, start, length in sides]

        if any(isinstance(index, Deferred) for index in subscripts) and _is_table(leaf, len(indices)):
            # The indices are too many to build, so the elements are too.
            table, scalar = leaf.array.reshape(leaf.shape), scalar_of(type_of_dtype(leaf.data.dtype))
            return Leaf(deferred.apply(lambda *at: table[tuple(clamped(at))], subscripts, scalar), depth)
        places = clamped(compact(deferred.build(index)) for index in subscripts)
        result = leaf.lifted(depth).moved(lambda array: _take(array, depth, places))
        result.origin = leaf.origin[len(indices) :]
        return result

    return each(lambda leaf: gather(leaf).faulted(mask), value)


def _is_table(leaf: Leaf, rank: int) -> bool:
    """Whether this is one plain array of that rank for the whole batch."""
    plain = leaf.fault is None and not isinstance(leaf.data, Deferred)
    return plain and len(leaf.shape) == rank and 0 not in leaf.shape and set(leaf.data.shape[: leaf.outer]) <= {1}


def _take(array: NDArray, depth: int, places: Sequence[NDArray]) -> NDArray:
    inner = array.shape[depth + len(places) :]
    if not array.size:
        return np.broadcast_to(np.zeros((), array.dtype), (1,) * depth + inner)
    array = compact(array)
    places = [
        place if length > 1 else np.zeros(1, int) for place, length in zip(places, array.shape[depth:], strict=False)
    ]
    if all(place.size == 1 for place in places):
        taken = array[(*[slice(None)] * depth, *(place.item() for place in places), ...)]
    else:
        batch = [np.arange(n).reshape(n, *[1] * (depth - 1 - axis)) for axis, n in enumerate(array.shape[:depth])]
        taken = array[(*batch, *places)]
    return with_shape(taken, depth, inner)


def faults_of(leaves: Iterable[Leaf]) -> Leaf | None:
    """Where any of these scalars is an error to use."""
    masks = [Leaf(leaf.fault, leaf.outer) for leaf in leaves if leaf.fault is not None]
    if not masks:
        return None
    depth = max(mask.outer for mask in masks)
    return Leaf(np.asarray(reduce(np.logical_or, [compact(mask.lifted(depth).array) for mask in masks])), depth)
