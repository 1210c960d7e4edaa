"""Exported launchers give what the interpreter gives, refuse what a call refuses, and link from C."""

import ctypes
import math
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from exported import BAD_ARGUMENT, BAD_INDEX, BAD_SIZE, CUDA_ERROR, NO_MEMORY, OK, ON_GPU, Exported, build, compiled
from numpy.testing import assert_array_equal, assert_equal

import rise
from rise.backend.plan import Clear, Repeat, Transfer
from rise.runtime.device import has_driver
from rise.runtime.execute import all_steps

pytestmark = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
N = rise.Size("n")


def whole(*shape, dtype=np.float32):
    return np.random.default_rng(0).integers(-3, 4, shape).astype(dtype)


def test_a_product_with_tensor_maps_captured_weights_and_a_half_by_value(tmp_path):
    weights = whole(128, 128, dtype=np.float16).T[::-1]
    program = rise.program(lambda a, scale: (a @ weights) * scale)
    kernel = program.compile(rise.Array((N, 128), rise.f16), np.float16(2))
    product = Exported(kernel, tmp_path / "product.cu")
    for rows in (0, 200):
        status, result = product(a := whole(rows, 128, dtype=np.float16), np.float16(0.5))
        assert (status, product.error) == (OK, "")
        assert_array_equal(result, a @ weights / 2)
    assert ON_GPU or ({"find", "encode", "allow_shared"} < set(product.fake.calls) and product.fake.early == [True])


def loops(x, indices, times, level):
    def step(state):
        return state[0] + np.roll(state[0], 1) % 3, state[1] + 1

    history = rise.accumulate(lambda y, i: np.roll(y, 1) + rise.f32(i), indices, x)
    return (
        rise.iterate(step, (x, level), times),
        rise.iterate(step, (x, level), 50, until=lambda state: state[0].sum() > 4000),
        history,
        x.cumsum(),
        x[indices],
    )


def test_every_kind_of_step_and_a_failure_at_each(tmp_path):
    program, indices = rise.program(loops), np.array([3, -1, 7])
    kernel = program.compile(rise.Array(N, rise.f32), indices, 0, np.float32(0))
    steps = list(all_steps(kernel.plan.steps))
    assert {Clear, Repeat, Transfer} < set(map(type, steps))
    assert any(isinstance(step, Transfer) and step.offset != 0 for step in steps)
    exported = Exported(kernel, tmp_path / "loops.cu")
    for length, times in [(1000, 0), (777, 3), (4100, -1)]:
        args = whole(length), indices, times, np.float32(1.5)
        assert_equal(exported(*args), (OK, program.evaluate(*args)))
    args = whole(5000) + 9, indices, 1, np.float32(1.5)
    assert exported(whole(7), *args[1:])[0] == BAD_INDEX and "out of range" in exported.error
    if exported.fake:
        assert exported(*args)[0] == OK and any(exported.fake.early)
        calls = [call for call in exported.fake.calls if call != "free"]
        for exported.fake.failing in {len(calls) - 1 - calls[::-1].index(call) for call in calls}:
            failure = NO_MEMORY if calls[exported.fake.failing] == "allocate" else CUDA_ERROR
            assert exported(*args)[0] == failure and exported.error.endswith(": as the test asked")
            assert set(exported.fake.calls[exported.fake.failing + 1 :]) <= {"free"}
        exported.fake.failing, exported.fake.failure = calls.index("launch"), 35  # cudaErrorInsufficientDriver
        assert exported(*args)[0] == CUDA_ERROR and "supports CUDA 11.8, and this code needs 1" in exported.error


def awkward(int, größe, stream, call):
    return rise.split(int, 2).sum(axis=1, dtype=np.int8) + (call[1] * 2 - 1), größe[::2] + stream['"\\\n#error ??/']


def test_checks_of_arguments_any_names_and_a_caller_in_c(tmp_path):
    record = np.ones(3, [("a*/b", np.float16), ('"\\\n#error ??/', np.int8)])
    args = whole(8, dtype=np.int8), whole(6, 3)[::-1].T.T, record, (0.5, 64)
    kernel = rise.program(awkward).compile(rise.Array(rise.Size('*/ "%s\\'), rise.i8), *args[1:])
    names = Exported(kernel, tmp_path / "names.cu")
    assert_equal(names(*args), (OK, rise.program(awkward).evaluate(*args)))
    assert names(whole(7, dtype=np.int8), *args[1:])[0] == BAD_SIZE and '[*/ "%s\\]i8' in names.error
    assert names(*args[:3], (0.5, 65))[0] == BAD_ARGUMENT and "out of bounds for i8" in names.error
    for position, value, status, reason in [
        (0, lambda values: -2, BAD_SIZE, "must be from 0"),
        (1, lambda values: 0, BAD_ARGUMENT, "int_ is null"),
        (1, lambda values: values[1].value + 1, BAD_ARGUMENT, "int_ is not aligned"),
        (-2, lambda values: values[-1].value + 32, BAD_ARGUMENT, "out overlaps out1"),
        (-2, lambda values: values[1].value, BAD_ARGUMENT, "out overlaps int_"),
    ]:

        def tamper(values, position=position, value=value):
            values[position] = ctypes.c_int64(value(values))

        assert names(*args, tamper=tamper)[0] == status and reason in names.error

    halves = rise.program(lambda x: x.split(2).sum(axis=1)).compile(rise.Array(N, rise.f32))
    objects = names.object, compiled(halves, tmp_path / "halves.cu")
    kernel.export(tmp_path / "names.h")
    halves.export(tmp_path / "halves.h")
    main = Path(__file__).with_name("main.c")
    build("nvcc", "-Xcompiler=-std=c99,-Wall", "-I.", "-c", main, folder=tmp_path)
    build("nvcc", "main.o", *objects, "-o", "main", folder=tmp_path)
    refusal, outcome = subprocess.run([tmp_path / "main"], capture_output=True, text=True).stdout.splitlines()
    assert refusal.startswith("split: ")
    assert outcome == "3 7 11" if has_driver() else outcome.startswith("compute_out: CUDA driver")


def test_a_failed_export_leaves_what_was_there(tmp_path):
    kernel = rise.program(lambda x: x + 1).compile(rise.Array(4, rise.f32))
    with pytest.raises(rise.RiseError, match=r"a \.cu file"):
        kernel.export(tmp_path / "kernel.txt")
    with pytest.raises(FileNotFoundError, match="missing/kernel.cu'"):
        kernel.export(tmp_path / "missing/kernel.cu")
    assert not list(tmp_path.iterdir())


def python_arithmetic(x, a, b, r, flag):
    whole = a**3 % 1000, a // b, -a % b, (a << 70) >> 68, ~a & 255 | 1 ^ b, round(a, -1), round(r), (a > r) + flag
    real = a**3, a / b, 10**-b, r // 0.3, r % -0.3, r**b, round(r, 2), abs(r) * r - 1, math.floor(r), a / x.shape[0]
    return rise.stack([x.astype("i8") * n for n in whole]), rise.stack([x * n for n in real])


def test_the_launcher_does_pythons_arithmetic(tmp_path):
    kernel = rise.program(python_arithmetic).compile(rise.Array(rise.Size("n"), rise.f64), 5, 2, 0.5, True)
    exported, x = Exported(kernel, tmp_path / "numbers.cu"), np.ones(3)
    for numbers in (3_000_005, 3, 2.675, True), (-15, 7, -2.5, True):
        status, found = exported(x, *numbers)
        assert status == OK
        assert_equal(found, python_arithmetic(x, *numbers))
    for numbers, problem in ((1, 0, 0.5, True), "zero"), ((1 << 60, 1, 0.5, True), "126"), ((1, 1, 0.5, False), "bool"):
        assert exported(x, *numbers)[0] == BAD_ARGUMENT and problem in exported.error
