"""The JSON files of the data folder. Each states its format, and rise adds a checksum to those that it writes."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from rise.ir.errors import RiseValueError
from rise.runtime.files import write_whole

Content = TypeVar("Content")

CHECKSUM = "checksum"


@dataclass(frozen=True)
class RecordKind(Generic[Content]):
    noun: str
    format: int
    content_of: Callable[[dict[str, Any]], Content]
    """Raises if the record is not a well-formed one."""
    cure: str

    def read(self, path: Path) -> Content | None:
        """None if there is no such file."""
        if not os.path.exists(path):
            return None
        try:
            record = json.loads(path.read_text("utf-8-sig"), object_pairs_hook=_without_repeats)
            check_format(record, self.format)
            stated = record.pop(CHECKSUM, None)
            content = self.content_of(record)
            if stated not in (None, checksum(record)):
                raise ValueError(f'it has changed since it was written (if you edited it, remove its "{CHECKSUM}")')
        except (OSError, ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError) as error:
            problem = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise RiseValueError(f"{path} is not {self.noun} that can be read: {problem}. {self.cure}") from error
        return content

    def write(self, path: Path, fields: Mapping[str, Any], mode: int = 0o666) -> None:
        """A file that cannot be read is refused and not replaced, as another release or its owner may want it."""
        self.read(path)
        record = {"format": self.format, **fields}
        text = json.dumps({**record, CHECKSUM: checksum(record)}, indent=2, allow_nan=False)
        write_whole(path, f"{text}\n".encode(), mode)


def check_format(record: Any, newest: int) -> int:
    """The format that a record states, if this release reads it."""
    if not isinstance(record, dict) or "format" not in record:
        raise ValueError("it states no format")
    if type(stated := record["format"]) is not int or not 1 <= stated <= newest:
        raise ValueError(f"it has format {stated!r}, and this release reads no format later than {newest}")
    return stated


def checksum(values: Mapping[str, Any]) -> str:
    """Of the values and not their spelling, so that spacing, line ends and the order of keys may change."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(record := dict(pairs)) < len(pairs):
        raise ValueError("it gives one name twice")
    return record
