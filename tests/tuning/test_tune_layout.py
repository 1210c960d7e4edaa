import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rise
from rise.api.compiler import Request

TABLE = np.arange(70 * 4, dtype=np.float32).reshape(70, 4)
first, total = rise.program(lambda x: x[:, 0] * 2), rise.program(lambda x: x[:, 1] + x[:, 2])
TIMES = {first: {"aos": 4.0, "soa": 1.0, "aosoa": 2.0}, total: {"aos": 2.0, "soa": 4.0, "aosoa": 2.0}}


@pytest.fixture(autouse=True)
def stopwatch(timed_by):
    timed_by(
        lambda work: 10.0 if work.func is rise.to_device else TIMES.get(work.func, TIMES[first])[work.args[0].layout]
    )


@pytest.mark.parametrize(
    ("uses", "layout", "total_ms"),
    [([first, total], "aos", 6), ([(first, 100), total], "soa", 114), ([(first, 100), (total, 100)], "aosoa", 410)],
)
def test_the_least_total_wins_with_its_conversion(uses, layout, total_ms):
    array, comparison = rise.tune_layout(TABLE, uses, budget=600)
    assert (array.layout, comparison[0].total_ms, len(comparison)) == (layout, total_ms, 3)
    assert str(comparison).splitlines()[1].split()[0] == layout
    assert_array_equal(array, TABLE)


def test_a_switch_compiles_nothing(monkeypatch):
    array, comparison = rise.tune_layout(TABLE, [first, total], budget=600)
    monkeypatch.delattr(Request, "best")
    for row in comparison:
        assert_array_equal(first(rise.to_device(array, row.layout)), 2 * TABLE[:, 0])


def test_a_use_that_writes_leaves_the_array_alone():
    given, step = rise.to_device(TABLE), rise.program(lambda x: x + 1)
    array, _ = rise.tune_layout(given, [(lambda x: step(x, out=x), 100)], budget=600)
    assert_array_equal([given, array], [TABLE, TABLE])


def test_a_spent_budget_keeps_the_given_layout():
    given = rise.to_device(TABLE, "aosoa")
    array, comparison = rise.tune_layout(given, [(first, 100)], budget=1e-9)
    assert array is given and len(comparison) == 1


@pytest.mark.parametrize(
    ("x", "uses"), [(TABLE, uses) for uses in ([], first, [3], [(first, -1)], [(first, 1, 2)])] + [((TABLE,), [first])]
)
def test_bad_arguments(x, uses):
    with pytest.raises(rise.RiseError, match="use|one array"):
        rise.tune_layout(x, uses)
