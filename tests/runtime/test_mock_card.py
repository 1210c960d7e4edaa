"""The GPU's side of a call, on a mock card: libraries, streams, captures, staging and memory."""

import gc
import os
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import handwritten_plans as plans
import ml_dtypes
import mock_cuda
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rise
from rise.api.compiled import Compiled
from rise.runtime.executable import Executable
from rise.tools.tuning.measuring import Run

X, Y = np.arange(300, dtype=np.float32), np.arange(300, dtype=np.float32)[::-1] * 3
ALL, STREAMED = ["torch", "cupy", "pycuda", "jax"], ["torch", "cupy"]


@pytest.fixture(scope="module")
def mock():
    with pytest.MonkeyPatch.context() as monkeypatch:
        yield mock_cuda.install(monkeypatch)


@pytest.fixture
def card(mock):
    yield mock[0]
    mock[0].drain_in_turns()
    assert not mock[0].faults


@pytest.fixture
def libraries(mock, card):
    return mock[1]


@pytest.fixture
def library(libraries, name):
    return libraries[name]


@pytest.fixture
def axpy(monkeypatch, card):
    """A program whose kernel the mock can run."""
    compiled = Compiled(plans.axpy(), "", None, 0.0, ("a", "x", "y"))
    monkeypatch.setattr("rise.api.winners.tuned_or_best", lambda request: compiled)
    return rise.program(lambda a, x, y: a * x + y)


@pytest.mark.parametrize("name", ALL)
def test_results_are_the_librarys_and_nothing_is_copied(card, library, prepare):
    args = library.array(X), library.array(Y)
    copies = card.copies.copy()
    total, difference = prepare(plans.sum_and_difference(), *args)(args, None)
    assert type(total) is type(difference) is library.cls
    assert_array_equal([total.values(), difference.values()], [X + Y, X - Y])
    assert card.copies == copies


@pytest.mark.parametrize("name", ALL)
def test_bf16_and_transposes_are_read_in_place(library, prepare):
    host = X[:84].reshape(7, 12).astype(ml_dtypes.bfloat16)
    x = library.array(host)
    x = x.over(library, x.block, x.memory.T)
    assert rise.to_device(x).views[0].address == x.address
    result = prepare(plans.transpose(12, 7, (1, 12), rise.bf16.scalar), x)((x,), None)
    assert_array_equal(result.values(), host, strict=True)


@pytest.mark.parametrize("name", ["torch", "cupy", "pycuda"])
def test_strided_and_overlapping_outs(library, prepare):
    x, whole = library.array(X), library.array(np.zeros(600, np.float32))
    call = prepare(plans.axpy(), 2.0, x, x)
    for out in (whole[:300], whole[1:301], whole[::2], x):
        assert call((2.0, x, x), out) is out
        assert_array_equal(out.values(), 3 * X)


@pytest.mark.parametrize("name", STREAMED)
@pytest.mark.parametrize("other", ["own", "strided", "numpy", "resident", "jax"])
def test_work_is_ordered_on_the_current_stream(card, libraries, library, prepare, other):
    for stream in (5, 6):
        with library.on(stream):
            x = library.array(X + stream)
            y = {
                "own": lambda: library.array(Y),
                "strided": lambda: library.array(np.repeat(Y, 2))[::2],
                "numpy": lambda: Y,
                "resident": lambda: Executable(plans.axpy())((0, rise.to_device(X), Y)),
                "jax": lambda: libraries["jax"].array(Y),
            }[other]()
            total, _ = prepare(plans.sum_and_difference(), x, y)((x, y), None)
            assert card.streams[stream] or other == "jax"  # the host has not waited
            x.fill(np.float32(0))
            assert_array_equal(total.values(), X + stream + Y)


@pytest.mark.parametrize("name", STREAMED)
def test_two_streams_share_a_kernel_and_no_scratch(card, library, prepare):
    x, y = library.array(X), library.array(Y)
    call, results = prepare(plans.sum_and_difference(), x, y), []
    card.drain_in_turns()
    for stream, args in [(5, (x, y)), (6, (y, y))] * 12:
        with library.on(stream):
            results.append(call(args, None)[0])
    card.drain_in_turns()
    assert_array_equal([result.values() for result in results], [X + Y, Y + Y] * 12)


@pytest.mark.parametrize("name", STREAMED)
@pytest.mark.parametrize("other", ["own", "strided", "resident"])
def test_a_captured_call_keeps_its_scratch(card, library, prepare, other):
    with library.on(5):
        x = library.array(X)
        y = {"own": library.array(Y), "strided": library.array(np.repeat(Y, 2))[::2], "resident": rise.to_device(Y)}
        args = x, y[other]
        call = prepare(plans.sum_and_difference(), *args)
        call(args, None)
        with card.capture(5) as graph:
            total, difference = call(args, None)
        sizes = [1200, 1280] * 4
        later = [library.array(np.full(size, 7, np.uint8)) for size in sizes]
        x.fill(2 * X).values()
        for work in graph:
            work()
        assert_array_equal([total.values(), difference.values()], [2 * X + Y, 2 * X - Y])
        assert all((array.values() == 7).all() for array in later)


@pytest.mark.parametrize("name", STREAMED)
def test_what_cannot_be_captured_says_so(card, library):
    with library.on(5):
        x, indices = library.array(X), library.array(np.array([1, 2]))
        with card.capture(5):
            with pytest.raises(rise.DeviceError, match="capture the upload"):
                Executable(plans.axpy())((1, x, Y))
            with pytest.raises(rise.DeviceError, match="index was out of range"):
                Executable(plans.gather())((x, indices))
        assert Executable(plans.gather())((x, indices)).values().tolist() == [1, 2]
        with pytest.raises(IndexError):
            Executable(plans.gather())((x, indices.fill([1, 300])))


def test_a_capture_may_follow_calls_on_the_default_stream(card, libraries):
    """The capture is then the first to load the code for another stream, and may see old graphs collected."""
    torch, plan = libraries["torch"], plans.sum_and_difference()
    args = torch.array(X), torch.array(Y)
    call = Executable(replace(plan, source=f"{plan.source}// loaded nowhere else")).bound(args)
    older = Executable(plan).bound(args)
    call(args, None)
    for _ in range(20):
        older(args, None)
    with torch.on(5), card.capture(5) as graph:
        del older
        gc.collect()
        total, _ = call(args, None)
    for work in graph:
        work()
    assert_array_equal(total.values(), X + Y)


def test_graphs_hold_kernels_alone(card, libraries):
    """A graph outlives its memory, which a library may give back and get again at the same address."""
    indices, torch = np.arange(300) ** 2 % 7, libraries["torch"]
    counted, relaxed = (torch.array(indices),), (torch.array(X), 1.5, 7, 0)
    count, relax = Executable(plans.counting()).bound(counted), Executable(plans.relaxing(301)).bound(relaxed)
    card.graphs.clear()
    for _ in range(20):
        assert_array_equal(count(counted, None).values(), np.bincount(indices, minlength=300))
        assert [result.values().max() for result in relax(relaxed, None)] == [3, 308]
    assert card.graphs and all(isinstance(work, mock_cuda.Launch) for graph in card.graphs for work in graph)


def test_mixed_devices_and_contexts(libraries):
    cupy, pycuda = libraries["cupy"], libraries["pycuda"]
    with pytest.raises(rise.RiseError, match="one device, not cuda:0 and cuda:1"):
        Executable(plans.axpy())((1, cupy.array(X), cupy.array(X, ordinal=1)))
    with pytest.raises(rise.RiseError, match="autoprimaryctx"):
        Executable(plans.axpy())((1, pycuda.array(X, context=7), X))
    with pytest.raises(rise.RiseError, match="out: JAX's arrays never change"):
        Executable(plans.axpy())((1, X, X), libraries["jax"].array(X))


def test_a_host_array_of_a_library_does_not_mix_with_the_card(libraries, monkeypatch):
    on_host = libraries["jax"].array(X)
    on_host.devices = lambda: [type("Device", (), {"platform": "cpu"})]
    monkeypatch.setattr(type(on_host), "__array__", lambda self, dtype=None, copy=None: X, raising=False)
    with pytest.raises(rise.RiseError, match="PyTorch has one on cuda:0 and JAX has one on the CPU"):
        Executable(plans.axpy())((1, libraries["torch"].array(X), on_host))


def test_an_unknown_library_is_waited_for(card, libraries):
    x = libraries["cupy"].array(X)
    foreign = type("Foreign", (), {"__cuda_array_interface__": x.interface(None)})()
    result = Executable(plans.axpy()).bound((1, foreign, foreign))((1, foreign, foreign), None)
    assert isinstance(result, rise.DeviceArray) and not card.streams[0]
    assert_array_equal(result.numpy(), 2 * X)


@pytest.mark.parametrize("megabytes", [0.5, 4, 35.3])
def test_large_arrays_travel_through_pinned_memory(card, megabytes):
    host = np.arange(int(megabytes * 2**20) // 4, dtype=np.int32)
    given, pageable = host.copy(), card.copies["pageable"]
    array = rise.to_device(given)
    given[:] = 0
    assert np.array_equal(array.numpy(), host)
    assert card.copies["pageable"] - pageable == (2 if megabytes < 4 else 0) and len(card.pinned) <= 2


def test_large_arrays_travel_after_the_main_thread_has_ended():
    script = """if True:
        import atexit, mock_cuda, numpy, pytest, rise
        @atexit.register
        def work():
            mock_cuda.install(pytest.MonkeyPatch())
            print(rise.to_device(numpy.ones(5 << 20, "u1")).numpy().all())"""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=environment)
    assert (done.stdout, done.stderr) == ("True\n", "")


@pytest.mark.parametrize("name", ["torch", "cupy", "pycuda"])
def test_the_latest_call_serves_only_arguments_like_its_own(axpy, library):
    x, y = library.array(X), library.array(Y)
    for _ in range(2):
        for a, part in [
            (2.0, np.s_[:]),
            (3.0, np.s_[:]),
            (3, np.s_[:]),
            (3, np.s_[:8]),
            (3, np.s_[1:9]),
            (3, np.s_[:16:2]),
        ]:
            assert_array_equal(axpy(a, x[part], y[part]).values(), (a * X + Y)[part])
            assert_array_equal(axpy(a, X[part], Y[part]), (a * X + Y)[part])
            assert_array_equal(axpy(a, y[part], x[part]).values(), (a * Y + X)[part])
    axpy(1.0, x, y)
    with pytest.raises(rise.RiseError, match="out: "):
        axpy(1.0, x, y, out=x[1:])
    with pytest.raises(rise.RiseError):
        axpy(1.0, x)


def test_gradients_are_noticed_by_a_warm_call(axpy, libraries, monkeypatch):
    torch, x = sys.modules["torch"], libraries["torch"].array(X)
    weights, out = libraries["torch"].array(Y), libraries["torch"].array(Y)
    weights.requires_grad = True
    capturing = rise.Kernel(Compiled(plans.axpy(), "", None, 0.0, ("a", "x")), [weights])
    monkeypatch.setattr(torch, "grad", False)
    for _ in range(2):
        capturing(1.0, x), axpy(1.0, x, weights, out=out)
    assert torch.written.pop() == (out,)
    monkeypatch.setattr(torch, "grad", True)
    for call in (lambda: axpy(1.0, x, weights), lambda: capturing(1.0, x), lambda: axpy(1.0, x, x, out=weights)):
        with pytest.raises(rise.RiseError, match="requires gradients"):
            call()


def test_threads_share_a_program(axpy, libraries):
    cupy = libraries["cupy"]
    arrays = [cupy.array(X[: 299 + k % 2] + k) for k in range(8)]
    arrays[0].values()

    def is_right(k):
        with cupy.on(10 + k):
            results = [axpy(2.0, arrays[k], arrays[k]) for _ in range(20)]
            return all(np.array_equal(result.values(), 3 * arrays[k].memory) for result in results)

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(is_right, range(8)))


def test_the_call_after_memory_ran_out_works(card, prepare, monkeypatch):
    args = rise.to_device(X[:277]), rise.to_device(Y[:277])
    call = prepare(plans.sum_and_difference(), *args)
    gc.collect()
    rise.release_memory()
    with monkeypatch.context() as patch, pytest.raises(rise.DeviceError, match="out of memory"):
        patch.setattr(card, "capacity", card.used)
        _ = [call(args, None) for _ in range(9)]
    assert not card.stack
    assert_array_equal(call(args, None)[0], (X + Y)[:277])


def test_a_tuning_candidate_cannot_pass_on_an_earlier_result(card):
    args, plan = (rise.to_device(X), rise.to_device(Y)), plans.sum_and_difference()
    right, idle = (Run(Compiled(p, "", None, 0.0, ("x", "y")), args) for p in (plan, replace(plan, steps=())))
    assert_array_equal(right.afresh(), [X + Y, X - Y])
    assert np.isnan(idle.afresh()).all()


def test_calls_leak_nothing(card, axpy):
    x = rise.to_device(X[:4])

    def used_after(calls):
        for number in range(calls):
            axpy(float(number), x, x)  # no two calls are alike
            card.drain(0)
        gc.collect()
        return card.used, tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        before, after = used_after(1024), used_after(4096)
    finally:
        tracemalloc.stop()
    assert after[0] == before[0] and after[1] - before[1] < 16384
