"""State that a library keeps where no attribute shows it."""

from __future__ import annotations

import functools
import gc
import sys
from collections.abc import Collection
from itertools import islice
from typing import Any

from rise.lang.captured.libraries import is_instance, is_library, package_of
from rise.lang.captured.places import Place, Reading, same_objects

MEMOISED = type(functools.cache(len))
_VIEWS: tuple[type, ...] = type({}.keys()), type({}.values()), type({}.items())
_SHARING = ("threading", "multiprocessing", "asyncio", "socket")
"""Other threads and processes change these packages' objects."""


class Cache(Place):
    """The entries that a memoised function's table had. Further ones do them no harm."""

    def now(self) -> tuple[Any, ...]:
        count = len(self.saved) // 2
        return *islice(self.owner, count), *islice(self.owner.values(), count)

    def holds(self) -> bool:
        return same_objects(self.now(), self.saved)

    def has_changed(self) -> bool:
        return 2 * len(self.owner) != len(self.saved) or not self.holds()


def cache_of(function: Any) -> tuple[Cache, list[Any]]:
    """That of a function under `functools.cache` or `lru_cache`, and the results that it holds."""
    held = gc.get_referents(function)
    place = max(place for place, each in enumerate(held) if type(each) is dict and each is not vars(function))
    table = held[place]
    cache = Cache(table, None, (*table, *table.values()))
    if function.cache_parameters()["maxsize"] is None:
        return cache, list(table.values())
    # This table holds links. The keys and the results come before it.
    keys = set(map(id, table))
    return cache, [each for each in held[:place] if id(each) not in keys]


def target_of(value: Any) -> Any:
    """The object that a dict's view or a shared value's lock stands before, or None."""
    if isinstance(value, _VIEWS):
        return gc.get_referents(value)[0]
    return value.get_obj() if is_instance(value, "multiprocessing.sharedctypes", "SynchronizedBase") else None


def is_c_data(value: Any) -> bool:
    return any(is_instance(value, "ctypes", name) for name in ("_SimpleCData", "Array", "Structure", "Union"))


def decimal_settings(value: Any) -> Reading | None:
    """Those of a context, or for the module `decimal` and its numbers, of the thread's context."""
    decimal: Any = sys.modules.get("decimal")
    if not hasattr(decimal, "Context"):
        return None
    is_context = isinstance(value, decimal.Context)
    entrances = decimal, decimal.Decimal, decimal.getcontext
    if not (is_context or type(value) is decimal.Decimal or any(value is each for each in entrances)):
        return None

    def read() -> tuple[Any, ...]:
        context = value if is_context else decimal.getcontext()
        return context.prec, context.rounding, context.Emin, context.Emax

    return Reading(value if is_context else decimal, "context", read(), read)


def is_asked_unseen(value: Any, used: Collection[str]) -> bool:
    """Whether code that uses these names asks an object about state that cannot be copied, such as a database's."""
    bases = [base for base in type(value).__mro__[:-1] if is_library(base.__module__, "")]
    names = (name for base in bases for name in vars(base))
    if not any(name == "__getitem__" or (f".{name}" in used and not name.startswith("_")) for name in names):
        return False
    if any(package_of(base.__module__) in _SHARING for base in bases):
        return True
    if any("__eq__" in vars(base) for base in bases):  # it is a value, as a compiled pattern is
        return False
    try:
        value.__reduce_ex__(2)
    except Exception:  # each library has its own way to say that it cannot be pickled
        return True
    return False
