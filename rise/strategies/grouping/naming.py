"""Names a grouped program's arrays and axes by their place, whatever the normaliser called them."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator

from rise.ir.build import substitute
from rise.ir.canonical import canonical
from rise.ir.indexed import Bind, Loop, Store, results_of
from rise.ir.terms import Lambda, Name, Term, Var


def with_canonical_names(program: Lambda) -> tuple[Lambda, dict[Name, Term]]:
    """The program, and the new name of each array."""
    assert isinstance(program.body, Store)
    outputs = results_of(program.body)
    namer = _Namer({param.name for param in program.params}, set(outputs))
    return program.replace(body=namer.renamed(program.body)), namer.names


class _Namer:
    def __init__(self, taken: set[str], outputs: set[Term]) -> None:
        self._taken, self._outputs = taken, outputs
        self._counters: dict[str, Iterator[int]] = defaultdict(itertools.count)
        self.names: dict[Name, Term] = {}

    def renamed(self, term: Term) -> Term:
        match term:
            case Store(binds, body):
                return Store(tuple(map(self._bind, binds)), self.renamed(body))
            case Loop(states=states):
                states = self._fresh(states, "state")
                return term.with_children([self.renamed(child) for child in term.children], states=states)
        return substitute(term, {name: self.names[name] for name in term.free if name in self.names})

    def _bind(self, bind: Bind) -> Bind:
        if isinstance(bind.value, Var):
            return bind
        value = self.renamed(bind.value)
        return Bind(self._fresh(bind.variables, "tmp"), value if isinstance(value, Loop) else canonical(value))

    def _fresh(self, variables: Iterable[Var], stem: str) -> tuple[Var, ...]:
        fresh = []
        for variable in variables:
            own = "out" if variable in self._outputs else stem
            names = (f"{own}{number or ''}" for number in self._counters[own])
            fresh.append(variable.replace(name=next(name for name in names if name not in self._taken)))
            self.names[variable] = fresh[-1]
        return tuple(fresh)
