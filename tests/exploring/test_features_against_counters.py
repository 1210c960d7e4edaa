"""The memory counts in `kernel.features`, against what the emulator sees the same kernel touch."""

import numpy as np
import pytest
from checking import rules_in

import rise
from rise.runtime import emulator

GLOBAL = ("global_bytes", "global_accesses", "sectors", "lines")
SHARED = ("shared_bytes", "shared_accesses", "bank_conflicts")
EVEN, ODD = (256, 512), (250, 333)
# Features come from a sample of warps, and only at a ragged edge do warps differ much.
TOLERANCES = {EVEN: 0.05, ODD: 0.15}
# Features take a TMA box to lie wholly inside its array, and its rows to start lines.
BOX_TOLERANCE = 0.3


def five_points(x):
    p = x.pad(1, "edge")
    return x + p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:]


def product(a, b):
    return a @ b


# Each is checked in the best predicted variant that uses these rules.
CASES = {
    "copy": (lambda x: x + 1, np.float32, {"vectorise"}),
    "strided read": (lambda x: x[:, ::4] + 1, np.float32, set()),
    "direct transpose": (lambda x: x.T + 1, np.float32, set()),
    "staged transpose": (lambda x: x.T + 1, np.float32, {"stage_transposed"}),
    "row sums": (lambda x: x.sum(axis=1), np.float32, {"spread"}),
    "column sums": (lambda x: x.sum(axis=0), np.float32, {"spread"}),
    "scan": (lambda x: x.cumsum(1), np.float32, {"sweep"}),
    "stencil in shared memory": (five_points, np.float32, {"overlap"}),
    "stencil in registers": (five_points, np.float32, {"stream"}),
    "product in registers": (product, np.float32, {"stage", "cp_async"}),
    "product by wgmma": (product, np.float16, {"tma_load", "wgmma_f16"}),
    "product by mma.sync": (product, np.float16, {"ldmatrix"}),
}


def counted(function, dtype, rules, shape):
    args = [np.ones(shape, dtype), *[np.ones((shape[1], 128), dtype)] * (function is product)]
    variants = rise.program(function).explore(*args, target="sm_90")
    kernel = next(kernel for kernel in variants if rules <= set(rules_in(kernel)))
    with emulator.counting() as counts:
        emulator.run(kernel.plan, args, {})
    return kernel, {name: getattr(counts, name) for name in GLOBAL + SHARED}


@pytest.mark.parametrize("shape", TOLERANCES, ids=["even", "odd"])
@pytest.mark.parametrize("case", CASES)
def test_features_count_what_is_touched(case, shape):
    kernel, counts = counted(*CASES[case], shape)
    features, tolerance = kernel.features, TOLERANCES[shape]
    global_tolerance = BOX_TOLERANCE if "tma_load" in rules_in(kernel) else tolerance
    assert counts["global_bytes"] > 0
    for name in GLOBAL:
        assert features[name] == pytest.approx(counts[name], rel=global_tolerance), name
    if "spread" in rules_in(kernel):
        # Every lane reads its team's totals, but g++ moves those loads to the one lane that writes the result.
        assert all(counts[name] <= features[name] * (1 + tolerance) for name in SHARED)
    else:
        # Conflicts matter in proportion to the accesses that they slow down.
        slack = tolerance * counts["shared_accesses"]
        for name in SHARED:
            assert features[name] == pytest.approx(counts[name], rel=tolerance, abs=slack), name


def test_a_chained_scan_touches_a_little_more_as_it_looks_back():
    kernel, counts = counted(lambda x: x.ravel().cumsum(0), np.float32, {"chain_blocks"}, EVEN)
    for name in ("global_bytes", "sectors", "shared_bytes"):
        assert 0.75 * counts[name] <= kernel.features[name] <= 1.05 * counts[name]
