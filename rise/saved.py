"""A kernel's form on disk: a zip of JSON, and of the raw bytes of the arrays that the program captured."""

from __future__ import annotations

import io
import json
import os
import zipfile
from collections.abc import Sequence
from typing import Any

import numpy as np

from rise.compiled import Compiled
from rise.ir.errors import RiseValueError
from rise.ir.types import leaf_types, scalar_of, shape_of
from rise.ir.values import assemble
from rise.lang.narrowing import Narrowing
from rise.runtime.files import write_whole

_RECORD = "kernel.json"
_NARROWINGS = "narrowings.json"


def write(
    path: str | os.PathLike[str],
    compiled: Compiled,
    captured_leaves: Sequence[np.ndarray[Any, Any]],
    narrowings: Sequence[Narrowing],
) -> None:
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(_RECORD, compiled.to_json())
        archive.writestr(_NARROWINGS, json.dumps(narrowings))
        for number, leaf in enumerate(captured_leaves):
            archive.writestr(f"captured/{number}", leaf.tobytes())
    write_whole(path, data.getvalue())


def read(path: str | os.PathLike[str]) -> tuple[Compiled, list[Any], list[Narrowing]]:
    """The arguments of `Kernel`."""
    try:
        with zipfile.ZipFile(os.fspath(path)) as archive:
            compiled = Compiled.from_json(archive.read(_RECORD))
            narrowings = [Narrowing(*data) for data in json.loads(archive.read(_NARROWINGS))]
            stored = (archive.read(f"captured/{number}") for number in range(len(archive.namelist())))
            captured = [
                assemble(type_, [_array(next(stored), leaf) for leaf in leaf_types(type_)])
                for type_ in compiled.plan.argument_types[len(compiled.parameters) :]
            ]
    except (zipfile.BadZipFile, KeyError, TypeError, ValueError) as error:
        raise RiseValueError(f"{path} is not a kernel that can be loaded: {error}") from error
    return compiled, captured, narrowings


def _array(data: bytes, type_: Any) -> np.ndarray[Any, Any]:
    return np.frombuffer(data, scalar_of(type_).dtype).reshape(shape_of(type_))  # type: ignore[arg-type, no-any-return]
