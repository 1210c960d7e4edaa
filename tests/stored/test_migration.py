"""Kernels that release 0.2.0 saved, in format 1."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import sass
from checking import TARGETS, assert_same, whole

import rise

OLD = Path(__file__).with_name("format_1")


def test_integers_are_still_checked(tmp_path):
    x = np.array([1, 2, 250], np.uint8)
    rise.load(OLD / "narrowings.rise").save(tmp_path / "again")
    for kernel in rise.load(OLD / "narrowings.rise"), rise.load(tmp_path / "again"):
        assert kernel(x, {"floor": (0, 9), "n": 3}).tolist() == [6, 6, 252]
        for numbers in {"floor": (0, 512), "n": 1}, {"floor": (0, 0), "n": 0}:
            with pytest.raises(OverflowError, match="out of bounds for u8"):
                kernel(x, numbers)


def test_a_missing_fence_is_added():
    kernel, a = rise.load(OLD / "unfenced.rise"), whole((256, 256), np.float32)
    assert kernel.source.count("async_proxy_fence()") == 2
    if "sm_90" in TARGETS:
        assert_same(kernel(a, a), a @ a)
    if shutil.which("nvcc"):
        assert "fence.proxy.async" in sass.ptx(kernel.source, kernel.plan.arch)
