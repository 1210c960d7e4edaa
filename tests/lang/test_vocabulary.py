"""Traced programs mean what NumPy computes, by the interpreter."""

import itertools

import numpy as np
import pytest
from vocabulary_cases import BF16, CASES, assert_matches, numbers

import rise
from rise.ir.types import SCALAR_TYPES
from rise.lang.numpy.ufuncs import UFUNCS

DTYPES = [scalar.dtype for scalar in SCALAR_TYPES.values()]
NUMPY_UFUNCS = sorted(
    {f.__name__ for f in vars(np).values() if isinstance(f, np.ufunc) and f.signature is None} - {"isnat"}
)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case):
    assert_matches(rise.program(case.function).evaluate(*case.inputs), case.expected())


def test_every_term_survives_printing():
    for case in CASES:
        term = rise.program(case.function).trace(*case.inputs)
        assert rise.parse(str(term)) is term, case.name


def awkward(dtype):
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return np.append(np.array([0, 1, 2, 6, 9, -1, -4]).astype(dtype), np.array([limits.min, limits.max], dtype))
    return np.array([0, -0.0, 1, -1, 0.5, -2.5, 7, np.inf, -np.inf, np.nan]).astype(dtype)


@pytest.mark.parametrize("name", NUMPY_UFUNCS)
def test_ufunc_on_every_type(name):
    ufunc = getattr(np, name)
    assert getattr(rise, name) is UFUNCS[name]
    for dtype in DTYPES:
        x = awkward(dtype)
        inputs = [x] if ufunc.nin == 1 else [x[:, None], np.array([0, 3, -2, 2**40]) if name == "ldexp" else x]
        if name == "power" and dtype.kind == "i":
            inputs[1] = x[x >= 0]
        if name == "reciprocal" and dtype.kind in "biu":
            inputs = [x[x != 0]]
        try:
            with np.errstate(all="ignore"):
                expected = ufunc(*inputs)
        except TypeError:
            with pytest.raises(rise.RiseError, match=name):
                rise.program(ufunc).trace(*inputs)
        else:
            assert_matches(rise.program(ufunc).evaluate(*inputs), expected)


@pytest.mark.parametrize("function", [np.add, np.divide, np.less, lambda x, y: np.where(x > 1, x, y)])
def test_promotion_of_every_pair(function):
    operands = [np.ones(2, dtype) for dtype in DTYPES]
    for x, y in itertools.product(operands, [*operands, True, 2, 2.5]):
        try:
            expected = function(x, y)
        except TypeError:
            # `np.where` finds no common type for these, where a ufunc does.
            expected = x + y
        if x.dtype == BF16 and isinstance(y, float) and expected.dtype.kind == "f":
            expected = expected.astype(BF16)
        assert_matches(rise.program(function).evaluate(x, y), expected)


def test_random_subscripts():
    random, x = np.random.default_rng(0), numbers(3, 4, 5, 3)
    entries = [
        1,
        -1,
        None,
        ...,
        slice(None),
        slice(1, None),
        slice(None, None, -2),
        [0, 2],
        [[1], [0]],
        slice(9, 1, -1),
    ]
    tried = 0
    while tried < 150:
        key = tuple(entries[k] for k in random.integers(len(entries), size=random.integers(1, 6)))
        try:
            expected = x[key]
        except IndexError:
            continue
        changed = x.copy()
        np.add.at(changed, key, expected)
        assert_matches(
            rise.program(lambda a, key=key: (a[key], a.at[key].add(a[key]))).evaluate(x), (expected, changed)
        )
        tried += 1


def test_random_reshapes():
    random = np.random.default_rng(0)

    def shape():
        factors = random.permutation([2, 2, 3, 5, 1, 1])
        return [int(part.prod()) for part in np.split(factors, np.sort(random.integers(7, size=random.integers(5))))]

    for _ in range(100):
        x, target = np.arange(60).reshape(shape()), shape()
        assert_matches(rise.program(lambda a, target=target: a.reshape(target)).evaluate(x), x.reshape(target))


def test_halves_are_summed_in_single_precision():
    ones = np.ones((4096, 2), "f2")
    assert_matches(rise.program(lambda x: (x.sum(0), x.T @ x[:, 0])).evaluate(ones), [np.full(2, 4096, "f2")] * 2)
    assert rise.program(lambda x: x.mean()).evaluate(np.full(70_000, 3, "f2")) == 3


def test_functions_work_outside_a_program():
    x = numbers(3, 2000)
    assert_matches(rise.map(lambda row: rise.sum(row * row), x), (x * x).sum(1))
    assert_matches(rise.f16(x), x.astype("f2"))


def test_element_types_serve_as_dtypes():
    assert np.dtype(rise.bf16) == BF16 and np.zeros(1, rise.u8).dtype == rise.u8
    assert rise.f32 == np.float32 and rise.f32 != rise.f64
    assert_matches((rise.f32(0.1), rise.u8(np.int64(300)), rise.bool(2)), (np.float32(0.1), np.uint8(44), True))
