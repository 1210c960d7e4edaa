import subprocess
import sys

import pytest

from rise.ir.errors import DeviceError, RiseValueError, ToolchainError
from rise.runtime import device
from rise.runtime.gpu import nvcc


@pytest.mark.parametrize(("has_driver", "kind"), [(True, "cuda"), (False, "emulator")])
def test_the_driver_decides_unless_the_variable_does(monkeypatch, has_driver, kind):
    monkeypatch.setattr(device, "has_driver", lambda: has_driver)
    monkeypatch.delenv("RISE_DEVICE", raising=False)
    assert device.device_kind() == kind
    monkeypatch.setenv("RISE_DEVICE", "emulator")
    assert (device.current_target(), device.current_device().multiprocessors) == ("sm_90", None)
    monkeypatch.setenv("RISE_DEVICE", "gpu")
    with pytest.raises(RiseValueError, match="RISE_DEVICE"):
        device.current_device()


def test_cuda_without_a_driver(monkeypatch):
    monkeypatch.setattr(device, "has_driver", lambda: False)
    monkeypatch.setenv("RISE_DEVICE", "cuda")
    with pytest.raises(DeviceError, match="no NVIDIA driver"):
        device.current_device()


def test_a_missing_pycuda_says_what_to_install(monkeypatch):
    monkeypatch.delenv("RISE_DEVICE", raising=False)
    script = """if True:
        import sys
        sys.modules["pycuda"] = None
        from rise.runtime import device
        device.has_driver = lambda: True
        device.current_target()"""
    said = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr.splitlines()[-1]
    assert "ToolchainError" in said and "pip install 'rise-cuda[cuda]'" in said


def test_a_missing_nvcc_says_what_to_install(monkeypatch):
    monkeypatch.setattr(nvcc.shutil, "which", lambda *_, **__: None)
    with pytest.raises(ToolchainError, match="install the CUDA toolkit"):
        nvcc.cubin_of("", "sm_80")


def test_which_cards_run_which_plans():
    assert nvcc.architecture_for("sm_80", "sm_120") == "sm_120"
    assert nvcc.architecture_for("sm_90a", "sm_90") == "sm_90a"
    for arch, card in [("sm_90a", "sm_100"), ("sm_90a", "sm_80"), ("sm_80", "sm_75")]:
        with pytest.raises(DeviceError, match=f"target='{card}'"):
            nvcc.architecture_for(arch, card)
