"""Arguments as they are typed on the command line. They are read as Python expressions, and never run."""

from __future__ import annotations

import ast
import inspect
import re
import tokenize
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rise.ir.errors import RiseError, RiseTypeError, RiseValueError
from rise.ir.types import SCALAR_TYPES
from rise.lang.specs import Array, Size
from rise.tools.command.constants import constant
from rise.tools.command.expressions import UNREADABLE, expression

_FORMS = "a type such as f16[4096,n] or f32, a number, or a .npy file"


def arguments_for(function: Callable[..., Any], words: Sequence[str]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """`name=value` is a compile-time constant, unless the function also takes `name` by position."""
    signature, args, keywords = _signature(function), [], {}
    for word in words:
        if not (pair := re.fullmatch(r"(\w+)=(.*)", word, re.DOTALL)):
            args.append(argument(word))
        elif pair[1] in keywords:
            raise RiseValueError(f"{pair[1]}= is given twice")
        else:
            parameter = signature.parameters.get(pair[1])
            is_constant = parameter is None or parameter.kind is parameter.KEYWORD_ONLY
            keywords[pair[1]] = _constant(word, pair[2], parameter) if is_constant else argument(pair[2])
    try:
        bound = signature.bind(*args, **keywords)
    except TypeError as error:
        raise RiseTypeError(f"the program takes ({', '.join(signature.parameters)}): {error}") from None
    return bound.args, bound.kwargs


def argument(text: str) -> Any:
    if text.endswith(".npy"):
        try:
            with open(text, "rb") as file:
                return np.lib.format.read_array(file)
        except (*UNREADABLE, EOFError, OverflowError, tokenize.TokenError) as error:
            raise RiseValueError(f"{text} is not an array that can be read: {error}") from None
    if re.fullmatch(r"[-+]?[0-9.]+(,[0-9.]+)+", text):
        raise RiseValueError(f"{text}: write a number with no commas, or a tuple in parentheses")
    try:
        return _value(expression(text))
    except RiseError as error:
        raise type(error)(f"{text}: {error}") from None
    except UNREADABLE:
        raise RiseValueError(f"{text!r} is not an argument; give {_FORMS}") from None


def _signature(function: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(function)
    except ValueError:  # some of NumPy's functions state none
        return inspect.signature(lambda *args, **constants: None)


def _constant(word: str, text: str, parameter: inspect.Parameter | None) -> Any:
    try:
        return constant(text, parameter)
    except RiseValueError as error:
        raise RiseValueError(f"{word}: {error}") from None


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Name("true" | "false" as word):
            return word == "true"
        case ast.Name():
            return _dtype(node).type(1)
        case ast.Subscript(element, shape):
            return Array(_shape(shape), _dtype(element))
        case ast.Tuple(items):
            return tuple(map(_value, items))
        case ast.Dict():
            return {name: _value(item) for name, item in _fields(node)}
    if not isinstance(number := ast.literal_eval(node), int | float):
        raise ValueError
    return number


def _dtype(node: ast.expr) -> np.dtype[Any]:
    match node:
        case ast.Name(name) if name in SCALAR_TYPES:
            return SCALAR_TYPES[name].dtype
        case ast.Name(name):
            raise RiseTypeError(f"{name} is not an element type; rise has {', '.join(SCALAR_TYPES)}")
        case ast.Dict():
            return np.dtype([(name, _field_dtype(item)) for name, item in _fields(node)])
    raise ValueError


def _field_dtype(node: ast.expr) -> np.dtype[Any]:
    return np.dtype((_dtype(node.value), _shape(node.slice))) if isinstance(node, ast.Subscript) else _dtype(node)


def _fields(record: ast.Dict) -> list[tuple[str, ast.expr]]:
    names = [key.id if isinstance(key, ast.Name) else ast.literal_eval(key or record) for key in record.keys]
    if len(set(names)) < len(names):
        raise RiseValueError("a field is named twice")
    return list(zip(names, record.values, strict=True))


def _shape(node: ast.expr) -> tuple[Any, ...]:
    sizes = node.elts if isinstance(node, ast.Tuple) else [node]
    if any(isinstance(size, ast.Constant) and isinstance(size.value, bool) for size in sizes):
        raise RiseTypeError("a size is an integer or a name, not a truth value")
    return tuple(Size(size.id) if isinstance(size, ast.Name) else ast.literal_eval(size) for size in sizes)
