"""Translates the patterns whose value stays in registers."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from rise.backend.check import Frame, frames
from rise.backend.expressions import Expressions, counter_stem
from rise.backend.kernel import Kernel, Scope
from rise.backend.mma import Tiling, multiply
from rise.backend.pipelines import fold_steps, store_shared
from rise.backend.units import each_unit_tile
from rise.ir import sizes
from rise.ir.build import substitute
from rise.ir.errors import ScheduleError
from rise.ir.indexed import Gen, Red, Store
from rise.ir.lowered import FillFragment, FoldTiles, MapAt, MapFragment, Mma
from rise.ir.sizes import Axis, Size
from rise.ir.terms import Term, Var
from rise.ir.types import scalar_of


@dataclass(frozen=True)
class Fragment:
    """`formula` of each `element` in `registers`, which `source` has spread over the threads."""

    source: Term
    registers: str
    element: Var
    formula: Term


@dataclass(frozen=True)
class Holder:
    """A thread's part in a fragment: the innermost pattern that computes it, and where that stands."""

    leaf: Gen | Mma
    scope: Scope

    @property
    def slots(self) -> int:
        return _slots(self.leaf, self.scope.frame)

    @property
    def run(self) -> tuple[Axis, int]:
        """Along which axis, and for how long, consecutive slots are neighbours."""
        if isinstance(self.leaf, Mma):
            return self.leaf.roles[1], Tiling.of(self.leaf, self.scope.frame).primitive.c.run
        return self.leaf.axes[-1], self.scope.frame.size(self.leaf.axes[-1])

    def point(self, kernel: Kernel, slot: Size) -> dict[Axis, Size]:
        leaf, scope = self.leaf, self.scope
        if isinstance(leaf, Mma):
            return scope.point(leaf.roles[:2], Tiling.of(leaf, scope.frame).position(scope.thread, slot))
        return scope.point(leaf.axes, kernel.code.unravel(slot, scope.frame.shape(leaf.axes)))


def _below(term: Term, frame: Frame) -> tuple[Term, Frame]:
    """The child that gives `term` its layout."""
    position = 0 if isinstance(term, FoldTiles) else -1
    inner = frames(term, frame)[position]
    assert inner is not None
    return term.children[position], inner


def _slots(term: Term, frame: Frame) -> int:
    if isinstance(term, Gen):
        return math.prod(frame.shape(term.axes))
    return Tiling.of(term, frame).slots if isinstance(term, Mma) else _slots(*_below(term, frame))


@contextmanager
def holder_of(kernel: Kernel, term: Term, scope: Scope) -> Iterator[Holder]:
    with ExitStack() as stack:
        while not isinstance(term, Gen | Mma):
            if isinstance(term, MapAt):
                scope = stack.enter_context(each_unit_tile(kernel, term, scope))
                term = term.body
            else:
                term, frame = _below(term, scope.frame)
                scope = replace(scope, frame=frame)
        yield Holder(term, scope)


def compute_fragment(kernel: Kernel, term: Term, scope: Scope) -> Fragment:
    match term:
        case MapFragment(_, element, body, source):
            # Nothing is emitted yet: whoever reads the fragment applies the formula, so it needs no registers.
            inner = compute_fragment(kernel, source, scope)
            return replace(inner, formula=substitute(body, {element: inner.formula}))
        case FoldTiles(state=state, init=FillFragment(body=first)):
            code, scalar = kernel.code, scalar_of(state.type)
            registers = code.names.fresh("acc")
            code.line(f"{scalar} {registers}[{_slots(term, scope.frame)}];")
            with holder_of(kernel, term, scope) as holder, code.loop("slot", holder.slots, unroll=0) as slot:
                at = Expressions(kernel, holder.scope, holder.point(kernel, slot), loose=True)
                code.line(f"{registers}[{slot}] = {at.value(first)};")
            fold_steps(kernel, term, replace(scope, fragments={**scope.fragments, state: registers}), _accumulate)
            element = Var(f"{registers} element", scalar)
            return Fragment(term, registers, element, element)
    raise ScheduleError(f"{term.keyword}: a fragment begins with a fold over tiles")


def _accumulate(kernel: Kernel, term: Term, scope: Scope) -> None:
    """One step of a fold, in place."""
    match term:
        case Store(body=body):
            _accumulate(kernel, body, store_shared(kernel, term, scope))
            kernel.finish_products()
        case MapAt(body=body):
            with each_unit_tile(kernel, term, scope) as unit:
                _accumulate(kernel, body, unit)
        case Mma():
            multiply(kernel, term, scope)
        case Gen(body=Red() as reduction):
            _accumulate_in_thread(kernel, Holder(term, scope), reduction)
        case _:
            raise ScheduleError(f"{term.keyword}: is not a step of a fold over tiles")


def _accumulate_in_thread(kernel: Kernel, holder: Holder, reduction: Red) -> None:
    """The reduced axes go outside, so that each operand is loaded once for the whole tile."""
    code, scope = kernel.code, holder.scope
    with ExitStack() as loops:
        reduced = {}
        for axis in reduction.axes:
            start, size = scope.starts[axis], scope.frame.size(axis)
            steps = size if sizes.at_most(start + size, axis.extent) else sizes.minimum(size, axis.extent - start)
            reduced[axis] = start + loops.enter_context(code.loop(counter_stem(axis), steps, unroll=4))
        slot = loops.enter_context(code.loop("slot", holder.slots, unroll=0))
        at = Expressions(kernel, scope, holder.point(kernel, slot), loose=True, slot=slot).inner(reduced)
        total = at.values(reduction.init)
        at.assign(total, at.apply(reduction.op, total, at.values(reduction.body)))
