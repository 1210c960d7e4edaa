import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rise
from rise import to_device

NAMED = ["aos", "soa", "aosoa"]
TABLE = np.arange(70 * 6, dtype=np.float32).reshape(70, 6)
CUBE = np.arange(70 * 6, dtype=np.int16).reshape(70, 2, 3)
FIELDS = [("kind", "u1"), ("at", "f4", (3,)), ("inner", [("mass", "f8"), ("spin", "i2")])]


def records(shape=(70,), align=False):
    array, generator = np.zeros(shape, np.dtype(FIELDS, align=align)), np.random.default_rng(0)
    for field in (array["kind"], array["at"], array["inner"]["mass"], array["inner"]["spin"]):
        field[...] = generator.integers(100, size=field.shape)
    return array


def stored(view, count):
    """The first elements of a view's memory, as they lie."""
    return view.device.download(view.rearranged(0, (count,), (1,)))


@pytest.mark.parametrize(
    "host",
    [
        TABLE,
        TABLE.T,
        TABLE[:64],
        TABLE[:33],
        TABLE[:1],
        TABLE[:0],
        TABLE[:, 0],
        CUBE,
        records(),
        records((40, 2), True),
    ],
    ids=lambda host: f"{host.shape}{host.dtype.kind}",
)
def test_every_conversion_keeps_the_values(host):
    layouts = [*NAMED, tuple(range(host.ndim))[::-1]]
    for first in layouts:
        for second in layouts:
            array = to_device(to_device(host, first), second)
            assert array.layout == pickle.loads(pickle.dumps(array)).layout == second
            assert to_device(array, second) is array
            assert_array_equal(array.numpy(), to_device(host).numpy(), strict=True)


def test_where_the_elements_lie():
    assert_array_equal(stored(to_device(TABLE.T, "aos").views[0], 420), TABLE.T.ravel())
    assert_array_equal(stored(to_device(CUBE, "soa").views[0], 420), CUBE.transpose(1, 2, 0).ravel())
    assert_array_equal(stored(to_device(CUBE, (-1, 0, 1)).views[0], 420), CUBE.transpose(2, 0, 1).ravel())
    assert_array_equal(stored(to_device(TABLE, "aosoa").views[0], 384), TABLE[:64].reshape(2, 32, 6).mT.ravel())
    views = to_device(records(), "aos").views
    assert [view.address - views[0].address for view in views] == [0, 4, 16, 24]
    assert {view.strides[0] * view.scalar.bytes for view in views} == {32}


def test_every_array_says_how_it_lies():
    arrays = [to_device(TABLE), to_device(TABLE).T, to_device(CUBE).transpose((1, 0, 2)), to_device(TABLE)[::2]]
    assert [array.layout for array in arrays] == ["aos", "soa", (1, 0, 2), None]
    assert to_device(TABLE, "aosoa")[32:].layout == "aosoa"


@pytest.mark.parametrize(
    ("subscript", "is_view"),
    [(37, True), (np.s_[32:], True), (np.s_[:40, ::-2], True), (np.s_[..., 1], True), (np.s_[65, None, 1:], True)]
    + [(np.s_[1:], False), (np.s_[::-3], False), (None, False)],
    ids=str,
)
def test_slices_of_groups(subscript, is_view):
    array = to_device(TABLE, "aosoa")
    assert_array_equal(array[subscript].numpy(), TABLE[subscript])
    assert_array_equal(array[subscript].T.numpy(), TABLE[subscript].T)
    assert (array[subscript].views[0].owner is array.views[0].owner) == is_view


@pytest.mark.parametrize("layout", NAMED)
def test_programs_take_records_in_any_layout(layout):
    moment = rise.program(lambda ps: (ps["at"] * ps["inner"]["mass"][:, None]).sum(axis=1) + ps["kind"])
    assert_array_equal(moment(to_device(records(), layout)), moment.evaluate(records()))


@pytest.mark.parametrize(
    "function",
    [lambda x: x.sum(axis=0), lambda x: x.T @ x, lambda x: x[3:] - x[:-3, ::-1], lambda x: x.reshape(-1).cumsum()],
)
def test_programs_take_tables_in_groups(function):
    program, array = rise.program(function), to_device(TABLE % 16, "aosoa")
    assert program.compile(array).plan.inputs[0].group_stride == 192
    assert_array_equal(program(array), function(TABLE % 16))


def test_a_kernel_takes_other_layouts_and_writes_to_them(tmp_path):
    rise.program(lambda x: x + 1).compile(to_device(TABLE, "aosoa")).save(tmp_path / "kernel.rise")
    for kernel in (rise.load(tmp_path / "kernel.rise"), rise.program(lambda x: x + 1).compile(TABLE)):
        assert_array_equal(kernel(TABLE), TABLE + 1)
        for layout in NAMED:
            array = to_device(TABLE, layout)
            assert kernel(array, out=array) is array
            assert_array_equal(array, TABLE + 1)


def test_a_slice_that_is_a_copy_is_no_out():
    with pytest.raises(ValueError, match="out: it is a copy"):
        rise.program(lambda x: x + 1)(TABLE, out=to_device(np.tile(TABLE, (2, 1)), "aosoa")[1:][:70])


@pytest.mark.parametrize(
    ("host", "layout", "message"),
    [(TABLE, bad, "a layout is 'aos'") for bad in ("tiled", "", 1, (0.0, 1.0))]
    + [(TABLE, bad, "not an order of this array's 2 axes") for bad in ((0,), (1, 1), (0, 2), (-3, 0))]
    + [(np.float32(1), "soa", "at least one axis")],
)
def test_bad_layouts(host, layout, message):
    with pytest.raises(rise.RiseError, match=message):
        to_device(host, layout)
