"""Results on disk: a file for each card, with a line of JSON for each job. A later line replaces an earlier one."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeAlias

from definition import PEERS

from rise.runtime.files import write_whole

EMULATOR = "emulator"
Row: TypeAlias = dict[str, Any]
"""It has at least these fields, and then whatever its job found.

    job       its name, such as `table/harris`
    date      when the command began, in UTC
    setup     the card, the versions, and a digest of the source
    finished  false if time ran out, in which case a later run goes on from it
    failures  why each step failed, by the step's name
"""
_FIELDS = {"job": str, "date": str, "setup": dict, "finished": bool, "failures": dict}


class CardError(Exception):
    """The command cannot go on, and says why in place of a traceback."""


def file_for(card: str, folder: Path) -> Path:
    return folder / f"{re.sub(r'[^a-z0-9]+', '-', card.lower()).strip('-')}.jsonl"


def read(*paths: Path) -> list[Row]:
    """Oldest first: the last row of each job, and its last finished one, which an unfinished one must not replace."""
    kept: dict[tuple[str, str], list[Row]] = {}
    for row in sorted((row for path in paths if path.exists() for row in _rows(path)), key=lambda row: row["date"]):
        key = row["setup"]["card"], row["job"]
        earlier = [] if row["finished"] else [each for each in kept.get(key, []) if each["finished"]]
        kept[key] = [*earlier, row]
    return sorted((row for rows in kept.values() for row in rows), key=lambda row: row["date"])


def measured(folder: Path) -> list[Row]:
    """The finished rows of every real card: all that may reach the docs or a fit."""
    rows = read(*sorted(folder.glob("*.jsonl")))
    return [row for row in rows if row["finished"] and row["setup"]["card"] != EMULATOR]


def write(path: Path, rows: Iterable[Row]) -> None:
    write_whole(path, b"".join(map(_line, rows)))


def append(path: Path, row: Row) -> None:
    with path.open("ab") as file:
        file.write(_line(row))


def own_failures(row: Row) -> dict[str, str]:
    """A peer's failure is recorded, but is no fault of rise."""
    return {step: why for step, why in row["failures"].items() if step not in PEERS}


def ratio(row: Row) -> tuple[str, float] | None:
    """The best peer, and its time over ours. A time counts only beside a result that was checked and right."""
    times = row.get("milliseconds", {})
    best = min((peer for peer in PEERS if peer in times), key=times.get, default=None)
    if best is None or "rise" not in times or own_failures(row):
        return None
    return best, row.get("ratio", times[best] / times["rise"])


def _line(row: Row) -> bytes:
    return json.dumps(row, allow_nan=False).encode() + b"\n"


def _rows(path: Path) -> Iterable[Row]:
    *lines, last = path.read_bytes().split(b"\n")
    # A killed run may have cut its last line short.
    for number, line in enumerate([*lines, last] if _parsed(last) else lines, 1):
        if (row := _parsed(line)) is None:
            raise CardError(f"line {number} of {path} is not a result; delete that line, and its job is run again")
        yield row


def _parsed(line: bytes) -> Row | None:
    try:
        row = json.loads(line)
        is_whole = all(isinstance(row[name], kind) for name, kind in _FIELDS.items()) and "card" in row["setup"]
    except (ValueError, KeyError, TypeError):
        return None
    return row if is_whole else None
