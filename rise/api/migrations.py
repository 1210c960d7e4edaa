"""From each format of a saved kernel to the next."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, TypeAlias

from rise.backend import prelude

Members: TypeAlias = dict[str, Any]
"""By name: the data of each JSON member, and the bytes of each other one."""

# Format 1 gave a stage back to TMA like this, after threads had read it.
_RELEASE = re.compile(r"^( *)(?=__syncwarp\(\);\n *if \([^\n]*\) barrier_arrive(?:_at)?\(barriers \+ \d+ \+)", re.M)


def _from_1(members: Members) -> Members:
    plan = members["kernel.json"]["plan"]
    plan["source"] = _fenced(plan["source"])
    return members | {"arithmetic.json": [_as_steps(members["narrowings.json"]), []]}


def _fenced(source: str) -> str:
    """With the fence that such a release needs."""
    fenced, count = _RELEASE.subn(r"\1async_proxy_fence();\n\1", source)
    return prelude.with_device_definition(fenced, "async_proxy_fence") if count else source


def _as_steps(narrowings: list[Any]) -> list[list[Any]]:
    """Each was the steps that gave one integer, and the type that it had to fit."""
    steps: list[list[Any]] = []
    for own, scalar in narrowings:
        # An argument may be a container, so it becomes a step only when it is used as a number.
        values: list[list[Any] | int] = []

        def step_of(value: list[Any] | int) -> int:
            if isinstance(value, int):
                return value
            steps.append(value)
            return len(steps) - 1

        for name, *operands in own:
            if name == "item":
                values.append([*values[operands[0]], values[operands[1]][2]])  # type: ignore[index, misc]
            elif name in ("argument", "constant"):
                values.append([name, "int", *operands])
            else:
                values.append(step_of([name, "int", *(step_of(values[number]) for number in operands)]))
        step_of(["fits", "int", step_of(values[-1]), step_of(["constant", "str", scalar])])
    return steps


MIGRATIONS: tuple[Callable[[Members], Members], ...] = (_from_1,)
"""The first turns format 1 into format 2, and so on. To change the format, add one."""
