"""The cost model counts what ptxas emits."""

import shutil

import numpy as np
import pytest
from machine_code import compare, compiled
from workloads import WORKLOADS

import rise

needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")


@needs_nvcc
@pytest.mark.parametrize("name", ["gemm_bias_relu", "nbody", "dot", "cumsum", "softmax", "transpose_add", "unsharp"])
def test_instructions_and_registers_agree(name):
    comparison = compare(compiled(WORKLOADS[name]))
    assert comparison.agrees, comparison


@needs_nvcc
def test_a_thread_is_followed_through_every_step():
    program = rise.program(lambda x: rise.iterate(lambda s: s * s + x, x, 1000))
    comparison = compare(program.compile(rise.Array(1 << 10, rise.f32), target="sm_90"))
    assert comparison.kinds["FFMA"] in (1000, 2000, 4000)


def test_a_power_is_many_operations():
    square, power = (rise.program(f).compile(rise.Array(1 << 24, rise.f32)) for f in (np.square, lambda x: x**0.6))
    assert square.features["operations"] == 1 << 24 and power.features["operations"] > 60 << 24


def test_a_division_by_a_power_of_two_is_a_product():
    programs = lambda x: x / 4, lambda x: x / 3
    by_four, by_three = (rise.program(f).compile(rise.Array(1024, rise.f32)) for f in programs)
    assert by_four.features["operations"] == 1024 < by_three.features["operations"]


@pytest.mark.parametrize("step", [lambda y, row: y[::-1] + row, lambda y, row: y + row @ y])
def test_a_row_at_a_loops_counter_is_one_row(step):
    program = rise.program(lambda a, y: rise.fold(step, a, y))
    kernel = program.compile(rise.Array((8192, 8192), rise.f32), rise.Array(8192, rise.f32), target="sm_90")
    assert kernel.features["memory_bytes"] < 6 * 4 * 8192**2 and kernel.predicted_ms < 8192 * 0.01
