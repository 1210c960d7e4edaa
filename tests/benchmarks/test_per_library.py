"""rise's spelling of each benchmark that NumPy cannot run as it is written."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from per_library import PER_LIBRARY
from workloads import jacobi

import rise


def convolved(images, filters):
    """With channels last."""
    windows = sliding_window_view(np.pad(images, ((0, 0), (1, 1), (1, 1), (0, 0))), (3, 3), (1, 2))
    return np.einsum("nhwcyx,kyxc->nhwk", windows, filters)


REFERENCES = {
    "jacobi_x32_iterate": lambda grid: jacobi(np, grid, 32),
    "gemm_f32_split": np.matmul,
    "gemm_f64_dmma": np.matmul,
    "gemm_tf32": np.matmul,
    "gemm_i8": lambda a, b: a @ b.T,
    "conv3x3_nhwc": convolved,
    "conv3x3_nchw": lambda *arrays: np.moveaxis(convolved(*(np.moveaxis(x, 1, 3) for x in arrays)), 3, 1),
    "histogram": lambda values: np.bincount(values, minlength=256),
}


@pytest.mark.parametrize("name", PER_LIBRARY)
def test_a_workload_on_small_whole_numbers(name):
    workload, generator = PER_LIBRARY[name], np.random.default_rng(0)
    shapes = [[min(n, 5 + n % 13) for n in shape] for shape in workload.shapes]
    args = [generator.integers(-3, 4, shape).astype(workload.dtype) for shape in shapes]
    found = rise.program(lambda *arrays: workload.function(rise, *arrays)).evaluate(*args)
    expected = REFERENCES[name](*(arg.astype(np.int64) for arg in args))
    assert found.shape == expected.shape and abs(found - expected).max() < 1e-5
