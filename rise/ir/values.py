"""How Python values map to types, and to the arrays of scalars (the leaves) that hold them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from rise.ir import sizes
from rise.ir.errors import LimitError, RiseOverflowError, RiseTypeError, RiseValueError, ShapeError
from rise.ir.limits import MAX_NESTING
from rise.ir.meanings import require_plain
from rise.ir.sizes import Axis, Binary, Size, Symbol, monomials
from rise.ir.terms import Condition
from rise.ir.types import ScalarType, TupleType, Type, array_of, element_of, leaf_types, shape_of, type_of_dtype

NDArray: TypeAlias = np.ndarray[Any, Any]

_WIDENING = {"b": "biuf", "i": "iuf", "u": "iuf", "f": "f"}
"""The kinds of scalar that a Python number of each kind may stand for."""


def type_of(value: Any, depth: int = 0) -> Type:
    """The type of a host value. Python's bool, int and float are bool, i64 and f64, and a dict is a record."""
    if depth > MAX_NESTING:
        raise LimitError(f"tuples and dicts may nest at most {MAX_NESTING} deep")
    if isinstance(value, tuple):
        return TupleType(tuple(type_of(item, depth + 1) for item in value))
    if isinstance(value, dict):
        if not all(isinstance(name, str) for name in value):
            raise RiseTypeError(f"a record's fields are named by strings, not {list(value)}")
        return TupleType(tuple(type_of(item, depth + 1) for item in value.values()), tuple(value))
    array = _as_array(value)
    return array_of(array.shape, type_of_dtype(array.dtype))


def leaves_of(value: Any, type_: Type) -> list[NDArray]:
    """An array for each of `leaf_types(type_)`, in native byte order, and a view of `value` where that is possible.

    Python numbers and lists take the declared scalar type. Sizes are left for `bind_sizes` to check.
    """
    element = element_of(type_)
    if not isinstance(element, TupleType):
        return [_leaf(value, type_)]
    items = (array_of(shape_of(type_), item) for item in element.items)
    return [leaf for pair in zip(_parts(value, element), items, strict=True) for leaf in leaves_of(*pair)]


def assemble(type_: Type, leaves: Iterable[Any]) -> Any:
    """The value that a program returns, from one leaf for each of `leaf_types(type_)`.

    An array of tuples is a tuple of arrays. An array of records is a structured array if its leaves are NumPy's,
    and otherwise a dict of arrays. Leaves of other libraries pass through untouched.
    """
    leaves = list(leaves)
    element, shape = element_of(type_), shape_of(type_)
    if not isinstance(element, TupleType):
        (leaf,) = leaves
        return leaf[()] if isinstance(leaf, np.ndarray) and leaf.ndim == 0 else leaf
    if shape and leaves and has_dtype(element) and all(isinstance(leaf, np.ndarray) for leaf in leaves):
        records = np.empty(leaves[0].shape[: len(shape)], _record_dtype(element, iter(leaves), len(shape)))
        for field, leaf in zip(leaves_of(records, type_), leaves, strict=True):
            field[...] = leaf
        return records
    supply = iter(leaves)
    items = [assemble(array_of(shape, item), [next(supply) for _ in leaf_types(item)]) for item in element.items]
    return tuple(items) if element.names is None else dict(zip(element.names, items, strict=True))


def bind_sizes(declared: Iterable[Sequence[Size]], actual: Iterable[Sequence[int]]) -> dict[Symbol, int]:
    """The value of each symbolic size, from the declared and the actual shape of each leaf."""
    pairs = [(tuple(wanted), tuple(found)) for wanted, found in zip(declared, actual, strict=True)]
    bound: dict[Symbol, int] = {}
    for wanted, found in pairs:
        if len(wanted) != len(found):
            raise ShapeError(f"expected an array of shape {wanted}, found {found}")
        for size, length in zip(wanted, found, strict=True):
            if isinstance(size, Symbol) and bound.setdefault(size, length) != length:
                raise ShapeError(f"the size {size} cannot be both {bound[size]} and {length}")
    for wanted, found in pairs:
        for size, length in zip(wanted, found, strict=True):
            if size_value(size, bound) != length:
                raise ShapeError(f"expected an array of shape {wanted}{_where(size, bound)}, found {found}")
    return bound


def check_conditions(conditions: Iterable[Condition], bound: Mapping[Symbol, int]) -> None:
    """Refuses sizes that break a pattern's condition."""
    for condition in conditions:
        value = size_value(condition.value, bound)
        if value != 0 if condition.exact else value < 0:
            raise ShapeError(condition.message + _where(condition.value, bound))


def size_value(size: Size, bound: Mapping[Any, int]) -> int:
    value = sizes.substitute(size, bound)
    if not isinstance(value, int):
        raise ShapeError(f"no argument has an axis of size {', '.join(sorted(map(str, value.variables)))}")
    return value


def _where(size: Size, bound: Mapping[Any, int]) -> str:
    values = sorted(f"{symbol} = {bound[symbol]}" for symbol in bound.keys() & sizes.variables(size))
    return f", where {' and '.join(values)}" if values else ""


def _as_array(value: Any) -> NDArray:
    require_plain(value)
    if type(value) is int and not -(1 << 63) <= value < 1 << 63:
        raise RiseOverflowError(f"a Python integer of {value.bit_length()} bits does not fit i64")
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise RiseValueError(
            f"this {type(value).__name__} is not a rectangular array; use a tuple for unlike items"
        ) from error
    if array.dtype.kind in "OUS" and not isinstance(value, np.ndarray):
        raise RiseTypeError(
            f"this {type(value).__name__} is not a number, an array of numbers, a tuple or a dict; "
            "to pass a constant of any kind, make its parameter keyword-only"
        )
    return array


def _leaf(value: Any, type_: Type) -> NDArray:
    array, scalar = _as_array(value), element_of(type_)
    found = type_of_dtype(array.dtype)
    weak = type(value) in (bool, int, float, list) and isinstance(found, ScalarType)
    if not isinstance(scalar, ScalarType) or not (
        found is scalar or (weak and (not array.size or scalar.kind in _WIDENING[array.dtype.kind.replace("V", "f")]))
    ):
        raise RiseTypeError(f"expected {type_}, found {array_of(array.shape, found)}")
    if found is scalar:
        return array.astype(scalar.dtype, copy=False)
    with np.errstate(over="ignore"):
        converted = array.astype(scalar.dtype)
    if scalar.kind != "f" and not np.array_equal(converted, array):
        raise RiseOverflowError(f"{value} is out of range for {scalar}")
    return converted


def _parts(value: Any, whole: TupleType) -> Sequence[Any]:
    if whole.names is None:
        if isinstance(value, tuple) and len(value) == len(whole.items):
            return value
    else:
        records = value if isinstance(value, dict | tuple) else _as_array(value)
        names = records.dtype.names if isinstance(records, np.ndarray) else records
        if not isinstance(records, tuple) and set(names or ()) == set(whole.names):
            return [records[name] for name in whole.names]
    raise RiseTypeError(f"expected a value made of {whole}, found {type_of(value)}")


def has_dtype(type_: Type) -> bool:
    """Whether NumPy can hold this in one array: it has no tuples and no empty records."""
    element = element_of(type_)
    return not isinstance(element, TupleType) or (bool(element.names) and all(map(has_dtype, element.items)))


def _record_dtype(record: TupleType, leaves: Iterator[NDArray], rank: int) -> np.dtype[Any]:
    """The packed dtype of a record that lies under `rank` axes; its leaves give the sizes of fields that are arrays."""
    formats = []
    for item in record.items:
        own = [next(leaves) for _ in leaf_types(item)]
        element, inner = element_of(item), rank + len(shape_of(item))
        base = _record_dtype(element, iter(own), inner) if isinstance(element, TupleType) else own[0].dtype
        formats.append((base, own[0].shape[rank:inner]))
    return np.dtype({"names": list(record.names or ()), "formats": formats})


_INTEGER_OPERATORS = {
    "//": np.floor_divide,
    "exact": np.floor_divide,
    "%": np.remainder,
    "min": np.minimum,
    "max": np.maximum,
}


def index_values(size: Size, axes: Mapping[Any, NDArray], sizes: Mapping[Symbol, int]) -> Any:
    """The values of an index in i64, for arrays of its axes' points."""
    match size:
        case int():
            return np.int64((size + (1 << 63)) % (1 << 64) - (1 << 63))
        case Symbol():
            return np.int64(size_value(size, sizes))
        case Axis():
            return axes[size]
        case Binary(operator, left, right):
            return _INTEGER_OPERATORS[operator](index_values(left, axes, sizes), index_values(right, axes, sizes))
    total = np.int64(0)
    for atoms, coefficient in monomials(size):
        product = index_values(coefficient, axes, sizes)
        for atom in atoms:
            product = product * index_values(atom, axes, sizes)
        total = total + product
    return total
