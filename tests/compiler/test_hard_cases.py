"""Inputs that have given wrong results in other array compilers, on the default kernel and on explored ones."""

import numpy as np
import pytest
from checking import assert_same, check_variants, whole

import rise

f16, f32 = np.float16, np.float32
inf, nan = np.inf, np.nan


def edge_sum(x):
    return x.pad(1, "edge").slide(3).map(lambda window: window.sum())


def softmax(x):
    e = np.exp(x - x.max())
    return e / e.sum()


def last_nonzero(x):
    return rise.reduce(lambda a, b: rise.where(b != 0, b, a), x, 0)


def doubled_forty_times(x):
    for _ in range(40):
        x = x + x
    return x


def one_hot(length, position, on, off):
    return np.where(np.arange(length) == position, on, off).astype(f32)


DIVIDENDS, DIVISORS = np.array([-7, 7, -7, 7]), np.array([2, -2, -2, 2])
CASES = {
    "max of a tail": (lambda x: x.max(), [np.full(1025, -1, f32)], f32(-1)),
    "split twice": (lambda x: x.split(2).split(4).join().join(), [np.arange(16.0)], np.arange(16.0)),
    "empty sum of arrays": (lambda e: e + e, [np.zeros(0, f32)], np.zeros(0, f32)),
    "sum of nothing": (lambda e: e.sum(), [np.zeros(0, f32)], f32(0)),
    "empty product": (lambda a, b: a @ b, [np.ones((3, 0)), np.ones((0, 4))], np.zeros((3, 4))),
    "wide pad": (lambda x: x.pad(4, "reflect"), [np.array([1, 2, 3])], np.array([1, 2, 3, 2, 1, 2, 3, 2, 1, 2, 3])),
    "borders between stencils": (lambda x: edge_sum(edge_sum(x)), [np.array([1, 2, 4, 8])], np.array([15, 25, 41, 54])),
    "partial tile": (
        lambda x: x.map(lambda row: row.slide(3).map(lambda window: window.sum())),
        [np.ones((5, 35), f32)],
        np.full((5, 33), 3, f32),
    ),
    "maximum with nan": (np.maximum, [np.array([0, nan], f32), np.array([nan, 0], f32)], np.full(2, nan, f32)),
    "argmax with nan": (lambda x: x.argmax(), [np.array([inf, nan], f32)], np.int64(1)),
    "ties": (lambda x: x.argmax(), [np.ones(100_000, f32)], np.int64(0)),
    "times zero": (lambda x: x * 0, [np.array([inf, nan, 1], f32)], np.array([nan, nan, 0], f32)),
    "absorption": (lambda x: (x + 1e8) - 1e8, [f32(1)], f32(0)),
    "fused rounding": (lambda x: (x * x) / x, [np.full(3, 300, f16)], np.full(3, inf, f16)),
    "long half sum": (lambda x: x.sum(0), [np.ones((4096, 2), f16)], np.full(2, 4096, f16)),
    "long sum": (lambda x: rise.broadcast_to(x, 2**25).sum(), [np.ones(1, f32)], f32(2**25)),
    "infinite entries": (softmax, [one_hot(100_000, 777, 10, -inf)], one_hot(100_000, 777, 1, 0)),
    "floor division": (
        lambda a, b: (a // b, a % b, a // (b * 0), a % (b * 0)),
        [DIVIDENDS, DIVISORS],
        (np.array([-4, -4, 3, 3]), np.array([1, -1, -1, 1]), DIVISORS * 0, DIVISORS * 0),
    ),
    "narrow integers": (lambda x: (x + x).astype(np.int16), [np.full(3, 128, np.uint8)], np.zeros(3, np.int16)),
    "no commuting": (last_nonzero, [np.arange(1, 257)], np.int64(256)),
    "no commuting, long": (
        last_nonzero,
        [np.arange(100_003) % 70_001 * (np.arange(100_003) < 99_000)],
        np.int64(28_998),
    ),
    "sharing": (doubled_forty_times, [np.ones(3)], np.full(3, 2.0**40)),
}


@pytest.mark.parametrize("case", CASES)
def test_the_right_value(case):
    function, args, expected = CASES[case]
    assert_same(rise.program(function).evaluate(*args), expected)
    check_variants(function, *args, expected=expected)


def test_the_maximum_of_nothing_is_an_error():
    with pytest.raises(ValueError, match="max"):
        rise.program(lambda e: e.max())(np.zeros(0))


def test_more_than_65535_blocks():
    check_variants(lambda x: x.swapaxes(1, 2), whole((65536, 2, 16), np.int8), limit=3)


def test_an_index_past_two_to_the_31():
    x = np.zeros(2**31 + 5, np.uint8)
    x[-1] = 7
    assert rise.program(lambda x: x.argmax())(x) == 2**31 + 4


@pytest.mark.parametrize("on_device", [False, True])
@pytest.mark.parametrize(
    "view", [lambda x: x[::-1, ::-1], lambda x: x.T, lambda x: x[1::2, 3:], lambda x: x[None, 5, 1:]], ids=range(4)
)
def test_strides(view, on_device):
    x = whole((70, 90), f32)
    argument = view(rise.to_device(x) if on_device else x)
    expected = view(x) * 2, view(x).sum(0), view(x) @ view(x).T
    check_variants(lambda x: (x * 2, x.sum(0), x @ x.T), argument, expected=expected, limit=8)


def test_a_broadcast_input():
    check_variants(lambda x: x @ x.T + 1, np.broadcast_to(whole(64), (40, 64)))


def test_a_misaligned_view():
    check_variants(lambda x: x.sum(), rise.to_device(np.arange(1025.0))[1:], expected=np.float64(524800))


@pytest.mark.parametrize("place", [np.copy, rise.to_device])
@pytest.mark.parametrize("function", [lambda x: x + x.T, lambda a: a @ a], ids=["transpose", "product"])
def test_out_overlaps_an_input(function, place):
    x = whole((136, 136))
    array = place(x)
    assert rise.program(function)(array, out=array) is array
    assert_same(array, function(x))


def test_captured_values_are_current():
    factor = 5
    scaled = rise.program(lambda x: x * factor)
    assert scaled(np.ones(1)) == 5
    factor = 10
    assert scaled(np.ones(1)) == 10
