"""What only a card can show."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import handwritten_plans as plans
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rise
from rise.ir.errors import DeviceError
from rise.ir.types import F32
from rise.runtime.arrays import DeviceArray, to_device
from rise.runtime.device import current_device, current_target, device_kind, gpus
from rise.runtime.executable import Executable

pytestmark = pytest.mark.skipif(device_kind() != "cuda", reason="needs a GPU")
X = np.arange(300, dtype=np.float32)


def test_tensor_maps():
    if current_target() != "sm_90":
        pytest.skip("needs a Hopper GPU")
    executable = Executable(plans.scale_by_tma(70, 100))
    hosts = np.random.default_rng(0).random((3, 70, 100), np.float32)
    arrays = [to_device(host) for host in hosts]
    for call in (executable, executable.bound((2.0, arrays[0]))):
        for host, array in zip(hosts, arrays, strict=True):
            scaled, first = call((2.0, array), None)
            assert_array_equal(scaled, 2 * host)
            assert float(first) == 2 * host[0, 0]


@pytest.mark.parametrize("stream", [None, 1])
def test_arrays_of_an_unknown_library(stream):
    class Foreign:
        def __init__(self, array):
            self.array = array
            self.__cuda_array_interface__ = array.__cuda_array_interface__ | {"stream": stream}

    args, out = (1, Foreign(to_device(X)[::-1]), Foreign(to_device(X))), Foreign(to_device(X))
    result = Executable(plans.axpy()).bound(args)(args, None)
    assert isinstance(result, DeviceArray) and set(result.numpy()) == {299}
    assert Executable(plans.axpy())(args, out) is out and set(out.array.numpy()) == {299}


def test_errors_leave_the_device_usable():
    with pytest.raises(DeviceError, match="out of memory"):
        current_device().allocate(F32, (1 << 40,))
    with pytest.raises(DeviceError, match="sm_999"):
        Executable(replace(plans.axpy(), arch="sm_999"))((1, X, X))
    assert_array_equal(Executable(plans.axpy())((1, X, X)), 2 * X)


def test_a_warm_process_needs_no_compiler_and_may_start_in_a_thread():
    Executable(plans.axpy())((1, X, X))
    script = """if True:
        import sys, threading, handwritten_plans, numpy
        from rise.runtime.arrays import to_device
        from rise.runtime.executable import Executable
        kept = []
        def work():
            kept.append(Executable(handwritten_plans.axpy())((2, [1.0], to_device(numpy.ones(1, "f4")))))
        thread = threading.Thread(target=work)
        thread.start(), thread.join()
        print(kept[0].item(), "pycuda.compiler" in sys.modules)"""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parent), *sys.path])}
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=environment)
    assert (done.returncode, done.stdout, done.stderr) == (0, "3.0 False\n", "")


def free_bytes():
    from rise.runtime.gpu.libraries import driver

    with current_device():
        return driver.mem_get_info()[0]


def test_idle_memory_goes_back_to_the_driver():
    rise.release_memory()
    before, kept = free_bytes(), to_device(X)
    blocks = [current_device().reserve(before // 10) for _ in range(8)]
    assert free_bytes() < 0.25 * before
    blocks.clear()
    assert free_bytes() > 0.6 * before
    rise.release_memory()
    assert free_bytes() > 0.95 * before
    assert_array_equal(Executable(plans.axpy())((1, kept, X)), 2 * X)


def test_repeated_calls_become_a_graph_that_outlives_its_memory(monkeypatch):
    from rise.runtime.gpu import graphs

    made, captured = [], graphs._captured
    monkeypatch.setattr(graphs, "_captured", lambda ready: made.append(captured(ready)) or made[-1])
    args, out = (to_device(X), to_device(2 * X)), (to_device(X), to_device(X))
    call = Executable(plans.sum_and_difference()).bound(args)
    for turn in range(40):
        assert_array_equal(call(args, out), [3 * X, -X])
        if turn == 20:
            rise.release_memory()
    assert made


def test_the_doctor_is_content(capsys):
    from rise.tools.command import doctor

    doctor._doctor(None)
    assert "matches NumPy on the NVIDIA" in capsys.readouterr().out


def test_a_call_on_the_second_card_opens_no_context_on_the_first():
    if len(gpus()) < 2 or not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs two GPUs")
    script = """if True:
        import rise, torch
        x = torch.ones(4096, 64, device="cuda:1")
        sums = rise.program(lambda x: x.sum(axis=0))
        results = [sums(x), sums(x), sums(x[::2])]
        print({str(r.device) for r in results}, results[1][0].item(), torch._C._cuda_hasPrimaryContext(0))"""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=environment)
    assert (done.stdout, done.stderr) == ("{'cuda:1'} 4096.0 False\n", "")
