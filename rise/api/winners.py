"""What tuning found, as derivations, which outlive the release of the compiler that made them.

They cost measurements, so they lie in the data folder, where nothing is evicted. Their plans are cached.
"""

from __future__ import annotations

import json
import math
import warnings
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeAlias

from rise.api.compiled import Compiled
from rise.api.compiler import Request
from rise.ir.errors import RiseValueError
from rise.ir.sizes import typical
from rise.ir.types import Type, leaf_types, scalar_of, shape_of
from rise.runtime import cache
from rise.runtime.fits import data_folder
from rise.runtime.records import RecordKind
from rise.strategies.derivation import Derivation

FORMAT = 1
_NEAREST, _MOST_SHAPES = 3, 64

_Entry: TypeAlias = tuple[list[int], Derivation]
"""The extents of a program's arguments, and the winner for them."""


def folder() -> Path:
    return data_folder() / "tuned"


def files(kind: str = "*") -> list[Path]:
    """A `winner` for each tuned kernel, and a list of `shapes` for each program."""
    return list(folder().glob(f"{kind}-{'[0-9a-f]' * 64}.json"))


def tuned_or_best(request: Request) -> Compiled:
    """The stored winner if there is one that still replays, and otherwise the best predicted kernel."""
    derivation = _WINNER.read(_file(_key(request)))
    return request.best() if derivation is None else _replayed(request, derivation)


def is_tuned(request: Request) -> bool:
    return _WINNER.read(_file(_key(request))) is not None


def remember(request: Request, name: str, winner: Compiled) -> None:
    """`name` is the same for all shapes of one program."""
    cache.store("plans", _plan_key(request, winner.derivation), winner.to_json())
    try:
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        _WINNER.write(_file(_key(request)), {"content": winner.derivation.to_data()}, 0o600)
        extents = _extents(request)
        others = [entry for entry in _family(request, name) if entry[0] != extents]
        kept = [(extents, winner.derivation), *others][:_MOST_SHAPES]
        entries = [{"extents": own, "derivation": derivation.to_data()} for own, derivation in kept]
        _SHAPES.write(_file(_family_key(request, name)), {"content": entries}, 0o600)
    except (OSError, RiseValueError) as error:
        message = f"later calls may not use the tuned kernel ({error}); save it, or set RISE_DATA_DIR and tune again"
        warnings.warn(message, stacklevel=2)


def nearby(request: Request, name: str) -> list[Derivation]:
    """The winners for this program's nearest shapes, the nearest first."""
    is_tuned(request)  # a file that `remember` could not replace is refused before the budget is spent

    def distance(entry: _Entry) -> float:
        pairs = zip(entry[0], _extents(request), strict=False)
        return sum(abs(math.log(theirs + 1) - math.log(ours + 1)) for theirs, ours in pairs)

    return [derivation for _, derivation in sorted(_family(request, name), key=distance)[:_NEAREST]]


@lru_cache(maxsize=512)
def _replayed(request: Request, derivation: Derivation) -> Compiled:
    """The outcome is cached too, a failure's included, so that the next process needs no compiler."""

    def replay() -> bytes:
        try:
            return request.replayed(derivation).to_json()
        except Exception:  # another release may have had other rules, and other sizes for them
            message = f"{_file(_key(request))} no longer applies, so the default kernel runs; tune again"
            warnings.warn(message, stacklevel=1)
            return request.best().to_json()

    return request.restored(cache.cached("plans", _plan_key(request, derivation), replay))


def _file(key: tuple[str, ...]) -> Path:
    return folder() / f"{key[0]}-{cache.digest(key).hex()}.json"


def _key(request: Request) -> tuple[str, ...]:
    # A running sum starts from -0.0, and did from 0.0 when the first winners were stored. Its schedules are the same.
    term = repr(request.term).replace("(-0.0)", "(0.0)")
    return "winner", term, repr(request.memories), request.target.name, str(request.model)


def _plan_key(request: Request, derivation: Derivation) -> tuple[str, ...]:
    return cache.compiler_fingerprint(), repr(request), json.dumps(derivation.to_data())


def _family_key(request: Request, name: str) -> tuple[str, ...]:
    kinds = [(scalar_of(leaf), len(shape_of(leaf))) for leaf in _leaves(request)]
    return "shapes", name, repr(kinds), request.target.name, str(request.model)


def _family(request: Request, name: str) -> list[_Entry]:
    return _SHAPES.read(_file(_family_key(request, name))) or []


def _leaves(request: Request) -> list[Type]:
    """Of the arguments and the captured arrays. Numbers that a call works out say nothing of a program's shape."""
    own, further = request.term.params[: len(request.parameters)], request.term.params[len(request.parameters) :]
    captured = [param for param in further if shape_of(param.type)]
    return [leaf for param in (*own, *captured) for leaf in leaf_types(param.type)]


def _extents(request: Request) -> list[int]:
    return [typical(size) for leaf in _leaves(request) for size in shape_of(leaf)]


def _derivation(data: Any) -> Derivation:
    derivation = Derivation.from_data(data)
    hash(derivation)  # raises if a field holds more than plain values
    return derivation


def _entries(record: dict[str, Any]) -> list[_Entry]:
    entries = [(entry["extents"], _derivation(entry["derivation"])) for entry in record["content"]]
    if not all(type(extent) is int and extent >= 0 for extents, _ in entries for extent in extents):
        raise ValueError("an extent is not a length")
    return entries


_CURE = "Delete it, and tune again"
_WINNER = RecordKind("a tuned kernel", FORMAT, lambda record: _derivation(record["content"]), _CURE)
_SHAPES = RecordKind("a list of tuned shapes", FORMAT, _entries, _CURE)
