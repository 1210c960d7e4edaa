"""`argmin` and `argmax`: their answers, and the form in which the compiler sees them."""

import numpy as np
import pytest

import rise
from rise.ir.build import instantiate
from rise.ir.indexed import Red
from rise.ir.normalise import normalise
from rise.ir.ranking import ranking
from rise.ir.traverse import postorder
from rise.ir.types import I32, I64, SCALAR_TYPES

pytestmark = pytest.mark.parametrize("name", ["argmin", "argmax"])


@pytest.mark.parametrize("scalar", ["bool", "u8", "i32", "bf16", "f32"])
@pytest.mark.parametrize(("length", "index"), [(7, I32), (2**31 - 1, I32), (2**31, I64), (rise.Size("n"), I64)])
def test_the_normaliser_keeps_the_operator(name, scalar, length, index):
    term = rise.program(lambda a: getattr(a, name)(axis=1)).trace(rise.Array((3, length), getattr(rise, scalar)))
    (found,) = {part.op for part in postorder(normalise(term)) if isinstance(part, Red)}
    expected = ranking(name, SCALAR_TYPES[scalar], index)
    assert instantiate(found.body, found.params, expected.params) is expected.body
    assert rise.parse(str(term)) == term


@pytest.mark.parametrize("values", [[-np.inf, np.inf, np.nan, 0], np.array([-128, 127, 0], np.int8), [False, True]])
def test_ties_worst_values_and_nans_give_the_first_index(name, values):
    rows = np.stack(np.meshgrid(*[values] * 4), -1).reshape(-1, 4)
    term = rise.program(lambda a: getattr(a, name)(axis=1)).trace(rows)
    for form in (term, normalise(term)):
        np.testing.assert_array_equal(rise.evaluate(form, rows), getattr(rows, name)(axis=1), strict=True)
