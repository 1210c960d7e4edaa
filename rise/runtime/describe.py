"""What a program is specialised to: each argument's type, and how it will lie on the device."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np

from rise.ir.meanings import require_plain_argument
from rise.ir.types import Memory, TupleType, Type, dense, leaf_types
from rise.ir.values import leaves_of, type_of
from rise.lang.specs import Array
from rise.runtime.arrays import DeviceArray
from rise.runtime.exchange import Exchange
from rise.runtime.interop import library_of_class
from rise.runtime.views import uploaded_strides

_MOST_SIGNATURES = 1024
Known = TypeVar("Known")


@dataclass(frozen=True)
class Description:
    type: Type
    memories: tuple[Memory | None, ...]
    """One for each of `leaf_types(type)`; None for a scalar that is passed by value."""


def describe(value: Any) -> Description:
    return _describe(Exchange().adopt(value))


def signature(args: tuple[Any, ...]) -> Hashable:
    """A key that is quick to make. Arguments with equal keys have equal descriptions, and can share a bound call."""
    try:
        return tuple([_KEY_MAKERS[type(arg)](arg) for arg in args])
    except RuntimeError:  # a tensor without strides, or tuples nested without end: `describe` says which
        describe(args)
        raise


def _describe(value: Any) -> Description:
    if isinstance(value, tuple | dict):
        items = [_describe(item) for item in (value.values() if isinstance(value, dict) else value)]
        outline = type_of(dict.fromkeys(value, ()) if isinstance(value, dict) else ())
        assert isinstance(outline, TupleType)
        memories = tuple(memory for item in items for memory in item.memories)
        return Description(TupleType(tuple(item.type for item in items), outline.names), memories)
    if isinstance(value, Array):
        return Description(value.type, tuple(map(dense, leaf_types(value.type))))
    if isinstance(value, DeviceArray):
        lying = (Memory("global", v.strides, v.alignment, group_stride=v.group_stride) for v in value.views)
        return Description(value.type, tuple(lying))
    type_ = type_of(value)
    leaves = leaves_of(value, type_)
    memories = tuple(Memory("global", uploaded_strides(leaf)) if leaf.ndim else None for leaf in leaves)
    return Description(type_, memories)


def _key(value: Any) -> Hashable:
    return _KEY_MAKERS[type(value)](value)


def _slow_key(value: Any) -> tuple[Any, Description]:
    return type(value), describe(value)


class _KeyMakers(dict[type, Callable[[Any], Hashable]]):
    """For each class of argument, the quickest way to its key. Keys of different ways are never equal."""

    def __missing__(self, cls: type) -> Callable[[Any], Hashable]:
        require_plain_argument(cls)
        if issubclass(cls, np.number | np.bool_):
            return self.setdefault(cls, type)
        if issubclass(cls, tuple | dict):
            items = self[tuple if issubclass(cls, tuple) else dict]
            return self.setdefault(cls, lambda value: (cls, items(value)))
        if library := library_of_class(cls):
            key_of = library.key
            return self.setdefault(cls, lambda array: (library, key_of(array)))
        return self.setdefault(cls, _slow_key)


_KEY_MAKERS = _KeyMakers(
    {
        type(None): type,
        bool: str,
        int: type,
        float: type,
        np.ndarray: attrgetter("dtype", "shape", "strides"),
        DeviceArray: attrgetter("key"),
        tuple: lambda items: (tuple, *map(_key, items)),
        dict: lambda fields: (dict, *fields, *map(_key, fields.values())),
    }
)


def remember(memory: dict[Hashable, Known], key: Hashable, value: Known) -> Known:
    """For what is kept by signature, of which there may be no end."""
    if len(memory) >= _MOST_SIGNATURES:
        memory.clear()
    memory[key] = value
    return value
