"""Whole calls on the current device. Each test goes both the general way and through `bound`."""

from concurrent.futures import ThreadPoolExecutor

import handwritten_plans as plans
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from rise.ir.errors import RiseIndexError, RiseTypeError, RiseValueError, ShapeError
from rise.runtime.arrays import DeviceArray, to_device
from rise.runtime.executable import Executable

X, Y = np.arange(300, dtype=np.float32), np.arange(300, dtype=np.float32)[::-1] * 3
SQUARE = np.arange(1600, dtype=np.float32).reshape(40, 40)


@pytest.fixture(params=["general", "bound"])
def call(request):
    def call(plan, *args, out=None):
        executable = Executable(plan)
        return (executable.bound(args) if request.param == "bound" else executable)(args, out)

    return call


@pytest.fixture(params=[np.array, to_device], ids=["host", "device"])
def place(request):
    return request.param


@pytest.mark.parametrize("n", [0, 1, 300])
def test_results_are_of_the_arguments_kind(call, place, n):
    x = place(X[:n])
    result = call(plans.axpy(), 2, x, place(Y[:n]))
    assert type(result) is type(x)
    assert_array_equal(np.asarray(result), 2 * X[:n] + Y[:n], strict=True)


def test_host_and_device_arguments_mix(call):
    result = call(plans.axpy(), to_device(np.float32(2)), X.tolist(), to_device(Y))
    assert isinstance(result, DeviceArray)
    assert_array_equal(result.numpy(), 2 * X + Y)


def test_scalars_of_every_width(call):
    assert call(plans.scalars(), True, 1.0, -5, np.uint8(200)).tolist() == [1, 0x3C00, -5, 200]
    with pytest.raises(OverflowError, match="argument 4: 256 is out of range for u8"):
        call(plans.scalars(), True, 1.0, -5, 256)


def test_a_bound_call_sees_new_values():
    x, y = to_device(X), to_device(-np.zeros_like(X))
    call = Executable(plans.axpy()).bound((1.0, x, y))
    for a in (1.0, 2.0, 0.0, -0.0, 1e300):
        with np.errstate(all="ignore"):
            assert call((a, x, y), None).numpy()[1:].tobytes() == (np.float32(a) * X)[1:].tobytes()
    assert_array_equal(call((1.0, y, x), None).numpy(), X)


@pytest.mark.parametrize("strides", [None, (1, 12), (-20, 2), (16, 1)])
@pytest.mark.parametrize("subscript", [np.s_[:12, :7], np.s_[1:13, 3:10], np.s_[11::-1, :14:2]], ids=str)
def test_any_layout_is_made_to_fit(call, place, strides, subscript):
    for x, expected in [(place(SQUARE), SQUARE), (place(SQUARE).T, SQUARE.T)]:
        assert_array_equal(np.asarray(call(plans.transpose(12, 7, strides), x[subscript])), expected[subscript].T)


def test_a_kernel_for_a_broadcast_refuses_other_arrays(call):
    with pytest.raises(RiseValueError, match="overlapping strides"):
        call(plans.transpose(40, 40, (0, 1)), SQUARE)


def test_several_results(call, place):
    total, difference = call(plans.sum_and_difference(), place(X), place(Y))
    assert_array_equal([total, difference], [X + Y, X - Y])


def test_records(call, place):
    records = np.rec.fromarrays([Y, X], names="y,x")
    result = call(plans.on_records(), place(records))
    assert result.dtype.names == ("sum", "difference")
    assert_array_equal(np.asarray(result)["difference"], X - Y)
    call(plans.on_records(), {"x": place(Y), "y": X}, out=result)
    assert_array_equal(result["difference"], Y - X)


@pytest.mark.parametrize(("times", "first"), [(0, 0), (-1, 0), (3, 4), (4, 11), (50, 120)])
def test_a_loop_on_the_host(call, place, times, first):
    assert np.asarray(call(plans.doubling(), place(X), times))[0] == first


def test_an_index_out_of_range(call, place):
    with pytest.raises(RiseIndexError):
        call(plans.gather(), place(X), place([1, 300]))
    assert_array_equal(call(plans.gather(), place(X), place([1, 299])), [1, 299])


@pytest.mark.parametrize("n", [0, 1, 300])
def test_scratch_is_cleared_at_every_call(place, n):
    """Often enough that a GPU makes a graph of the steps."""
    indices = np.arange(n) ** 2 % 7
    args, out = (place(indices),), place(np.empty(n, np.int64))
    executable = Executable(plans.counting())
    for call in [executable, *[executable.bound(args)] * 12]:
        assert_array_equal(np.asarray(call(args, out)), np.bincount(indices, minlength=n))


@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize("times", [3, 17, 301])
def test_long_loops(place, known, times):
    expected = X
    for _ in range(times):
        expected = expected / 2 + 1.5
    args, out = (place(X), 1.5, -(1 << 40), times), (place(X.copy()), place(np.zeros((), np.int64)))
    executable = Executable(plans.relaxing(times if known else "times"))
    for call in [executable, *[executable.bound(args)] * 10]:
        found, last = call(args, out)
        assert_array_equal(np.asarray(found), expected)
        assert np.asarray(last) == times - (1 << 40)


def test_out_is_filled_and_returned(call, place):
    whole = place(np.zeros(600, np.float32))
    for part in (np.s_[:300], np.s_[1:301], np.s_[::-2]):
        out = whole[part]
        assert call(plans.axpy(), 2.0, place(X), place(Y), out=out) is out
        assert_array_equal(np.asarray(whole)[part], 2 * X + Y)


def test_out_may_overlap_the_inputs(call, place):
    x = place(SQUARE)
    call(plans.transpose(40, 40), x, out=x)
    assert_array_equal(x, SQUARE.T)
    x, y = place(X), place(Y)
    call(plans.sum_and_difference(), x, y, out=(y, x))
    assert_array_equal([y, x], [X + Y, X - Y])


def test_out_on_the_other_side(call):
    assert_array_equal(call(plans.axpy(), 1, X, Y, out=to_device(X)), X + Y)
    assert_array_equal(call(plans.axpy(), 1, to_device(X), to_device(Y), out=X.copy()), X + Y)


def test_bad_outs(call, place):
    for out, error in [
        (place(X[:5]), ShapeError),
        (place(X.astype("f8")), RiseTypeError),
        ((place(X),), RiseTypeError),
        (X.astype(">f4"), RiseValueError),
        (X.tolist(), RiseValueError),
        (np.broadcast_to(X, X.shape), RiseValueError),
        (np.lib.stride_tricks.as_strided(X.copy(), strides=(0,)), RiseValueError),
    ]:
        with pytest.raises(error, match="^out: "):
            call(plans.axpy(), 1, place(X), place(Y), out=out)


def test_bad_arguments(call, place):
    x = place(X)
    for plan, args, error, words in [
        (plans.axpy(), (1, x), RiseTypeError, "takes 3 arguments"),
        (
            plans.axpy(),
            (1, x, place(X.astype("f8"))),
            RiseTypeError,
            r"argument 3: expected \[n\]f32, found \[300\]f64",
        ),
        (plans.axpy(), (1, x, (x, x)), RiseTypeError, "argument 3"),
        (plans.axpy(), (1, x, x[1:]), ShapeError, "n cannot be both 300 and 299"),
        (plans.axpy(7), (1, x, x), ShapeError, r"\(7,\)"),
        (plans.axpy(), (x, x, x), ShapeError, r"\(\)"),
        (plans.even_axpy(), (1, x[1:], x[1:]), ShapeError, "split: .* n = 299"),
    ]:
        with pytest.raises(error, match=words):
            call(plan, *args)


def test_threads_share_no_scratch(place):
    call = Executable(plans.sum_and_difference()).bound((place(X), place(Y)))

    def is_right(k):
        return np.array_equal(call((place(X + k), place(Y)), None)[1], X + k - Y)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, range(40)))
