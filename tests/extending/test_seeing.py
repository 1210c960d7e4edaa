"""Histories, search reports and explanations."""

import numpy as np
import pytest
from checking import assert_same, planned, whole

import rise
from rise.strategies import saturate

SQUARE = 512, 512


def test_a_history_has_each_term_and_its_difference():
    a = whole((64, 64))
    kernel = rise.program(lambda a: a @ a).compile(a)
    history = kernel.derivation.history()
    assert [change.step for change in history] == list(kernel.derivation.steps)
    assert history[-1].term is kernel.term.body.binds[0].value
    assert all(later.before is earlier.term for earlier, later in zip(history, history[1:], strict=False))
    assert any(line.startswith("+") and "map_blocks" in line for line in history[0].difference.splitlines())
    assert "1. tile at root" in str(history) and "&lt; 64" in history._repr_html_()


def test_a_loaded_kernel_says_how_to_get_its_history(tmp_path):
    planned(lambda x: x + 1, 100).save(tmp_path / "kernel.rise")
    with pytest.raises(rise.RiseError, match="with this derivation as strategy="):
        rise.load(tmp_path / "kernel.rise").explain()


def test_a_search_reports_its_size_its_rules_and_its_end():
    (report,) = planned(lambda a: a @ a, SQUARE, dtype=np.float16).searches
    assert report.nodes > report.classes > 10 and report.fired["wgmma_f16"] and report.stop_reason == "saturated"
    assert f"{report.nodes} nodes in {report.classes} classes" in str(report) and not report.over_budget


@pytest.mark.parametrize(
    ("function", "dtype", "reason"),
    [
        (lambda a: a @ a, np.float16, "on tensor cores, by wgmma_f16"),
        (lambda a: a @ a, np.float32, 'ask for precision="split"'),
        (lambda a: a @ a, np.float64, "no primitive takes f64 x f64 into f64; sm_90 has f16 x f16 into f32"),
        (lambda a: a @ a[0], np.float16, "they need results along two axes"),
        (lambda a: (a[:, :, None] + a[None]).min(1), np.float32, "it combines by minimum"),
        (lambda a: np.abs(a[:, :, None] - a[None]).sum(1), np.float32, "ends in `absolute`"),
        (lambda a: (a @ a) @ a, np.float16, "tmp is not fused into out: "),
        (lambda a: a.cumsum(0).cumsum(1), np.float32, "each element takes a loop"),
        (
            lambda a: a.pad(1, "edge").slide((3, 3)).max((2, 3)).pad(1, "edge").slide((3, 3)).min((2, 3)),
            "f4",
            "it fuses",
        ),
    ],
)
def test_an_explanation_gives_the_reason(function, dtype, reason):
    assert reason in " ".join(planned(function, SQUARE, dtype=dtype).explain().split())


def test_an_explanation_knows_what_a_strategy_passed_up():
    kernel = rise.program(lambda a: a @ a).compile(rise.Array(SQUARE, rise.f16), strategy=saturate(["tile"]))
    assert "can reach tensor cores" in kernel.explain()


def test_an_intermediate_is_stored_in_the_order_in_which_it_is_read():
    def transposed_twice(a, b, c):
        product = a @ b
        return product.T + c, product.T[::-1][1:] * 2

    args = whole((70, 40), np.float32), whole((40, 90), np.float32), whole((90, 70), np.float32)
    kernel = rise.program(transposed_twice).compile(*args)
    assert "axes in the order (1, 0)" in str(kernel.derivation) and kernel.plan.scratch[0].shape == (90, 70)
    assert_same(kernel(*args), transposed_twice(*args))


@pytest.mark.parametrize(("layout", "per_record"), [("aos", 32), ("soa", 12), ("aosoa", 12)])
def test_traffic_counts_the_sectors_that_a_layout_makes_a_kernel_fetch(layout, per_record):
    records = np.zeros(1 << 15, [("position", "f4", 3), ("rest", "f4", 5)])
    kernel = rise.program(lambda p: p["position"].sum()).compile(rise.to_device(records, layout=layout))
    assert kernel.features["memory_bytes"] == pytest.approx(per_record << 15, rel=0.05)
