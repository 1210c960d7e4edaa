"""The jobs of `make card`: a slice of the rehearsal, and the paths that only a card takes, with stand-ins for it."""

import dataclasses
import itertools
import os
import re
import shutil
import subprocess
import sys

import pytest
from card import COMMITTED, ROOT, checks, machine, model, results, sanitizer, speed, timing
from card.command import main
from card.notes import Notes
from card.timing import Contender, interleaved_milliseconds
from card_rows import row_of
from catalogue import workload_named

from rise.runtime.device import current_device, device_kind
from rise.strategies.cost.correction import PREDICTORS
from rise.tools.calibration.programs import Subject

pytestmark = pytest.mark.skipif(device_kind() != "emulator", reason="these stand in for a GPU")
SLICE = ["tests/compiler/test_hard_cases/0", "table/dot", "search/variance", "model/dot", "sanitizer/scan"]


def test_a_slice_of_the_rehearsal(tmp_path):
    before = {path: path.read_bytes() for path in COMMITTED.iterdir()}
    command = [sys.executable, "-m", "card", "--workers", "1", "--out", str(tmp_path), *SLICE]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "benchmarks"), os.environ.get("PYTHONPATH", "")])
    }
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    rows = results.read(tmp_path / "emulator.jsonl")
    assert [row["job"] for row in rows] == SLICE
    assert all(row["finished"] and not row["failures"] and "milliseconds" not in row for row in rows)
    tests, dot, variance, variants, scan = rows
    assert tests["passed"] == 1 and max(dot["error"], variance["error"]) < 1e-5 and scan["clean"] == ["emulator"]
    assert list(variants["variants"].values()) == [{}, {}]
    assert results.measured(tmp_path) == []
    assert {path: path.read_bytes() for path in COMMITTED.iterdir()} == before


@pytest.mark.parametrize(
    ("words", "message"),
    [(["--out", str(COMMITTED)], "must not touch the committed results"), (["gemm_409"], "no part, group or job")],
)
def test_what_the_command_refuses(words, message):
    with pytest.raises(SystemExit, match=message):
        main(words)


def test_words_choose_jobs(capsys):
    main(["--list", "8,16,32,bf16,NT", "attention", "*_4096"])
    names = capsys.readouterr().out.split()[1::2]
    assert names == ["table/gemm_4096", "table/attention", "fused/attention", "products/8,16,32,bf16,NT"]
    assert workload_named(names[-1]).shapes == [(8, 32), (32, 16)] and workload_named(names[-1]).orders == "NT"


def test_the_checks_start_with_the_runtime_and_reach_each_family_early():
    names = checks.job_names()
    assert names[0].startswith("tests/runtime/")
    order = ["test_hard_cases/3", "test_products/0", "test_stencils/0", "test_products/1"]
    assert [name for name in (each.removeprefix("tests/compiler/") for each in names) if name in order] == order


def done(job, name):
    """In this process, as if on a card."""
    notes = Notes(row_of(name), lambda progress: None)
    job(notes)
    return notes.row


def on_path(path, script, monkeypatch):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    monkeypatch.setenv("PATH", str(path.parent), prepend=os.pathsep)


def test_contenders_take_turns_and_a_slow_one_sits_out(monkeypatch):
    now, order = [0.0], []

    def contender(name, seconds):
        return Contender(lambda: now.append(now.pop() + seconds), (), lambda _: order.append(name))

    monkeypatch.setattr(timing.time, "perf_counter", lambda: now[0])
    times = interleaved_milliseconds({name: contender(name, s) for name, s in {"a": 1e-3, "b": 2e-5, "c": 2}.items()})
    assert times == pytest.approx({"a": 1, "b": 0.02, "c": 2000})
    assert "".join(order) == "aaabbbc" + "abc" + "ba" + "ab" + "ab" + "ba" + "ab" + "ab" + "ba" + "ab"


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"function": lambda xp, x, y: x.no_such_method()}, "it does not compile: .*no_such_method"),
        ({"function": lambda xp, x, y: xp.sin(x[:, None] * y).sum(1)}, "too slow"),
        ({"function": lambda xp, x, y: (x[: 1 << 20, None] * y[: 1 << 13]).reshape(-1).cumsum()[::7]}, "GB of scratch"),
    ],
)
def test_a_hopeless_program_is_not_run(monkeypatch, change, reason):
    workload = dataclasses.replace(workload_named("table/dot"), goal=workload_named("fused/swiglu").goal, **change)
    monkeypatch.setattr(speed, "workload_named", lambda name: workload)
    for runner in ("_check_and_time", "_check_by_interpreter"):
        monkeypatch.setattr(speed, runner, lambda *_: pytest.fail("at these sizes the emulator would never end"))
    row = done(speed.measure, "any")
    assert not row["failures"] and "milliseconds" not in row and re.search(reason, row["not_run"])


def test_a_wrong_result_has_no_ratio_and_a_peers_failure_is_not_ours(monkeypatch):
    pytest.importorskip("torch")

    def measured(function):
        workload = dataclasses.replace(workload_named("table/dot").shrunk(), function=function, peers=["torch"])
        monkeypatch.setattr(speed, "workload_named", lambda name: workload)
        return done(speed.measure, "any")

    row = measured(lambda xp, x, y: (x * y).sum())
    assert results.ratio(row) == ("torch", row["milliseconds"]["torch"] / row["milliseconds"]["rise"])
    row = measured(lambda xp, x, y: (x * y).sum() * (1.01 if xp.__name__ == "rise" else 1))
    assert "wrong by 0.01" in row["failures"]["check of rise"] and results.ratio(row) is None
    assert "check after timing" in row["failures"]
    row = measured(lambda xp, x, y: (x * y).sum() if xp.__name__ == "rise" or x.itemsize == 8 else 1 / 0)
    assert (
        list(row["failures"]) == ["torch"] and not results.own_failures(row) and list(row["milliseconds"]) == ["rise"]
    )


def test_variants_are_measured_past_one_that_fails(tmp_path, monkeypatch):
    calls = itertools.count()
    monkeypatch.setenv("CARD_SCRATCH", str(tmp_path))
    monkeypatch.setattr(model, "VARIANTS", 2)
    monkeypatch.setitem(model.SUBJECTS, "double", Subject("elementwise", lambda x: 2 * x, "float32", ((256,),)))
    monkeypatch.setattr(type(current_device()), "stopwatch", lambda _: lambda work: 1.5 if next(calls) else 1 / 0)
    done(model.prepare, "model/double")
    row = done(model.measure, "model/double")
    ((variant, figures),) = row["variants"].items()
    assert len(row["failures"]) == 1 and row["milliseconds"] == {variant: 1.5}
    assert set(figures) == {"analytic_ms", "roofline_ms", *PREDICTORS}


@pytest.mark.parametrize("name", sanitizer.FAMILIES)
def test_each_family_has_a_kernel_to_sanitize(name):
    family = sanitizer.FAMILIES[name]
    assert all(rule in str(sanitizer.kernel_of(family).derivation) for rule in family.rules)


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        (
            '[ "$2" != racecheck ] || { echo Race reported; exit 86; }',
            (["memcheck", "synccheck"], ["racecheck"], False),
        ),
        ("echo Error: Device not supported; exit 86", (None, [], True)),
    ],
)
def test_what_the_sanitizer_says_is_recorded(tmp_path, monkeypatch, script, expected):
    on_path(tmp_path / "compute-sanitizer", script, monkeypatch)
    monkeypatch.setenv("CARD_SCRATCH", str(tmp_path))
    row = done(sanitizer.sanitize, "sanitizer/scan")
    assert (row.get("clean"), list(row["failures"]), "not_run" in row) == expected


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_a_cards_setup_has_the_versions_of_the_driver_and_of_cuda(tmp_path, monkeypatch):
    on_path(tmp_path / "nvidia-smi", "echo 580.1; echo 580.1", monkeypatch)
    setup = done(machine.probe, "probe")["setup"]
    assert setup["driver"] == "580.1" and re.fullmatch(r"\d+\.\d+", setup["cuda"]) and setup["target"] == "sm_90"
