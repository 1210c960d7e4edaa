"""A line for each of a program's kernels: the first one's rules, and how each other one differs from it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any, TypeAlias

from rise.strategies.derivation import Stage
from rise.tools.kernel import Kernel

Settings: TypeAlias = Mapping[str, Any]
Decisions: TypeAlias = Sequence[tuple[str, Settings]]


def summaries(kernels: Sequence[Kernel]) -> list[str]:
    if not kernels:
        return []
    first, *others = ([_decisions(stage) for stage in kernel.derivation.stages] for kernel in kernels)
    whole = _by_stage([[_step(name, _chosen(settings)) for name, settings in own] for own in first])
    changes = (
        _by_stage([list(_changes(*pair)) for pair in zip_longest(first, other, fillvalue=())]) for other in others
    )
    return [whole, *(text or "the same rules and sizes" for text in changes)]


def _decisions(stage: Stage) -> Decisions:
    return [
        (step.rule + "".join(step.gives.partition("@")[1:]), {**dict(step.tunables), "choice": step.choice})
        for step in stage.steps
    ]


def _changes(before: Decisions, after: Decisions) -> Iterator[str]:
    """Equal steps cancel. Of the rest, those of one name pair up in order."""
    gone, new = list(before), []
    for decision in after:
        if decision in gone:
            gone.remove(decision)
        else:
            new.append(decision)
    for name, settings in new:
        old = next((values for other, values in gone if other == name), None)
        if old is None:
            yield "+" + _step(name, _chosen(settings))
        else:
            gone.remove((name, old))
            yield _step(
                name, {key: settings.get(key) for key in {**settings, **old} if settings.get(key) != old.get(key)}
            )
    yield from (f"-{name}" for name, _ in gone)


def _chosen(settings: Settings) -> Settings:
    return {name: value for name, value in settings.items() if value}


def _step(rule: str, settings: Settings) -> str:
    words = [_setting(name, value) for name, value in settings.items()]
    return f"{rule}({', '.join(words)})" if words else rule


def _setting(name: str, value: Any) -> str:
    if value is None or isinstance(value, bool):
        return name if value else f"no {name}"
    text = "x".join(map(str, value)) if isinstance(value, tuple) else str(value)
    return text if name == "sizes" and text else f"{name}={text}"


def _by_stage(stages: Sequence[Sequence[str]]) -> str:
    labels = (f"stage {number}: " * (len(stages) > 1) for number in range(1, len(stages) + 1))
    return "; ".join(label + " ".join(words) for label, words in zip(labels, stages, strict=True) if words)
