"""The errors that only tracing raises, and how an error learns the user's file and line."""

from __future__ import annotations

import linecache
import traceback
from typing import Any

import numpy as np

from rise.ir.errors import RiseError, RiseTypeError, RiseValueError


class AxisError(RiseValueError, np.exceptions.AxisError):
    """An axis that the array does not have."""

    def __str__(self) -> str:
        return str(self.args[0])


class RiseAttributeError(RiseError, AttributeError):
    """A name that is neither a method nor a field."""


class RiseKeyError(RiseValueError, KeyError):
    """A name that a dict lacks. It is also a ValueError, as NumPy's error for a structured array is."""

    def __str__(self) -> str:
        return str(self.args[0])


class RiseZeroDivisionError(RiseError, ZeroDivisionError):
    """A Python number divided by zero."""


class UnknownTruthError(RiseTypeError, RiseValueError):
    """`if` on a traced value. It is also a ValueError, as NumPy's error for the truth of an array is."""


def locate(error: RiseError, function: Any) -> None:
    """Puts the innermost line of the user's code in the message; failing that, the line that defines `function`."""
    from rise.lang.captured.libraries import is_library, package_of  # here, to keep `import rise` quick

    if getattr(error, "is_located", False):
        return
    places = [
        (frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not is_library(frame.f_globals.get("__name__"), package_of(getattr(function, "__module__", None)))
    ]
    if not places and hasattr(function, "__code__"):
        places = [(function.__code__.co_filename, function.__code__.co_firstlineno)]
    if places:
        error.args = (at_line(str(error), *places[-1]),)


def at_line(message: str, file: str, line: int) -> str:
    return f"{file}:{line}: {message}\n    {linecache.getline(file, line).strip()}".rstrip()
