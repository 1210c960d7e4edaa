"""Whether a rule keeps the meaning of what it rewrites."""

from __future__ import annotations

import inspect
import itertools
import math
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rise.api.checks.programs import Counterexample, disagreement, lowering_error, random_arguments
from rise.hardware.targets import TARGETS, target_named
from rise.ir import sizes
from rise.ir.build import replace
from rise.ir.errors import RiseIndexError, RuleError, ShapeError, StrategyError
from rise.ir.indexed import Read, Red
from rise.ir.sizes import Symbol
from rise.ir.terms import Lambda, Term, Var
from rise.ir.traverse import postorder
from rise.ir.types import F16, F32, I32, ScalarType, array_of, shape_of
from rise.lang.trace import Argument, trace
from rise.rules.registry import BUILT_IN
from rise.rules.rule import Rule
from rise.rules.surface import Instance, SurfaceRule
from rise.strategies.derivation import Step, applied, sites, subterm
from rise.strategies.history import History
from rise.strategies.lowering import Lowerer, Lowering, Problem, with_stages

TRIALS, MOST_ELEMENTS, MOST_DRAWS = 24, 1 << 21, 3000
# A rule without sizes gets this many times the trials, as each tests one value.
SCALAR_TRIALS = 8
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

    mentioned = [n * times + step for n in _numbers_in(instance.where) for times, step in ((1, 0), (1, 1), (2, 0))]
    for draw in range(MOST_DRAWS):
        # A few are long enough to wrap a byte. Any longer are drawn only when the conditions keep refusing the short.
        lengths = _LENGTHS[: min(4 + draw, 29)] if draw < 4 * trials else (*_LENGTHS, *mentioned * 8)
        known = {symbol: lengths[random.integers(len(lengths))] for symbol in instance.symbols}
        if known and draw % 3 == 2 and draw > trials // 2:
            known[instance.symbols[draw // 3 % len(known)]] = int(random.choice([384, 515, *mentioned]))
        if elements(known) <= MOST_ELEMENTS and instance.holds(known):
            found.append(known)
        if len(found) == trials * (1 if known else SCALAR_TRIALS) or sum(map(elements, found)) > 2 * MOST_ELEMENTS:
            break
    for known in sorted(found, key=lambda known: (0 in known.values(), elements(known))):
        values = {symbol.name: value for symbol, value in known.items()} | dict(instance.parameters)
        types = dict.fromkeys(str(param.type).rpartition("]")[2] for param in instance.programs[0].params)
        yield *instance.programs, known, f" for {', '.join([*types, *(f'{name} = {x}' for name, x in values.items())])}"


def _numbers_in(condition: Any) -> list[int]:
    """The lengths that a condition may be about."""
    if not inspect.isfunction(condition):
        return []
    outside = inspect.getclosurevars(condition)
    values = (*condition.__code__.co_consts, *outside.nonlocals.values(), *outside.globals.values())
    return [n for value in values for n in (value if isinstance(value, tuple) else [value]) if type(n) is int and n > 0]


def require_faithful(program: Lambda, lowering: Lowering, history: Callable[[], History]) -> None:
    """Checks what no earlier test has seen: hand-written terms, and these uses of users' rules on the index form."""
    unseen = {x.name: x for x in lowering.derivation.rules if isinstance(x, Rule) and not isinstance(x, SurfaceRule)}
    suspects = dict.fromkeys(step.rule for step in lowering.derivation.steps if step.written or step.rule in unseen)
    for step, before, _, _ in history() if suspects.keys() & unseen else ():
        if step.rule in unseen and (
            found := _scalar_error(subterm(before, step.site), unseen[step.rule], step, lowering)
        ):
            raise RuleError(f"the rule {step.rule} does not hold where it was used:\n{found}")
    if suspects and (found := lowering_error(program, lowering.term)):
        error = RuleError if suspects.keys() & unseen else StrategyError
        raise error(f"what {' or '.join(suspects)} gives, on the right, does not mean what the program does:\n{found}")


def _scalar_error(left: Term, rule: Rule, step: Step, lowering: Lowering) -> Counterexample | None:
    """For a use that is plain arithmetic on elements, however large their arrays."""
    sides = left, *rule.apply(left, target_named(lowering.derivation.target))[step.choice :][:1]
    parts = postorder(*sides, children=lambda term: () if isinstance(term, Read | Red) else term.children)
    leaves = [part for part in parts if isinstance(part, Read | Red | Var) and isinstance(part.type, ScalarType)]
    variables: dict[Term, Term] = {leaf: Var(f"x{n}", leaf.type) for n, leaf in enumerate(leaves)}
    programs = [Lambda(tuple(variables.values()), replace(side, variables)) for side in sides]  # type: ignore[arg-type]
    if len(programs) < 2 or any(x.free for x in programs) or not set(leaves) <= set(postorder(left)):
        return None
    random, types = np.random.default_rng(0), [leaf.type for leaf in leaves]
    trials = (disagreement(programs[0], programs[1], random_arguments(types, {}, random)) for _ in range(TRIALS))
    return next(filter(None, trials), None)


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
