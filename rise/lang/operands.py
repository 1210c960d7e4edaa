"""Turns what users pass (traced values, numbers, containers, captured arrays) into terms."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rise.ir.errors import LimitError, RiseOverflowError, RiseTypeError, ShapeError
from rise.ir.limits import MAX_NESTING
from rise.ir.meanings import require_plain, require_plain_class
from rise.ir.patterns import Concat, Map, Provided, Replicate, Require
from rise.ir.sizes import Expr, at_most
from rise.ir.terms import Cast, Const, Idx, Lambda, Term, Tuple, const, table
from rise.ir.traverse import postorder
from rise.ir.types import BOOL, F64, I64, ScalarType, Type, array_of, element_of, shape_of, type_of_dtype
from rise.lang.arithmetic import check_fits
from rise.lang.captured.snapshot import Snapshot
from rise.lang.context import current
from rise.lang.dtypes import Kind, element_type, extremes, promote, strong
from rise.lang.numbers import Number, term_for
from rise.lang.public import check_call
from rise.lang.values import Value, check_rank, holds_traced, is_python_number, is_weak, unwrap, wrap

LARGEST_TABLE = 4096
"""Bytes. A larger captured array is a hidden argument."""


def term_of(value: Any, nesting: int = 0) -> Term:
    """The term for any value. Tuples stay tuples, dicts are records and lists are arrays."""
    if isinstance(value, Value):
        return unwrap(value)
    if isinstance(value, Term):
        return value
    require_plain_class(type(value))
    if isinstance(value, tuple | dict):
        if nesting >= MAX_NESTING:
            raise LimitError(f"tuples nest more than {MAX_NESTING} deep")
        current().spend(1)
        items = value.values() if isinstance(value, dict) else value
        return Tuple(tuple([term_of(item, nesting + 1) for item in items]), field_names(value))
    if is_python_number(value):
        return cast(value, strong(kind_of(value)))
    if isinstance(value, Expr):
        return Idx(value)
    if isinstance(value, list) and holds_traced(value):
        return _stacked(value)
    if is_device_array(value):
        type_ = array_of(map(int, value.shape), element_type(value.dtype))
        return current().hide(value, type_)
    return _captured(value)


def array_term(value: Any) -> Term:
    """`term_of`, where NumPy would expect an array and so read a tuple as one."""
    return term_of(list(value) if isinstance(value, tuple) else value)


def field_names(value: tuple[Any, ...] | dict[Any, Any]) -> tuple[str, ...] | None:
    if isinstance(value, tuple):
        return None
    if not all(isinstance(name, str) for name in value):
        raise RiseTypeError(f"the fields of a record are named by strings, not by {list(value)}")
    return tuple(value)


def is_device_array(value: Any) -> bool:
    protocols = ("__cuda_array_interface__", "__dlpack__", "numpy")
    return not isinstance(value, np.ndarray) and any(hasattr(type(value), name) for name in protocols)


def _captured(value: Any) -> Term:
    require_plain(value)
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ShapeError(str(error)) from None
    if array.dtype.kind in "OUS":
        raise RiseTypeError(f"expected a number, an array, a tuple or a dict, found {type(value).__name__}")
    check_rank(array.ndim)
    if array.nbytes <= LARGEST_TABLE:
        return constant(array)
    # The function may refill a buffer between two uses; each use then gets what the buffer held at the time.
    snapshots, place = current().snapshots, (array.ctypes.data, array.shape, array.strides, array.dtype)
    if place not in snapshots or not snapshots[place].holds():
        snapshots[place] = Snapshot(array)
    return current().hide(snapshots[place], array_of(array.shape, type_of_dtype(array.dtype)))


def constant(array: np.ndarray[Any, Any]) -> Term:
    """A term that holds the array's contents."""
    element = type_of_dtype(array.dtype)
    if isinstance(element, ScalarType):
        return table(array) if array.ndim else const(array, element)
    names = array.dtype.names or ()
    return map_terms(lambda *fields: Tuple(fields, names), [constant(array[name]) for name in names], array.ndim)


def _stacked(values: Sequence[Any]) -> Term:
    rows = unify("asarray", [array_term(value) for value in values])
    for row in rows:
        if row.type is not rows[0].type:
            raise ShapeError(f"asarray: {rows[0].type} and {row.type} cannot be items of one array")
    return Concat(tuple(Replicate(row, 1) for row in rows))


def operand(value: Any) -> Any:
    """A term, unless `value` is weak: then it stays as it is until promotion has chosen its type."""
    if isinstance(value, Expr):
        return wrap(Idx(value), weak=True)
    return value if is_weak(value) else array_term(value)


def kind_of(value: Any, pattern: str = "promotion") -> Kind:
    if is_python_number(value):
        return BOOL if isinstance(value, bool) else int if isinstance(value, int) else float
    type_ = array_term(value).type
    if (is_weak(value) and type_ is not BOOL) or isinstance(value, Expr):
        return float if type_ is F64 else int
    element = element_of(type_)
    if not isinstance(element, ScalarType):
        raise RiseTypeError(f"{pattern}: needs numbers, found {type_}")
    return element


def unify(pattern: str, operands: Sequence[Any]) -> list[Term]:
    """The operands in their common element type. Tuples and records are left as they are."""
    if not all(is_weak(item) or isinstance(element_of(item.type), ScalarType) for item in operands):
        return [term_of(item) for item in operands]
    common = promote(kind_of(item, pattern) for item in operands)
    return [cast(item, common) for item in operands]


def cast(value: Any, to: ScalarType) -> Term:
    """`astype`, except that a Python number must fit an integer type."""
    if is_python_number(value):
        return _number(value, to)
    if type(value) is Number:
        return cast(term_for(value, to), to)
    term = array_term(value)
    if kind_of(term, "astype") is to:
        return term
    if isinstance(term, Const):
        return const(term.value, to)
    if is_weak(value) and term.type is I64 and to.kind in "iu":
        term = _fitting(term, to)
    return map_terms(lambda x: Cast(x, to), [term], len(shape_of(term.type)))


def assigned(value: Any, element: Type) -> Any:
    """NumPy stores one of its own scalars in a signed integer as it does a Python number, which must fit."""
    is_signed = isinstance(element, ScalarType) and element.kind == "i"
    return value.item() if is_signed and isinstance(value, np.integer | np.floating) else value


def _fitting(integer: Term, to: ScalarType) -> Term:
    """A size, or a Python integer in a loop's state, which each call is to refuse if it does not fit."""
    low, high = extremes(to)[0], min(extremes(to)[1], extremes(I64)[1])
    if not isinstance(integer, Idx):
        return Provided(integer, integer, low, high, "overflow")
    size = integer.value
    for room in (size - low, high - size):
        if not at_most(0, room):
            integer = Require(integer, room, False, f"the size {size} is out of bounds for {to}")
    return integer


def _number(value: int | float, to: ScalarType) -> Term:
    if to.kind in "iu":
        check_fits(value, to)
        return const(np.array(int(value), to.dtype), to)
    try:
        return const(float(value), to)
    except OverflowError:
        raise RiseOverflowError(f"a Python integer is too large for {to}") from None


def function_of(build: Callable[..., Term], types: Sequence[Type], names: Sequence[str] = "xyz") -> Lambda:
    """The function whose body `build` makes from its parameters."""
    context = current()
    params = tuple([context.fresh(names[min(k, len(names) - 1)], type_) for k, type_ in enumerate(types)])
    with context.binding(params):
        return Lambda(params, _checking_unread(build(*params), context.slice_checks))


def _checking_unread(result: Term, checks: Sequence[Provided]) -> Term:
    """A slice whose elements play no part in a result may have given it a length, so it must fit too."""
    read = set(postorder(result)) if checks else set()
    for check in dict.fromkeys(checks):
        if check not in read:
            result = Provided(result, check.number, check.low, check.high, check.cause)
    return result


def map_terms(build: Callable[..., Term], arrays: Sequence[Term], depth: int, names: Sequence[str] = "xyz") -> Term:
    """`build` on what lies `depth` axes down in arrays of one shape; at depth 0, on the arrays themselves."""
    if depth == 0:
        return build(*arrays)
    return Map(function_of(build, [element_of(array.type, depth) for array in arrays], names), tuple(arrays), depth)


def parameter_names(pattern: str, function: Any, count: int) -> list[str]:
    """What the user's function calls its first `count` arguments."""
    if not callable(function):
        raise RiseTypeError(f"{pattern}: needs a function, found {function!r}")
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    names = [parameter.name for parameter in parameters if parameter.kind <= parameter.VAR_POSITIONAL] or ["x"]
    return (names + names[-1:] * count)[:count]


def call(pattern: str, function: Any, *args: Any, **keywords: Any) -> Any:
    """Calls the user's function."""
    try:
        result = function(*args, **keywords)
    except TypeError:
        check_call(f"{pattern}: the function cannot take ({', '.join(map(repr, args))})", function, args, keywords)
        raise
    if result is None:
        raise RiseTypeError(f"{pattern}: the function returns nothing")
    return result


def trace_function(pattern: str, function: Any, types: Sequence[Type]) -> Lambda:
    names = parameter_names(pattern, function, len(types))
    return function_of(lambda *params: term_of(call(pattern, function, *map(wrap, params))), types, names)
