"""TF32 and split-precision products, in the interpreter."""

import numpy as np
import pytest

import rise
from rise.ir.normalise import normalise
from rise.ir.terms import Op, Var
from rise.ir.traverse import postorder
from rise.ir.types import F16, F64
from rise.lang.numpy.precision import truncate_tf32

ROUNDED_BITS = {
    0x3F800FFF: 0x3F800000,
    0x3F801000: 0x3F802000,  # a tie
    0x3F803000: 0x3F804000,
    0x3FFFF000: 0x40000000,
    0x00000FFF: 0x00000000,
    0x00001000: 0x00002000,
    0x7F7FD000: 0x7F7FE000,
    0x7F7FF000: 0x7F7FE000,  # would round up to infinity
    0x7F7FFFFF: 0x7F7FE000,
    0x7F800000: 0x7F800000,
    0x7F800001: 0x7FC00000,  # would truncate to infinity
    0x7FFFFFFF: 0x7FFFE000,  # would carry into the sign
}


def signed(bits):
    return np.array([each | sign for each in bits for sign in (0, 1 << 31)], np.uint32)


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def matmul(precision):
    return rise.program(lambda a, b: rise.matmul(a, b, precision=precision))


@pytest.mark.parametrize("run", ["evaluate", "__call__"])
def test_rounding_and_truncation_bit_for_bit(run):
    bits = signed(ROUNDED_BITS)
    rounded, truncated = getattr(rise.program(lambda x: (rise.tf32(x), truncate_tf32(x))), run)(bits.view(np.float32))
    assert rounded.view(np.uint32).tolist() == signed(ROUNDED_BITS.values()).tolist()
    assert truncated.view(np.uint32).tolist() == (bits >> 13 << 13).tolist()


def test_tf32_takes_scalars_and_other_types():
    assert rise.tf32(2049) == 2050 and rise.tf32(2049).dtype == np.float32
    np.testing.assert_array_equal(rise.tf32(np.array([[1 + 2.0**-12]])), np.ones((1, 1), np.float32), strict=True)


@pytest.mark.parametrize("name", ["round_tf32", "truncate_tf32"])
@pytest.mark.parametrize("scalar", [F16, F64], ids=str)
def test_the_operations_take_only_f32(name, scalar):
    with pytest.raises(TypeError, match=f"{name} does not take"):
        Op(name, (Var("x", scalar),))


def test_the_default_is_the_plain_product():
    a = normal(3, 3)
    assert matmul("f32").trace(a, a) is matmul(None).trace(a, a) is rise.program(lambda a, b: a @ b).trace(a, a)


def test_tf32_rounds_each_factor():
    a, b = normal(5, 70), normal(70, 6)
    expected = rise.tf32(a).astype(np.float64) @ rise.tf32(b).astype(np.float64)
    np.testing.assert_array_equal(matmul("tf32").evaluate(a, b), expected.astype(np.float32))


@pytest.mark.parametrize("scale", [1e-15, 1, 1e5])
@pytest.mark.parametrize("shape", [np.abs, np.positive])
def test_split_is_as_accurate_as_f32(shape, scale):
    a, b = shape(normal(8, 4096)) * scale, shape(normal(4096, 8)) * scale
    exact = a.astype(np.float64) @ b.astype(np.float64)
    in_f32 = np.cumsum(a[:, :, None] * b, axis=1)[:, -1]
    assert np.abs(matmul("split").evaluate(a, b) - exact).max() <= np.abs(in_f32 - exact).max()


@pytest.mark.parametrize(("precision", "worst", "typical"), [("tf32", 2**-10, 2**-11), ("split", 2**-18, 2**-22)])
def test_the_error_of_one_product(precision, worst, typical):
    a, b = (normal(*shape) * np.float32(10) ** np.resize(np.float32([-9, 0, 9]), shape) for shape in [(99, 1), (1, 99)])
    error = np.abs(matmul(precision).evaluate(a, b) / (a.astype(np.float64) * b) - 1)
    assert error.max() <= worst and np.median(error) <= typical


def test_split_keeps_infinities_nans_and_overflow():
    magnitudes = np.float32([0, 1e-45, 1e-40, 1e-20, 0.3, 1, 1.9999, 2047.9, 2049.9, 1.0007e25, 3.4e38, np.inf, np.nan])
    values = np.concatenate([magnitudes, -magnitudes, signed([0x7F800001]).view(np.float32)])
    found = matmul("split").evaluate(values[:, None], values[None])
    with np.errstate(all="ignore"):
        expected = values[:, None] * values
    accurate = np.minimum.outer(abs(values), abs(values)) >= 1e-20
    compared = accurate | ~np.isfinite(expected)
    np.testing.assert_allclose(found[compared], expected[compared], rtol=2**-18, atol=1e-44)
    assert np.isfinite(found[~compared]).all()


@pytest.mark.parametrize(("precision", "tolerance"), [("tf32", 1e-2), ("split", 1e-5)])
@pytest.mark.parametrize(
    ("name", "before", "shapes"),
    [
        *((name, (), [(4, 4), (4, 4)]) for name in ("dot", "inner", "tensordot", "vdot", "outer", "vecdot")),
        ("matmul", (), [(2, 1, 3, 4), (5, 4, 2)]),
        ("dot", (), [(), ()]),
        ("einsum", ("ij,jk,kl",), [(3, 4), (4, 5), (5, 2)]),
        ("einsum", ("ii,ij->j",), [(3, 3), (3, 2)]),
    ],
)
def test_every_contraction_takes_a_precision(name, before, shapes, precision, tolerance):
    arrays = [normal(*shape) for shape in shapes]
    program = rise.program(lambda *xs: getattr(rise, name)(*before, *xs, precision=precision))
    term, expected = program.trace(*arrays), getattr(np, name)(*before, *arrays)
    np.testing.assert_allclose(program.evaluate(*arrays), expected, tolerance, tolerance, strict=True)
    products = [part for part in postorder(normalise(term)) if isinstance(part, Op) and part.name == "multiply"]
    assert {factor.name for product in products for factor in product.args} == {"truncate_tf32"}
    assert rise.parse(str(term)) == term


@pytest.mark.parametrize(
    ("precision", "dtype", "error", "message"),
    [
        ("high", np.float32, ValueError, "matmul: the precision 'high' is not one of f32, tf32, split"),
        (["tf32"], np.float32, ValueError, "is not one of"),
        ("split", np.float64, TypeError, "needs an f32 result, found f64"),
        ("tf32", np.float16, TypeError, "needs an f32 result, found f16"),
    ],
)
def test_refusals(precision, dtype, error, message):
    with pytest.raises(error, match=message) as caught:
        matmul(precision).trace(*[rise.Array((2, 2), dtype)] * 2)
    assert isinstance(caught.value, rise.RiseError)
