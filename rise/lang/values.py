"""What a traced function sees in place of its data. `methods` gives these classes their operators and methods."""

from __future__ import annotations

import sys
import traceback
from contextvars import ContextVar
from types import CodeType
from typing import Any, TypeAlias

import numpy as np

from rise.ir.errors import LimitError, RiseTypeError
from rise.ir.limits import MAX_RANK
from rise.ir.sizes import Size
from rise.ir.terms import Get, Idx, Term, Tuple
from rise.ir.types import ArrayType, ScalarType, TupleType, shape_of
from rise.lang.context import current, tracing

Callers: TypeAlias = list[tuple[CodeType, int]]
"""Each with the offset that it has come to; the innermost is first."""

TEXT_REQUESTS: ContextVar[list[Callers]] = ContextVar("text_requests")
"""Where the function that is being traced has asked for the text of a traced number."""


def is_asked_by_user() -> bool:
    """Whether the method that calls this was called from outside rise, during a trace."""
    return tracing() and str(sys._getframe(2).f_globals.get("__name__")).partition(".")[0] != "rise"


class Value:
    """A scalar, an array or a record whose contents are not known until the program runs.

    Its own attributes start with an underscore, which leaves every other name to the fields of records.
    """

    __slots__ = ("_context", "_nesting", "_term", "_weak")
    __pandas_priority__ = 10_000  # pandas then leaves `frame * x` to this class, which says how to convert the frame

    def __init__(self, term: Term, weak: bool = False) -> None:
        self._context, self._term, self._weak = current(), term, weak
        self._nesting = self._context.nesting
        self._context.spend(2)  # the operation, and most often a constant or a cast
        self._context.seen.append(term)
        check_rank(len(shape_of(term.type)))

    def _python_class(self) -> type:
        """The class of what it stands for."""
        type_ = self._term.type
        if isinstance(type_, ScalarType):
            return {"b": bool, "f": float}.get(type_.kind, int) if self._weak else type_.dtype.type
        return np.ndarray if isinstance(type_, ArrayType) else type(self)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """`isinstance` asks this."""
        return self._python_class() if is_asked_by_user() else type(self)

    def __repr__(self, spec: str = "") -> str:
        if isinstance(self._term.type, ScalarType) and is_asked_by_user():
            frames = traceback.walk_stack(sys._getframe(1))
            TEXT_REQUESTS.get([]).append([(frame.f_code, frame.f_lasti) for frame, _ in frames])
        return f"<traced {self._term.type}>"

    __format__ = __repr__


class SymbolicSize(Value):
    """A length that each call supplies. It serves as a size in shapes and slices, and as a Python int in arithmetic."""

    __slots__ = ("_size",)

    def __init__(self, size: Size) -> None:
        super().__init__(Idx(size), weak=True)
        self._size = size

    def __repr__(self, spec: str = "") -> str:
        return str(self._size)

    __format__ = __repr__


def check_rank(rank: int) -> None:
    if rank > MAX_RANK:
        raise LimitError(f"an array has {rank} axes, and the limit is {MAX_RANK}")


def is_traced(value: Any) -> bool:
    return isinstance(value, Value)


def holds_traced(value: Any) -> bool:
    """Whether `value` is traced, or is a list or tuple with something traced inside."""
    return isinstance(value, Value | Term) or (isinstance(value, list | tuple) and any(map(holds_traced, value)))


def is_weak(value: Any) -> bool:
    """Whether `value` promotes as a Python number does."""
    return value._weak if isinstance(value, Value) else is_python_number(value)


def is_python_number(value: Any) -> bool:
    # NumPy's float64 derives from float, but has a dtype.
    return isinstance(value, int | float) and not hasattr(value, "dtype")


def unwrap(value: Value) -> Term:
    context = current()
    if value._context is not context:
        raise RiseTypeError(f"{value} is left over from another trace; pass it as an argument or return it")
    if not value._term.free <= context.live:
        raise RiseTypeError(f"{value} has escaped from the function that a pattern called; return it from there")
    return value._term


def wrap(term: Term, weak: bool = False) -> Any:
    """What Python code gets for a term: a tuple for a tuple, else a `Value`."""
    if isinstance(term.type, TupleType) and term.type.names is None:
        return tuple(wrap(item) for item in items_of(term))
    return Value(term, weak)


def wrap_size(size: Size) -> Any:
    return size if isinstance(size, int) else SymbolicSize(size)


def items_of(term: Term) -> tuple[Term, ...]:
    """The items of a tuple, or the fields of a record."""
    assert isinstance(term.type, TupleType)
    return term.items if isinstance(term, Tuple) else tuple(Get(term, k) for k in range(len(term.type.items)))
