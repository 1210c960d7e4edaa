"""Reductions over any axes and by any operator, and rows that stay in registers."""

import numpy as np
import pytest
from checking import assert_same, bf16, check_variants, normal, planned, rules_in, scratch_bytes, whole
from numpy.lib.stride_tricks import sliding_window_view

import rise


def softmax(x, axis=-1):
    weights = np.exp(x - x.max(axis, keepdims=True))
    return weights / weights.sum(axis, keepdims=True)


def layer_norm(x, gain, bias):
    centred = x - x.mean(-1, keepdims=True)
    return centred / np.sqrt((centred * centred).mean(-1, keepdims=True) + 1e-5) * gain + bias


def compose(first, second):
    """Of maps `x -> a * x + b`: associative, and it does not commute."""
    return first[0] * second[0], first[1] * second[0] + second[1]


def composed(a, b):
    scale, offset = np.ones(a.shape[:-1], a.dtype), np.zeros(a.shape[:-1], a.dtype)
    with np.errstate(over="ignore"):
        for step in range(a.shape[-1]):
            scale, offset = compose((scale, offset), (a[..., step], b[..., step]))
    return scale, offset


@pytest.mark.parametrize(
    ("shape", "axis", "dtype"),
    [
        ((5000, 3), 1, np.float32),
        ((3, 50021), 1, np.float32),
        ((37, 1000), 1, np.float16),
        ((9, 4099), 1, np.uint8),
        ((20011, 3), 0, np.float64),
        ((3001, 100), 0, np.float32),
        ((130, 264), 0, np.int8),
        ((7, 33, 130), (0, 2), np.int32),
        ((7, 133, 12), 1, np.int16),
        ((301, 307), None, np.float32),
    ],
)
def test_sums_and_maxima_of_any_shape(shape, axis, dtype):
    x = whole(shape, dtype)
    kernels = check_variants(lambda x: (x.sum(axis), x.max(axis)), x, limit=6)
    assert len(kernels[0].launches) <= 2


@pytest.mark.parametrize(("shape", "axis"), [((5, 30011), 1), ((700, 40), 1), ((3000, 24), 0), ((100003,), 0)])
def test_the_first_of_equal_extremes_wins(shape, axis):
    x = whole(shape, np.float32)
    check_variants(lambda x: (x.argmin(axis), x.argmax(axis)), x, limit=5)
    x[np.random.default_rng(0).random(shape) < 0.002] = np.nan
    assert_same(rise.program(lambda x: x.argmin(axis))(x), x.argmin(axis))
    assert not rise.program(lambda x: x.argmin(axis))(np.full_like(x, np.inf)).any()


@pytest.mark.parametrize(("shape", "across"), [((3, 9001), False), ((70, 100), False), ((12, 2503), True)])
def test_an_operator_that_does_not_commute_keeps_its_order(shape, across):
    a, b = 2 * whole(shape, np.int32) + 1, whole(shape, np.int32, seed=1)
    if across:
        a, b = np.asfortranarray(a), np.asfortranarray(b)

    def rows(a, b):
        return rise.map(lambda x, y: rise.reduce(compose, rise.zip(x, y), (1, 0)), a, b)

    check_variants(rows, a, b, expected=composed(a, b), limit=8)


@pytest.mark.parametrize("shape", [(300, 3), (33, 100), (9, 1000), (5, 4099), (2, 40000)])
def test_softmax_of_any_width(shape):
    check_variants(softmax, normal(shape), tolerance=1e-5, limit=6)


def test_softmax_down_columns():
    check_variants(lambda x: softmax(x, 0), normal((200, 72)), tolerance=1e-5, limit=8)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_layer_norm(dtype):
    args = normal((19, 768), dtype), normal(768, dtype), normal(768, dtype, seed=1)
    check_variants(layer_norm, *args, tolerance=1e-5 if dtype is np.float32 else 4e-3, limit=4)


def test_normalising_over_several_axes():
    def standardised(x):
        return (x - x.mean((0, 2, 3), keepdims=True)) / x.std((0, 2, 3), keepdims=True)

    check_variants(standardised, normal((6, 5, 9, 12)), tolerance=1e-5)
    check_variants(lambda x: (x - x.mean()) / x.std(), normal((211, 173)), tolerance=1e-5, limit=8)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, bf16])
@pytest.mark.parametrize("shape", [(16384, 4096), (1 << 20, 24), (32, 64, 512, 1000), (4096, 16384)])
def test_a_row_is_read_once(shape, dtype):
    for function in (softmax, lambda x: (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True)):
        kernel = planned(function, shape, dtype=dtype)
        assert len(kernel.launches) == 1 and not kernel.plan.scratch and "keep" in rules_in(kernel)
        body = kernel.source.partition("__global__")[2]
        assert body.count("x[") == 1 and f"load_run<{16 // np.dtype(dtype).itemsize}>" in body


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_several_totals_come_from_one_pass(axis):
    kernel = planned(lambda x: (x.min(axis), x.max(axis), (x * x).sum(axis)), (8192, 8192))
    assert kernel.source.count("* __restrict__ x,") + kernel.source.count("* x,") == 1
    assert scratch_bytes(kernel) < 1 << 22


def test_few_long_rows_fill_the_device():
    for shape, axis in (((3, 1 << 22), 1), ((1 << 22, 3), 0), ((1 << 26,), 0)):
        assert planned(lambda x, axis=axis: x.sum(axis), shape).launches[0].blocks >= 132


@pytest.mark.parametrize("length", [0, 5, 16384, 40001])
def test_one_kernel_serves_every_length(length):
    n, x = rise.Size("n"), whole((length, 3), np.float32)
    for function in (lambda x: x.sum(), lambda x: x.sum(0), lambda x: x - x.sum(0)):
        kernel = rise.program(function).compile(rise.Array((n, 3), rise.f32))
        assert not isinstance(kernel.launches[0].blocks, int)
        assert_same(kernel(x), function(x))


def test_several_symbolic_sizes_are_split_once():
    n, x = rise.Size("n"), whole((7, 7, 7), np.int32)
    kernel = rise.program(lambda x: x.sum()).compile(rise.Array((n, n, n), rise.i32))
    assert len(kernel.launches) == 2 and kernel(x) == x.sum()


def test_rows_of_any_length():
    kernel = rise.program(softmax).compile(rise.Array((rise.Size("m"), rise.Size("n")), rise.f32))
    for shape in ((3, 1), (2, 9001), (300, 7)):
        assert_same(kernel(normal(shape)), softmax(normal(shape)), 1e-5)


def test_all_pairs_forces_share_their_distances():
    def forces(p):
        gaps = [p[None, :, axis] - p[:, None, axis] for axis in range(3)]
        squared = gaps[0] * gaps[0] + gaps[1] * gaps[1] + gaps[2] * gaps[2] + 0.01
        pull = p[None, :, 3] / (squared * np.sqrt(squared))
        return np.stack([(pull * gap).sum(1) for gap in gaps], 1)

    check_variants(forces, normal((300, 4)), tolerance=1e-4)
    kernel = planned(forces, (32768, 4))
    assert kernel.source.count("sqrtf(") == 1 and scratch_bytes(kernel) < 1 << 20


def test_a_kept_row_is_not_read_by_a_loop_that_one_lane_runs():
    def two_windows(x):
        inner = (sliding_window_view(x, 3) * np.array([1, 2, 3])).sum(-1)
        return (sliding_window_view(inner, 2) * np.array([2, 1])).sum(-1), inner[:-1] + inner[1:]

    x = np.random.default_rng(0).integers(-3, 4, 500)
    kept = [kernel for kernel in rise.program(two_windows).explore(x, limit=16) if "keep" in str(kernel.derivation)]
    assert kept
    for kernel in kept:
        assert_same(kernel(x), two_windows(x))
