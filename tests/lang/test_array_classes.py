"""An array whose class has arithmetic of its own is refused wherever it appears, with the conversion to write."""

import array
import collections
import enum
import re

import numpy as np
import pytest

import rise

A = np.arange(1.0, 5.0).reshape(2, 2)
square = rise.program(lambda a: a * a)


class Metres(np.ndarray):
    def __array_ufunc__(self, *args, **keywords):
        return NotImplemented


class Modular:
    def __array__(self, dtype=None, copy=None):
        return A

    def __mul__(self, other):
        return NotImplemented


class Labelled(np.ndarray):
    label = "harmless"


CLASSES = {
    "matrix": (lambda: A.view(np.matrix), "np.asarray(a)"),
    "masked": (lambda: np.ma.masked_greater(A, 3), "a.filled(value)"),
    "subclass": (lambda: A.view(Metres), "np.asarray(a)"),
    "array-like": (Modular, "np.asarray(a)"),
    "Series": (lambda: pytest.importorskip("pandas").Series([1.0, np.nan]), "a.to_numpy()"),
    "DataFrame": (lambda: pytest.importorskip("pandas").DataFrame(A), "a.to_numpy()"),
    "Index": (lambda: pytest.importorskip("pandas").Index(A[0]), "a.to_numpy()"),
    "xarray": (lambda: pytest.importorskip("xarray").DataArray(A), "a.to_numpy()"),
    "csr": (lambda: pytest.importorskip("scipy.sparse").csr_matrix(A), "a.toarray()"),
    "dok": (lambda: pytest.importorskip("scipy.sparse").dok_array(A), "a.toarray()"),
}
USES = [
    square,
    square.evaluate,
    lambda a: square.compile(A)(a),
    lambda a: square([a, a]),
    lambda a: square(A, out=a),
    lambda a: rise.program(lambda d: d["pair"][0])({"pair": (a, 1)}),
    lambda a: rise.program(lambda x: x * a)(A),
    lambda a: rise.program(lambda x: a * x)(A),
    lambda a: rise.program(lambda x: np.add(x, a))(A),
    lambda a: rise.program(lambda x: x + rise.asarray([a, a], rise.f32))(A),
    rise.to_device,
    rise.mean,
]


@pytest.mark.parametrize("kind", CLASSES)
def test_a_class_with_its_own_meaning_is_refused(kind):
    make, conversion = CLASSES[kind]
    square(A)
    for use in USES:
        with pytest.raises(rise.RiseError, match=re.escape(conversion)):
            use(make())


def test_the_refusal_names_the_users_line():
    masked = np.ma.masked_greater(A, 3)
    with pytest.raises(TypeError, match=r"test_array_classes.py:\d+: a numpy.MaskedArray has a mask"):
        rise.program(lambda x: masked * x)(A)


def test_classes_that_only_hold_numbers_are_taken(tmp_path):
    mapped = np.memmap(tmp_path / "a", A.dtype, "w+", shape=A.shape)
    mapped[:] = A
    image = pytest.importorskip("PIL.Image").fromarray(A.astype("u1"))
    for plain in (mapped, A.view(Labelled), A.tolist(), memoryview(A), array.array("d", A[0]), range(3), image):
        expected = np.asarray(plain) ** 2
        np.testing.assert_array_equal(square.evaluate(plain), expected)
        np.testing.assert_array_equal(rise.multiply(plain, plain), expected)
    records = np.rec.fromarrays(A, names="x,y")
    assert rise.program(lambda r: r.x * r.y).evaluate(records).tolist() == [3, 8]


def overriding(base, name):
    return type("Own", (base,), {name: lambda *args: 0})


@pytest.mark.parametrize(
    ("value", "conversion"),
    [
        (overriding(float, "__add__")(350), "float(a)"),
        (overriding(int, "__radd__")(3), "int(a)"),
        (overriding(np.float32, "__neg__")(3), "np.asarray(a)"),
        (enum.IntFlag("Flags", "A B").A, "int(a)"),
        (overriding(tuple, "__add__")((A, A)), "tuple(a)"),
        (overriding(dict, "__getitem__")(a=2), "dict(a)"),
        (collections.Counter(a=2), "dict(a)"),
        (A.view(overriding(np.ndarray, "__getitem__")), "np.asarray(a)"),
        (A.view(overriding(np.ndarray, "std")), "np.asarray(a)"),
    ],
    ids=lambda value: type(value).__mro__[1].__name__,
)
def test_an_argument_that_overrides_an_operation_is_refused(value, conversion):
    program = rise.program(lambda x, other: x)
    for run in program, program.evaluate, program.compile:
        for argument in value, {"inner": (value,)}:
            with pytest.raises(rise.RiseError, match=re.escape(conversion)):
                run(A, argument)


def test_subclasses_that_keep_their_meaning_are_taken():
    class Vector(collections.namedtuple("Vector", "a b")):
        def __add__(self, other):
            return Vector(self.a + other.a, self.b + other.b)

    flag = enum.IntFlag("Flags", "A B").A
    for function, argument in [
        (lambda n: A * n, enum.IntEnum("Level", "LOW HIGH").HIGH),
        (lambda v: (v + v)[0], Vector(A, A)),
        (lambda d: d["a"], collections.OrderedDict(a=A)),
        (lambda d: d["a"], collections.defaultdict(int, a=A)),
        (lambda a: a * ~flag, A),
    ]:
        np.testing.assert_array_equal(rise.program(function).evaluate(argument), function(argument))


def test_a_list_is_seen_as_an_array():
    assert rise.program(lambda a, b: np.max(a + b)).evaluate([1, 2], [3, 4]) == 6
