"""Sequential loops: in one thread where the state allows it, and otherwise as a loop of launches."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from rise.ir import sizes
from rise.ir.build import FALSE, TRUE, any_of, at_axes, get, op, read, replace, zero
from rise.ir.indexed import Gen, Loop, Red, Store, over
from rise.ir.normalise.leaves import Leaf, Value, from_elements, points, select
from rise.ir.normalise.stages import MOST_REGISTER_STATES, NotInOneThread, Stages
from rise.ir.sizes import Axis, Size
from rise.ir.terms import Idx, Name, Term, Tuple, Var
from rise.ir.traverse import postorder
from rise.ir.types import BOOL, array_of

# A step that reduces more elements than this is worth launches of its own, unless as many threads run the loop.
LONG_STEP = 2048


class ThreadState:
    """A loop's state as scalars of one thread.

    If `pointwise`, each element of the state is a loop of its own, over `axes`; otherwise one loop has them all.
    """

    def __init__(self, stages: Stages, like: Value, pointwise: bool) -> None:
        self.stages, self.like, self.pointwise = stages, like, pointwise
        self.axes = stages.axes(like[0].shape if pointwise and like else ())
        self.arrays: dict[Var, Var] = {}

    @staticmethod
    def forms(stages: Stages, like: Value) -> Iterator[ThreadState]:
        if len({leaf.shape for leaf in like}) <= 1:
            yield ThreadState(stages, like, True)
        count = sizes.total(sizes.product(leaf.shape) for leaf in like)
        if any(leaf.axes for leaf in like) and isinstance(count, int) and 0 < count <= MOST_REGISTER_STATES:
            yield ThreadState(stages, like, False)

    @contextmanager
    def variables(self) -> Iterator[tuple[tuple[Var, ...], Value]]:
        """Fresh scalar variables, and the state that they stand for."""
        scalars = tuple(self.stages.variable(part.body.type, stored=False) for part in self.scalars(self.like))
        if self.axes:
            arrays = [self.stages.variable(array_of(self.like[0].shape, scalar.type)) for scalar in scalars]
            self.arrays.update(zip(arrays, scalars, strict=True))
            state = [Leaf(self.axes, read(array, at_axes(self.axes))) for array in arrays]
        else:
            self.arrays.update(zip(scalars, scalars, strict=True))
            state = self.value([Leaf((), scalar) for scalar in scalars])
        if not self.pointwise:
            self.stages.array_elements.update(scalars)
        with self.stages.in_thread(self.arrays):
            yield scalars, state

    def scalars(self, value: Value) -> Value:
        if not self.pointwise:
            return [leaf.at(at_axes(point)) for leaf in value for point in points(leaf.shape)]
        return [Leaf((), *map(self.in_scalars, leaf.over(self.axes)[1:])) for leaf in value]  # type: ignore[arg-type]

    def in_scalars(self, term: Term) -> Term:
        if self.axes:
            term = replace(term, {read(array, at_axes(self.axes)): scalar for array, scalar in self.arrays.items()})
            if not term.free.isdisjoint(self.arrays):
                raise NotInOneThread(self.arrays)
        return term

    def value(self, scalars: Value) -> Value:
        """The inverse of `scalars`. Any axes of their own, such as a history's, come first."""
        if self.pointwise:
            return [leaf._replace(axes=(*leaf.axes, *self.axes)) for leaf in scalars]
        leaves, supply = [], iter(scalars)
        for like in self.like:
            axes, outer = self.stages.axes(like.shape), scalars[0].axes
            parts = [next(supply).over(outer) for _ in points(like.shape)]
            leaves.append(from_elements(axes, parts or [Leaf(outer, zero(like.body))]))
        return leaves

    def results(self, loop: Term, count: int) -> Value:
        """The scalars of a tuple-valued loop, which becomes a stage if it can."""
        if isinstance(loop, Loop) and loop.history or self.stages.thread_states.isdisjoint(loop.free):
            return self.stages.lift(loop, self.axes)
        return [Leaf((), get(loop, position)) for position in range(count)]


def first_form(stages: Stages, loop: Term, like: Value, attempt: Callable[[ThreadState], Value | None]) -> Value | None:
    """What `attempt` gives for the first form of the loop's state that one thread can hold."""
    for form in ThreadState.forms(stages, like):
        try:
            if (loop, form.pointwise) not in stages.refused and (result := attempt(form)) is not None:
                return result
        except NotInOneThread as refusal:
            if refusal.states.isdisjoint(form.arrays):
                raise
            stages.refused.add((loop, form.pointwise))
    return None


@dataclass
class Recurrence:
    """`state = step(state, index)` for each index below `length`, or below `times`, until `until(state)`."""

    pattern: Term
    length: Size
    init: Value
    step: Callable[[Value, Axis], Value]
    context: frozenset[Name]
    """What the loop depends on."""
    times: Leaf | None = None
    until: Callable[[Value], Leaf] | None = None
    history: bool = False

    def run(self, stages: Stages) -> Value:
        return first_form(stages, self.pattern, self.init, self._in_thread) or self._as_launches(stages)

    def _in_thread(self, form: ThreadState) -> Value | None:
        stages = form.stages
        (counter,) = stages.axes([self.length])
        init = form.scalars(self.init)
        with form.variables() as (states, state):
            step = form.scalars(self.step(state, counter))
            running = self._going_on(state)
        if not running.free.isdisjoint(form.arrays) and form.axes:
            return None
        threads = sizes.product(axis.extent for axis in (*stages.enclosing(self.context), *form.axes))
        if sizes.bounds(threads)[1] < LONG_STEP < _longest_reduction([*step, running], states):
            return None
        firsts, nexts, stop = [leaf.body for leaf in init], [leaf.body for leaf in step], op("invert", running.body)
        before = any_of(leaf.fault for leaf in [*init, *([self.times] if self.times else [])])
        during = any_of(leaf.fault for leaf in [*step, running])
        if during is not FALSE:
            flag = stages.variable(BOOL, stored=False)
            states, firsts, nexts = (*states, flag), [*firsts, FALSE], [*nexts, any_of((flag, during))]
            stop = any_of((stop, flag)) if self.until else stop
        times = self.times.body if self.times else None
        parts = Tuple(tuple(nexts)), Tuple(tuple(firsts)), times, None if stop is FALSE else stop
        results = form.results(Loop(counter, states, *parts, self.history), len(states))
        return form.value(_with_faults(results, before, flagged=during is not FALSE))

    def _as_launches(self, stages: Stages) -> Value:
        """The maps around the loop move inside it, so its states are whole arrays."""
        if held := stages.thread_states & self.context:
            raise NotInOneThread(held)
        batch, (counter,) = stages.enclosing(self.context), stages.axes([self.length])
        ragged = bool(self.times and stages.enclosing(self.times.free))
        remaining = op("less", Idx(counter), self.times.body) if self.times and ragged else TRUE

        def stored(leaves: Value) -> Tuple:
            return Tuple(tuple(stages.bind(Gen((*batch, *leaf.axes), leaf.body))[0] for leaf in leaves))

        # One more state records a fault, and joins the loop only if a step can have one.
        init = [*self.init, Leaf((), FALSE)]
        states = tuple(stages.variable(over((*batch, *leaf.axes), leaf.body.type)) for leaf in init)
        *state, flag = (stages.whole(variable).at(at_axes(batch)) for variable in states)

        with stages.loop_scope((counter, *states)) as body:
            running, step = self._going_on(state, remaining), self.step(state, counter)
            if batch:
                step = [select(running.body, new, old.over(new.axes)) for new, old in zip(step, state, strict=True)]
            during = any_of([running.fault, *(stages.anywhere(leaf.axes, leaf.fault) for leaf in step)])
            following = stored(step if during is FALSE else [*step, Leaf((), any_of((flag.body, during)))])
        states, until = states[: len(following.items)], None
        if self.until or ragged:
            with stages.loop_scope((counter, *states)) as test:
                sound = TRUE if during is FALSE else op("invert", flag.body)
                running = self._going_on(state, op("bitwise_and", remaining, sound))
                (done,) = stages.bind(Gen((), op("invert", stages.anywhere(batch, running.body))))
            until = Store(tuple(test.values()), done)
        times = stages.bind(Gen((), self.times.body))[0] if self.times and not ragged else None
        parts = Store(tuple(body.values()), following), stored(init[: len(states)]), times, until
        variables = stages.bind(Loop(counter, states, *parts, self.history))
        results = [stages.whole(variable).at(at_axes(batch), self.history) for variable in variables]
        before = any_of(stages.anywhere(x.axes, x.fault) for x in [*self.init, *([self.times] if self.times else [])])
        return _with_faults(results, before, flagged=during is not FALSE)

    def _going_on(self, state: Value, allowed: Term = TRUE) -> Leaf:
        """Whether to take another step. One is taken after a test that faults, to record that."""
        stop = self.until(state) if self.until else Leaf((), FALSE)
        wanted = any_of((op("invert", stop.body), stop.fault))
        return Leaf((), op("bitwise_and", allowed, wanted), op("bitwise_and", allowed, stop.fault))


def _with_faults(results: Value, before: Term, flagged: bool) -> Value:
    """A loop's results, with the faults of its inputs. If `flagged`, the last one says whether a step faulted."""
    if flagged:
        *results, flag = results
        results = [leaf.at(at_axes(flag.axes), 0, flag.axes).faulting(flag.body) for leaf in results]
    return [leaf.faulting(before) for leaf in results]


def _longest_reduction(leaves: Value, states: Sequence[Var]) -> int:
    """The most elements that one step reduces in a way that depends on the state."""
    terms = postorder(*(leaf.body for leaf in leaves))
    reductions = (term for term in terms if isinstance(term, Red) and not term.free.isdisjoint(states))
    return max((math.prod(sizes.bounds(axis.extent)[1] for axis in term.axes) for term in reductions), default=0)
