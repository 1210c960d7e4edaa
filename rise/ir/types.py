"""Types, and where an array lies in memory."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, TypeAlias

import numpy as np

from rise.ir.errors import RiseTypeError
from rise.ir.interning import Interned
from rise.ir.sizes import Size, typical


@dataclass(frozen=True, eq=False, repr=False)
class ScalarType(Interned):
    name: str

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        if self.name == "bf16":
            import ml_dtypes  # Late, as it can take most of a second.

            return np.dtype(ml_dtypes.bfloat16)
        return np.dtype(f"{self.kind}{self.bytes}")

    @property
    def kind(self) -> str:
        """`b`, `i`, `u` or `f`, as NumPy's; bf16 is `f`."""
        return "f" if self.name == "bf16" else self.name[0]

    @cached_property
    def bytes(self) -> int:
        return 1 if self.name == "bool" else int(self.name.lstrip("biuf")) // 8

    def __repr__(self) -> str:
        return self.name


@dataclass(frozen=True, eq=False, repr=False)
class ArrayType(Interned):
    size: Size
    element: Type

    def __repr__(self) -> str:
        return f"[{self.size}]{self.element}"


@dataclass(frozen=True, eq=False, repr=False)
class TupleType(Interned):
    """A tuple, or a record if it has names."""

    items: tuple[Type, ...]
    names: tuple[str, ...] | None = None

    def __repr__(self) -> str:
        if self.names is None:
            return f"({', '.join(map(repr, self.items))}{',' * (len(self.items) == 1)})"
        return "{" + ", ".join(f"{name}: {item}" for name, item in zip(self.names, self.items, strict=True)) + "}"


@dataclass(frozen=True, eq=False, repr=False)
class FunctionType(Interned):
    params: tuple[Type, ...]
    result: Type

    def __repr__(self) -> str:
        return f"({', '.join(map(repr, self.params))}) -> {self.result}"


Type: TypeAlias = ScalarType | ArrayType | TupleType | FunctionType

_NAMES = ("bool", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f16", "f32", "f64", "bf16")
SCALAR_TYPES = {name: ScalarType(name) for name in _NAMES}
_BY_DTYPE = {scalar.dtype: scalar for scalar in SCALAR_TYPES.values() if scalar.name != "bf16"}
BOOL, I32, I64, F16, BF16, F32, F64 = (SCALAR_TYPES[n] for n in ("bool", "i32", "i64", "f16", "bf16", "f32", "f64"))
HALVES = (F16, BF16)
BYTES = (SCALAR_TYPES["i8"], SCALAR_TYPES["u8"])


def type_of_dtype(dtype: np.dtype[Any]) -> Type:
    """The type of one element of a NumPy array: a scalar, or a record whose fields may be arrays."""
    if dtype.subdtype:
        return array_of(dtype.shape, type_of_dtype(dtype.base))
    if dtype.names is not None:
        return TupleType(tuple(type_of_dtype(dtype[name]) for name in dtype.names), dtype.names)
    found = _BY_DTYPE.get(dtype if dtype.isnative else dtype.newbyteorder("="))
    if found is None and dtype.name == "bfloat16":
        return BF16
    if found is None:
        raise RiseTypeError(f"{dtype} is not an element type; rise has {', '.join(SCALAR_TYPES)} and records of them")
    return found


def array_of(shape: Iterable[Size], element: Type) -> Type:
    for size in reversed(tuple(shape)):
        element = ArrayType(size, element)
    return element


def shape_of(type_: Type) -> tuple[Size, ...]:
    shape = []
    while isinstance(type_, ArrayType):
        shape.append(type_.size)
        type_ = type_.element
    return tuple(shape)


def typical_elements(type_: Type) -> int:
    return math.prod(map(typical, shape_of(type_)))


def element_of(type_: Type, depth: int | None = None) -> Type:
    """What lies under `depth` axes, or under all of them."""
    for _ in range(len(shape_of(type_)) if depth is None else depth):
        assert isinstance(type_, ArrayType)
        type_ = type_.element
    return type_


def scalar_of(type_: Type) -> ScalarType:
    """The element type of an array of scalars, or a scalar type itself."""
    element = element_of(type_)
    if not isinstance(element, ScalarType):
        raise RiseTypeError(f"expected numbers, found {type_}")
    return element


def leaf_types(type_: Type) -> list[Type]:
    """The arrays of scalars that hold a value of this type, one for each field: `[n](a, b)` is `[n]a` and `[n]b`."""
    element = element_of(type_)
    if isinstance(element, TupleType):
        return [array_of(shape_of(type_), leaf) for item in element.items for leaf in leaf_types(item)]
    return [type_]


def element_bytes(type_: Type) -> int:
    """The width of one scalar from each leaf."""
    return sum(scalar_of(leaf).bytes for leaf in leaf_types(type_))


def element_words(type_: Type) -> int:
    """The 32-bit registers that hold one scalar from each leaf."""
    return sum(-(-scalar_of(leaf).bytes // 4) for leaf in leaf_types(type_))


@lru_cache(maxsize=256)
def typical_bytes(type_: Type) -> int:
    return sum(typical_elements(leaf) * scalar_of(leaf).bytes for leaf in leaf_types(type_))


def leaves_of_item(whole: Type, position: int) -> slice:
    """Which of a tuple's `leaf_types` belong to one item."""
    assert isinstance(whole, TupleType)
    start = sum(len(leaf_types(item)) for item in whole.items[:position])
    return slice(start, start + len(leaf_types(whole.items[position])))


GROUP = 32


@dataclass(frozen=True)
class Memory:
    """Where a variable's elements lie.

    global     `strides` counts elements, and the first element's address is a multiple of `alignment` bytes.
               With a `group_stride`, the first axis is in groups of `GROUP` that start so far apart.
    shared     The tile that the enclosing loops select, last axis contiguous. With `swizzle` bytes, the last axis
               is cut into panels that wide whose 16-byte chunks are permuted; without, rows are padded to an
               odd number of words, or of pieces of `padding` bytes.
               Places past an axis's extent hold zero.
    registers  The same tile, each element held by the thread that computes it: a fragment.
    local      Inside one kernel, wherever its schedule says: see `stencils`.
    """

    space: str
    strides: tuple[Size, ...] = ()
    alignment: int = 16
    swizzle: int = 0
    group_stride: Size = 0
    padding: int = 0

    def step(self, position: int, index: Size) -> Size:
        """How many elements an index on one axis moves from the first."""
        if position == 0 and self.group_stride != 0:
            return index // GROUP * self.group_stride + index % GROUP * self.strides[0]
        return index * self.strides[position]


def dense_strides(shape: Sequence[Size]) -> tuple[Size, ...]:
    strides: list[Size] = []
    step: Size = 1
    for size in reversed(shape):
        strides.append(step)
        step = step * size
    return tuple(reversed(strides))


def dense(type_: Type) -> Memory:
    return Memory("global", dense_strides(shape_of(type_)))
