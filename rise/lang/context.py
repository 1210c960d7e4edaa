"""The state of the trace that is running on this thread."""

from __future__ import annotations

import threading
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rise.ir.errors import LimitError, RiseTypeError
from rise.ir.limits import MAX_NESTING, MAX_TERMS
from rise.ir.patterns import Provided
from rise.ir.sizes import Symbol
from rise.ir.terms import Term, Var
from rise.ir.types import ScalarType, Type
from rise.lang.arithmetic import Step
from rise.lang.captured.snapshot import Snapshot
from rise.lang.formulas import Formula, formula


def check_size(terms: int) -> None:
    if terms > MAX_TERMS:
        raise LimitError(f"the program has over {MAX_TERMS} terms; Python loops unroll, so use map, fold or iterate")


class Context:
    def __init__(self) -> None:
        self.live: set[Var] = set()
        """The variables in scope."""
        self.hidden: dict[int, tuple[Var, Any]] = {}
        """The captured arrays that become arguments: device arrays, and snapshots of NumPy's."""
        self.snapshots: dict[Hashable, Snapshot] = {}
        """The latest snapshot of each captured NumPy array, by where it lies."""
        self.params: Sequence[Var] = ()
        """The program's own."""
        self.lengths: dict[Symbol, tuple[Any, ...]] = {}
        """For each symbolic size, its axis, and the path to an argument that has it."""
        self.steps: list[Step] = []
        """The arithmetic on Python numbers, which each call is to repeat."""
        self.formulas: list[Formula] = []
        """One for each step."""
        self.numbers: dict[Var, int] = {}
        """The further arguments that may carry the results of steps, each with its step."""
        self._places: dict[str, int] = {}
        self.seen: list[Term] = []
        """The term of each traced value."""
        self.slice_checks: list[Provided] = []
        """Those of the run-time slices in the innermost open function."""
        self.nesting = 0
        """How many functions are open."""
        self.probing = False
        """Whether only types are wanted: the terms that are built now will be dropped."""
        self._names: dict[str, tuple[str, int]] = {}
        self._counts: dict[str, int] = {}
        self._spent = 0

    def fresh(self, stem: str, type_: Type) -> Var:
        """A variable named `stem`, or if that is taken `stem_2`, `stem_3`, ..."""
        before = count = self._counts.get(stem, 0)
        while (name := f"{stem}_{count + 1}" if count else stem) in self._names:
            count += 1
        self._names[name], self._counts[stem] = (stem, before), count + 1
        return Var(name, type_)

    def hide(self, source: Any, type_: Type) -> Var:
        """The hidden argument that stands for a captured array."""
        if id(source) not in self.hidden:
            variable = self.fresh(f"captured{len(self.hidden)}", type_)
            self.hidden[id(source)] = variable, source
            self.live.add(variable)
        return self.hidden[id(source)][0]

    def record(self, step: Step) -> int:
        """The number of a step. Its text tells apart 1 and 1.0, or 0.0 and -0.0."""
        place = self._places.setdefault(repr(step), len(self.steps))
        if place == len(self.steps):
            self.steps.append(step)
            self.formulas.append(formula(step, self.formulas, self.params))
        return place

    def passed(self, step: int, scalar: ScalarType) -> Var:
        """The further argument that carries a step's result in a type. No parameter of a function has such a name."""
        variable = Var(f"number {step} {scalar}", scalar)
        self.numbers[variable] = step
        self.live.add(variable)
        return variable

    def spend(self, terms: int) -> None:
        """Counts terms as they are built, so that a runaway loop is stopped early."""
        self._spent += terms
        check_size(self._spent)

    def copy(self) -> Context:
        """A context in which the same names are taken, and which holds no arrays."""
        other = Context()
        other._names, other._counts = dict(self._names), dict(self._counts)
        return other

    @contextmanager
    def binding(self, params: Sequence[Var]) -> Iterator[None]:
        """The body of a function."""
        if self.nesting >= MAX_NESTING:
            raise LimitError(f"functions nest more than {MAX_NESTING} deep")
        self.spend(len(params) + 2)
        self.nesting += 1
        self.live.update(params)
        outer, self.slice_checks = self.slice_checks, []
        try:
            yield
        finally:
            self.slice_checks = outer
            self.nesting -= 1
            self.live.difference_update(params)

    @contextmanager
    def probe(self) -> Iterator[None]:
        """A trial run, whose names and terms are given back."""
        named, probing, spent = len(self._names), self.probing, self._spent
        self.probing = True
        try:
            yield
        finally:
            self.probing, self._spent = probing, spent
            while len(self._names) > named:
                stem, self._counts[stem] = self._names.popitem()[1]
            self._names.update({variable.name: (variable.name, 0) for variable, _ in self.hidden.values()})


class _Thread(threading.local):
    context: Context | None = None


_THREAD = _Thread()


def tracing() -> bool:
    """Whether this thread is inside a trace."""
    return _THREAD.context is not None


def current() -> Context:
    if _THREAD.context is None:
        raise RiseTypeError("a traced value is used outside the program that made it; return it from the program")
    return _THREAD.context


@contextmanager
def activate(context: Context) -> Iterator[Context]:
    outer, _THREAD.context = _THREAD.context, context
    try:
        yield context
    finally:
        _THREAD.context = outer
