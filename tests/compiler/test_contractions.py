"""Contractions with any operators in registers, and products that reach tensor cores however they hide."""

import numpy as np
import pytest
from checking import (
    TARGETS,
    assert_same,
    check_variants,
    normal,
    on_tensor_cores,
    planned,
    rules_in,
    scratch_bytes,
    whole,
)
from numpy.lib.stride_tricks import sliding_window_view

import rise

CONTRACTIONS = {
    "product": lambda a, b: a @ b,
    "min-plus": lambda a, b: (a[:, :, None] + b[None]).min(1),
    "L1 distance": lambda a, b: abs(a[:, None] - b.T[None]).sum(2),
}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", CONTRACTIONS)
def test_register_tiles(name, dtype, target):
    a, b = whole((135, 76), dtype), whole((76, 140), dtype)
    b = np.asfortranarray(b) if name == "L1 distance" else b
    kernels = check_variants(CONTRACTIONS[name], a, b, limit=5, target=target)
    assert any("stage" in rules_in(kernel) for kernel in kernels)
    large = planned(CONTRACTIONS[name], (2048, 2048), (2048, 2048), dtype=dtype, target=target)
    assert "stage" in rules_in(large) and not on_tensor_cores(large) and not large.plan.scratch
    assert "pipeline" in rules_in(large) or target == "sm_80"


def nearest(x, centres):
    return ((centres * centres).sum(1) - 2 * (x @ centres.T)).argmin(1)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_nearest_centres(dtype, target):
    kernels = check_variants(nearest, whole((203, 72), dtype), whole((301, 72), dtype), limit=6, target=target)
    assert any("reduce_fragment" in rules_in(kernel) for kernel in kernels)


@pytest.mark.parametrize("target", ["sm_80", "sm_90"])
def test_distances_are_never_stored(target):
    def with_costs(x, centres):
        costs = (centres * centres).sum(1) - 2 * (x @ centres.T)
        return costs.argmin(1), costs.min(1)

    for function in (nearest, with_costs, lambda x, c: (x @ c.T).max(0), lambda x, c: np.exp(x @ c.T).sum()):
        kernel = planned(function, (1 << 20, 128), (1024, 128), dtype=np.float16, target=target)
        assert on_tensor_cores(kernel) and scratch_bytes(kernel) <= 1 << 23


@pytest.mark.parametrize("target", TARGETS)
def test_any_reduction_after_a_product(target):
    a, b = whole((70, 64)), whole((64, 203))

    def last_positive(a, b):
        return rise.map(lambda row: rise.reduce(lambda x, y: rise.where(y > 0, y, x), row, 0), (a @ b).clip(0))

    expected = rise.program(last_positive).evaluate(a, b)
    assert any(map(on_tensor_cores, check_variants(last_positive, a, b, expected=expected, limit=8, target=target)))
    check_variants(lambda a, b: (a @ b).max(0), a, b, limit=2, target=target)
    check_variants(lambda a, b: abs(a.astype(np.float32) @ b).sum(), a, b, limit=2, target=target)


def convolution(layout, mode="constant", step=1):
    """The function, and the same in NumPy."""
    planes = [layout.index(axis) for axis in "hw"]
    widths = [(1, 1) if axis in planes else (0, 0) for axis in range(4)]
    subscripts = f"{layout}rs,ocrs->{layout.replace('c', 'o')}"
    strided = tuple(slice(None, None, step if axis in planes else 1) for axis in range(4))

    def function(x, w):
        return np.einsum(subscripts, sliding_window_view(np.pad(x, widths, mode), (3, 3), planes)[strided], w)

    return function


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("layout", "channels", "mode", "step"),
    [("nhwc", 72, "constant", 1), ("nchw", 40, "constant", 1), ("nhwc", 32, "edge", 2), ("nchw", 3, "reflect", 1)],
)
def test_convolution(layout, channels, mode, step, target):
    x = whole([{"n": 3, "h": 9, "w": 11, "c": channels}[axis] for axis in layout])
    kernels = check_variants(convolution(layout, mode, step), x, whole((40, channels, 3, 3)), limit=4, target=target)
    assert on_tensor_cores(kernels[0])


@pytest.mark.parametrize("layout", ["nhwc", "nchw"])
def test_convolution_builds_no_array_of_windows(layout):
    shape = [{"n": 32, "h": 56, "w": 56, "c": 64}[axis] for axis in layout]
    kernel = planned(convolution(layout), shape, (256, 64, 3, 3), dtype=np.float16)
    assert {"wgmma_f16", "specialise_warps"} <= rules_in(kernel)
    assert scratch_bytes(kernel) <= 2 * (np.prod(shape) * (layout == "nchw") + 256 * 64 * 9)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("subscripts", "shapes"),
    [
        ("abk,kc->abc", [(13, 6, 64), (64, 72)]),
        ("aij,bij->ab", [(70, 5, 8), (66, 5, 8)]),
        ("bqhd,bkhd->bhqk", [(2, 40, 3, 32), (2, 48, 3, 32)]),
        ("ki,kj->ij", [(300, 72), (300, 72)]),
        ("ik,kj->ij", [(5, 520), (520, 200)]),
        ("bik,bkj->bij", [(23, 16, 16), (23, 16, 16)]),
        ("bik,bkj->bij", [(9, 20, 24), (9, 24, 12)]),
    ],
)
def test_einsum(subscripts, shapes, target):
    args = [whole(shape, seed=seed) for seed, shape in enumerate(shapes)]
    assert on_tensor_cores(check_variants(lambda a, b: np.einsum(subscripts, a, b), *args, limit=4, target=target)[0])


def test_gathered_rows_are_not_copied_first():
    x, rows, w = whole((50, 64)), np.random.default_rng(0).integers(-50, 50, 333), whole((64, 72))
    assert on_tensor_cores(check_variants(lambda x, rows, w: x[rows] @ w, x, rows, w, limit=6)[0])


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("left", "right"), [(np.int8, np.int8), (np.uint8, np.int8), (np.uint8, np.uint8)])
def test_bytes_into_i32(left, right, target):
    generator = np.random.default_rng(0)
    a, b = generator.integers(0, 256, (70, 160)).astype(left), generator.integers(0, 256, (160, 90)).astype(right)
    for operand in (b, np.asfortranarray(b)):
        kernels = check_variants(lambda a, b: np.matmul(a, b, dtype=np.int32), a, operand, limit=3, target=target)
        assert on_tensor_cores(kernels[0])


def test_bytes_in_other_sums():
    a, b = whole((70, 96), np.int8) * 40, whole((96, 72), np.int8) * 40
    for function in (np.matmul, lambda a, b: (a.astype(np.int32)[:, :, None] * b.astype(np.int32)).sum(1)):
        assert on_tensor_cores(check_variants(function, a, b, limit=1)[0])


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("precision", ["tf32", "split"])
def test_f32_products_by_name(precision, target):
    program, a, b = (
        rise.program(lambda a, b: rise.matmul(a, b, precision=precision)),
        normal((70, 100)),
        normal((100, 72)),
    )
    assert on_tensor_cores(
        check_variants(program, a, b, expected=program.evaluate(a, b), tolerance=1e-6, limit=4, target=target)[0]
    )


@pytest.mark.parametrize("transform", [abs, np.positive])
def test_split_precision_is_as_good_as_f32(transform):
    a, b = transform(normal((64, 4096))), transform(normal((4096, 64)))
    exact = a.astype(np.float64) @ b
    split, plain = (
        rise.program(lambda a, b, name=name: rise.matmul(a, b, precision=name)) for name in ("split", "f32")
    )
    assert "add_apart" in rules_in(split.compile(a, b))
    assert np.linalg.norm(split(a, b) - exact) <= 2 * np.linalg.norm(plain(a, b) - exact)


def test_split_precision_keeps_special_values():
    values = np.array([0, 1.0001, -3.3, 1e30, -1e30, 1e-42, np.finfo(np.float32).max, np.inf, -np.inf, np.nan, 1], "f4")
    a, b = np.zeros((64, 32), np.float32), np.zeros((32, 64), np.float32)
    a[: len(values), 0] = b[0, : len(values)] = values
    found = rise.program(lambda a, b: rise.matmul(a, b, precision="split"))(a, b)
    with np.errstate(all="ignore"):
        expected = a[:, :1] * b[:1]
    assert_same(*(np.where(np.isfinite(x), 0, x) for x in (found, expected)))


@pytest.mark.parametrize("function", [lambda a, b: -a @ b, lambda a, b: 1 - 2 * a @ b, lambda a, b: a @ (b * -4)])
def test_an_exact_weight_on_halves_leaves_the_product(function):
    check_variants(function, whole((70, 64)), whole((64, 72)), limit=2)
    kernel = planned(function, (4096, 4096), (4096, 4096), dtype=np.float16)
    assert on_tensor_cores(kernel) and not scratch_bytes(kernel)


def test_a_weight_that_rounds_halves_stays_inside():
    a, b = normal((256, 64), np.float16) / 4096, whole((64, 256))
    for weight in (3, 1 / 64):
        expected = (weight * a).astype(np.float64) @ b
        found = rise.program(lambda a, b, w=weight: rise.f32(w * a) @ rise.f32(b))(a, b)
        assert_same(found, expected.astype(np.float32), 1e-6)


def test_a_product_of_halves_is_stored_as_halves():
    def gated(x, up, gate):
        return (x @ up) * (x @ gate)

    check_variants(gated, whole((70, 64)), whole((64, 72)), whole((64, 72), seed=1), limit=2)
    assert scratch_bytes(planned(gated, *[(4096, 4096)] * 3, dtype=np.float16)) == 2 * 4096**2


def test_a_small_deep_product_fills_the_device():
    check_variants(lambda x: x.T @ x, whole((20000, 16), np.float32), limit=2)
    assert planned(lambda x: x.T @ x, (1 << 20, 16)).launches[0].blocks >= 256


@pytest.mark.parametrize(
    ("function", "dtype"),
    [
        (lambda a, b: (a @ b).argmin(1), np.uint8),
        (lambda a, b: (a @ b).max(1), np.int8),
        (lambda a, b: (-2 * a @ b).argmin(1), np.float16),
        (lambda a, b: (0.5 * a.astype("f4") @ b.astype("f4") + 1).sum(1), np.float16),
    ],
)
def test_a_reduction_sees_what_a_rule_took_out_of_its_product(function, dtype):
    kernels = check_variants(function, whole((70, 64), dtype), whole((64, 72), dtype))
    assert any("reduce_fragment" in rules_in(kernel) and on_tensor_cores(kernel) for kernel in kernels)
