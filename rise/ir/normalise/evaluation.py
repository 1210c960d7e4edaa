"""Evaluates a program on symbolic arrays."""

from __future__ import annotations

from collections.abc import Sequence

from rise.ir import sizes
from rise.ir.build import FALSE, any_of, at_axes, cast, op, read, size_of
from rise.ir.errors import RiseTypeError
from rise.ir.indexed import Bind, Checked, Combine, Gen, Pack, Read, Store
from rise.ir.normalise import views
from rise.ir.normalise.intervals import Intervals
from rise.ir.normalise.leaves import Leaf, Value, elements, select
from rise.ir.normalise.loops import Recurrence
from rise.ir.normalise.reductions import Reduction
from rise.ir.normalise.stages import Stages
from rise.ir.patterns import (
    Accumulate,
    Concat,
    Fold,
    Generate,
    Index,
    Iterate,
    Map,
    Pad,
    Provided,
    Reduce,
    Require,
    Scan,
    Scatter,
    View,
    Zip,
)
from rise.ir.sizes import Axis
from rise.ir.terms import Cast, Const, Get, Idx, Lambda, Name, Op, Table, Term, Tuple, Var
from rise.ir.traverse import needs, postorder
from rise.ir.types import Memory, dense, element_of, leaf_types, leaves_of_item, scalar_of, shape_of

ENDLESS = 1 << 62


def normalise(program: Lambda, memories: Sequence[Sequence[Memory | None]] | None = None) -> Lambda:
    """The same function as a `Store` of stages. `memories` places each leaf of each argument; by default densely."""
    stages = Stages(param.name for param in program.params)
    params, unpacking, arguments = [], [], {}
    for position, param in enumerate(program.params):
        types = leaf_types(param.type)
        places = memories[position] if memories else [dense(t) if shape_of(t) else None for t in types]
        if types == [param.type]:
            variables = [param.replace(memory=places[0])]
            params += variables
        else:
            named = zip(types, places, strict=True)
            variables = [Var(f"{param.name}.{n}", type_, place) for n, (type_, place) in enumerate(named)]
            params.append(param)
            unpacking.append(Bind(tuple(variables), param))
        arguments[param] = [stages.whole(variable) for variable in variables]
    intervals = Intervals(stages.definitions)
    leaves = _Frame(stages, intervals, arguments).evaluate(program.body)
    outputs: list[Term] = []
    for leaf in leaves:
        outputs.append(_output(stages, leaf, outputs))
    result = outputs[0] if leaf_types(program.body.type) == [program.body.type] else None
    result = result or Pack(tuple(outputs), program.body.type)
    fault = any_of(stages.anywhere(leaf.axes, leaf.fault) for leaf in leaves)
    if fault is not FALSE:
        result = Checked(result, _output(stages, Leaf((), fault), outputs), tuple(sorted(intervals.unproved)))
    return Lambda(tuple(params), Store((*unpacking, *stages.scopes[0].values()), result))


def _output(stages: Stages, leaf: Leaf, others: Sequence[Term]) -> Term:
    """A variable of its own for a result: the stage that computes it if there is one, and otherwise a copy."""
    match leaf.body:
        case Read(array, indices) if indices == at_axes(leaf.axes) and shape_of(array.type) == leaf.shape:
            if isinstance(stages.definitions.get(array), Gen | Combine) and array not in others:
                return array
    copy = Gen(leaf.axes, leaf.body)
    variable = stages.variable(copy.type)
    stages.scopes[0][variable] = Bind((variable,), copy)
    return variable


class _Frame:
    """One application of a function: the values of its parameters, and of the terms evaluated under them."""

    def __init__(self, stages: Stages, intervals: Intervals, known: dict[Var, Value] | dict[Term, Value]) -> None:
        self.stages, self.intervals = stages, intervals
        self.known: dict[Term, Value] = dict(known.items())

    def evaluate(self, root: Term) -> Value:
        for term in postorder(root, children=lambda term: () if term in self.known else needs(term)):
            if term not in self.known and not isinstance(term, Lambda):
                self.known[term] = self._value(term)
        return self.known[root]

    def _captured(self, term: Term) -> dict[Term, Value]:
        """The values that `term` takes from this frame."""
        found = postorder(term, children=lambda t: needs(t) if t is term or isinstance(t, Lambda) else ())
        return {part: self.known[part] for part in found if part in self.known}

    def _apply(self, function: Lambda, *arguments: Value) -> Value:
        known = self._captured(function) | dict(zip(function.params, arguments, strict=True))
        return _Frame(self.stages, self.intervals, known).evaluate(function.body)

    def _context(self, term: Term) -> frozenset[Name]:
        return frozenset().union(*(leaf.free for value in self._captured(term).values() for leaf in value))

    def _value(self, term: Term) -> Value:
        stages, known = self.stages, self.known
        match term:
            case Const() | Idx():
                return [Leaf((), term)]
            case Table():
                return [stages.whole(term)]
            case Op("where", (condition, chosen, other)):
                test = known[condition][0]
                return [select(test.body, known[chosen][0], known[other][0]).faulting(test.fault)]
            case Op(name, args):
                operands = [known[arg][0] for arg in args]
                return [Leaf((), op(name, *(x.body for x in operands)), any_of(x.fault for x in operands))]
            case Cast(value, to):
                return [leaf._replace(body=cast(leaf.body, to)) for leaf in known[value]]
            case Tuple(parts) | Zip(parts):
                return [leaf for part in parts for leaf in known[part]]
            case Get(value, position):
                return known[value][leaves_of_item(value.type, position)]
            case Require(value):
                return known[value]
            case Provided(value, number):
                fault = views.outside(self.intervals, known[number][0], term.low, term.high, term.cause)
                return [leaf.faulting(fault) for leaf in known[value]]
            case Map(f, arrays):
                axes = self._axes_to_map(term)
                results = self._apply(f, *(elements(known[array], axes) for array in arrays))
                return [stages.keep(leaf.under(axes)) for leaf in results]
            case Generate(f, shape):
                axes = stages.axes(shape)
                results = self._apply(f, *([Leaf((), index)] for index in at_axes(axes)))
                return [stages.keep(leaf.under(axes)) for leaf in results]
            case Index(xs, index, axis):
                gathered = [views.gather(self.intervals, leaf, known[index][0], axis) for leaf in known[xs]]
                return [stages.keep(leaf) if leaf.axes else leaf for leaf in gathered]
            case Pad(xs, value=Term() as fill):
                pairs = zip(known[xs], known[fill], strict=True)
                return [stages.keep(views.pad_with(stages, term, *pair)) for pair in pairs]
            case View(xs):
                return [stages.keep(views.view(stages, term, leaf)) for leaf in known[xs]]
            case Concat(arrays, axis):
                fields = zip(*(known[array] for array in arrays), strict=True)
                return [stages.keep(views.concatenate(stages, parts, axis)) for parts in fields]
            case Reduce() | Fold() | Accumulate():
                return self._combine(term)
            case Iterate():
                return self._iterate(term)
            case Scatter():
                return [self._scatter(term)]
            case Var(name):
                raise RiseTypeError(f"the variable {name} is not bound")
        raise RiseTypeError(f"{term.keyword} is not a pattern that a program can be written in")

    def _axes_to_map(self, term: Map) -> tuple[Axis, ...]:
        """New axes, but for a function of scalars alone on a thread's state: renaming would copy its whole formula."""
        operands = [leaf for array in term.arrays for leaf in self.known[array]]
        held = [leaf for leaf in operands if not self.stages.thread_states.isdisjoint(leaf.free)]
        if held and all(len(leaf.axes) == term.depth for leaf in operands):
            captured = [leaf for value in self._captured(term.f).values() for leaf in value]
            if not any(leaf.axes for leaf in captured):
                return held[0].axes
        return self.stages.axes(shape_of(term.type)[: term.depth])

    def _combine(self, term: Reduce | Fold | Accumulate) -> Value:
        depth = term.depth if isinstance(term, Reduce) else 1
        shape, xs, init = shape_of(term.xs.type)[:depth], self.known[term.xs], self.known[term.init]
        context, history = self._context(term), isinstance(term, Accumulate)

        def step(state: Value, element: Value) -> Value:
            return self._apply(term.f, state, element)

        def step_at(state: Value, counter: Axis) -> Value:
            return step(state, elements(xs, [counter]))

        if isinstance(term, Reduce | Scan):
            uniform = element_of(term.xs.type, depth) is term.init.type
            return Reduction(term, shape, xs, init, step, uniform, context, history).run(self.stages)
        return Recurrence(term, shape[0], init, step_at, context, history=history).run(self.stages)

    def _iterate(self, term: Iterate) -> Value:
        (times,), init, test = self.known[term.times], self.known[term.init], term.until
        count = size_of(times.body)
        fixed = count is not None and not times.free
        return Recurrence(
            term,
            sizes.maximum(count, 0) if count is not None and fixed else ENDLESS,
            init,
            lambda state, _: self._apply(term.f, state),
            self._context(term),
            None if fixed else times,
            (lambda state: self._apply(test, state)[0]) if test else None,
        ).run(self.stages)

    def _scatter(self, term: Scatter) -> Leaf:
        stages, (base,), (values,) = self.stages, self.known[term.base], self.known[term.values]
        pair = [stages.variable(scalar_of(term.type), stored=False) for _ in range(2)]
        with stages.in_thread(pair):
            (combined,) = self._apply(term.op, *([Leaf((), variable)] for variable in pair))
        if stages.enclosing(combined.free) or combined.fault is not FALSE:
            raise RiseTypeError("scatter: the operator may not index an array, or use the element of a map around it")
        indices = [self.known[array][0].over(values.axes) for array in term.indices]
        places = [views.wrapped(self.intervals, *pair) for pair in zip(indices, base.shape, strict=True)]
        outside = any_of(fault for _, fault in places)
        batch = stages.enclosing(self._context(term))
        update = (op("invert", outside), *at_axes(batch), *(position for position, _ in places), values.body)
        arrays = Gen((*batch, *base.axes), base.body), Gen((*batch, *values.axes), Tuple(update))
        (result,) = stages.bind(Combine(Lambda(tuple(pair), combined.body), *arrays))
        fault = stages.anywhere(values.axes, any_of([outside, values.fault, *(index.fault for index in indices)]))
        return Leaf(base.axes, read(result, at_axes((*batch, *base.axes))), any_of((base.fault, fault)))
