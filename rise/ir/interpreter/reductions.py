"""The meaning of the patterns whose steps may be regrouped: `Reduce` and `Scan`."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from rise.ir.interpreter import deferred, sums
from rise.ir.interpreter.deferred import Shape
from rise.ir.interpreter.leaves import (
    Leaf,
    Value,
    closed,
    concatenated,
    each,
    flatten,
    moved,
    opened,
    sliced,
    unflatten,
)
from rise.ir.interpreter.loops import last, left_fold, stacked
from rise.ir.interpreter.scope import Closure, Scope, meaning
from rise.ir.operations import COMMUTATIVE
from rise.ir.patterns import Map, Reduce, Scan
from rise.ir.terms import Get, Lambda, Op, Term, Tuple, Var
from rise.ir.values import NDArray


@dataclass(frozen=True)
class Commuting:
    """A step `state (+) addend`, with a commutative operation for each leaf, whose addend does not use the state."""

    operations: tuple[str, ...]
    addend: Term


def commuting(function: Lambda) -> Commuting | None:
    state = function.params[0]
    return _commuting(function.body, state, frozenset({state}))


def _commuting(step: Term, state: Term, states: frozenset[Var]) -> Commuting | None:
    """`state` is the part of the state that `step` replaces, and `states` are the variables that hold any part."""
    match step:
        case Op(name) if name in COMMUTATIVE:
            addends = []
            while step is not state:
                if not isinstance(step, Op) or step.name != name:
                    return None
                step, addend = step.args if states.isdisjoint(step.args[1].free) else step.args[::-1]
                if not states.isdisjoint(addend.free):
                    return None
                addends.append(addend)
            return Commuting((name,), reduce(lambda a, b: Op(name, (a, b)), reversed(addends)))
        case Tuple(items, names):
            found = [_commuting(item, Get(state, position), states) for position, item in enumerate(items)]
            parts = [part for part in found if part]
            if len(parts) == len(items):
                operations = tuple(name for part in parts for name in part.operations)
                return Commuting(operations, Tuple(tuple(part.addend for part in parts), names))
        case Map(function, arrays, depth) if state in arrays and len(arrays) > 1:
            position = arrays.index(state)
            own = function.params[position]
            params, others = (items[:position] + items[position + 1 :] for items in (function.params, arrays))
            inner = _commuting(function.body, own, states.difference(function.params) | {own})
            if inner and all(states.isdisjoint(other.free) for other in others):
                return Commuting(inner.operations, Map(Lambda(params, inner.addend), others, depth))  # type: ignore[arg-type]
    return None


def _addends(op: Closure, form: Commuting, xs: Value, depth: int, shape: Shape) -> list[Leaf]:
    inside = op.scope.bind([(op.function.params[1], opened(xs, depth, len(shape)))], depth + len(shape))
    return flatten(closed(inside.run(form.addend), depth, shape))


def _same_types(op: Closure) -> bool:
    state, element = op.function.params
    return state.type is element.type


def reduced(op: Closure, xs: Value, init: Value, depth: int, shape: Shape) -> Value:
    """`init`, then the elements along the first axes of `xs`, which have this `shape`, combined in C order."""
    if 0 in shape:
        return init
    if form := commuting(op.function):
        leaves = zip(form.operations, _addends(op, form, xs, depth, shape), flatten(init), strict=True)
        return unflatten(op.function.body.type, (sums.reduce_leaf(*leaf, depth, len(shape)) for leaf in leaves))
    if not _same_types(op):
        return last(left_fold(op, xs, init, depth, shape), init)
    for axis in reversed(range(len(shape))):
        total = _reduce_in_pieces(op, opened(xs, depth, axis), depth + axis, shape[axis])
        xs = closed(total, depth, shape[:axis])
    return each(Leaf.built, op(depth, init, xs))


def _reduce_in_pieces(op: Closure, xs: Value, depth: int, length: int) -> Value:
    size = max((math.prod(leaf.data.shape) for leaf in flatten(xs)), default=0)
    step = max(length * deferred.LARGE // max(size, 1), 1)
    pieces = (
        _reduce_tree(op, sliced(xs, depth, slice(start, start + step)), depth, min(step, length - start))
        for start in range(0, length, step)
    )
    return reduce(partial(op, depth), pieces)


def _pairwise(op: Closure, left: Value, right: Value, depth: int, length: int) -> Value:
    return each(Leaf.built, closed(op(depth + 1, opened(left, depth), opened(right, depth)), depth, (length,)))


def _neighbours(op: Closure, xs: Value, depth: int, length: int) -> Value:
    """Elements 0 and 1 combined, then 2 and 3, and so on; an odd one at the end is left out."""
    left, right = (sliced(xs, depth, slice(start, length - length % 2, 2)) for start in (0, 1))
    return _pairwise(op, left, right, depth, length // 2)


def _reduce_tree(op: Closure, xs: Value, depth: int, length: int) -> Value:
    xs = each(Leaf.built, xs)
    while length > 1:
        pairs = _neighbours(op, xs, depth, length)
        xs = concatenated([pairs, sliced(xs, depth, slice(-1, None))], depth) if length % 2 else pairs
        length = (length + 1) // 2
    return sliced(xs, depth, 0)


def _scan_tree(op: Closure, xs: Value, depth: int, length: int) -> Value:
    if length < 2:
        return xs
    odd = _scan_tree(op, _neighbours(op, xs, depth, length), depth, length // 2)
    count = (length - 1) // 2
    even = _pairwise(op, sliced(odd, depth, slice(count)), sliced(xs, depth, slice(2, None, 2)), depth, count)
    evens_then_odds = concatenated([sliced(xs, depth, slice(1)), even, odd], depth)
    return moved(evens_then_odds, depth, partial(_interleave, axis=depth))


def _interleave(array: NDArray, axis: int) -> NDArray:
    places = np.arange(array.shape[axis])
    return array.take(places // 2 + places % 2 * ((len(places) + 1) // 2), axis)


@meaning.register
def _reduce(term: Reduce, scope: Scope) -> Value:
    return reduced(scope[term.f], scope[term.xs], scope[term.init], scope.depth, scope.shape(term.xs.type, term.depth))


@meaning.register
def _scan(term: Scan, scope: Scope) -> Value:
    return scanned(scope[term.f], scope[term.xs], scope[term.init], scope.depth, scope.shape(term.type, 1))


def scanned(op: Closure, xs: Value, init: Value, depth: int, shape: Shape) -> Value:
    """`init` combined with each prefix along the first axis of `xs`."""
    form = commuting(op.function)
    if shape == (0,) or not (form or _same_types(op)):
        return stacked(list(left_fold(op, xs, init, depth, shape)), init, depth)
    if form:
        leaves = zip(form.operations, _addends(op, form, xs, depth, shape), flatten(init), strict=True)
        return unflatten(op.function.body.type, (sums.scan_leaf(*leaf, depth) for leaf in leaves))
    prefixes = _scan_tree(op, xs, depth, shape[0])
    return _pairwise(op, closed(init, depth, shape), prefixes, depth, shape[0])
