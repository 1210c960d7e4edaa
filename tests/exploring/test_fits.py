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
    fits.install("sm_90", {"waves": 0.25}, "a card")
    assert fits.weights_for("sm_90") == {"waves": 0.25}
    assert fits.weights_for("sm_80") == {}


def test_the_users_fit_comes_before_the_packages(tmp_path, monkeypatch):
    monkeypatch.setattr(fits, "_SHIPPED", tmp_path)
    (tmp_path / "sm_90.json").write_text(json.dumps({"format": 1, "weights": {"waves": 1}}))
    assert fits.weights_for("sm_90") == {"waves": 1.0}
    fits.install("sm_90", {"waves": 2.0}, "a card")
    assert fits.weights_for("sm_90") == {"waves": 2.0}


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (b'{"format": 1, "wei', "Unterminated"),
        (b"\xff\x00\xfe", "codec"),
        (b"[]", "no format"),
        (b'{"format": 2, "weights": {}}', "format 2"),
        (b'{"format": 1}', "finite number"),
        (b'{"format": 1, "weights": {"waves": NaN}}', "finite number"),
        (b'{"format": 1, "weights": {"waves": "1"}}', "finite number"),
    ],
)
def test_a_corrupt_fit_is_named(content, problem):
    path = fits.install("sm_90", {}, "a card")
    path.write_bytes(content)
    with pytest.raises(rise.RiseError, match=f"sm_90.json is not a fit .*{problem}.*Delete it"):
        fits.weights_for("sm_90")
