"""How far an element of a program's result looks along an axis, so that the program can run on blocks.

A block is run as if it were the whole array. That spoils some elements at each of its ends, and the rest come out right
if the program treats all inner points alike. Both are read off the stages, traced with a symbol for the axis's length:
each index and each test that mentions the axis is evaluated at every point of a trial length, where its value is used.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from rise.ir import sizes
from rise.ir.build import inline_reads, size_of
from rise.ir.errors import RiseValueError
from rise.ir.indexed import Bind, Gen, Loop, Read, Store, results_of
from rise.ir.normalise import normalise
from rise.ir.operations import COMPARISONS
from rise.ir.sizes import Axis, Binary, Size, Symbol
from rise.ir.terms import Idx, Lambda, Op, Term, Tuple, Var
from rise.ir.traverse import postorder
from rise.ir.types import ScalarType, shape_of
from rise.ir.values import NDArray, index_values

_MOST_POINTS = 1 << 25
_MOST_STEPS = 1 << 16


@dataclass(frozen=True)
class Footprint:
    """Along one axis."""

    depth: int
    """How many elements a block needs from each of its neighbours."""
    wraps: bool
    """Whether the first block and the last are neighbours."""
    shortest: int
    """The fewest elements that a block may have, since in a shorter one the two borders' rules could meet."""


class _Margins(NamedTuple):
    """How many elements at each end of an array that is computed from a block may be spoilt."""

    start: int = 0
    end: int = 0
    wraps: bool = False

    def joined(self, other: _Margins) -> _Margins:
        return _Margins(max(self.start, other.start), max(self.end, other.end), self.wraps or other.wraps)


class _Use(NamedTuple):
    """A read along the axis, or with no array a test of the position."""

    array: Term | None
    own: _Margins
    """Where it behaves otherwise than at inner points."""
    before: int = 0
    after: int = 0
    """How far it looks towards the array's start, and towards its end."""

    def margins(self, source: _Margins) -> _Margins:
        return self.own.joined(_Margins(source.start + self.before, source.end + self.after, source.wraps))


class _Unbounded(Exception):
    pass


_Known: TypeAlias = _Margins | str
"""Or why there are none, which matters only if the result depends on the array."""


def footprints(program: Lambda, lengths: Sequence[Symbol]) -> dict[Symbol, Footprint]:
    """For each of the symbols, which is the length of an axis of the arguments and of each result."""
    stages = normalise(program).body
    assert isinstance(stages, Store)
    return {length: _Analysis(length).footprint(stages) for length in lengths}


class _Analysis:
    def __init__(self, length: Symbol) -> None:
        self._length, self._shortest = length, 1
        self._known: dict[Term, _Known] = {}
        self._uses: dict[Gen, list[_Use]] = {}
        self._formulas: dict[Term, Gen] = {}
        self._inlined: dict[Bind, Term] = {}

    def footprint(self, program: Store) -> Footprint:
        self._follow(program.binds)
        try:
            for result in results_of(program):
                if [size for size in shape_of(result.type) if self._varies(size)] != [self._length]:
                    raise _Unbounded(f"the result {result.type} does not have that axis once, at its full length")
            found = reduce(_Margins.joined, map(self._margins_of, results_of(program)), _Margins())
        except _Unbounded as reason:
            raise RiseValueError(f"the program has no bounded footprint along {self._length}: {reason}") from None
        return Footprint(max(found.start, found.end), found.wraps, max(found.start, found.end, self._shortest))

    def _varies(self, size: Size) -> bool:
        return any(
            name is self._length or (isinstance(name, Axis) and self._varies(name.extent))
            for name in sizes.variables(size)
        )

    def _margins_of(self, array: Term) -> _Margins:
        known = self._known.get(array, _Margins())
        if isinstance(known, str):
            raise _Unbounded(known)
        return known

    def _follow(self, binds: Sequence[Bind]) -> None:
        for variables, value in ((bind.variables, self._value_of(bind)) for bind in binds):
            try:
                if isinstance(value, Loop) and isinstance(value.step, Store):
                    found = self._loop(value)
                else:
                    found = [self._stage(value)] * len(variables)
            except _Unbounded as reason:
                found = [str(reason)] * len(variables)
            self._known.update(zip(variables, found, strict=True))

    def _value_of(self, bind: Bind) -> Term:
        """Masks, and what is computed from single rows, mean something only in the stage that reads them."""
        if bind not in self._inlined:
            value = bind.value
            if isinstance(value, Gen):
                value = value.replace(body=inline_reads(value.body, self._formulas))
                sources = [name for name in value.free if isinstance(name, Var)]
                is_row = not self._has_axis(value) and any(map(self._has_axis, sources))
                if len(bind.variables) == 1 and isinstance(value.body.type, ScalarType) and (is_row or not sources):
                    self._formulas[bind.variables[0]] = value
            self._inlined[bind] = value
        return self._inlined[bind]

    def _has_axis(self, array: Term) -> bool:
        return any(map(self._varies, shape_of(array.type)))

    def _stage(self, stage: Term) -> _Margins:
        inputs = [name for name in stage.free if isinstance(name, Var)]
        for array in inputs:
            self._margins_of(array)
        if isinstance(stage, Gen):
            if stage not in self._uses:
                self._uses[stage] = self._uses_in(stage)
            found = [use.margins(self._margins_of(use.array)) if use.array else use.own for use in self._uses[stage]]
            return reduce(_Margins.joined, found, _Margins())
        if not isinstance(stage, Var) and any(map(self._has_axis, postorder(stage))):
            raise _Unbounded("it scatters")
        return _Margins()

    def _loop(self, loop: Loop) -> list[_Known]:
        """A loop of launches. With a history, its last states are the worst."""
        assert isinstance(loop.step, Store) and isinstance(loop.step.body, Tuple) and isinstance(loop.init, Tuple)
        if self._varies(loop.axis.extent):
            raise _Unbounded("it loops along the axis")
        is_counted = loop.times is None and loop.until is None and isinstance(loop.axis.extent, int)
        if loop.times is not None:
            self._margins_of(loop.times)
        states = [self._known.get(first, _Margins()) for first in loop.init.items]
        for step in range(min(sizes.bounds(loop.axis.extent)[1], _MOST_STEPS)):
            self._known.update(zip(loop.states, states, strict=True))
            if isinstance(loop.until, Store):
                self._follow(loop.until.binds)
                self._margins_of(loop.until.body)
            self._follow(loop.step.binds)
            before, following = states, [self._known.get(state, _Margins()) for state in loop.step.body.items]
            states = [_worse(old, new) for old, new in zip(before, following, strict=True)]
            if states == before:
                return states
            if not is_counted and step > len(states):
                break
        else:
            if is_counted and sizes.at_most(loop.axis.extent, _MOST_STEPS):
                return states
        raise _Unbounded("each step of a loop looks further, and the count is not fixed or is huge")

    def _uses_in(self, stage: Gen) -> list[_Use]:
        terms = list(postorder(stage.body))
        if any(isinstance(axis, Axis) and self._varies(axis.extent) for term in terms for axis in term.bound):
            raise _Unbounded("it reduces, scans or loops along the axis")
        own = [axis for axis in stage.axes if self._varies(axis.extent)]
        if len(own) > 1 or (own and not isinstance(own[0].extent - self._length, int)):
            raise _Unbounded(f"it makes an array of shape {shape_of(stage.type)}")
        indices = [term.value for term in terms if isinstance(term, Idx) and self._varies(term.value)]
        scale = max(map(self._scale, (*indices, *(axis.extent for axis in own))), default=0)
        self._shortest, trial = max(self._shortest, 2 * scale), 64 + 8 * scale
        # What depends on the length, as a test against a tenth of it does, shows as a difference between trials.
        first, *others = (
            _Trial(self._varies, own[0] if own else None, {self._length: length}).uses(terms)
            for length in (trial, trial + 1, 2 * trial)
        )
        if any(other != first for other in others):
            raise _Unbounded("where it reads depends on the axis's length")
        return first

    def _scale(self, size: Size) -> int:
        """No less than any distance from a border that the expression can mark."""
        if isinstance(size, Binary):
            return self._scale(size.left) + self._scale(size.right)
        if isinstance(size, Symbol | Axis):
            return sizes.bounds(size)[1] if isinstance(size, Axis) and isinstance(size.extent, int) else 0
        return sum(abs(factor) * math.prod(map(self._scale, atoms)) for atoms, factor in sizes.monomials(size))


def _worse(old: _Known, new: _Known) -> _Known:
    return old if isinstance(old, str) else new if isinstance(new, str) else old.joined(new)


class _Trial:
    """One stage at one length. Values are arrays over the points of `axis` and of any windows."""

    def __init__(self, varies: Callable[[Size], bool], axis: Axis | None, length: dict[Symbol, int]) -> None:
        self._varies, self._axis, self._sizes = varies, axis, length
        self._count = self._extent(axis.extent) if axis else 1

    def uses(self, terms: Sequence[Term]) -> list[_Use]:
        """`terms` are in postorder."""
        everywhere = np.ones(self._count, bool)
        used: dict[Term, NDArray] = {terms[-1]: everywhere}
        found: dict[_Use, None] = {}
        for term in reversed(terms):
            if term not in used:
                continue
            where, parts = used[term], term.children
            masks: list[Any] = [everywhere] * len(parts)
            match term:
                case Idx(value) if self._varies(value):
                    raise _Unbounded("it computes with the position along the axis, or with its length")
                case Op("where", (condition, _, _)) if (truth := self._truth(condition)) is not None:
                    masks[1:] = truth.any(axis=1), ~truth.all(axis=1)
                case Op() if self._is_test(term):
                    found[_Use(None, self._irregular(self._compared(term), where))] = None
                    parts = ()
                case Read(array, indices):
                    along = [n for n, size in enumerate(shape_of(array.type)) if self._varies(size)]
                    found.update(dict.fromkeys(use for n in along for use in self._reads(term, n, where)))
                    parts = tuple(index for n, index in enumerate(indices) if n not in along)
            for part, mask in zip(parts, masks, strict=False):
                used[part] = used.get(part, False) | (where & mask)
        return list(found)

    def _extent(self, size: Size) -> int:
        return sizes.typical(sizes.substitute(size, self._sizes))

    def _values(self, index: Size) -> NDArray:
        """A row for each point, and a column for each place in the window."""
        names = sorted(sizes.variables(index) - {self._axis, *self._sizes}, key=str)
        windows = [name for name in names if isinstance(name, Axis) and isinstance(name.extent, int)]
        if len(windows) < len(names):
            raise _Unbounded("it mixes the axis with another that is split, as a diagonal does")
        shape = [self._count, *(self._extent(axis.extent) for axis in windows)]
        if math.prod(shape) > _MOST_POINTS:
            raise _Unbounded("it looks too far")
        points = dict(zip((self._axis, *windows), np.ix_(*map(np.arange, shape)), strict=True))
        return np.broadcast_to(index_values(index, points, self._sizes), shape).reshape(self._count, -1)

    def _is_test(self, term: Op) -> bool:
        indices = [size for arg in term.args if (size := size_of(arg)) is not None]
        return term.name in COMPARISONS and len(indices) == 2 and any(map(self._varies, indices))

    def _compared(self, test: Op) -> NDArray:
        left, right = (size_of(arg) or 0 for arg in test.args)
        return getattr(np, test.name)(self._values(left - right), 0)  # type: ignore[no-any-return]

    def _truth(self, condition: Term) -> NDArray | None:
        """Two columns: whether it must hold at each point, and whether it may."""
        match condition:
            case Op() if self._is_test(condition):
                values = self._compared(condition)
                return np.stack([values.all(axis=1), values.any(axis=1)], axis=1)
            case Op("invert", (inner,)) if (truth := self._truth(inner)) is not None:
                return ~truth[:, ::-1]
            case Op("bitwise_and" | "bitwise_or" as name, args):
                truths = [truth if (truth := self._truth(arg)) is not None else [[False, True]] for arg in args]
                return np.broadcast_to(getattr(np, name)(*truths), (self._count, 2))
        return None

    def _irregular(self, values: NDArray, where: NDArray) -> _Margins:
        """How far from the ends the rows that are used differ from the middle one."""
        middle = self._count // 2
        points = np.flatnonzero(where & ((values != values[middle]).any(axis=1) | ~where[middle]))
        start = int(points[points < middle].max(initial=-1)) + 1
        end = self._count - int(points[points >= middle].min(initial=self._count))
        if self._axis is None or max(start, end) > self._count // 4:
            raise _Unbounded("it does not treat all inner points of the axis alike")
        return _Margins(start, end)

    def _reads(self, read: Read, position: int, where: NDArray) -> Iterator[_Use]:
        index, extent = size_of(read.indices[position]), self._extent(shape_of(read.array.type)[position])
        if index is None or self._axis is None:
            raise _Unbounded("it reads at a fixed place along the axis, or at a computed one")
        if not where.any():
            return
        strays = self._values(index) - np.arange(self._count)[:, None]
        (length,) = self._sizes.values()
        turns = np.rint(strays / length).astype(np.int64)[where]
        near = strays[where] - turns * length
        own = self._irregular(strays, where)._replace(wraps=bool(turns.any()))
        yield _Use(read.array, own, -int(near.min()), int(near.max()) + self._count - extent)
