import pickle

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from rise.ir.errors import RiseError
from rise.ir.types import SCALAR_TYPES
from rise.runtime.arrays import to_device

CUBE = np.arange(60, dtype=np.float32).reshape(3, 4, 5)
SUBSCRIPTS = [
    1,
    -1,
    np.s_[::-1],
    np.s_[:, 1:3, ::2],
    np.s_[..., 4],
    np.s_[None, 2, None],
    np.s_[1, 2, 3],
    np.s_[9:],
    (),
]


def records():
    dtype = np.dtype([("id", "u1"), ("at", ">f4", (3,)), ("inner", [("mass", "f8")])], align=True)
    array = np.zeros((4, 2), dtype)
    array["id"], array["at"] = np.arange(8).reshape(4, 2), np.arange(24).reshape(4, 2, 3)
    array["inner"]["mass"] = array["id"] / 2
    return array


@pytest.mark.parametrize("scalar", SCALAR_TYPES.values(), ids=str)
def test_every_element_type_comes_back(scalar):
    host = CUBE.astype(scalar.dtype)
    array = to_device(host)
    assert (array.shape, array.dtype, array.ndim, len(array), array.nbytes) == (
        (3, 4, 5),
        host.dtype,
        3,
        3,
        host.nbytes,
    )
    assert_array_equal(array.numpy(), host, strict=True)
    assert_array_equal(np.asarray(array.T[::-2]), host.T[::-2], strict=True)


@pytest.mark.parametrize("host", [CUBE, CUBE.transpose(1, 2, 0).copy().transpose(2, 0, 1), CUBE[::-1].astype(">f4")])
@pytest.mark.parametrize("subscript", SUBSCRIPTS, ids=str)
def test_subscripts_are_views(host, subscript):
    array = to_device(host)
    assert_array_equal(array[subscript].numpy(), host[subscript])
    assert_array_equal(array[subscript].T.numpy(), host[subscript].T)
    assert array[subscript].views[0].owner is array.views[0].owner


@pytest.mark.parametrize(
    ("subscript", "error"),
    [(3, IndexError), ((0,) * 4, IndexError), ([0], IndexError), (np.s_[::0], ValueError), ("x", ValueError)],
)
def test_bad_subscripts(subscript, error):
    with pytest.raises(error) as caught:
        to_device(CUBE)[subscript]
    assert isinstance(caught.value, RiseError)


def test_records():
    host = records()
    array = to_device(host)
    assert array.numpy().dtype == array.dtype and array.dtype.names == host.dtype.names
    assert_array_equal(array.T[1].numpy()["at"], host.T[1]["at"])
    assert_array_equal(array[1:]["at"][..., 2].numpy(), host[1:]["at"][..., 2])
    assert array[3, 1].numpy()["inner"]["mass"] == float(array["inner"]["mass"][3, 1]) == 3.5


def test_tuples_dicts_lists_and_scalars():
    pair, number = to_device(({"x": [1, 2], "y": CUBE}, ml_dtypes.bfloat16(1.5)))
    assert [int(item) for item in pair["x"]] == [1, 2]
    assert (number.shape, float(number)) == ((), 1.5)
    assert to_device(number) is number


def test_it_is_a_copy_and_pickles():
    host = CUBE.copy()
    array = to_device(host)
    host[:] = 0
    assert_array_equal(pickle.loads(pickle.dumps(array)).numpy(), CUBE)
