"""Translates `stream`: stages whose rows rotate in registers, with neighbours by shuffle."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from rise.backend.check.demands import axes_of
from rise.backend.emit.expressions import Expressions, Registers, counter_stem
from rise.backend.emit.kernel import Scope, StageView
from rise.backend.emit.runs import exists, move_run, run_stem
from rise.backend.emit.sinks import Access, Sink, global_access, run_step
from rise.backend.layout.shared_memory import staging_bytes
from rise.backend.layout.shared_tiles import CHUNK
from rise.backend.layout.stream_layout import Rows, stream_layout
from rise.ir import sizes
from rise.ir.build import size_of
from rise.ir.calls import Words
from rise.ir.indexed import WARP, Read
from rise.ir.lowered import Stream
from rise.ir.sizes import Axis, Size
from rise.ir.terms import Term, Var
from rise.ir.types import dense_strides, leaf_types, scalar_of, shape_of


def write_stream(term: Stream, scope: Scope, sink: Sink) -> None:
    with sink.code.when(exists(sink.kernel, axes_of(term), scope.starts)):
        _Walk(term, scope, sink).emit()


def _flat(place: Sequence[Size], shape: Sequence[int]) -> Size:
    return sizes.total(index * stride for index, stride in zip(place, dense_strides(shape), strict=True))


class _Walk:
    """Outside a stage's array, and before its window is full, a lane computes values that no result uses."""

    def __init__(self, term: Stream, scope: Scope, sink: Sink) -> None:
        self.term, self.scope, self.sink, self.kernel, self.code = term, scope, sink, sink.kernel, sink.code
        self.run, self.ahead, self.tile = term.run or 1, term.ahead or 1, dict(scope.frame.tile)
        self.layout = stream_layout(term.body, term.down, term.across, self.run)
        self.lane, self.axes = scope.thread, self.layout.rows[-1].stage.gen.axes
        self.starts = {axis: self._named(axis, start) for axis, start in scope.starts.items()}
        self.arrays: dict[Term, str] = {}

    def _named(self, axis: Axis, start: Size) -> Size:
        unit = sizes.divisor_of(start) or 1
        return self.code.let(counter_stem(axis, "_start"), start // unit, sizes.ceil_divide(axis.extent, unit)) * unit

    def emit(self) -> None:
        code, down, rings = self.code, self.term.down, dict[tuple[Rows, Read], str]()
        for rows in self.layout.rows:
            for variable in rows.stage.variables:
                self.arrays[variable] = name = code.names.fresh("rows")
                code.line(f"{scalar_of(variable.type)} {name}[{math.prod(rows.held(self.tile, self.run))}] = {{}};")
            for read in rows.loads:
                slots = self.ahead * math.prod(rows.patch(self.tile, self.run))
                rings[rows, read] = code.array(read.type, run_stem(self.kernel, read), slots)
        height = 1 if down is None else sizes.minimum(self.tile[down], down.extent - self.starts[down])
        steps = height + self.layout.warm_up
        with code.loop("early", self.ahead, unroll=0) as turn:
            for (rows, read), name in rings.items():
                self._load(rows, read, name, turn, turn)
        with (
            code.loop("batch", sizes.ceil_divide(steps, self.ahead), unroll=1) as batch,
            code.loop("turn", self.ahead, unroll=0) as turn,
        ):
            step = batch * self.ahead + turn
            for rows in self.layout.rows:
                loaded = {read: rings[rows, read] for read in rows.loads}
                if rows.stage.variables:
                    self._advance(rows, step, turn, loaded)
                else:
                    self._write(rows, step, turn, loaded, code.below(step, steps))
                for read in rows.loads if down else ():
                    self._load(rows, read, rings[rows, read], step + self.ahead, turn)

    def _corner(self, rows: Rows, step: Size, lane: Size) -> list[Size]:
        """The first point of the stage that a lane computes at a step."""
        corner: list[Size] = [self.starts[x.axis] + int(x.low) if x.axis else 0 for x in rows.stage.spans]
        corner[rows.across] = self.starts[self.term.across] + (lane - self.layout.first_lane) * self.run + rows.shift
        if rows.down is not None and self.term.down:
            corner[rows.down] = self.starts[self.term.down] + step - self.layout.warm_up + rows.lead
        return corner

    def _point(self, rows: Rows, step: Size, number: Size) -> dict[Axis, Size]:
        """The point with that `number` in the lane's patch."""
        offsets = sizes.unravel(number, rows.patch(self.tile, self.run))
        place = (start + offset for start, offset in zip(self._corner(rows, step, self.lane), offsets, strict=True))
        return dict(zip(rows.stage.gen.axes, place, strict=True))

    def _pieces(self, rows: Rows) -> tuple[int, int]:
        """A patch as so many runs that may each lie in one piece of memory, and their length."""
        patch = rows.patch(self.tile, self.run)
        return math.prod(patch[: rows.across]), math.prod(patch[rows.across :])

    def _load(self, rows: Rows, read: Read, ring: str, step: Size, turn: Size) -> None:
        """Indices are clamped into the array: a whole run at once, if runs are aligned in it."""
        assert isinstance(read.array, Var | Words) and read.array.memory is not None
        (count, length), across = self._pieces(rows), rows.stage.gen.axes[rows.across]
        with self.code.loop("piece", count, unroll=0) as piece:
            element = run_step(length)
            point, offset = self._point(rows, step, piece * length + element), sizes.total(())
            for axis, (index, extent) in enumerate(zip(read.indices, shape_of(read.array.type), strict=True)):
                at = sizes.substitute(size_of(index) or 0, point)
                first = sizes.substitute(at, {element: 0})
                whole = across in index.free and sizes.within(at - first, self.run)
                unit = self.run if whole and all(sizes.divisor_of(n) % self.run == 0 for n in (first, extent)) else 1
                if unit == 1:
                    first = at
                offset += read.array.memory.step(axis, sizes.clamp(first // unit, extent // unit) * unit + at - first)
            access = global_access(self.kernel, read.array, offset, element)
            move_run(self.kernel, access, ring, (turn * count + piece) * length, length, store=False)

    @contextmanager
    def _each_point(
        self, rows: Rows, step: Size, turn: Size, loaded: dict[Read, str]
    ) -> Iterator[tuple[Size, Expressions]]:
        count, views = math.prod(rows.patch(self.tile, self.run)), dict[Term, StageView]()
        for source in self.layout.rows:
            for variable in (x for x in source.stage.variables if x in rows.stage.gen.free):
                origin = self._corner(source, step, self.lane)
                origin[source.across] -= source.left
                if source.down is not None:
                    origin[source.down] -= source.depth - 1
                views[variable] = StageView(
                    self.arrays[variable], source.stage, origin, source.held(self.tile, self.run)
                )
        with self.code.loop("e", count, unroll=0) as number:
            at = Expressions(
                self.kernel, replace(self.scope, stages=views), self._point(rows, step, number), loose=True
            )
            at.known.update(
                {read: [f"{name}[{self.code.text(turn * count + number)}]"] for read, name in loaded.items()}
            )
            yield number, at

    def _advance(self, rows: Rows, step: Size, turn: Size, loaded: dict[Read, str]) -> None:
        """Moves the stage's rows on by one, computes the new one, and fills its sides from the neighbours."""
        code, held, patch = self.code, rows.held(self.tile, self.run), rows.patch(self.tile, self.run)
        names = [self.arrays[variable] for variable in rows.stage.variables]

        def slots(place: Sequence[Size], column: Size, row: Size = rows.depth - 1) -> list[str]:
            moved = [column if n == rows.across else row if n == rows.down else at for n, at in enumerate(place)]
            return [f"{name}[{code.text(_flat(moved, held))}]" for name in names]

        if rows.down is not None and rows.depth > 1:
            older = [length - (n == rows.down) for n, length in enumerate(held)]
            with code.loop("slot", math.prod(older), unroll=0) as slot:
                place = sizes.unravel(slot, older)
                pairs = (slots(place, place[rows.across], place[rows.down] + n) for n in (0, 1))
                code.line(*(f"{new} = {old};" for new, old in zip(*pairs, strict=True)))
        with self._each_point(rows, step, turn, loaded) as (number, at):
            place = sizes.unravel(number, patch)
            at.assign(slots(place, rows.left + place[rows.across]), at.values(rows.stage.gen.body))
        for shuffle, count in (("shuffle_up", rows.left), ("shuffle_down", rows.right)):
            side = [count if n == rows.across else length for n, length in enumerate(patch)]
            if count:
                self.kernel.synchronises = True
                with code.loop("e", math.prod(side), unroll=0) as number:
                    place = sizes.unravel(number, side)
                    distance, up = place[rows.across], shuffle == "shuffle_up"
                    column = rows.left - 1 - distance if up else rows.left + self.run + distance
                    source = rows.left + (self.run - 1 - distance % self.run if up else distance % self.run)
                    for target, value in zip(slots(place, column), slots(place, source), strict=True):
                        code.line(f"{target} = {shuffle}({value}, {code.text(distance // self.run + 1)});")

    def _write(self, rows: Rows, step: Size, turn: Size, loaded: dict[Read, str], conditions: list[str]) -> None:
        code, gen, (count, length) = self.code, rows.stage.gen, self._pieces(rows)
        with code.when([*code.below(self.layout.warm_up - 1, step), *conditions]):
            results = Registers(code, gen.body.type, "results", count * length)
            with self._each_point(rows, step, turn, loaded) as (number, at):
                at.assign(results[number], at.values(gen.body))
            with code.loop("piece", count, unroll=0) as piece:
                (self._write_staged if self.term.staged else self._write_own)(rows, step, results, piece * length)

    def _owns(self, lane: Size) -> list[str]:
        first, used = self.layout.first_lane, self.tile[self.term.across] // self.run
        return [*self.code.below(first - 1, lane), *self.code.below(lane, first + used)]

    def _write_own(self, rows: Rows, step: Size, results: Registers, first: Size) -> None:
        code, length = self.code, self._pieces(rows)[1]
        element, others = run_step(length), [axis for axis in self.axes if axis is not self.term.down]
        point = self._point(rows, step, first + element)
        accesses = self.sink.accesses([point[axis] for axis in self.axes], element)
        last = {axis: sizes.substitute(at, {element: length - 1}) for axis, at in point.items()}
        whole, may_be_cut = exists(self.kernel, others, last), sizes.divisor_of(self.term.across.extent) % self.run
        with code.when(self._owns(self.lane)):
            with code.when(whole):
                for access, name in zip(accesses, results.names, strict=True):
                    move_run(self.kernel, access, name, first, length, store=True)
            if whole and may_be_cut:
                with code.otherwise(), code.loop("e", length, unroll=0) as number:
                    self._write_point(self._point(rows, step, first + number), results[first + number])

    def _write_point(self, point: dict[Axis, Size], values: Sequence[str]) -> None:
        with self.code.when(exists(self.kernel, [axis for axis in self.axes if axis is not self.term.down], point)):
            self.sink.write(Expressions(self.kernel, self.scope, {}), [point[axis] for axis in self.axes], values)

    def _write_staged(self, rows: Rows, step: Size, results: Registers, first: Size) -> None:
        """Neighbouring lanes write neighbouring elements."""
        code, kernel, length = self.code, self.kernel, self._pieces(rows)[1]
        size, types = staging_bytes(self.term, self.scope.frame), [*map(scalar_of, leaf_types(self.term.type))]
        base, rooms = kernel.allocate(self.term, kernel.threads // WARP * size) + kernel.thread // WARP * size, []
        kernel.synchronise("warp")
        for scalar, name in zip(types, results.names, strict=True):
            rooms.append(f"(({scalar}*)(smem + {code.text(base)}))")
            pointer = partial(self._own_room, rooms[-1], scalar.bytes, length)
            access = Access(scalar, math.gcd(length, CHUNK // scalar.bytes), pointer)
            move_run(kernel, access, name, first, length, store=True)
            base += WARP * length * scalar.bytes
        kernel.synchronise("warp")
        patch, total = rows.patch(self.tile, self.run), self.tile[self.term.across] // self.run * length
        with code.loop("e", -(-total // WARP), unroll=0) as turn:
            number = turn * WARP + self.lane
            outer = sizes.unravel(first // length, patch[: rows.across])
            offsets = [*outer, *sizes.unravel(number, [WARP * self.run, *patch[rows.across + 1 :]])]
            corner = self._corner(rows, step, self.layout.first_lane)
            point = {axis: start + at for axis, start, at in zip(self.axes, corner, offsets, strict=True)}
            with code.when(code.below(number, total)):
                source = code.text(number + self.layout.first_lane * length)
                for width in (scalar.bytes for scalar in types):
                    code.tally.touch("shared", number * width, width)
                self._write_point(point, [f"{room}[{source}]" for room in rooms])

    def _own_room(self, room: str, width: int, length: int, step: Size, count: int) -> str:
        self.code.tally.touch("shared", (self.lane * length + step) * width, count * width)
        return f"&{room}[{self.code.text(self.lane * length + step)}]"
