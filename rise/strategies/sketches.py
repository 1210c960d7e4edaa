"""Sketches: terms with holes, which say what a schedule should look like and leave the rest open."""

from __future__ import annotations

import difflib
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from rise.ir import calls  # noqa: F401 (it defines terms)
from rise.ir.errors import StrategyError
from rise.ir.lowered import TUNABLES, Primitive
from rise.ir.terms import Term
from rise.rules.registry import BUILT_IN


class Way(NamedTuple):
    """A node fits a sketch if it takes these `tunables`, and its children at some positions fit other sketches."""

    tunables: dict[str, Any]
    children: dict[int, Sketch]


@dataclass(frozen=True)
class Sketch:
    """This one is a hole."""

    def ways(self, node: Term) -> Iterator[Way]:
        yield Way({}, {})

    @property
    def parts(self) -> Iterable[Any]:
        return ()

    def __or__(self, other: Any) -> Sketch:
        return _Either(self, as_sketch(other))

    def __and__(self, other: Any) -> Sketch:
        return _Both(self, as_sketch(other))

    def __repr__(self) -> str:
        return "..."


HOLE = Sketch()


@dataclass(frozen=True, repr=False)
class _Node(Sketch):
    head: type[Term]
    children: tuple[Sketch, ...]
    fields: tuple[tuple[str, Any], ...]

    def ways(self, node: Term) -> Iterator[Way]:
        if isinstance(node, self.head) and (tunables := to_fill(node, dict(self.fields))) is not None:
            for places in itertools.combinations(range(len(node.children)), len(self.children)):
                yield Way(tunables, dict(zip(places, self.children, strict=True)))

    @property
    def parts(self) -> Iterable[Any]:
        return *self.children, *(value for _, value in self.fields)

    def __repr__(self) -> str:
        arguments = [*map(repr, self.children), *(f"{name}={value!r}" for name, value in self.fields)]
        return self.head.keyword + f"({', '.join(arguments)})" * bool(arguments)


@dataclass(frozen=True, repr=False)
class _Uses(Sketch):
    primitive: Primitive

    def ways(self, node: Term) -> Iterator[Way]:
        if any(value is self.primitive for value in node.fields().values()):
            yield Way({}, {})

    @property
    def parts(self) -> Iterable[Any]:
        return (self.primitive,)

    def __repr__(self) -> str:
        return self.primitive.name


@dataclass(frozen=True, repr=False)
class _Contains(Sketch):
    inner: Sketch

    def ways(self, node: Term) -> Iterator[Way]:
        yield from self.inner.ways(node)
        yield from (Way({}, {position: self}) for position in range(len(node.children)))

    @property
    def parts(self) -> Iterable[Any]:
        return (self.inner,)

    def __repr__(self) -> str:
        return f"contains({self.inner})"


@dataclass(frozen=True, repr=False)
class _Either(Sketch):
    first: Sketch
    second: Sketch

    def ways(self, node: Term) -> Iterator[Way]:
        return itertools.chain(self.first.ways(node), self.second.ways(node))

    @property
    def parts(self) -> Iterable[Any]:
        return self.first, self.second

    def __repr__(self) -> str:
        return f"({self.first} | {self.second})"


class _Both(_Either):
    def ways(self, node: Term) -> Iterator[Way]:
        for one, other in itertools.product(self.first.ways(node), self.second.ways(node)):
            if all(other.tunables.get(name, value) == value for name, value in one.tunables.items()):
                both = {n: _Both(part, other.children[n]) for n, part in one.children.items() if n in other.children}
                yield Way(one.tunables | other.tunables, one.children | other.children | both)

    def __repr__(self) -> str:
        return f"({self.first} & {self.second})"


def to_fill(node: Term, fields: dict[str, Any]) -> dict[str, Any] | None:
    """Those of `fields` that are open tunables of `node`, if it has the others already."""
    own, open_ones = node.fields(), {}
    for name, value in fields.items():
        if name in TUNABLES and own.get(name, 0) is None:
            open_ones[name] = value
        elif name not in own or value not in (own[name], getattr(own[name], "name", own[name])):
            return None
    return open_ones


def checked_fields(fields: dict[str, Any]) -> dict[str, Any]:
    """With lists as tuples. Refuses tunables that are not whole numbers."""
    fields = {name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()}
    for name, value in fields.items():
        many = TUNABLES.get(name)
        numbers = value if many and isinstance(value, tuple) else (None if many else value,)
        if many is not None and not all(isinstance(number, int) and number >= 0 for number in numbers):
            raise StrategyError(
                f"{name}= takes {'a whole number for each axis' if many else 'a whole number'}, not {value!r}"
            )
    return fields


def suggestion(name: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(name, list(known), 3)
    return f"; did you mean {' or '.join(close)}?" if close else ""


def pattern(keyword: str, /, *children: Any, **fields: Any) -> Sketch:
    """A node with that keyword and those fields, some of whose children, in order, fit these sketches."""
    if keyword not in Term.classes:
        if any(rule.name == keyword for rule in BUILT_IN):
            raise StrategyError(f"{keyword} is a rule, and a sketch names the pattern that it gives")
        raise StrategyError(f"there is no pattern {keyword}{suggestion(keyword, [*Term.classes, *Primitive.declared])}")
    head = Term.classes[keyword]
    if unknown := sorted(set(fields).difference(head.field_names())):
        raise StrategyError(f"{keyword} has no field {unknown[0]}; it has {', '.join(head.field_names())}")
    return _Node(head, tuple(map(as_sketch, children)), tuple(checked_fields(fields).items()))


def contains(inner: Any, /, *children: Any, **fields: Any) -> Sketch:
    """A term that has such a part, at any depth. With a keyword, it takes the arguments of `pattern`."""
    return _Contains(pattern(inner, *children, **fields) if children or fields else as_sketch(inner))


def as_sketch(given: Any) -> Sketch:
    """`...` is a hole. A name is a pattern's keyword, or else a primitive's."""
    if isinstance(given, str):
        given = pattern(given) if given in Term.classes else Primitive.declared.get(given) or pattern(given)
    if isinstance(given, Primitive):
        return _Uses(given)
    if given is ... or isinstance(given, Sketch):
        return HOLE if given is ... else given
    raise StrategyError(f"a sketch is made with pattern and contains, or is a name or a primitive; not {given!r}")


def primitives_in(sketch: Any) -> list[Primitive]:
    if isinstance(sketch, Sketch):
        return [found for part in sketch.parts for found in primitives_in(part)]
    return [sketch] if isinstance(sketch, Primitive) else []


def fits(term: Term, sketch: Sketch) -> bool:
    """Whether it does as it stands, with nothing left to fill."""
    known: dict[tuple[Term, Sketch], bool] = {}
    stack = [(term, sketch)]
    while stack:
        node, wanted = stack[-1]
        ways = [
            [(node.children[n], x) for n, x in way.children.items()] for way in wanted.ways(node) if not way.tunables
        ]
        if missing := [pair for way in ways for pair in way if pair not in known]:
            stack += missing
        else:
            known[stack.pop()] = any(all(map(known.__getitem__, way)) for way in ways)
    return known[term, sketch]
