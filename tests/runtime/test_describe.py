import numpy as np
import pytest

from rise.ir.errors import RiseError
from rise.ir.types import F32, F64, I64, Memory
from rise.lang.specs import Array
from rise.runtime.arrays import to_device
from rise.runtime.describe import Description, describe, signature

CUBE = np.zeros((2, 3, 4), np.float32)
RECORDS = np.zeros(3, [("a", "u1"), ("b", "f8", (2,))])


@pytest.mark.parametrize(
    ("host", "strides"),
    [
        (CUBE, (12, 4, 1)),
        (CUBE.T, (1, 4, 12)),
        (CUBE.swapaxes(1, 2), (12, 1, 4)),
        (CUBE.T.astype(">f4"), (1, 4, 12)),
        (CUBE[::-1], (12, 4, 1)),
        (CUBE.T[::2], (6, 2, 1)),
        (CUBE[:1].T, (1, 4, 1)),
        (CUBE[:, :0].T, (0, 2, 1)),
        (np.broadcast_to(CUBE[0], (5, 3, 4)), (12, 4, 1)),
        (np.zeros(33, np.uint8)[1:].view(np.float32), (1,)),
        ([[1, 2], [3, 4]], (2, 1)),
    ],
)
def test_host_arrays_are_described_as_they_are_uploaded(host, strides):
    assert describe(host).memories == (Memory("global", strides),)
    assert describe(host) == describe(to_device(host))


def test_device_arrays_keep_their_strides_and_alignment():
    array = to_device(CUBE)
    assert describe(array[:, ::-1, 1:]).memories == (Memory("global", (12, -4, 1), 4),)
    assert describe(array[1, 1:2, 2:]).memories == (Memory("global", (2, 1), 8),)
    assert describe(array[0, 0, 0]).memories == (Memory("global", ()),)


def test_scalars_go_by_value_and_only_pythons_are_weak():
    assert describe(2) == Description(I64, (None,))
    assert describe(2.0) == Description(F64, (None,))
    assert describe(np.float64(2)) == describe(np.array(2.0)) == Description(F64, (None,))


def test_compound_values():
    described = describe(({"x": to_device(RECORDS), "y": 1}, RECORDS))
    assert str(described.type) == "({x: [3]{a: u8, b: [2]f64}, y: i64}, [3]{a: u8, b: [2]f64})"
    fields = (Memory("global", (1,)), Memory("global", (2, 1)))
    assert described.memories == (*fields, None, *fields)


def test_a_spec_is_a_dense_array():
    assert describe(Array((2, 3, 4), F32)) == describe(CUBE)


def nested(depth):
    value = 1
    for _ in range(depth):
        value = (value,)
    return value


@pytest.mark.parametrize(
    "value", [np.ma.zeros(3), np.zeros(3, complex), np.zeros(3, object), "text", {1}, [[1], [1, 2]], {1: 2}]
)
def test_refused(value):
    with pytest.raises(RiseError):
        describe(value)


def test_endless_nesting_is_refused():
    with pytest.raises(RiseError, match="nest"):
        signature((nested(5000),))


def test_a_signature_determines_the_description():
    resident = to_device(CUBE)
    values = [1, 1.0, True, np.int64(1), np.float32(1), np.array(1), [1], [1.0], (1,), (1.0,), {"a": 1}, {"b": 1}]
    values += [CUBE, CUBE.T, CUBE.T.copy(), CUBE.view("i4"), RECORDS, RECORDS[0], np.zeros((), [("c", "u1")])[()]]
    values += [resident, resident.T, resident[0, 0, :2], resident[0, 0, 1:3], resident[0, 0, ::2]]
    assert len({signature((value,)) for value in values}) == len(values)
    for first, second in [(1, 2), (CUBE, CUBE + 1), (resident[0], resident[1]), ((1.0, [1]), (2.0, [2]))]:
        assert signature((first,)) == signature((second,)) and describe(first) == describe(second)
