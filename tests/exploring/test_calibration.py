"""Collecting, fitting and reporting. Every time here is SYNTHETIC: made up by the test, and never kept."""

import dataclasses
import math
import re
import sys

import numpy as np
import pytest

import rise
from rise.runtime import fits
from rise.runtime.device import current_device, device_kind
from rise.strategies.cost.correction import PREDICTORS
from rise.tools.calibration import measurements, programs
from rise.tools.calibration.collecting import collect
from rise.tools.calibration.fitting import by_program, fitted_weights
from rise.tools.calibration.measurements import Measurement
from rise.tools.calibration.ranking import Score, leave_one_out, overall, score
from rise.tools.command import main

VARYING = [name for name in PREDICTORS if name != "constant"]
TRUE_WEIGHTS = {"constant": 0.3} | {name: (0.6, -0.4, 0.0)[place % 3] for place, name in enumerate(VARYING)}
SMALL = {
    "rows": programs.Subject("reduction", lambda x: x.sum(axis=1), "float32", ((8, 64),)),
    "double": programs.Subject("elementwise", lambda x: 2 * x, "float32", ((256,),)),
}


@pytest.fixture(autouse=True)
def own_data_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("RISE_DATA_DIR", str(tmp_path / "data"))


@pytest.fixture
def timed_by(monkeypatch):
    return lambda stopwatch: monkeypatch.setattr(type(current_device()), "stopwatch", lambda _: stopwatch)


def synthetic(program_count=15, variants=50):
    generator, rows = np.random.default_rng(0), []
    for program in range(program_count):
        for variant in range(variants):
            predictors = {"constant": 1.0} | {name: generator.random() for name in VARYING}
            analytic = (program + 1) * generator.uniform(1, 2)
            exponent = sum(TRUE_WEIGHTS[name] * value for name, value in predictors.items())
            times = analytic * math.exp(exponent + generator.normal(0, 0.01)), analytic, program + 1.0
            rows.append(Measurement("synthetic", "sm_90", f"p{program}", str(variant), *times, predictors))
    return rows


def written(path, rows):
    measurements.resume(path, rows[0].predictors)
    for row in rows:
        measurements.append(path, row)
    return path


def test_a_fit_finds_the_weights_that_made_the_data():
    rows = synthetic()
    rows[3] = dataclasses.replace(rows[3], measured_ms=math.nan)
    assert fitted_weights(by_program(rows)) == pytest.approx(TRUE_WEIGHTS, abs=0.02)


def test_a_predictor_that_never_varies_gets_no_weight():
    rows = [dataclasses.replace(row, predictors=row.predictors | {VARYING[0]: 0.1}) for row in synthetic(3)]
    assert fitted_weights(by_program(rows))[VARYING[0]] == pytest.approx(0)


def test_scores_of_a_known_order():
    assert score(range(7), [4, 5, 2, 8, 8, 1.1, 1]) == pytest.approx(Score(0.25, 0.5, 6))
    assert overall([Score(1, 1, 1), Score(0.25, 0.64, 4)]) == pytest.approx(Score(0.5, 0.8, 2.5))


def test_ties_get_no_help_from_the_files_order():
    assert score([0] * 9, [1] + [2] * 8) == pytest.approx(Score(5 / 9, 7 / 9, 5), rel=0.05)


def test_the_fit_ranks_better_than_what_it_is_compared_with():
    scores = {way: overall([*own.values()]) for way, own in leave_one_out(by_program(synthetic())).items()}
    assert scores["fitted model"].first_pick > 0.99 > scores["analytic model"].first_pick
    assert scores["fitted model"].runs < scores["analytic model"].runs < scores["random order"].runs
    assert scores["plain roofline"] == scores["random order"]


def test_a_program_is_not_ranked_by_its_own_measurements():
    rows = synthetic(2)
    # Its errors are the opposite of the other's, and far larger, so a fit to both would rank it well.
    rows[:50] = [dataclasses.replace(r, measured_ms=(r.analytic_ms / r.measured_ms) ** 9) for r in rows[:50]]
    scores = leave_one_out(by_program(rows))
    assert scores["fitted model"]["p0"].first_pick < scores["random order"]["p0"].first_pick


def test_the_command_reports_and_installs_a_fit_that_compiling_uses(tmp_path, capsys):
    path, x = written(tmp_path / "synthetic.csv", synthetic(4)), rise.Array((1 << 20,), rise.f32)
    main(["fit", str(path), "--dry-run"])
    assert "analytic model" in capsys.readouterr().out
    assert fits.weights_for("sm_90") == {}
    before = rise.program(lambda x: x + 1).compile(x, target="sm_90")
    main(["fit", str(path)])
    report = capsys.readouterr().out
    assert all(text in report for text in ("p3 (50)", "fitted model", "plain roofline", "random order", "sm_90.json"))
    weights, after = fits.weights_for("sm_90"), rise.program(lambda x: x + 1).compile(x, target="sm_90")
    assert weights == pytest.approx(TRUE_WEIGHTS, abs=0.1)
    assert before.predicted_ms == pytest.approx(before.features["analytic_ms"])
    exponent = sum(weights[name] * value for name, value in after.features.predictors.items())
    assert after.predicted_ms == pytest.approx(after.features["analytic_ms"] * math.exp(exponent))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\n1,", "\n2,", "line 2 has format 2"),
        ("measured_ms", "time", "no column measured_ms"),
        (",p0,0,", ",p0,0,-", "line 2 has '-.*' for measured_ms"),
        (",p0,0,", ",p0,0,x", "line 2 has 'x.*' for measured_ms"),
        (",p0,0,", ",p0,", "line 2 does not have a value for each column"),
        ("synthetic", "another", "one card"),
        ("predictor:constant", "predictor:other", "lack the predictor constant"),
        (",p1,", ",p0,", "two or more"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, old, new, message):
    path = written(tmp_path / "synthetic.csv", synthetic(2, 1))
    path.write_text(re.sub(r",c\w{16}\n", ",\n", path.read_text()).replace(old, new, 1))
    with pytest.raises(SystemExit, match=message):
        main(["fit", str(path)])
    assert fits.weights_for("sm_90") == {}


def test_fitting_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.linear_model", None)
    with pytest.raises(rise.ToolchainError, match="pip install scikit-learn"):
        fitted_weights(by_program(synthetic(2, 2)))


@pytest.mark.skipif(device_kind() != "emulator", reason="there is a GPU")
def test_the_emulator_gives_no_measurements(tmp_path):
    with pytest.raises(SystemExit, match="without a GPU"):
        main(["collect", str(tmp_path / "out.csv")])
    assert not (tmp_path / "out.csv").exists()


def test_collecting_goes_on_after_an_interruption(tmp_path, timed_by):
    path = tmp_path / "synthetic.csv"

    def interrupted_later(work):
        if len(measurements.read(path)) == 3:
            raise KeyboardInterrupt
        return 1.0

    timed_by(interrupted_later)
    with pytest.raises(KeyboardInterrupt):
        collect(path, SMALL, 2)
    path.write_bytes(path.read_bytes()[:-9])
    timed_by(lambda work: 2.0)
    collect(path, SMALL, 2)
    rows = measurements.read(path)
    assert [(row.program, row.measured_ms) for row in rows] == [("rows", 1)] * 2 + [("double", 2)] * 2
    assert len({row.variant for row in rows}) == 4
    assert all(row.roofline_ms < row.analytic_ms and set(row.predictors) == set(PREDICTORS) for row in rows)


def test_collecting_gets_past_a_variant_that_breaks_the_card(tmp_path, timed_by):
    def broken(work):
        raise rise.DeviceError("an illegal address")

    path = tmp_path / "synthetic.csv"
    timed_by(broken)
    with pytest.raises(rise.DeviceError, match="run the command again"):
        collect(path, SMALL, 1)
    timed_by(lambda work: 2.0)
    collect(path, SMALL, 1)
    assert [str(row.measured_ms) for row in measurements.read(path)] == ["nan", "2.0"]


def test_collecting_leaves_other_files_alone(tmp_path, timed_by):
    timed_by(lambda work: 1.0)
    (tmp_path / "notes.txt").write_text("not measurements")
    for path, message in [
        (tmp_path / "notes.txt", "has no column format"),
        (written(tmp_path / "synthetic.csv", synthetic(1, 1)), "has measurements of synthetic"),
    ]:
        before = path.read_bytes()
        with pytest.raises(rise.RiseError, match=message):
            collect(path, SMALL, 2)
        assert path.read_bytes() == before


@pytest.mark.parametrize("name", programs.SUBJECTS)
def test_each_program_to_measure_compiles_as_its_family_says(name):
    subject = programs.SUBJECTS[name]
    kernel = rise.program(subject.function).compile(*subject.arguments(), target="sm_90")
    on_tensor_cores = subject.family in ("tensor contraction", "convolution") and subject.dtype == "float16"
    assert (kernel.features["tensor_operations"] > 0) == on_tensor_cores
