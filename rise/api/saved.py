"""A kernel's form on disk: a zip of JSON, and of the raw bytes of the arrays that the program captured.

The zip's checksums cover each member, and every member is required, so damage cannot give another kernel.
"""

from __future__ import annotations

import io
import itertools
import json
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rise.api.compiled import Compiled
from rise.api.migrations import MIGRATIONS, Members
from rise.ir.errors import RiseValueError
from rise.ir.types import Type, leaf_types, scalar_of, shape_of
from rise.ir.values import NDArray, assemble
from rise.lang.arithmetic import Arithmetic
from rise.runtime.files import AnyPath, write_whole
from rise.runtime.records import check_format

_RECORD = "kernel.json"
_ARITHMETIC = "arithmetic.json"
FORMAT = 1 + len(MIGRATIONS)


def write(path: AnyPath, compiled: Compiled, captured_leaves: Sequence[NDArray], arithmetic: Arithmetic) -> None:
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(_RECORD, json.dumps({"format": FORMAT, **compiled.to_data()}))
        archive.writestr(_ARITHMETIC, json.dumps(arithmetic))
        for number, leaf in enumerate(captured_leaves):
            archive.writestr(f"captured/{number}", leaf.tobytes())
    write_whole(path, data.getvalue())


def read(path: AnyPath) -> tuple[Compiled, list[Any], Arithmetic]:
    """The arguments of `Kernel`."""
    content = Path(path).read_bytes()  # first, so that a damaged length cannot ask for more than there is
    try:
        members = _members(content)
        for migration in MIGRATIONS[check_format(members[_RECORD], FORMAT) - 1 :]:
            members = migration(members)
        compiled = Compiled.from_data(members[_RECORD])
        arithmetic = Arithmetic(*(tuple(map(tuple, part)) for part in members[_ARITHMETIC]))
        types = compiled.plan.argument_types[len(compiled.parameters) + len(arithmetic.passed) :]
        return compiled, _captured(types, members), arithmetic
    except MemoryError:
        raise
    except Exception as error:  # zipfile and its decompressors raise a dozen classes for damaged headers
        problem = f"it lacks {error}" if isinstance(error, KeyError) else str(error) or "it is cut short"
        raise RiseValueError(f"{path} is not a kernel that can be loaded: {problem}") from error


def _members(content: bytes) -> Members:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        stored = {name: archive.read(name) for name in archive.namelist()}
    return {name: json.loads(data) if name.endswith(".json") else data for name, data in stored.items()}


def _captured(types: Sequence[Type], members: Members) -> list[Any]:
    numbers = itertools.count()
    return [
        assemble(type_, [_array(members[f"captured/{next(numbers)}"], leaf) for leaf in leaf_types(type_)])
        for type_ in types
    ]


def _array(data: bytes, type_: Any) -> NDArray:
    return np.frombuffer(data, scalar_of(type_).dtype).reshape(shape_of(type_))  # type: ignore[arg-type, no-any-return]
