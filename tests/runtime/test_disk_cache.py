import importlib.metadata
import multiprocessing
import os
import resource
import signal
from pathlib import Path

import pytest

from rise.runtime import cache
from rise.runtime.gpu import nvcc


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("RISE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def entry(key, data):
    return cache.opened("kind", [key], lambda: data, Path)


def test_builds_once_for_each_key():
    assert cache.cached("kind", ["ab", "c"], lambda: b"first") == b"first"
    assert cache.cached("kind", ["ab", "c"], lambda: b"second") == b"first"
    assert cache.cached("kind", ["a", "bc"], lambda: b"third") == b"third"
    assert cache.load("other", ["ab", "c"]) is None
    cache.store("kind", ["ab", "c"], b"")
    assert cache.load("kind", ["ab", "c"]) == b""


@pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: b"", lambda data: b"X" + data[1:]])
def test_a_damaged_entry_is_rebuilt(damage):
    path = entry("key", b"first")
    path.write_bytes(damage(path.read_bytes()))
    assert cache.cached("kind", ["key"], lambda: b"second") == b"second"
    assert cache.load("kind", ["key"]) == b"second"


def test_entries_are_private_and_others_are_not_trusted(folder):
    path = entry("key", b"first")
    assert [p.stat().st_mode & 0o077 for p in (folder, path.parent, path)] == [0, 0, 0]
    path.parent.chmod(0o777)
    assert cache.cached("kind", ["key"], lambda: b"second") == b"second"


def test_an_unusable_folder_only_loses_caching(folder):
    folder.write_text("a file is in the way")
    assert cache.cached("kind", ["key"], lambda: b"data") == b"data"
    assert cache.opened("kind", ["key"], lambda: b"data", Path.read_bytes) == b"data"
    with pytest.raises(OSError):
        cache.check()


def test_eviction_takes_the_least_recently_used_and_nothing_of_the_users(folder, monkeypatch):
    monkeypatch.setattr(cache, "LIMIT_BYTES", 2500)
    for age, key in enumerate("ab"):
        os.utime(entry(key, bytes(1000)), (age, age))
    (folder / "kind" / "notes.txt").write_bytes(bytes(5000))
    cache.load("kind", ["a"])
    cache.store("kind", ["c"], bytes(1000))
    assert [cache.load("kind", [key]) is not None for key in "abc"] == [True, False, True]
    assert (folder / "kind" / "notes.txt").exists()


def fill(_):
    return all(cache.cached("kind", [str(i)], lambda i=i: bytes([i]) * 99_999) == bytes([i]) * 99_999 for i in range(9))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_eight_processes_on_a_cold_cache(folder):
    with multiprocessing.get_context("fork").Pool(8) as pool:
        assert all(pool.map(fill, range(8), chunksize=1))
    assert len(list((folder / "kind").iterdir())) == 9


def test_a_file_that_is_removed_as_it_is_opened(folder):
    def read_after_a_clearing(path):
        for each in cache.entries():
            each.unlink()
        return path.read_bytes()

    entry("key", b"first")
    assert cache.opened("kind", ["key"], lambda: b"second", read_after_a_clearing) == b"first"


def write_past_a_limit(handler):
    """The kernel cuts the write short, and then signals or refuses."""
    signal.signal(signal.SIGXFSZ, handler)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
    assert cache.cached("kind", ["key"], lambda: bytes(5000)) == bytes(5000)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(("handler", "status"), [(signal.SIG_DFL, -signal.SIGXFSZ), (signal.SIG_IGN, 0)])
def test_a_writer_that_is_killed_or_runs_out_of_room(handler, status, monkeypatch):
    monkeypatch.setattr(os, "O_TMPFILE", os.O_DIRECTORY)  # as on a file system where files must have names
    writer = multiprocessing.get_context("fork").Process(target=write_past_a_limit, args=[handler])
    writer.start()
    writer.join()
    assert (writer.exitcode, len(cache.entries())) == (status, 1 if status else 0)
    assert cache.cached("kind", ["key"], lambda: b"whole") == cache.load("kind", ["key"]) == b"whole"
    assert len(cache.entries()) == 1


def test_plans_are_keyed_by_the_version_of_egglog(monkeypatch):
    before, version = cache.compiler_fingerprint.__wrapped__(), importlib.metadata.version
    monkeypatch.setattr(importlib.metadata, "version", lambda name: version(name) + "1" * (name == "egglog"))
    assert cache.compiler_fingerprint.__wrapped__() != before


def test_cubins_are_keyed_by_the_nvcc_behind_a_script_and_by_its_flags(tmp_path, monkeypatch):
    (tmp_path / "nvcc").write_text("#!/bin/sh\necho $RELEASE\n")
    (tmp_path / "nvcc").chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(nvcc, "version_of", nvcc.version_of.__wrapped__)
    builds = iter([b"0", b"1", b"2", b"3"])
    monkeypatch.setattr(nvcc, "_compile", lambda *_: next(builds))
    for release, flags, expected in [("12", "", b"0"), ("13", "", b"1"), ("13", "-G", b"2"), ("12", "", b"0")]:
        monkeypatch.setenv("RELEASE", release)
        monkeypatch.setenv("NVCC_APPEND_FLAGS", flags)
        assert nvcc.cubin_of("text", "sm_80") == expected
