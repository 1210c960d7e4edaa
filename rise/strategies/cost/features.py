"""What can be told of a kernel without compiling or running it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from rise.backend.emit.launches import Survey
from rise.backend.emit.tally import UNKNOWN_STEPS
from rise.backend.plan import Launch, Repeat, Step
from rise.hardware.targets import Target
from rise.ir import sizes
from rise.strategies.cost import traffic
from rise.strategies.cost.correction import PREDICTORS
from rise.strategies.cost.model import estimates_of, milliseconds

COUNTS = (
    *("global_bytes", "global_accesses", "sectors", "lines", "memory_bytes"),
    *("shared_bytes", "shared_accesses", "bank_conflicts"),
    *("operations", "f64_operations", "tensor_operations", "barriers", "branches", "launches"),
)
RESOURCES = ("instructions", "registers", "shared_per_block", "occupancy", "waves")


@dataclass(frozen=True, eq=False)
class Features(Mapping[str, float]):
    """Counts for one call, by name. Its resources and its bound are those of the launch that takes most of its time."""

    _values: Mapping[str, float]
    bound: str
    predictors: Mapping[str, float]
    launches: Sequence[Features] = field(default=())
    """The same for one run of each distinct launch."""

    def __getitem__(self, name: str) -> float:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        rows = (f"{name:<18} {value:,.{3 * (value % 1 != 0)}f}" for name, value in self.items())
        return "\n".join([*rows, f"{'bound':<18} {self.bound}"])


def features_of(steps: Sequence[Step], surveys: Mapping[str, Survey], target: Target, predicted_ms: float) -> Features:
    parts, totals, predictors, analytic = [], Counter[str](), Counter[str](), predicted_ms
    for launch, runs in _runs(steps, 1):
        own, corrected = _launch(launch, surveys[launch.name], target)
        parts.append((runs * own["analytic_ms"], own))
        totals.update({name: runs * own[name] for name in COUNTS})  # type: ignore[misc]
        analytic += runs * (own["analytic_ms"] - corrected)
    whole = sum(time for time, _ in parts)
    for time, own in parts:
        predictors.update({name: value * time / whole for name, value in own.predictors.items()})  # type: ignore[misc]
    main = max(parts, key=lambda part: part[0])[1] if parts else Features(dict.fromkeys(RESOURCES, 0), "launch", {})
    values = {name: totals[name] for name in COUNTS} | {name: main[name] for name in RESOURCES}
    shares = {name: predictors[name] for name in PREDICTORS}
    return Features(values | {"analytic_ms": analytic}, main.bound, shares, [own for _, own in parts])


def _runs(steps: Iterable[Step], times: int) -> Iterator[tuple[Launch, int]]:
    for step in steps:
        if isinstance(step, Launch) and step.blocks != 0 and times > 0:
            yield step, times
        elif isinstance(step, Repeat):
            rounds = UNKNOWN_STEPS if isinstance(step.times, str) or step.until else sizes.typical(step.times)
            yield from _runs(step.test + step.body, times * rounds)


def _launch(launch: Launch, survey: Survey, target: Target) -> tuple[Features, float]:
    """With its corrected time."""
    counts, estimates = (
        traffic.count(survey.tally, launch.blocks, survey.threads),
        estimates_of(survey.term, survey.frame),
    )
    main = max(estimates, key=lambda estimate: estimate.cycles)
    counts.update(launches=1, memory_bytes=round(sum(estimate.memory_bytes for estimate in estimates)))
    resources = round(main.instructions), main.registers, launch.shared_bytes, main.occupancy, main.waves
    values = {name: round(counts[name]) for name in COUNTS} | dict(zip(RESOURCES, resources, strict=True))
    analytic, corrected = (milliseconds(x, target) for x in (main.cycles, main.corrected(target.correction)))
    return Features(values | {"analytic_ms": analytic}, main.bound, main.predictors), corrected
