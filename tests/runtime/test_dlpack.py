"""`DeviceArray`s through DLPack: on the current device, and on a mock card."""

import ctypes
import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import handwritten_plans as plans
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rise
from rise.ir.types import SCALAR_TYPES
from rise.runtime.device import device_kind
from rise.runtime.executable import Executable

on_the_host = pytest.mark.skipif(device_kind() == "cuda", reason="NumPy shares only the emulator's memory")
X = np.arange(120, dtype=np.float32).reshape(40, 3)
VIEWS = [np.s_[...], np.s_[1::2, :2], np.s_[3], np.s_[3, 1], np.s_[:0], np.s_[:, None, 1]]


def fields(capsule):
    """The flags, address, device and type of a versioned capsule, by the offsets in dlpack.h."""
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    data = ctypes.string_at(pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned"), 56)
    return np.frombuffer(data[24:], "u8,u8,i4,i4,i4,u1,u1,u2")[0].tolist()


@pytest.mark.parametrize("scalar", SCALAR_TYPES.values())
def test_pytorch_shares_each_type_and_view(scalar):
    torch, host = pytest.importorskip("torch"), X.astype(scalar.dtype)
    array = rise.to_device(host)
    if device_kind() == "cuda" and not torch.cuda.is_available():
        pytest.skip("PyTorch has no CUDA")
    for part in VIEWS:
        for tensor in (torch.from_dlpack(array[part]), torch.from_dlpack(array[part].__dlpack__())):
            assert tensor.dtype == getattr(torch, scalar.dtype.name)
            assert_array_equal(tensor.cpu().double().numpy(), host[part].astype(float), strict=True)
            assert not tensor.numel() or tensor.data_ptr() == array[part].views[0].address
    assert torch.from_dlpack(array[::-1]).cpu().double().tolist() == host[::-1].astype(float).tolist()


@on_the_host
@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint64, np.float16, np.float64])
@pytest.mark.parametrize("part", VIEWS)
def test_numpy_shares_the_memory(dtype, part):
    host = X.astype(dtype)
    array = rise.to_device(host)
    shared = np.from_dlpack(array[part].T)
    assert_array_equal(shared, host[part].T, strict=True)
    shared[...] = host[part] = 0
    assert_array_equal(array, host)


@on_the_host
def test_copies_are_made_as_asked_and_never_lose_a_write():
    array, grouped = rise.to_device(X), rise.to_device(X, "aosoa")
    np.from_dlpack(array, copy=True)[...] = 0
    assert_array_equal(array, X)
    for unshared, expected in [(array[::-1], X[::-1]), (grouped, X), (grouped[1:], X[1:])]:
        found = np.from_dlpack(unshared)
        assert_array_equal(found, expected)
        assert not found.flags.writeable and np.from_dlpack(unshared, copy=True).flags.writeable
    np.from_dlpack(array[::-1], copy=False)[0] = 7
    assert array[-1].numpy().tolist() == [7, 7, 7]


@on_the_host
def test_memory_lives_until_the_deleter_runs_in_any_thread():
    array = rise.to_device(X)
    memory, unused, taken = weakref.ref(array.views[0].owner), array.__dlpack__(), [np.from_dlpack(array)]
    del array, unused
    gc.collect()
    assert memory() is not None and (taken[0] == X).all()
    with ThreadPoolExecutor(1) as other_thread:
        other_thread.submit(taken.clear).result()
    assert memory() is None


def test_any_array_can_be_asked_for_on_the_cpu():
    assert_array_equal(np.from_dlpack(rise.to_device(X, "aosoa"), device="cpu"), X, strict=True)


def test_what_cannot_be_expressed_is_a_buffer_error():
    records, grouped = rise.to_device(np.ones(3, "f4,i2")), rise.to_device(X, "aosoa")
    for export, reason in [
        (records.__dlpack__, "export each field"),
        (lambda: grouped.__dlpack__(copy=False), "lies in groups"),
        (lambda: grouped[1:].__dlpack__(copy=False), "read-only"),
        (lambda: grouped.__dlpack__(dl_device=(2, 9)), "not to device"),
    ]:
        with pytest.raises(BufferError, match=reason) as caught:
            export()
        assert isinstance(caught.value, rise.RiseError)
    with pytest.raises(ValueError, match="stream="):
        grouped.__dlpack__(stream=0)
    assert np.from_dlpack(records["f1"], device="cpu").tolist() == [1, 1, 1]


def test_a_cards_capsule_says_where_it_is(machine):
    array = rise.to_device(machine.cupy.array(X.astype(rise.bf16.scalar.dtype), ordinal=1))[1:]
    assert array.__dlpack_device__() == (2, 1)
    assert fields(array.__dlpack__(max_version=(1, 3))) == (0, array.views[0].address, 2, 1, 2, 4, 16, 1)
    flags, address, *device = fields(array.__dlpack__(max_version=(1, 0), dl_device=(1, 0)))[:4]
    assert (flags, device) == (2, [1, 0]) and address != array.views[0].address
    with pytest.raises(BufferError, match="it is on cuda:1"):
        array.__dlpack__(dl_device=(1, 0), copy=False)
    assert machine.card.opened == {1}


def test_the_consumers_stream_waits_and_is_waited_for(machine):
    card, x, seen = machine.card, rise.to_device(X.ravel()), []
    result = Executable(plans.axpy())((1, x, x))
    address, capsule = result.views[0].address, result.__dlpack__(stream=5)
    card.put(5, lambda: seen.append(ctypes.string_at(address, X.nbytes)))
    del result, capsule
    assert card.streams[0]  # the host has not waited
    later = Executable(plans.axpy())((9, x, x))
    assert_array_equal(later, 10 * X.ravel())
    rise.release_memory()
    assert seen == [(2 * X).tobytes()] and address not in card.allocations


def test_memory_that_other_streams_had_is_bounded_too(machine):
    machine.card.total_bytes = 40 * X.nbytes
    for _ in range(50):
        rise.to_device(X)[:1].__dlpack__(stream=5)
    assert machine.card.used < 14 * X.nbytes
    rise.release_memory()
    rise.to_device(X).__dlpack__(stream=5)
    machine.card.capacity = machine.card.used
    assert_array_equal(rise.to_device(X), X)
