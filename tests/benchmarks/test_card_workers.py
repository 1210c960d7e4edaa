"""`make card` goes on past a crash or a hang, keeps to its deadlines, and resumes."""

import os
import time
from pathlib import Path

import pytest
import troubled_jobs
from card import machine, results, turns, workers
from card.parts import Job, Part, all_parts
from card.results import CardError
from card.turns import Run
from card.workers import Task
from card_rows import SETUP, row_of


@pytest.fixture(autouse=True)
def environment(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)
    for name, value in machine.environment(tmp_path).items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def run(tmp_path):
    def rows(*names, function=troubled_jobs.takes_steps, count=1):
        tasks = [Task(function, row_of(name, finished=False)) for name in names]
        return list(workers.run(tasks, count, time.monotonic() + 300, tmp_path / "log.txt"))

    return rows


def is_gone(process):
    try:
        return "(zombie)" in Path(f"/proc/{process}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True


def test_a_crash_or_a_hang_costs_one_step(run):
    troubled, after = run("ok crash raise ok hang ok", "ok")
    assert troubled["failures"] == {
        "crash 1": "its process ended with status -11",
        "raise 2": "ZeroDivisionError: division by zero",
        "hang 4": "it was stopped after 0.3 seconds",
    }
    assert list(troubled["done"]) == ["ok 0", "ok 3", "ok 5"] and len({*troubled["done"].values()}) == 3
    assert troubled["finished"] and after["done"] == {"ok 0": troubled["done"]["ok 5"]}
    assert is_gone(troubled["child"]) and is_gone(after["done"]["ok 0"])


def test_a_job_that_keeps_crashing_is_given_up(run, monkeypatch):
    monkeypatch.setattr(workers, "MOST_DEATHS", 2)
    (row,) = run("crash crash crash")
    assert list(row["failures"]) == ["crash 0", "crash 1", "job"]
    (row,) = run("any", function=troubled_jobs.dies_between_steps)
    assert row["failures"] == {"job": "its process ended with status 3"}


def test_a_spoilt_process_is_replaced(run):
    (row,) = run("any", function=troubled_jobs.spoils_the_card)
    assert row["failures"] == {"fault": "DeviceError: an illegal address"} and row["spoilt"] != row["went_on_in"]


def test_the_other_tests_of_a_file_are_run_after_a_crash_and_a_hang(run, tmp_path):
    bodies = ["pass", "os._exit(9)", "assert 1 == 2", "pytest.skip()", "time.sleep(600)", "pass"]
    tests = [f"def test_{place}():\n    {body}" for place, body in enumerate(bodies)]
    (tmp_path / "test_troubled.py").write_text("\n".join(["import os, time, pytest", *tests]))
    (row,) = run(f"{tmp_path}/test_troubled/0", function=troubled_jobs.runs_tests_impatiently)
    assert (row["passed"], row["skipped"]) == (2, 1)
    assert row["failures"] == {
        "test_1": "its process ended with status 9",
        "test_2": "assert 1 == 2",
        "test_4": "it was stopped after 2 seconds",
    }


def part_of(*names, name="part", minutes=5, prepare=None, **options):
    return Part(name, minutes, [Job(each, troubled_jobs.takes_steps, prepare) for each in names], sources=(), **options)


def test_a_turn_ends_at_its_deadline_and_the_next_command_goes_on(tmp_path, monkeypatch):
    listen = workers.Worker.listen

    def until_the_slow_step(worker):
        death = listen(worker)
        if worker.progress.step == "slow 1":
            monkeypatch.setattr(workers.time, "monotonic", lambda: float("inf"))
            worker.due = 0
        return death

    part = part_of("ok", "ok slow", "ok ok", prepare=troubled_jobs.notes_preparation)
    with monkeypatch.context() as monkeypatch:
        monkeypatch.setattr(workers.Worker, "listen", until_the_slow_step)
        first = Run(SETUP, tmp_path, [])
        turn = first.take_turn(part, 1, time.monotonic() + 300)
        assert [next(turn)] == results.read(first.path)
        (cut,) = turn
    assert not cut["finished"] and not cut["failures"] and is_gone(cut["done"]["ok 0"])
    assert cut["prepared_by"] != cut["done"]["ok 0"]

    second = Run(SETUP, tmp_path, [])
    assert [job.name for job in second.pending(part)] == ["ok slow", "ok ok"]
    assert second._starting_row(part, part.jobs[1])["done"] == cut["done"]


def stored(folder, part, *rows):
    folder.mkdir(exist_ok=True)
    current = Run(SETUP, folder, []).setup_of(part)
    rows = [row | {"setup": current | row["setup"]} for row in rows]
    results.write(results.file_for(SETUP["card"], folder), rows)


def test_what_is_missing_comes_before_what_is_stale_or_failed(tmp_path):
    part = part_of("current", "failed", "newer source", "older torch", "peer failed", "missing")
    stored(
        tmp_path / "tree",
        part,
        row_of("current", setup={}),
        row_of("newer source", setup={"source": "other"}, date="2030-01-03T00:00:00Z"),
        row_of("older torch", setup={"torch": "1.0"}),
        row_of("peer failed", setup={}, failures={"rise": "wrong"}),
    )
    stored(
        tmp_path / "out",
        part,
        row_of("failed", setup={}, failures={"rise": "wrong"}, date="2030-01-02T00:00:00Z"),
        row_of("peer failed", setup={}, failures={"jax": "no memory"}, date="2030-01-02T00:00:00Z"),
    )
    folders = tmp_path / "out", [tmp_path / "tree"]
    run = Run(SETUP, *folders)
    assert [job.name for job in run.pending(part)] == ["missing", "older torch", "failed", "newer source"]
    assert len(results.read(run.path)) == 5
    assert Run(SETUP, *folders, again=True).pending(part) == part.jobs
    assert Run(SETUP | {"card": "Another"}, *folders).pending(part) == part.jobs


def test_the_digest_follows_the_source_but_not_the_results(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "ROOT", tmp_path)
    monkeypatch.setattr(machine, "COMMITTED", tmp_path / "code" / "results")
    digests = []
    for name in ("a.py", "results/card.jsonl", "__pycache__/a.pyc", "kernel.cuh"):
        (tmp_path / "code" / name).parent.mkdir(exist_ok=True)
        (tmp_path / "code" / name).write_text("text")
        digests.append(machine.source_digest(["code"]))
    assert digests[0] == digests[1] == digests[2] != digests[3]


def test_short_commands_reach_every_part_before_any_has_a_second_turn(tmp_path, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(turns.time, "monotonic", lambda: now[0])
    parts = [part_of(each.name, name=each.name, minutes=each.minutes, is_spare=each.is_spare) for each in all_parts()]

    def command(minutes):
        run, deadline = Run(SETUP, tmp_path, []), now[0] + 60 * minutes
        for part in run.turns(parts, deadline):
            results.append(run.path, run._starting_row(part, part.jobs[0]))
            now[0] += 60 * part.minutes
            yield part.name

    assert list(command(8.8)) == ["checks", "speed"]
    assert list(command(8.8)) == ["programs", "model"]
    assert list(command(4)) == ["sanitizer", "checks"]
    assert all(part.minutes < 8 for part in parts) and sum(p.minutes for p in parts if not p.is_spare) <= 20


def test_a_file_of_results_that_was_cut_short_or_damaged(tmp_path):
    path, rows = tmp_path / "card.jsonl", [row_of("a"), row_of("a", finished=False), row_of("b")]
    results.write(path, rows)
    whole = path.read_bytes()
    for length, kept in [(-1, rows), (-9, rows[:2])]:
        path.write_bytes(whole[:length])
        assert results.read(path) == kept
    path.write_bytes(whole.replace(b'"setup"', b'"set"', 1))
    with pytest.raises(CardError, match="line 1 of .*card.jsonl is not a result"):
        results.read(path)
