"""Helpers for tests that compile programs."""

import math

import ml_dtypes
import numpy as np

import rise
from rise.ir.lowered import Mma
from rise.ir.traverse import postorder
from rise.runtime.device import current_target

bf16 = ml_dtypes.bfloat16
# The targets whose code the current device can run.
TARGETS = ["sm_90", "sm_80"] if current_target() == "sm_90" else ["sm_80"]


def normal(shape, dtype=np.float32, seed=0):
    return np.random.default_rng([seed, *np.atleast_1d(shape).astype(int)]).standard_normal(shape).astype(dtype)


def whole(shape, dtype=np.float16, seed=0):
    """Small integers, whose products and sums are exact, so that results can be compared for equality."""
    return np.random.default_rng([seed, *np.atleast_1d(shape).astype(int)]).integers(-3, 4, shape).astype(dtype)


def assert_same(found, expected, tolerance=0.0):
    """Equal types and shapes, and values that differ by at most `tolerance` of the largest finite one."""
    if isinstance(expected, dict):
        assert list(found) == list(expected)
        found, expected = tuple(found.values()), tuple(expected.values())
    if isinstance(expected, tuple | list):
        assert len(found) == len(expected)
        for part, wanted in zip(found, expected, strict=True):
            assert_same(part, wanted, tolerance)
        return
    found, expected = np.asarray(found), np.asarray(expected)
    if expected.dtype.names:
        assert found.dtype.names == expected.dtype.names
        assert_same(*([array[name] for name in array.dtype.names] for array in (found, expected)), tolerance)
        return
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(found, expected)
        return
    found, expected = found.astype(np.float64), expected.astype(np.float64)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * scale)


def check_variants(function, *args, expected=None, tolerance=0.0, limit=5, **options):
    """The default kernel and the explored ones all give `expected`, by default what NumPy gives."""
    program = rise.program(function)
    expected = function(*args) if expected is None else expected
    kernels = [program.compile(*args, **options), *program.explore(*args, limit=limit, **options)]
    check_kernels(kernels, args, expected, tolerance)
    return kernels


def check_kernels(kernels, args, expected, tolerance=0.0):
    for kernel in {kernel.source: kernel for kernel in kernels}.values():
        try:
            assert_same(kernel(*args), expected, tolerance)
        except (AssertionError, rise.RiseError) as error:
            error.add_note(str(kernel.derivation))
            raise


def rules_in(kernel):
    return {step.rule for step in kernel.derivation.steps}


def on_tensor_cores(kernel):
    return any(isinstance(term, Mma) for term in postorder(kernel.term))


def scratch_bytes(kernel):
    return sum(math.prod(buffer.shape) * buffer.scalar.bytes for buffer in kernel.plan.scratch)


def planned(function, *shapes, dtype=np.float32, target="sm_90"):
    """The default kernel for arrays of these shapes, which need not fit in memory."""
    return rise.program(function).compile(*(rise.Array(shape, dtype) for shape in shapes), target=target)
