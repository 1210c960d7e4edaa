"""The rule interface. One definition serves saturation, directed strategies and the replay of derivations."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from rise.hardware.targets import Target
from rise.ir.errors import RiseTypeError, RuleError
from rise.ir.terms import Term


@dataclass(frozen=True)
class Hole:
    """Matches anything, and names it. Holes of one name match the same thing."""

    name: str


@dataclass(frozen=True)
class Pattern:
    """Matches terms of class `head` whose listed fields match; the other fields may be anything."""

    head: type[Term]
    fields: tuple[tuple[str, Any], ...]


def like(head: type[Term], **fields: Any) -> Pattern:
    """A pattern. Each field is a value to equal, a `Hole`, a pattern, or a tuple of those."""
    return Pattern(head, tuple(fields.items()))


def pattern_of(term: Term, holes: Mapping[Any, str]) -> Pattern | Hole:
    """The pattern that matches `term`, with anything in the places of the subterms `holes`."""
    if term in holes:
        return Hole(holes[term])
    fields = term.fields()
    for name in term.subterms:
        if (value := fields[name]) is not None:
            many = isinstance(value, tuple)
            fields[name] = tuple(pattern_of(part, holes) for part in value) if many else pattern_of(value, holes)
    return like(type(term), **fields)


def _holes(pattern: Any) -> list[str]:
    parts = [part for _, part in pattern.fields] if isinstance(pattern, Pattern) else pattern
    if isinstance(parts, tuple | list):
        return [name for part in parts for name in _holes(part)]
    return [pattern.name] if isinstance(pattern, Hole) else []


def matches(pattern: Any, value: Any, found: dict[str, Any]) -> bool:
    match pattern:
        case Hole(name):
            return bool(found.setdefault(name, value) == value)
        case Pattern(head, fields):
            return type(value) is head and all(matches(part, getattr(value, name), found) for name, part in fields)
        case tuple() if isinstance(value, tuple) and len(value) == len(pattern):
            return all(matches(part, item, found) for part, item in zip(pattern, value, strict=True))
    return bool(pattern == value)


def _mismatch(pattern: Pattern, term: Term) -> str | None:
    """In words, if it does not match."""
    if type(term) is not pattern.head:
        return f"needs a {pattern.head.keyword}, and found a {term.keyword}"
    for name, part in pattern.fields:
        if not matches(part, found := getattr(term, name), {}):
            if isinstance(part, Pattern):
                return f"{_mismatch(part, found)} as the {name} of a {term.keyword}"
            wanted = "other parts" if isinstance(part, tuple | Term) else f"{name}={part!r}, not {found!r}"
            return f"needs a {term.keyword} with {wanted}"
    return None


@dataclass(frozen=True, eq=False)
class Rule:
    """An equation from left to right.

    `right` is given the matched term, and by name any holes and the `target` that it asks for. It yields each term
    that the match equals: none if a condition fails, several if there is a choice to make.
    """

    name: str
    left: Pattern
    right: Callable[..., Iterable[Term]]
    equation: str = ""
    descends: bool = False
    """Whether each use leaves less to decide, so that it cannot go on for ever. Any other rule has a budget."""

    @cached_property
    def _wanted(self) -> list[str]:
        return list(inspect.signature(self.right).parameters)[1:]

    def apply(self, term: Term, target: Target) -> list[Term]:
        found: dict[str, Any] = {"target": target}
        if not matches(self.left, term, found):
            return []
        given: Any = self.right(term, **{name: found[name] for name in self._wanted})
        results: list[Any] = [given] if isinstance(given, Term) else list(given or ())
        for result in results:
            if not isinstance(result, Term):
                raise RiseTypeError(f"the rule {self.name} must yield terms, not {type(result).__name__}")
            if result.type is not term.type or not result.free <= term.free:
                raise RiseTypeError(
                    f"the rule {self.name} turned a {term.type} into a {result.type}, or into one with a new variable"
                )
        return results

    def obstacle(self, term: Term) -> tuple[str, float]:
        """Why it gives nothing for `term`, and from 0 to 1 how near it comes."""
        if reason := _mismatch(self.left, term):
            return f"{self.name} {reason}", sum(
                matches(x, getattr(term, name, ...), {})
                for name, x in (("__class__", self.left.head), *self.left.fields)
            ) / 10
        return f"this does not hold of the {term.keyword} there: {self.equation}", 1

    def choices(self, term: Term) -> Iterable[Mapping[str, Any]]:
        """The values of its parameters, for each result of `apply`."""
        return itertools.repeat({})

    def __repr__(self) -> str:
        return f"{self.name}: {self.equation}"


def rule(
    left: Pattern, name: str | None = None, descends: bool = False
) -> Callable[[Callable[..., Iterable[Term]]], Rule]:
    """Makes a rule of a function, whose docstring begins with the equation."""

    def define(right: Callable[..., Iterable[Term]]) -> Rule:
        made = Rule(name or right.__name__, left, right, (inspect.getdoc(right) or "").partition("\n")[0], descends)
        if unknown := set(made._wanted).difference(_holes(left), ["target"]):
            raise RuleError(f"{made.name}: its pattern has no hole named {', '.join(sorted(unknown))}")
        return made

    return define


scheduling_rule = partial(rule, descends=True)
