"""Matrix products reach tensor cores by rules, however they are spelled, laid out or sized."""

import numpy as np
import pytest
from checking import TARGETS, assert_same, bf16, check_variants, normal, on_tensor_cores, rules_in, whole

import rise


def dot(xs, ys):
    return rise.reduce(lambda a, b: a + b, rise.map(lambda x, y: rise.f32(x) * rise.f32(y), xs, ys), 0)


def matmul(a, b):
    return rise.map(lambda row: rise.map(lambda column: dot(row, column), rise.transpose(b)), a)


def exact(a, b, dtype=np.float32):
    return (a.astype(np.float64) @ b.astype(np.float64)).astype(dtype)


def check_default(function, args, expected, target, tolerance=0.0):
    kernel = rise.program(function).compile(*args, target=target)
    assert on_tensor_cores(kernel)
    assert_same(kernel(*args), expected, tolerance)
    return kernel


def multiply_add(a, b):
    def inner(row, column):
        return rise.reduce(lambda s, p: s + rise.f32(p[0]) * rise.f32(p[1]), rise.zip(row, column), 0)

    return a.map(lambda row: b.T.map(lambda column: inner(row, column)))


def with_indices(a, b):
    def element(i, j):
        return rise.generate(lambda k: rise.f32(a[i, k]) * rise.f32(b[k, j]), a.shape[1]).sum()

    return rise.generate(element, (a.shape[0], b.shape[1]))


SPELLINGS = {
    "operator": lambda a, b: rise.f32(a) @ rise.f32(b),
    "indices": with_indices,
    "broadcast": lambda a, b: (rise.f32(a)[:, :, None] * rise.f32(b)[None]).sum(axis=1),
    "swapped factors": lambda a, b: a.map(lambda row: b.T.map(lambda column: dot(column, row))),
    "multiply-add": multiply_add,
    "columns first": lambda a, b: b.T.map(lambda column: a.map(lambda row: dot(row, column))).T,
    "einsum": lambda a, b: rise.einsum("ik,kj->ij", rise.f32(a), rise.f32(b)),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gets_the_same_kernel(spelling):
    args = rise.Array((1024, 512), rise.f16), rise.Array((512, 2048), rise.f16)
    kernel, reference = (rise.program(f).compile(*args, target="sm_90") for f in (SPELLINGS[spelling], matmul))
    assert kernel.source == reference.source


def test_half_precision_spellings_get_the_same_kernel():
    args = rise.Array((1024, 512), rise.bf16), rise.Array((512, 2048), rise.bf16)
    spellings = [
        lambda a, b: a @ b,
        lambda a, b: (b[None] * a[:, :, None]).sum(1),
        lambda a, b: rise.bf16(matmul(a, b)),
    ]
    assert len({rise.program(f).compile(*args, target="sm_90").source for f in spellings}) == 1


def test_the_default_uses_each_targets_own_primitives():
    args = [rise.Array((4096, 4096), rise.f16)] * 2
    hopper, ampere = (rise.program(lambda a, b: a @ b).compile(*args, target=t) for t in ("sm_90", "sm_80"))
    assert {"wgmma_f16", "tma_load", "tma_store", "stmatrix", "specialise_warps"} <= rules_in(hopper)
    assert {"mma_sync_f16", "ldmatrix", "cp_async", "pipeline"} <= rules_in(ampere)
    assert len(hopper.launches) == len(ampere.launches) == 1


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("a_order", "b_order"), ["CC", "CF", "FC", "FF"])
@pytest.mark.parametrize("dtype", [np.float16, bf16])
def test_all_four_memory_orders(dtype, a_order, b_order, target):
    a, b = np.asarray(whole((200, 136), dtype), order=a_order), np.asarray(whole((136, 264), dtype), order=b_order)
    kernel = check_default(matmul, (a, b), exact(a, b), target)
    assert len(kernel.launches) == 1


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("m", "k", "n"), [(1, 1, 1), (1, 64, 200), (200, 64, 1), (70, 1, 90), (131, 67, 257), (7, 1031, 5), (300, 200, 500)]
)
def test_any_size(m, k, n, target):
    a, b = whole((m, k)), whole((k, n), seed=1)
    check_default(lambda a, b: a @ b, (a, b), exact(a, b, np.float16), target)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("m", "k", "n"), [(264, 200, 392), (129, 131, 67), (64, 2048, 128)])
def test_explored_variants(m, k, n, target):
    a, b = whole((m, k)), whole((k, n), seed=1)
    kernels = check_variants(lambda a, b: a @ b, a, b, expected=exact(a, b, np.float16), limit=12, target=target)
    assert len({frozenset(rules_in(kernel)) for kernel in kernels}) > 5


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("left", "right"), [((3, 70, 64), (3, 64, 72)), ((5, 33, 17), (17, 40)), ((2, 1, 64, 32), (3, 32, 64))]
)
def test_batches(left, right, target):
    a, b = whole(left), whole(right, seed=1)
    check_default(lambda a, b: a @ b, (a, b), exact(a, b, np.float16), target)


EPILOGUES = {
    "bias and relu": lambda a, b, c: (a @ b + c[0]).clip(0),
    "residual": lambda a, b, c: 2 * (a @ b) - c,
    "used twice": lambda a, b, c: np.where(a @ b > c[:, :1], a @ b, c),
    "transposed": lambda a, b, c: (a @ b).T + c.T,
    "threshold": lambda a, b, c: a @ b > c,
    "widened": lambda a, b, c: (a @ b).astype(np.float64) + c,
}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("n", [136, 131])
@pytest.mark.parametrize("epilogue", EPILOGUES)
def test_epilogues_fuse(epilogue, n, target):
    args = whole((150, 64)), whole((n, 64), seed=1).T, whole((150, n), seed=2)
    kernel = check_default(EPILOGUES[epilogue], args, EPILOGUES[epilogue](*args), target)
    assert len(kernel.launches) == 1


OPERANDS = {
    "computed": lambda a, b, rows: (a * 2 + 1) @ abs(b),
    "gathered": lambda a, b, rows: a[rows] @ b,
    "sliced": lambda a, b, rows: a[8:, 16:56] @ b[16:56, 8:],
    "strided": lambda a, b, rows: a[::-2, ::2] @ b[1::2],
    "padded": lambda a, b, rows: np.pad(a, ((1, 2), (0, 0))) @ b,
    "padded after a cast": lambda a, b, rows: np.pad(rise.f32(a), 1) @ np.pad(np.maximum(rise.f32(b), 0), 1),
    "scaled after a cast": lambda a, b, rows: (-2 * rise.f32(a)) @ rise.f32(b),
    "from integers": lambda a, b, rows: a @ b.astype(np.int8).astype(np.float16),
    "from indices": lambda a, b, rows: a @ rise.eye(72, dtype=np.float16),
    "chained": lambda a, b, rows: (a @ b).clip(-2, 2) @ b.T,
}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("operand", OPERANDS)
def test_operands_that_are_not_plain_arrays(operand, target):
    args = whole((100, 72)), whole((72, 88), seed=1), np.arange(-90, 90, 2)
    check_default(OPERANDS[operand], args, OPERANDS[operand](*args), target)


@pytest.mark.parametrize("weights", ["yxcf", "fcyx"])
def test_a_convolution_is_a_product(weights):
    def convolve(x, w):
        return np.einsum(f"hwcyx,{weights}->hwf", np.lib.stride_tricks.sliding_window_view(x, (3, 3), (0, 1)), w)

    args = whole((12, 66, 64)), whole([{"c": 64, "f": 72}.get(axis, 3) for axis in weights])
    check_default(convolve, args, convolve(*(np.float64(arg) for arg in args)).astype(np.float16), None)


@pytest.mark.parametrize("target", TARGETS)
def test_a_tail_under_a_fused_operand_adds_nothing(target):
    args = np.zeros((65, 63), np.float16), np.ones((63, 67), np.float16)
    check_variants(lambda a, b: np.exp(a) @ b, *args, expected=np.full((65, 67), 63, np.float16), target=target)


def test_infinities_stay_in_their_rows_and_columns():
    a, b = whole((70, 1000)), np.abs(whole((1000, 40), seed=1)) + 1
    a[3, -1], b[0, 5] = np.inf, np.nan
    with np.errstate(invalid="ignore"):
        check_variants(matmul, a, b, expected=exact(a, b))


def test_f32_is_not_rounded_to_tf32():
    a = np.full((64, 64), 1 + 2**-12, np.float32)
    check_variants(lambda a, b: a @ b, a, np.eye(64, dtype=np.float32), expected=a)


def test_an_empty_sum_is_zero():
    check_variants(lambda a, b: a @ b, np.ones((3, 0), np.float16), np.ones((0, 4), np.float16))


@pytest.mark.parametrize("target", TARGETS)
def test_a_symbolic_row_count_keeps_tensor_cores(target):
    b = whole((64, 72))
    kernel = rise.program(matmul).compile(rise.Array((rise.Size("n"), 64), rise.f16), b, target=target)
    assert on_tensor_cores(kernel)
    for rows in (0, 1, 129, 700):
        assert_same(kernel(whole((rows, 64)), b), exact(whole((rows, 64)), b))


def test_min_plus_shares_the_tiling_and_staging_rules():
    def min_plus(a, b):
        return (a[:, :, None] + b[None]).min(axis=1)

    check_variants(min_plus, normal((70, 50)), normal((50, 90)))
    large = rise.program(min_plus).compile(*[rise.Array((2048, 2048), rise.f32)] * 2)
    assert {"tile", "fold", "stage"} <= rules_in(large)


@pytest.mark.parametrize(
    "function",
    [lambda a, b: abs(a[:, None] - b).sum(2), lambda a, b: (a[:, None] + b + 9).min(2)],
    ids=["zeros give the identity", "they do not"],
)
def test_a_split_that_does_not_divide_masks_any_formula(function):
    kernels = check_variants(function, whole((9, 1031), np.float32), 7 + whole((17, 1031), np.float32), limit=10)
    assert any("split_reduction" in rules_in(kernel) for kernel in kernels)


def test_the_gram_matrix_of_the_digits():
    from sklearn.datasets import load_digits

    digits = load_digits().data.astype(np.float16)
    check_default(lambda x: matmul(x, x.T), (digits,), exact(digits, digits.T), None)
