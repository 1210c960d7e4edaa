"""Refuses arrays whose class gives arithmetic another meaning than NumPy's, which a program would not see."""

from __future__ import annotations

import numbers
from array import array as FlatArray
from collections import OrderedDict, defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from rise.ir.errors import RiseTypeError
from rise.ir.limits import MAX_NESTING

_OPERATORS = ("__add__", "__sub__", "__mul__", "__truediv__", "__floordiv__", "__mod__", "__pow__", "__matmul__")
_ARITHMETIC = (
    *_OPERATORS,
    "__eq__",
    "__lt__",
    "__array_ufunc__",
    "__array_function__",
    "sum",
    "mean",
    "max",
    "min",
    "dot",
)
_PLAIN = (np.generic, numbers.Number, Sequence, FlatArray)
_DEVICE_PROTOCOLS = ("__cuda_array_interface__", "__dlpack__")
_UNITS = "units", "the numbers in one unit, such as `a.m_as(unit)` or `a.to_value(unit)`"
_CONVERSIONS = {
    "numpy.matrix": ("`*` and `**` as matrix products", "`np.asarray(a)`, with `@` for products"),
    "numpy.ma": ("a mask", "`a.filled(value)`, and `np.ma.getmaskarray(a)` for the mask"),
    "pandas": ("labels and missing values", "`a.to_numpy()`"),
    "polars": ("missing values", "`a.to_numpy()`"),
    "xarray": ("named axes", "`a.to_numpy()`"),
    "scipy.sparse": ("sparse arithmetic", "`a.toarray()`"),
    "sparse": ("sparse arithmetic", "`a.todense()`"),
    "pint": _UNITS,
    "astropy.units": _UNITS,
    "unyt": _UNITS,
}
"""By the start of a class's full name: what it has that a program would lose, and what to write."""


_OPERATION_NAMES = (
    "add sub mul truediv floordiv mod divmod pow matmul and or xor lshift rshift neg pos abs invert "
    "round floor ceil trunc eq ne lt le gt ge bool getitem iter reversed len contains"
)
_OPERATIONS = frozenset(f"__{side}{name}__" for side in ("", "r", "i") for name in _OPERATION_NAMES.split())
_READERS: dict[type, Sequence[str]] = {dict: ("get", "keys", "values", "items"), list: ()}
"""The methods that matter in a class whose others only change it."""
_CONVERTED = {
    np.ndarray: "np.asarray(a)",
    np.generic: "np.asarray(a)",
    int: "int(a)",
    float: "float(a)",
    tuple: "tuple(a)",
    list: "list(a)",
    dict: "dict(a)",
}
"""The classes as which a function sees its arguments."""
_FAITHFUL_PACKAGES = ("builtins", "numpy", "ml_dtypes", "torch", "rise")


def require_plain_argument(cls: type) -> None:
    """An argument also loses its class, and with it any operation that the class overrides."""
    require_plain_class(cls)
    base = next((base for base in _CONVERTED if issubclass(cls, base)), None)
    if base is None or (base is tuple and hasattr(cls, "_make")):  # a named tuple keeps its class
        return
    methods = _READERS.get(base, [name for name in dir(base) if not name.startswith("_")])
    for own in cls.__mro__:
        if own in (OrderedDict, defaultdict) or own.__module__.partition(".")[0] in _FAITHFUL_PACKAGES:
            continue
        if names := sorted(vars(own).keys() & {*_OPERATIONS, *methods}):
            raise RiseTypeError(
                f"a {cls.__name__} has its own `{names[0]}`, which a program would ignore; "
                f"to pass its plain contents, write `{_CONVERTED[base]}`"
            )


def require_plain(value: Any, depth: int = 0) -> None:
    """Raises if `value` is such an array, or a list that holds one."""
    require_plain_class(type(value))
    if not isinstance(value, list | tuple) or depth >= MAX_NESTING:
        return
    # Looking at the classes first keeps a long list of numbers quick.
    classes: set[Any] = set(map(type, value))
    if any(_refusal(cls) or issubclass(cls, list | tuple) for cls in classes):
        for item in value:
            require_plain(item, depth + 1)


def require_plain_class(cls: Any) -> None:
    if refusal := _refusal(cls):
        raise RiseTypeError(refusal)


@lru_cache(maxsize=256)
def _refusal(cls: type) -> str | None:
    names = [f"{base.__module__}.{base.__name__}." for base in cls.__mro__]
    known = [entry for name in names for start, entry in _CONVERSIONS.items() if name.startswith(f"{start}.")]
    if not _has_own_arithmetic(cls, bool(known)):
        return None
    meaning, conversion = known[0] if known else ("arithmetic of its own", "`np.asarray(a)`")
    name = f"{cls.__module__.partition('.')[0]}.{cls.__name__}"
    return f"a {name} has {meaning}, which a program would ignore; to use its plain numbers, write {conversion}"


def _has_own_arithmetic(cls: type, is_known: bool) -> bool:
    if issubclass(cls, np.ndarray):
        return any(getattr(cls, name) is not getattr(np.ndarray, name) for name in _ARITHMETIC)
    if issubclass(cls, list):
        return any(getattr(cls, name, None) is not getattr(list, name, None) for name in _OPERATORS)
    if issubclass(cls, _PLAIN) or cls.__module__.partition(".")[0] in ("rise", "dask", "torch", "jax", "jaxlib"):
        return False
    if not is_known and any(hasattr(cls, name) for name in _DEVICE_PROTOCOLS):
        return False
    is_array = is_known or any(hasattr(cls, name) for name in ("__array__", "__array_interface__"))
    return is_array and any(hasattr(cls, name) for name in ("__add__", "__mul__", "__matmul__", "__array_ufunc__"))
