"""The meaning of maps, and of the patterns that only move elements."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rise.ir.interpreter.deferred import Shape, blocks, compact, part, varying
from rise.ir.interpreter.leaves import (
    Leaf,
    Value,
    closed,
    concatenated,
    counting,
    each,
    elementwise,
    flatten,
    gathered,
    moved,
    opened,
    with_shape,
)
from rise.ir.interpreter.schedule import subscripts_of
from rise.ir.interpreter.scope import Scope, meaning, values_of
from rise.ir.patterns import (
    Concat,
    Generate,
    Index,
    Join,
    Map,
    Pad,
    Provided,
    Replicate,
    Require,
    Slice,
    Slide,
    Split,
    Transpose,
    Zip,
)
from rise.ir.types import BOOL, I64
from rise.ir.values import NDArray


@meaning.register
def _map(term: Map, scope: Scope) -> Value:
    elements = (opened(scope[array], scope.depth, term.depth) for array in term.arrays)
    return closed(scope[term.f](scope.depth + term.depth, *elements), scope.depth, scope.shape(term.type, term.depth))


@meaning.register
def _generate(term: Generate, scope: Scope) -> Value:
    shape = tuple(map(scope.size, term.shape))
    indices = (counting(range(length), axis) for axis, length in enumerate(shape, scope.depth))
    return closed(scope[term.f](scope.depth + len(shape), *indices), scope.depth, shape)


@meaning.register
def _zip(term: Zip, scope: Scope) -> Value:
    return values_of(term.arrays, scope)


@meaning.register
def _provided(term: Provided, scope: Scope) -> Value:
    number = scope[term.number]
    outside = (number.array < scope.size(term.low)) | (number.array > scope.size(term.high))
    mask = Leaf(np.asarray(outside if number.fault is None else outside | number.fault), number.outer)
    return each(lambda leaf: leaf.faulted(mask), scope[term.value]) if mask.array.any() else scope[term.value]  # type: ignore[no-any-return]


@meaning.register
def _require(term: Require, scope: Scope) -> Any:
    return scope[term.value]


@meaning.register
def _concatenate(term: Concat, scope: Scope) -> Value:
    return concatenated(values_of(term.arrays, scope), scope.depth, term.axis)


def _along(position: int, subscript: slice | None) -> tuple[Any, ...]:
    return (*[slice(None)] * position, subscript)


@meaning.register
def _slide(term: Slide, scope: Scope) -> Value:
    position, size = scope.depth + term.axis, scope.size(term.size)

    def windows(array: NDArray) -> NDArray:
        every = np.moveaxis(sliding_window_view(array, size, position), -1, position + 1)
        return every[_along(position, slice(None, None, term.step))]

    return moved(scope[term.xs], scope.depth, windows)


def _reshaping(position: int, removed: int, added: Shape) -> Callable[[NDArray], NDArray]:
    def reshape(array: NDArray) -> NDArray:
        axes = range(position, position + removed)
        constant = array.size and not any(array.strides[axis] and array.shape[axis] > 1 for axis in axes)
        small = compact(array, () if constant else axes)
        middle = (1,) * len(added) if constant else added
        small = small.reshape(*small.shape[:position], *middle, *small.shape[axes.stop :])
        return with_shape(small, 0, (*array.shape[:position], *added, *array.shape[axes.stop :]))

    return reshape


@meaning.register
def _split(term: Split, scope: Scope) -> Value:
    added = scope.shape(term.type, term.axis + 2)[term.axis :]
    return moved(scope[term.xs], scope.depth, _reshaping(scope.depth + term.axis, 1, added))


@meaning.register
def _join(term: Join, scope: Scope) -> Value:
    added = scope.shape(term.type, term.axis + 1)[term.axis :]
    return moved(scope[term.xs], scope.depth, _reshaping(scope.depth + term.axis, 2, added))


def _to_front(value: Value, depth: int, axes: tuple[int, ...]) -> Value:
    front = (*range(depth), *(depth + axis for axis in axes))
    return moved(value, depth, lambda a: a.transpose((*front, *(axis for axis in range(a.ndim) if axis not in front))))


@meaning.register
def _transpose(term: Transpose, scope: Scope) -> Value:
    return _to_front(scope[term.xs], scope.depth, term.axes)


@meaning.register
def _slice(term: Slice, scope: Scope) -> Value:
    position, start, count = scope.depth + term.axis, scope.size(term.start), scope.size(term.count)

    def cut(array: NDArray) -> NDArray:
        stepped = array[_along(position, slice(start, None, term.step) if term.step else slice(start, start + 1))]
        return with_shape(stepped[_along(position, slice(count))], position, (count,))

    return moved(scope[term.xs], scope.depth, cut)


@meaning.register
def _replicate(term: Replicate, scope: Scope) -> Value:
    position, size = scope.depth + term.axis, scope.size(term.size)
    return moved(scope[term.xs], scope.depth, lambda a: with_shape(a[_along(position, None)], position, (size,)))


@meaning.register
def _subscript(term: Index, scope: Scope) -> Value:
    array, subscripts = subscripts_of(term)
    shape = scope.shape(array.type)
    indices = [checked_index(scope[index], shape[axis]) for axis, index in subscripts.items()]
    return gathered(_to_front(scope[array], scope.depth, tuple(subscripts)), scope.depth, indices)


def checked_index(index: Leaf, length: int) -> Leaf:
    """An index counted from the start, and at fault where it is out of range."""
    places = elementwise(lambda i: np.where(i < 0, i + length, i), [index], I64)
    outside = elementwise(lambda i: np.asarray((i < 0) | (i >= length)), [places], BOOL)
    any_outside = any(part(outside.data, block).any() for block in blocks(varying(outside.data)))
    return places.faulted(outside) if any_outside else places


@meaning.register
def _pad(term: Pad, scope: Scope) -> Value:
    depth, widths = scope.depth, (scope.size(term.before), scope.size(term.after))
    if widths == (0, 0):
        return scope[term.xs]  # type: ignore[no-any-return]
    shape = scope.shape(term.xs.type)
    if term.value is None:
        places = np.pad(np.arange(shape[term.axis]), widths, term.mode)  # type: ignore[call-overload]

        def take(array: NDArray) -> NDArray:
            padded = compact(array, [depth + term.axis]).take(places, depth + term.axis)
            return with_shape(padded, depth, (*shape[: term.axis], len(places), *array.shape[depth + term.axis + 1 :]))

        return moved(scope[term.xs], depth, take)

    def surround(leaf: Leaf, value: Leaf) -> Leaf:
        borders = [closed(value, depth, (*shape[: term.axis], width, *shape[term.axis + 1 :])) for width in widths]
        return flatten(concatenated([borders[0], leaf, borders[1]], depth, term.axis))[0]

    return each(surround, scope[term.xs], scope[term.value])
