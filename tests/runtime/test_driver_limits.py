"""What the driver demands: a version, aligned tensor maps, and small clusters."""

import sys
from dataclasses import replace

import handwritten_plans as plans
import numpy as np
import pytest

import rise
from rise.api.compiled import Compiled
from rise.backend.plan import Pointer, TensorMap
from rise.ir.types import F32, I64
from rise.runtime.executable import Executable
from rise.runtime.gpu import nvcc
from rise.tools.command import doctor

X = np.arange(320, dtype=np.float32)


def reading_a_map():
    """The words that the mock's driver puts into a tensor map"""
    source = "struct alignas(16) TensorMap { long long words[16]; };\n"
    source += plans.kernel("show", "float a, const TensorMap x, long long* y", "y[i] = x.words[i];")
    step = plans.launch("show", 6, "y")
    step = replace(step, parameters=(Pointer("a"), TensorMap("x", (32, 10), (128,), (16, 2), 64), *step.parameters))
    inputs = [plans.buffer("a", F32, by_value=True), plans.buffer("x", F32, 320)]
    return plans.plan(source, inputs, [plans.buffer("y", I64, 6)], [step])


@pytest.fixture
def old(machine, monkeypatch):
    machine.card.version = 12020
    monkeypatch.setattr(nvcc, "version_of", lambda _: "Cuda compilation tools, release 12.8, V12.8.93")
    return machine


@pytest.mark.parametrize("stream", [0, 5])
def test_tensor_maps_are_aligned_when_encoded_and_launched(machine, prepare, stream):
    with machine.cupy.on(stream):
        arrays = [machine.cupy.array(X) for _ in range(12)]
        call = prepare(reading_a_map(), 1.0, arrays[0])
        for x in arrays:
            assert call((1.0, x), None).values().tolist() == [x.address, 2, 2, 32, 128, 16]


def test_only_tensor_maps_need_a_driver_of_12_4(old):
    assert (Executable(plans.axpy())((1, X, X)) == 2 * X).all()
    with pytest.raises(
        rise.DeviceError, match=r"TMA needs .* CUDA 12\.4 or later, and this driver supports CUDA 12\.2"
    ):
        Executable(reading_a_map())((1, X))


def test_an_nvcc_of_a_later_major_version(machine):
    machine.card.version = 12080
    with pytest.raises(rise.DeviceError, match=r"nvcc 13\.0 needs .* CUDA 13\.0 .* CUDA 12\.8; .* nvcc of CUDA 12"):
        Executable(plans.axpy())((1, X, X))


def test_a_function_that_the_driver_lacks(old):
    def missing(*_):
        raise RuntimeError('Function "cuLaunchKernelEx" not found')

    sys.modules["cuda.bindings"].driver.cuLaunchKernelEx = missing
    with old.cupy.on(5):
        with pytest.raises(rise.DeviceError, match=r"CUDA 13\.0 .* CUDA 12\.2; .*cuda-bindings==12\.\*"):
            Executable(plans.axpy())((1, old.cupy.array(X), X))
        sys.modules["cuda.bindings"].__version__ = "12.9.0"
        with pytest.raises(rise.DeviceError, match=r"cuLaunchKernelEx.* supports CUDA 12\.2; update"):
            Executable(plans.axpy())((1, old.cupy.array(X), X))


def test_the_doctor_names_each_version(machine, monkeypatch, capsys):
    machine.card.version = 12020
    monkeypatch.setattr(doctor, "_library", lambda distribution, module: "13.0.3")
    with pytest.raises(SystemExit, match="PROBLEM"):
        doctor._doctor(None)
    lines = {line[8:23].strip(): line for line in capsys.readouterr().out.splitlines()}
    for name, needed in [("NVIDIA driver", "12.4"), ("nvcc", "13.0"), ("cuda-bindings", "13.0"), ("a kernel", "13.0")]:
        assert lines[name].startswith("PROBLEM")
        assert f"CUDA {needed} or later, and this driver supports CUDA 12.2" in lines[name]
    assert "cuda:1 is mock A100, sm_80" in lines["GPUs"] and machine.card.opened <= {0}


def test_the_doctor_notices_a_wrong_product(monkeypatch):
    monkeypatch.setattr(rise.Kernel, "__call__", lambda _, a, b: a.astype(np.float32) @ b.T.astype(np.float32))
    with pytest.raises(rise.DeviceError, match=r"product by (wgmma|mma\.sync) differ from NumPy's"):
        doctor._product()


def test_a_cluster_of_more_than_8_is_refused_before_anything_runs(machine, tmp_path):
    plan = plans.axpy(320)
    plan = replace(plan, steps=(replace(plan.steps[0], cluster=16),))
    kernel, x = rise.Kernel(Compiled(plan, "", None, 0.0, ("a", "x", "y"))), machine.torch.array(X)
    for use in (lambda: kernel(1.0, X, X), lambda: kernel(1.0, x, x), lambda: kernel.export(tmp_path / "wide.cu")):
        with pytest.raises(rise.LimitError, match="clusters of 16 blocks, and a GPU takes at most 8"):
            use()
