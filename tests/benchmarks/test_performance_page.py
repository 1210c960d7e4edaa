"""From result files to docs/performance.md, its chart and the package's fit."""

import math
import re
import sys

import numpy as np
import pytest
from card import COMMITTED, ROOT, fit, results
from card.command import report_fit
from card_rows import SETUP, row_of

from rise.runtime import fits
from rise.strategies.cost.correction import PREDICTORS
from rise.tools.calibration.programs import SUBJECTS

sys.path.append(str(ROOT / "docs"))
import draw_chart  # noqa: E402
import write_performance  # noqa: E402


def stored(folder, rows):
    results.write(results.file_for(SETUP["card"], folder), rows)
    return folder


def test_the_page_is_up_to_date():
    assert write_performance.PAGE.read_text(encoding="utf-8") == write_performance.page(), "run `make docs`"


def test_the_chart_is_up_to_date(tmp_path):
    draw_chart.draw(chart=tmp_path / "chart.svg")
    ours, committed = (
        sorted(re.findall(r">([^<]+)</text>", path.read_text(encoding="utf-8")))
        for path in (tmp_path / "chart.svg", draw_chart.CHART)
    )
    assert "gemm_4096" in ours and ours == committed, "run `make docs`"


def test_the_packages_fits_are_those_of_the_results(tmp_path):
    fit.ship(COMMITTED, tmp_path)
    ours, committed = ({path.name: path.read_bytes() for path in at.glob("*.json")} for at in (tmp_path, fits._SHIPPED))
    assert ours == committed, "run `make docs`"


def test_only_right_and_finished_results_of_a_real_card_give_times(tmp_path):
    def timed(job, milliseconds, **facts):
        return row_of(job, milliseconds={"rise": milliseconds, "torch": 4.0, "jax": 3.0}, **facts)

    rows = [
        timed("table/dot", 1.5, failures={"torch.compile": "it hung"}),
        timed("table/gemv", 2.0, setup=SETUP | {"source": "def"}),
        timed("table/cumsum", 77.1, failures={"check of rise": "wrong"}),
        timed("table/softmax", 77.2, finished=False),
        timed("table/harris", 77.3, setup=SETUP | {"card": "emulator"}),
        row_of("search/chain", not_run="it does not compile: TypeError: <b>"),
        row_of("calls", milliseconds={"tensors, new result": 0.0081, "torch": 0.009}),
        row_of("tests/compiler/test_scans/0", passed=14, skipped=1, failures={"test_long[3]": "wrong"}),
        row_of("tests/compiler/test_scans/1", passed=15, skipped=0),
        row_of("sanitizer/scan", clean=["memcheck"], failures={"racecheck": "status 86"}),
    ]
    page = write_performance.page(stored(tmp_path, rows))
    assert "77." not in page and "<b>" not in page
    for text in [
        "on Synthetic Card: 2 of the 26 workloads",
        "| 1.500 | 3.000, JAX | 2.00 | 0.97 | failed: `torch.compile` |",
        "(source abc)**",
        "(source def)**",
        "| `chain` | not run: it does not compile |",
        "| `cumsum` | f32 134217728 | 1.2 |",
        "| rise on tensors, new result | 8.1 |\n| PyTorch | 9.0 |",
        "| `compiler/test_scans` | 2 of 4 | 29 | 1 | failed: `test_long[3]` |",
        "| `scan` | memcheck | failed: `racecheck` |",
    ]:
        assert text in page


def measurements(names, weight=0.7, **facts):
    random = np.random.default_rng(0)
    for name in names:
        variants = {
            str(number): dict(zip(PREDICTORS, [1.0, *random.random(len(PREDICTORS) - 1)], strict=True))
            | {"analytic_ms": random.uniform(1, 1.3), "roofline_ms": 1.0}
            for number in range(12)
        }
        times = {key: each["analytic_ms"] * math.exp(weight * each["tail"]) for key, each in variants.items()}
        yield row_of(f"model/{name}", variants=variants, milliseconds=times, **facts)


def test_the_fit_is_made_later_if_need_be_and_reaches_the_page_and_the_package(tmp_path, monkeypatch, capsys):
    first, *others = SUBJECTS
    stale = measurements([first], -9, setup=SETUP | {"source": "old"}, date="2029-01-01T00:00:00Z")
    stored(tmp_path, [*stale, *measurements(others)])
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "sklearn.linear_model", None)
        report_fit(tmp_path)
    assert "`make docs` will fit them" in capsys.readouterr().out
    (made,) = fit.refit(tmp_path)
    assert made["programs"] == len(others) and fit.refit(tmp_path) == []
    assert "| fitted model | 100.0% | 100.0% | 1.0 |" in write_performance.page(tmp_path)
    monkeypatch.setattr(fits, "_SHIPPED", tmp_path / "shipped")
    fit.ship(tmp_path, fits._SHIPPED)
    assert fits.weights_for("sm_90")["tail"] == pytest.approx(0.7, abs=0.02)
    newer = measurements(others[:3], setup=SETUP | {"source": "new"}, date="2031-01-01T00:00:00Z")
    assert fit.refit(stored(tmp_path, [*results.measured(tmp_path), *newer])) == []


def test_a_fit_to_few_programs_is_not_shipped(tmp_path):
    (made,) = fit.refit(stored(tmp_path, measurements(list(SUBJECTS)[:3])))
    fit.ship(tmp_path, tmp_path / "shipped")
    assert not made["is_shipped"] and not (tmp_path / "shipped").exists()
