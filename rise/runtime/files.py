"""Writing a file so that a reader, or a crash, never meets half of it."""

from __future__ import annotations

import os
from pathlib import Path

PARTIAL = ".partial"


def write_whole(path: str | os.PathLike[str], data: bytes, mode: int = 0o666) -> None:
    """Replaces the file, or raises an `OSError` that names it and leaves it as it was."""
    if os.path.exists(path) and not os.path.isfile(path):
        Path(path).write_bytes(data)  # a rename would put a file in the place of a device or a pipe
        return
    target = Path(os.path.realpath(path))
    partial = target.with_name(f"{target.name}.{os.urandom(6).hex()}{PARTIAL}")
    try:
        with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(data)
        partial.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        if os.path.lexists(partial):
            partial.unlink(missing_ok=True)
