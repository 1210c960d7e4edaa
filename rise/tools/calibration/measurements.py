"""Measurements on disk: a plain CSV file with a row for each variant of each program.

Each row has a checksum of its own, so rows may be appended, removed, sorted and merged.
"""

from __future__ import annotations

import csv
import dataclasses
import io
import math
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from rise.ir.errors import RiseValueError
from rise.runtime.csv_text import cell_text, csv_line
from rise.runtime.files import append_whole, write_whole
from rise.runtime.records import CHECKSUM, checksum

FORMAT = 1
_LABELS = ("card", "target", "program", "variant")
_TIMES = ("measured_ms", "analytic_ms", "roofline_ms")
_REQUIRED = ("format", *_LABELS, *_TIMES)
_PREDICTOR = "predictor:"
_NUMBER = re.compile(r"[-+]?(0|[1-9][0-9]*|(?=\.[0-9]))(\.[0-9]*)?(e[-+]?[0-9]+)?|nan", re.IGNORECASE)
# The letter keeps a spreadsheet from taking it for a number.
_CHECKSUM_CELL = "c{}"
_CHECKSUM_LENGTH = len(_CHECKSUM_CELL.format(checksum({})))


@dataclass(frozen=True)
class Measurement:
    card: str
    target: str
    program: str
    variant: str
    measured_ms: float
    """NaN if the variant failed to run."""
    analytic_ms: float
    roofline_ms: float
    predictors: Mapping[str, float]


class _Table(NamedTuple):
    columns: list[str]
    rows: list[Measurement]
    is_cut: bool
    """Whether an interruption may have cut its last line short, which is then not among the rows."""


def read(path: Path) -> list[Measurement]:
    table = _table(path, path.read_bytes())
    if table.is_cut:
        message = f"{path}: the last row is left out, as it seems cut short; if it is whole, add a line end to it"
        warnings.warn(message, stacklevel=2)
    return table.rows


def resume(path: Path, predictors: Iterable[str]) -> list[Measurement]:
    """Readies a new or an unfinished file for `append`, and returns what it has."""
    wanted = [_PREDICTOR + name for name in sorted(predictors)]
    if path.exists() and not path.is_file():
        raise RiseValueError(f"{path} is not a regular file, which measurements need so that they can be continued")
    if not path.exists() or not path.stat().st_size:
        write_whole(path, csv_line([*_REQUIRED, *wanted, CHECKSUM]))
    table = _table(path, content := path.read_bytes())
    if sorted(name for name in table.columns if name.startswith(_PREDICTOR)) != wanted:
        raise RiseValueError(f"{path} does not have the columns that this release writes; name a new file")
    if table.is_cut:
        write_whole(path, content.removesuffix(content.splitlines()[-1]))
    elif not content.endswith((b"\n", b"\r")):
        append_whole(path, b"\n")
    return table.rows


def append(path: Path, measurement: Measurement) -> None:
    """In the file's own columns."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        columns = next(filter(any, map(_trimmed, csv.reader(file))))
    cells = {"format": FORMAT, **_values(measurement), CHECKSUM: _checksum(measurement)}
    append_whole(path, csv_line(cells.get(name, "") for name in columns))


def _values(measurement: Measurement) -> dict[str, str | float]:
    fields = dataclasses.asdict(measurement)
    numbers = {name: fields[name] for name in _TIMES} | {_PREDICTOR + k: v for k, v in fields["predictors"].items()}
    return {name: fields[name].strip() for name in _LABELS} | {name: float(each) for name, each in numbers.items()}


def _checksum(measurement: Measurement) -> str:
    return _CHECKSUM_CELL.format(checksum(_values(measurement)))


def _table(path: Path, content: bytes) -> _Table:
    try:
        text = content.decode("utf-8-sig")
        reader = csv.reader(io.StringIO(text, newline=""), strict=True)
        lines = [(reader.line_num, cells) for cells in map(_trimmed, reader) if any(cells)]
        columns = lines.pop(0)[1] if lines else []
        _check_columns(columns, has_rows=bool(lines))
        is_open = not text.rstrip(" \t").endswith(("\n", "\r"))
        if is_open and not lines:
            raise ValueError("it ends within its first line")
        is_cut = is_open and lines[-1][0] == reader.line_num and _may_be_cut(columns, lines[-1][1])
        if is_cut:
            lines.pop()
        # Files that were joined repeat their first line.
        rows = [_parsed(columns, cells, line) for line, cells in lines if cells != columns]
    except (ValueError, csv.Error) as error:
        problem = "it is not text in UTF-8" if isinstance(error, UnicodeError) else error
        raise RiseValueError(f"{path} is not a file of measurements: {problem}") from error
    return _Table(columns, rows, is_cut)


def _trimmed(cells: Sequence[str]) -> list[str]:
    return [cell.removeprefix("\ufeff").strip() for cell in cells]


def _check_columns(columns: Sequence[str], has_rows: bool) -> None:
    if missing := [name for name in _REQUIRED if name not in columns]:
        raise ValueError(f"it has no column {missing[0]}; its first line must name the columns, with commas between")
    named = [name for name in columns if name]
    if len(set(named)) < len(named):
        raise ValueError("it names a column twice")
    others = [name for name in named if name not in (*_REQUIRED, CHECKSUM) and not name.startswith(_PREDICTOR)]
    if others and not has_rows:  # a damaged line end has joined the only row to the first line
        raise ValueError(f"it has a column {others[0]!r} and no rows")


def _may_be_cut(columns: Sequence[str], cells: Sequence[str]) -> bool:
    """For a row with no line end. Only a whole checksum shows that its last number is whole."""
    row = dict(zip(columns, cells, strict=False))
    return len(cells) < len(columns) or len(row.get(CHECKSUM, "")) < _CHECKSUM_LENGTH


def _parsed(columns: Sequence[str], cells: Sequence[str], line: int) -> Measurement:
    if len(cells) != len(columns):
        raise ValueError(f"line {line} does not have a value for each column")
    row = dict(zip(columns, cells, strict=True))
    if row["format"] != str(FORMAT):
        raise ValueError(f"line {line} has format {row['format']}, and this release reads format {FORMAT}")
    numbers = {name: _number(row[name], name, line) for name in row if name in _TIMES or name.startswith(_PREDICTOR)}
    card, target, program, variant = (cell_text(row[name]) for name in _LABELS)
    measured, analytic, roofline = (numbers.pop(name) for name in _TIMES)
    predictors = {name.removeprefix(_PREDICTOR): value for name, value in numbers.items()}
    measurement = Measurement(card, target, program, variant, measured, analytic, roofline, predictors)
    if row.get(CHECKSUM) and row[CHECKSUM] != _checksum(measurement):
        raise ValueError(
            f"line {line} has changed since it was measured. Delete it or, if you edited it, empty its {CHECKSUM}"
        )
    return measurement


def _number(text: str, column: str, line: int) -> float:
    value = float(text) if _NUMBER.fullmatch(text) else math.inf
    failed = column == "measured_ms" and math.isnan(value)
    if not failed and not (math.isfinite(value) and (value > 0 or column not in _TIMES)):
        raise ValueError(f"line {line} has {text!r} for {column}")
    return value
