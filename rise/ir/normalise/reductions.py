"""Reductions and scans: finds the associative operator in a step, so that rules may regroup it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rise.ir import sizes
from rise.ir.build import FALSE, any_of, cast, get, identity_of, instantiate, items, op, operator_of
from rise.ir.indexed import Gen, Prefix, Read, Red
from rise.ir.normalise.leaves import Leaf, Value, elements
from rise.ir.normalise.loops import Recurrence, ThreadState, first_form
from rise.ir.normalise.stages import Stages, is_product
from rise.ir.operations import COMMUTATIVE
from rise.ir.sizes import Axis, Size
from rise.ir.terms import Idx, Lambda, Name, Op, Term, Tuple, Var, const
from rise.ir.types import BOOL, F32, HALVES, TupleType, scalar_of


@dataclass
class Monoid:
    """`operands` over some axes, combined by `operator` from its `identity`; `finish` maps a total to the results."""

    operator: Lambda
    operand: Term
    identity: Term
    finish: Callable[[Term], Sequence[Term]] = items


@dataclass
class Reduction:
    """A regroupable fold of `step(state, element)` over the outer axes `shape` of `xs`."""

    pattern: Term
    shape: tuple[Size, ...]
    xs: Value
    init: Value
    step: Callable[[Value, Value], Value]
    uniform: bool
    """Whether states and elements have one type, so that the step itself is the associative operator."""
    context: frozenset[Name]
    history: bool = False

    def run(self, stages: Stages) -> Value:
        if 0 in self.shape and not self.history:
            return self.init
        return first_form(stages, self.pattern, self.init, self._regrouped) or self._in_order(stages)

    def _in_order(self, stages: Stages) -> Value:
        def step(state: Value, counter: Axis) -> Value:
            return self.step(state, elements(self.xs, sizes.unravel(counter, self.shape)))

        length = sizes.product(self.shape)
        return Recurrence(self.pattern, length, self.init, step, self.context, history=self.history).run(stages)

    def _regrouped(self, form: ThreadState) -> Value | None:
        stages = form.stages
        axes = stages.axes(self.shape)
        element, init = elements(self.xs, axes), form.scalars(self.init)
        with form.variables() as (states, state):
            step = form.scalars(self.step(state, element))
        fault = any_of(leaf.fault for leaf in step)
        if not fault.free.isdisjoint(states):
            return None
        monoids = [_known(stages, *parts, states, self.history) for parts in zip(states, step, init, strict=True)]
        if None in monoids:
            if not self.uniform:
                return None
            monoids = [self._general(form, element, init)]
        results: Value = []
        for monoid in monoids:
            assert monoid is not None
            total = _prefixes(form, monoid, axes[0]) if self.history else _total(form, monoid, axes)
            results += [Leaf(axes if self.history else (), result) for result in monoid.finish(total)]
        if self.history and fault is not FALSE:
            fault = _prefixes(form, Monoid(operator_of("bitwise_or", BOOL), fault, FALSE), axes[0])
        else:
            fault = stages.anywhere(axes, fault)
        fault = any_of([fault, *(leaf.fault for leaf in init)])
        return [stages.keep(leaf) for leaf in form.value([leaf.faulting(fault) for leaf in results])]

    def _general(self, form: ThreadState, element: Value, init: Value) -> Monoid:
        with form.variables() as (lefts, left), form.variables() as (rights, right):
            combined = Tuple(tuple(leaf.body for leaf in form.scalars(self.step(left, right))))
        a, b = (form.stages.variable(combined.type, stored=False) for _ in range(2))
        fields = [get(side, position) for side in (a, b) for position in range(len(lefts))]
        return Monoid(
            Lambda((a, b), instantiate(combined, (*lefts, *rights), fields)),
            Tuple(tuple(leaf.body for leaf in form.scalars(element))),
            Tuple(tuple(leaf.body for leaf in init)),
        )


def _known(stages: Stages, state: Var, step: Leaf, init: Leaf, states: Sequence[Var], scans: bool) -> Monoid | None:
    """The monoid of a step that has the form `state + g(element)`, for any commutative operation."""
    name, operands, rest = None, [], step.body
    while rest is not state:
        if not isinstance(rest, Op) or len(rest.args) != 2:
            return None
        here, (rest, other) = rest.name, rest.args
        if here == "subtract":
            here, other = "add", op("negative", other)
        elif state in other.free:
            rest, other = other, rest
        if here not in COMMUTATIVE or name not in (None, here) or not other.free.isdisjoint(states):
            return None
        name = here
        operands.append(other)
    if name is None:
        return None
    scalar = scalar_of(state.type)
    inner = F32 if name == "add" and scalar in HALVES else scalar
    operand, *others = (_widened(stages, term) if inner is not scalar else term for term in reversed(operands))
    for other in others:
        operand = op(name, operand, other)
    identity, first, negative_zero = identity_of(name, inner), cast(init.body, inner), const(-0.0, inner)
    # Starting from 0.0 would turn a total of negative zeros positive.
    if name == "add" and first is not identity and (scans or first is negative_zero):
        identity = negative_zero
    return Monoid(
        operator_of(name, inner),
        operand,
        identity,
        lambda total: [cast(total if first is identity else op(name, first, total), scalar)],
    )


def _widened(stages: Stages, term: Term) -> Term:
    """A half-precision summand in f32. If it is a product, that is not rounded."""
    formula = term
    while isinstance(formula, Read) and isinstance(stage := stages.definitions.get(formula.array), Gen):
        # Only views and gathers pass a product on. A pad rounds it, even where its border is sliced away.
        if not (isinstance(stage.body, Read) or is_product(stage.body)):
            break
        formula = instantiate(stage.body, stage.axes, formula.indices)
    if is_product(formula):
        return op("multiply", *(cast(factor, F32) for factor in formula.children))
    return cast(term, F32)


def _lifted(stages: Stages, term: Term, axes: Sequence[Axis]) -> Term:
    parts = tuple(leaf.body for leaf in stages.lift(term, axes))
    return Tuple(parts) if isinstance(term.type, TupleType) else parts[0]


def _total(form: ThreadState, monoid: Monoid, axes: tuple[Axis, ...]) -> Term:
    total = Red(monoid.operator, axes, monoid.operand, monoid.identity)
    return _lifted(form.stages, total, form.axes) if form.stages.thread_states.isdisjoint(total.free) else total


def _prefixes(form: ThreadState, monoid: Monoid, axis: Axis) -> Term:
    """The inclusive prefix at `axis`. It is always a stage, since one thread would compute each prefix afresh."""
    (earlier,) = form.stages.axes([axis.extent])
    operand = instantiate(monoid.operand, [axis], [Idx(earlier)])
    prefix = Prefix(monoid.operator, (earlier,), operand, monoid.identity, Idx(axis))
    return _lifted(form.stages, prefix, (*form.axes, axis))
