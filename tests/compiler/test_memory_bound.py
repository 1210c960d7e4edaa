"""Elementwise code moves 16 bytes at a time, transposes through shared memory, and gives all results in one pass."""

import numpy as np
import pytest
from checking import check_variants, planned, rules_in, whole

TYPES = [np.uint8, np.float16, np.float32, np.float64]


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("shape", [(1 << 24,), (4097, 4099), (1 << 22, 3)])
def test_accesses_are_wide(shape, dtype):
    source, run = planned(lambda a, b: a * b + a, shape, shape, dtype=dtype).source, 16 // np.dtype(dtype).itemsize
    assert source.count(f"load_run<{run}>") == 2 and f"store_run<{run}>" in source


@pytest.mark.parametrize("dtype", TYPES)
def test_ragged_rows_and_mixed_widths(dtype):
    a, b = whole((67, 131), dtype), whole(131, np.float32)
    kernels = check_variants(lambda a, b: (a + b, a > 1), a, b, limit=8)
    assert any("join_axes" in rules_in(kernel) for kernel in kernels)


@pytest.mark.parametrize("dtype", TYPES)
def test_transposes_go_through_shared_memory(dtype):
    assert "stage_transposed" in rules_in(planned(lambda a, b: a.T + b, (8192, 8192), (8192, 8192), dtype=dtype))
    kernels = check_variants(lambda a, b: a.T + b, whole((131, 144), dtype), whole((144, 131), dtype), limit=6)
    assert any("stage_transposed" in rules_in(kernel) for kernel in kernels)


@pytest.mark.parametrize("order", [(0, 2, 3, 1), (3, 1, 0, 2), (0, 3, 1, 2)])
def test_any_order_of_axes(order):
    check_variants(lambda x: x.transpose(order) * 2, whole((3, 20, 9, 40), np.float32), limit=6)


def test_results_share_a_pass():
    def function(x, y):
        total = np.tanh(x) + np.sin(y) * np.cos(x)
        return total, total * x, (x - y).astype(np.float16)

    check_variants(function, whole((50, 70), np.float32), whole((50, 70), np.float32, seed=1), tolerance=1e-6)
    kernel = planned(function, (4096, 4096), (4096, 4096))
    assert len(kernel.launches) == 1 and not kernel.plan.scratch
