"""What a user names on the command line: `file.py:name`, `module:name`, or a file that holds a printed program."""

from __future__ import annotations

import importlib
import importlib.util
import operator
import os
import sys
import traceback
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from rise.ir.errors import RiseValueError
from rise.ir.parser import parse
from rise.ir.terms import Lambda

_user_modules: set[str] = set()


def named(reference: str) -> Any:
    """The object `name` of `file.py:name` or `module:name`."""
    place, _, name = reference.rpartition(":")
    if not place or not name:
        raise RiseValueError(f"{reference!r} is not of the form file.py:name or module:name")
    module = _file(Path(place).resolve()) if is_file(place) else _module(place)
    try:
        return operator.attrgetter(name)(module)
    except AttributeError:
        raise RiseValueError(f"{place} has no {name!r}") from None


def is_file(place: str) -> bool:
    """For what comes before the colon, which otherwise names a module."""
    return place.endswith(".py") or os.sep in place


def is_printed(reference: str) -> bool:
    return not reference.endswith(".py") and (":" not in reference or os.path.exists(reference))


def printed(path: str) -> Lambda:
    """`-` is the standard input."""
    try:
        term = parse((sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()).decode("utf-8"))
    except UnicodeDecodeError:
        raise RiseValueError(f"{path} is not a printed program, which is text in UTF-8") from None
    except RiseValueError as error:
        raise type(error)(f"{path}: {error}") from None
    if not isinstance(term, Lambda) or term.free:
        raise RiseValueError(f"{path} is not a program, which is `fun(parameters) => ...` and uses no other variables")
    return term


def blamed(error: Exception) -> str | None:
    """The error with the innermost line of the user's code that led to it, if any did."""
    if isinstance(error, SyntaxError) and error.lineno:
        return f"{error.filename}:{error.lineno}: {type(error).__name__}: {error.msg}"
    places = [
        f"{frame.f_code.co_filename}:{line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").partition(".")[0] in _user_modules
    ]
    return f"{places[-1]}: {type(error).__name__}: {error}" if places else None


def _module(name: str) -> ModuleType:
    if not all(map(str.isidentifier, name.split("."))):
        raise RiseValueError(f"{name!r} is neither a .py file nor the name of a module")
    sys.path.insert(0, os.getcwd())
    _user_modules.add(name.partition(".")[0])
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if f"{name}.".startswith(f"{error.name}."):
            raise RiseValueError(f"there is no module {name!r}") from None
        raise


@cache
def _file(path: Path) -> ModuleType:
    """It runs once, however often it is named or imported, so that a program and its rules share their primitives."""
    spec = importlib.util.spec_from_file_location(name := path.stem.replace(".", "_"), path)
    if spec is None or spec.loader is None:
        raise RiseValueError(f"{path} is not a .py file")
    _user_modules.add(name)
    if Path(getattr(sys.modules.get(name), "__file__", None) or "").resolve() == path:
        return sys.modules[name]
    sys.path.insert(0, str(path.parent))
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(name, module)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        if sys.modules.get(name) is module:
            del sys.modules[name]
        raise
    return module
