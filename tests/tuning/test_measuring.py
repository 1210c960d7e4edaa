import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rise
from rise.runtime.describe import describe
from rise.runtime.device import device_kind
from rise.tools.tuning.measuring import in_turns
from rise.tools.tuning.scratch import scratch_arguments
from rise.tuning import measure

X = np.arange(600, dtype=np.float32).reshape(100, 6)
scale = rise.program(lambda x, factor: x * factor)


def test_the_emulator_cannot_measure(monkeypatch):
    monkeypatch.setenv("RISE_DEVICE", "emulator")
    with pytest.raises(rise.DeviceError, match="cannot measure.*explore"):
        measure([], (X,))


@pytest.mark.skipif(device_kind() != "cuda", reason="needs a GPU")
def test_a_card_can():
    kernel = scale.compile(X, 2.0)
    measure([kernel], (X, 2.0))
    assert kernel.measured_ms > 0


def test_the_time_is_a_median_on_copies(timed_by):
    times, given, seen = iter([9.0, 1.0, 3.0, 2.0, 4.0]), rise.to_device(X), []
    timed_by(lambda run: seen.append(run) or next(times))
    kernel = scale.compile(given, 2.0)
    measure([kernel], (given, 2.0))
    assert kernel.measured_ms == 3.0
    assert seen[0].args[0].views[0].owner is not given.views[0].owner
    assert_array_equal(seen[0](), 2 * X)


def test_work_takes_turns_and_long_work_ends_early():
    order = []
    assert in_turns(["a", "bb"], lambda work: order.append(work) or 60.0 * len(work)) == [60, 120]
    assert order == ["a", "bb", "bb", "a"]


def test_copies_lie_as_the_arguments_do():
    args = (rise.to_device(X)[::-3, 1:], X.T, {"pair": (X[:0], np.int8(3)), "none": None}, 7)
    copies = scratch_arguments(args)
    assert describe(copies) == describe(args)
    assert_array_equal(copies[0], X[::-3, 1:])


def test_random_data_is_seeded_and_its_integers_are_valid_indices():
    records = rise.Array((50,), np.dtype([("at", "f2", (3,)), ("kind", "u1")]))
    args = (rise.Array((rise.Size("n"),), rise.i32), records)
    (indices, first), (_, second) = scratch_arguments(args), scratch_arguments(args)
    assert set(indices.numpy()) == set(first["kind"].numpy()) == {0, 1, 2}
    assert_array_equal(first, second)
    assert first["at"].numpy().std() > 0.5
