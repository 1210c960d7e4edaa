"""From a traced program to compiled kernels, through the caches."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from rise.api.compiled import Compiled
from rise.hardware.targets import Target, target_named
from rise.ir.terms import Lambda
from rise.ir.traverse import conditions
from rise.ir.types import Memory
from rise.runtime import cache, fits
from rise.runtime.describe import describe
from rise.runtime.exchange import device_of
from rise.strategies.derivation import Derivation

if TYPE_CHECKING:
    from rise.strategies.history import History
    from rise.strategies.lowering import Lowerer, Lowering, Problem
    from rise.strategies.search.searcher import Report


def choose_target(name: str | None, values: tuple[Any, ...] = ()) -> Target:
    """The target of that name, or that of the device where a call on `values` runs. Naming one needs no GPU."""
    device = device_of(values) if name is None else None
    name, multiprocessors = (device.target, device.multiprocessors) if device else (str(name), None)
    return target_named(name, multiprocessors, tuple(fits.weights_for(target_named(name).name).items()))


def request_for(term: Lambda, values: tuple[Any, ...], own: int, target: str | None, out: Any = None) -> Request:
    """`values` are the term's arguments: the program's `own`, and then the arrays that it captured."""
    memories = tuple(describe(value).memories for value in values)
    names = tuple(param.name for param in term.params[:own])
    model = device_of((*values, out)).model if target is None else None
    return Request(term, memories, names, choose_target(target, (*values, out)), model=model)


@dataclass(frozen=True)
class Request:
    """All that decides a kernel's code."""

    term: Lambda
    memories: tuple[tuple[Memory | None, ...], ...]
    parameters: tuple[str, ...]
    target: Target
    fuse: bool = True
    rules: tuple[Any, ...] = ()
    """Beside the built-in ones."""
    strategy: Any = None
    model: str | None = dataclasses.field(default=None, compare=False, repr=False)
    """Of the card that it is for, whose tuned winners apply. None if a target was named."""

    @property
    def is_plain(self) -> bool:
        """Only such kernels are cached, since a rule or a strategy may be edited under the same name."""
        return not self.rules and self.strategy is None

    def best(self) -> Compiled:
        return _remembered(self) if self.is_plain else self.derived()

    def derived(self) -> Compiled:
        # A kernel that comes from the cache needs none of the compiler.
        from rise.strategies.driver import lower

        return self._emitted(lower(self._problem(), self.strategy)[0])

    def replayed(self, derivation: Derivation) -> Compiled:
        return dataclasses.replace(self, strategy=derivation).derived()

    def variants(self, limit: int) -> list[Compiled]:
        from rise.strategies.driver import variants

        emitted, seen = dict[Lambda, Compiled](), set[object]()

        def is_new(lowering: Lowering) -> bool:
            """Different schedules may give the same code, as when a vector has one element."""
            plan = emitted.setdefault(lowering.term, self._emitted(lowering)).plan
            before = len(seen)
            seen.add((plan.source[plan.source.index("\n#") :], plan.steps))
            return len(seen) > before

        return [emitted[lowering.term] for lowering in variants(self._problem(), limit, is_new)]

    def restored(self, data: bytes) -> Compiled:
        """From what `to_json` gave for one of its kernels."""
        compiled = Compiled.from_json(data)
        derivation = dataclasses.replace(compiled.derivation, origin=self)
        return dataclasses.replace(compiled, derivation=derivation, target=self.target)

    def history(self, derivation: Derivation) -> History:
        return self.lowerer(derivation).history(derivation)

    def explanation(self, derivation: Derivation) -> str:
        from rise.strategies.diagnosis import explain

        return explain(self.lowerer(derivation), derivation)

    def searches(self) -> list[Report]:
        from rise.strategies.driver import lower

        return lower(self._problem(), self.strategy)[1].reports

    def lowerer(self, derivation: Derivation) -> Lowerer:
        from rise.strategies.driver import lowerer_for

        return lowerer_for(self._problem(), derivation)

    def _problem(self) -> Problem:
        from rise.strategies.driver import rules_given
        from rise.strategies.lowering import Problem

        if rules := rules_given(self.rules, self.strategy):
            from rise.api.checks.rules import require_sound

            require_sound(rules)
        return Problem(self.term, self.memories, self.target, rules, self.fuse)

    def _emitted(self, lowering: Lowering) -> Compiled:
        from rise.backend.emit.program import emit

        if lowering.derivation.rules or not isinstance(self.strategy, Derivation | None):
            from rise.api.checks.rules import require_faithful

            require_faithful(self.term, lowering, lambda: self.history(lowering.derivation))
        plan, surveys = emit(lowering.term, self.target, str(lowering.derivation), conditions(self.term))
        derivation = dataclasses.replace(lowering.derivation, origin=self)
        return Compiled(plan, lowering.term, derivation, lowering.predicted_ms, self.parameters, self.target, surveys)


@lru_cache(maxsize=512)
def _remembered(request: Request) -> Compiled:
    key = (cache.compiler_fingerprint(), repr(request))
    if data := cache.load("plans", key):
        return request.restored(data)
    compiled = request.derived()
    cache.store("plans", key, compiled.to_json())
    return compiled
