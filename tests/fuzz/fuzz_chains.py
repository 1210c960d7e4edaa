"""Chains of products, reductions and masks at ragged sizes, against NumPy in f64.

python tests/fuzz/fuzz_chains.py FIRST COUNT
"""

import random
import sys
import warnings

import ml_dtypes
import numpy as np

import rise


def mask_of(pick):
    """A condition on a row's and a column's index. Some leave whole rows or whole tiles empty."""
    offset, width = pick.choice([0, 0, 1, -3, 70]), pick.choice([1, 17, 64, 130])
    return pick.choice(
        [
            None,
            lambda i, j: j <= i + offset,
            lambda i, j: j > i - offset,
            lambda i, j: (j <= i) & (i - j < width),
            lambda i, j: ~((j > i + width) | (j < i - width)),
            lambda i, j: (j < width) | (j <= i),
            lambda i, j: j // 32 <= i // 32,
            lambda i, j: j < 2 * i + offset,
        ]
    )


def masked(pick, condition, s, i, j, nothing):
    if condition is None:
        return s
    if pick == 0:
        return np.where(condition(i, j), s, nothing)
    return np.where(~condition(i, j), nothing, s)


def chain(seed):
    """A function of `q`, `k`, `v` and a bias, in a given working type and a given half; and those arguments."""
    pick, data = random.Random(seed), np.random.default_rng(seed)
    half = pick.choice([np.float16, ml_dtypes.bfloat16])
    rows, columns = pick.choice([32, 70, 128, 200, 260]), pick.choice([9, 64, 100, 256, 300])
    depth, width = pick.choice([8, 32, 40, 64, 128, 256]), pick.choice([8, 21, 32, 64, 96, 128, 256])
    batch, condition = pick.choice([(), (), (2,), (1, 2)]), mask_of(pick)
    change, ending, spelling = pick.randrange(4), pick.randrange(6), pick.randrange(2)

    def function(q, k, v, bias, wide=np.float32, narrow=half):
        i, j = np.arange(rows)[:, None], np.arange(columns)
        if rise.is_traced(q):
            i, j = rise.arange(rows)[:, None], rise.arange(columns)
        s = q.astype(wide) @ k.astype(wide).mT * depth**-0.5
        s = [lambda: s, lambda: 3 * np.tanh(s), lambda: s + bias, lambda: s - abs(i - j).astype(wide) / 8][change]()
        if ending == 0:
            return masked(spelling, condition, np.maximum(s, 0), i, j, 0).astype(narrow).astype(wide) @ v.astype(wide)
        s = masked(spelling, condition, s, i, j, -np.inf)
        top = s.max(-1, keepdims=True)
        e = np.exp(s - top)
        total = e.sum(-1, keepdims=True)
        weights = [e, e * (1 / total), e / total, e / total, e][ending - 1]
        result = weights.astype(narrow).astype(wide) @ v.astype(wide)
        return [result / total, result, result, result + top + np.log(total), result][ending - 1]

    q, k, v = (data.standard_normal((*batch, *shape)) for shape in ((rows, depth), (columns, depth), (columns, width)))
    bias = data.standard_normal((rows, columns)).astype(np.float32)
    bias[data.random(bias.shape) < 0.3] = bias[3, :-2] = bias[5] = -np.inf
    if pick.random() < 0.3:
        q[..., 7, 1] = np.nan
    arrays = [(x * scale).astype(half) for x, scale in zip((q, k, v), (pick.choice([1, 8]), 1, 1), strict=True)]
    return function, [*arrays, bias]


def check_chain(seed, target, variants=0):
    """The error may be twice that of the program as written, and NaNs must be where NumPy has them."""
    function, args = chain(seed)
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        written, exact = function(*args), function(*args, wide=np.float64, narrow=np.float64)
    program, finite = rise.program(lambda q, k, v, bias: function(q, k, v, bias)), np.isfinite(written)
    kernels = [program.compile(*args, target=target)]
    kernels += program.explore(*args, target=target, limit=variants) if variants else []
    allowed = 2 * np.abs(written - exact)[finite].max(initial=0) + 1e-5 * np.abs(exact[finite]).max(initial=0)
    for kernel in kernels:
        result = kernel(*args)
        np.testing.assert_array_equal(np.isfinite(result), finite, f"seed {seed}\n{kernel.derivation}")
        assert np.abs(result - exact)[finite].max(initial=0) <= allowed, f"seed {seed}\n{kernel.derivation}"
    return kernels[0]


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    for seed in range(first, first + count):
        kernel = check_chain(seed, ("sm_90", "sm_80")[seed % 2], variants=3 * (seed % 5 == 0))
        rules = {step.rule for step in kernel.derivation.steps} & {"hold", "rescale", "skip_idle"}
        print(seed, len(kernel.launches), *sorted(rules), flush=True)
