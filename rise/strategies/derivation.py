"""Derivations: the rules, sites and sizes that lower a program. Replaying one needs no search."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from rise.hardware.targets import Target
from rise.ir.errors import RiseError, StrategyError
from rise.ir.terms import Term
from rise.rules.rule import Rule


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
    rules: tuple[Any, ...] = field(default=(), compare=False, metadata={"stored": False})
    """Those that were given beside the built-in ones."""
    fuse: bool = True
    """Whether stencils were fused with the stages that they read."""

    @property
    def steps(self) -> tuple[Step, ...]:
        return tuple(step for stage in self.stages for step in stage.steps)

    def to_data(self) -> dict[str, Any]:
        """For JSON. Saved kernels and tuned winners hold this."""
        return {"target": self.target, "stages": [asdict(stage) for stage in self.stages], "fuse": self.fuse}

    @staticmethod
    def from_data(data: Mapping[str, Any]) -> Derivation:
        def step(fields: Mapping[str, Any]) -> Step:
            return Step(**{name: _frozen(value) for name, value in fields.items()})

        stages = tuple(Stage(stage["title"], tuple(map(step, stage["steps"]))) for stage in data["stages"])
        return Derivation(data["target"], stages, fuse=data.get("fuse", True))

    def __str__(self) -> str:
        lines = [f"Derivation for {self.target}"]
        for stage in self.stages:
            lines += [stage.title, *(f"  {number:2}. {step}" for number, step in enumerate(stage.steps, 1))]
        return "\n".join(lines)

    __repr__ = __str__


def _frozen(data: Any) -> Any:
    return tuple(map(_frozen, data)) if isinstance(data, list) else data


def replay(stage: Stage, term: Term, rules: Mapping[str, Rule], target: Target) -> Term:
    for number, step in enumerate(stage.steps, 1):
        try:
            term = _apply(step, term, rules, target)
        except RiseError as error:
            raise StrategyError(f"step {number} ({step.rule}) of {stage.title.splitlines()[0]}: {error}") from error
    return term


def _apply(step: Step, root: Term, rules: Mapping[str, Rule], target: Target) -> Term:
    if step.rule not in rules:
        raise StrategyError(f"{target.name} has no such rule; pass your own with rules=")
    path = [root]
    for position in step.site:
        if position >= len(path[-1].children):
            raise StrategyError(f"a {path[-1].keyword} has no part {position}")
        path.append(path[-1].children[position])
    term = _rewritten(step, path.pop(), rules[step.rule], target).replace(**dict(step.tunables))
    for parent, position in zip(reversed(path), reversed(step.site), strict=True):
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
