"""The disk cache. Whatever goes wrong with it costs a rebuild, never a wrong result or an error.

An entry is one file, `<folder>/<kind>/<digest of the key>`: the data, then its checksum. It appears by an atomic
rename, so processes need no lock; those that miss at the same moment each build it.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import stat
import tempfile
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import TypeAlias, TypeVar

from rise.runtime.files import PARTIAL, remove_abandoned, replace, user_folder

KeyParts: TypeAlias = Iterable[str | bytes]
Opened = TypeVar("Opened")

LIMIT_BYTES = 1 << 30
_CHECKSUM_BYTES = 32
_OUR_FILE = re.compile(rf"[0-9a-f]{{64}}(\.\w+\.partial)?|{PARTIAL.pattern}")
# The search, the cuts between kernels and the folding of constants are theirs.
_LIBRARIES = ("egglog", "networkx", "numpy", "ml_dtypes")
_unchecked_bytes: dict[Path, int] = {}


def folder() -> Path:
    return user_folder("cache")


def cached(kind: str, key_parts: KeyParts, build: Callable[[], bytes]) -> bytes:
    """The data kept under this key, built and kept first if need be. The key must cover all that affects the data."""
    path = _entry(kind, key_parts)
    data = _read(path)
    if data is None:
        _write(path, data := build())
    return data


def opened(kind: str, key_parts: KeyParts, build: Callable[[], bytes], open_file: Callable[[Path], Opened]) -> Opened:
    """As `cached`, for a shared object, which is loaded from a file. Loaders ignore the checksum at its end."""
    path = _entry(kind, key_parts)
    data, is_kept = _read(path), True
    if data is None:
        is_kept = _write(path, data := build())
    if is_kept:
        with contextlib.suppress(OSError):  # another process may have removed it since
            return open_file(path)
    with tempfile.TemporaryDirectory(prefix="rise-") as spare:
        Path(spare, path.name).write_bytes(data)
        return open_file(Path(spare, path.name))


def load(kind: str, key_parts: KeyParts) -> bytes | None:
    """The data kept under this key, if there is any and it is whole."""
    return _read(_entry(kind, key_parts))


def store(kind: str, key_parts: KeyParts, data: bytes) -> None:
    """Keeps `data` under this key, in place of what was there."""
    _write(_entry(kind, key_parts), data)


def entries() -> dict[Path, os.stat_result]:
    """With those that a killed process left half written. The folder may be the user's own, and hold other files."""
    found = {}
    for kind in _inside(folder()):
        for path in _inside(kind):
            if _OUR_FILE.fullmatch(path.name):
                with contextlib.suppress(OSError):
                    found[path] = path.stat()
    return found


def check() -> None:
    """Raises the `OSError` that would keep an entry from being stored."""
    path = _entry("plans", [os.urandom(16)])
    _write_or_raise(path, b"")
    path.unlink(missing_ok=True)


@cache
def compiler_fingerprint() -> str:
    """A digest of rise's own files and its libraries' versions, for the keys of whatever rise derives."""
    from importlib.metadata import version

    package = Path(__file__).parent.parent
    parts: list[str | bytes] = [*map(version, _LIBRARIES)]
    for parent, folders, names in os.walk(package):
        folders[:] = sorted(name for name in folders if name != "__pycache__")
        for path in (Path(parent, name) for name in sorted(names) if not name.startswith(".")):
            parts += [path.relative_to(package).as_posix(), path.read_bytes()]
    return digest(parts).hex()


def digest(parts: KeyParts) -> bytes:
    state = hashlib.sha256()
    for part in parts:
        data = part.encode(errors="surrogatepass") if isinstance(part, str) else part
        state.update(len(data).to_bytes(8, "little"))
        state.update(data)
    return state.digest()


def _entry(kind: str, key_parts: KeyParts) -> Path:
    return folder() / kind / digest(key_parts).hex()


def _is_private(status: os.stat_result) -> bool:
    """Entries hold code, so trust only what no other user could have written."""
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _read(path: Path) -> bytes | None:
    try:
        with path.open("rb") as file:
            if not (_is_private(os.fstat(file.fileno())) and _is_private(path.parent.stat())):
                return None
            content = file.read()
    except OSError:
        return None
    data, checksum = content[:-_CHECKSUM_BYTES], content[-_CHECKSUM_BYTES:]
    if checksum != digest([path.name, data]):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # eviction takes the least recently used
    return data


def _write(path: Path, data: bytes) -> bool:
    try:
        _write_or_raise(path, data)
    except OSError:
        return False
    # Looking through the folder takes long when it is full, so it waits until this process has added a little more.
    root = path.parent.parent
    _unchecked_bytes[root] = _unchecked_bytes.get(root, LIMIT_BYTES) + len(data)
    if _unchecked_bytes[root] > LIMIT_BYTES // 64:
        _unchecked_bytes[root] = 0
        _evict(keep=path)
    return True


def _write_or_raise(path: Path, data: bytes) -> None:
    for parent in (path.parent.parent, path.parent):
        parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not _is_private(path.parent.stat()):
        raise PermissionError(f"other users can write to {path.parent}")
    replace(path, data + digest([path.name, data]), 0o600)


def _inside(parent: Path) -> list[Path]:
    try:
        return list(parent.iterdir())
    except OSError:
        return []


def _evict(keep: Path) -> None:
    """Removes what killed writers left, and the oldest entries beyond the limit."""
    found = entries()
    for parent in {path.parent for path in found if PARTIAL.fullmatch(path.name)}:
        remove_abandoned(parent)
    excess = sum(status.st_size for status in found.values()) - LIMIT_BYTES
    for path in sorted(found, key=lambda path: found[path].st_mtime_ns):
        if excess > 0 and path != keep:
            excess -= found[path].st_size
            with contextlib.suppress(OSError):
                path.unlink()
