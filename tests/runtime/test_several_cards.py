"""A call is planned for the card that holds its arrays, and touches no other."""

import handwritten_plans as plans
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rise
from rise.api import winners
from rise.api.compiled import Compiled
from rise.runtime import fits
from rise.runtime.executable import Executable
from rise.tools.tuning.measuring import measure

X, Y = np.arange(300, dtype=np.float32), np.arange(300, dtype=np.float32)[::-1] * 3
H100, A100, PCIE = ("sm_90", 132, "mock H100"), ("sm_80", 108, "mock A100"), ("sm_90", 114, "mock H100 PCIe")


@pytest.fixture
def planned(monkeypatch):
    """What each kernel was asked for. All get one that the mock can run."""
    found = []

    def best(request):
        found.append((request.target.name, request.target.multiprocessors, request.model))
        return Compiled(plans.axpy(), "", None, 0.0, ("a", "x", "y"))

    monkeypatch.setattr(winners, "tuned_or_best", best)
    return found


def axpy(a, x, y):
    return a * x + y


@pytest.mark.parametrize("name", ["torch", "cupy", "pycuda", "jax"])
def test_a_call_opens_only_its_own_card(machine, planned, name):
    x, program = getattr(machine, name).array(X, ordinal=1), rise.program(axpy)
    for y, expected in [(x, 3 * X), (x, 3 * X), (Y, 2 * X + Y), (x[::-1], 2 * X + X[::-1])][: 3 + (name != "jax")]:
        result = program(2.0, x, y)
        assert result.ordinal == 1
        assert_array_equal(result.values(), expected)
    assert set(planned) == {A100} and machine.card.opened == {1}


def test_one_program_on_cards_of_three_kinds(machine, planned):
    program = rise.program(axpy)
    for ordinal in (2, 1, 0, 2, 1, 0):
        x = machine.torch.array(X + ordinal, ordinal=ordinal)
        assert_array_equal(program(2.0, x, x).values(), 3 * (X + ordinal))
    assert planned == [PCIE, A100, H100]


def test_a_captured_array_or_out_may_say_which_card(machine, planned):
    y, out = rise.to_device(machine.cupy.array(Y, ordinal=1)), machine.cupy.array(Y, ordinal=2)
    assert_array_equal(rise.program(lambda a, x: a * x + y)(2.0, X), 2 * X + Y)
    program = rise.program(axpy)
    assert_array_equal(program(2.0, X, Y, out=out).values(), 2 * X + Y)
    assert_array_equal(program(3.0, X, Y, out=y), 3 * X + Y)
    assert planned == [A100, PCIE, A100] and machine.card.opened == {1, 2}


def test_compiling_and_exploring_follow_the_arrays(machine, monkeypatch):
    monkeypatch.setattr(fits, "weights_for", lambda name: asked.add(name) or {})
    asked, x, double = set(), machine.cupy.array(X, ordinal=1), rise.program(lambda x: 2 * x)
    kernels = [double.compile(x), *double.explore(x, limit=1)]
    assert {kernel.plan.arch for kernel in kernels} == asked == {"sm_80"}
    assert double.compile(x, strategy=kernels[0].derivation).source == kernels[0].source
    assert double.compile(X).plan.arch == "sm_90a" and machine.card.opened == {1}


def test_a_winner_serves_only_its_own_kind_of_card(machine):
    program = rise.program(lambda x: 5 * x)
    pcie, h100 = (program._request((machine.cupy.array(X, ordinal=n),), {}, None)[1] for n in (2, 0))
    winners.remember(pcie, "five", pcie.best())
    assert winners.is_tuned(pcie) and not winners.is_tuned(h100)


def test_measuring_takes_captured_arrays_to_the_arguments_card(machine, monkeypatch):
    x = machine.cupy.array(X, ordinal=1)
    monkeypatch.setattr(
        "rise.runtime.gpu.card.Card.stopwatch", lambda card: lambda work: work() is None or card.ordinal
    )
    for captured, given in [(Y, x), (x, Y)]:
        kernel = rise.Kernel(Compiled(plans.axpy(), "", None, 0.0, ("a", "x")), [captured])
        measure([kernel], (2.0, given))
        assert kernel.measured_ms == 1 and machine.card.opened == {1}


@pytest.mark.parametrize("current", ["deferred", "deferred and open", "set"])
def test_pytorchs_own_device_neither_matters_nor_changes(machine, prepare, current):
    torch = machine.torch
    if current != "deferred":
        machine.card.set_device(0)
    if current != "set":
        torch.local.deferred = 0
    with torch.on(1005), torch.on(6):
        args = torch.array(X, ordinal=1), torch.array(Y, ordinal=1)
        call = prepare(plans.sum_and_difference(), *args)
        for _ in range(2):
            total, difference = call(args, None)
            assert total.ordinal == difference.ordinal == 1 and machine.card.streams[1005]
            assert_array_equal([total.values(), difference.values()], [X + Y, X - Y])
    assert vars(torch.local).get("deferred", machine.card.stack[-1]) == 0
    assert machine.card.opened == ({1} if current == "deferred" else {0, 1})


def test_an_unknown_librarys_arrays_are_found_and_waited_for(machine):
    with machine.cupy.on(1005):
        x = machine.cupy.array(X, ordinal=1)
    foreign = type("Foreign", (), {"__cuda_array_interface__": x.interface(None)})()
    assert_array_equal(Executable(plans.axpy())((1, foreign, foreign)), 2 * X)
    assert machine.card.opened == {1}


def test_an_empty_array_goes_with_the_others(machine):
    x, none = machine.pycuda.array(X, ordinal=1), machine.pycuda.array(np.zeros(1, np.int64), ordinal=1)[:0]
    result = Executable(plans.gather())((x, none))
    assert (result.shape, result.ordinal, machine.card.opened) == ((0,), 1, {1})
