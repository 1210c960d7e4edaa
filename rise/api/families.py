"""When a program that meets many shapes stops compiling for each, and which sizes then become symbols."""

from __future__ import annotations

import dataclasses
import heapq
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias, cast

from rise.api import winners
from rise.api.compiled import Compiled
from rise.api.compiler import Request
from rise.api.instances import is_instance, resized
from rise.ir.indexed import Checked, Store
from rise.ir.normalise import normalise
from rise.ir.sizes import Size, Symbol, substitute, typical
from rise.ir.terms import Lambda
from rise.ir.types import Memory, Type, dense, dense_strides, leaf_types, shape_of

FEW_SHAPES = 8
"""So many get kernels of their own before any is shared."""

HOT_CALLS, MOST_HOT_SHAPES = 100, 16
"""A shape that is called so often gets its own after all, which may be much faster."""

_NEIGHBOURS = 3

Extents: TypeAlias = tuple[int, ...]
"""All the sizes in a program's argument types, in order."""

Memories: TypeAlias = tuple[tuple[Memory | None, ...], ...]


class _Pattern(NamedTuple):
    sizes: tuple[Size, ...]
    """In the place of extents."""
    memories: Memories
    """Of one call that it was made for."""

    def bound(self, extents: Extents) -> dict[Symbol, int] | None:
        """The value of each symbol, if the extents fit. Layouts and broadcasting treat 0 and 1 apart."""
        values = {size: extent for size, extent in zip(self.sizes, extents, strict=True) if isinstance(size, Symbol)}
        fits = all(substitute(size, values) == extent for size, extent in zip(self.sizes, extents, strict=True))
        return values if fits and all(value > 1 for value in values.values()) else None

    def types(self, request: Request) -> list[Type]:
        supply = iter(self.sizes)
        return [resized(param.type, lambda _: next(supply)) for param in request.term.params[: len(request.parameters)]]


def kind_and_extents(types: Sequence[Type]) -> tuple[tuple[Type, ...], Extents]:
    """The types with every size taken out, which a family shares, and those sizes."""
    extents: list[int] = []

    def taken(size: Size) -> int:
        extents.append(typical(size))
        return 0

    return tuple(resized(type_, taken) for type_ in types), tuple(extents)


class Family:
    """The calls of a program that differ only in their sizes."""

    def __init__(self) -> None:
        self._own: dict[Extents, Memories] = {}
        self._patterns: dict[tuple[Size, ...], _Pattern] = {}
        self._failed: set[tuple[Size, ...]] = set()
        self._hot_shapes = 0

    def specialise(self, extents: Extents, request: Request) -> None:
        """From now on, this shape has a kernel of its own."""
        self._own[extents] = request.memories

    def promote(self, extents: Extents, request: Request) -> None:
        if self._hot_shapes < MOST_HOT_SHAPES:
            self._hot_shapes += 1
            self.specialise(extents, request)

    def has_own(self, extents: Extents) -> bool:
        return extents in self._own

    def shared(self, extents: Extents, request: Request, trace: Callable[[list[Type]], Lambda]) -> Compiled | None:
        """A kernel with symbolic sizes that does just what `request` asks, unless the shape is to have its own."""
        if extents in self._own or len(self._own) < FEW_SHAPES or winners.is_tuned(request):
            return None
        for pattern in [*self._patterns.values(), self._proposed(extents)]:
            if pattern.sizes in self._failed or not (values := pattern.bound(extents)):
                continue
            try:
                term = trace(pattern.types(request))
                self._patterns.setdefault(pattern.sizes, pattern)
                if is_instance(request.term, term, values):
                    general = dataclasses.replace(request, term=term, memories=_memories(request, term, pattern))
                    return _unchecked_if_proved(general.best(), request.term)
            except Exception:  # the function may raise anything on meeting a symbol
                self._failed.add(pattern.sizes)
        return None

    def _proposed(self, extents: Extents) -> _Pattern:
        """Only what differs among the most similar shapes becomes a symbol. Sizes that go in step share one."""

        def distance(other: Extents) -> int:
            return sum(theirs != ours for theirs, ours in zip(other, extents, strict=True))

        neighbours = heapq.nsmallest(_NEIGHBOURS, list(self._own)[::-1], key=distance)  # of equals, the latest
        changes = [tuple(other[place] - extent for other in neighbours) for place, extent in enumerate(extents)]
        sizes: list[Size] = []
        for extent, change in zip(extents, changes, strict=True):
            least = min(other for other, theirs in zip(extents, changes, strict=True) if theirs == change)
            sizes.append(Symbol(f"size{changes.index(change)}") + (extent - least) if any(change) else extent)
        return _Pattern(tuple(sizes), self._own[neighbours[0]])


def _unchecked_if_proved(shared: Compiled, concrete: Lambda) -> Compiled:
    """An index such as -1 is in range at these sizes but not at all. To check it, a call would wait for the device."""
    if shared.plan.fault is None or isinstance(cast(Store, normalise(concrete).body).body, Checked):
        return shared
    return dataclasses.replace(shared, plan=dataclasses.replace(shared.plan, fault=None))


def _memories(request: Request, term: Lambda, pattern: _Pattern) -> Memories:
    own = len(request.parameters)
    rows = zip(request.memories[:own], pattern.memories, request.term.params, term.params, strict=False)
    resized_ones = [
        tuple(map(_memory, now, before, leaf_types(concrete.type), leaf_types(symbolic.type)))
        for now, before, concrete, symbolic in rows
    ]
    return (*resized_ones, *request.memories[own:])


def _memory(now: Memory | None, before: Memory | None, concrete: Type, symbolic: Type) -> Memory | None:
    """Strides follow the sizes if the array is dense. Other strides stay if they are steady; else it is copied."""
    if now is None or concrete is symbolic:
        return now
    order = sorted(range(len(now.strides)), key=lambda axis: -typical(now.strides[axis]))

    def dense_in_order(type_: Type) -> tuple[Size, ...]:
        strides = dense_strides(tuple(shape_of(type_)[axis] for axis in order))
        return tuple(strides[order.index(axis)] for axis in range(len(order)))

    if not now.group_stride and dense_in_order(concrete) == now.strides:
        return dataclasses.replace(now, strides=dense_in_order(symbolic))
    is_steady = before is not None and (before.strides, before.group_stride) == (now.strides, now.group_stride)
    return now if is_steady else dense(symbolic)
