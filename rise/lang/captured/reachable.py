"""Finds the state that a function's code can reach.

The walk starts at the function and follows globals, closure cells, defaults, the items of containers, and those
attributes of objects, classes and modules that some reached code names. It does not enter a library's code, so it takes
all that a library's object holds.
"""

from __future__ import annotations

import functools
import gc
import io
import os
import sys
import weakref
from array import array as FlatArray
from collections import deque
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from types import (
    BuiltinMethodType,
    CodeType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
)
from typing import Any, NamedTuple

import numpy as np

from rise.lang.captured import hidden, libraries
from rise.lang.captured.bindings import attribute_binding, cell_binding, entry_binding, item_binding
from rise.lang.captured.bytecode import item_name, names_in, word_set
from rise.lang.captured.disguises import Type
from rise.lang.captured.libraries import package_of
from rise.lang.captured.places import (
    MISSING,
    Binding,
    Elements,
    Items,
    Place,
    Reading,
    cell_contents,
    namespace_of,
    same_objects,
)
from rise.lang.captured.snapshot import Snapshot
from rise.lang.operands import is_device_array
from rise.lang.values import Value

REFLECTION = frozenset({"getattr", "vars", "__dict__", "asdict", "astuple", "attrgetter"})
_PROBING = REFLECTION | {"hasattr", "AttributeError"}
_HOLDERS = ("SimpleNamespace", "Namespace")
_LOOKUPS = ("__getattr__", "__getitem__")
_ATOMS = (type(None), int, float, complex, str, bytes, range, np.number, np.bool_, np.dtype, np.ufunc, Value, CodeType)
# What these do cannot reach a traced term, and guarding them would slow every call of a program that uses a dataclass.
_BOOKKEEPING = ("__repr__", "__str__", "__hash__", "__setattr__", "__delattr__")
_MACHINERY = word_set("rise logging threading _thread concurrent asyncio multiprocessing socket re typing abc pathlib")
"""The insides of these packages' objects are nobody's data."""
_CONSTANT_MODULES = ("rise", "numpy", "math")
_MOST_FUNCTIONS = _MOST_LIBRARY_OBJECTS = 200


class Edge(NamedTuple):
    owner: Any
    name: str | None
    child: Any
    is_part: bool
    """Whether code that has `owner` can use `child` without spelling `name`."""


class Reachable:
    """The places that can be reached from `roots`, the first of which is the function, and what they hold now.

    Names alone lead through the whole of a large package. So the walk gives up after a while, and is then to be
    repeated with `executed`, the code that a trace really ran. `unread` has the keys of places to leave out, and
    `items` the names that are still read of the dicts among them.
    """

    def __init__(
        self,
        roots: Sequence[Any],
        executed: Collection[CodeType] | None = None,
        unread: Collection[Hashable] = (),
        items: Collection[str] = (),
    ) -> None:
        self.roots = roots
        self.places: dict[Hashable, Place] = {}
        self.streams: list[Reading] = []
        """Random generators and open files. A function that uses one also moves it on."""
        self.generators: list[Place] = []
        self.iterators: list[Any] = []
        """Those whose state cannot be seen."""
        self.caches: list[hidden.Cache] = []
        """The tables of memoised functions. Filling one is no change of state."""
        self.foreign: list[Any] = []
        """The objects whose state may be out of sight."""
        self.edges: list[Edge] = []
        self.codes: dict[CodeType, bool] = {}
        """Each with whether it is of the traced function's own package."""
        self.words: set[str] = set()
        """All that the code names, but for its local variables."""
        self.opaque: set[int] = set()
        """The objects whose attributes a library's code reads."""
        self.unimported: set[str] = set()
        self.gave_up = False
        self._executed, self._unread, self._items_read = executed, unread, items
        self._names: set[str] = set()
        self._owners: list[tuple[Any, dict[Any, Any]]] = []
        self._inherited: dict[type, dict[str, Any]] = {}
        self._pending = deque(roots)
        own_package = self._own_package = package_of(getattr(_unwrapped(roots[0]), "__module__", None))
        self.is_library: Callable[[Any], bool] = functools.cache(lambda name: libraries.is_library(name, own_package))
        for code in executed or ():
            self._names |= names_in(code).words - _PROBING
        self._walk()

    def changes(self) -> list[Place]:
        """The places that no longer hold what they did, with the attributes that no code names."""
        watched = [place for place in (*self.places.values(), *self.streams) if place.name != "__dict__"]
        changed = {place.key: place for place in watched if not place.holds()}
        for owner, before in self._owners:
            if not isinstance(owner, ModuleType) or not self.is_library(owner.__name__):
                for name, value in list(namespace_of(owner).items()):
                    if value is not before.get(name, MISSING) and not str(name).startswith("__"):
                        entry = entry_binding(owner, name)
                        entry.saved = before.get(name, MISSING)
                        changed.setdefault(entry.key, entry)
        return list(changed.values())

    def _walk(self) -> None:
        seen: dict[int, Any] = {}
        searched, known = 0, set[str]()
        while self._pending:
            while self._pending:
                value = self._pending.popleft()
                if id(value) not in seen:
                    seen[id(value)] = value
                    self._visit(value)
                if self._executed is None and (
                    len(self.codes) > _MOST_FUNCTIONS or len(self.opaque) > _MOST_LIBRARY_OBJECTS
                ):
                    self.gave_up = True
                    return
            # Newly reached code may name more attributes of objects that were searched earlier.
            if new := self._names - known:
                for owner, _ in self._owners[:searched]:
                    self._attributes(owner, new)
            for owner, _ in self._owners[searched:]:
                self._attributes(owner, self._names)
            searched, known = len(self._owners), known | new

    def _reach(self, owner: Any, name: str | None, child: Any, is_part: bool = True) -> None:
        if type(child) in weakref.ProxyTypes:
            child = _behind(child)
        if not isinstance(child, _ATOMS) and child is not MISSING:
            self.edges.append(Edge(owner, name, child, is_part))
            self._pending.append(child)

    def _reach_parts(self, owner: Any, parts: Iterable[Any]) -> None:
        for part in parts:
            self._reach(owner, None, part)

    def _add(self, place: Place) -> bool:
        return place.key not in self._unread and self.places.setdefault(place.key, place) is place

    def _bind(self, binding: Binding) -> None:
        if self._add(binding):
            for name in binding.names:
                self._reach(binding.owner, name, binding.saved, id(binding.owner) in self.opaque)

    def _own(self, owner: Any) -> None:
        self._owners.append((owner, dict(namespace_of(owner))))

    def _visit(self, value: Any) -> None:
        if isinstance(value, _ATOMS):
            return
        if settings := hidden.decimal_settings(value):
            self._add(settings)
        if isinstance(value, FunctionType):
            self._function(value)
        elif isinstance(value, MethodType):
            self._reach_parts(value, (value.__func__, value.__self__))
        elif isinstance(value, BuiltinMethodType | MethodWrapperType):
            self.words.add(value.__name__)
            self._reach(value, None, None if isinstance(value.__self__, ModuleType) else value.__self__)
        elif isinstance(value, functools.partial):
            self._reach_parts(value, (value.func, value.args, value.keywords))
        elif isinstance(value, property | functools.cached_property | staticmethod | classmethod):
            self._reach_parts(value, [getattr(value, name, None) for name in ("fget", "fset", "func", "__func__")])
        elif isinstance(value, ModuleType):
            if package_of(value.__name__) not in _CONSTANT_MODULES:
                self._own(value)
        elif isinstance(value, type):
            if not self.is_library(value.__module__):
                self._own(value)
                self._reach_parts(value, value.__bases__)
        elif isinstance(value, np.ndarray | np.void | memoryview):
            self._array(value, value if isinstance(value, np.ndarray) else np.asarray(value))
        elif is_device_array(value) and hasattr(value, "dtype"):
            self._add(libraries.device_state(value))
        elif type(value) in (tuple, list, dict, set, frozenset):
            self._container(value)
        elif not self._hidden_state(value):
            self._container(value)
            self._instance(value)

    def _function(self, function: FunctionType) -> None:
        code, namespace = function.__code__, function.__globals__
        self._reach(function, None, function.__dict__.get("__wrapped__"))
        if self.is_library(namespace.get("__name__")):
            self._library_function(function)
            return
        self._own(function)
        if self._executed is not None and code not in self._executed:
            return
        self.codes[code] = package_of(namespace.get("__name__")) == self._own_package
        global_names, words, imports = names_in(code)
        self.words |= global_names | words
        self._names |= words | (global_names & _PROBING)
        for name in imports:
            self._import(function, name)
        if not global_names.isdisjoint(("globals", "eval")):
            global_names |= frozenset(namespace)
        if namespace.get("type", Type) is Type:  # any thread's trace may lend that name to the module
            global_names -= {"type"}
        for name in global_names:
            self._bind(item_binding(namespace, name, (name, f".{name}")))
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            self._bind(cell_binding(cell, name))
        positional = reversed(code.co_varnames[: code.co_argcount])
        for name, default in zip(positional, reversed(function.__defaults__ or ()), strict=False):
            self._reach(function, name, default, False)
        for name in function.__kwdefaults__ or ():
            self._bind(item_binding(function.__kwdefaults__, name, (name,)))
        for name in ("__defaults__", "__kwdefaults__", "__code__"):
            if getattr(function, name):
                self._add(attribute_binding(function, name))

    def _library_function(self, function: FunctionType) -> None:
        self.words.add(function.__name__)
        if isinstance(overloads := function.__dict__.get("registry"), MappingProxyType):  # `singledispatch`
            self._reach(function, None, overloads)
        if function is os.getenv:
            self._reach(function, None, os.environ)
        namespace = function.__globals__
        if package_of(namespace.get("__name__")) not in (*_CONSTANT_MODULES, *sys.stdlib_module_names):
            # It may give a setting of its module. The functions that it calls are not followed.
            self.opaque.add(id(namespace))
            self.edges.append(Edge(function, None, namespace, True))
            for name in names_in(function.__code__).globals:
                if _is_setting(namespace, name):
                    self._bind(item_binding(namespace, name, (name, f".{name}")))
        # A library's decorator may hold the user's function, and a function that it made may hold the user's array.
        held = map(cell_contents, function.__closure__ or ())
        self._reach_parts(function, [value for value in held if callable(value) or isinstance(value, np.ndarray)])

    def _import(self, function: FunctionType, name: str) -> None:
        relative = f"{function.__globals__.get('__package__')}.{name}".rstrip(".")
        found = [sys.modules[module] for module in (name, relative) if module in sys.modules]
        self.unimported.update(() if found else (name, relative))
        for module in found:
            self._reach(function, name, module, False)

    def _container(self, value: Any) -> None:
        if isinstance(value, tuple | frozenset):
            self._reach_parts(value, value)
        elif isinstance(value, list | deque | set):
            self._collection(value, value)
        elif isinstance(value, dict | MappingProxyType):
            if self._add(Items(value, None, (*value.keys(), *value.values()), (value.keys(), value.values()))):
                for key, item in list(value.items()):
                    self._reach(value, None, key)
                    self._reach(value, item_name(key), item)
            else:
                for key in value:
                    if (name := item_name(key)) and name in self._items_read:
                        self._bind(item_binding(value, key, (name,)))

    def _collection(self, owner: Any, live: Collection[Any]) -> None:
        if self._add(items := Items(owner, None, tuple(live), (live,))):
            self._reach_parts(owner, items.saved)

    def _array(self, value: Any, array: np.ndarray[Any, Any]) -> None:
        if array.dtype.hasobject:
            self._collection(value, array.ravel())
        elif (id(value), None) not in self._unread:
            snapshot = Snapshot(array)
            self._add(Elements(value, None, snapshot.saved, snapshot))
        if isinstance(value, np.ndarray) and type(value) is not np.ndarray:
            self._reach_parts(value, [part for part in namespace_of(value).values() if isinstance(part, np.ndarray)])

    def _hidden_state(self, value: Any) -> bool:
        """Notes the state of an object that keeps it in no attribute. Tells whether this is one."""
        read: Callable[[], Any]
        if generator := libraries.generator_state(value):
            self.streams.append(generator)
            self.generators.append(generator)
            self._reach(value, None, getattr(value, "seed_seq", None))  # which counts what it has spawned
        elif isinstance(value, io.IOBase):
            self.streams += filter(None, [libraries.file_position(value)])
        elif isinstance(value, bytearray | FlatArray):
            read = functools.partial(value.__getitem__, slice(None))
            write = functools.partial(value.__setitem__, slice(None))
            self._add(Reading(value, None, read(), read, write, lambda a, b: bytes(a) == bytes(b)))
        elif isinstance(value, ContextVar | weakref.ref):
            read = functools.partial(value.get, MISSING) if isinstance(value, ContextVar) else value
            self._add(Reading(value, None, read(), read, None, lambda a, b: a is b))
            self._reach(value, None, read())
        elif (target := hidden.target_of(value)) is not None:
            self._reach(value, None, target)
        elif hidden.is_c_data(value):
            self._array(value, np.frombuffer(value, np.uint8))
            return self.is_library(type(value).__module__)
        elif not self.is_library(type(value).__module__):
            return False
        elif hasattr(type(value), "__array_interface__") or type(value).__module__ == "mmap":
            read = functools.partial(_bytes_of, value)
            self._add(Reading(value, None, read(), read))
        elif isinstance(value, Iterator) and not namespace_of(value):
            self.iterators.append(value)
        else:
            return False
        return True

    def _instance(self, value: Any) -> None:
        cls = type(value)
        self._reach(value, None, cls)
        if cls is hidden.MEMOISED:
            self._cache(value)
        if "__wrapped__" in namespace_of(value):
            self._reach(value, None, value.__wrapped__)
            if self.is_library(cls.__module__):
                return
        if hasattr(cls, "__code__"):  # a compiled function
            return
        if hasattr(value, "__dict__") or hasattr(cls, "__slots__"):
            self._own(value)
        if not isinstance(value, tuple | list | dict | set | deque | frozenset | MappingProxyType):
            is_foreign = any(self.is_library(base.__module__) for base in cls.__mro__[:-1])
            self.foreign += [value] if is_foreign and package_of(cls.__module__) != "rise" else []
        if not self._is_opaque(cls):
            return
        self.opaque.add(id(value))
        if not isinstance(value, tuple | list | dict | set | deque | frozenset) and not namespace_of(value):
            # A compiled class shows what it holds only to the garbage collector.
            read = functools.partial(gc.get_referents, value)
            if self._add(held := Reading(value, None, read(), read, None, same_objects)):
                self._reach_parts(value, [part for part in held.saved if not isinstance(part, ModuleType)])

    def _cache(self, function: Any) -> None:
        if package_of(function.__module__) not in _CONSTANT_MODULES:
            cache, results = hidden.cache_of(function)
            self.caches.append(cache)
            self._reach_parts(function, results)

    def _is_opaque(self, cls: type) -> bool:
        """Whether the class has a library's methods, which may read any attribute."""
        return any(
            self.is_library(base.__module__)
            and package_of(base.__module__) not in (*_MACHINERY, "builtins")
            and base.__name__ not in _HOLDERS
            for base in cls.__mro__
        )

    def _attributes(self, owner: Any, names: set[str]) -> None:
        """Binds those of `names` that `owner` has, and all its attributes if code may read them without naming them."""
        namespace = namespace_of(owner)
        if isinstance(owner, ModuleType) and self.is_library(owner.__name__):
            self._library_settings(owner, names)
            return
        is_whole = self._is_read_whole(owner)
        if is_whole and not isinstance(owner, ModuleType | type):
            self._add(Items(owner, "__dict__", tuple(namespace), (namespace.keys(),)))
        for name, value in list(namespace.items()):
            is_set = f"{name}=" in names and issubclass(type(value), property)
            if name in names or is_set or self._is_read_unnamed(owner, str(name), value, is_whole):
                self._bind(entry_binding(owner, name))
        if isinstance(owner, ModuleType | FunctionType):
            return
        inherited = self._inherited_by(owner if isinstance(owner, type) else type(owner))
        for name, value in inherited.items():
            if isinstance(value, MemberDescriptorType) and not isinstance(owner, type):
                if name in names or f"{name}=" in names or (is_whole and not name.startswith("__")):
                    self._bind(attribute_binding(owner, name))
            elif name in names and hasattr(owner, "__dict__") and self._may_be_hidden(value):
                # An attribute that is set here later would hide the inherited one.
                self._bind(entry_binding(owner, name))

    def _library_settings(self, module: ModuleType, names: set[str]) -> None:
        for name in names & vars(module).keys():
            if _is_setting(vars(module), name):
                self._bind(entry_binding(module, name))
            elif isinstance(value := vars(module)[name], ModuleType | FunctionType):
                self._reach(module, f".{name}", value, False)

    def _is_read_whole(self, owner: Any) -> bool:
        cls = type(owner)
        if self._executed is not None and (id(owner) in self.opaque or isinstance(owner, FunctionType | type)):
            return False
        if id(owner) in self.opaque:
            return True
        if self.is_library(cls.__module__) and cls.__name__ not in (*_HOLDERS, "type", "module", "function"):
            return False
        return not _PROBING.isdisjoint(self._names) or any(hasattr(cls, name) for name in _LOOKUPS)

    def _is_read_unnamed(self, owner: Any, name: str, value: Any, is_whole: bool) -> bool:
        if name.startswith("__"):
            is_operator = isinstance(owner, type) and isinstance(value, FunctionType) and name not in _BOOKKEEPING
            return is_operator and self._may_run(value)
        if isinstance(owner, type) and isinstance(value, FunctionType) and self._is_opaque(owner):
            # A library's method may call it, as PyTorch's calls `forward`.
            return self._may_run(value)
        if self._executed is None or isinstance(value, FunctionType):
            return is_whole and self._may_run(value)
        return is_whole and not isinstance(value, type | ModuleType)

    def _may_be_hidden(self, inherited: Any) -> bool:
        """In a large package, only data is taken ever to be overridden later."""
        return self._executed is None or not hasattr(type(inherited), "__get__")

    def _may_run(self, value: Any) -> bool:
        return self._executed is None or not isinstance(value, FunctionType) or value.__code__ in self._executed

    def _inherited_by(self, cls: type) -> dict[str, Any]:
        if cls not in self._inherited:
            self._inherited[cls] = {name: value for base in cls.__mro__[::-1] for name, value in vars(base).items()}
        return self._inherited[cls]


def _is_setting(namespace: dict[str, Any], name: str) -> bool:
    """Such as `os.environ`. A library's functions, classes and modules are taken never to be replaced."""
    value = namespace.get(name, MISSING)
    is_code = callable(value) or isinstance(value, ModuleType) or value is sys.modules
    return not (is_code or value is MISSING or name.startswith("__"))


def _unwrapped(function: Any) -> Any:
    return _unwrapped(function.func) if isinstance(function, functools.partial) else function


def _behind(proxy: Any) -> Any:
    """What a weak proxy stands for. It hands on every attribute, so a bound method gives its object away."""
    try:
        return proxy.mro()[0] if isinstance(proxy, type) else proxy.__reduce_ex__.__self__
    except ReferenceError:
        return None


def _bytes_of(value: Any) -> tuple[Any, ...] | None:
    try:
        array = np.asarray(value)
    except ValueError:  # it has been closed
        return None
    return array.shape, array.dtype, array.tobytes()
