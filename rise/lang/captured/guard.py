"""Notices when something that a function reads from outside has changed since it was traced."""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection, Hashable, Sequence
from itertools import chain
from typing import Any

from rise.lang.captured.places import Binding, Items
from rise.lang.captured.reachable import Reachable


class Guard:
    """A record of what is `Reachable` from `roots` now, within the same `limits`.

    `rewritten` has the keys of places that each trace fills anew. Another trace of the function may thus fill them too.
    """

    def __init__(self, roots: Sequence[Any], rewritten: Collection[Hashable] = (), **limits: Any) -> None:
        self.reachable = Reachable(roots, **limits)
        self.bindings: list[Binding] = []
        self.tests: list[Callable[[], bool]] = [cache.holds for cache in self.reachable.caches]
        collections: list[Items] = []
        for place in self.reachable.places.values():
            if isinstance(place, Binding):
                self.bindings.append(place)
            elif isinstance(place, Items):
                collections.append(place)
            else:
                self.tests.append(place.holds)
        places = (*self.bindings, *collections) if rewritten else ()
        self._lenient = [place.is_like_saved if place.key in rewritten else place.holds for place in places]
        # Flat copies keep the check, which every call pays for, in C.
        self._readers = [binding.read for binding in self.bindings]
        self._expected = [binding.saved for binding in self.bindings]
        self._live = [view for items in collections for view in items.views]
        self._lengths = [len(items.saved) // len(items.views) for items in collections for _ in items.views]
        self._items = [item for items in collections for item in items.saved]

    def sealed(self) -> Callable[[], bool]:
        """`holds`, without the record of the walk, which would keep alive attributes that the function never reads."""
        del self.reachable
        return self.holds

    def holds(self) -> bool:
        try:
            if not all(map(operator.is_, map(operator.call, self._readers), self._expected)):
                return self._holds_leniently()
        except ValueError:  # a closure variable has been deleted
            return False
        if self._live and not (
            list(map(len, self._live)) == self._lengths
            and all(map(operator.is_, chain.from_iterable(self._live), self._items))
        ):
            return self._holds_leniently()
        return not self.tests or all(map(operator.call, self.tests))

    def _holds_leniently(self) -> bool:
        return bool(self._lenient) and all(map(operator.call, (*self._lenient, *self.tests)))
