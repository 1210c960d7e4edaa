"""Forks, threads and Ctrl-C meet the compiler. Each gives the right result, or ends cleanly so that the next does."""

import gc
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

import rise
from rise.runtime.emulator import backend, build
from rise.strategies.search import engine

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


@pytest.fixture(autouse=True)
def cold_emulator(tmp_path, monkeypatch):
    """A forked child cannot use its parent's GPU."""
    monkeypatch.setenv("RISE_DEVICE", "emulator")
    build.machine()
    monkeypatch.setenv("RISE_CACHE_DIR", str(tmp_path / "cache"))


def is_right(factor):
    """Each factor needs a search and a compile of its own."""
    x = np.arange(100)
    return rise.program(lambda x: (x * factor).sum())(x) == factor * 4950


def test_threads_compile_at_once_while_the_cache_is_removed(tmp_path):
    with ThreadPoolExecutor(6) as pool:
        results = [pool.submit(is_right, 1000 + number % 3) for number in range(6)]
        while not all(result.done() for result in results):
            shutil.rmtree(tmp_path / "cache", ignore_errors=True)
            threading.Event().wait(0.001)
    assert [result.result() for result in results] == [True] * 6


def test_a_spawned_process(monkeypatch):
    monkeypatch.undo()  # the shared cache spares it building the emulator
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(is_right, 2000).result()


@pytest.mark.parametrize(("lock", "factor"), [(build._FIRST_USE, 3000), (backend._MACHINE_LOCK, 3001)])
def test_a_fork_while_another_thread_is_in_the_emulator(lock, factor):
    lock.acquire()
    threading.Timer(0.1, lock.release).start()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(is_right, [factor]).get(120)


@pytest.mark.parametrize(("is_forked", "factor"), [(False, 4000), (True, 4001)])
def test_ctrl_c_during_a_search(monkeypatch, is_forked, factor):
    def interrupt(frame, event, _):
        if event == "return" and frame.f_code.co_filename == engine.__file__ and frame.f_code.co_name == "run":
            raise KeyboardInterrupt

    monkeypatch.setattr(engine, "_worker_is_lost", is_forked)
    with pytest.raises(KeyboardInterrupt):
        sys.setprofile(interrupt)
        try:
            is_right(factor)
        finally:
            sys.setprofile(None)
    assert is_right(factor)


def test_the_death_of_egglogs_process_is_an_error(monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(rise.ToolchainError, match="with status 1"):
        patch.setattr(engine, "_worker_is_lost", True)
        patch.setattr(sys, "executable", shutil.which("false"))
        is_right(5000)
    assert is_right(5000)


def test_ctrl_c_during_a_compile_leaves_nothing_behind(tmp_path, monkeypatch):
    script, alive, folder = tmp_path / "g++", tmp_path / "alive", tmp_path / "temporary"
    # Like g++, it has a child and a temporary file. The pipe stays open for as long as either lives.
    script.write_text(f"#!/bin/sh\nexec 3>{alive}\nmktemp\nsleep 600 &\nsleep 0.2\nkill -INT {os.getpid()}\nwait\n")
    script.chmod(0o700)
    folder.mkdir()
    os.mkfifo(alive)
    with subprocess.Popen(["timeout", "60", "cat", alive]) as reader, monkeypatch.context() as patch:
        patch.setattr(build, "compiler", lambda: (str(script), (12,)))
        patch.setattr(tempfile, "tempdir", str(folder))
        patch.setenv("TMPDIR", str(folder))
        previous = signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            with pytest.raises(KeyboardInterrupt):
                is_right(6000)
        finally:
            signal.signal(signal.SIGINT, previous)
    assert reader.returncode == 0 and not list(folder.iterdir())
    assert is_right(6000)


def test_a_cache_that_cannot_be_written(tmp_path):
    (tmp_path / "cache").write_text("a file is in the way")
    assert is_right(7000)


def test_freeing_a_term_runs_no_python_code_in_which_ctrl_c_could_be_lost():
    terms, calls = [rise.parse("fun(x: f32) => x * f32(12345.5) + x")], []
    gc.collect()
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_name))
    terms.clear()
    sys.setprofile(None)
    assert not calls
