"""The table of a program's kernels, for a terminal and for a notebook."""

from __future__ import annotations

import html
import shutil
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from rise.ir.syntax import quote
from rise.tools.kernel import Kernel
from rise.tools.variants.summaries import summaries

if TYPE_CHECKING:
    from rich.table import Table

# Headings break where a terminal has least room.
_HEADINGS = (
    "#",
    "derivation, against #0",
    "launches",
    "regs",
    "smem\nKiB",
    "occ.\n%",
    "pred.\nms",
    "meas.\nms",
    "bound",
)
_DERIVATION, _BOUND = _HEADINGS[1], _HEADINGS[-1]
_LEAST_WIDTH = 80


def as_rich(kernels: Sequence[Kernel]) -> Table:
    from rich import box
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=0)
    for heading in _HEADINGS:
        is_text, wraps = heading in (_DERIVATION, _BOUND), heading == _DERIVATION
        table.add_column(heading, justify="left" if is_text else "right", no_wrap=not wraps, overflow="fold")
    for row in _rows(kernels):
        table.add_row(*map(Text, row))  # as Text, a rule's name is never read as markup
    return table


def as_text(kernels: Sequence[Kernel]) -> str:
    from rich.console import Console

    console = Console(width=max(shutil.get_terminal_size().columns, _LEAST_WIDTH), force_jupyter=False)
    lines = console.render_lines(as_rich(kernels), pad=False)
    return "\n".join("".join(segment.text for segment in line).rstrip() for line in lines)


def as_html(kernels: Sequence[Kernel]) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        styles = (' style="text-align: left"' * (heading in (_DERIVATION, _BOUND)) for heading in _HEADINGS)
        parts = (f"<{tag}{style}>{html.escape(cell)}</{tag}>" for style, cell in zip(styles, cells, strict=True))
        return f"<tr>{''.join(parts)}</tr>\n"

    body = "".join(row("td", cells) for cells in _rows(kernels))
    return f"<table>\n<thead>{row('th', _HEADINGS)}</thead>\n<tbody>\n{body}</tbody>\n</table>"


def _rows(kernels: Sequence[Kernel]) -> Iterator[tuple[str, ...]]:
    for number, (kernel, summary) in enumerate(zip(kernels, summaries(kernels), strict=True)):
        features = kernel.features
        resources = features["registers"], features["shared_per_block"] / 1024, 100 * features["occupancy"]
        times = ("" if time is None else f"{time:.4f}" for time in (kernel.predicted_ms, kernel.measured_ms))
        counts = (f"{count:.0f}" for count in (features["launches"], *resources))
        shown = summary if summary.isprintable() else quote(summary)[1:-1]  # a terminal would obey an escape
        yield str(number), shown, *counts, *times, features.bound
