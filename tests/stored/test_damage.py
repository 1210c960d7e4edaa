"""Stored files of format 1 open whole, and a damaged file is refused by name or reads as it did.

The files in format_1/ were written by release 0.2.0. Their times and weights are synthetic.
"""

import dataclasses
import functools
import math
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rise
from rise.api import saved, winners
from rise.runtime import fits
from rise.tools.calibration import measurements

X = rise.Array((40, 512), rise.f32)


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    folder = shutil.copytree(Path(__file__).with_name("format_1"), tmp_path / "data")
    monkeypatch.setenv("RISE_DATA_DIR", str(folder))
    return folder


def row_sums():
    return rise.program(lambda x: x.sum(axis=1))


def request():
    return dataclasses.replace(row_sums()._request((X,), {}, "sm_90")[1], model="a card")


def flipped(content, bits_of=lambda place: [place % 8]):
    """One bit of every byte, and each bit in turn, since all eight of each take long."""
    for place, byte in enumerate(content):
        for bit in bits_of(place):
            yield content[:place] + bytes([byte ^ 1 << bit]) + content[place + 1 :]


def every_bit(content):
    return flipped(content, lambda _: range(8))


def cut(content):
    return (content[:length] for length in range(len(content)))


def outcomes(path, read, *damages):
    """What `read` gives for each damaged form of the file that it does not refuse."""
    content, refused = path.read_bytes(), 0
    with path.open("r+b", buffering=0) as file:
        for damaged in (each for damage in damages for each in damage(content)):
            file.seek(0)
            file.truncate(file.write(damaged))
            try:
                yield read()
            except rise.RiseError as error:
                assert str(path) in str(error)
                refused += 1
    path.write_bytes(content)
    assert refused


def test_an_old_kernel(stored):
    kernel, x = rise.load(stored / "kernel.rise"), np.arange(5000, dtype=np.int16)
    assert_array_equal(rise.evaluate(kernel.term, x, 3), x * (x % 7) + 3)
    assert_array_equal(kernel(x, 3), x * (x % 7) + 3, strict=True)
    with pytest.raises(OverflowError):
        kernel(x, 40000)


def test_an_old_term(stored):
    assert_array_equal(rise.evaluate(rise.parse((stored / "term.txt").read_text()), np.ones(X.shape, "f4")), 512)


def test_an_old_fit():
    weights = fits.weights_for("sm_80")
    assert (weights["constant"], [*weights.values()]) == (-0.375, [(n - 3) / 8 for n in range(13)])


def test_an_old_winner(monkeypatch):
    monkeypatch.delattr(type(request()), "best")
    assert "threads=32" in str(winners.tuned_or_best(request()).derivation)
    assert ["threads=32" in str(each) for each in winners.nearby(request(), "row_sums")] == [True]


def test_old_measurements_are_read_and_continued(stored):
    path = stored / "synthetic.csv"
    before, rows = path.read_bytes(), measurements.read(path)
    assert [row.measured_ms for row in rows[:4]] == [1.5, 2.5, 3.5, 4.5] and math.isnan(rows[4].measured_ms)
    assert len(measurements.resume(path, rows[0].predictors)) == 5
    measurements.append(path, rows[1])
    assert path.read_bytes().startswith(before) and measurements.read(path)[5] == rows[1]


def test_a_damaged_kernel(stored):
    def read():
        compiled, captured, rest = saved.read(stored / "kernel.rise")
        return compiled, [each.tobytes() for each in captured], rest

    whole = read()
    assert all(each == whole for each in outcomes(stored / "kernel.rise", read, flipped, cut))


def test_a_kernel_of_a_later_format(stored):
    with zipfile.ZipFile(stored / "later.rise", "w") as archive:
        archive.writestr("kernel.json", '{"format": 99}')
    with pytest.raises(rise.RiseError, match="later.rise .* format 99"):
        rise.load(stored / "later.rise")


def test_a_damaged_fit():
    path = fits.install("sm_90", weights := {"constant": 0.125, "tail": -1.5e-05}, "a card")
    assert all(each == weights for each in outcomes(path, lambda: fits.weights_for("sm_90"), flipped, cut))


@pytest.mark.parametrize("kind", ["winner", "shapes"])
def test_a_damaged_tuning_file(kind, monkeypatch):
    asked = request()
    winners.remember(asked, "row_sums", winners.tuned_or_best(asked))
    monkeypatch.setattr(winners, "_key", functools.cache(winners._key))  # it prints the term, which is slow

    def read():
        return winners.tuned_or_best(asked).derivation if kind == "winner" else winners.nearby(asked, "row_sums")

    whole = read()
    assert all(each == whole for each in outcomes(*winners.files(kind), read, flipped, cut))


@pytest.mark.parametrize("kind", ["winner", "shapes"])
@pytest.mark.parametrize("content", ["", '{"format": 2, "content": []}', '{"format": 1, "content": [3]}'])
def test_a_tuning_file_that_cannot_be_read_is_not_replaced(kind, content):
    (path,) = winners.files(kind)
    path.write_text(content)
    with pytest.raises(rise.RiseError, match=path.name):
        winners.nearby(request(), "row_sums")
    with pytest.warns(UserWarning, match=path.name):
        winners.remember(request(), "row_sums", request().best())
    assert path.read_text() == content


@pytest.fixture
def table(tmp_path):
    """A file of measurements, and its rows."""
    first = measurements.Measurement("a card, synthetic", "sm_90", "=1+1", "12e3", 0.25, 1e-05, 2.0, {"tail": 0.125})
    rows = [first, dataclasses.replace(first, program="'-b", measured_ms=1 / 3)]
    measurements.resume(path := tmp_path / "times.csv", first.predictors)
    for row in rows:
        measurements.append(path, row)
    return path, rows


@pytest.mark.filterwarnings("ignore:.*cut short")
def test_damaged_measurements(table):
    path, rows = table
    assert all(each == rows for each in outcomes(path, lambda: measurements.read(path), every_bit))
    assert all(each == rows[: len(each)] for each in outcomes(path, lambda: measurements.read(path), cut))


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.rstrip(),
        lambda text: text + "\n,,,,\n",
        lambda text: text.replace(",2.0,", ", 2 ,").replace("1e-05", "1.00E-05"),
        lambda text: text.replace("\n", ",a note\n"),
        lambda text: text.replace("\n1,", "\n\ufeff" + text.splitlines()[0] + "\n1,"),
    ],
)
def test_measurements_that_were_saved_again_or_joined(table, edit):
    path, rows = table
    assert ",'=1+1," in path.read_text()
    path.write_bytes(edit(path.read_text()).encode())
    assert measurements.read(path) == measurements.resume(path, ["tail"]) == rows
    measurements.append(path, rows[0])
    assert measurements.read(path) == [*rows, rows[0]]


def test_a_row_that_is_cut_short_is_left_out_with_a_warning(table):
    path, rows = table
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.warns(UserWarning, match="times.csv: the last row is left out"):
        assert measurements.read(path) == rows[:1]


@pytest.mark.parametrize(("old", "new"), [("0.25", "0.75"), ("\n1,", "\n2,"), ("0.25", '"1,000"'), ("0.25", "1_0")])
def test_measurements_that_cannot_be_read_are_not_continued(table, old, new):
    path, _ = table
    path.write_text(text := path.read_text().replace(old, new)[:-20])
    with pytest.raises(rise.RiseError, match="times.csv .* line 2"):
        measurements.resume(path, ["tail"])
    assert path.read_text() == text
