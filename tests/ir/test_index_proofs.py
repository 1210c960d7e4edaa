"""Intervals hold every value that the interpreter computes, and indices that they prove in range are not checked."""

import random

import numpy as np
import pytest

import rise
from rise.ir.errors import RiseTypeError
from rise.ir.indexed import Checked, Gen, Read
from rise.ir.normalise import normalise
from rise.ir.normalise.intervals import Intervals, of_type
from rise.ir.operations import OPERATIONS
from rise.ir.sizes import Axis
from rise.ir.terms import Cast, Idx, Lambda, Op, Tuple, const, table
from rise.ir.traverse import postorder
from rise.ir.types import BOOL, SCALAR_TYPES, type_of_dtype

TYPES = list(SCALAR_TYPES.values())
INTEGERS = [0, 1, 2, 3, 7, 8, 31, 63, 64, 100, 127, 128, 255, 2049, 2**15, 2**24 + 1, 2**31, 2**53 + 1, 2**63 - 1]
FLOATS = [0, 1e-30, 0.1, 0.5, 0.999, 1, 2.5, 7, 127.5, 255.9, 65504, 2.0**31, 3e38, np.inf, np.nan]
POINT = Axis("i", 64)


def random_leaf(chance, scalar):
    """A constant, or a read of a table of a few awkward values."""
    magnitudes = FLOATS if scalar.kind == "f" else INTEGERS
    magnitudes, signs = magnitudes[: chance.randint(2, 2 * len(magnitudes))], chance.choice([[1], [1], [-1], [1, -1]])
    pool = [const(chance.choice(magnitudes) * chance.choice(signs), scalar) for _ in range(chance.randint(1, 4))]
    column = np.array([chance.choice(pool).value for _ in range(POINT.extent)], scalar.dtype)
    return pool[0] if len(pool) == 1 else Read(table(column), (Idx(POINT),))


def random_terms(chance):
    scalars = chance.sample(TYPES, 2)
    terms = [Idx(POINT - 5), *(random_leaf(chance, scalar) for scalar in [BOOL, *scalars * 6])]
    while len(terms) < 150:
        name, first = chance.choice([*OPERATIONS, *["cast"] * 8, "where"]), chance.choice(terms)
        alike = [term for term in terms if term.type is first.type]
        if name == "cast":
            terms.append(Cast(first, chance.choice(chance.choice([scalars, TYPES]))))
            continue
        operands = [first, *(chance.choice(alike) for _ in range(1, OPERATIONS[name].arity))]
        try:
            term = Op(name, (terms[1], *operands[:2]) if name == "where" else tuple(operands))
        except RiseTypeError:
            continue
        # Most unbounded terms are dropped, or soon nothing else would be left.
        if chance.random() < 0.1 or Intervals({}).of(term) != of_type(term.type):
            terms.append(term)
    return terms


@pytest.mark.parametrize("seed", range(40))
def test_every_value_lies_in_its_interval(seed):
    terms, intervals = random_terms(random.Random(seed)), Intervals({})
    for term, values in zip(terms, rise.evaluate(Lambda((), Gen((POINT,), Tuple(tuple(terms))))), strict=True):
        low, high, nan = intervals.of(term)
        exact = values.astype(np.float64) if term.type.kind == "f" else values
        assert all(low <= value <= high or (nan and value != value) for value in exact.tolist()), term


def long_chain(x):
    x = x & 3
    for _ in range(1500):
        x = 7 - x
    return x


def shifted(x):
    return rise.pad(x % 8, 1, constant_values=7)[:-2]


# Each gives indices for an axis of length 8.
PROVED = {
    "type": (np.uint8, lambda x: x // 32),
    "bool": (np.float32, lambda x: rise.i32(x > 0) * 7),
    "clip": (np.int64, lambda x: x.clip(0, 7)),
    "clip after a cast": (np.float32, lambda x: rise.i32(x).clip(0, 7)),
    "fmax drops NaN": (np.float32, lambda x: rise.i32(rise.minimum(rise.fmax(x, 0), 7.9))),
    "scaled bytes": (np.uint8, lambda x: rise.i32(rise.floor(rise.f32(x) / 256 * 8))),
    "remainder": (np.int32, lambda x: x % 8),
    "mask": (np.int64, lambda x: x & 7),
    "shift": (np.uint32, lambda x: x >> 29),
    "packed": (np.int32, lambda x: (x & 1) << 2 | x % 3),
    "table": (np.uint8, lambda x: rise.asarray(np.arange(256) % 8)[x]),
    "where": (np.int32, lambda x: rise.where(x > 0, x % 4 + 4, 0)),
    "pad": (np.int32, shifted),
    "argmin": (np.float32, lambda x: abs(x[:, None] - rise.arange(8)).argmin(axis=1)),
    "max": (np.int32, lambda x: rise.maximum((x[:, None] % rise.arange(1, 9)).max(axis=1), 0)),
    "long chain": (np.int32, long_chain),
}
UNPROVED = {
    "type": (np.uint8, lambda x: x // 31),
    "one bound": (np.int64, lambda x: rise.minimum(x, 7)),
    "too negative": (np.int64, lambda x: x.clip(-9, 7)),
    "clip keeps NaN": (np.float32, lambda x: rise.i32(x.clip(0, 7))),
    "wrapping": (np.uint8, lambda x: x % 8 - 1),
    "least integer": (np.int8, lambda x: rise.minimum(abs(x), 7)),
    "huge": (np.uint64, lambda x: rise.maximum(x, 1)),
    "sum": (np.uint8, lambda x: (x % 8).cumsum()),
    "faulty read": (np.uint8, lambda x: rise.arange(8)[x]),
}
USES = {
    "gather": lambda indices, ys: ys[indices],
    "scatter": lambda indices, ys: ys.at[indices].add(1),
}


def normalised(dtype, index, use):
    """The traced and the normalised program, and arguments that include the type's extremes."""
    x = np.array([*of_type(type_of_dtype(np.dtype(dtype)))[:2], 0, 3, 9, 100], dtype)
    args = np.append(x, dtype(np.nan)) if dtype is np.float32 else x, np.arange(8) * 10
    term = rise.program(lambda x, ys: USES[use](index(x), ys)).trace(*args)
    return term, normalise(term), args


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("name", PROVED)
def test_proved_indices_are_neither_checked_nor_wrapped(name, use):
    term, normal, args = normalised(*PROVED[name], use)
    assert not isinstance(normal.body.body, Checked)
    assert not any(isinstance(t, Op) and t.name == "less" and t.args[1] is Idx(0) for t in postorder(normal))
    np.testing.assert_array_equal(rise.evaluate(normal, *args), rise.evaluate(term, *args))


@pytest.mark.parametrize("use", USES)
def test_negative_indices_wrap_with_no_check(use):
    term, normal, args = normalised(np.int8, lambda x: x >> 4, use)
    assert not isinstance(normal.body.body, Checked)
    np.testing.assert_array_equal(rise.evaluate(normal, *args), rise.evaluate(term, *args))


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("name", UNPROVED)
def test_other_indices_still_fault(name, use):
    term, normal, args = normalised(*UNPROVED[name], use)
    for form in (term, normal):
        with pytest.raises(IndexError):
            rise.evaluate(form, *args)
