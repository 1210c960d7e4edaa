"""A line that shows how a tuning run is going, in a terminal or a notebook."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress(title: str, budget: float) -> Iterator[Callable[[str], None]]:
    """Gives a function that sets the line's text."""
    if not (sys.stderr and sys.stderr.isatty()) and "ipykernel" not in sys.modules:
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn

    text = TextColumn("{task.description} {task.elapsed:.0f}/{task.total:.0f} s: {task.fields[status]}", markup=False)
    with Progress(SpinnerColumn(), text, console=Console(stderr=True), refresh_per_second=4) as display:
        task = display.add_task(title, total=budget, status="compiling")
        yield lambda status: display.update(task, status=status)
