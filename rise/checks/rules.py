"""Whether a rule keeps the meaning of what it rewrites."""

from __future__ import annotations

import itertools
import math
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rise.checks.programs import Counterexample, disagreement, random_arguments
from rise.hardware.targets import TARGETS
from rise.ir import sizes
from rise.ir.errors import RiseIndexError, RuleError, ShapeError
from rise.ir.sizes import Symbol
from rise.ir.terms import Lambda
from rise.ir.types import F16, F32, I32, array_of, shape_of
from rise.lang.trace import Argument, trace
from rise.rules.registry import BUILT_IN
from rise.rules.rule import Rule
from rise.rules.surface import Instance, SurfaceRule
from rise.strategies.derivation import Step, applied, sites
from rise.strategies.lowering import Lowerer, Problem, with_stages

TRIALS, MOST_ELEMENTS, MOST_DRAWS = 24, 1 << 21, 3000
# Short lengths come first, so that a counterexample is small.
_LENGTHS = (*range(5), *range(5, 34, 2), 6, 8, 12, 16, 24, 32, 48, 96, 100, *(1 << n for n in range(6, 21)))
_SAMPLES: Sequence[Callable[..., Any]] = (
    lambda a, b: (a @ b.T + a[:, :1]).clip(0),
    lambda a, b: ((a[:, None] - b[None]) * (a[:, None] - b[None])).sum(2),
    lambda a, b: (a - a.max(1, keepdims=True)) * b.sum(1, keepdims=True) + (a + b) * 2,
    lambda a, b: a.cumsum(1) - b.pad(1, "edge").slide((3, 3)).min((2, 3)),
)
_sound: weakref.WeakSet[Rule] = weakref.WeakSet(BUILT_IN)


@dataclass(frozen=True)
class Verdict:
    """True if no test failed."""

    name: str
    tests: int
    counterexample: Counterexample | None = None
    remark: str = ""

    def __bool__(self) -> bool:
        return self.counterexample is None and self.tests > 0

    def __repr__(self) -> str:
        if self.counterexample:
            return f"{self.name} does not hold{self.remark}:\n{self.counterexample}"
        return (
            f"{self.name} held in {self.tests} random tests{self.remark}"
            if self.tests
            else f"{self.name} was not tested{self.remark}"
        )


def require_sound(items: Sequence[Any]) -> None:
    """Checks each rule the first time that it is used."""
    for rule in (item for item in items if isinstance(item, Rule) and item not in _sound):
        verdict = judge(rule, TRIALS)
        if verdict.counterexample or (not verdict and isinstance(rule, SurfaceRule)):
            raise RuleError(f"the rule {verdict}")
        _sound.add(rule)


def judge(rule: Rule, trials: int, seed: int = 0, programs: Sequence[Lambda] = ()) -> Verdict:
    """A rule on the index form is tried wherever it applies in the derivations of `programs`, or of a few samples."""
    random, count = np.random.default_rng(seed), 0
    cases: Iterator[_Case]
    if isinstance(rule, SurfaceRule):
        cases = (case for instance in rule.instances for case in _of_instance(instance, trials, random))
        lacking = ": no sizes were found that meet its conditions"
    else:
        uses = (case for program in programs or _samples() for case in _uses(rule, program))
        cases, lacking = itertools.islice(uses, trials), ": it applies to none of the programs; pass one that it is for"
    for left, right, known, remark in cases:
        arguments = random_arguments([param.type for param in left.params], known, random)
        try:
            found = disagreement(left, right, arguments)
        except (ShapeError, RiseIndexError):
            continue
        count += 1
        if found:
            return Verdict(rule.name, count, found, remark)
    return Verdict(rule.name, count, remark="" if count else lacking)


_Case = tuple[Lambda, Lambda, dict[Symbol, int], str]


def _of_instance(instance: Instance, trials: int, random: np.random.Generator) -> Iterator[_Case]:
    shapes, found = [shape_of(param.type) for param in instance.programs[0].params], list[dict[Symbol, int]]()

    def elements(known: dict[Symbol, int]) -> int:
        arrays = (math.prod(sizes.typical(sizes.substitute(n, known)) for n in shape) for shape in shapes)
        return max(*arrays, math.prod(known.values()) // 8)

    for draw in range(MOST_DRAWS):
        # Longer ones are drawn only when the conditions keep refusing the short.
        reach = min(4 + draw, 29) if draw < 4 * trials else len(_LENGTHS)
        known = {symbol: _LENGTHS[random.integers(reach)] for symbol in instance.symbols}
        if elements(known) <= MOST_ELEMENTS and instance.holds(known):
            found.append(known)
        if len(found) == trials or sum(map(elements, found)) > 2 * MOST_ELEMENTS:
            break
    for known in sorted(found, key=lambda known: (0 in known.values(), elements(known))):
        values = {symbol.name: value for symbol, value in known.items()} | dict(instance.parameters)
        types = dict.fromkeys(str(param.type).rpartition("]")[2] for param in instance.programs[0].params)
        yield *instance.programs, known, f" for {', '.join([*types, *(f'{name} = {x}' for name, x in values.items())])}"


def _samples() -> Iterator[Lambda]:
    for scalar, function in itertools.product((F32, I32, F16), _SAMPLES):
        yield trace(function, [Argument(array_of((20, 40), scalar))] * 2, {}).term


def _uses(rule: Rule, program: Lambda) -> Iterator[_Case]:
    """The program before and after each use of the rule."""
    lowerer = Lowerer(Problem(program, (), TARGETS[90]))
    starts = [job.term for job in lowerer.jobs]
    later = lowerer.history(lowerer.best().derivation) if rule.descends else []
    known = {x: 24 for param in program.params for n in shape_of(param.type) for x in sizes.variables(n)}
    for number, job in enumerate(lowerer.jobs):
        for root in (job.term, *(change.term for change in later if change.title == job.title)):
            for term, site in sites(root, True):
                for choice in range(len(rule.apply(term, lowerer.target))):
                    rewritten = applied(Step(rule.name, site, choice), root, {rule.name: rule}, lowerer.target)
                    stages = iter([*starts[:number], rewritten, *starts[number + 1 :]])
                    changed = with_stages(lowerer.grouped, lambda *_, stages=stages: next(stages))  # type: ignore[misc]
                    yield program, changed, known, f" in {job.title.splitlines()[0]}"  # type: ignore[misc]
