"""Where the user's files go, and writing one so that a reader, a crash or a full disk never leaves half of it."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import re
import stat
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, TypeAlias

AnyPath: TypeAlias = str | os.PathLike[str]

PARTIAL = re.compile(r"\.rise-[0-9a-f]{16}\.partial")
_DESCRIPTORS = "/proc/self/fd"
_ACCESS_LIST = "system.posix_acl_access"
# A folder that cannot be written, an owner that cannot be given, or a file that is a mount point.
_CANNOT_REPLACE = (errno.EACCES, errno.EPERM, errno.EROFS, errno.EINVAL, errno.EBUSY)


def user_folder(kind: Literal["cache", "data"]) -> Path:
    """The one that RISE_CACHE_DIR or RISE_DATA_DIR names, else the platform's."""
    if chosen := os.environ.get(f"RISE_{kind.upper()}_DIR"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_cache_path("rise") if kind == "cache" else platformdirs.user_data_path("rise")


def write_whole(path: AnyPath, data: bytes, mode: int = 0o666) -> None:
    """Writes a user's file, or raises an `OSError` that names it and leaves it as it was. `mode` is for a new one."""
    with _blaming(path):
        if not os.path.exists(path):
            os.stat(os.path.dirname(path) or ".")  # realpath passes over a missing folder, as in `gone/../x`
            with contextlib.suppress(FileNotFoundError):
                os.stat(path)  # and over a loop of links
            _write_regular(path, data, mode, None)
        elif (descriptor := descriptor_named(path)) is not None:
            if sys.stdout and not sys.stdout.closed:
                sys.stdout.flush()
            _write_all(descriptor, data)
        else:
            with _opened(path, os.O_WRONLY) as old:  # refuses a read-only file, which a rename would not
                if stat.S_ISREG(os.fstat(old).st_mode):
                    _write_regular(path, data, 0o600, old)
                else:
                    _write_all(old, data)


def append_whole(path: AnyPath, data: bytes) -> None:
    """Adds all of `data` to a file that exists, or none of it."""
    with _blaming(path), _opened(path, os.O_WRONLY | os.O_APPEND) as file:
        _lock(file)
        with _length_kept_on_failure(file):
            _write_all(file, data)
            os.fsync(file)


def replace(target: Path, data: bytes, mode: int, like: int | None = None, durable: bool = False) -> None:
    """Renames a finished file over `target`. It has the owner and permissions of the open file `like`, if given."""
    file, partial = _new_file(target.parent, mode)
    try:
        _write_all(file, data)
        if like is not None:
            _copy_access(like, file)
        if durable:
            os.fsync(file)
        if not os.path.lexists(partial):
            # Python follows the link only if it is given a descriptor too.
            os.link(f"{_DESCRIPTORS}/{file}", partial, src_dir_fd=file)
        os.replace(partial, target)
    except BaseException:
        with contextlib.suppress(OSError):
            partial.unlink()
        raise
    finally:
        os.close(file)


def remove_abandoned(folder: Path) -> None:
    """Removes what killed writers left there. A writer that lives holds a lock on its file."""
    with contextlib.suppress(OSError):
        for name in filter(PARTIAL.fullmatch, os.listdir(folder)):
            with contextlib.suppress(OSError), _opened(folder / name, os.O_RDWR | os.O_NOFOLLOW) as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                os.unlink(folder / name)


def descriptor_named(path: AnyPath) -> int | None:
    """1 for /dev/stdout, and so on. Such a name means the open stream, even if that leads to a file."""
    while os.path.islink(path) and os.path.exists(path):
        folder, name = os.path.split(path)
        if os.path.realpath(folder) == os.path.realpath(_DESCRIPTORS):
            return int(name)
        path = os.path.join(folder, os.readlink(path))
    return None


def _write_regular(path: AnyPath, data: bytes, mode: int, old: int | None) -> None:
    target = Path(os.path.realpath(path))
    remove_abandoned(target.parent)
    try:
        replace(target, data, mode, like=old, durable=True)
    except OSError as error:
        if old is None or error.errno not in _CANNOT_REPLACE:
            raise
        _overwrite(old, data)


def _overwrite(file: int, data: bytes) -> None:
    """The part past the old end goes first, so that a full disk is met before any old byte changes."""
    length = os.lseek(file, 0, os.SEEK_END)
    with _length_kept_on_failure(file):
        _write_all(file, data[length:])
        os.fsync(file)
    os.lseek(file, 0, os.SEEK_SET)
    _write_all(file, data[:length])
    os.ftruncate(file, len(data))


def _new_file(folder: Path, mode: int) -> tuple[int, Path]:
    """Locked, and with a name for it. Where the file system allows, it has no name yet, and so dies with its writer."""
    while True:
        partial = folder / f".rise-{os.urandom(8).hex()}.partial"
        if os.path.isdir(_DESCRIPTORS):
            with contextlib.suppress(OSError):
                return _lock(os.open(folder, os.O_WRONLY | os.O_TMPFILE, mode)), partial
        file = _lock(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode))
        if partial.exists():
            return file, partial
        os.close(file)  # it was taken for abandoned before it was locked


def _copy_access(old: int, new: int) -> None:
    """The mode comes last, as it may open the file to the group and to those on its access list."""
    before, now = os.fstat(old), os.fstat(new)
    if (before.st_uid, before.st_gid) != (now.st_uid, now.st_gid):
        os.fchown(new, before.st_uid, before.st_gid)
    with contextlib.suppress(OSError):
        os.removexattr(new, _ACCESS_LIST)  # the folder's default
    names = []
    with contextlib.suppress(OSError):
        names = os.listxattr(old)
    for name in names:
        if name == _ACCESS_LIST or name.startswith("user."):
            os.setxattr(new, name, os.getxattr(old, name))
    os.fchmod(new, stat.S_IMODE(before.st_mode))


def _lock(file: int) -> int:
    with contextlib.suppress(OSError):  # some network file systems have no locks
        fcntl.flock(file, fcntl.LOCK_EX)
    return file


def _write_all(file: int, data: bytes) -> None:
    with open(file, "wb", closefd=False) as stream:
        stream.write(data)


@contextlib.contextmanager
def _opened(path: AnyPath, flags: int) -> Iterator[int]:
    file = os.open(path, flags)
    try:
        yield file
    finally:
        os.close(file)


@contextlib.contextmanager
def _length_kept_on_failure(file: int) -> Iterator[None]:
    length = os.fstat(file).st_size
    try:
        yield
    except OSError:
        os.ftruncate(file, length)
        raise


@contextlib.contextmanager
def _blaming(path: AnyPath) -> Iterator[None]:
    name = os.fspath(path)
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, name) from None
