import numpy as np
import pytest

import rise
from rise.tools.tuning.checking import Reference
from rise.tools.tuning.measuring import Run
from rise.tools.tuning.scratch import scratch_arguments


def reference(function, x):
    program = rise.program(function)
    return Reference(program.trace(x), Run(program.compile(x)._compiled, scratch_arguments((x,))))


def changed(array, place, value):
    array = array.copy()
    array[place] = value
    return array


def test_integers_must_be_equal():
    x = np.arange(5000, dtype=np.int64) + 2**60
    expected = reference(lambda x: x + 1, x)
    assert expected.agrees(x + 1) and not expected.agrees(changed(x + 1, -1, x[-1]))


@pytest.mark.parametrize(("dtype", "rounding"), [(rise.bf16, 1e-2), (np.float32, 1e-6), (np.float64, 1e-13)])
def test_floats_may_differ_by_rounding_alone(dtype, rounding):
    x = np.array([1, -3, 0, np.nan, np.inf, 2]).astype(dtype)
    expected = reference(lambda x: -x, x)
    assert expected.agrees((-x.astype(float) * (1 + rounding) + rounding).astype(dtype))
    assert not any(expected.agrees(changed(-x, *change)) for change in [(0, 0), (3, 1), (4, np.inf), (5, np.nan)])


def test_only_near_ties_may_go_either_way():
    x = np.tile(np.float32([3, 1, 2, 5]), (64, 1))
    x[:16, 2] = np.nextafter(np.float32(1), 2)
    expected, indices = reference(lambda x: x.argmin(axis=1), x), x.argmin(axis=1)
    assert expected.agrees(changed(indices, slice(16), 2))
    assert not expected.agrees(changed(indices, 63, 2))
