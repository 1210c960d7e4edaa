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
from typing import TypeAlias

KeyParts: TypeAlias = Iterable[str | bytes]

LIMIT_BYTES = 1 << 30
_CHECKSUM_BYTES = 32
_OUR_FILE = re.compile(r"[0-9a-f]{64}(\.\w+\.partial)?")
_unchecked_bytes: dict[Path, int] = {}


def folder() -> Path:
    if chosen := os.environ.get("RISE_CACHE_DIR"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_cache_path("rise")


def cached(kind: str, key_parts: KeyParts, build: Callable[[], bytes]) -> bytes:
    """The data kept under this key, built and kept first if need be. The key must cover all that affects the data."""
    path = _entry(kind, key_parts)
    data = _read(path)
    if data is None:
        _write(path, data := build())
    return data


def cached_file(kind: str, key_parts: KeyParts, build: Callable[[], bytes]) -> Path:
    """As `cached`, for a shared object: a verified file to load at once. Loaders ignore the checksum at its end."""
    path = _entry(kind, key_parts)
    if _read(path) is not None or _write(path, data := build()):
        return path
    spare = Path(_spare_folder().name, kind, path.name)
    _write_or_raise(spare, data)
    return spare


def load(kind: str, key_parts: KeyParts) -> bytes | None:
    """The data kept under this key, if there is any and it is whole."""
    return _read(_entry(kind, key_parts))


def store(kind: str, key_parts: KeyParts, data: bytes) -> None:
    """Keeps `data` under this key, in place of what was there."""
    _write(_entry(kind, key_parts), data)


@cache
def compiler_fingerprint() -> str:
    """A digest of rise's own files, for the keys of whatever rise derives."""
    package = Path(__file__).parent.parent
    parts: list[str | bytes] = []
    for parent, folders, names in os.walk(package):
        folders[:] = sorted(name for name in folders if name != "__pycache__")
        for path in (Path(parent, name) for name in sorted(names) if not name.startswith(".")):
            parts += [path.relative_to(package).as_posix(), path.read_bytes()]
    return _digest(parts).hex()


def _digest(parts: KeyParts) -> bytes:
    digest = hashlib.sha256()
    for part in parts:
        data = part.encode(errors="surrogatepass") if isinstance(part, str) else part
        digest.update(len(data).to_bytes(8, "little"))
        digest.update(data)
    return digest.digest()


def _entry(kind: str, key_parts: KeyParts) -> Path:
    return folder() / kind / _digest(key_parts).hex()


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
    if checksum != _digest([path.name, data]):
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
    descriptor, partial = tempfile.mkstemp(".partial", path.name + ".", path.parent)
    try:
        with open(descriptor, "wb") as file:
            file.write(data + _digest([path.name, data]))
        os.replace(partial, path)
    except BaseException:
        Path(partial).unlink(missing_ok=True)
        raise


def _evict(keep: Path) -> None:
    """Removes the oldest entries beyond the limit. The folder may be the user's own, so other files are left alone."""
    entries = []
    for path in keep.parent.parent.glob("*/*"):
        if _OUR_FILE.fullmatch(path.name):
            with contextlib.suppress(OSError):
                status = path.stat()
                entries.append((status.st_mtime_ns, status.st_size, path))
    excess = sum(size for _, size, _ in entries) - LIMIT_BYTES
    for _, size, path in sorted(entries) if excess > 0 else ():
        if excess > 0 and path != keep:
            excess -= size
            with contextlib.suppress(OSError):
                path.unlink()


@cache
def _spare_folder() -> tempfile.TemporaryDirectory[str]:
    """Where this process keeps files that the cache cannot take."""
    return tempfile.TemporaryDirectory(prefix="rise-", ignore_cleanup_errors=True)
