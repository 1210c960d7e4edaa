"""Which outside state a function's result may depend on, and how to tell the user of it."""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Iterable
from numbers import Number
from typing import Any

from rise.lang.captured.bytecode import Statement
from rise.lang.captured.flow import Flow
from rise.lang.captured.hidden import is_asked_unseen
from rise.lang.captured.places import Binding, Elements, Items, Place, Reading, Tail, same_objects
from rise.lang.captured.reachable import REFLECTION, Edge, Reachable


class Uses:
    """Joins what some walks of one function have reached with what its code does."""

    def __init__(self, *walks: Reachable) -> None:
        # The books that a large package keeps for itself are judged only by their effect on the term.
        large = any(walk.gave_up for walk in walks)
        codes = {code: own for walk in walks for code, own in walk.codes.items()}
        self.codes = [code for code, own in codes.items() if own or not large]
        self.flow = Flow(self.codes)
        self._opaque = {owner for walk in walks for owner in walk.opaque}
        self._generators = {id(state.owner) for walk in walks for state in walk.generators}
        self._any_attribute = any(name in self.flow.used or f".{name}" in self.flow.used for name in REFLECTION)
        self._any_variable = not self.flow.used.isdisjoint(("globals", "eval"))
        self._first_edge: dict[int, Edge | None] = dict.fromkeys(map(id, walks[0].roots))
        self._exposed: set[int] = set()
        self._edges = [edge for walk in walks for edge in walk.edges]
        parts, pending = defaultdict(list), list(walks[0].roots)
        for edge in self._edges:
            self._first_edge.setdefault(id(edge.child), edge)
            is_called = edge.name in self.flow.appended_to and not isinstance(edge.child, list | deque | set)
            if is_called or edge.name in self.flow.used_whole or self._is_computed(edge.owner, edge.name):
                pending.append(edge.child)
            elif edge.is_part:
                parts[id(edge.owner)].append(edge.child)
        while pending:
            self._exposed.add(id(value := pending.pop()))
            pending += parts.pop(id(value), ())

    def _is_computed(self, owner: Any, name: str | None) -> bool:
        """Whether code may read this variable or attribute without spelling its name."""
        if name is None or name.startswith("["):
            return False
        return self._any_attribute if name.startswith(".") and not isinstance(owner, dict) else self._any_variable

    def exposes(self, value: Any) -> bool:
        """Whether the result may depend on anything inside `value`."""
        return id(value) in self._exposed

    def asks_unseen(self, objects: Iterable[Any]) -> bool:
        """Whether the result may depend on state that no guard can see, in one of these that the user's code holds."""
        edges = (edge for edge in self._edges if not self._keeps_books(edge.owner))
        held = {id(edge.child) for edge in edges if edge.name in self.flow.used or self.exposes(edge.child)}
        return any(id(each) in held and is_asked_unseen(each, self.flow.used) for each in objects)

    def reads(self, place: Place) -> bool:
        if id(place.owner) in self._generators or not self.flow.used.isdisjoint(place.changed_names()):
            return True
        if isinstance(place, Items) and len(place.now()) < len(place.saved):
            return True  # what is taken from may run out, and then an exception tells of it
        if not isinstance(place, Binding):
            return self.exposes(place.owner)
        if place.is_new and "hasattr" in self.flow.used:
            return True
        is_hidden = id(place.owner) in self._opaque and self.exposes(place.owner)
        return is_hidden or self._is_computed(place.owner, place.name)

    def depends_on(self, place: Place) -> bool:
        """`reads`, but for what a library's object keeps for itself beside numbers, such as a list of its views."""
        if isinstance(place, Elements | Reading) or isinstance(place.saved, Number):
            return self.reads(place)
        owner, names = place.owner, place.changed_names()
        while self.flow.used.isdisjoint(names) and not self._keeps_books(owner):
            if (edge := self._first_edge.get(id(owner))) is None or not edge.is_part:
                return self.reads(place)
            owner, names = edge.owner, [edge.name or ""]
        return not self.flow.used.isdisjoint(names) and self.reads(place)

    def _keeps_books(self, owner: Any) -> bool:
        return id(owner) in self._opaque and type(owner).__module__ not in ("collections", "queue")

    def tail_of(self, place: Place) -> Tail | None:
        """The part that is read of a list that has grown, if that is no more than was added."""
        if not isinstance(place, Items) or not isinstance(place.owner, list | deque):
            return None
        edges = [edge for edge in self._edges if edge.child is place.owner]
        if not edges or any(self._is_read_unspelt(edge) for edge in edges):
            return None
        reach = max((each.reach(edge.name) for edge in edges if edge.name for each in self.flow.live), default=math.inf)
        count = len(place.saved)
        if 0 < reach <= min(count, len(place.owner) - count) and same_objects(place.now()[:count], place.saved):
            return Tail(place.owner, "[-1]", place.saved[-int(reach) :])
        return None

    def _is_read_unspelt(self, edge: Edge) -> bool:
        return self._is_computed(edge.owner, edge.name) or (edge.is_part and self.exposes(edge.owner))

    def path_to(self, owner: Any, name: str | None = None) -> list[str]:
        """How the code spells an object, or with `name` a part of it."""
        path = [name] if name else []
        while not path or path[0].startswith((".", "[")):
            if (edge := self._first_edge.get(id(owner))) is None:
                return [getattr(owner, "__name__", type(owner).__name__), *path]
            if edge.name or (type(edge.owner) in (list, tuple, dict) and self._first_edge.get(id(edge.owner))):
                path.insert(0, edge.name or "[...]")
            owner = edge.owner
        return path

    def statement_about(self, names: Iterable[str]) -> Statement | None:
        """The first that changes what the earliest of `names` stands for, or failing that, mentions it."""
        for name in names:
            found = [statement for statement in self.flow.statements if statement.mentions(name)]
            changing = [statement for statement in found if any(name in target for target in statement.targets)]
            if found:
                return (changing or found)[0]
        return None
