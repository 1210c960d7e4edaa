"""Python values, their types and their leaves."""

from functools import reduce

import numpy as np
import pytest
from ir_builders import same

from rise.ir.errors import LimitError, RiseOverflowError, RiseTypeError, RiseValueError, ShapeError
from rise.ir.sizes import Symbol
from rise.ir.types import F32, I32, I64, SCALAR_TYPES, TupleType, array_of
from rise.ir.values import assemble, bind_sizes, leaves_of, type_of

RECORDS = np.zeros(3, np.dtype([("id", "u1"), ("at", [("x", ">f4"), ("y", "f8", (2,))], (4,))], align=True))
RECORDS["id"], RECORDS["at"]["x"], RECORDS["at"]["y"] = [1, 2, 3], [4, 5, 6, 7], [8, 9]


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ((True, 1, 1.0, np.float16(1)), "(bool, i64, f64, f16)"),
        ({"a": [[1, 2]], "b": ()}, "{a: [1][2]i64, b: ()}"),
        (np.zeros((0, 2), ">i2"), "[0][2]i16"),
        (RECORDS, "[3]{id: u8, at: [4]{x: f32, y: [2]f64}}"),
        (RECORDS[0], "{id: u8, at: [4]{x: f32, y: [2]f64}}"),
    ],
)
def test_types_survive_a_round_trip_through_native_leaves(value, text):
    type_ = type_of(value)
    assert str(type_) == text
    leaves = leaves_of(value, type_)
    assert all(leaf.dtype.isnative for leaf in leaves)
    assert type_of(again := assemble(type_, leaves)) is type_
    same(tuple(leaves_of(again, type_)), tuple(leaves))


def test_leaves_are_views():
    assert np.shares_memory(leaves_of(RECORDS[::-1], type_of(RECORDS))[2], RECORDS)


def test_what_results_look_like():
    a, b, foreign = np.arange(2), np.ones(2, np.float32), object()
    pairs, records = (array_of((2,), TupleType((I64, F32), names)) for names in (None, ("a", "b")))
    same(assemble(pairs, [a, b]), (a, b))
    same(assemble(records, [a, b]), np.array([(0, 1), (1, 1)], [("a", "i8"), ("b", "f4")]))
    assert assemble(records, [foreign, foreign]) == {"a": foreign, "b": foreign}
    assert type(assemble(F32, [np.array(1, np.float32)])) is np.float32


def test_only_python_numbers_take_the_declared_type():
    same(leaves_of(3, F32)[0], np.array(3, np.float32))
    for value, type_ in ((np.float64(3), F32), (1.5, I32), ((1, 2), TupleType((I64,))), (RECORDS, F32)):
        with pytest.raises(RiseTypeError):
            leaves_of(value, type_)
    with pytest.raises(RiseOverflowError):
        leaves_of(256, SCALAR_TYPES["u8"])


@pytest.mark.parametrize(
    ("value", "error"),
    [
        *((value, RiseTypeError) for value in ("text", None, 1j, {1: 2}, np.ma.masked_array([1]))),
        ([[1], [2, 3]], RiseValueError),
        (1 << 63, RiseOverflowError),
        (reduce(lambda value, _: (value,), range(1000), 1), LimitError),
    ],
)
def test_what_is_not_a_value(value, error):
    with pytest.raises(error):
        type_of(value)


def test_sizes_are_bound_in_any_order():
    n = Symbol("n")
    assert bind_sizes([(2 * n, 3), (n,)], [(8, 3), (4,)]) == {n: 4}
    for shapes, message in (
        ([(9, 3), (4,)], "where n = 4"),
        ([(8, 2), (4,)], r"found \(8, 2\)"),
        ([(8,), (4,)], "shape"),
    ):
        with pytest.raises(ShapeError, match=message):
            bind_sizes([(2 * n, 3), (n,)], shapes)
    with pytest.raises(ShapeError, match="no argument has an axis of size n"):
        bind_sizes([(2 * n,)], [(8,)])
