"""Turns a function that builds a term into one that users call."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeAlias

from rise.ir.errors import RiseTypeError
from rise.ir.terms import Term
from rise.lang.context import tracing
from rise.lang.values import wrap

Function: TypeAlias = Callable[..., Any]

NUMPY_FUNCTIONS: dict[str, Function] = {}
"""What stands in for each of NumPy's functions, by name."""


def public(build: Function) -> Function:
    """The function takes and gives traced values. Outside a program, the interpreter computes its result at once."""
    name = build.__name__.strip("_")

    @functools.wraps(build)
    def call(*args: Any, **keywords: Any) -> Any:
        if not tracing():
            from rise.lang.trace import compute

            return compute(lambda: call(*args, **keywords))
        try:
            result = build(*args, **keywords)
        except TypeError:
            check_call(name, build, args, keywords)
            raise
        return wrap(result) if isinstance(result, Term) else result

    call.__name__ = call.__qualname__ = name
    return call


def numpy_function(build: Function) -> Function:
    """`public`, for a function that also stands in for NumPy's of the same name."""
    call = public(build)
    NUMPY_FUNCTIONS[call.__name__] = call
    return call


def check_call(name: str, function: Function, args: tuple[Any, ...], keywords: dict[str, Any]) -> None:
    """Raises if `function` cannot take these arguments."""
    try:
        signature = inspect.signature(function)
    except ValueError:
        return
    try:
        signature.bind(*args, **keywords)
    except TypeError as error:
        raise RiseTypeError(f"{name}: {error}") from None


def refuse_out(name: str, out: Any) -> None:
    if out is not None:
        raise RiseTypeError(f"{name}: out= is not supported, since traced values never change; use the result")
