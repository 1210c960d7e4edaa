"""The interface of programs and kernels: arguments, caches, and files."""

import dataclasses
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from checking import assert_same, whole

import rise
from rise.runtime import emulator
from rise.runtime.device import device_kind

ROOT = Path(__file__).parents[2]


@rise.program
def affine(x, scale, shift=1, *, power=1):
    return x**power * scale + shift


def test_arguments_by_position_and_by_name():
    x = whole(5, np.float32)
    assert_same(affine(x, 2), x * 2 + 1)
    assert_same(affine(x, shift=3, scale=2.5), x * 2.5 + 3)
    assert_same(affine(x, 2, power=2), x * x * 2 + 1)
    assert_same(affine.evaluate(x, scale=2, power=2), x * x * 2 + 1)
    assert_same(affine.compile(x, 2.0, power=2)(x, scale=3.0), x * x * 3 + 1)


def test_numbers_are_run_time_values_and_keywords_are_constants():
    @rise.program
    def scaled(x, factor, *, offset):
        return x * factor + offset

    x = whole(5, np.int32)
    assert scaled.compile(x, 2, offset=1).source == scaled.compile(x, 3, offset=1).source
    assert_same(scaled(x, 2, offset=1), x * 2 + 1)
    assert_same(scaled(x, 3, offset=1.0), x * 3 + 1.0)


def test_programs_call_programs_and_may_be_methods():
    class Layer:
        def __init__(self, weights):
            self.weights = weights

        @rise.program
        def forward(self, x):
            return affine(x @ self.weights, 2)

    x, layer = whole((8, 64)), Layer(whole((64, 64)))
    assert_same(layer.forward(x), x @ layer.weights * 2 + 1)
    layer.weights[0] += 1
    assert_same(layer.forward(x), x @ layer.weights * 2 + 1)


def test_a_kernel_refuses_other_arguments():
    kernel = affine.compile(whole(5), 2)
    with pytest.raises(rise.RiseError, match="5"):
        kernel(whole(6), 2)
    with pytest.raises(TypeError, match=r"takes \(x, scale\)"):
        kernel(whole(5))


def test_a_size_that_breaks_a_condition_is_refused_by_name():
    kernel = rise.program(lambda x: x.split(4).sum(1)).compile(rise.Array(rise.Size("length"), rise.i32))
    assert_same(kernel(np.ones(12, np.int32)), np.full(3, 4))
    with pytest.raises(ValueError, match="length"):
        kernel(np.ones(13, np.int32))


@pytest.mark.parametrize("target", ["sm_75", "hopper", 90])
def test_an_unknown_target_is_refused(target):
    with pytest.raises(ValueError, match="sm_80 or later"):
        affine.compile(whole(5), 2, target=target)


def test_a_saved_kernel_is_whole(tmp_path):
    weights, x = whole((64, 72)), whole((9, 64))
    program = rise.program(lambda x: x @ weights)
    kernel = program.compile(x)
    kernel.save(tmp_path / "layer.rise")
    loaded = rise.load(tmp_path / "layer.rise")
    assert (loaded.source, loaded.term, loaded.derivation) == (kernel.source, kernel.term, kernel.derivation)
    assert_same(loaded(x), x @ weights)
    assert_same(rise.evaluate(loaded.term, x), x @ weights)
    assert program.compile(x, strategy=loaded.derivation).source == kernel.source
    (tmp_path / "cut.rise").write_bytes((tmp_path / "layer.rise").read_bytes()[:-30])
    with pytest.raises(ValueError, match="not a kernel"):
        rise.load(tmp_path / "cut.rise")


def test_a_kernel_of_format_1_still_loads():
    kernel, x = rise.load(Path(__file__).with_name("format_1.rise")), whole((5, 64))
    expected = (x @ (np.arange(64 * 72).reshape(64, 72) % 5).astype(np.float16) + 3).clip(0)
    assert_same(kernel(x, 3), expected)
    assert_same(rise.evaluate(kernel.term, x, 3), expected)
    assert "mma_sync_f16" in str(kernel.derivation)


def test_calls_from_a_pool_of_threads():
    program = rise.program(lambda x: (x * x).sum())
    inputs = [whole(100 + n % 4, np.int32, seed=n) for n in range(16)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(program, inputs)) == [(x * x).sum() for x in inputs]


SCRIPT = """
import sys, numpy as np, rise
print(rise.program(lambda x: (x * 3).sum())(np.arange(10)), "egglog" in sys.modules)
"""


def test_processes_share_the_cache_and_rebuild_what_is_cut_short(tmp_path):
    def outputs(count):
        environment = os.environ | {"RISE_CACHE_DIR": str(tmp_path)}
        command = [sys.executable, "-c", SCRIPT]
        started = [subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) for _ in range(count)]
        return [process.communicate()[0].split() for process in started]

    assert [total for total, _ in outputs(8)] == ["135"] * 8
    assert outputs(1) == [["135", "False"]]
    for entry in tmp_path.glob("*/*"):
        entry.write_bytes(entry.read_bytes()[:-9])
    assert outputs(1) == [["135", "True"]]


FORKING = """
import multiprocessing, rise
def launches(length):
    return len(rise.program(lambda x: x + 1).compile(rise.Array(length, rise.f32), target="sm_90").launches)
print(launches(1), *multiprocessing.get_context("fork").Pool(1).map(launches, [2, 3]))
"""


def test_a_forked_child_can_search(tmp_path):
    environment = os.environ | {"RISE_CACHE_DIR": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", FORKING], env=environment, capture_output=True, text=True, timeout=120)
    assert done.stdout.split() == ["1", "1", "1"], done.stderr


def test_the_demo(tmp_path):
    done = subprocess.run([sys.executable, ROOT / "examples/matmul.py"], cwd=tmp_path, capture_output=True, text=True)
    assert "The result matches NumPy." in done.stdout, done.stderr
    assert ("in the emulator" in done.stdout) == (device_kind() == "emulator")
    assert "mma" in (tmp_path / "build/matmul.cu").read_text()


@pytest.mark.parametrize(
    ("target", "original", "broken"),
    [
        ("sm_80", "    __syncthreads();", ""),
        ("sm_80", "cp_async_wait<2>();", ""),
        ("sm_80", " < 200", " < 201"),
        ("sm_90", "barrier_wait(barriers + 8 * stage, phase);", ""),
        ("sm_90", "async_proxy_fence();\n", "\n"),
    ],
)
def test_the_emulator_catches_faults_in_emitted_code(target, original, broken):
    a, b = whole((200, 512)), whole((512, 128))
    plan = rise.program(lambda a, b: a @ b).compile(a, b, target=target).plan
    assert original in plan.source
    with pytest.raises(rise.DeviceError):
        emulator.run(dataclasses.replace(plan, source=plan.source.replace(original, broken)), [a, b], {})


@pytest.mark.parametrize("shape", [(256, 256), (131, 1031)], ids=["one launch", "several"])
def test_repeated_calls_each_see_the_one_before(shape):
    """On a GPU, such calls start before the last has ended, and several launches become a graph."""
    step = rise.program(lambda x, order: x @ order)
    x, order = whole(shape), np.roll(np.eye(shape[1], dtype=np.float16), 1, axis=1)
    buffers, order = [rise.to_device(x), rise.to_device(x)], rise.to_device(order)
    calls = 60 if device_kind() == "cuda" else 2
    for call in range(calls):
        step(buffers[call % 2], order, out=buffers[1 - call % 2])
    assert_same(buffers[0], np.roll(x, calls, axis=1))
