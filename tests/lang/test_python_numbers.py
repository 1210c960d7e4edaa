"""Python numbers that are arguments keep Python's arithmetic among themselves."""

import math
import numbers
import pickle
import random

import numpy as np
import pytest
from checking import assert_same

import rise

X, INTEGERS = np.arange(1, 4, dtype=np.float64), np.arange(1, 4, dtype=np.int32)

CASES = {
    "a negative power": (lambda x, n: x * 10**-n, [3, 0, 22, -2, 5]),
    "a power past i64": (lambda x, n: x / n**3, [3_000_000, 7]),
    "a hash": (lambda x, n: x + (n * 6364136223846793005 + 1442695040888963407) % 2**32, [12345, 2**62]),
    "a long shift": (lambda x, n: x * ((1 << n) >> (n - 2)), [100, 3]),
    "a quotient of long integers": (lambda x, n: x * (n * n / 3), [2**53 + 1]),
    "no fused product": (lambda x, r: x * (r * r - 1), [1 + 2**-27]),
    "round": (lambda x, r: x.astype("i4") * round(r), [2.5, 3.5, -0.2]),
    "round to decimals": (lambda x, r: x * round(r, 2), [2.675, 0.125]),
    "floor and ceil": (lambda x, r: x.astype("i2") * math.floor(r) + math.ceil(r) - math.trunc(r), [2.5, -2.5]),
    "divmod": (lambda x, r: x * sum(divmod(r, -0.7)), [2.0, -5.5]),
    "comparisons": (lambda x, n: x * ((n > 1) + (n > 2)) + ~(n > 2) + ((n > 1) & (n < 3)), [0, 2, 3]),
    "isinstance": (lambda x, n: x + isinstance(n, int) + 2 * isinstance(n / 1, numbers.Real), [1, 1.0, True]),
    "isscalar": (lambda x, n: x + np.isscalar(n), [1]),
    "a flag": (lambda x, flag: x + 1 if flag is True else x - (flag is False), [True, False, True]),
    "a sum of flags": (lambda x, flags: x / (flags[0] + flags[1]), [(True, True), (True, False)]),
    "a field": (lambda x, p: x * (1 - p["decay"] ** p["steps"]), [{"decay": 0.9, "steps": 7}]),
    "a cast": (lambda x, n: x * rise.f64(n**3 / 1), [3_000_000]),
    "u64": (lambda x, n: x.astype("u8") + (n << 62), [3]),
    "an exponent": (lambda x, n: x.astype("i4") ** (n - 1), [1, 4]),
    "a length": (lambda x, r: x * (r / x.shape[0]), [0.1]),
    "a slice": (lambda x, i: x[i - 1 : i + 1], [1, 2]),
}


@pytest.mark.parametrize("name", CASES)
def test_as_python(name, tmp_path):
    function, values = CASES[name]
    program = rise.program(function)
    for value in values:
        expected, kernel = function(X, value), program.compile(X, value)
        kernel.save(tmp_path / "kernel")
        for run in (
            program,
            program.evaluate,
            kernel,
            rise.load(tmp_path / "kernel"),
            pickle.loads(pickle.dumps(kernel)),
        ):
            assert_same(run(X, value), expected)


@pytest.mark.parametrize("name", sorted(CASES.keys() - {"a long shift", "a quotient of long integers", "u64"}))
def test_terms_take_only_the_users_arguments(name):
    function, values = CASES[name]
    program, value = rise.program(function), values[0]
    for term in program.trace(X, value), program.compile(X, value).term:
        assert_same(
            rise.evaluate(rise.parse(str(term)), X, value), function(X, value), 1e-2 if "dec" in name else 1e-15
        )


def test_an_edited_term_is_a_strategy():
    program = rise.program(lambda x, r: x * (1 - r))
    assert_same(program.compile(X, 0.5, strategy=str(program.compile(X, 0.5).term))(X, 0.25), X * 0.75)


def test_a_new_value_is_not_traced_again():
    traces = []
    program = rise.program(lambda x, n: traces.append(1) or x * 10**-n / n**3)
    program(X, 1), program(X, -1)
    count = len(traces)
    for n in (2, -3, 3_000_000, -2, 7):
        assert_same(program(X, n), X * 10**-n / n**3)
    assert len(traces) == count


@pytest.mark.parametrize(
    ("function", "good", "bad", "error"),
    [
        (lambda x, n: x * (1 / n), 2, 0, ZeroDivisionError),
        (lambda x, r: x * (1 % r), 2.0, 0.0, ZeroDivisionError),
        (lambda x, n: (1 // n, x)[1], 2, 0, ZeroDivisionError),
        (lambda x, n: x * n**-1, 2, 0, ZeroDivisionError),
        (lambda x, n: x * (1 << n), 2, -1, ValueError),
        (lambda x, r: x * r**0.5, 4.0, -4.0, ValueError),
        (lambda x, r: x * 10.0**r, 2.0, 400.0, OverflowError),
        (lambda x, n: x * 10**n, 2, 400, OverflowError),
        (lambda x, n: x * 10**n, 2, 10**12, rise.LimitError),
        (lambda x, r: x * round(r), 2.0, math.nan, ValueError),
        (lambda x, n: x.astype("i8") * n**3, 2, 3_000_000, OverflowError),
        (lambda x, n: x.astype("i8") ** n, 2, -1, ValueError),
    ],
)
def test_pythons_errors(function, good, bad, error):
    program = rise.program(function)
    # A value that fails is still good enough to compile for.
    for run in program, program.evaluate, rise.program(function).compile(X, bad):
        with pytest.raises(error) as caught:
            run(X, bad)
        assert isinstance(caught.value, rise.RiseError)
        assert_same(run(X, good), function(X, good))


def test_a_kernel_refuses_what_would_need_another():
    with pytest.raises(TypeError, match="no longer float"):
        rise.program(lambda x, n: x * 10**-n).compile(INTEGERS, 3)(INTEGERS, 0)
    with pytest.raises(ValueError, match="compile-time constant"):
        rise.program(lambda x, flag: x + flag).compile(X, True)(X, False)
    assert_same(rise.program(lambda x, flag: x + flag).compile(X, np.True_)(X, False), X)


def test_a_symbolic_length_meets_a_number_on_the_host():
    kernel = rise.program(lambda x, n: x / (n * (x.shape[0] - 1)) ** 3).compile(rise.Array(rise.Size("n"), rise.f64), 1)
    assert_same(kernel(X, 3_000_000), X / 6_000_000**3)
    with pytest.raises(ZeroDivisionError):
        rise.program(lambda x, n: x * (n / (x.shape[0] - 3))).compile(rise.Array(rise.Size("n"), rise.f64), 1)(X, 1)


def test_a_power_of_a_symbolic_length_does_not_wrap():
    kernel = rise.program(lambda x: x / x.shape[0] ** 9).compile(rise.Array(rise.Size("n"), rise.f64))
    assert_same(kernel(X), X / 3**9)
    assert_same(kernel(np.ones(200)), np.ones(200) / 200**9)


def test_an_index_from_a_remainder_needs_no_check():
    assert rise.program(lambda x, n: x[n % 2 + 1]).compile(X, 5).plan.fault is None


def expression(choose, depth):
    if depth == 0:
        return choose(["a", "b", "r", "a", "b", "r", "2", "(-3)", "0.5", "True"])
    left, right = expression(choose, depth - 1), expression(choose, choose(range(depth)))
    symbol = choose(["+", "-", "*", "/", "//", "%", "**", "<", "==", "&", "|", "^", "<<", ">>"])
    return choose([f"({left} {symbol} {right})"] * 4 + [f"{choose(['-', 'abs', 'round', 'math.floor'])}({left})"])


@pytest.mark.parametrize("seed", range(3))
def test_random_expressions(seed):
    choose, compared = random.Random(seed).choice, 0
    for _ in range(100):
        text = f"lambda x, a, b, r: x * {expression(choose, 2)}"
        function = eval(text, {"math": math})
        program = rise.program(function)
        for _ in range(4):
            args = INTEGERS, choose([-7, -1, 0, 2, 5]), choose([-2, 0, 1, 3]), choose([-1.5, 0.0, 0.1, 2.0])
            try:
                expected = function(*args)
                assert expected.dtype.kind != "c"
            except (ArithmeticError, TypeError, ValueError, AssertionError):
                with pytest.raises((ArithmeticError, TypeError, ValueError)):
                    program.evaluate(*args)
                continue
            if "**" not in text or "abs" not in text:
                assert_same(program.evaluate(*args), expected)
                compared += 1
    assert compared > 150


def stored(x, value):
    if rise.is_traced(x):
        return x.at[0].set(value)
    x = x.copy()
    x[0] = value
    return x


FILLS = {
    "pad": lambda x, value: np.pad(x, 1, constant_values=value),
    "set": stored,
    "initial": lambda x, value: x.max(initial=value),
    "cast": lambda x, value: x + (rise.i32 if rise.is_traced(x) else np.int32)(value),
    "asarray": lambda x, value: (rise if rise.is_traced(x) else np).asarray([x[0], value], "i4"),
}


@pytest.mark.parametrize("name", FILLS)
def test_a_number_must_fit_the_integers_that_it_fills(name):
    function = FILLS[name]
    program = rise.program(function)
    for run in program.evaluate, lambda x, value: rise.program(lambda y: function(y, value)).evaluate(x):
        for value in 7, -2.5, 2**31 - 0.5:
            assert_same(run(INTEGERS, value), function(INTEGERS, value))
        for value, error in (3_000_000_000, OverflowError), (1e20, OverflowError), (math.nan, ValueError):
            with pytest.raises(error) as caught:
                run(INTEGERS, value)
            assert isinstance(caught.value, rise.RiseError)


@pytest.mark.parametrize("name", ["pad", "set", "initial"])
def test_a_constant_of_numpys_must_fit_too(name):
    with pytest.raises(OverflowError):
        rise.program(lambda x: FILLS[name](x, np.int64(3_000_000_000))).trace(INTEGERS)
