"""Notices when something that a function reads from outside has changed since it was traced.

The guard starts at the function and follows what its code can reach: globals, closure cells, defaults, the items of
containers, and those attributes of objects, classes and modules that some reached code names. It does not enter
libraries: their code and their modules are taken never to change.
"""

from __future__ import annotations

import dis
import functools
import inspect
import operator
import os
import sys
from array import array as FlatArray
from collections import deque
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from itertools import chain
from types import (
    BuiltinMethodType,
    CellType,
    CodeType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

import numpy as np

from rise.lang.operands import is_device_array
from rise.lang.snapshot import Snapshot
from rise.lang.values import Value

_STANDARD = os.path.dirname(os.__file__)
_INSTALLED = frozenset({"site-packages", "dist-packages"})
_REFLECTION = frozenset({"getattr", "vars", "__dict__", "asdict", "astuple", "attrgetter"})
_HOLDERS = ("type", "module", "SimpleNamespace", "Namespace")
_LOOKUPS = ("__getattr__", "__getitem__")
_NAMING = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM", "LOAD_CONST")
_ATOMS = (type(None), int, float, complex, str, bytes, range, np.number, np.bool_, np.dtype, np.ufunc, Value)
# What these do cannot reach a traced term, and guarding them would slow every call of a program that uses a dataclass.
_BOOKKEEPING = ("__repr__", "__str__", "__hash__", "__setattr__", "__delattr__")
_MISSING = object()
_NO_ATTRIBUTES: Mapping[Any, Any] = MappingProxyType({})


class Guard:
    """A record of what can be reached from `roots`, the first of which is the function, now.

    `before` is such a record from before the trace. It tells which counters and logs the function itself writes, so
    that tracing for one set of arguments does not put the traces for all others out of date.
    """

    def __init__(self, roots: Sequence[Any], before: Guard | None = None) -> None:
        walk = _Walk(roots, copy_arrays=before is not None)
        written = set() if before is None else before._tallies()
        self.bindings = {key: pair for key, pair in walk.bindings.items() if key not in written}
        self._collections = {key: pair for key, pair in walk.collections.items() if key not in written}
        # Flat copies keep the check, which every call pays for, in C.
        self._readers, self._expected = ([pair[side] for pair in self.bindings.values()] for side in (0, 1))
        self._tests = tuple(walk.tests)
        self._live = [live for live, _ in self._collections.values()]
        self._lengths = [len(items) for _, items in self._collections.values()]
        self._items = [item for _, items in self._collections.values() for item in items]

    def holds(self) -> bool:
        try:
            if not all(map(operator.is_, map(operator.call, self._readers), self._expected)):
                return False
        except ValueError:  # a closure variable has been deleted
            return False
        if self._live and not (
            list(map(len, self._live)) == self._lengths
            and all(map(operator.is_, chain.from_iterable(self._live), self._items))
        ):
            return False
        return not self._tests or all(map(operator.call, self._tests))

    def _tallies(self) -> set[Hashable]:
        counters = {key for key, (read, old) in self.bindings.items() if type(old) is int and read() is not old}
        logs = {key for key, (live, old) in self._collections.items() if type(live) is list and len(live) > len(old)}
        return counters | logs


class _Walk:
    def __init__(self, roots: Sequence[Any], copy_arrays: bool) -> None:
        self.bindings: dict[Hashable, tuple[Callable[[], Any], Any]] = {}
        """How to read each place, and the object that it holds."""
        self.collections: dict[Hashable, tuple[Collection[Any], tuple[Any, ...]]] = {}
        """Each collection that can change, and the objects that it holds."""
        self.tests: list[Callable[[], bool]] = []
        """For each array, whether it is as it was."""
        self._copy_arrays = copy_arrays
        self._names: set[str] = set()
        self._owners: list[Any] = []
        self._pending = list(roots)
        self._own_package = _package(getattr(roots[0], "__module__", None))
        seen: dict[int, Any] = {}
        searched = known_names = 0
        while self._pending:
            while self._pending:
                value = self._pending.pop()
                if not isinstance(value, _ATOMS) and id(value) not in seen:
                    seen[id(value)] = value
                    self._visit(value)
            # Newly reached code may name more attributes of objects that were searched earlier.
            for owner in self._owners[searched if len(self._names) == known_names else 0 :]:
                self._attributes(owner)
            searched, known_names = len(self._owners), len(self._names)

    def _is_library(self, module: Any) -> bool:
        """Whether a module is Python's, rise's or NumPy's, or is installed and not the traced function's package."""
        package = _package(module)
        file = getattr(sys.modules.get(package), "__file__", None) or ""
        standard = package in sys.stdlib_module_names and (not file or file.startswith(_STANDARD))
        if standard or package in ("rise", "numpy"):
            return True
        return not _INSTALLED.isdisjoint(file.split(os.sep)) and package != self._own_package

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
            if not self._is_library(value.__name__ if isinstance(value, ModuleType) else value.__module__):
                self._owners.append(value)
                self._pending += getattr(value, "__bases__", ()) if isinstance(value, type) else ()
        elif isinstance(value, np.ndarray | np.void | memoryview):
            self._array(value)
        elif isinstance(value, bytearray | FlatArray) or is_device_array(value):
            state = functools.partial(_device_state if is_device_array(value) else bytes, value)
            self.tests.append(functools.partial(_gives, state, state()))
        else:
            self._container(value)
            self._instance(value)

    def _function(self, function: FunctionType) -> None:
        self._pending.append(function.__dict__.get("__wrapped__"))
        if self._is_library(function.__globals__.get("__name__")):
            # A library's decorator may hold the user's function.
            self._pending += filter(callable, map(_cell_contents, function.__closure__ or ()))
            return
        global_names, other_names, imports = _names_in(function.__code__)
        self._names |= other_names | (global_names & _REFLECTION)
        self._pending += [sys.modules.get(name) for name in imports]
        if not global_names.isdisjoint(("globals", "eval")):
            global_names |= frozenset(function.__globals__)
        for name in global_names:
            self._entry(function.__globals__, function.__globals__, name)
        for cell in function.__closure__ or ():
            self._bind(cell, "cell", _cell_reader(cell))
        for name in ("__defaults__", "__kwdefaults__"):
            if getattr(function, name):
                self._attribute(function, name)
        self._attribute(function, "__code__")
        self._owners.append(function)

    def _container(self, value: Any) -> None:
        if isinstance(value, tuple | frozenset):
            self._pending += value
        elif isinstance(value, list | deque | set):
            self._items(value, value)
        elif isinstance(value, dict | MappingProxyType):
            self._items(value, value.keys())
            for key in value:
                self._entry(value, value, key)

    def _items(self, owner: Any, live: Collection[Any]) -> None:
        if id(owner) not in self.collections:
            self.collections[id(owner)] = live, tuple(live)
            self._pending += tuple(live)

    def _instance(self, value: Any) -> None:
        self._pending += type(value), value.__self__ if isinstance(value, BuiltinMethodType) else None
        if "__wrapped__" in _namespace(value):
            self._pending.append(value.__wrapped__)
            if self._is_library(type(value).__module__):
                return
        if hasattr(value, "__dict__") or hasattr(type(value), "__slots__"):
            self._owners.append(value)

    def _attributes(self, owner: Any) -> None:
        namespace, is_class = _namespace(owner), isinstance(owner, type)
        # Where names are computed, or looked up by a library's code, any attribute may be the one that is read.
        holds_settings = type(owner).__name__ in _HOLDERS or not self._is_library(type(owner).__module__)
        reflective = holds_settings and not _REFLECTION.isdisjoint(self._names)
        reflective |= any(hasattr(type(owner), name) for name in _LOOKUPS)
        if reflective:
            self._items(owner, namespace.keys())
        for name, value in list(namespace.items()):
            implicit = is_class and isinstance(value, FunctionType) and name not in _BOOKKEEPING
            if name in self._names or (implicit if str(name).startswith("__") else reflective):
                self._entry(owner, namespace, name)
        if isinstance(owner, ModuleType | FunctionType):
            return
        for name in self._names:
            inherited = inspect.getattr_static(owner if is_class else type(owner), name, _MISSING)
            if isinstance(inherited, MemberDescriptorType) and not is_class:
                self._attribute(owner, name)
            elif inherited is not _MISSING:
                # An attribute that is set here later would hide the inherited one.
                self._entry(owner, namespace, name)

    def _array(self, value: Any) -> None:
        array = value if isinstance(value, np.ndarray) else np.asarray(value)
        if array.dtype.hasobject:
            self._items(value, array.ravel())
        elif self._copy_arrays:
            self.tests.append(Snapshot(array).holds)


def _package(module: Any) -> str:
    return module.partition(".")[0] if isinstance(module, str) else ""


@functools.lru_cache(maxsize=4096)
def _names_in(code: CodeType) -> tuple[frozenset[str], frozenset[str], frozenset[str]]:
    """The globals that code reads, the words that may name attributes, and the modules that it imports."""
    instructions = list(dis.get_instructions(code))
    global_names = {i.argval for i in instructions if i.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    words = {i.argval for i in instructions if isinstance(i.argval, str) and i.opname in _NAMING}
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


def _cell_reader(cell: CellType) -> Callable[[], Any]:
    empty = _cell_contents(cell) is _MISSING
    return functools.partial(_cell_contents, cell) if empty else functools.partial(getattr, cell, "cell_contents")


def _namespace(owner: Any) -> Mapping[Any, Any]:
    return getattr(owner, "__dict__", _NO_ATTRIBUTES)


def _device_state(array: Any) -> tuple[Any, ...]:
    # PyTorch counts in-place changes, which matter if the function computed something from the tensor when traced.
    try:
        version = array._version
    except (AttributeError, RuntimeError):
        version = None
    return tuple(array.shape), array.dtype, version
