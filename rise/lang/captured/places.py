"""The places outside a function that hold state. Each remembers what it held, and can put that back."""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass
from itertools import chain, islice
from types import FunctionType, MappingProxyType, MethodType
from typing import Any

import numpy as np

from rise.lang.captured.bytecode import item_name
from rise.lang.captured.snapshot import Snapshot
from rise.lang.values import Value

MISSING = object()
_NO_ATTRIBUTES: Mapping[Any, Any] = MappingProxyType({})
_DEEPEST_COMPARISON = 8


@dataclass(eq=False)
class Place:
    owner: Any
    name: str | None
    """As code spells it; None for the contents of `owner`."""
    saved: Any

    @property
    def key(self) -> Hashable:
        return id(self.owner), self.name

    def now(self) -> Any:
        raise NotImplementedError

    def holds(self) -> bool:
        return bool(self.now() == self.saved)

    def is_like_saved(self) -> bool:
        return alike(self.now(), self.saved)

    def restore(self) -> None:
        raise NotImplementedError

    def changed_names(self) -> list[str]:
        """The names by which code could read what has changed, without taking `owner` as a whole."""
        return []


@dataclass(eq=False)
class Binding(Place):
    """A variable, an attribute or one item."""

    read: Callable[[], Any]
    write: Callable[[Any], None]
    """Deletes it, if given `MISSING`."""
    names: tuple[str, ...]
    """`name`, and any other spelling: a global is also an attribute of its module."""

    @property
    def is_new(self) -> bool:
        return self.saved is MISSING

    def now(self) -> Any:
        try:
            return self.read()
        except ValueError:  # a closure variable has been deleted
            return MISSING

    def holds(self) -> bool:
        return self.now() is self.saved

    def restore(self) -> None:
        self.write(self.saved)

    def changed_names(self) -> list[str]:
        return list(self.names)


@dataclass(eq=False)
class Items(Place):
    """What a collection holds: for a mapping, its keys and then its values."""

    views: tuple[Collection[Any], ...]

    def now(self) -> tuple[Any, ...]:
        return tuple(chain.from_iterable(self.views))

    def holds(self) -> bool:
        return same_objects(self.now(), self.saved)

    def restore(self) -> None:
        owner, saved = self.owner, self.saved
        if isinstance(owner, np.ndarray):
            for index, item in zip(np.ndindex(owner.shape), saved, strict=True):
                owner[index] = item
        elif isinstance(owner, list | deque):
            owner.clear()
            owner.extend(saved)
        elif isinstance(owner, set | dict):
            owner.clear()
            owner.update(self._saved_mapping() if isinstance(owner, dict) else saved)

    def changed_names(self) -> list[str]:
        if not isinstance(self.owner, dict):
            return []
        now, before = dict(self.owner), self._saved_mapping()
        changed = (key for key in now | before if now.get(key, MISSING) is not before.get(key, MISSING))
        return [*filter(None, map(item_name, changed))]

    def _saved_mapping(self) -> dict[Any, Any]:
        half = len(self.saved) // 2
        return dict(zip(self.saved[:half], self.saved[half:], strict=True))


@dataclass(eq=False)
class Tail(Place):
    """The last few items of a list or a deque."""

    def now(self) -> tuple[Any, ...]:
        return tuple(islice(reversed(self.owner), len(self.saved)))[::-1]

    def holds(self) -> bool:
        return self.is_like_saved()


@dataclass(eq=False)
class Elements(Place):
    """What a NumPy array holds."""

    snapshot: Snapshot

    def now(self) -> Any:
        return self.snapshot.array

    def holds(self) -> bool:
        return self.snapshot.holds()

    def restore(self) -> None:
        self.snapshot.restore()


@dataclass(eq=False)
class Reading(Place):
    """State that only its owner's own functions can show, and perhaps set."""

    read: Callable[[], Any]
    write: Callable[[Any], Any] | None = None
    equal: Callable[[Any, Any], Any] = operator.eq

    def now(self) -> Any:
        return self.read()

    def holds(self) -> bool:
        return bool(self.equal(self.read(), self.saved))

    def restore(self) -> None:
        if self.write is not None:
            self.write(self.saved)


def namespace_of(owner: Any) -> Mapping[Any, Any]:
    return getattr(owner, "__dict__", _NO_ATTRIBUTES)


def same_objects(these: Collection[Any], those: Collection[Any]) -> bool:
    return len(these) == len(those) and all(map(operator.is_, these, those))


def alike(a: Any, b: Any, depth: int = _DEEPEST_COMPARISON) -> bool:
    """Whether two objects are known to hold the same, as two that were built in the same way do.

    The traced values that earlier traces left behind are all alike, since no later trace can compute with one.
    """
    if a is b or type(a) is not type(b) or depth == 0:
        return a is b
    if isinstance(a, Value):
        return True
    if isinstance(a, np.ndarray | np.generic):
        return (a.shape, a.dtype, a.tobytes()) == (b.shape, b.dtype, b.tobytes())
    if isinstance(a, float | complex):
        return repr(a) == repr(b)
    if isinstance(a, int | str | bytes | range | slice | set | frozenset | np.dtype):
        return bool(a == b)
    if isinstance(a, tuple | list | deque):
        return len(a) == len(b) and all(alike(x, y, depth - 1) for x, y in zip(a, b, strict=True))
    parts = _parts(a)
    return parts is not None and alike(parts, _parts(b), depth - 1)


def _parts(value: Any) -> list[Any] | None:
    if isinstance(value, dict):
        return [*value, *value.values()]
    if isinstance(value, FunctionType):
        return [value.__code__, value.__defaults__, *(cell_contents(cell) for cell in value.__closure__ or ())]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    try:
        return list(value.__reduce_ex__(2)[1:3])
    except (TypeError, NotImplementedError):
        return None


def cell_contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING
