import multiprocessing
import os

import pytest

from rise.runtime import cache


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("RISE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_builds_once_for_each_key():
    assert cache.cached("kind", ["ab", "c"], lambda: b"first") == b"first"
    assert cache.cached("kind", ["ab", "c"], lambda: b"second") == b"first"
    assert cache.cached("kind", ["a", "bc"], lambda: b"third") == b"third"
    assert cache.load("other", ["ab", "c"]) is None
    cache.store("kind", ["ab", "c"], b"")
    assert cache.load("kind", ["ab", "c"]) == b""


@pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: b"", lambda data: b"X" + data[1:]])
def test_a_damaged_entry_is_rebuilt(damage):
    path = cache.cached_file("kind", ["key"], lambda: b"first")
    path.write_bytes(damage(path.read_bytes()))
    assert cache.cached("kind", ["key"], lambda: b"second") == b"second"
    assert cache.load("kind", ["key"]) == b"second"


def test_entries_are_private_and_others_are_not_trusted(folder):
    path = cache.cached_file("kind", ["key"], lambda: b"first")
    assert [p.stat().st_mode & 0o077 for p in (folder, path.parent, path)] == [0, 0, 0]
    path.parent.chmod(0o777)
    assert cache.cached("kind", ["key"], lambda: b"second") == b"second"


def test_an_unusable_folder_only_loses_caching(folder):
    folder.write_text("a file is in the way")
    assert cache.cached("kind", ["key"], lambda: b"data") == b"data"
    assert cache.cached_file("kind", ["key"], lambda: b"data").read_bytes().startswith(b"data")


def test_eviction_takes_the_least_recently_used_and_nothing_of_the_users(folder, monkeypatch):
    monkeypatch.setattr(cache, "LIMIT_BYTES", 2500)
    for age, key in enumerate("ab"):
        os.utime(cache.cached_file("kind", [key], lambda: bytes(1000)), (age, age))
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
