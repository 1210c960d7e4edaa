"""`sort` and `median` against NumPy."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from vocabulary_cases import assert_matches, numbers

import rise
from rise.ir.terms import Op
from rise.ir.traverse import postorder
from rise.lang.numpy.sorting import LONGEST_SORT, comparators

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def test_the_network_sorts_every_length():
    for count in range(LONGEST_SORT + 1):
        # A network that sorts every sequence of zeros and ones sorts anything.
        bits = np.arange(1 << min(count, 14)) >> np.arange(count)[:, None] & 1
        columns = bits if count <= 14 else numbers(count, 100)
        expected = np.sort(columns, axis=0)
        for low, high in comparators(count):
            columns[[low, high]] = np.sort(columns[[low, high]], axis=0)
        assert np.array_equal(columns, expected), count


def awkward(count, dtype):
    x = numbers(40, count, dtype=dtype)
    if x.dtype.kind == "f":
        for value, period in ((np.inf, 7), (-np.inf, 11), (np.nan, 17), (np.nan, 19)):
            x.reshape(-1)[::period] = value
    return x


def both(x):
    return np.sort(x), np.median(x, axis=1)


@pytest.mark.parametrize("dtype", ["?", "u1", "i8", "f2", "f4", "f8"])
def test_types_ties_and_nans(dtype):
    for count in (0, 1, 2, 5, 12):
        x = awkward(count, dtype)
        assert_matches(rise.program(both).evaluate(x), both(x))
    assert_matches(rise.program(both)(x), both(x))


def test_the_longest_axis():
    x = numbers(3, LONGEST_SORT)
    assert_matches(rise.program(both).evaluate(x), both(x))


def test_the_mean_of_the_middle_pair_does_not_overflow():
    for x in (np.array([250, 253], "u1"), np.array([60000, 60032], "f2")):
        assert_matches(rise.median(x), np.median(x))


def test_axes():
    def along_axes(x):
        sorts = [np.sort(x, axis, stable=True) for axis in (0, -2, None)]
        medians = [np.median(x, axis, keepdims=keep) for axis in (None, 0, (2, 0), ()) for keep in (False, True)]
        return *sorts, *medians, np.median(x[0, 0, 0])

    x = numbers(2, 3, 4)
    assert_matches(rise.program(along_axes).evaluate(x), along_axes(x))


MEDIAN_FILTERS = {
    "map": lambda windows: windows.map(np.median, depth=2),
    "axes": lambda windows: np.median(windows, axis=(2, 3)),
    "sort": lambda windows: windows.map(lambda window: np.sort(window, None)[4], depth=2),
}


@pytest.mark.parametrize("name", MEDIAN_FILTERS)
def test_a_median_filter_is_one_short_formula(name):
    image = numbers(19, 37)
    kernel = rise.program(lambda x: MEDIAN_FILTERS[name](x.pad(1, "edge").slide((3, 3)))).compile(image)
    assert_matches(kernel(image), np.median(sliding_window_view(np.pad(image, 1, "edge"), (3, 3)), (2, 3)))
    assert len(kernel.launches) == 1


def test_unused_comparisons_vanish():
    def operations(function):
        return sum(isinstance(term, Op) for term in postorder(rise.program(function).trace(numbers(9))))

    assert operations(np.median) <= 42 < operations(np.sort)


@pytest.mark.parametrize(
    ("function", "shape", "error", "message"),
    [
        (np.sort, (LONGEST_SORT + 1,), rise.LimitError, "sort: orders at most 128 elements"),
        (np.median, (12, 12), rise.LimitError, "median: orders at most 128 elements at a time, found 144"),
        (np.median, (rise.Size("n"),), TypeError, "must be known when tracing"),
        (np.sort, (), np.exceptions.AxisError, "out of bounds"),
        (lambda x: np.sort(x, kind="bubble"), (3,), ValueError, "bubble"),
    ],
)
def test_refusals(function, shape, error, message):
    with pytest.raises(error, match=message):
        rise.program(lambda x: function(x)).trace(rise.Array(shape, rise.f32))
