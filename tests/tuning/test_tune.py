import dataclasses
import io
import os
import subprocess
import sys
import threading
from contextlib import nullcontext

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rise
from rise.api import winners
from rise.runtime import cache
from rise.runtime.device import current_device
from rise.tools.tuning import candidates
from rise.tools.tuning.proposals import proposals

X = np.arange(40 * 512, dtype=np.float32).reshape(40, 512)


def row_sums(x):
    return x.sum(axis=1)


@pytest.fixture(autouse=True)
def new_card(monkeypatch, request):
    """Winners are kept for each model of card, so no test sees another's."""
    monkeypatch.setattr(current_device(), "model", f"{request.node.name} {os.getpid()}")


@pytest.fixture(scope="module")
def kernels():
    """The default kernel, and three others."""
    program = rise.program(row_sums)
    default = program.compile(X, target=current_device().target)
    others = [kernel for kernel in program.explore(X, limit=8) if kernel.source != default.source]
    return [kernel._compiled for kernel in (default, *others[:3])]


@pytest.fixture
def tune(monkeypatch, timed_by, kernels):
    """Tunes among `offered`, in order. `times` gives the time of the default and then of each, or a list of them."""

    class Offered(list):
        stop = list.clear

    def run(offered, times, budget=60):
        table = dict(zip(map(id, [kernels[0], *offered]), times, strict=True))

        def stopwatch(work):
            time = table.get(id(work.compiled), times[0])
            time = time.pop(0) if isinstance(time, list) else time
            if isinstance(time, BaseException):
                raise time
            return time

        timed_by(stopwatch)
        monkeypatch.setattr(candidates, "Search", lambda *_: Offered(offered))
        monkeypatch.setattr(candidates, "_MOST_COMPILERS", 1)
        program = rise.program(row_sums)
        program(X)
        return program, program.tune(X, budget=budget)

    return run


def altered(compiled, **changes):
    plan = dataclasses.replace(compiled.plan, **changes)
    return dataclasses.replace(compiled, plan=plan, lowered=f"{compiled.lowered} {changes}")


def test_the_fastest_serves_later_calls(tune, kernels, monkeypatch):
    program, kernel = tune(kernels[1:], [4.0, 3.0, 1.0, 2.0])
    assert (kernel.source, kernel.measured_ms) == (kernels[2].plan.source, 1.0)
    assert rise.program(row_sums).compile(X).source == kernel.source
    assert program.compile(X, target=current_device().target).source == kernels[0].plan.source
    loaded, load = [], current_device().load
    monkeypatch.setattr(current_device(), "load", lambda plan: loaded.append(plan.source) or load(plan))
    assert_array_equal(program(X), row_sums(X))
    assert loaded == [kernel.source]
    monkeypatch.setattr(current_device(), "model", "another card")
    assert program.compile(X).source == kernels[0].plan.source


def test_a_lucky_first_timing_does_not_win(tune, kernels):
    _, kernel = tune(kernels[1:2], [2.0, [1.0] * 5 + [3.0] * 5])
    assert (kernel.source, kernel.measured_ms) == (kernels[0].plan.source, 2.0)


def test_candidates_that_fail_are_skipped(tune, kernels, caplog):
    caplog.set_level("INFO", "rise.tuning")
    broken = altered(kernels[1], source=kernels[1].plan.source + "not CUDA")
    wrong = rise.program(lambda x: x.max(axis=1)).compile(X)._compiled
    _, kernel = tune([broken, wrong, kernels[1], kernels[2]], [4.0, 1.0, 1.0, rise.DeviceError("refused"), 3.0])
    assert kernel.source == kernels[2].plan.source
    assert all(reason in caplog.text for reason in ("could not compile", "result differs", "refused"))


def test_ctrl_c_keeps_the_best_so_far(tune, kernels):
    program, kernel = tune(kernels[1:], [4.0, 3.0, KeyboardInterrupt(), 1.0])
    assert kernel.source == program.compile(X).source == kernels[1].plan.source


def test_a_compile_that_hangs_is_left_behind_and_the_earlier_winner_kept(tune, kernels, monkeypatch):
    tune(kernels[1:2], [2.0, 1.0])
    release = threading.Event()
    monkeypatch.setattr(current_device(), "build", lambda plan: plan == kernels[0].plan or release.wait())
    try:
        program, kernel = tune(kernels[2:3], [2.0, 0.5], budget=0.5)
    finally:
        release.set()
    assert kernel.source == program.compile(X).source == kernels[1].plan.source


def test_a_winner_that_cannot_be_stored_is_given_with_a_warning(tune, kernels, monkeypatch):
    monkeypatch.setenv("RISE_DATA_DIR", __file__)
    with pytest.warns(UserWarning, match="set RISE_DATA_DIR"):
        _, kernel = tune(kernels[1:2], [2.0, 1.0])
    assert kernel.source == kernels[1].plan.source


def test_another_process_needs_no_compiler_for_the_winner(tune, kernels):
    _, kernel = tune(kernels[1:2], [2.0, 1.0])
    script = f"""if True:
        import sys, numpy, rise
        rise.runtime.device.current_device().model = {current_device().model!r}
        print(rise.program(lambda x: x.sum(axis=1)).compile(numpy.zeros({X.shape}, "f4")).source, end="")
        assert not {{"egglog", "rise.strategies.lowering", "rich"}} & set(sys.modules)"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stderr, done.stdout) == ("", kernel.source)


@pytest.mark.parametrize("change", ["none", "rule"])
def test_a_new_compiler_replays_the_winner_if_it_can(kernels, monkeypatch, change):
    program = rise.program(row_sums)
    winner, (stage, *others) = kernels[1], kernels[1].derivation.stages
    if change == "rule":
        stage = dataclasses.replace(stage, steps=(dataclasses.replace(stage.steps[0], rule="gone"),))
        winner = dataclasses.replace(winner, derivation=dataclasses.replace(winner.derivation, stages=(stage, *others)))
    with monkeypatch.context() as earlier:
        earlier.setattr(cache, "compiler_fingerprint", lambda: "an earlier release")
        winners.remember(program._request((X,), {}, None)[1], "row_sums", winner)
    with pytest.warns(UserWarning, match="winner-.* no longer applies") if change == "rule" else nullcontext():
        assert program.compile(X).source == kernels[change == "none"].plan.source


def test_a_nearby_shape_starts_from_the_nearest_winners(kernels):
    def request(rows):
        return rise.program(row_sums)._request((rise.Array((rows, 512), rise.f32),), {}, None)[1]

    stale = dataclasses.replace(kernels[3], derivation=dataclasses.replace(kernels[3].derivation, stages=()))
    for rows, winner in [(4000, kernels[1]), (40, kernels[2]), (47, stale)]:
        winners.remember(request(rows), "row_sums", winner)
    starts = winners.nearby(request(48), "row_sums")
    assert starts == [winner.derivation for winner in (stale, kernels[2], kernels[1])]
    assert next(proposals(request(48), starts)).derivation.steps == kernels[2].derivation.steps


def test_a_whole_run_with_its_search_and_its_progress(timed_by, monkeypatch):
    terminal, seen, table = io.StringIO(), [], rise.to_device(X[0])
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setenv("COLUMNS", "120")

    def stopwatch(work):
        if work.compiled not in seen:
            seen.append(work.compiled)
        if len(seen) > 2:
            raise KeyboardInterrupt
        return 2.0 - seen.index(work.compiled)

    timed_by(stopwatch)
    program = rise.program(lambda x, *, power: (x**power * table).sum(axis=1))
    kernel = program.tune(rise.Array(X.shape, rise.f32), budget=120, power=2)
    assert kernel.source == program.compile(X, power=2).source == seen[1].plan.source != seen[0].plan.source
    assert "1 timed, 0 skipped; best 1 ms, default 2 ms" in terminal.getvalue()


@pytest.mark.parametrize("budget", [0, -1, "30", None, True, np.nan, np.inf])
def test_bad_budgets(budget):
    with pytest.raises(rise.RiseError, match="budget="):
        rise.program(row_sums).tune(X, budget=budget)


def test_the_emulator_cannot_tune(monkeypatch):
    monkeypatch.setenv("RISE_DEVICE", "emulator")
    with pytest.raises(rise.DeviceError, match="cannot measure"):
        rise.program(row_sums).tune(X)
