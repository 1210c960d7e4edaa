"""`bincount`, where its length does not depend on data."""

import numpy as np
import pytest

import rise

BYTES = np.array([0, 255, 7, 7, 3], np.uint8)


@pytest.mark.parametrize(
    ("x", "weights", "bins"),
    [
        (BYTES, None, 256),
        (BYTES, np.arange(5, dtype=np.float32) / 3, 300),
        (BYTES > 5, BYTES, 2),
        (BYTES[:0], None, 256),
    ],
)
def test_bincount_is_numpys(x, weights, bins):
    def count(x, weights):
        return np.bincount(x, weights, minlength=bins)

    np.testing.assert_array_equal(rise.program(count).evaluate(x, weights), count(x, weights), strict=True)


@pytest.mark.parametrize(
    ("x", "weights", "bins", "error", "message"),
    [
        (BYTES, None, 255, TypeError, "length is not known"),
        (BYTES.astype(np.int8), None, 256, TypeError, "length is not known"),
        (BYTES / 2, None, 256, TypeError, "length is not known"),
        (BYTES[None], None, 256, rise.ShapeError, "along one axis"),
        (BYTES, BYTES[:1], 256, rise.ShapeError, "along one axis"),
    ],
)
def test_refusals(x, weights, bins, error, message):
    with pytest.raises(error, match=message):
        rise.bincount(x, weights, bins)
