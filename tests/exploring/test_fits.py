"""Where fits are kept, and what a bad one says."""

import json

import pytest

import rise
from rise.runtime import fits


@pytest.fixture(autouse=True)
def own_data_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("RISE_DATA_DIR", str(tmp_path / "data"))


def test_a_fit_serves_its_own_target_alone():
    assert fits.weights_for("sm_90") == {}
    fits.install("sm_90", {"tail": 0.25}, "a card")
    assert fits.weights_for("sm_90") == {"tail": 0.25}
    assert fits.weights_for("sm_80") == {}


def test_the_users_fit_comes_before_the_packages(tmp_path, monkeypatch):
    monkeypatch.setattr(fits, "_SHIPPED", tmp_path)
    (tmp_path / "sm_90.json").write_text(json.dumps({"format": 1, "weights": {"tail": 1}}))
    assert fits.weights_for("sm_90") == {"tail": 1.0}
    fits.install("sm_90", {"tail": 2.0}, "a card")
    assert fits.weights_for("sm_90") == {"tail": 2.0}


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (b'{"format": 1, "wei', "Unterminated"),
        (b"\xff\x00\xfe", "codec"),
        (b'{"format": true, "weights": {}}', "format True"),
        (b'{"format": 1, "weights": {"tail": 1, "tail": 2}}', "twice"),
        (b'{"format": 1, "weights": {"tail": -1e9}}', "too large"),
        (b"[]", "no format"),
        (b'{"format": 2, "weights": {}}', "format 2"),
        (b'{"format": 1}', "finite number"),
        (b'{"format": 1, "weights": {"tail": NaN}}', "finite number"),
        (b'{"format": 1, "weights": {"tail": "1"}}', "finite number"),
    ],
)
def test_a_corrupt_fit_is_named(content, problem):
    path = fits.install("sm_90", {}, "a card")
    path.write_bytes(content)
    with pytest.raises(rise.RiseError, match=f"sm_90.json is not a fit .*{problem}.*Delete it"):
        fits.weights_for("sm_90")
    with pytest.raises(rise.RiseError, match="sm_90.json is not a fit"):
        fits.install("sm_90", {}, "a card")
    assert path.read_bytes() == content


def test_a_fit_that_is_edited_by_hand():
    path = fits.install("sm_90", {"tail": 0.25}, "a card")
    record = json.loads(path.read_text())
    path.write_text("\ufeff" + json.dumps(record, indent=8, sort_keys=True), newline="\r\n")
    assert fits.weights_for("sm_90") == {"tail": 0.25}
    record["weights"] = {"tale": 0.5}
    path.write_text(json.dumps(record))
    with pytest.raises(rise.RiseError, match='if you edited it, remove its "checksum"'):
        fits.weights_for("sm_90")
    del record["checksum"]
    path.write_text(json.dumps(record))
    with pytest.warns(UserWarning, match="no predictor 'tale'"):
        assert fits.weights_for("sm_90") == {"tale": 0.5}
