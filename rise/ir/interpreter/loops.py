"""The meaning of the sequential terms. Every step rounds to the state's type."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np

from rise.ir.indexed import Loop
from rise.ir.interpreter.deferred import Shape
from rise.ir.interpreter.leaves import Leaf, Value, chosen, closed, concatenated, each, faults_of, sliced
from rise.ir.interpreter.scope import Closure, Scope, meaning
from rise.ir.patterns import Accumulate, Fold, Iterate
from rise.ir.terms import Term


def left_fold(f: Closure, xs: Value, state: Value, depth: int, shape: Shape) -> Iterator[Value]:
    """The state after each step, along the first axes of `xs` in C order."""
    for place in itertools.product(*map(range, shape)):
        state = each(Leaf.built, f(depth, state, sliced(xs, depth, *place)))
        yield state


def last(states: Iterator[Value], init: Value) -> Value:
    return reduce(lambda _, state: state, states, init)


def stacked(states: Sequence[Value], init: Value, depth: int) -> Value:
    return concatenated([closed(init, depth, (0,)), *(closed(state, depth, (1,)) for state in states)], depth)


def _repeat(
    step: Callable[[int, Any], Value], until: Callable[[int, Any], Leaf] | None, state: Value, times: Leaf, depth: int
) -> Iterator[Value]:
    """The state after each round. Points of the batch stop on their own, and keep their state from then on."""
    times = times.lifted(depth)
    running = np.ones((1,) * depth, bool) if times.fault is None else ~times.fault
    if (fault := faults_of([times])) is not None:
        state = _faulted(state, fault)
        yield state
    for number in itertools.count():
        running = running & (number < times.array)
        if until is not None and running.any():
            stop = until(number, state).lifted(depth)
            if stop.fault is not None:
                state = _faulted(state, Leaf(np.asarray(running & stop.fault), depth))
                running = running & ~stop.fault
                yield state
            running = running & ~stop.array
        if not running.any():
            return
        after = step(number, state)
        state = each(Leaf.built, after if running.all() else chosen(Leaf(running, depth), after, state, depth))
        yield state


def _faulted(value: Value, mask: Leaf) -> Value:
    return each(lambda leaf: leaf.faulted(mask), value)


@meaning.register
def _fold(term: Fold | Accumulate, scope: Scope) -> Value:
    init = scope[term.init]
    states = left_fold(scope[term.f], scope[term.xs], init, scope.depth, scope.shape(term.xs.type, 1))
    return last(states, init) if isinstance(term, Fold) else stacked(list(states), init, scope.depth)


@meaning.register
def _iterate(term: Iterate, scope: Scope) -> Value:
    def calling(function: Closure) -> Callable[[int, Value], Any]:
        return lambda _, state: function(scope.depth, state)

    until = None if term.until is None else calling(scope[term.until])
    init = scope[term.init]
    return last(_repeat(calling(scope[term.f]), until, init, scope[term.times], scope.depth), init)


@meaning.register
def _loop(term: Loop, scope: Scope) -> Value:
    inside = scope.enter(term)

    def running(part: Term) -> Callable[[int, Any], Any]:
        def run(number: int, state: tuple[Value, ...]) -> Any:
            counter = Leaf(np.array(number, np.int64))
            return inside.bind([(term.axis, counter), *zip(term.states, state, strict=True)]).run(part)

        return run

    times = Leaf(np.array(scope.size(term.axis.extent))) if term.times is None else scope[term.times]
    until = None if term.until is None else running(term.until)
    init = scope[term.init]
    states = _repeat(running(term.step), until, init, times, scope.depth)
    return stacked(list(states), init, scope.depth) if term.history else last(states, init)
