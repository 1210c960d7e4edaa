"""The other spellings of a formula that a search has found. The scheduling rules are shown a few of them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

from rise.ir.build import replace
from rise.ir.terms import Term
from rise.ir.traverse import postorder
from rise.rules.rule import Rule

# How often a rule is taken all over a formula, each time on what it gave the time before.
SWEEPS = 4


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
        self.edits: dict[tuple[Term, Term], Edits] = {}
        """From a formula to each form of it that has been given out."""

    def __bool__(self) -> bool:
        return bool(self._equations)

    def add(self, equation: Equation) -> None:
        self._equations[equation.left].append(equation)

    def refresh(self) -> None:
        self._forms = {}

    def of(self, formula: Term) -> list[Term]:
        """Those with a rule used everywhere, and then those with the fewest changes."""
        if formula not in self._forms:
            forms: dict[Term, Edits] = {formula: ()}
            kinds = dict.fromkeys((each.rule, each.choice) for each in self._within(formula))
            tests = [lambda each, kind=kind: (each.rule, each.choice) == kind for kind in islice(kinds, self._most)]
            for test in (*tests, lambda _: True):
                forms.setdefault(*self._swept(formula, test))
            queue, most = list(forms), len(forms) + self._most
            for form in queue:
                for equation in islice(self._within(form), most - len(forms)):
                    if (changed := replace(form, {equation.left: equation.right})) not in forms:
                        forms[changed] = (*forms[form], equation)
                        queue.append(changed)
            self._forms[formula] = forms
            for form, edits in forms.items():
                self.edits.setdefault((formula, form), edits)
        return list(self._forms[formula])[1:]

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
