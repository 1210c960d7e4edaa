"""The other spellings of a formula that a search has found. The scheduling rules are shown a few of them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import NamedTuple

from rise.ir.build import replace
from rise.ir.terms import Term
from rise.ir.traverse import postorder
from rise.rules.rule import Rule

# How often a rule is taken all over a formula, each time on what it gave the time before.
SWEEPS = 4
SINGLE_CHANGES = 2


class Equation(NamedTuple):
    rule: Rule
    left: Term
    right: Term
    choice: int


Edits = tuple[Equation, ...]
"""Each replaces every occurrence of its left side, in turn."""


class Spellings:
    def __init__(self, most: int) -> None:
        self._most = most
        self._equations: dict[Term, list[Equation]] = defaultdict(list)
        self._forms: dict[Term, dict[Term, Edits]] = {}
        self._current: set[Term] = set()
        self._is_stale = False
        self.edits: dict[tuple[Term, Term], Edits] = {}
        """From a formula to each form of it that has been given out."""

    def __bool__(self) -> bool:
        return bool(self._equations)

    def add(self, equation: Equation) -> None:
        self._equations[equation.left].append(equation)
        self._is_stale = True

    def refresh(self) -> None:
        """Lets `of` see the equations that have been added."""
        if self._is_stale:
            self._current, self._is_stale = set(), False

    def of(self, formula: Term) -> list[Term]:
        """Those with rules used everywhere, and a few with one change. Once given, a spelling keeps its place."""
        forms = self._forms.setdefault(formula, {formula: ()})
        if formula not in self._current and len(forms) <= self._most:
            self._current.add(formula)
            kinds = dict.fromkeys((each.rule, each.choice) for each in self._within(formula))
            tests = [lambda _: True, *(lambda each, kind=kind: (each.rule, each.choice) == kind for kind in kinds)]
            singles = (
                (replace(formula, {x.left: x.right}), (x,)) for x in islice(self._within(formula), SINGLE_CHANGES)
            )
            for form, edits in chain((self._swept(formula, test) for test in tests), singles):
                if len(forms) <= self._most:
                    self.edits.setdefault((formula, form), forms.setdefault(form, edits))
        return list(forms)[1:]

    def _within(self, formula: Term) -> Iterator[Equation]:
        """The outermost first."""
        return (each for part in reversed(list(postorder(formula))) for each in self._equations.get(part, ()))

    def _swept(self, form: Term, test: Callable[..., bool]) -> tuple[Term, Edits]:
        edits, met = list[Equation](), set[Term]()
        for _ in range(SWEEPS):
            for equation in filter(test, list(self._within(form))):
                # One that leads back to an earlier term, or that holds its own left side, would never end.
                if equation.left in met or equation.right in met or equation.left in postorder(equation.right):
                    continue
                if (changed := replace(form, {equation.left: equation.right})) is not form:
                    form = changed
                    met.add(equation.left)
                    edits.append(equation)
        return form, tuple(edits)
