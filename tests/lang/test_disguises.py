"""What a function learns about a traced value is what it would learn about the real one, or it is refused."""

import functools
import logging
import threading
from collections.abc import Iterable

import numpy as np
import pytest
from checking import assert_same

import rise

X = np.arange(1, 4, dtype=np.float32)


def first(n):
    if type(n) in (list, tuple):
        n = n[0]
    return n


def is_big(n):
    return n > 1


@functools.singledispatch
def kind(value):
    return 1


kind.register(np.ndarray, lambda value: 2)

ANSWERED = [
    lambda x, n: x * 2 if type(n) is int else x,
    lambda x, n: x * 2 if type({"n": n}["n"]) is int else x,
    lambda x, *a: x * 2 if type(a[0]) == int else x,  # noqa: E721
    lambda x, *a: x * 2 if all(t is int for t in map(type, a)) else x,
    lambda x, n: x * {int: 2, float: 3}[type(n + 1)] + len(type(n > 1).__name__),
    lambda x, n: x * first(n),
    lambda x, n: x + (type(x) is np.ndarray) + 2 * (type(x[0]) is np.float32),
    lambda x, n: x + isinstance(int, type) + 2 * (type(int) is type) + type("Made", (), {"a": 4}).a,
    lambda x, n: x + sum(hasattr(n, name) for name in ("shape", "__len__", "dtype", "__iter__", "real")),
    lambda x, n: x * (n.astype("f8") if hasattr(n, "astype") else n),
    lambda x, n: x + isinstance(n, Iterable) + np.ndim(n),
    lambda x, n: x + isinstance(x, np.ndarray) + 2 * isinstance(n, np.ndarray) + 4 * isinstance(x[0], np.ndarray),
    lambda x, n: x + isinstance(x.sum(), np.floating) + 2 * isinstance(x.argmax(), np.floating) + 4 * np.isscalar(x[0]),
    lambda x, n: x * kind(x) + kind(n),
    lambda x, n, flag=True: np.where(n > 1, x, -x) if flag is True else x,
]


@pytest.mark.parametrize("function", ANSWERED)
def test_as_python(function):
    program = rise.program(function)
    for n in 3, 0.5:
        assert_same(program.evaluate(X, n), function(X, n))
    assert "type" not in globals()


def test_the_type_of_a_dict_and_its_items():
    program = rise.program(lambda x, c: x * 2 if type(c) is dict and type(c["n"]) is int else x)
    assert_same(program.evaluate(X, {"n": 3}), X * 2)


def held(x, n):
    big = n > 1
    return x if big is False else x * 2


def matched(x, n):
    match n > 1:
        case True:
            return x * 2
    return x


def keyed(x, n):
    key = f"layer{n}"
    return x * {"layer3": 5}.get(key, 1)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, n: x * 2 if (n > 1) is True else x,
        lambda x, n: x * (is_big(n) is not False),
        held,
        matched,
        lambda x, n: x * {"3": 5}.get(str(n), 1),
        lambda x, n: x * len(f"{x[0]:.2f}"),
        lambda x, n: x * len(str([n])),
        lambda x, n: x * hasattr(n, "bit_length"),
        keyed,
    ],
)
def test_refused(function):
    with pytest.raises(rise.RiseError, match=r"test_disguises.py:\d+: .*keyword-only"):
        rise.program(function).trace(X, 3)


def test_a_number_can_be_printed(capsys):
    def label(n):
        return f"n is {n}"

    def show(text):
        print(text)

    def chatty(x, n):
        print(type(n), n, label(n))
        show(f"{n:3}")
        message = "got " + str(n)
        logging.getLogger(__name__).debug(message)
        return print(n) or x * n

    assert_same(rise.program(chatty).evaluate(X, 3), X * 3)
    assert capsys.readouterr().out.startswith("<class 'int'> <traced i64> n is <traced i64>\n")


def test_one_trace_ends_while_another_asks_for_types():
    inside, done, results = threading.Event(), threading.Event(), []

    def slow(x, n):
        inside.set()
        done.wait(10)
        return x * 2 if type(n) is int else x

    thread = threading.Thread(target=lambda: results.append(rise.program(slow).evaluate(X, 3)))
    thread.start()
    inside.wait(10)
    assert_same(rise.program(ANSWERED[0]).evaluate(X, 3), X * 2)
    done.set()
    thread.join()
    assert_same(results[0], X * 2)
    assert "type" not in globals()
