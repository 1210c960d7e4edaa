"""Idle device memory goes back to the driver: past a bound, when another allocation fails, and on request."""

from concurrent.futures import ThreadPoolExecutor

import handwritten_plans as plans
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rise
from rise.runtime.device import current_device
from rise.runtime.executable import Executable

X, Y = np.arange(300, dtype=np.float32), np.arange(300, dtype=np.float32)[::-1] * 3
MIB = 1 << 20


@pytest.fixture
def card(machine, monkeypatch):
    """Its pool may keep 1 MiB."""
    machine.card.total_bytes = 4 * MIB
    monkeypatch.setattr("rise.runtime.gpu.pool._WATCHED_BYTES", MIB // 8)
    return machine.card


def block(size):
    return current_device().reserve(size)[0]


@pytest.mark.parametrize("size", [MIB // 100, MIB // 2, 3 * MIB])
def test_what_is_dropped_goes_back_past_the_bound(card, size):
    kept, blocks = rise.to_device(X), [block(size + n) for n in range(8 * MIB // size)]
    with ThreadPoolExecutor(1) as other_thread:
        other_thread.submit(blocks.clear).result()
    assert card.used < 1.2 * MIB
    assert_array_equal(kept, X)


def test_below_the_bound_memory_is_reused_with_no_wait(card):
    x = rise.to_device(X)
    Executable(plans.axpy())((1, x, x))
    assert len({int(block(MIB // 2)) for _ in range(9)}) == 1 and card.streams[0]


def test_calls_and_their_graphs_outlive_the_memory(card, prepare):
    args = rise.to_device(X), rise.to_device(Y)
    call = prepare(plans.sum_and_difference(), *args)
    for turn in range(24):
        results = call(args, None)
        if turn % 12 == 11:
            rise.release_memory()
        assert_array_equal(results, [X + Y, X - Y])
    del results
    rise.release_memory()
    assert card.used == 2 * X.nbytes + 1


def test_memory_may_go_back_during_a_capture(card, machine):
    large = block(2 * MIB)
    with card.capture(5):
        del large
    assert card.used == 1


@pytest.mark.parametrize("name", ["torch", "cupy", "pycuda", "jax"])
def test_an_allocation_that_fails_gets_the_idle_memory(card, machine, prepare, name):
    library = getattr(machine, name)
    args = library.array(X), library.array(Y)
    call = prepare(plans.sum_and_difference(), *args)
    block(MIB // 2)
    card.capacity = card.used
    assert_array_equal(call(args, None)[1].values(), X - Y)
    rise.release_memory()
    card.capacity = card.used
    with pytest.raises((MemoryError, rise.DeviceError), match="out of memory"):
        _ = [call(args, None) for _ in range(9)]
    assert not card.stack


def test_code_is_loaded_into_the_idle_memory(card):
    x = rise.to_device(X)
    block(MIB // 2)
    card.capacity = card.used
    assert_array_equal(Executable(plans.axpy()).bound((1, x, x))((1, x, x), x), 2 * X)


def test_with_no_room_for_a_graph_the_launches_go_on(card):
    args, out = (rise.to_device(X), rise.to_device(Y)), (rise.to_device(X), rise.to_device(X))
    call = Executable(plans.sum_and_difference()).bound(args)
    call(args, out)
    card.capacity, card.require_room = card.used, lambda size: None
    for _ in range(12):
        call(args, out)
    assert not card.graphs
    assert_array_equal(out, [X + Y, X - Y])
