"""Elementwise results that are not built until they must be, and then a block at a time.

That keeps the M x N x K array of a matrix product, or of any reduced broadcast, out of memory. An axis along which an
array does not vary has length 1 or stride 0, and costs nothing.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from rise.ir.interpreter.scalars import Function
from rise.ir.types import HALVES, ScalarType
from rise.ir.values import NDArray

BLOCK = 1 << 18
"""How many elements are computed at a time."""
LARGE = 1 << 22
"""A result with more elements is deferred if it is much larger than its operands."""
LARGE_PRODUCT = 1 << 12
"""The same for a product, which a sum can hand to a matrix multiplication."""
MOST_OPERATIONS = 128

Shape: TypeAlias = tuple[int, ...]
Block: TypeAlias = tuple[Any, ...]
"""A slice for each axis."""
Data: TypeAlias = "NDArray | Deferred"


class Deferred:
    """`function` of operands that have one rank and broadcast together."""

    def __init__(self, function: Function, operands: Sequence[Data], scalar: ScalarType, is_product: bool) -> None:
        self.function, self.operands, self.scalar, self.is_product = function, operands, scalar, is_product
        self.dtype = scalar.dtype
        self.shape: Shape = common_shape(operand.shape for operand in operands)
        self.varying: Shape = common_shape(map(varying, operands))
        self.below: dict[Deferred, None] = {}
        """The deferred results that this one needs, each after those that it needs."""
        for operand in operands:
            if isinstance(operand, Deferred):
                self.below |= operand.below | {operand: None}
        self.built: NDArray | None = None

    def with_operands(self, operands: Sequence[Data]) -> Deferred:
        return Deferred(self.function, operands, self.scalar, self.is_product)


def common_shape(shapes: Iterable[Shape]) -> Shape:
    return tuple([max(lengths) if min(lengths) else 0 for lengths in zip(*shapes, strict=True)])


def varying(data: Data) -> Shape:
    """The shape, with 1 for each axis along which nothing varies."""
    if isinstance(data, Deferred):
        return data.varying
    return tuple(
        [length if stride else min(length, 1) for length, stride in zip(data.shape, data.strides, strict=True)]
    )


def compact(array: NDArray, keep: Sequence[int] = ()) -> NDArray:
    """`array` cut down to its `varying` shape, but for the axes in `keep`."""
    if 0 not in array.strides:
        return array
    return array[tuple([slice(None if stride or axis in keep else 1) for axis, stride in enumerate(array.strides)])]


def expand(array: NDArray, shape: Shape) -> NDArray:
    return array if array.shape == shape else np.broadcast_to(array, shape)


def apply(function: Function, operands: Sequence[Data], scalar: ScalarType, is_product: bool = False) -> Data:
    """`function` of the operands; the result may have length 1 where it does not vary."""
    operands = [compact(build(o)) if not _worth_keeping(o) else o for o in operands]
    size = math.prod(common_shape(operand.shape for operand in operands))
    # A sum of half-precision products needs the factors, since it leaves the products unrounded.
    unrounded = is_product and scalar in HALVES
    # So does any sum that is to become a matrix multiplication, as when one factor is a vector that is repeated.
    footprint = (min if is_product and all(_footprint(o) > 1 for o in operands) else max)(map(_footprint, operands))
    if unrounded or (size > (LARGE_PRODUCT if is_product else LARGE) and size > 2 * footprint):
        result = Deferred(function, operands, scalar, is_product)
        if len(result.below) < MOST_OPERATIONS:
            return result
        return result.with_operands([build(operand) for operand in operands])
    return function(*map(build, operands))


def _worth_keeping(data: Data) -> bool:
    return isinstance(data, Deferred) and data.built is None and math.prod(data.varying) > LARGE


def _footprint(data: Data) -> int:
    """How many elements are in memory; windows that overlap share theirs."""
    if isinstance(data, Deferred):
        return 0
    span = sum(abs(stride) * (length - 1) for length, stride in zip(data.shape, data.strides, strict=True))
    return min(data.size, span // data.itemsize + 1)


def move(data: Data, view: Callable[[NDArray], NDArray]) -> Data:
    """`view(data)`, for a function that only moves elements."""
    if not isinstance(data, Deferred):
        return view(data)
    moved: dict[Deferred, Data] = {}
    for node in (*data.below, data):
        moved[node] = node.with_operands([moved[o] if isinstance(o, Deferred) else view(o) for o in node.operands])
    return moved[data]


def blocks(shape: Shape, fits: Callable[[Shape], bool] = lambda block: math.prod(block) <= BLOCK) -> Iterator[Block]:
    """Cuts `shape` into blocks that fit, in C order. Rows stay long, since NumPy is slow on short ones."""
    block = list(shape)
    while not fits(tuple(block)):
        longest = max(range(len(block)), key=lambda axis: (block[axis] - 1) / (8 if axis == len(block) - 1 else 1))
        block[longest] = (block[longest] + 1) // 2
    cuts = (
        [slice(start, min(start + step, length)) for start in range(0, length, step or 1)]
        for length, step in zip(shape, block, strict=True)
    )
    return itertools.product(*cuts)


def part(data: Data, block: Block) -> NDArray:
    """The elements in `block`, with length 1 where they do not vary."""
    if not isinstance(data, Deferred):
        array = compact(data)
        return array[
            (*(cut if length > 1 else slice(None) for cut, length in zip(block, array.shape, strict=True)), ...)
        ]
    parts: dict[Deferred, NDArray] = {}
    for node in (*data.below, data):
        parts[node] = node.function(*(parts[o] if isinstance(o, Deferred) else part(o, block) for o in node.operands))
    return parts[data]


def build(data: Data) -> NDArray:
    if not isinstance(data, Deferred):
        return data
    if data.built is None:
        array = np.empty(data.varying, data.dtype)
        for block in blocks(data.varying):
            array[block] = part(data, block)
        data.built = expand(array, data.shape)
    return data.built
