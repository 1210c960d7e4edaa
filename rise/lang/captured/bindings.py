"""How to read and write each kind of variable, attribute and item, without running any of the user's code."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any

from rise.lang.captured.places import MISSING, Binding, cell_contents, namespace_of


def item_binding(mapping: Any, key: Any, names: tuple[str, ...]) -> Binding:
    def write(value: Any) -> None:
        if value is MISSING:
            mapping.pop(key, None)
        else:
            mapping[key] = value

    read = functools.partial(mapping.get, key, MISSING)
    return Binding(mapping, names[0], read(), read, write, names)


def entry_binding(owner: Any, name: Any) -> Binding:
    """An attribute in the owner's own `__dict__`."""
    if isinstance(owner, ModuleType):
        return item_binding(vars(owner), name, (name, f".{name}"))
    if isinstance(owner, threading.local):
        return attribute_binding(owner, name, lambda: vars(owner).get(name, MISSING))
    entry = item_binding(namespace_of(owner), name, (f".{name}",))
    entry.owner = owner
    return attribute_binding(owner, name, entry.read) if isinstance(owner, type) else entry


def attribute_binding(owner: Any, name: str, read: Callable[[], Any] | None = None) -> Binding:
    base: Any = type if isinstance(owner, type) else threading.local if isinstance(owner, threading.local) else object

    def write(value: Any) -> None:
        if value is MISSING:
            base.__delattr__(owner, name)
        else:
            base.__setattr__(owner, name, value)

    read = read or functools.partial(getattr, owner, name, MISSING)
    return Binding(owner, f".{name}", read(), read, write, (f".{name}",))


def cell_binding(cell: Any, name: str) -> Binding:
    read = functools.partial(cell_contents, cell) if cell_contents(cell) is MISSING else None
    binding = attribute_binding(cell, "cell_contents", read)
    binding.name, binding.names = name, (name,)
    return binding
