"""Programs on Dask's arrays, block by block, with as much of each neighbour as the program's footprint needs."""

from __future__ import annotations

import copy
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from rise.api.instances import is_instance
from rise.ir.errors import RiseError, RiseTypeError, RiseValueError, ShapeError
from rise.ir.sizes import Size, Symbol
from rise.ir.terms import Lambda
from rise.ir.types import TupleType, Type, array_of, element_of, shape_of
from rise.lang.axes import as_axes
from rise.lang.dtypes import dtype_of
from rise.lang.specs import Array
from rise.tools.frameworks.footprints import Footprint, footprints
from rise.tools.program import Program, program

Labels: TypeAlias = Sequence[Symbol | None]
"""For each axis of an array, the symbol of its length if it is split."""


def footprint(function: Callable[..., Any], /, *args: Any, axes: Any = None, **constants: Any) -> dict[int, Footprint]:
    """For each of `axes` of the first argument, by default all, what a block needs from its neighbours.

    The `rise.Array`s and Dask arrays among the arguments are those that are split. Others go whole to each block.
    """
    call = _Call(program(function), args, constants)
    found = call.analysed(as_axes("footprint", axes, call.arrays[0].ndim))[2]
    return {int(symbol.name.removeprefix("axis")): value for symbol, value in found.items()}


def map_overlap(function: Callable[..., Any], /, *args: Any, **constants: Any) -> Any:
    """What the program gives for whole arrays, as a Dask array or a tuple of them, computed block by block."""
    import dask.array as da

    call = _Call(program(function), args, constants)
    if not all(isinstance(array, da.Array) for array in call.arrays):
        raise RiseTypeError("map_overlap takes Dask arrays, and a rise.Array has no data")
    labels, term, found = call.analysed()
    chunks = {symbol: _chunks(call.arrays, labels, symbol, each.shortest) for symbol, each in found.items()}
    split = [_Split(symbol, chunks[symbol], found[symbol]) for symbol in found]
    for lengths in itertools.product(*({*axis.extended} for axis in split)):
        call.check_alike(term, labels, dict(zip(found, lengths, strict=True)))

    inputs = [_with_neighbours(array, own, split) for array, own in zip(call.arrays, labels, strict=True)]
    numbers = [(da.arange(len(axis.chunks), chunks=1), (axis.symbol.name,)) for axis in split]
    results = _result_types(term.body.type)
    task = _Task(call.without_arrays(), labels, split, [shape_of(type_) for type_ in results])
    index = tuple(axis.symbol.name for axis in split)
    blocks = da.blockwise(
        task,
        index,
        *itertools.chain(*inputs, *numbers),
        adjust_chunks=dict.fromkeys(index, 1),
        align_arrays=False,
        concatenate=True,
        meta=np.empty((0,) * len(index), object),
        token=getattr(function, "__name__", "program"),
    )
    arrays = tuple(_picked(blocks, index, n, type_, chunks, call.arrays[0]) for n, type_ in enumerate(results))
    return arrays if _is_tuple(term.body.type) else arrays[0]


class _Call:
    """A program with all its arguments but the arrays that are split, which it takes when it is called."""

    def __init__(self, whole: Program, args: Sequence[Any], constants: dict[str, Any]) -> None:
        self._program, self._args, self._constants = whole, list(args), constants
        self._places = [n for n, arg in enumerate(args) if isinstance(arg, Array) or hasattr(arg, "__dask_graph__")]
        self.arrays = [args[n] for n in self._places]
        if not self.arrays:
            raise RiseTypeError("no argument is a Dask array, so there is nothing to split")
        if any(length != length for array in self.arrays for length in array.shape):
            raise ShapeError("a Dask array's shape is unknown; call its compute_chunk_sizes()")

    def __call__(self, *arrays: Any) -> Any:
        args = self._args.copy()
        for place, array in zip(self._places, arrays, strict=True):
            args[place] = array
        return self._program(*args, **self._constants)

    def without_arrays(self) -> _Call:
        bare = copy.copy(self)
        bare._args, bare.arrays = [None if n in self._places else arg for n, arg in enumerate(self._args)], []
        return bare

    def analysed(self, axes: Iterable[int] | None = None) -> tuple[list[Labels], Lambda, dict[Symbol, Footprint]]:
        """Each array's labels, the term in their symbols, and the footprints. `axes` are the first array's."""
        failure: Exception = ShapeError(f"the axes of {[array.shape for array in self.arrays]} do not line up")
        for labels, lengths in _alignments(self.arrays, axes):
            self._trace(labels, lengths)  # its errors are the program's own
            try:
                term = self._trace(labels, {})
                self.check_alike(term, labels, lengths)
            except RiseError as error:
                failure = RiseValueError(
                    f"the program has no footprint, since it needs the whole axis's length: {error}"
                )
            else:
                return labels, term, footprints(term, list(lengths))
        raise failure

    def check_alike(self, term: Lambda, labels: Sequence[Labels], lengths: Mapping[Symbol, int]) -> None:
        if not is_instance(self._trace(labels, lengths), term, lengths):
            raise RiseValueError(f"the program does something special where the lengths are {dict(lengths)}")

    def _trace(self, labels: Sequence[Labels], lengths: Mapping[Symbol, int]) -> Lambda:
        """The other arguments are constants here, so that a count among them is a fixed one."""
        stand_ins = tuple(
            Array([n if s is None else lengths.get(s, s) for s, n in zip(own, array.shape, strict=True)], array.dtype)
            for array, own in zip(self.arrays, labels, strict=True)
        )
        bare = self.without_arrays()
        return Program(lambda *arrays: bare(*arrays))._trace(stand_ins, {}).term


def _alignments(arrays: Sequence[Any], axes: Iterable[int] | None) -> Iterator[tuple[list[Labels], dict[Symbol, int]]]:
    """Arrays of different ranks line up at their last axes, as they broadcast, or else at their first."""
    rank = max(array.ndim for array in arrays)
    for firsts in dict.fromkeys([tuple(rank - array.ndim for array in arrays), (0,) * len(arrays)]):
        columns = {
            axis: [
                (array, axis - first)
                for array, first in zip(arrays, firsts, strict=True)
                if 0 <= axis - first < array.ndim
            ]
            for axis in range(rank)
        }
        if axes is None:
            split = [axis for axis, column in columns.items() if any(a.numblocks[n] > 1 for a, n in column)]
        else:
            split = [firsts[0] + axis for axis in axes]
        lengths = {axis: max(array.shape[n] for array, n in columns[axis]) for axis in split}
        if all(array.shape[n] in (1, lengths[axis]) for axis in split for array, n in columns[axis]):
            symbols = {axis: Symbol(f"axis{axis - firsts[0] if axes else axis}") for axis in split}
            labels: list[Labels] = [
                [symbols[axis] if lengths.get(axis) == n else None for axis, n in enumerate(array.shape, first)]
                for array, first in zip(arrays, firsts, strict=True)
            ]
            yield labels, {symbols[axis]: lengths[axis] for axis in split}


@dataclass(frozen=True)
class _Split:
    symbol: Symbol
    chunks: tuple[int, ...]
    footprint: Footprint

    @property
    def depth(self) -> int:
        return self.footprint.depth if len(self.chunks) > 1 else 0

    def halo(self, block: int) -> tuple[int, int]:
        """How many of its neighbours' elements come before a block's own, and how many after."""
        is_first, is_last = block == 0, block == len(self.chunks) - 1
        around = self.depth * self.footprint.wraps
        return (0 if is_first else self.depth + around * is_last), (0 if is_last else self.depth + around * is_first)

    def turn(self, block: int) -> int:
        """The roll that puts what Dask wraps round a block back in the order that it has in the whole array.

        The array's true ends are then the block's, so that stages which wrap and stages which do not are both right.
        """
        return self.depth * self.footprint.wraps * ((block == len(self.chunks) - 1) - (block == 0))

    @property
    def extended(self) -> list[int]:
        return [length + sum(self.halo(block)) for block, length in enumerate(self.chunks)]


@dataclass(frozen=True)
class _Task:
    call: _Call
    labels: Sequence[Labels]
    split: Sequence[_Split]
    result_shapes: Sequence[tuple[Size, ...]]

    def __call__(self, *given: Any) -> tuple[Any, ...]:
        """Takes a block of each array, and then its number along each axis that is split."""
        blocks, kept = list(given[: len(self.labels)]), {}
        for axis, (number,) in zip(self.split, given[len(self.labels) :], strict=True):
            start = axis.halo(int(number))[0]
            kept[axis.symbol] = slice(start, start + axis.chunks[number])
            for n, labels in enumerate(self.labels):
                if axis.symbol in labels and (turn := axis.turn(int(number))):
                    blocks[n] = np.roll(blocks[n], turn, labels.index(axis.symbol))
        found = self.call(*blocks)
        results = zip(found if isinstance(found, tuple) else (found,), self.result_shapes, strict=True)
        return tuple(result[tuple(kept.get(size, slice(None)) for size in shape)] for result, shape in results)  # type: ignore


def _chunks(arrays: Sequence[Any], labels: Sequence[Labels], symbol: Symbol, least: int) -> tuple[int, ...]:
    """Those of the most finely split array, merged until none is shorter than `least`."""
    from dask.array.overlap import ensure_minimum_chunksize

    given = [array.chunks[own.index(symbol)] for array, own in zip(arrays, labels, strict=True) if symbol in own]
    chunks = max(given, key=len)
    return (sum(chunks),) if sum(chunks) < 2 * least else tuple(ensure_minimum_chunksize(least, chunks))


def _with_neighbours(array: Any, labels: Labels, split: Sequence[_Split]) -> tuple[Any, tuple[str, ...]]:
    from dask.array.overlap import overlap

    axes = {labels.index(axis.symbol): axis for axis in split if axis.symbol in labels}
    extended = overlap(
        array.rechunk({n: axis.chunks for n, axis in axes.items()}),
        {n: axis.depth for n, axis in axes.items()},
        {n: "periodic" if axis.footprint.wraps else "none" for n, axis in axes.items()},
    )
    return extended, tuple(f"whole{n}" if label is None else label.name for n, label in enumerate(labels))


def _is_tuple(result: Type) -> bool:
    element = element_of(result)
    return isinstance(element, TupleType) and element.names is None


def _result_types(result: Type) -> list[Type]:
    element = element_of(result)
    types = [array_of(shape_of(result), item) for item in element.items] if _is_tuple(result) else [result]  # type: ignore
    if any(_is_tuple(type_) or (isinstance(type_, TupleType)) for type_ in types):
        raise RiseTypeError(f"a program on Dask arrays gives an array or a tuple of arrays, not {result}")
    return types


def _picked(
    blocks: Any, index: Sequence[str], position: int, type_: Type, chunks: Mapping[Any, tuple[int, ...]], like: Any
) -> Any:
    """One of the results, from the tuples that the tasks give."""
    import dask.array as da
    from dask.array.utils import meta_from_array

    names = [size.name if isinstance(size, Symbol) else f"whole{n}" for n, size in enumerate(shape_of(type_))]
    return da.blockwise(
        operator.itemgetter(position),
        tuple(names),
        blocks,
        index,
        new_axes={name: size for name, size in zip(names, shape_of(type_), strict=True) if name not in index},
        adjust_chunks={symbol.name: lengths for symbol, lengths in chunks.items()},
        meta=np.empty_like(meta_from_array(like), dtype_of(element_of(type_)), shape=(0,) * len(names)),
    )
