"""Python's tuples and dicts round a term. An outline is any such nest, and its leaves stand for the term's parts."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from rise.ir.terms import Term
from rise.lang.errors import RiseAttributeError, RiseKeyError
from rise.lang.values import items_of, wrap


class Fields(dict[str, Any]):
    """A record as a dict, so that its fields may be weak."""

    def __getattribute__(self, name: str) -> Any:
        return self[name] if name in self and name not in ("keys", "values") else super().__getattribute__(name)

    def __getattr__(self, name: str) -> NoReturn:
        raise RiseAttributeError(f"the record of {list(self)} has no field or method {name!r}")

    def __missing__(self, name: str) -> NoReturn:
        raise RiseKeyError(f"the record of {list(self)} has no field {name!r}")


def parts_of(outline: Any) -> list[Any] | None:
    if isinstance(outline, dict):
        return list(outline.values())
    return list(outline) if isinstance(outline, tuple) else None


def leaves_of(outline: Any) -> list[Any]:
    parts = parts_of(outline)
    return [outline] if parts is None else [leaf for part in parts for leaf in leaves_of(part)]


def like(outline: Any, parts: list[Any]) -> Any:
    if isinstance(outline, dict):
        return Fields(zip(outline, parts, strict=True))
    return getattr(outline, "_make", tuple)(parts)


def map_leaves(function: Callable[[Any], Any], outline: Any) -> Any:
    parts = parts_of(outline)
    return function(outline) if parts is None else like(outline, [map_leaves(function, part) for part in parts])


def view(outline: Any, term: Term, weak: Iterator[bool]) -> Any:
    """What the user's code sees of `term`. `weak` has an entry for each leaf, and a leaf that is None stays None."""
    parts = parts_of(outline)
    if parts is None:
        value = wrap(term, next(weak))
        return None if outline is None else value
    return like(outline, [view(part, item, weak) for part, item in zip(parts, items_of(term), strict=True)])
