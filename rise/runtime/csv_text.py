"""Rows of CSV in which text stays text, even in a spreadsheet."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable

# Text that begins with apostrophes of its own gets one more, so that reading can undo it.
_FORMULA = re.compile(r"'*(\s*[-=+@]|[\t\r])")


def csv_line(values: Iterable[object]) -> bytes:
    """An apostrophe goes before text that a spreadsheet would run as a formula."""
    text = io.StringIO()
    csv.writer(text).writerow(f"'{each}" if isinstance(each, str) and _FORMULA.match(each) else each for each in values)
    return (text.getvalue().removesuffix("\r\n") + "\n").encode(errors="backslashreplace")


def cell_text(cell: str) -> str:
    """The text that `csv_line` was given."""
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell
