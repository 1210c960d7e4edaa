"""Keeping a command's outputs off the files that it reads, and off one another."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import os
import stat
import sys
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

from rise.ir.errors import RiseValueError
from rise.runtime.files import descriptor_named

_STANDARD_INPUT, _STANDARD_OUTPUT = 0, 1
_watchers: list[set[str]] = []


class Outputs:
    def __init__(self, paths: Iterable[str | None], named_inputs: Iterable[str]) -> None:
        """Refuses paths that cannot all be written. Among the inputs, `-` is the standard input."""
        self._paths = [path for path in paths if path is not None]
        self._read: set[Any] = {_STANDARD_INPUT if name == "-" else name for name in named_inputs}
        for path in self._paths:
            _check_writable(path)
        _check_distinct([path for path in self._paths if not _is_stream(path)])

    @contextlib.contextmanager
    def guarded(self) -> Iterator[None]:
        """Notes each file that is opened inside, by rise or by the user's code, and then refuses to overwrite one."""
        if not any(map(os.path.isfile, self._paths)):
            yield
            return
        _watch_opens()
        _watchers.append(self._read)
        try:
            yield
        finally:
            _watchers.pop()
        self._check_unread()

    def _check_unread(self) -> None:
        modules = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
        read = {*self._read, *(name for name in modules if isinstance(name, str))}
        # Python opens only the bytecode of a module that it has compiled before.
        taken = set(map(_identity, read | set(map(_source_of, read))))
        for path in self._paths:
            if os.path.isfile(path) and _identity(path) in taken:
                raise RiseValueError(f"{path} would be overwritten, and this command reads it; name another file")


def _check_writable(path: str) -> None:
    if os.path.exists(path):
        if os.path.isdir(path):
            raise RiseValueError(f"{path!r} cannot be written: it is a folder")
        if descriptor_named(path) is None and not os.access(path, os.W_OK):
            raise RiseValueError(f"{path!r} cannot be written: it is read-only")
        return
    folder = os.path.dirname(os.path.realpath(path))
    if not (path and os.path.isdir(os.path.dirname(path) or ".") and os.path.isdir(folder)):
        raise RiseValueError(f"{path!r} cannot be written: name a file in a folder that exists")
    if not os.access(folder, os.W_OK):
        raise RiseValueError(f"{path!r} cannot be written: its folder is read-only")


def _check_distinct(paths: Sequence[str]) -> None:
    writers = {_identity(_STANDARD_OUTPUT): "the standard output"}
    for path in paths:
        if (identity := _identity(path)) in writers:
            raise RiseValueError(f"{path} would be overwritten: it is the same file as {writers[identity]}")
        writers[identity] = f"another output, {path}"


def _is_stream(path: str) -> bool:
    """What is written to one follows what came before."""
    return os.path.exists(path) and (descriptor_named(path) is not None or not stat.S_ISREG(os.stat(path).st_mode))


def _identity(file: str | int) -> Hashable:
    """The same for every spelling of a file, even one that does not exist yet."""
    try:
        status = os.stat(file)
    except (OSError, ValueError):
        return os.path.realpath(file) if isinstance(file, str) and "\0" not in file else None
    return status.st_dev, status.st_ino


def _source_of(file: Any) -> Any:
    with contextlib.suppress(ValueError, TypeError):
        return importlib.util.source_from_cache(file)
    return file


@functools.cache
def _watch_opens() -> None:
    """Once, since an audit hook cannot be removed."""

    def note(event: str, args: tuple[Any, ...]) -> None:
        if event == "open" and _watchers and not isinstance(args[0], int):
            with contextlib.suppress(OSError):  # the current folder may be gone
                _watchers[-1].add(os.path.join(os.getcwd(), os.fsdecode(args[0])))

    sys.addaudithook(note)
