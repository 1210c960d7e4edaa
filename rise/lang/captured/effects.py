"""Refuses a function whose term would differ from call to call, because it changes outside state and also reads it.

A trace stands for all later calls, so it must be repeatable. Most functions change nothing, and some change only what
they never read, such as a log. Any other is run a second time. If that gives the same term and leaves what is read as
it was, the state has settled, as a lazy default or a memo table does, or what is written before it is read.
Otherwise the state is put back.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any, Generic, TypeVar

from rise.ir.errors import RiseValueError
from rise.lang.captured.bytecode import Statement, word_set
from rise.lang.captured.disguises import asking, check_text
from rise.lang.captured.flow import Flow
from rise.lang.captured.guard import Guard
from rise.lang.captured.libraries import file_state, shared_generators
from rise.lang.captured.observer import CLOCKS, ENTROPY, FILES, Observation, observing
from rise.lang.captured.places import Binding, Place
from rise.lang.captured.reachable import Reachable
from rise.lang.captured.uses import Uses
from rise.lang.errors import at_line

Result = TypeVar("Result")

_OUTSIDE = CLOCKS | ENTROPY | FILES
_DRAWS = frozenset({"random", ".random", ".rand", ".randn", ".randint", ".randperm", ".rvs"})
_SELF_SEEDING = word_set("default_rng RandomState SeedSequence PCG64 PCG64DXSM MT19937 Philox SFC64 Random")
_RESEEDING = word_set("seed setstate set_state state= jumped")
_ONCE = "but it is traced once and not run at each call"
_PASS_VALUES = "do that outside the program, and pass the values as arguments"


class StateError(RiseValueError):
    """A function that would give another term if it were traced again."""

    def __init__(self, message: str, statement: Statement | None = None) -> None:
        super().__init__(at_line(message, statement.code.co_filename, statement.line) if statement else message)
        self.is_located = statement is not None


def repeatable(
    roots: Sequence[Any], run: Callable[[], Result], agree: Callable[[Result, Result], bool]
) -> tuple[Result, Guard]:
    """What `run` gives, and a guard on all that this depends on. `run` traces the first of `roots`."""
    guard = Guard(roots)
    first = _Run(guard.reachable, run, observed=guard.reachable.gave_up or _asks(guard.reachable))
    if first.error:
        _restore(place for place in first.changes if first.uses.reads(place))
        raise first.error
    if not first.is_doubtful():
        if not first.changes:
            return first.result, guard
        if not any(map(first.uses.reads, first.changes)):
            unread = {place.key for place in first.changes}
            return first.result, Guard(roots, unread=unread, items=first.uses.flow.used)
    middle = Reachable(roots, first.seen.executed if guard.reachable.gave_up else None)
    second = _Run(middle, run, observed=True)
    uses = Uses(guard.reachable, middle)
    tails = {place: tail for place in second.changes if (tail := uses.tail_of(place)) and tail.holds()}
    moving = [place for place in second.changes if place not in tails and not place.is_like_saved()]
    refusal = _refusal(first, second, moving, uses, not second.error and agree(first.result, second.result))
    unread = {place.key for place in second.changes if place in tails or not uses.depends_on(place)}
    _restore(second.changes)
    if refusal:
        _restore([*second.drawn, *first.changes, *first.drawn])
        raise refusal
    executed = second.seen.executed if guard.reachable.gave_up or middle.gave_up else None
    rewritten = {place.key for place in second.changes} - unread
    roots = [*roots, *(tail.saved for tail in tails.values())]
    guard = Guard(roots, rewritten, executed=executed, unread=unread, items=uses.flow.used)
    guard.tests += [tail.holds for tail in tails.values()]
    guard.tests += [file_state(path).holds for path in second.seen.files]
    if uses.asks_unseen(middle.foreign):
        guard.tests.append(partial(_gives_again, first.result, roots, run, agree))
    return first.result, guard


def _gives_again(
    result: Result, roots: Sequence[Any], run: Callable[[], Result], agree: Callable[[Result, Result], bool]
) -> bool:
    """The guard on state that cannot be seen is another trace. If that fails, the one that follows reports it."""
    before = Reachable(roots)
    again = _Run(before, run, observed=_asks(before))
    _restore(again.changes)
    return not again.error and agree(result, again.result)


def _asks(reachable: Reachable) -> bool:
    return not reachable.words.isdisjoint(("type", "is True"))


class _Run(Generic[Result]):
    """One run of the function, and what it did to the state that was reachable before it."""

    def __init__(self, before: Reachable, run: Callable[[], Result], observed: bool) -> None:
        self.before, self._generators = before, shared_generators()
        self.error: Exception | None = None
        self.seen = Observation()
        try:
            with self._iterators_barred(), asking(before.is_library) as asked, observing(observed, asked) as self.seen:
                self.result = run()
            if asked.texts:
                check_text(asked.texts, self.uses.flow)
        except Exception as error:
            self.error = error
        self.changes = before.changes()
        self.drawn = {state: title for state, title in self._generators.items() if not state.holds()}

    @cached_property
    def uses(self) -> Uses:
        return Uses(self.before)

    def is_doubtful(self) -> bool:
        """Whether it may have used state that the walk did not see."""
        before = self.before
        imported = any(name in sys.modules and not before.is_library(name) for name in before.unimported)
        made_generator = "random" in before.words and len(shared_generators()) > len(self._generators)
        memoised = any(cache.has_changed() for cache in before.caches)
        if before.gave_up or self.drawn or imported or made_generator or memoised:
            return True
        if before.foreign and self.uses.asks_unseen(before.foreign):
            return True
        if before.words.isdisjoint(_OUTSIDE):
            return False
        functions = [edge.child for edge in before.edges if callable(edge.child) and self.uses.exposes(edge.child)]
        words = {name.removeprefix(".") for name in self.uses.flow.used}
        return not _OUTSIDE.isdisjoint(words | {getattr(function, "__name__", "") for function in functions})

    @contextmanager
    def _iterators_barred(self) -> Iterator[None]:
        """An iterator cannot be wound back, so the function is stopped before it takes anything from one."""
        before = self.before
        used = {id(iterator) for iterator in before.iterators if self.uses.exposes(iterator)}
        if not used:
            yield
            return
        holders = [edge for edge in before.edges if id(edge.child) in used and id(edge.owner) not in before.opaque]
        bindings = [place for place in before.places.values() if isinstance(place, Binding) and id(place.saved) in used]
        replaceable: dict[Any, Binding] = {(id(each.owner), name): each for each in bindings for name in each.names}
        barriers: dict[Binding, _Barrier] = {}
        for owner, name, iterator, _ in holders:
            path = self.uses.path_to(iterator)
            message = f"the function takes items from the iterator `{''.join(path)}`, {_ONCE}; {_PASS_VALUES}"
            if (id(owner), name) not in replaceable:
                raise StateError(message, self.uses.statement_about(path[::-1]))
            barriers[replaceable[id(owner), name]] = _Barrier(iterator, message)
        for binding, barrier in barriers.items():
            binding.write(barrier)
        try:
            yield
        finally:
            _restore(binding for binding, barrier in barriers.items() if binding.now() is barrier)


class _Barrier:
    """Stands in for an iterator, which other threads may go on using."""

    def __init__(self, iterator: Iterator[Any], message: str) -> None:
        self._iterator, self._message, self._thread = iterator, message, threading.get_ident()

    def __iter__(self) -> _Barrier:
        return self

    def __next__(self) -> Any:
        return self.__getattr__("__next__")()

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._iterator, name)
        if threading.get_ident() == self._thread:
            raise StateError(self._message)
        return found


def _restore(places: Iterable[Place]) -> None:
    for place in list(places):
        place.restore()


def _refusal(first: _Run[Any], second: _Run[Any], moving: list[Place], uses: Uses, agreed: bool) -> StateError | None:
    generators = [place for place in second.before.generators if place in moving]
    draws = [word for word in sorted(uses.flow.used) if "rand" in word or word == ".rvs"]
    if generators:
        return _about(generators[0], uses, "draws from the random generator `{}`", _PASS_VALUES)
    # Another thread may be the one that draws from a shared generator.
    if second.drawn and (not agreed or not _DRAWS.isdisjoint(draws)):
        message = f"the function draws from {' and '.join(second.drawn.values())}, {_ONCE}; {_PASS_VALUES}"
        return StateError(message, uses.statement_about(draws))
    if sampled := _sampled(second.seen, Flow(uses.codes, second.seen.executed), second.before.words):
        return sampled
    culprits = [place for place in moving if uses.depends_on(place)]
    if not agreed:
        culprits += [place for place in first.changes if uses.reads(place)]
        sources = [name for name in sorted(uses.flow.used) if name.removeprefix(".") in CLOCKS | ENTROPY]
        if not culprits and sources:
            message = f"`{sources[0].removeprefix('.')}` gives the function other values each time, {_ONCE}"
            return StateError(f"{message}; {_PASS_VALUES}", uses.statement_about(sources))
        culprits += moving or first.changes
    if culprits:
        cure = "pass that state as an argument, and return its new value"
        return _about(culprits[0], uses, "changes `{}` and also reads it", cure)
    return None if agreed else StateError(f"the function computes something else each time, {_ONCE}; {_PASS_VALUES}")


def _about(place: Place, uses: Uses, deed: str, cure: str) -> StateError:
    names = [name for name in place.changed_names() if name in uses.flow.used]
    path = uses.path_to(place.owner, place.name or next(iter(names), None))
    message = f"the function {deed.format(''.join(path))}, {_ONCE}; {cure}"
    return StateError(message, uses.statement_about(path[::-1]))


def _sampled(seen: Observation, flow: Flow, words: set[str]) -> StateError | None:
    """The time or entropy, where the function itself asked for it and the result may depend on it."""
    statements = {(own.code, each.offset): own for own in flow.statements for each in own.instructions}
    makers = _SELF_SEEDING if words.isdisjoint(_RESEEDING) else {"default_rng"}
    for function, callers, has_no_seed in seen.samples:
        own = [statements[caller] for caller in callers if caller in statements]
        if not own or (statement := own[0]) not in flow.live:
            continue
        if callers[0] in statements:
            # A dataclass's methods are in no file.
            shown = next((each for each in own if each.code.co_filename != "<string>"), statement)
            return StateError(f"the function calls `{function}()`, {_ONCE}; {_PASS_VALUES}", shown)
        for maker in sorted(makers) if function == "urandom" else ():
            # The older generators may take entropy and then drop it for their seed.
            is_used = has_no_seed or not maker.startswith("Random")
            if is_used and (statement.mentions(maker) or statement.mentions(f".{maker}")):
                return StateError(f"the function calls `{maker}()` with no seed, {_ONCE}; {_PASS_VALUES}", statement)
    return None
