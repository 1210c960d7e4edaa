"""Python's numbers, containers and `+=` mean in a program what they mean beside NumPy."""

import copy
from collections import namedtuple

import numpy as np
import pytest

import rise

BYTES = np.array([1, 2, 250], np.uint8)
X = np.arange(3, dtype=np.float32)
Layer = namedtuple("Layer", "weights rate")


def assert_as_numpy(function, *args):
    program, expected = rise.program(function), function(*copy.deepcopy(args))
    for found in program.evaluate(*args), program(*args):
        np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize(
    ("function", "fits", "overflows"),
    [
        (lambda x, n: x + n, 255, 256),
        (lambda x, n: x * n, 0, -1),
        (lambda x, n: x & ((1 << n) - 1), 8, 9),
        (lambda x, p: np.maximum(x, p["floor"][1] // 2), {"floor": (0, 511)}, {"floor": (0, 512)}),
    ],
)
def test_an_integer_argument_must_fit_the_type_that_it_meets(function, fits, overflows, tmp_path):
    assert_as_numpy(function, BYTES, fits)
    program = rise.program(function)
    program.compile(BYTES, fits).save(tmp_path / "kernel")
    for run in function, program, program.evaluate, rise.load(tmp_path / "kernel"):
        run(BYTES, fits)
        with pytest.raises(OverflowError, match="out of bounds"):
            run(BYTES, overflows)


@pytest.mark.parametrize("n", [-1, 2, 257])
def test_comparisons_and_bounds_take_any_integer(n):
    assert_as_numpy(lambda x, n: np.stack([x < n, x == n, np.clip(x, -abs(n), abs(n))]), BYTES, n)


def test_a_symbolic_size_must_fit_the_type_that_it_meets():
    kernel = rise.program(lambda x: x + x.shape[0]).compile(rise.Array((rise.Size("n"),), rise.u8))
    assert kernel(BYTES).tolist() == [4, 5, 253]
    with pytest.raises(rise.ShapeError, match="out of bounds for u8, where n = 256"):
        kernel(np.zeros(256, np.uint8))


@pytest.mark.parametrize(
    ("function", "argument"),
    [
        (lambda p: p["x"] * p["rate"], {"x": X, "rate": 0.5}),
        (lambda p: p["x"] * p["rate"], {"x": X, "rate": np.float64(0.5)}),
        (lambda p: sum(p[name] for name in p) + ("a" in p) + len(p.items()), {"a": X, "b": 2}),
        (lambda p: p[0] * p[1][0], (X, (2,))),
        (lambda p: p.weights * p.rate, Layer(X, 0.5)),
        (lambda p: p.weights if p.rate is None else 0, Layer(X, None)),
    ],
)
def test_containers_arrive_as_they_were_passed(function, argument):
    assert_as_numpy(function, argument)


def test_weakness_inside_a_container_is_part_of_the_signature():
    program = rise.program(lambda p: p.weights * p.rate)
    assert [program(Layer(X, rate)).dtype for rate in (0.5, np.float64(0.5))] == [np.float32, np.float64]


@pytest.mark.parametrize(("function", "error"), [(lambda p: p["b"], KeyError), (lambda p: p.b, AttributeError)])
def test_a_missing_field_of_a_dict(function, error):
    with pytest.raises(error, match=r"test_python_values\.py:.* has no field") as caught:
        rise.program(function).trace({"a": X})
    assert isinstance(caught.value, rise.RiseError)


def test_none_stands_for_an_absent_argument():
    program = rise.program(lambda x, bias=None, gain=1: gain * (x if bias is None else x + bias))
    assert program(X, None).tolist() == [0, 1, 2]
    assert program(X, X).tolist() == program(X, gain=2).tolist() == [0, 2, 4]


def test_an_update_in_place_is_seen_through_every_name():
    def bump(y):
        y += 1

    def function(x):
        same, copied, shallow = x, x.copy(), copy.copy(x)
        total = first = x[1]
        total += 5
        same *= 2
        bump(x)
        for each in (copied, same):
            each -= 3
        return np.stack([x, same, copied, shallow]) + total * first

    assert_as_numpy(function, X)


def test_a_function_in_a_pattern_leaves_outer_arrays_alone():
    def function(x):
        def shifted(value):
            row = x
            row += value
            return row

        return x.map(shifted) + x

    np.testing.assert_array_equal(rise.program(function).evaluate(X), X[:, None] + 2 * X)


def test_launches_take_no_room_for_a_long_loop():
    def launches(times):
        program = rise.program(lambda a: rise.iterate(lambda s: s.T + s, a, times))
        return program.compile(rise.Array((64, 64), rise.f32)).launches

    few, many = launches(4), launches(10**12)
    assert len(many) - len(few) == 10**12 - 4
    assert few == tuple(few) == few[:] and len(few) >= 4
    assert many[-1].name == few[-1].name and many[10**11].name == few[2].name
