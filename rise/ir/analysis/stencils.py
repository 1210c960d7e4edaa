"""Fused stages: which part of each is needed for a tile of their result.

A `Store` whose variables are in `LOCAL` memory is one kernel. Each variable means its whole array, and a schedule
computes only the part that a tile needs.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache

from rise.ir.analysis.accesses import reads_in
from rise.ir.analysis.nests import SHORT_LOOP, global_reads
from rise.ir.analysis.reach import Reach, is_affine, reach_of
from rise.ir.build import size_of
from rise.ir.errors import ScheduleError
from rise.ir.indexed import Gen, Loop, Read, Red, Store
from rise.ir.sizes import Axis, Size, at_most, trips, typical
from rise.ir.terms import Term, Var
from rise.ir.traverse import postorder
from rise.ir.types import ArrayType, Memory, Type, shape_of

LOCAL = Memory("local")
# An axis no longer than this, such as a pixel's channels, may be held whole.
FEW = 8
# The farthest that a window's offsets lie apart: along each of several axes, and along a single one.
WIDEST, LONGEST = 64, 160


@dataclass(frozen=True)
class Span:
    """What a tile from `s` to `t` along `axis` needs of a stage's axis: `slope * s + low` to `slope * t + high`.

    Without an `axis`, it needs all of it. A `circular` span goes on round the ends.
    """

    axis: Axis | None = None
    slope: Fraction = Fraction(1)
    low: Fraction = Fraction(0)
    high: Fraction = Fraction(0)
    circular: bool = False

    def length(self, own: Axis, tile: Mapping[Axis, int]) -> int:
        if self.axis is None:
            return typical(own.extent)
        return math.floor(self.slope * (tile[self.axis] - 1) + self.high) - math.ceil(self.low) + 1


@dataclass(frozen=True, eq=False)
class FusedStage:
    variables: tuple[Var, ...]
    """None for the result."""
    gen: Gen
    spans: tuple[Span, ...]
    uses: tuple[Use, ...]

    def shape(self, tile: Mapping[Axis, int]) -> list[int]:
        return [span.length(own, tile) for span, own in zip(self.spans, self.gen.axes, strict=True)]

    def position(self, axis: Axis | None) -> int | None:
        """Which of its axes follows that one of the result."""
        return next((n for n, span in enumerate(self.spans) if axis is not None and span.axis is axis), None)


@dataclass(frozen=True)
class Use:
    """A read of a stage by a later one."""

    reader: FusedStage
    read: Read
    reaches: tuple[tuple[Axis, Reach] | None, ...]

    def offsets(self, position: int) -> tuple[int, int]:
        """The least and the greatest of one index's offsets, away from the borders."""
        found = self.reaches[position]
        assert found is not None and found[1].inner is not None
        return found[1].inner

    def span(self, position: int, extent: Size, inner: bool) -> Span | None:
        if (found := self.reaches[position]) is None or (inner and found[1].inner is None):
            return None
        axis, reach = found
        if inner:
            least, greatest = self.offsets(position)
            reach = Reach(Fraction(1), Fraction(least), Fraction(greatest), False, reach.inner)
        own = self.reader.spans[self.reader.gen.axes.index(axis)]
        if own.axis is None or (own.circular and (reach.slope != 1 or axis.extent != extent)):
            return None
        low, high = own.low * reach.slope + reach.low, own.high * reach.slope + reach.high
        return Span(own.axis, own.slope * reach.slope, low, high, own.circular or reach.wraps)


def local_variable(name: str, type_: Type) -> Var:
    return Var(name, type_, LOCAL)


def gen_of(term: Term) -> Gen:
    if not isinstance(term, Gen):
        raise ScheduleError(f"{term.keyword}: a fused stage is a gen")
    return term


@lru_cache(maxsize=256)
def fused_stages(store: Store, inner: bool = False) -> tuple[FusedStage, ...]:
    """In order, with the result last; with `inner`, for tiles away from the borders. Unread ones are left out."""
    result = gen_of(store.body)
    stages = [FusedStage((), result, tuple(Span(axis) for axis in result.axes), ())]
    uses: dict[Term, list[Use]] = defaultdict(list)

    def note_reads(reader: FusedStage) -> None:
        for read in reads_in(reader.gen.body, LOCAL.space):
            uses[read.array].append(Use(reader, read, reaches(read, reader.gen.axes)))

    note_reads(stages[0])
    for bind in reversed(store.binds):
        gen, own = gen_of(bind.value), tuple(use for variable in bind.variables for use in uses[variable])
        if own:
            spans = [_hull([use.span(n, axis.extent, inner) for use in own]) for n, axis in enumerate(gen.axes)]
            stages.append(FusedStage(bind.variables, gen, tuple(spans), own))
            note_reads(stages[-1])
    return tuple(reversed(stages))


@lru_cache(maxsize=4096)
def reaches(read: Read, axes: tuple[Axis, ...]) -> tuple[tuple[Axis, Reach] | None, ...]:
    """For each index of a read, which of the reader's `axes` it follows, and how closely."""
    places = zip(map(size_of, read.indices), shape_of(read.array.type), strict=True)
    return tuple(None if index is None else reach_of(index, axes, extent) for index, extent in places)


def _hull(spans: list[Span | None]) -> Span:
    known = [span for span in spans if span]
    if len(known) < len(spans) or len({(span.axis, span.slope) for span in known}) > 1:
        return Span()
    low, high = min(span.low for span in known), max(span.high for span in known)
    return Span(known[0].axis, known[0].slope, low, high, any(span.circular for span in known))


def is_windowed(reads: Iterable[tuple[Read, tuple[Axis, ...]]]) -> bool:
    """Whether reads of one array, each with its reader's axes, take each element at several points close together."""
    rows, shape, widths = list[list[Reach | None]](), tuple[Size, ...](), []
    for read, axes in reads:
        found, shape = reaches(read, axes), shape_of(read.array.type)
        followed = {pair[0] for pair in found if pair}
        if not all(axis in followed or at_most(axis.extent, FEW) for axis in axes):
            return False
        rows.append([pair[1] if pair else None for pair in found])
    for extent, column in zip(shape, zip(*rows, strict=True), strict=True):
        known = [reach for reach in column if reach]
        if len(known) == len(column) and len({reach.slope for reach in known}) == 1:
            offsets = [bound for reach in known for bound in reach.inner or (reach.low, reach.high)]
            if (width := max(offsets) - min(offsets)) > LONGEST:
                return False
            widths += [width] * (width >= max(known[0].slope, 1))
        elif not at_most(extent, FEW):
            return False
    return len(widths) == 1 or 0 < max(widths, default=0) <= WIDEST


def is_fusable(stage: Term) -> bool:
    """Whether it is an array of known size, each of whose elements takes no more than a few windows."""
    if not isinstance(stage, Gen) or not stage.axes or isinstance(stage.body.type, ArrayType):
        return False
    loops = [term for term in postorder(stage.body) if isinstance(term, Red | Loop)]
    axes = (*stage.axes, *(axis for loop in loops for axis in loop.bound if isinstance(axis, Axis)))
    if not all(isinstance(axis.extent, int) and axis.extent for axis in axes):
        return False
    return all(type(loop) is Red and (trips(loop.axes) <= SHORT_LOOP or _is_window(loop, stage)) for loop in loops)


def _is_window(reduction: Red, stage: Gen) -> bool:
    return any(is_windowed([(read, stage.axes)]) for read in global_reads(reduction.axes, reduction.body))


def stream_axes(stages: Sequence[FusedStage]) -> tuple[Axis | None, Axis] | None:
    """Lanes lie across the last long axis, and the walk goes down the first other one that has a window."""
    axes = stages[-1].gen.axes
    long = [axis for axis in axes if trips([axis]) > FEW]
    if not long:
        return None
    spans = [span for stage in stages for span in stage.spans]
    before = [axis for axis in axes[: axes.index(long[-1])] if axis.extent != 1]
    windowed = [axis for axis in before if any(span.axis is axis and span.high > span.low for span in spans)]
    down = windowed[0] if windowed else before[-1] if before else None
    for stage in stages:
        followed = [span.axis for span in stage.spans if span.axis]
        whole = [own for own, span in zip(stage.gen.axes, stage.spans, strict=True) if not span.axis]
        if len(set(followed)) < len(followed) or not {down or long[-1], long[-1]} <= set(followed):
            return None
        if trips(whole) > 2 * FEW or any(span.slope != 1 for span in stage.spans):
            return None
    return down, long[-1]


def is_straight(store: Store) -> bool:
    """Whether every index that follows an axis of the result is that plus an offset."""
    return all(
        (index := size_of(use.read.indices[n])) is not None and (span.axis is None or is_affine(index))
        for stage in fused_stages(store)
        for use in stage.uses
        for n, span in enumerate(stage.spans)
    )
