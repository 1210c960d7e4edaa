"""The tests that run kernels, as jobs. Each job is a share of one file, so that sixteen cores stay busy."""

from __future__ import annotations

import tempfile
from typing import Any

import pytest

from card import ROOT
from card.machine import scratch_folder
from card.notes import Notes, brief

TEST_SECONDS = 100
SHARES = 4
_FIRST = ("runtime/test_*", "tuning/test_measuring", "compiler/test_hard_cases", "compiler/test_toolchain_faults")
_FAMILIES = "compiler/test_*"
_RUN_NO_KERNEL = ("test_derivations", "test_nvcc", "test_rules")


def job_names() -> list[str]:
    """Such as `tests/compiler/test_scans/2`. Every family has its first share before any has its second."""
    first = _files(*_FIRST)
    families = [name for name in _files(_FAMILIES) if name not in first]
    return [f"tests/{name}/{share}" for files in (first, families) for share in range(SHARES) for name in files]


def _files(*patterns: str) -> list[str]:
    paths = [path for pattern in patterns for path in sorted((ROOT / "tests").glob(f"{pattern}.py"))]
    return [f"{path.parent.name}/{path.stem}" for path in paths if path.stem not in _RUN_NO_KERNEL]


class Recorder:
    """A plugin for pytest, which makes each test a step."""

    def __init__(self, notes: Notes, share: int) -> None:
        self._notes, self._share = notes, share
        self.outcomes: dict[str, str] = notes.row.setdefault("outcomes", {})

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        own = items[self._share :: SHARES]
        if self._notes.is_rehearsal:
            own = own[:1]
        known = self.outcomes.keys() | self._notes.row["failures"].keys()
        items[:] = [item for item in own if _step(item.nodeid) not in known]

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._notes.fail("job", report.longreprtext[-500:])
        elif report.skipped:
            self._notes.row["not_run"] = brief(report.longrepr[2])

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._notes.begin(_step(nodeid), TEST_SECONDS)

    def pytest_runtest_logreport(self, report: Any) -> None:
        step = _step(report.nodeid)
        if report.failed:
            print(f"\n{report.nodeid}\n{report.longreprtext}")  # now, since the worker may not live to the summary
            self.outcomes.pop(step, None)
            crash = getattr(report.longrepr, "reprcrash", None)
            self._notes.fail(step, crash.message if crash else report.longreprtext)
        elif report.when == "call" or report.skipped:
            self.outcomes[step] = report.outcome

    def pytest_runtest_logfinish(self) -> None:
        self._notes.begin(None)


def _step(nodeid: str) -> str:
    return nodeid.partition("::")[2]


def run_tests(notes: Notes) -> None:
    file, _, share = notes.job.rpartition("/")
    recorder = Recorder(notes, int(share))
    options = ["-q", "--tb=short", "--no-summary", "-p", "no:cacheprovider"]
    with tempfile.TemporaryDirectory(dir=scratch_folder(), ignore_cleanup_errors=True) as folder:
        status = pytest.main([str(ROOT / f"{file}.py"), *options, f"--basetemp={folder}"], plugins=[recorder])
    ran_through = pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED
    if status not in ran_through and "job" not in notes.row["failures"]:
        notes.fail("job", f"pytest ended with {status!r}")
    outcomes = list(notes.row.pop("outcomes").values())
    notes.row.update(passed=outcomes.count("passed"), skipped=outcomes.count("skipped"))
