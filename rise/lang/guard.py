"""Notices when something that a function reads from outside has changed since it was traced.

The guard starts at the function and follows what its code can reach: globals, closure cells, defaults, the items of
containers, and those attributes of objects, classes and modules that some reached code names.
"""

from __future__ import annotations

import dis
import functools
import operator
import sys
from array import array as FlatArray
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Mapping
from types import CellType, CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

from rise.lang.operands import LARGEST_TABLE, is_device_array
from rise.lang.values import Value

_LIBRARIES = sys.stdlib_module_names | {"rise", "numpy", "ml_dtypes", "scipy", "torch", "jax", "cupy", "pytest"}
"""Their code and their modules' attributes are taken never to change."""
_REFLECTION = frozenset({"getattr", "vars", "__dict__", "asdict", "astuple", "attrgetter"})
_ATOMS = (type(None), int, float, complex, str, bytes, range, np.number, np.bool_, np.dtype, np.ufunc, Value)
_MISSING = object()


class Guard:
    """A record of what can be reached from `roots` now.

    `before` is such a record from before the trace. It tells which counters and logs the function itself writes, so
    that tracing for one set of arguments does not put the traces for all others out of date.
    """

    def __init__(self, roots: Iterable[Any], before: Guard | None = None) -> None:
        walk = _Walk(roots, contents=before is not None)
        written = set() if before is None else before._tallies()
        self._bindings = {key: pair for key, pair in walk.bindings.items() if key not in written}
        self._contents = {key: test for key, test in walk.contents.items() if key not in written}
        self._lists = walk.lists
        self._pairs, self._tests = tuple(self._bindings.values()), tuple(self._contents.values())

    def holds(self) -> bool:
        for read, expected in self._pairs:
            if read() is not expected:
                return False
        return not self._tests or all(map(operator.call, self._tests))

    def _tallies(self) -> set[Hashable]:
        counters = {key for key, (read, old) in self._bindings.items() if type(old) is int and read() is not old}
        return counters | {key for key in self._lists if not self._contents[key]()}


class _Walk:
    def __init__(self, roots: Iterable[Any], contents: bool) -> None:
        self.bindings: dict[Hashable, tuple[Callable[[], Any], Any]] = {}
        """How to read each place, and the object that it holds."""
        self.contents: dict[Hashable, Callable[[], bool]] = {}
        """Tests that a container or an array is as it was."""
        self.lists: list[Hashable] = []
        self._copy_arrays = contents
        self._names: set[str] = set()
        self._owners: list[Any] = []
        self._pending = list(roots)
        seen: dict[int, Any] = {}
        while self._pending:
            while self._pending:
                value = self._pending.pop()
                if not isinstance(value, _ATOMS) and id(value) not in seen:
                    seen[id(value)] = value
                    self._visit(value)
            # Newly reached code may name more attributes of objects that were reached earlier.
            for owner in self._owners:
                self._attributes(owner)

    def _bind(self, owner: Any, name: Hashable, read: Callable[[], Any]) -> None:
        if (id(owner), name) not in self.bindings:
            value = read()
            self.bindings[id(owner), name] = read, value
            self._pending.append(value)

    def _entry(self, owner: Any, namespace: Mapping[Any, Any], name: Hashable) -> None:
        self._bind(owner, name, functools.partial(namespace.get, name, _MISSING))

    def _attribute(self, owner: Any, name: str) -> None:
        self._bind(owner, name, functools.partial(getattr, owner, name, _MISSING))

    def _visit(self, value: Any) -> None:
        if isinstance(value, FunctionType):
            self._function(value)
        elif isinstance(value, MethodType):
            self._pending += value.__func__, value.__self__
        elif isinstance(value, functools.partial):
            self._pending += value.func, value.args, value.keywords
        elif isinstance(value, property | functools.cached_property | staticmethod | classmethod):
            self._pending += [getattr(value, name, None) for name in ("fget", "func", "__func__")]
        elif isinstance(value, ModuleType | type):
            if not _is_library(value.__name__ if isinstance(value, ModuleType) else value.__module__):
                self._owners.append(value)
                self._pending += getattr(value, "__bases__", ()) if isinstance(value, type) else ()
        elif isinstance(value, np.ndarray | np.void | bytearray | FlatArray | memoryview):
            self._array(value)
        elif is_device_array(value):
            state = functools.partial(_device_state, value)
            self.contents[id(value)] = functools.partial(_gives, state, state())
        else:
            self._container(value)
            self._instance(value)

    def _function(self, function: FunctionType) -> None:
        self._pending.append(function.__dict__.get("__wrapped__"))
        if _is_library(function.__globals__.get("__name__")):
            return
        global_names, other_names, imports = _names_in(function.__code__)
        self._names |= other_names | (global_names & _REFLECTION)
        self._pending += [sys.modules.get(name) for name in imports]
        for name in global_names:
            self._entry(function.__globals__, function.__globals__, name)
        for cell in function.__closure__ or ():
            self._bind(cell, "cell", functools.partial(_cell_contents, cell))
        for name in ("__defaults__", "__kwdefaults__"):
            if getattr(function, name):
                self._attribute(function, name)
        self._attribute(function, "__code__")
        self._owners.append(function)

    def _container(self, value: Any) -> None:
        if isinstance(value, tuple | frozenset):
            self._pending += value
        elif isinstance(value, list | deque | set):
            self._items(value, lambda: value)
            self.lists.append(id(value))
        elif isinstance(value, dict):
            self._items(value, value.keys)
            for key in value:
                self._entry(value, value, key)

    def _items(self, owner: Any, read: Callable[[], Any]) -> None:
        items = tuple(read())
        self.contents[id(owner)] = lambda: len(owner) == len(items) and all(map(operator.is_, read(), items))
        self._pending += items

    def _instance(self, value: Any) -> None:
        namespace = getattr(value, "__dict__", {})
        bound_to = getattr(value, "__self__", None) if type(value) is type(len) else None
        self._pending += type(value), bound_to
        if "__wrapped__" in namespace or hasattr(type(value), "__wrapped__"):
            self._pending.append(value.__wrapped__)
        elif (namespace or hasattr(value, "__slots__")) and not type(value).__module__.startswith("rise."):
            self._owners.append(value)

    def _attributes(self, owner: Any) -> None:
        namespace = getattr(owner, "__dict__", {})
        is_class, reflective = isinstance(owner, type), not _REFLECTION.isdisjoint(self._names)
        for name, value in list(namespace.items()):
            special = isinstance(name, str) and name.startswith("__")
            if name in self._names or (is_class and isinstance(value, FunctionType) if special else reflective):
                if is_class or isinstance(owner, ModuleType):
                    self._entry(owner, namespace, name)
                else:
                    self._bind(owner, name, functools.partial(_own_attribute, owner, name))
        if not is_class and not isinstance(owner, ModuleType | FunctionType):
            for name in self._names:
                inherited = getattr(type(owner), name, _MISSING)
                if isinstance(inherited, MemberDescriptorType):
                    self._attribute(owner, name)
                elif inherited is not _MISSING:
                    # An attribute that is set on the instance later would hide its class's.
                    self._bind(owner, name, functools.partial(_own_attribute, owner, name))

    def _array(self, value: Any) -> None:
        if not self._copy_arrays:
            return
        if isinstance(value, np.ndarray) and value.dtype.hasobject:
            self._items(value.ravel(), lambda: value.flat)
        elif isinstance(value, np.ndarray) and value.nbytes > LARGEST_TABLE:
            layout, bits = (value.shape, value.dtype), _bits(value).copy()
            self.contents[id(value)] = lambda: (
                (value.shape, value.dtype) == layout and bool((_bits(value) == bits).all())
            )
        else:
            state = functools.partial(_array_state, value)
            self.contents[id(value)] = functools.partial(_gives, state, state())


def _is_library(module: Any) -> bool:
    return isinstance(module, str) and module.partition(".")[0] in _LIBRARIES


@functools.lru_cache(maxsize=4096)
def _names_in(code: CodeType) -> tuple[frozenset[str], frozenset[str], frozenset[str]]:
    """The globals that code reads, the words that may name attributes, and the modules that it imports."""
    instructions = list(dis.get_instructions(code))
    global_names = {i.argval for i in instructions if i.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    words = {i.argval for i in instructions if isinstance(i.argval, str) and "FAST" not in i.opname} - global_names
    words |= {i.argval for i in instructions if i.opname in ("LOAD_ATTR", "LOAD_METHOD")}
    imports = {i.argval for i in instructions if i.opname == "IMPORT_NAME"}
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            for found, more in zip((global_names, words, imports), _names_in(inner), strict=True):
                found |= more
    return frozenset(global_names), frozenset(words), frozenset(imports)


def _gives(read: Callable[[], Any], expected: Any) -> bool:
    return bool(read() == expected)


def _cell_contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _MISSING


def _own_attribute(owner: Any, name: str) -> Any:
    return getattr(owner, "__dict__", {}).get(name, _MISSING)


def _array_state(value: Any) -> tuple[Any, ...]:
    array = np.asarray(value)
    return array.shape, array.dtype, array.tobytes()


def _bits(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """The elements as integers, so that NaN equals itself. An axis that is only broadcast counts once."""
    distinct = np.asarray(array)[tuple(slice(None) if stride else slice(1) for stride in array.strides)]
    width = array.dtype.itemsize
    return distinct.view(f"u{width}" if width in (1, 2, 4, 8) else f"V{width}")


def _device_state(array: Any) -> tuple[Any, ...]:
    # PyTorch counts in-place changes, which matter if the function computed something from the tensor when traced.
    try:
        version = array._version
    except (AttributeError, RuntimeError):
        version = None
    return tuple(array.shape), array.dtype, version
