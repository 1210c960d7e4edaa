"""Each mistake gets an error of the right class that names the user's line and says what is wrong."""

import functools
import math

import numpy as np
import pytest

import rise
from rise.ir.limits import MAX_NESTING, MAX_RANK, MAX_TERMS

X, TABLE = rise.Array((4, 3), rise.f32), np.arange(5.0)


def assign(x):
    x[0] = 1


def leak(x):
    kept = []
    x.map(lambda row: kept.append(row) or row)
    return kept[0] + 1


def nested(x, depth):
    return x.map(lambda row: nested(x, depth - 1)[0]) if depth else x


def recurse(x):
    return recurse(x + 1)


MISTAKES = [
    (lambda x: x + x.T, ValueError, r"add: \[4\]\[3\]f32 and \[3\]\[4\]f32"),
    (lambda x: x @ x, ValueError, r"matmul: \[4\]\[3\]f32 and \[4\]\[3\]f32"),
    (lambda x: x[:, :1] @ x, ValueError, "1 against 4"),
    (lambda x: rise.map(lambda a, b: a, x, x.T), ValueError, r"map: \[4\]\[3\]f32 and \[3\]\[4\]f32"),
    (lambda x: x.map(lambda a, b: a), TypeError, "map: the function cannot take"),
    (lambda x: x.map(lambda a: None), TypeError, "returns nothing"),
    (lambda x: x.map(lambda a: "text"), TypeError, "found str"),
    (lambda x: rise.map(x, x), TypeError, "needs a function"),
    (lambda x: x[0, 0].map(abs), TypeError, "map: needs an array"),
    (lambda x: x[0].fold(lambda s, a: s + a, np.int32(0)), TypeError, "fold: .* i32 into f64"),
    (lambda x: x[0].fold(lambda s, a: s[None], 0), TypeError, "fold: no type of the state"),
    (lambda x: x[0].fold(lambda s, a: a, (0, 0)), TypeError, r"fold: .*\(i64, i64\) into f32"),
    (lambda x: x[0].fold(lambda s, a: rise.i32(a), 0.5), TypeError, "starts as f64, but a step gives i32"),
    (lambda x: x.iterate(abs, 2.5), TypeError, "iterate: the count"),
    (lambda x: x.iterate(abs, 2, until=lambda s: s > 0), TypeError, "until"),
    (lambda x: x.split(3), ValueError, "split: 3 does not divide"),
    (lambda x: x.slide(5), ValueError, "slide"),
    (lambda x: x.pad(1, "mean"), ValueError, "pad: the mode"),
    (lambda x: x.pad((1, 2, 3)), ValueError, "pad: the width"),
    (lambda x: x.reshape(5, -1), ValueError, "reshape"),
    (lambda x: x.sum(axis=2), np.exceptions.AxisError, "sum: axis 2"),
    (lambda x: x.sum(axes=2), TypeError, "sum: .*axes"),
    (lambda x: x[:0].max(), ValueError, "empty"),
    (lambda x: x[:0].argmin(0), ValueError, "empty"),
    (lambda x: np.einsum("ij,jk", x, x), ValueError, "einsum"),
    (lambda x: np.einsum("ij->k", x), ValueError, "einsum"),
    (lambda x: x if x.sum() > 0 else -x, TypeError, "rise.where"),
    (lambda x: max(x[0, 0], 0), ValueError, "rise.maximum"),
    (lambda x: math.sqrt(x[0, 0]), TypeError, "rise.sqrt"),
    (lambda x: TABLE[x.argmax()], TypeError, r"rise.asarray\(table\)\[i\]"),
    (lambda x: TABLE[x.argmax(0)], TypeError, r"rise.asarray\(table\)\[i\]"),
    (lambda x: [1, 2][x.argmax()], TypeError, r"rise.asarray\(table\)\[i\]"),
    (assign, TypeError, r"\.at\[\.\.\.\]\.set"),
    (lambda x: x[4], IndexError, "4 is out of bounds"),
    (lambda x: x[0, 0, 0], IndexError, "too many"),
    (lambda x: x[1.0], IndexError, "integer"),
    (lambda x: x[x > 0], IndexError, "use where"),
    (lambda x: x[: x.argmax()], TypeError, "slice: the length"),
    (lambda x: rise.zeros(x.argmax()), TypeError, "keyword-only"),
    (lambda x: x.mass, AttributeError, "no field or method 'mass'"),
    (lambda x: rise.zip(x, x) + 1, TypeError, "add: needs numbers"),
    (lambda x: x & x, TypeError, "bitwise_and: does not take f32 and f32"),
    (lambda x: x.astype("u1") + 300, OverflowError, "300 is out of bounds for u8"),
    (lambda x: x.astype(int) ** -1, ValueError, "negative"),
    (lambda x: x.astype(int).at[0].add(0.5), TypeError, "astype"),
    (lambda x: x * 1j, TypeError, "complex128"),
    (lambda x: np.unique(x), TypeError, "numpy.unique is not supported"),
    (lambda x: np.linalg.trace(x), TypeError, "numpy.linalg.trace is not supported"),
    (lambda x: np.add.at(x, 0, 1), TypeError, "rise.scatter"),
    (lambda x: np.exp(x, out=np.zeros((4, 3))), TypeError, "out="),
    (lambda x: np.subtract.reduce(x), TypeError, "use fold"),
    (leak, TypeError, "escaped"),
    (lambda x: x + rise.zeros(rise.Size("n")), ValueError, r"\[n\]f64"),
    (lambda x: len(rise.zeros(rise.Size("n"))), TypeError, "symbolic"),
    (lambda x: x[(None,) * MAX_RANK], rise.LimitError, f"limit is {MAX_RANK}"),
    (lambda x: nested(x, MAX_NESTING), rise.LimitError, "nest"),
    (lambda x: functools.reduce(lambda t, _: (t,), range(MAX_NESTING + 1), x), rise.LimitError, "nest"),
    (lambda x: sum(rise.zeros(MAX_TERMS + 1)), rise.LimitError, "terms"),
    (recurse, rise.LimitError, "recurses"),
]


@pytest.mark.parametrize(("function", "kind", "words"), MISTAKES, ids=[words for *_, words in MISTAKES])
def test_mistake(function, kind, words):
    with pytest.raises(kind, match=words) as caught:
        rise.program(function).trace(X)
    assert isinstance(caught.value, rise.RiseError)
    assert str(caught.value).startswith(f"{__file__}:")


def test_the_place_is_the_innermost_line_of_the_user():
    def helper(row):
        return row + np.ones(7)

    with pytest.raises(rise.ShapeError) as caught:
        rise.program(lambda x: x.map(helper)).trace(X)
    first, quoted = str(caught.value).splitlines()
    assert first.startswith(f"{__file__}:{helper.__code__.co_firstlineno + 1}: add:")
    assert quoted.strip() == "return row + np.ones(7)"


def test_a_value_cannot_outlive_its_trace():
    kept = []
    rise.program(lambda x: kept.append(x) or x).trace(X)
    with pytest.raises(rise.RiseError, match="outside the program"):
        kept[0] + 1
    with pytest.raises(rise.RiseError, match="another trace"):
        rise.program(lambda x: x + kept[0]).trace(X)


def test_an_endless_loop_is_stopped(monkeypatch):
    def endless(x):
        while True:
            x = x + 1

    monkeypatch.setattr("rise.lang.context.MAX_TERMS", 2000)
    with pytest.raises(rise.LimitError, match="unroll"):
        rise.program(endless).trace(X)


def test_nesting_up_to_the_limit_works():
    assert str(rise.program(lambda x: nested(x, MAX_NESTING - 1)).trace(X).body.type) == "[4][3]f32"


@pytest.mark.parametrize("arguments", [((2, -1), "f4"), ((2.5,), "f4"), ((2,), "complex64"), ((2,), "no type")])
def test_bad_array_specifications(arguments):
    with pytest.raises(rise.RiseError):
        rise.Array(*arguments)
