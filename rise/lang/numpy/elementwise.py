"""Applies scalar functions to arrays, with NumPy's broadcasting and promotion."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from rise.ir.errors import RiseTypeError
from rise.ir.operations import COMPARISONS
from rise.ir.terms import Term, Tuple, const
from rise.ir.types import BOOL, I64, ScalarType, TupleType, Type, element_of, shape_of
from rise.lang.axes import broadcast, common_shape, rank
from rise.lang.dtypes import Kind, converts, extremes, promote, resolve, scalar_type
from rise.lang.numbers import Number, as_exponent
from rise.lang.numpy.scalars import DEFINITIONS, U64, op
from rise.lang.operands import cast, kind_of, map_terms, operand, term_of
from rise.lang.values import is_python_number, is_weak, items_of

_PROMOTES_AS = {"rsqrt": "sqrt", "erf": "sqrt"}


def elementwise(pattern: str, build: Callable[..., Term], terms: Sequence[Term]) -> Term:
    """One map over the broadcast arrays among `terms`; its function captures the scalars."""
    arrays = list(dict.fromkeys(term for term in terms if rank(term)))
    shape = common_shape(pattern, arrays)

    def body(*params: Term) -> Term:
        elements = dict(zip(arrays, params, strict=True))
        return build(*(elements.get(term, term) for term in terms))

    return map_terms(body, [broadcast(pattern, array, shape) for array in arrays], len(shape))


def converting(pattern: str, build: Callable[..., Term], operands: Sequence[Any], types: Sequence[ScalarType]) -> Term:
    """`elementwise`, with each operand cast to its type."""
    terms = [cast(item, to) if is_weak(item) else item for item, to in zip(operands, types, strict=True)]
    return elementwise(pattern, lambda *elements: build(*map(cast, elements, types)), terms)


def apply(name: str, *inputs: Any, dtype: Any = None) -> Term:
    """The ufunc `name`. Several results come as a tuple."""
    operands = [operand(value) for value in inputs]
    kinds = tuple([kind_of(item, name) for item in operands])
    if name in COMPARISONS and int in kinds and all(k is int or _is_integer(k) for k in kinds):
        return _compare_with_int(name, operands, kinds)
    if dtype is not None and name not in COMPARISONS:
        kinds = (scalar_type(dtype),) * len(kinds)
        for item in operands:
            check_converts(name, item, scalar_type(dtype))
    types = resolve(_PROMOTES_AS.get(name, name), kinds)
    if name == "power" and type(operands[1]) is Number and types[1].kind == "i":
        operands[1] = as_exponent(operands[1], types[1])
    results = [converting(name, define, operands, types) for define in DEFINITIONS[name]]
    return results[0] if len(results) == 1 else Tuple(tuple(results))


def _is_integer(kind: Kind) -> bool:
    return isinstance(kind, ScalarType) and kind.kind != "f"


def _compare_with_int(name: str, operands: Sequence[Any], kinds: Sequence[Kind]) -> Term:
    """A Python integer compares by its value, whether or not it fits the other operand's type."""
    (define,) = DEFINITIONS[name]
    if not any(map(is_python_number, operands)):
        return converting(name, define, operands, [U64 if kind is U64 else I64 for kind in kinds])
    common = promote(kinds)
    low, high = extremes(common)
    numbers = [item if is_python_number(item) else 0 for item in operands]
    if all(low <= number <= high for number in numbers):
        return converting(name, define, operands, [common] * 2)
    answer = const(getattr(np, name)(*np.array(numbers, object)[:, None])[0], BOOL)
    return elementwise(name, lambda *_: answer, [term_of(item) for item in operands if not is_python_number(item)])


def check_converts(pattern: str, value: Any, to: ScalarType) -> None:
    if not converts(kind_of(value, pattern), to):
        raise RiseTypeError(f"{pattern}: {term_of(value).type} does not convert to {to} unasked; use astype")


def unchecked(value: Any) -> Any:
    """Where NumPy lets a Python integer wrap round rather than overflow: in `where`, and an unsigned `pad`."""
    too_long = is_python_number(value) and abs(value) > extremes(I64)[1]
    return term_of(value) if is_weak(value) and kind_of(value) is int and not too_long else value


def select(condition: Any, x: Any, y: Any) -> Term:
    """`where`, on numbers, or on tuples and records of one type."""
    operands = [operand(condition), operand(x), operand(y)]
    if all(is_weak(item) or isinstance(element_of(item.type), ScalarType) for item in operands[1:]):
        common = promote(kind_of(item, "where") for item in operands[1:])
        return converting("where", partial(op, "where"), list(map(unchecked, operands)), [BOOL, common, common])
    sides = [term_of(item) for item in operands[1:]]
    if element_of(sides[0].type) is not element_of(sides[1].type):
        raise RiseTypeError(f"where: {sides[0].type} and {sides[1].type} have different elements")

    def choose(chosen: Term, left: Term, right: Term) -> Term:
        assert isinstance(left.type, TupleType)
        return Tuple(tuple(map(partial(select, chosen), items_of(left), items_of(right))), left.type.names)

    return elementwise("where", choose, [cast(operands[0], BOOL), *sides])


def fill(pattern: str, value: Any, type_: Type) -> Term:
    """`value` cast and broadcast to `type_`, as by assignment. One number fills every field of a record."""
    element = element_of(type_)
    if isinstance(element, ScalarType):
        return broadcast(pattern, cast(value, element), shape_of(type_))
    assert isinstance(element, TupleType)
    if isinstance(value, dict) and set(value) == set(element.names or ()):
        value = tuple(value[name] for name in element.names or ())
    if is_weak(value) or (isinstance(value, Term) and value.type is I64):
        value = (value,) * len(element.items)
    if isinstance(value, tuple) and len(value) == len(element.items):
        value = Tuple(tuple(map(partial(fill, pattern), value, element.items)), element.names)
    term = term_of(value)
    if element_of(term.type) is not element:
        raise RiseTypeError(f"{pattern}: {term.type} cannot fill {type_}")
    return broadcast(pattern, term, shape_of(type_))
