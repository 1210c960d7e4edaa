"""Draws ratios.svg from the result files, with a panel for each setup that was measured. `make docs` runs it."""

from pathlib import Path

import matplotlib
from card import COMMITTED, results
from card.results import Row
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from write_performance import by_setup, measured_on, name_of, rows_of, workload_of

CHART = Path(__file__).with_name("ratios.svg")


def draw(folder: Path = COMMITTED, chart: Path = CHART) -> None:
    panels = by_setup(filter(results.ratio, rows_of(results.measured(folder), "table", "products")))
    inches = [0.8 + 0.2 * len(rows) for rows in panels]
    with matplotlib.rc_context({"svg.hashsalt": "rise", "svg.fonttype": "none", "font.size": 9}):
        figure = Figure(figsize=(7.5, sum(inches)), layout="constrained")
        for (axes,), rows in zip(
            figure.subplots(len(panels), squeeze=False, height_ratios=inches), panels, strict=True
        ):
            _draw_panel(axes, rows)
        figure.savefig(chart, metadata={"Date": None, "Creator": None})


def _draw_panel(axes: Axes, rows: list[Row]) -> None:
    ratios = {name_of(row): results.ratio(row)[1] for row in rows}
    axes.barh(list(ratios), list(ratios.values()), color="#3b7dd8")
    axes.secondary_yaxis("right").set_ticks(range(len(ratios)), [f"{ratio:.2f}" for ratio in ratios.values()])
    axes.axvline(1, color="#444444", linewidth=0.8)
    targets = {name_of(row): each.target for row in rows if (each := workload_of(row)) and each.target}
    if targets:
        axes.scatter(list(targets.values()), list(targets), marker="D", s=14, color="#f0a030", zorder=3, label="target")
        axes.legend(frameon=False, loc="upper right")
    axes.set(title=measured_on(rows[0]["setup"]), xlabel="the best peer's time over that of rise")
    axes.margins(x=0.08, y=0.01)
    axes.invert_yaxis()
    axes.spines["top"].set_visible(False)


if __name__ == "__main__":
    draw()
