"""Plots of a program's kernels. Points carry the numbers of the table's rows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from rise.ir.errors import RiseValueError, ToolchainError
from rise.tools.kernel import Kernel
from rise.tools.variants.roofline import Roofs

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TERA_EACH_SECOND = 1e9  # in operations each millisecond
# The least distance between labelled points, as a part of the plot's side.
_LABEL_ROOM = 0.035


def roofline(kernels: Sequence[Kernel], axes: Axes | None) -> Axes:
    points, kinds = {}, defaultdict(list)
    for number, kernel in enumerate(kernels):
        features = kernel.features
        work, moved = features["operations"] + features["tensor_operations"], features["memory_bytes"]
        if work and moved:
            points[number] = work / moved, work / (kernel.measured_ms or kernel.predicted_ms) / _TERA_EACH_SECOND
            kinds["measured" if kernel.measured_ms else "predicted"].append(points[number])
    if not points:
        raise RiseValueError("none of these kernels both computes and moves data, so none has a place on a roofline")
    axes, roofs = axes or _new_axes(), Roofs.of(kernels[0])
    peaks = {"f32 lanes": roofs.lanes}
    if any(kernel.features["tensor_operations"] for kernel in kernels):
        peaks["tensor cores"] = roofs.tensor_cores
    places = [*(x for x, _ in points.values()), *(peak / roofs.memory for peak in peaks.values())]
    left, right = min(places) / 3, max(places) * 3
    for (name, peak), style in zip(peaks.items(), ("-", "--"), strict=False):
        corners = np.array([left, peak / roofs.memory, right])
        heights = np.minimum(corners * roofs.memory, peak) / _TERA_EACH_SECOND
        axes.loglog(corners, heights, style, color="grey", label=f"roof of memory and {name}")
    for kind, own in kinds.items():
        axes.scatter(*zip(*own, strict=True), edgecolors="C0", color="C0" if kind == "measured" else "none", label=kind)
    axes.set(xlim=(left, right), title=f"Roofline of {kernels[0].derivation.target}")
    axes.set(xlabel="operations for each byte of device memory", ylabel="10¹² operations a second")
    return _finished(axes, points)


def predictions(kernels: Sequence[Kernel], axes: Axes | None) -> Axes:
    points = {number: (k.measured_ms, k.predicted_ms) for number, k in enumerate(kernels) if k.measured_ms}
    if not points:
        raise RiseValueError("none of these kernels has been measured: call `.measure(*args)` first, which needs a GPU")
    axes, times = axes or _new_axes(), np.array([*points.values()])
    ends = times.min() / 1.2, times.max() * 1.2
    axes.loglog(ends, ends, color="grey", label="exact")
    axes.scatter(*times.T, label="variants")
    axes.set(xlim=ends, ylim=ends, aspect="equal", title=f"Predictions for {kernels[0].derivation.target}")
    axes.set(xlabel="measured (ms)", ylabel="predicted (ms)")
    return _finished(axes, points)


def _new_axes() -> Axes:
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ToolchainError("plots need matplotlib: run `pip install matplotlib`") from error
    return pyplot.subplots(layout="constrained")[1]


def _finished(axes: Axes, points: Mapping[int, tuple[float, float]]) -> Axes:
    """Where points crowd, only the earliest is labelled."""
    from matplotlib.ticker import FormatStrFormatter, LogLocator, MaxNLocator, NullFormatter

    spans = np.log10([axes.get_xlim(), axes.get_ylim()]) @ [-1, 1]
    labelled: list[np.ndarray] = []
    for number, point in points.items():
        place = np.log10(point) / spans
        if all(abs(place - other).max() > _LABEL_ROOM for other in labelled):
            labelled.append(place)
            axes.annotate(str(number), point, xytext=(6, -3), textcoords="offset points", fontsize="small")
    for axis, decades in zip((axes.xaxis, axes.yaxis), spans, strict=True):
        axis.set_major_locator(MaxNLocator(4) if decades < 1 else LogLocator(subs=(1, 2, 5) if decades < 3 else (1,)))
        axis.set_major_formatter(FormatStrFormatter("%g"))
        axis.set_minor_formatter(NullFormatter())
    axes.grid(alpha=0.25)
    axes.legend()
    return axes
