"""JAX's arrays, on its default device."""

import handwritten_plans as plans
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rise
from rise.runtime.executable import Executable

jax = pytest.importorskip("jax")


def test_arrays_in_arrays_out():
    x = jax.numpy.arange(84, dtype="bfloat16").reshape(12, 7)
    result = Executable(plans.transpose_bf16(12, 7)).bound((x,))((x,), None)
    assert isinstance(result, jax.Array) and result.device == x.device
    assert_array_equal(np.asarray(result), np.asarray(x).T, strict=True)


def test_wide_results_are_not_narrowed():
    total = rise.program(np.sum)(jax.numpy.full(8, 2**30, "int32"))
    assert isinstance(total, jax.Array) and total.dtype == np.int64 and int(total) == 2**33


def test_refusals():
    program, x, gone = rise.program(np.sum), jax.numpy.ones(3), jax.numpy.ones(3)
    gone.delete()
    for call, words in [
        (lambda: jax.grad(program)(x), "outside jit, grad"),
        (lambda: jax.jit(program)(x), "outside jit, grad"),
        (lambda: program(gone), "deleted"),
        (lambda: program(x.astype("complex64")), "omplex"),
        (lambda: program(jax.random.key(0)), "not an element type"),
        (lambda: Executable(plans.axpy())((1, x, x), x), "never change"),
    ]:
        with pytest.raises(rise.RiseError, match=words):
            call()
