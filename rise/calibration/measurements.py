"""Measurements on disk: a plain CSV file with a row for each variant of each program."""

from __future__ import annotations

import csv
import dataclasses
import io
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rise.ir.errors import RiseValueError

FORMAT = 1
_LABELS = ("card", "target", "program", "variant")
_TIMES = ("measured_ms", "analytic_ms", "roofline_ms")
_PREDICTOR = "predictor:"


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


def read(path: Path) -> list[Measurement]:
    try:
        reader = csv.DictReader(io.StringIO(_whole_lines(path).decode()))
        return [_parsed(row, reader.line_num) for row in reader]
    except (ValueError, csv.Error) as error:
        raise RiseValueError(f"{path} is not a file of measurements: {error}") from error


def resume(path: Path, predictors: Iterable[str]) -> list[Measurement]:
    """Readies a new or an unfinished file for `append`, and returns what it has."""
    header = _line(["format", *_LABELS, *_TIMES, *(_PREDICTOR + name for name in sorted(predictors))])
    if not path.exists() or not path.stat().st_size:
        path.write_bytes(header)
    content = _whole_lines(path)
    if content.splitlines()[:1] != header.splitlines():
        raise RiseValueError(f"{path} does not have the columns that this release writes; name a new file")
    known = read(path)
    with path.open("r+b") as file:
        file.truncate(len(content))
    return known


def append(path: Path, measurement: Measurement) -> None:
    *fields, predictors = dataclasses.astuple(measurement)
    with path.open("ab") as file:
        file.write(_line([FORMAT, *fields, *(predictors[name] for name in sorted(predictors))]))


def _line(values: Sequence[object]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerow(values)
    return text.getvalue().encode()


def _whole_lines(path: Path) -> bytes:
    """An interruption may have cut the last row short."""
    content = path.read_bytes()
    return content[: content.rfind(b"\n") + 1]


def _parsed(row: Mapping[str, str], line: int) -> Measurement:
    if missing := [name for name in ("format", *_LABELS, *_TIMES) if name not in row]:
        raise ValueError(f"it has no column {missing[0]}")
    if None in row or None in row.values():
        raise ValueError(f"line {line} does not have a value for each column")
    if row["format"] != str(FORMAT):
        raise ValueError(f"line {line} has format {row['format']}, and this release reads format {FORMAT}")
    numbers = {name: _number(row[name], name, line) for name in row if name in _TIMES or name.startswith(_PREDICTOR)}
    card, target, program, variant = (row[name] for name in _LABELS)
    measured, analytic, roofline = (numbers.pop(name) for name in _TIMES)
    predictors = {name.removeprefix(_PREDICTOR): value for name, value in numbers.items()}
    return Measurement(card, target, program, variant, measured, analytic, roofline, predictors)


def _number(text: str, column: str, line: int) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.inf
    failed = column == "measured_ms" and math.isnan(value)
    if not failed and not (math.isfinite(value) and (value > 0 or column not in _TIMES)):
        raise ValueError(f"line {line} has {text!r} for {column}")
    return value
