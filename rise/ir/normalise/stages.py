"""The stages that normalisation has made so far, and the names in them."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from rise.ir import sizes
from rise.ir.build import FALSE, LONGEST_INDEX, at_axes, operator_of, read
from rise.ir.canonical import canonical
from rise.ir.indexed import Bind, Gen, Loop, Read, Red
from rise.ir.normalise.leaves import Leaf, Value, from_elements, points
from rise.ir.sizes import Axis, Size
from rise.ir.terms import Cast, Const, Idx, Name, Op, Term, Var
from rise.ir.traverse import postorder
from rise.ir.types import BOOL, Type, dense, leaf_types, scalar_of, shape_of

MOST_REGISTER_STATES = 64
# Terms for each element, beyond which a small array is better held element by element than as one formula.
LONGEST_FORMULA = 16


class NotInOneThread(Exception):
    """The loop with these states does work that one thread cannot do."""

    def __init__(self, states: Iterable[Name]) -> None:
        self.states = frozenset(states)


def is_view(body: Term, casts: int = 2) -> bool:
    """Whether `body` costs so little that it is never worth storing."""
    match body:
        case Cast(value):
            return casts > 0 and is_view(value, casts - 1)
        case Read(_, indices):
            return all(isinstance(index, Idx) and is_view(index) for index in indices)
        case Idx(value):
            return len(str(value)) <= LONGEST_INDEX
    return isinstance(body, Const | Var)


def is_product(term: Term) -> bool:
    return isinstance(term, Op) and term.name == "multiply"


class Stages:
    def __init__(self, taken: Iterable[str]) -> None:
        self.taken = set(taken)
        self.counter = itertools.count()
        self.age: dict[Axis, int] = {}
        # The stages of the program, and of each loop of launches that is open.
        self.scopes: list[dict[Term, Bind]] = [{}]
        self.scope_of: dict[Name, int] = {}
        self.definitions: dict[Term, Term] = {}
        # The states of the open loops that one thread runs. What depends on them cannot become a stage.
        self.thread_states: set[Name] = set()
        # Those that are the elements of small arrays.
        self.array_elements: set[Name] = set()
        self.inspected: set[Term] = set()
        # Loops, each with a form of state that failed. Retrying it for each loop around would take exponential time.
        self.refused: set[tuple[Term, bool]] = set()

    def axes(self, shape: Iterable[Size]) -> tuple[Axis, ...]:
        made = tuple(Axis(f"n{next(self.counter)}", size) for size in shape)
        self.age.update({axis: len(self.age) + position for position, axis in enumerate(made)})
        return made

    def variable(self, type_: Type, stored: bool = True) -> Var:
        name = next(name for name in (f"t{n}" for n in self.counter) if name not in self.taken)
        return Var(name, type_, dense(type_) if stored else None)

    def whole(self, array: Term) -> Leaf:
        axes = self.axes(shape_of(array.type))
        return Leaf(axes, read(array, at_axes(axes)))

    def enclosing(self, free: Iterable[Name]) -> tuple[Axis, ...]:
        """The axes among `free` that belong to maps around the current term, outermost first."""
        axes = {name for name in free if isinstance(name, Axis) and name not in self.scope_of}
        return tuple(sorted(axes, key=self.age.__getitem__))

    def bind(self, value: Term) -> tuple[Var, ...]:
        """Makes `value` a stage, outside every loop that it does not depend on."""
        if states := self.thread_states & value.free:
            raise NotInOneThread(states)
        depth = max((self.scope_of.get(name, 0) for name in value.free), default=0)
        key = canonical(value) if isinstance(value, Gen) else value
        if key not in self.scopes[depth]:
            variables = tuple(map(self.variable, leaf_types(value.type)))
            self.scopes[depth][key] = Bind(variables, value)
            self.scope_of.update(dict.fromkeys(variables, depth))
            self.definitions.update(dict.fromkeys(variables, value))
        return self.scopes[depth][key].variables

    def lift(self, body: Term, axes: Sequence[Axis] = ()) -> Value:
        """Makes `body` a stage over the axes that it uses. Gives its leaves at the current point of those axes."""
        used = (*self.enclosing(body.free.difference(axes)), *(axis for axis in axes if axis in body.free))
        return [self.whole(variable).at(at_axes(used)) for variable in self.bind(Gen(used, body))]

    def share(self, body: Term, axes: Sequence[Axis] = ()) -> Term:
        """The scalar `body`, as a read of a stage if it computes anything and can be one."""
        if is_view(body) and not self._rounds_a_total(body):
            return body
        if self.thread_states.isdisjoint(body.free):
            return self.lift(body, axes)[0].body

        def unseen(term: Term) -> Sequence[Term]:
            return () if term in self.inspected or self.thread_states.isdisjoint(term.free) else term.children

        for term in postorder(body, children=unseen):
            # An array state that is read at a neighbour is a stencil; stop before its formula grows.
            plain = not isinstance(term, Read) or all(isinstance(i, Idx) and i.value in self.age for i in term.indices)
            if not plain and isinstance(term, Read) and term.array in self.thread_states:
                raise NotInOneThread([term.array])  # type: ignore[list-item]
            self.inspected.add(term)
        return body

    def _rounds_a_total(self, body: Term) -> bool:
        """If a total has to be stored, it is best stored rounded."""
        match body:
            case Cast(Read(array) as total, to) if isinstance(stage := self.definitions.get(array), Gen):
                return isinstance(stage.body, Red) and to.bytes < scalar_of(total.type).bytes
        return False

    def keep(self, leaf: Leaf) -> Leaf:
        """The same array, in a form that is cheap to read many times."""
        if self._belongs_in_registers(leaf):
            leaf = from_elements(leaf.axes, [leaf.at(at_axes(point)) for point in points(leaf.shape)])
        return Leaf(leaf.axes, self.share(leaf.body, leaf.axes), self.share(leaf.fault, leaf.axes))

    def _belongs_in_registers(self, leaf: Leaf) -> bool:
        """Whether this is a small array that cannot be a stage, with a formula too costly to repeat at each read."""
        count = sizes.product(leaf.shape)
        small = isinstance(count, int) and 1 < count <= MOST_REGISTER_STATES
        # A product stays in sight, since a sum may leave it unrounded.
        if not small or self.array_elements.isdisjoint(leaf.free) or is_product(leaf.body):
            return False
        terms = postorder(leaf.body, leaf.fault, children=lambda t: () if t.free.isdisjoint(leaf.axes) else t.children)
        varying = [term for term in terms if not term.free.isdisjoint(leaf.axes)]
        return any(isinstance(term, Red | Loop) for term in varying) or sizes.at_most(
            LONGEST_FORMULA * count, len(varying)
        )

    def anywhere(self, axes: Sequence[Axis], condition: Term) -> Term:
        """Whether `condition` holds at some point of `axes`."""
        if condition is FALSE or any(axis.extent == 0 for axis in axes):
            return FALSE
        needed = tuple(axis for axis in axes if axis in condition.free or not sizes.at_most(1, axis.extent))
        return self.share(Red(operator_of("bitwise_or", BOOL), needed, condition, FALSE)) if needed else condition

    @contextmanager
    def loop_scope(self, names: Iterable[Name]) -> Iterator[dict[Term, Bind]]:
        """Collects the stages that depend on `names`, the counter and states of a loop of launches."""
        self.scope_of.update(dict.fromkeys(names, len(self.scopes)))
        self.scopes.append({})
        try:
            yield self.scopes[-1]
        finally:
            self.scopes.pop()

    @contextmanager
    def in_thread(self, states: Iterable[Name]) -> Iterator[None]:
        added = set(states)
        self.thread_states |= added
        try:
            yield
        finally:
            self.thread_states -= added
