"""What each statement of a kernel does, and the loops and conditions round it. Features are counted from this."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias

from rise.ir.sizes import Axis, Size

# What is assumed of a loop whose count depends on data.
UNKNOWN_STEPS = 64


class For(NamedTuple):
    counter: Axis
    start: Size
    stop: Size
    step: int


class Let(NamedTuple):
    """An integer that is in no `Let` or `For` takes all its values equally often, and the same in each lane."""

    variable: Axis
    value: Size


class If(NamedTuple):
    """Whether each index is below its bound, or with `holds` false, whether any is not."""

    bounds: tuple[tuple[Size, Size], ...]
    holds: bool = True


class Among(NamedTuple):
    """It runs in so many `blocks` or `warps`, whatever the launch has."""

    unit: str
    number: Size


Nest: TypeAlias = tuple[For | Let | If | Among, ...]


class Touch(NamedTuple):
    """Each lane moves `width` bytes at `offset + 16 * (chunk ^ key)`; with no offset, at a place that data chooses."""

    space: str
    offset: Size | None
    width: int
    chunk: Size = 0
    key: Size = 0


class Tally:
    def __init__(self) -> None:
        self.nest: Nest = ()
        self.touches: dict[Nest, list[Touch]] = defaultdict(list)
        self.amounts: dict[Nest, Counter[tuple[str, str]]] = defaultdict(Counter)

    @contextmanager
    def inside(self, *contexts: For | If | Among) -> Iterator[None]:
        outer = self.nest
        self.nest += contexts
        yield
        self.nest = outer

    def touch(self, space: str, offset: Size | None, width: int, chunk: Size = 0, key: Size = 0) -> None:
        self.touches[self.nest].append(Touch(space, offset, width, chunk, key))

    def add(self, unit: str, **amounts: int) -> None:
        """To features, for each `lane`, `warp` or `block` that comes here."""
        own = self.amounts[self.nest]
        for name, amount in amounts.items():
            own[unit, name] += amount
