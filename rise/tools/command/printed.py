"""A printed program as a Python function, so that it is compiled, explored and tuned as any other."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from inspect import Parameter, Signature
from keyword import iskeyword
from typing import Any

import numpy as np

from rise.ir import sizes
from rise.ir.build import instantiate
from rise.ir.errors import RiseTypeError, ShapeError
from rise.ir.interning import Interned
from rise.ir.sizes import Axis, Expr, Size, Symbol
from rise.ir.terms import Lambda
from rise.ir.traverse import postorder
from rise.ir.types import ScalarType, TupleType, Type, element_of, leaf_types, shape_of
from rise.lang.operands import term_of
from rise.lang.specs import Array
from rise.lang.values import wrap


class PrintedFunction:
    """Its arguments have the program's types, or fix their symbolic sizes."""

    def __init__(self, program: Lambda, name: str) -> None:
        self._program, self.__name__ = program, name
        names = [str(param.name) for param in program.params]
        if len(set(names)) < len(names) or not all(each.isidentifier() and not iskeyword(each) for each in names):
            names = [f"x{position}" for position in range(len(names))]
        self.__signature__ = Signature([Parameter(each, Parameter.POSITIONAL_OR_KEYWORD) for each in names])

    def __call__(self, *args: Any) -> Any:
        values = list(map(term_of, args))
        fitted = _with_sizes(self._program, _sizes_from(self._program, [value.type for value in values]))
        for param, value in zip(fitted.params, values, strict=True):
            if param.type is not value.type:
                raise RiseTypeError(f"the program takes {param.name}: {param.type}, not {value.type}")
        return wrap(instantiate(fitted.body, fitted.params, values))


def stand_in(type_: Type) -> Any:
    """An argument of this type."""
    if isinstance(type_, TupleType):
        items = map(stand_in, type_.items)
        return tuple(items) if type_.names is None else dict(zip(type_.names, items, strict=True))
    return type_.dtype.type(1) if isinstance(type_, ScalarType) else Array(shape_of(type_), _dtype(element_of(type_)))


def _dtype(type_: Type) -> np.dtype[Any]:
    match element_of(type_), shape_of(type_):
        case ScalarType() as scalar, shape if all(isinstance(size, int) for size in shape):
            return np.dtype((scalar.dtype, shape))
        case TupleType(items, tuple(names)), shape if all(isinstance(size, int) for size in shape):
            return np.dtype((list(zip(names, map(_dtype, items), strict=True)), shape))
    raise RiseTypeError(f"no argument has elements of type {type_}; they are numbers, or records of fixed size")


def _sizes_from(program: Lambda, types: Sequence[Type]) -> dict[Symbol, Size]:
    found: dict[Symbol, Size] = {}
    wanted = TupleType(tuple(param.type for param in program.params))
    for ours, theirs in zip(leaf_types(wanted), leaf_types(TupleType(tuple(types))), strict=False):
        for size, given in zip(shape_of(ours), shape_of(theirs), strict=False):
            if isinstance(size, Symbol) and found.setdefault(size, given) != given:
                raise ShapeError(f"the size {size} cannot be both {found[size]} and {given}")
    return found


def _with_sizes(program: Lambda, values: Mapping[Symbol, Size]) -> Lambda:
    @functools.cache
    def rebuilt(node: Interned) -> Any:
        if isinstance(node, Symbol):
            return values.get(node, node)
        if isinstance(node, Expr) and not isinstance(node, Axis):
            return sizes.substitute(node, {variable: rebuilt(variable) for variable in node.variables})
        return type(node)(*map(converted, node.fields().values()))

    def converted(value: Any) -> Any:
        if type(value) is tuple:
            return tuple(map(converted, value))
        return rebuilt(value) if isinstance(value, Interned) else value

    for term in postorder(program):  # children first, so that a deep term does not recurse deeply
        rebuilt(term)
    return rebuilt(program)  # type: ignore[no-any-return]
