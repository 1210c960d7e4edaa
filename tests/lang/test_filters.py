"""`diff`, `gradient`, `convolve`, `correlate` and `sliding_window_view` against NumPy."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from vocabulary_cases import assert_matches, numbers

import rise

MODES = ("full", "same", "valid")
PLACES = np.array([0, 1, 3, 4, 8, 9])


def check(function, *args, compiled=False):
    program = rise.program(function)
    with np.errstate(invalid="ignore"):
        assert_matches((program if compiled else program.evaluate)(*args), function(*args))


def in_every_mode(a, v):
    return tuple(function(a, v, mode) for function in (np.convolve, np.correlate) for mode in MODES)


@pytest.mark.parametrize("lengths", [(9, 3), (9, 4), (3, 9), (4, 9), (4, 4), (5, 1), (1, 1)], ids=str)
def test_convolutions_of_any_lengths(lengths):
    check(in_every_mode, numbers(lengths[0]), numbers(lengths[1], seed=1))


@pytest.mark.parametrize("dtypes", [("u1", "u1"), ("?", "?"), ("i2", "f4"), ("f2", "f2")], ids=str)
def test_convolutions_keep_their_type(dtypes):
    check(in_every_mode, numbers(9, dtype=dtypes[0]) ** 3, numbers(3, dtype=dtypes[1]))
    check(in_every_mode, numbers(9, dtype=dtypes[0]), numbers(3, dtype=dtypes[1]))


def test_an_infinite_weight_meets_nothing_past_the_ends():
    weights = np.array([np.inf, 1, 2], "f4")
    check(in_every_mode, numbers(7), weights, compiled=True)
    check(lambda x: in_every_mode(x, weights), numbers(7))


def test_convolving_with_constants():
    check(lambda x: (*in_every_mode(x, [1, 2, -1]), np.convolve(x, 2), np.convolve([1, 3], x)), numbers(7))


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_gradients(order, dtype):
    def gradients(x, step):
        return (
            *np.gradient(x, edge_order=order),
            *np.gradient(x, 0.5, edge_order=order),
            *np.gradient(x, step, PLACES, edge_order=order),
            np.gradient(x.T, PLACES / 3, axis=0, edge_order=order),
        )

    check(gradients, numbers(order + 1, 6, dtype=dtype), 2.0, compiled=dtype == "f4")


def test_differences_with_ends():
    check(lambda x: (np.diff(x, prepend=0), np.diff(x, 2, 0, x[:1], 1.5), np.diff(x, 0, append=1)), numbers(4, 5))


def test_windows_along_one_axis_twice():
    check(lambda x: sliding_window_view(x, (2, 3), (1, 1)), numbers(2, 6))


def test_symbolic_lengths():
    def smoothed(x):
        return np.gradient(x), *in_every_mode(x, np.array([1, 2, 4], "f4"))

    kernel = rise.program(smoothed).compile(rise.Array((rise.Size("n"),), rise.f32))
    for x in (numbers(3), numbers(50)):
        assert_matches(kernel(x), smoothed(x))
    with pytest.raises(rise.ShapeError, match="is longer than"):
        kernel(numbers(2))


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x: np.convolve(x, x), ValueError, "one axis"),
        (lambda x: np.convolve(x[0], x[0, :0]), ValueError, "is empty"),
        (lambda x: np.correlate(x[0], x[0], "middle"), ValueError, "the mode 'middle'"),
        (lambda x: np.gradient(x, edge_order=2), ValueError, "at least 3 elements"),
        (lambda x: np.gradient(x, edge_order=3), ValueError, "edge order"),
        (lambda x: np.gradient(x, 1, 2, 3), TypeError, "3 spacings for 2 axes"),
        (lambda x: np.gradient(x, PLACES, axis=1), ValueError, "do not match"),
    ],
)
def test_refusals(function, error, message):
    with pytest.raises(error, match=message) as caught:
        rise.program(function).trace(numbers(2, 5))
    assert isinstance(caught.value, rise.RiseError)
