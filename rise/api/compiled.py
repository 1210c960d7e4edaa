"""What compiling gives, and its form as JSON, which the cache and saved kernels hold."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from rise.backend.plan import Plan
from rise.hardware.targets import Target, target_named
from rise.ir.terms import Lambda, Term
from rise.runtime.executable import Executable
from rise.runtime.serialise import plan_from_data, plan_to_data
from rise.strategies.derivation import Derivation

if TYPE_CHECKING:
    from rise.backend.emit.launches import Survey
    from rise.strategies.cost.features import Features


@dataclasses.dataclass(frozen=True)
class Compiled:
    """All that compiling gives, which depends on no argument's data."""

    plan: Plan
    lowered: Term | str
    """As text if it was read from disk: parsing it is left until someone asks."""
    derivation: Derivation
    predicted_ms: float
    parameters: tuple[str, ...]
    target: Target | None = None
    surveys: Mapping[str, Survey] | None = None

    @cached_property
    def term(self) -> Term:
        from rise.ir.parser import parse

        return parse(self.lowered) if isinstance(self.lowered, str) else self.lowered

    @cached_property
    def features(self) -> Features:
        from rise.backend.emit.program import emit
        from rise.strategies.cost.features import features_of

        assert isinstance(self.term, Lambda)
        target = self.target or target_named(self.derivation.target)
        plan, surveys = (self.plan, self.surveys) if self.surveys is not None else emit(self.term, target, "")
        return features_of(plan.steps, surveys, target, self.predicted_ms)

    @cached_property
    def executable(self) -> Executable:
        return Executable(self.plan)

    def to_data(self) -> dict[str, Any]:
        """Saved kernels hold this, so a change needs a migration in `rise.saved`."""
        return {
            "plan": plan_to_data(self.plan),
            "term": str(self.lowered),
            **self.derivation.to_data(),
            "predicted_ms": self.predicted_ms,
            "parameters": self.parameters,
        }

    @staticmethod
    def from_data(record: Mapping[str, Any]) -> Compiled:
        derivation, parameters = Derivation.from_data(record), tuple(record["parameters"])
        return Compiled(plan_from_data(record["plan"]), record["term"], derivation, record["predicted_ms"], parameters)

    def to_json(self) -> bytes:
        return json.dumps(self.to_data()).encode()

    @staticmethod
    def from_json(data: bytes) -> Compiled:
        return Compiled.from_data(json.loads(data))
