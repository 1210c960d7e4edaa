"""How a program travels to another process: by its name if that can import it, and otherwise as its function's code."""

from __future__ import annotations

import io
import pickle
import sys
from types import MethodType
from typing import Any

import cloudpickle

from rise.ir.errors import RiseTypeError


def reduced(whole: Any) -> str | tuple[Any, ...]:
    """What `__reduce__` gives.

    The function's own name is the program's, so plain pickle could not find it.
    """
    if _is_importable(whole):
        return str(whole.__qualname__)
    if isinstance(whole.__wrapped__, MethodType):  # its instance may be in the same pickle
        return type(whole), (whole.__wrapped__,)
    file = io.BytesIO()
    try:
        _Pickler(file, type(whole)).dump(whole)
    except (TypeError, pickle.PicklingError) as error:
        raise RiseTypeError(f"{whole} cannot be pickled, because of something that it reads: {error}") from error
    return pickle.loads, (file.getvalue(),)


class _Pickler(cloudpickle.Pickler):
    """Keeps programs that call each other in one pickle, so that a cycle among them ends."""

    def __init__(self, file: io.BytesIO, cls: Any) -> None:
        super().__init__(file)
        self._class = cls

    def reducer_override(self, value: Any) -> Any:
        if self._class is type(value) and not _is_importable(value):
            return self._class, (value.__wrapped__,)
        return super().reducer_override(value)


def _is_importable(whole: Any) -> bool:
    module = getattr(whole, "__module__", "__main__")
    if module == "__main__" or module in cloudpickle.list_registry_pickle_by_value():
        return False
    found: Any = sys.modules.get(module)
    for name in getattr(whole, "__qualname__", "").split("."):
        found = getattr(found, name, None)
    return found is whole
