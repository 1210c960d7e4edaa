"""Runs a Python function on traced values, to get its term."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import FrameType
from typing import Any

import numpy as np

from rise.ir.errors import LimitError, RiseError
from rise.ir.meanings import require_plain_class
from rise.ir.patterns import Require
from rise.ir.terms import Lambda, Term, Var
from rise.ir.traverse import conditions, postorder
from rise.ir.types import Type
from rise.lang import methods
from rise.lang.arithmetic import Arithmetic
from rise.lang.captured import trimming as captures
from rise.lang.captured.places import alike
from rise.lang.captured.snapshot import Snapshot
from rise.lang.context import Context, activate, check_size, current, tracing
from rise.lang.dtypes import dtype_of, element_type
from rise.lang.errors import locate
from rise.lang.formulas import passed_terms
from rise.lang.numbers import as_argument
from rise.lang.operands import call, constant, function_of, parameter_names, term_of
from rise.lang.public import Function
from rise.lang.values import is_traced

__all__ = ["Argument", "Traced", "compute", "is_traced", "trace", "tracing"]

methods.install()


@dataclass(frozen=True)
class Argument:
    type: Type
    outline: Any = False
    """Its tuples and dicts. Each leaf is None, an `Example` of a Python number, or False for anything else."""


@dataclass(frozen=True, eq=False)
class Traced:
    term: Lambda
    """Takes the arguments, then the numbers that `arithmetic` gives, and then the hidden ones."""
    hidden: tuple[Any, ...]
    """The captured arrays that are passed as arguments: large ones, and those on the device."""
    arithmetic: Arithmetic
    is_current: Callable[[], bool]
    """Whether all that the function read from outside is as it was."""
    _context: Context = field(repr=False)

    def trimmed(self) -> Traced:
        """The same, with no more of its captured arrays in the term than it may read."""
        term, hidden = self._trimmed
        return replace(self, term=term, hidden=hidden)

    @cached_property
    def _trimmed(self) -> tuple[Lambda, tuple[Any, ...]]:
        return captures.trimmed(self.term, self.hidden)

    def stand_ins(self, args: Sequence[Any]) -> tuple[Any, ...]:
        """A value of the right type and layout for each of the term's parameters."""
        return *args, *self.arithmetic.stand_ins(), *self.hidden

    def closed(self) -> Lambda:
        """The term with only the user's parameters, and the present contents of the hidden arrays as tables."""
        count = len(self.term.params) - len(self.hidden)
        arrays = captures.blanked(self.term, [*map(_on_host, self.hidden)])
        with activate(self._context.copy()):
            tables = dict(zip(self.term.params[count:], map(constant, arrays), strict=True))
        own = self.term.params[: count - len(self.arithmetic.passed)]
        numbers = dict(zip(self.term.params[len(own) : count], passed_terms(self.arithmetic, own), strict=True))
        return Lambda(own, captures.replaced(self.term.body, tables | numbers))


def trace(function: Function, arguments: Sequence[Argument], keywords: dict[str, Any]) -> Traced:
    """`keywords` are compile-time constants. An error names the user's file and line."""
    from rise.lang.captured.effects import repeatable  # here, to keep `import rise` quick

    def run() -> tuple[Lambda, tuple[Any, ...], Arithmetic, Context]:
        with activate(Context()) as context:
            return *_run(function, arguments, keywords), context

    def agree(first: tuple[Any, ...], second: tuple[Any, ...]) -> bool:
        return (
            first[0] is second[0] and repr(first[2]) == repr(second[2]) and all(map(_same_array, first[1], second[1]))
        )

    try:
        (term, hidden, arithmetic, context), guard = repeatable([function, *keywords.values()], run, agree)
    except RiseError as error:
        locate(error, function)
        raise
    return Traced(term, hidden, arithmetic, guard.sealed(), context.copy())


def _same_array(a: Any, b: Any) -> bool:
    return a is b or alike(_on_host(a), _on_host(b))


def compute(function: Callable[[], Any]) -> Any:
    """The result of a function of no arguments, by the interpreter."""
    from rise.ir.interpreter import evaluate

    with activate(Context()):
        term, hidden, _ = _run(function, (), {})
    return evaluate(term, *map(_on_host, hidden))


def _run(
    function: Function, arguments: Sequence[Argument], keywords: dict[str, Any]
) -> tuple[Lambda, tuple[Any, ...], Arithmetic]:
    context = current()

    def body(*params: Var) -> Term:
        context.params = params
        values = [as_argument(argument.outline, params[n], (n,)) for n, argument in enumerate(arguments)]
        try:
            result = call("program", function, *values, **keywords)
        except (TypeError, ValueError, AttributeError) as error:
            _blame_foreign_array(error)
            raise
        return term_of(tuple(result) if isinstance(result, list) else result)

    names = parameter_names("program", function, len(arguments))
    try:
        own = function_of(body, [argument.type for argument in arguments], names)
    except RecursionError as error:
        message = "the function recurses too deeply; Python recursion unrolls, so use fold or iterate"
        raise LimitError(message).with_traceback(error.__traceback__) from None
    check_size(sum(1 for _ in postorder(own)))
    used = {variable: source for variable, source in context.hidden.values() if variable in own.free}
    arrays = (source.original() if isinstance(source, Snapshot) else source for source in used.values())
    numbers = {variable: step for variable, step in context.numbers.items() if variable in own.free}
    arithmetic = Arithmetic(tuple(context.steps), tuple((step, str(x.type)) for x, step in numbers.items()))
    return Lambda((*own.params, *numbers, *used), _requiring_all(own.body)), tuple(arrays), arithmetic


def _arguments(frame: FrameType) -> list[Any]:
    return [item for value in frame.f_locals.values() for item in (value if type(value) is tuple else [value])]


def _blame_foreign_array(error: Exception) -> None:
    """In `masked * x` the masked array's own method runs, and fails in its own words. The cause is its class."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if any(map(is_traced, _arguments(frame))):
            try:
                require_plain_class(type(frame.f_locals.get("self")))
            except RiseError as refusal:
                raise refusal.with_traceback(error.__traceback__) from None


def _requiring_all(result: Term) -> Term:
    """A value that is not part of the result may have given it a shape, so its conditions on sizes count too."""
    stated = set(conditions(result))
    for condition in conditions(*current().seen):
        if condition not in stated:
            result = Require(result, condition.value, condition.exact, condition.message)
    return result


def _on_host(array: Any) -> np.ndarray[Any, Any]:
    if isinstance(array, np.ndarray):
        return array
    dtype = dtype_of(element_type(array.dtype))
    if hasattr(array, "detach"):
        # PyTorch cannot hand bf16 to NumPy, but f32 holds it exactly.
        array = array.detach().cpu()
        array = array.float() if dtype.kind == "V" else array
    fetch = getattr(array, "numpy", None) or getattr(array, "get", None)
    return np.asarray(fetch() if fetch else array, dtype)
