"""The meaning of the index form and of the low-level patterns, which work on the current ranges of their axes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from rise.ir.analysis.conditions import axes_in, extreme_in
from rise.ir.calls import WORD, Call, Part, Word, Words
from rise.ir.faults import fault_error
from rise.ir.indexed import Bind, Checked, Gen, Pack, Prefix, Read, Red, Store
from rise.ir.interpreter import sums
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
    unflatten,
)
from rise.ir.interpreter.reductions import reduced, scanned
from rise.ir.interpreter.scope import Scope, meaning, values_of
from rise.ir.lowered import (
    WHOLE,
    AddFragment,
    AsArrays,
    AsMatrix,
    Bordered,
    FoldTiles,
    Fused,
    MapBlocks,
    MapFragment,
    Mma,
    ReduceFragment,
    Reshape,
    Tile,
    Tiled,
)
from rise.ir.sizes import Axis, Size
from rise.ir.terms import Idx, Name
from rise.ir.types import Type, leaf_types, scalar_of, shape_of
from rise.ir.values import NDArray

MOST_TILES = 64
"""With more tiles than this, a launch is evaluated on its whole range at once, which means the same."""


class _Points:
    """All points of the current ranges of some axes, as new batch axes."""

    def __init__(self, axes: Sequence[Axis], scope: Scope) -> None:
        spans = [scope.range(axis) for axis in axes]
        self.outer, self.depth = scope.depth, scope.depth + len(axes)
        self.shape, self.origin = tuple(map(len, spans)), tuple(span.start for span in spans)
        self.indices = {axis: counting(scope.range(axis), position) for position, axis in enumerate(axes, scope.depth)}

    def inside(self, scope: Scope, more: Iterable[tuple[Name, Value]] = ()) -> Scope:
        return scope.bind([*self.indices.items(), *more], self.depth)

    def read(self, array: Value, axes: Sequence[Axis]) -> Value:
        return gathered(array, self.depth, [self.indices[axis] for axis in axes])

    def collect(self, elements: Value) -> Value:
        return closed(elements, self.outer, self.shape, self.origin)


@meaning.register
def _generate(term: Gen | Tile, scope: Scope) -> Value:
    points = _Points(term.axes, scope)
    return points.collect(points.inside(scope.enter(term)).run(term.body))


@meaning.register
def _read(term: Read, scope: Scope) -> Value:
    return gathered(scope[term.array], scope.depth, values_of(term.indices, scope))


@meaning.register
def _reduce(term: Red, scope: Scope) -> Value:
    points = _Points(term.axes, scope)
    elements = closed(points.inside(scope.enter(term)).run(term.body), scope.depth, points.shape)
    operands = scope[term.op], elements, scope[term.init], scope.depth, points.shape
    if isinstance(term, Prefix):
        return gathered(scanned(*operands), scope.depth, [scope[term.last]])
    return reduced(*operands)


@meaning.register
def _bind(term: Bind, scope: Scope) -> Value:
    return each(Leaf.built, scope[term.value])


@meaning.register
def _store(term: Store, scope: Scope) -> Any:
    inside = scope.enter(term)
    last_reader = {name: position for position, part in enumerate(term.children) for name in part.free}
    for position, bind in enumerate(term.binds):
        inside = inside.bind(zip(bind.variables, flatten(inside.run(bind)), strict=True))
        inside.names = {name: value for name, value in inside.names.items() if last_reader.get(name, 0) > position}
    return inside.run(term.body)


@meaning.register
def _checked(term: Checked, scope: Scope) -> Any:
    if scope[term.fault].array.any():
        raise fault_error(term.causes)
    return scope[term.result]


@meaning.register
def _pack(term: Pack, scope: Scope) -> Value:
    return unflatten(term.whole, iter(values_of(term.leaves, scope)))


def _cuts(term: Tiled | FoldTiles, scope: Scope) -> list[list[range]]:
    """The tiles along each axis; the last may be short."""
    spans = [scope.range(axis) for axis in term.axes]
    sizes = [size or max(len(span), 1) for span, size in zip(spans, term.sizes or [WHOLE] * len(spans), strict=True)]
    return [[span[start : start + n] for start in range(0, len(span), n)] for span, n in zip(spans, sizes, strict=True)]


@meaning.register
def _map_tiles(term: Tiled, scope: Scope) -> Any:
    inside = scope.enter(term)
    lengths = (len(scope.range(axis)) for axis in term.axes)
    count = math.prod(
        -(-length // (size or length or 1)) for length, size in zip(lengths, term.sizes or (), strict=False)
    )
    if not isinstance(term, MapBlocks) or not 1 < count <= MOST_TILES:
        return inside.run(term.body)
    cuts = _cuts(term, scope)

    def joined(spans: tuple[range, ...]) -> Value:
        if len(spans) < len(cuts):
            return concatenated([joined((*spans, span)) for span in cuts[len(spans)]], scope.depth, len(spans))
        block = inside.narrow(zip(term.axes, spans, strict=True))
        points = _Points(term.axes, block)
        return points.collect(points.read(block.run(term.body), term.axes))

    return joined(())


@meaning.register
def _fold_tiles(term: FoldTiles, scope: Scope) -> Any:
    inside, state = scope.enter(term), scope[term.init]
    for spans in itertools.product(*_cuts(term, scope)):
        step = inside.narrow(zip(term.axes, spans, strict=True))
        if all(_is_met(gap, step) for gap in term.live):
            state = each(Leaf.built, step.bind(_states(term, state, scope)).run(term.body))
    return state


def _is_met(gap: Size, scope: Scope) -> bool:
    box = {axis: (scope.range(axis).start, scope.range(axis).stop - 1) for axis in axes_in(gap)}
    return bool(scope.run(Idx(extreme_in(gap, box, True))).array.max() >= 0)


def _states(term: FoldTiles, state: Value, scope: Scope) -> list[tuple[Name, Value]]:
    if not term.carried:
        return [(term.state, state)]
    assert isinstance(term.init, Tile)
    points, (fragment, *fields) = _Points(term.rows, scope), flatten(state)
    place = [points.indices[x] if x in term.rows else scope.run(Idx(scope.range(x).start)) for x in term.init.axes]
    rows = (points.collect(gathered(field, points.depth, place)) for field in fields)
    return [(term.state, fragment), *zip(term.carried, rows, strict=True)]


@meaning.register
def _multiply_accumulate(term: Mma, scope: Scope) -> Value:
    results, points = _Points(term.axes, scope), _Points((*term.axes, *term.reduced), scope)
    (total,) = flatten(results.read(scope[term.c], term.axes))
    shape = points.shape[len(term.axes) :]
    if 0 not in shape:
        element = Scope(scope.scheduler, scope.sizes).run(term.primitive.element)
        products = element(points.depth, *(points.read(scope[operand], operand.axes) for operand in (term.a, term.b)))
        (terms,) = flatten(closed(products, results.depth, shape))
        total = sums.reduce_leaf("add", terms, total, results.depth, len(shape))
    return results.collect(total)


@meaning.register
def _call(term: Call, scope: Scope) -> Any:
    return Scope(scope.scheduler, scope.sizes).run(term.primitive.element)(scope.depth, *values_of(term.args, scope))


def _as_words(array: NDArray) -> NDArray:
    whole = array.shape[-1] // (each := WORD.bytes // array.itemsize) * each
    return np.ascontiguousarray(array[..., :whole]).view(WORD.dtype)


@meaning.register
def _word(term: Word, scope: Scope) -> Value:
    def packed(*items: NDArray) -> NDArray:
        return _as_words(np.stack(np.broadcast_arrays(*items), -1))[..., 0]

    return elementwise(packed, values_of(term.items, scope), WORD)


@meaning.register
def _part(term: Part, scope: Scope) -> Value:
    def unpacked(words: NDArray) -> NDArray:
        return np.ascontiguousarray(words[..., None]).view(term.scalar.dtype)[..., term.position]

    return elementwise(unpacked, [scope[term.word]], term.scalar)


@meaning.register
def _words(term: Words, scope: Scope) -> Value:
    return Leaf(_as_words(scope[term.array].array), scope[term.array].outer)


@meaning.register
def _map_fragment(term: MapFragment, scope: Scope) -> Value:
    points = _Points(term.axes, scope)
    element = points.read(scope[term.fragment], term.axes)
    return points.collect(points.inside(scope.enter(term), [(term.element, element)]).run(term.body))


@meaning.register
def _add_fragment(term: AddFragment, scope: Scope) -> Value:
    points = _Points(term.axes, scope)
    parts = flatten(tuple(points.read(scope[fragment], term.axes) for fragment in term.children))
    return points.collect(elementwise(np.add, parts, scalar_of(term.type)))


@meaning.register
def _reduce_fragment(term: ReduceFragment, scope: Scope) -> Value:
    points = _Points(term.axes, scope)
    return points.collect(points.inside(scope.enter(term), [(term.held, scope[term.fragment])]).run(term.body))


@meaning.register
def _reshape(term: Reshape, scope: Scope) -> Value:
    shape, depth = scope.shape(term.type), scope.depth
    return moved(each(Leaf.built, scope[term.body]), depth, lambda array: array.reshape(array.shape[:depth] + shape))


@meaning.register
def _as_arrays(term: AsArrays, scope: Scope) -> Value:
    def taken(field: Leaf, shape: tuple[Size, ...], type_: Type) -> Value:
        depth, dropped = scope.depth, len(shape_of(term.body.type)) - term.kept_axes(shape)
        first: Any = (..., *[0] * dropped)
        lengths = scope.shape(type_)
        return moved(field.built(), depth, lambda array: array[first].reshape(array.shape[:depth] + lengths))

    return unflatten(term.type, map(taken, flatten(scope[term.body]), term.shapes, leaf_types(term.type)))


@meaning.register
def _bordered(term: Bordered, scope: Scope) -> Value:
    def patched(whole: Leaf, interior: Leaf) -> Leaf:
        array, box = np.array(whole.lifted(scope.depth).array), zip(term.corner, interior.shape, strict=True)
        array[(slice(None),) * scope.depth + tuple(slice(start, start + length) for start, length in box)] = (
            interior.array
        )
        return Leaf(array, scope.depth)

    return unflatten(term.type, map(patched, *(flatten(scope[part]) for part in term.children)))


@meaning.register
def _unchanged(term: AsMatrix | Fused, scope: Scope) -> Any:
    return scope[term.children[0]]
