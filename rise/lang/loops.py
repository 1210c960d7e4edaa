"""The patterns that carry a state from step to step."""

from __future__ import annotations

from typing import Any

from rise.ir.errors import RiseTypeError
from rise.ir.patterns import Accumulate, Fold, Iterate, Reduce, Replicate, Scan
from rise.ir.terms import Cast, Lambda, Op, Term
from rise.ir.types import F32, HALVES, I64, element_of
from rise.lang.axes import rank, shape
from rise.lang.dtypes import strong
from rise.lang.numpy.reductions import unrounded
from rise.lang.operands import call, cast, function_of, kind_of, parameter_names, term_of
from rise.lang.patterns import sequence
from rise.lang.public import Function, public
from rise.lang.state import State


def _combine(pattern: type[Reduce | Fold | Accumulate], f: Function, xs: Any, init: Any) -> Any:
    array = sequence(pattern.keyword, xs)
    state = State(pattern.keyword, f, init, element_of(array.type, 1))
    step, start = state.settle(), state.initial()
    if pattern is Reduce and step is not None:
        step, array = _summing_unrounded(step, array)
    if issubclass(pattern, Accumulate):
        return Replicate(start, shape(array)[0]) if step is None else pattern(step, array, start)
    return state.view(start if step is None else pattern(step, array, start))


def _summing_unrounded(step: Lambda, array: Term) -> tuple[Lambda, Term]:
    """Where a step adds halves to an f32 total, the products among them are not rounded."""
    total, element = step.params
    match step.body:
        case Op("add", (Cast(half), other) | (other, Cast(half))) if other is total and total.type is F32:
            if half.type in HALVES and half is not element:
                return Lambda(step.params, Op("add", (total, cast(unrounded(half), F32)))), array
            if half.type in HALVES and (wide := unrounded(array)) is not array:
                return function_of(lambda *pair: Op("add", pair), [F32, F32], "ab"), wide
    return step, array


@public
def reduce(op: Function, xs: Any, init: Any) -> Any:
    """The elements combined by the associative `op`, whose identity is `init`."""
    return _combine(Reduce, op, xs, init)


@public
def fold(f: Function, xs: Any, init: Any) -> Any:
    """The state after `f(state, x)` for each element, strictly left to right."""
    return _combine(Fold, f, xs, init)


@public
def scan(op: Function, xs: Any, init: Any) -> Any:
    """The inclusive prefixes under the associative `op`, whose identity is `init`."""
    return _combine(Scan, op, xs, init)


@public
def accumulate(f: Function, xs: Any, init: Any) -> Any:
    """A fold that returns the state after each step."""
    return _combine(Accumulate, f, xs, init)


@public
def iterate(f: Function, x: Any, times: Any, until: Function | None = None) -> Any:
    """`f` applied to `x` `times` times, stopping sooner once `until(x)` holds."""
    count = term_of(times)
    if rank(count) or strong(kind_of(count, "iterate")).kind not in "iu":
        raise RiseTypeError(f"iterate: the count has type {count.type}, but an integer is needed")
    state = State("iterate", f, x)
    step, start = state.settle(), state.initial()
    if step is None:
        return state.view(start)

    def holds(now: Term) -> Term:
        return term_of(call("iterate", until, state.view(now)))

    test = None if until is None else function_of(holds, [start.type], parameter_names("iterate", until, 1))
    return state.view(Iterate(step, start, cast(count, I64), test))
