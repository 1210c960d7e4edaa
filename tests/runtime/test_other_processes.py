"""Programs and kernels pickle, and run on a Dask cluster."""

import copy
import pickle
import subprocess
import sys
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rise

X = np.arange(48, dtype=np.int32).reshape(8, 6) ** 2 % 23
OFFSETS = np.arange(2000, dtype=np.int32)


@rise.program
def smooth(x):
    return rise.iterate(lambda u: u + np.roll(u, 1, 0) + u.pad(1, "edge")[2:, 1:-1], x, 2)


class Scaler:
    def __init__(self, by):
        self.by = by

    @rise.program
    def scale(self, x):
        return x * self.by


def copied(value):
    return pickle.loads(pickle.dumps(value))


def test_programs_pickle():
    assert copied(smooth) is smooth
    closure = rise.program(lambda x, *, times: closure(smooth(x), times=times - 1) if times else x + OFFSETS[7])
    assert_array_equal(copied(closure).evaluate(X, times=2), smooth.evaluate(smooth.evaluate(X)) + 7)
    assert copied(rise.program(np.negative)).evaluate(3) == -3


@pytest.mark.parametrize("duplicate", [copied, copy.deepcopy])
def test_a_method_stays_with_its_instance(duplicate):
    scaler = Scaler(2)
    assert scaler.scale.evaluate(5) == 10
    other = duplicate(scaler)
    other.by = 3
    assert (other.scale.evaluate(5), scaler.scale.evaluate(5)) == (15, 10)


def test_what_cannot_be_pickled_is_named():
    lock = threading.Lock()
    with pytest.raises(rise.RiseError, match="cannot be pickled.*lock"):
        pickle.dumps(rise.program(lambda x: x + lock.locked()))


def test_a_scripts_program_travels_as_code():
    script = """if True:
        import pickle, sys, rise
        @rise.program
        def twice(x):
            return 2 * rise.f32(x)
        sys.stdout.buffer.write(pickle.dumps(twice))"""
    assert pickle.loads(subprocess.check_output([sys.executable, "-c", script])).evaluate(4) == 8


def test_importing_leaves_the_compiler_and_other_libraries_alone():
    loaded = subprocess.check_output([sys.executable, "-c", "import rise, sys; print(*sys.modules)"], text=True).split()
    assert {"rise.api.kernel", "rise.strategies", "egglog", "lark", "ml_dtypes", "cloudpickle", "dask"}.isdisjoint(
        loaded
    )
    assert all(hasattr(rise, name) for name in dir(rise)) and rise.tuning.measure
    assert {"Kernel", "Variants"} <= set(rise.__all__) and "runtime" not in rise.__all__


def test_a_cluster_of_two_processes():
    da, distributed = pytest.importorskip("dask.array"), pytest.importorskip("distributed")
    shift = rise.program(lambda x, by: x + by + rise.asarray(OFFSETS)[x % 5])
    kernel = shift.compile(rise.Array((4, 6), rise.i32), 1)
    expected, x = X + 1 + X % 5, da.from_array(np.vstack([X, X]), (4, 6))
    assert_array_equal(copied(kernel)(X[:4], 1), expected[:4])
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        for function in (shift, kernel):
            assert_array_equal(x.map_blocks(function, 1, meta=X[:0, :0]).compute(), np.vstack([expected] * 2))
        tall = np.tile(X, (6, 1)) + np.arange(48, dtype=np.int32)[:, None]
        overlapped = rise.map_overlap(smooth, da.from_array(tall, (16, 6)))
        assert overlapped.numblocks == (3, 1)
        assert_array_equal(overlapped.compute(), smooth.evaluate(tall))
        everywhere = client.run(kernel, X[:4], 1)
        assert_array_equal(list(everywhere.values()), [expected[:4]] * 2)
