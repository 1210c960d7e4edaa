"""What tuning found, kept in the cache as derivations, which outlive the release of the compiler that made them."""

from __future__ import annotations

import json
import math
from functools import lru_cache
from typing import Any

from rise.compiler import Request
from rise.ir.sizes import typical
from rise.ir.types import Type, leaf_types, scalar_of, shape_of
from rise.kernel import Compiled
from rise.runtime import cache
from rise.runtime.device import current_device
from rise.strategies.derivation import Derivation

FORMAT = 1
_NEAREST, _MOST_SHAPES = 3, 64


def tuned_or_best(request: Request) -> Compiled:
    """The stored winner if there is one that still replays, and otherwise the best predicted kernel."""
    record = cache.load("tuned", _key(request))
    return _replayed(request, record) if record else request.best()


def remember(request: Request, name: str, winner: Compiled) -> None:
    """`name` is the same for all shapes of one program."""
    derivation = winner.derivation.to_data()
    record = _encoded(derivation)
    cache.store("plans", _plan_key(request, record), winner.to_json())
    cache.store("tuned", _key(request), record)
    extents = _extents(request)
    others = [entry for entry in _family(request, name) if entry["extents"] != extents]
    entries = [{"extents": extents, "derivation": derivation}, *others]
    cache.store("tuned", _family_key(request, name), _encoded(entries[:_MOST_SHAPES]))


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


def _key(request: Request) -> tuple[str, ...]:
    return "winner", repr(request.term), repr(request.memories), request.target.name, current_device().model


def _plan_key(request: Request, record: bytes) -> tuple[str | bytes, ...]:
    return cache.compiler_fingerprint(), repr(request), record


def _family_key(request: Request, name: str) -> tuple[str, ...]:
    kinds = [(scalar_of(leaf), len(shape_of(leaf))) for leaf in _leaves(request)]
    return "shapes", name, repr(kinds), request.target.name, current_device().model


def _family(request: Request, name: str) -> list[Any]:
    return _decoded(cache.load("tuned", _family_key(request, name)) or b"{}") or []


def _leaves(request: Request) -> list[Type]:
    return [leaf for param in request.term.params for leaf in leaf_types(param.type)]


def _extents(request: Request) -> list[int]:
    return [typical(size) for leaf in _leaves(request) for size in shape_of(leaf)]


def _encoded(content: Any) -> bytes:
    return json.dumps({"format": FORMAT, "content": content}).encode()


def _decoded(record: bytes) -> Any:
    """None for what another release wrote in another format."""
    data = json.loads(record)
    return data["content"] if data.get("format") == FORMAT else None
