"""What tuning found, as derivations, which outlive the release of the compiler that made them.

They cost measurements, so they lie in the data folder, where nothing is evicted. Their plans are cached.
"""

from __future__ import annotations

import json
import math
import warnings
from functools import lru_cache
from pathlib import Path
from typing import Any

from rise.compiled import Compiled
from rise.compiler import Request
from rise.ir.sizes import typical
from rise.ir.types import Type, leaf_types, scalar_of, shape_of
from rise.runtime import cache
from rise.runtime.files import write_whole
from rise.runtime.fits import data_folder
from rise.strategies.derivation import Derivation

FORMAT = 1
_NEAREST, _MOST_SHAPES = 3, 64


def folder() -> Path:
    return data_folder() / "tuned"


def files(kind: str = "*") -> list[Path]:
    """A `winner` for each tuned kernel, and a list of `shapes` for each program."""
    return list(folder().glob(f"{kind}-{'[0-9a-f]' * 64}.json"))


def tuned_or_best(request: Request) -> Compiled:
    """The stored winner if there is one that still replays, and otherwise the best predicted kernel."""
    record = _load(_key(request))
    return _replayed(request, record) if record else request.best()


def is_tuned(request: Request) -> bool:
    return bool(_load(_key(request)))


def remember(request: Request, name: str, winner: Compiled) -> None:
    """`name` is the same for all shapes of one program."""
    derivation = winner.derivation.to_data()
    record = _encoded(derivation)
    cache.store("plans", _plan_key(request, record), winner.to_json())
    extents = _extents(request)
    others = [entry for entry in _family(request, name) if entry["extents"] != extents]
    entries = [{"extents": extents, "derivation": derivation}, *others]
    try:
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        write_whole(_file(_key(request)), record, 0o600)
        write_whole(_file(_family_key(request, name)), _encoded(entries[:_MOST_SHAPES]), 0o600)
    except OSError as error:
        message = f"later calls will not use the tuned kernel ({error}); save it, or set RISE_DATA_DIR and tune again"
        warnings.warn(message, stacklevel=2)


def nearby(request: Request, name: str) -> list[Derivation]:
    """The winners for this program's nearest shapes, the nearest first."""

    def distance(entry: Any) -> float:
        pairs = zip(entry["extents"], _extents(request), strict=True)
        return sum(abs(math.log((theirs + 1) / (ours + 1))) for theirs, ours in pairs)

    return [
        Derivation.from_data(entry["derivation"]) for entry in sorted(_family(request, name), key=distance)[:_NEAREST]
    ]


@lru_cache(maxsize=512)
def _replayed(request: Request, record: bytes) -> Compiled:
    """The outcome is cached too, a failure's included, so that the next process needs no compiler."""

    def replay() -> bytes:
        data = _decoded(record)
        try:
            return (request.replayed(Derivation.from_data(data)) if data else request.best()).to_json()
        except Exception:  # another release may have had other rules, and other sizes for them
            return request.best().to_json()

    return request.restored(cache.cached("plans", _plan_key(request, record), replay))


def _file(key: tuple[str, ...]) -> Path:
    return folder() / f"{key[0]}-{cache.digest(key).hex()}.json"


def _load(key: tuple[str, ...]) -> bytes:
    try:
        return _file(key).read_bytes()
    except OSError:
        return b""


def _key(request: Request) -> tuple[str, ...]:
    return "winner", repr(request.term), repr(request.memories), request.target.name, str(request.model)


def _plan_key(request: Request, record: bytes) -> tuple[str | bytes, ...]:
    return cache.compiler_fingerprint(), repr(request), record


def _family_key(request: Request, name: str) -> tuple[str, ...]:
    kinds = [(scalar_of(leaf), len(shape_of(leaf))) for leaf in _leaves(request)]
    return "shapes", name, repr(kinds), request.target.name, str(request.model)


def _family(request: Request, name: str) -> list[Any]:
    return _decoded(_load(_family_key(request, name))) or []


def _leaves(request: Request) -> list[Type]:
    return [leaf for param in request.term.params for leaf in leaf_types(param.type)]


def _extents(request: Request) -> list[int]:
    return [typical(size) for leaf in _leaves(request) for size in shape_of(leaf)]


def _encoded(content: Any) -> bytes:
    return json.dumps({"format": FORMAT, "content": content}).encode()


def _decoded(record: bytes) -> Any:
    """None for a damaged file, and for what another release wrote in another format."""
    try:
        data = json.loads(record)
        return data["content"] if data["format"] == FORMAT else None
    except (ValueError, KeyError, TypeError):
        return None
