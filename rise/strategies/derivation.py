"""Derivations: the rules, sites and sizes that lower a program. Replaying one needs no search."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from rise.hardware.targets import Target
from rise.ir.build import replace
from rise.ir.errors import RiseError, RiseValueError, StrategyError
from rise.ir.terms import Term
from rise.rules.rule import Rule

if TYPE_CHECKING:
    from rise.strategies.history import History
    from rise.strategies.lowering import Lowerer
    from rise.strategies.search.searcher import Report

Site: TypeAlias = tuple[int, ...]
# Steps that use no rule: one only sets tunables, and the other puts in a term that the user wrote.
SIZES, BY_HAND = "sized", "by_hand"
WHOLE_PROGRAM = "the whole program"


class Origin(Protocol):
    """The program that a derivation is of."""

    def history(self, derivation: Derivation) -> History: ...

    def explanation(self, derivation: Derivation) -> str: ...

    def searches(self) -> list[Report]: ...

    def lowerer(self, derivation: Derivation) -> Lowerer: ...


@dataclass(frozen=True)
class Step:
    """One rule at one site, which is a path of child positions from the stage's root."""

    rule: str
    site: tuple[int, ...] = ()
    choice: int = 0
    """Which of the rule's results is taken."""
    gives: str = ""
    """The pattern that results, for people to read."""
    tunables: tuple[tuple[str, Any], ...] = ()
    backwards_to: str | None = None
    """For an equation used from right to left: its left side, printed."""
    within: int = 0
    """Every occurrence is rewritten, in the term that is so many levels above the site."""
    written: str | None = None

    def __str__(self) -> str:
        values = ", ".join(f"{name}={value}" for name, value in self.tunables if value)
        name = self.rule + " (right to left)" * (self.backwards_to is not None)
        return f"{name:<17} at {'.'.join(map(str, self.site)) or 'root':<16} -> {self.gives} {values}".rstrip()


@dataclass(frozen=True)
class Stage:
    """The steps for one group of the program's operations, which `title` describes."""

    title: str
    steps: tuple[Step, ...]


@dataclass(frozen=True)
class Derivation:
    """Pass one as `strategy=` to get the same kernel again."""

    target: str
    stages: tuple[Stage, ...]
    rules: tuple[Any, ...] = field(default=(), compare=False)
    """Those that were given beside the built-in ones."""
    fuse: bool = True
    """Whether stencils were fused with the stages that they read."""
    rewrites: tuple[Step, ...] = ()
    """Uses of those rules on the whole program, before it was grouped."""
    origin: Origin | None = field(default=None, compare=False)

    def source_of(self) -> Origin:
        if self.origin is None:
            raise RiseValueError("a loaded kernel lacks its program: compile that with this derivation as strategy=")
        return self.origin

    def history(self) -> History:
        """Each step with the term that it gives, and its difference from the one before."""
        return self.source_of().history(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Derivation.from_data, (self.to_data(),)

    @property
    def steps(self) -> tuple[Step, ...]:
        return self.rewrites + tuple(step for stage in self.stages for step in stage.steps)

    def to_data(self) -> dict[str, Any]:
        """For JSON. Saved kernels and tuned winners hold this."""
        stages = [asdict(stage) for stage in self.stages]
        return {
            "target": self.target,
            "stages": stages,
            "fuse": self.fuse,
            "rewrites": [asdict(step) for step in self.rewrites],
        }

    @staticmethod
    def from_data(data: Mapping[str, Any]) -> Derivation:
        def step(fields: Mapping[str, Any]) -> Step:
            return Step(**{name: _frozen(value) for name, value in fields.items()})

        stages = tuple(Stage(stage["title"], tuple(map(step, stage["steps"]))) for stage in data["stages"])
        return Derivation(
            data["target"], stages, fuse=data.get("fuse", True), rewrites=tuple(map(step, data.get("rewrites", ())))
        )

    def __str__(self) -> str:
        lines = [f"Derivation for {self.target}"]
        for stage in (*[Stage(WHOLE_PROGRAM, self.rewrites)] * bool(self.rewrites), *self.stages):
            lines += [stage.title, *(f"  {number:2}. {step}" for number, step in enumerate(stage.steps, 1))]
        return "\n".join(lines)

    __repr__ = __str__


def _frozen(data: Any) -> Any:
    return tuple(map(_frozen, data)) if isinstance(data, list) else data


def replay(stage: Stage, term: Term, rules: Mapping[str, Rule], target: Target) -> Term:
    for number, step in enumerate(stage.steps, 1):
        try:
            term = applied(step, term, rules, target)
        except RiseError as error:
            raise StrategyError(f"step {number} ({step.rule}) of {stage.title.splitlines()[0]}: {error}") from error
    return term


def under(step: Step, *site: int) -> Step:
    return dataclasses.replace(step, site=(*site, *step.site))


def with_sizes_merged(steps: Iterable[Step]) -> tuple[Step, ...]:
    """Sizes that were filled later go with the step that made their pattern."""
    merged: list[Step] = []
    for step in steps:
        around = [n for n, earlier in enumerate(merged) if earlier.site == step.site[: len(earlier.site)]]
        if step.rule == SIZES and around and (maker := merged[around[-1]]).site == step.site:
            merged[around[-1]] = dataclasses.replace(
                maker, tunables=tuple(dict(maker.tunables + step.tunables).items())
            )
        else:
            merged.append(step)
    return tuple(merged)


def describe(term: Term) -> str:
    level = getattr(term, "level", None)
    return f"{term.keyword}@{level}" if level else term.keyword


def subterm(term: Term, site: Site) -> Term:
    for position in site:
        if position not in range(len(term.children)):
            raise StrategyError(f"a {term.keyword} has no part {position}")
        term = term.children[position]
    return term


def sites(root: Term, outermost_first: bool) -> Iterator[tuple[Term, Site]]:
    """Each distinct part with the first path to it, from left to right."""
    seen, stack = set(), list[tuple[Term, Site, bool]]([(root, (), False)])
    while stack:
        term, site, is_leaving = stack.pop()
        if is_leaving or (outermost_first and term not in seen):
            yield term, site
        if term not in seen:
            seen.add(term)
            stack += [(term, site, True)] * (not outermost_first)
            stack += reversed([(child, (*site, n), False) for n, child in enumerate(term.children)])


def applied(step: Step, root: Term, rules: Mapping[str, Rule], target: Target) -> Term:
    old, depth = subterm(root, step.site), len(step.site) - step.within
    if step.written is not None:
        from rise.ir.parser import parse

        term = parse(step.written)
        if term.type is not old.type or not term.free <= old.free:
            raise StrategyError(f"the term must be a {old.type} of {', '.join(sorted(x.name for x in old.free))}")
    elif step.rule in rules:
        term = _rewritten(step, old, rules[step.rule], target)
    elif step.rule == SIZES:
        term = old
    else:
        raise StrategyError(f"{target.name} has no such rule; pass your own with rules=")
    if lacking := [name for name, _ in step.tunables if name not in term.field_names()]:
        raise StrategyError(f"a {term.keyword} has no {lacking[0]}")
    path = [root]
    for position in step.site[:depth]:
        path.append(path[-1].children[position])
    term = replace(path.pop(), {old: term.replace(**dict(step.tunables))})
    for parent, position in zip(reversed(path), reversed(step.site[:depth]), strict=True):
        term = parent.with_children([*parent.children[:position], term, *parent.children[position + 1 :]])
    return term


def _rewritten(step: Step, term: Term, rule: Rule, target: Target) -> Term:
    source = term
    if step.backwards_to is not None:
        from rise.ir.parser import parse

        source = parse(step.backwards_to)
    results = rule.apply(source, target)
    if step.choice >= len(results) or (source is not term and results[step.choice] is not term):
        raise StrategyError(f"this does not hold of the {term.keyword} there: {rule.equation}")
    return results[step.choice] if source is term else source
