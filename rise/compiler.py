"""From a traced program to compiled kernels, through the caches."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from rise.hardware.targets import Target, target_named
from rise.ir.terms import Lambda
from rise.ir.traverse import conditions
from rise.ir.types import Memory
from rise.kernel import Compiled
from rise.runtime import cache, device, fits
from rise.strategies.derivation import Derivation

if TYPE_CHECKING:
    from rise.strategies.lowering import Lowerer, Lowering


def choose_target(name: str | None) -> Target:
    """The target of that name, or the current device's. Naming one needs no working GPU."""
    name, multiprocessors = (device.current_target(), device.multiprocessors()) if name is None else (str(name), None)
    return target_named(name, multiprocessors, tuple(fits.weights_for(target_named(name).name).items()))


@dataclass(frozen=True)
class Request:
    """All that decides a kernel's code."""

    term: Lambda
    memories: tuple[tuple[Memory | None, ...], ...]
    parameters: tuple[str, ...]
    target: Target
    fuse: bool = True

    def best(self, rules: Sequence[Any] = ()) -> Compiled:
        return self.searched(rules) if rules else _remembered(self)

    def searched(self, rules: Sequence[Any]) -> Compiled:
        return self._emitted(self._lowerer(rules).best())

    def replayed(self, derivation: Derivation, rules: Sequence[Any]) -> Compiled:
        return self._emitted(self._lowerer(dict.fromkeys((*derivation.rules, *rules))).replayed(derivation))

    def variants(self, limit: int, rules: Sequence[Any]) -> list[Compiled]:
        return [self._emitted(lowering) for lowering in self._lowerer(rules).variants(limit)]

    def _lowerer(self, rules: Any) -> Lowerer:
        # A kernel that comes from the cache needs none of the compiler.
        from rise.strategies.lowering import Lowerer

        return Lowerer(self.term, self.memories, self.target, tuple(rules), self.fuse)

    def _emitted(self, lowering: Lowering) -> Compiled:
        from rise.backend.emit import emit

        plan, surveys = emit(lowering.term, self.target, str(lowering.derivation), conditions(self.term))
        return Compiled(
            plan, lowering.term, lowering.derivation, lowering.predicted_ms, self.parameters, self.target, surveys
        )


@lru_cache(maxsize=512)
def _remembered(request: Request) -> Compiled:
    key = (cache.compiler_fingerprint(), repr(request))
    if data := cache.load("plans", key):
        return dataclasses.replace(Compiled.from_json(data), target=request.target)
    compiled = request.searched(())
    cache.store("plans", key, compiled.to_json())
    return compiled
