"""The report that fitting prints."""

from __future__ import annotations

from collections.abc import Mapping

from rich import box
from rich.console import Console
from rich.table import Column, Table

from rise.tools.calibration.fitting import Programs
from rise.tools.calibration.ranking import GOOD_ENOUGH, Score, leave_one_out, overall


def print_report(programs: Programs) -> None:
    scores, console = leave_one_out(programs), Console(markup=False, highlight=False, emoji=False)
    console.print("Each program, ranked by a fit to the others. Shares are of its best measured variant's speed.")
    own = {f"{name} ({len(programs[name])})": each for name, each in scores["fitted model"].items()}
    console.print(_table("program (variants)", own))
    console.print(f"All {len(programs)} programs: geometric means of the shares, and the mean of the runs.")
    console.print(_table("ranked by", {way: overall([*each.values()]) for way, each in scores.items()}))


def _table(heading: str, scores: Mapping[str, Score]) -> Table:
    figures = (Column(name, justify="right") for name in ("first pick", "best of five", f"runs to {GOOD_ENOUGH:.0%}"))
    table = Table(heading, *figures, box=box.SIMPLE_HEAD)
    for name, each in scores.items():
        table.add_row(name, f"{each.first_pick:.1%}", f"{each.best_of_five:.1%}", f"{each.runs:.1f}")
    return table
