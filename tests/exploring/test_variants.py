"""The list that exploring gives: its tables, its file and its plots. Measured times here are made up."""

import csv
import dataclasses
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from matplotlib.figure import Figure

import rise
from rise.runtime.device import device_kind
from rise.tools.variants import Variants
from rise.tools.variants.roofline import Roofs
from rise.tools.variants.summaries import summaries

HALVES = rise.Array((1024, 1024), rise.f16)
COLUMNS = rise.Array((4096, 100), rise.f32)


@pytest.fixture(scope="module")
def explored():
    return rise.program(lambda a, b: a @ b).explore(HALVES, HALVES, target="sm_90", limit=12)


@pytest.fixture
def variants(explored):
    yield explored
    for kernel in explored:
        kernel.measured_ms = None


@pytest.fixture
def axes():
    return Figure().subplots()


def with_steps(kernel, steps):
    stage = dataclasses.replace(kernel.derivation.stages[0], steps=tuple(steps))
    derivation = dataclasses.replace(kernel.derivation, stages=(stage,))
    return rise.Kernel(dataclasses.replace(kernel._compiled, derivation=derivation))


def test_it_is_a_list_whose_slices_keep_its_methods(variants):
    assert isinstance(variants, list) and isinstance(variants[-1], rise.Kernel)
    assert type(variants) is type(variants[1::2]) is Variants
    assert variants[1::2] == list(variants)[1::2]


def test_summaries_tell_variants_apart(variants):
    lines = summaries(variants)
    assert len(set(lines)) == len(variants)
    assert all(step.rule in lines[0] for step in variants[0].derivation.steps)


def test_a_summary_says_only_what_differs(variants):
    step = type(variants[0].derivation.steps[0])
    first = [step("tile", tunables=(("sizes", (8, 4)), ("threads", 32))), step("unroll"), step("keep")]
    second = [step("tile", tunables=(("sizes", (8, 8)), ("threads", 32))), step("tile", gives="map_at@warp"), first[2]]
    lines = summaries([with_steps(variants[0], steps) for steps in (first, second)])
    assert lines == ["tile(8x4, threads=32) unroll keep", "tile(8x8) +tile@warp -unroll"]


def test_the_table_fits_a_terminal(variants, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    variants[1].measured_ms = 12.5
    text = str(variants)
    assert max(map(len, text.splitlines())) <= 80 and "…" not in text
    (row,) = (line.split() for line in text.splitlines() if "12.5000" in line)
    assert (row[0], row[-3], row[-1]) == ("1", f"{variants[1].predicted_ms:.4f}", variants[1].features.bound)


def test_a_rules_name_is_not_markup(variants):
    name = "<b>[/b]&"
    own = Variants([with_steps(variants[0], [dataclasses.replace(variants[0].derivation.steps[0], rule=name)])])
    assert name in str(own)
    (row,) = ElementTree.fromstring(own._repr_html_()).find("tbody")
    assert row[1].text.startswith(name)


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", " =1", '=a",\n=b'])
def test_a_rules_name_is_not_a_formula(variants, tmp_path, name):
    own = Variants([with_steps(variants[0], [dataclasses.replace(variants[0].derivation.steps[0], rule=name)])])
    own.to_csv(tmp_path / "variants.csv")
    with open(tmp_path / "variants.csv", newline="") as file:
        (row,) = csv.DictReader(file)
    assert row["derivation"].startswith(f"'{name}")


def test_a_rules_name_does_not_steer_the_terminal(variants):
    step = dataclasses.replace(variants[0].derivation.steps[0], rule="\x1b[2J")
    assert "\\u001b[2J" in str(Variants([with_steps(variants[0], [step])]))


def test_the_csv_has_every_feature(variants, tmp_path):
    variants[0].measured_ms = 0.5
    variants.to_csv(tmp_path / "variants.csv")
    rows = list(csv.DictReader((tmp_path / "variants.csv").read_text().splitlines()))
    assert [row["measured_ms"] for row in rows] == ["0.5"] + [""] * (len(variants) - 1)
    for row, kernel in zip(rows, variants, strict=True):
        assert {name: float(row[name]) for name in kernel.features} == dict(kernel.features)


def test_an_empty_slice_has_headings_alone(variants, tmp_path):
    variants[:0].to_csv(tmp_path / "none.csv")
    assert len((tmp_path / "none.csv").read_text().splitlines()) == 1
    assert "bound" in str(variants[:0]) and "<td" not in variants[:0]._repr_html_()


def test_measuring_needs_a_gpu():
    variants = rise.program(lambda x: x.sum(axis=0)).explore(COLUMNS, limit=2)
    if device_kind() == "cuda":
        assert all(kernel.measured_ms > 0 for kernel in variants.measure(COLUMNS))
    else:
        with pytest.raises(rise.DeviceError, match="without a GPU"):
            variants.measure(COLUMNS)


def test_the_roofline_puts_a_product_under_the_tensor_cores_roof(variants, axes, tmp_path):
    variants[0].measured_ms = 0.01
    measured, predicted = (points.get_offsets() for points in variants.plot_roofline(axes).collections)
    assert tuple(measured[0]) == pytest.approx((1024 / 3, 2 * 1024**3 / 1e7), rel=0.05)
    assert len(predicted) == len(variants) - 1
    assert predicted[:, 1].max() < Roofs.of(variants[0]).tensor_cores / 1e9 == axes.lines[-1].get_ydata()[-1]
    axes.figure.savefig(tmp_path / "roofline.png")


def test_predictions_are_plotted_for_what_is_measured(variants, axes, tmp_path):
    with pytest.raises(rise.RiseError, match=r"call `.measure"):
        variants.plot_predictions(axes)
    variants[2].measured_ms = 0.25
    (points,) = variants.plot_predictions(axes).collections
    assert points.get_offsets().tolist() == [[0.25, variants[2].predicted_ms]]
    assert [label.get_text() for label in axes.texts] == ["2"]
    axes.figure.savefig(tmp_path / "predictions.png")


def test_a_plot_says_what_to_install(variants, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(rise.ToolchainError, match="pip install matplotlib"):
        variants.plot_roofline()


def test_importing_rise_loads_no_library_for_display():
    code = "import sys, rise; print(*{'rich', 'matplotlib', 'sklearn'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout == b"\n"
