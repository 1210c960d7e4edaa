"""The kernels that exploring gives, and ways to compare them."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, SupportsIndex, overload

from rise.runtime.csv_text import csv_line
from rise.runtime.files import write_whole
from rise.tools.kernel import Kernel
from rise.tools.variants import plots, table
from rise.tools.variants.summaries import summaries

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from rich.table import Table


class Variants(list[Kernel]):
    """A list of one program's kernels. It prints as a table, in which each is told apart from the first."""

    @overload
    def __getitem__(self, index: SupportsIndex) -> Kernel: ...

    @overload
    def __getitem__(self, index: slice) -> Variants: ...

    def __getitem__(self, index: SupportsIndex | slice) -> Kernel | Variants:
        return Variants(super().__getitem__(index)) if isinstance(index, slice) else super().__getitem__(index)

    def measure(self, /, *args: Any) -> Variants:
        """Times each on the GPU with these arguments, which sets its `measured_ms`. Returns this list, in its order."""
        from rise.tools.tuning import measure

        measure(self, args)
        return self

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Writes a row for each kernel, with all of its features. A time that was not measured is left empty."""
        leading = ["variant", "derivation", "bound", "predicted_ms", "measured_ms"]
        rows = [
            dict(zip(leading, (number, summary, k.features.bound, k.predicted_ms, k.measured_ms), strict=True))
            | dict(k.features)
            for number, (k, summary) in enumerate(zip(self, summaries(self), strict=True))
        ]
        columns = list(rows[0]) if rows else leading
        lines = [csv_line(columns), *(csv_line(row[name] for name in columns) for row in rows)]
        write_whole(path, b"".join(lines))

    def plot_roofline(self, axes: Axes | None = None) -> Axes:
        """Draws each kernel under its target's roofs, at its measured time if it has one and else at its predicted."""
        return plots.roofline(self, axes)

    def plot_predictions(self, axes: Axes | None = None) -> Axes:
        """Draws predicted against measured time, for the kernels that have been measured."""
        return plots.predictions(self, axes)

    def __repr__(self) -> str:
        return table.as_text(self)

    def __rich__(self) -> Table:
        return table.as_rich(self)

    def _repr_html_(self) -> str:
        return table.as_html(self)
