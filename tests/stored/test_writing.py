"""Writing over a user's file keeps all but its contents, and keeps those too if the write fails."""

import errno
import fcntl
import multiprocessing
import os
import resource
import signal
import stat
import struct
import sys
from pathlib import Path

import pytest

import rise
from rise.runtime.files import append_whole, write_whole

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
NOBODY = 65534


@pytest.fixture(params=["unnamed", "named"])
def old(request, tmp_path, monkeypatch):
    """A private file, on a file system with unnamed files and on one without."""
    if request.param == "named":
        monkeypatch.setattr(os, "O_TMPFILE", os.O_DIRECTORY)
    monkeypatch.chdir(tmp_path)
    Path("old.cu").write_bytes(b"old")
    Path("old.cu").chmod(0o600)
    return Path("old.cu")


@pytest.fixture(scope="module")
def writers():
    variants = rise.program(lambda x: x + 1).explore(rise.Array(64, rise.f32), limit=2)
    return [variants[0].save, variants[0].export, variants.to_csv]


def status_of(work):
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join()
    return child.exitcode


def limit_files(handler=signal.SIG_IGN):
    signal.signal(signal.SIGXFSZ, handler)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))


def mode_of(path):
    return stat.S_IMODE(os.stat(path).st_mode)


def refuse(*_):
    raise PermissionError(errno.EPERM, "refused")


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o755])
def test_the_mode_stays_and_a_link_is_written_through(old, writers, mode):
    old.chmod(mode)
    Path("link.cu").symlink_to(old)
    for write in writers:
        before = old.read_bytes()
        write("link.cu")
        assert old.read_bytes() != before and mode_of(old) == mode and Path("link.cu").is_symlink()
    assert sorted(os.listdir()) == ["link.cu", "old.cu"]


def test_a_private_file_is_private_throughout(old, monkeypatch):
    modes, opened = [], os.open

    def open_and_look(*args):
        modes.append(mode_of(file := opened(*args)))
        return file

    monkeypatch.setattr(os, "open", open_and_look)
    write_whole(old, b"new")
    assert modes == [0o600, 0o600]


@as_root
def test_the_owner_stays(old):
    os.chown(old, NOBODY, NOBODY - 1)
    write_whole(old, b"new")
    assert (old.stat().st_uid, old.stat().st_gid, old.read_bytes()) == (NOBODY, NOBODY - 1, b"new")


def test_an_access_list_is_kept_and_none_is_gained(old):
    entries = [(1, 6, -1), (2, 4, NOBODY), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    one_more_reader = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    try:
        os.setxattr(".", "system.posix_acl_default", one_more_reader)
    except OSError:
        pytest.skip("this file system has no access lists")
    write_whole(old, b"new")
    assert "system.posix_acl_access" not in os.listxattr(old)
    os.setxattr(old, "system.posix_acl_access", one_more_reader)
    write_whole(old, b"newer")
    assert os.getxattr(old, "system.posix_acl_access") == one_more_reader


def test_a_read_only_file_is_refused(old, tmp_path):
    def write():
        if os.geteuid() == 0:
            os.setuid(NOBODY)
        with pytest.raises(PermissionError, match="old.cu"):
            write_whole(old, b"new")

    old.chmod(0o444)
    tmp_path.chmod(0o777)
    assert status_of(write) == 0 and old.read_bytes() == b"old"


@pytest.mark.parametrize("data", [b"", b"n", b"new and longer"])
def test_a_file_that_cannot_be_replaced_is_written_in_place(old, monkeypatch, data):
    monkeypatch.setattr(os, "replace", refuse)
    write_whole(old, data)
    assert old.read_bytes() == data and os.listdir() == ["old.cu"]


def test_a_full_disk_leaves_the_old_file(old, writers):
    def write():
        limit_files()
        for each in [*writers, lambda path: append_whole(path, bytes(200))]:
            with pytest.raises(OSError, match="old.cu"):
                each(old)
        rise.runtime.files.replace = lambda *_, **__: refuse()
        with pytest.raises(OSError, match="too large"):
            write_whole(old, bytes(200))

    assert status_of(write) == 0 and old.read_bytes() == b"old" and os.listdir() == ["old.cu"]


@pytest.mark.parametrize("moment", ["writing", "renaming"])
def test_what_a_killed_writer_leaves_goes_with_the_next_write(old, moment):
    def write():
        if moment == "writing":
            limit_files(signal.SIG_DFL)
        os.replace = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
        write_whole(old, bytes(200))

    assert status_of(write) < 0 and old.read_bytes() == b"old"
    assert all(mode_of(name) == 0o600 for name in os.listdir())
    write_whole("other", b"")
    assert sorted(os.listdir()) == ["old.cu", "other"]


def test_a_living_writers_file_is_left(old):
    with open(f".rise-{'0' * 16}.partial", "wb") as partial:
        fcntl.flock(partial, fcntl.LOCK_EX)
        write_whole(old, b"new")
        assert os.path.exists(partial.name)


def test_streams_are_written_and_not_replaced(old):
    def write():
        os.dup2(os.open(old, os.O_WRONLY | os.O_APPEND), 1)
        with open(1, "w") as sys.stdout:
            print(" first", end="")
            write_whole("/dev/stdout", b" second")
            print(" third", end="")

    assert status_of(write) == 0 and old.read_bytes() == b"old first second third"
    os.mkfifo("pipe")
    with open(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_whole("pipe", b"piped")
        assert reader.read() == b"piped"


def test_awkward_names(old):
    write_whole("n" * 255, b"long")
    assert Path("n" * 255).read_bytes() == b"long"
    Path("loop").symlink_to("loop")
    for name in ["gone/../old.cu", "new/", "old.cu/", ".", "loop", ""]:
        with pytest.raises(OSError):
            write_whole(name, b"new")
    assert old.read_bytes() == b"old" and len(os.listdir()) == 3
