"""The whole vocabulary and every benchmark workload, compiled, against NumPy."""

import numpy as np
import pytest
from checking import assert_same, bf16, check_variants, normal, rules_in, whole
from vocabulary_cases import CASES, assert_matches
from workloads import WORKLOADS

import rise


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_case_of_the_vocabulary(case):
    assert_matches(rise.program(case.function)(*case.inputs), case.expected())


@pytest.mark.parametrize("xp", [np, rise], ids=["numpy", "rise"])
@pytest.mark.parametrize("name", WORKLOADS)
def test_a_workload(name, xp):
    workload = WORKLOADS[name]
    dtype = bf16 if workload.dtype == "bfloat16" else np.dtype(workload.dtype)
    draw = whole if name == "kmeans_assign" else normal
    args = [draw([min(n, 21 + n % 29) for n in shape], dtype, seed) for seed, shape in enumerate(workload.shapes)]
    expected = workload.function(np, *(arg.astype(np.float64) for arg in args))
    found = rise.program(lambda *arrays: workload.function(xp, *arrays))(*args)
    if expected.dtype.kind == "f":
        assert found.dtype == dtype
        found = found.astype(np.float64)
    assert_same(found, expected, 2e-5 if dtype == np.float32 else 1e-2)


def test_an_activation_between_products_is_the_first_ones_epilogue():
    args = whole((256, 320)), whole((320, 128)), whole((128, 64))
    (kernel, *_) = check_variants(lambda x, w, v: (x @ w).clip(0, 3) @ v, *args, limit=1)
    assert len(kernel.launches) == 2 and "repack" not in rules_in(kernel)


ALL_PAIRS = {
    "n-body": lambda x, c: x.map(lambda p: c.map(lambda q: (q - p) / (((q - p) ** 2).sum() + 1) ** 1.5).sum(0)),
    "nearest": lambda x, c: ((x[:, None] - c) ** 2).sum(-1).argmin(1),
}


@pytest.mark.parametrize(
    ("name", "count", "width"), [("n-body", 10**4, 3), ("nearest", 10**4, 3), ("nearest", 10**6, 64)]
)
def test_a_value_for_every_pair_is_not_stored(name, count, width):
    scratch = rise.program(ALL_PAIRS[name]).compile(*[rise.Array((count, width), rise.f32)] * 2).plan.scratch
    assert all(np.prod(buffer.shape) < count**2 / 8 for buffer in scratch)
    args = whole((300, width), np.float32), whole((200, width), np.float32, seed=1)
    check_variants(ALL_PAIRS[name], *args, expected=rise.program(ALL_PAIRS[name]).evaluate(*args), tolerance=1e-5)


def test_intermediates_share_memory():
    def normalised_often(x):
        for _ in range(12):
            x = np.cumsum(x, axis=1) % 7
        return x

    (kernel, *_) = check_variants(normalised_often, whole((5, 40), np.int64), limit=1)
    assert len(kernel.launches) >= 12 and len(kernel.plan.scratch) <= 3
