"""Translates `as_matrix`: writes a fragment to global memory."""

from __future__ import annotations

import math
from collections.abc import Mapping

from rise.backend.check.patterns import frames
from rise.backend.check.primitives import STAGING_PITCH, STAGING_ROWS, written_box
from rise.backend.emit.copies import coordinates, tally_box
from rise.backend.emit.fragments import Fragment, compute_fragment
from rise.backend.emit.holders import Holder, each_of_run
from rise.backend.emit.kernel import Scope, SharedTile
from rise.backend.emit.mma import Tiling
from rise.backend.emit.runs import Prepare, exists, write_run
from rise.backend.emit.sinks import GlobalSink, run_step
from rise.backend.layout.shared_memory import own_shared_bytes
from rise.backend.layout.shared_tiles import TileLayout
from rise.hardware.declarations import BoxCopy, MatrixCopy
from rise.ir import sizes
from rise.ir.lowered import AsMatrix, Mma
from rise.ir.sizes import Axis, Size
from rise.ir.types import scalar_of

BUFFER_BYTES = STAGING_ROWS * STAGING_PITCH


def as_matrix(term: AsMatrix, scope: Scope, sink: GlobalSink) -> None:
    kernel, (frame,) = sink.kernel, frames(term, scope.frame)
    assert frame is not None
    inner = scope.moved(frame, {})
    fragment = compute_fragment(kernel, term.fragment, inner)
    holder = fragment.holder
    if term.staged:
        base = kernel.allocate(term, own_shared_bytes(term, scope.frame))
        _StagedWrite(term, fragment, holder, sink, base).emit()
        return
    along, run = holder.run
    with kernel.code.loop("run", holder.slots // run, unroll=0) as index:
        point, from_slots = holder.point(index * run), _from_slots(fragment, index * run)
        write_run(sink, holder.scope, holder.leaf.axes, along, point, run, fragment.formula, from_slots)


def _from_slots(fragment: Fragment, first: Size) -> Prepare:
    return lambda at, step: fragment.know(at, first + step)


def _slots(panel: SharedTile) -> int:
    return math.prod(panel.layout.shape) // 32


class _StagedWrite:
    """Each warp passes its strips of rows through shared memory, one panel at a time, needing no other warp."""

    def __init__(self, term: AsMatrix, fragment: Fragment, holder: Holder, sink: GlobalSink, base: int) -> None:
        assert isinstance(holder.leaf, Mma)
        self.term, self.fragment, self.holder, self.sink = term, fragment, holder, sink
        self.kernel, self.code = sink.kernel, sink.code
        self.axes, (self.rows, self.columns, _) = holder.leaf.axes, holder.leaf.roles
        self.tiling, self.lane = Tiling.of(holder.leaf, holder.scope.frame), holder.scope.thread % 32
        self.scalar, self.buffers = scalar_of(term.type), term.buffers or 1
        self.base = base + self.kernel.thread // 32 * self.buffers * BUFFER_BYTES

    def emit(self) -> None:
        code, results, length = self.code, self._results(), self.holder.scope.frame.size(self.columns)
        # Panels are as wide as a buffer, and what is left of a row goes in powers of two.
        widest = STAGING_PITCH // self.scalar.bytes
        groups = [(widest, length // widest)] + [(1 << n, 1) for n in range(8)[::-1] if length % widest >> n & 1]
        each = sum(count for _, count in groups)
        with code.loop("strip", self.tiling.down, unroll=0) as strip:
            column, number = strip * length, strip * each
            for width, count in (group for group in groups if group[1]):
                with code.loop("panel", count, unroll=0) as panel:
                    first = (column + panel * width) * STAGING_ROWS // 32
                    self._panel(results, first, width, number + panel, self.tiling.down * each)
                column, number = column + count * width, number + count
        if isinstance(self.term.via, BoxCopy):
            self.kernel.cleanup.line(f"if (elect_one()) {self.term.via.group.wait.format(pending=0)}")

    def _panel(self, results: str, first: Size, width: int, number: Size, panels: int) -> None:
        """Writes the panel that starts at slot `first`, which is one `number` of the warp's `panels`."""
        code, via, scope = self.code, self.term.via, self.holder.scope
        corner = scope.point((self.rows, self.columns), self.tiling.position(scope.thread // 32 * 32, first))
        shape = tuple({self.rows: STAGING_ROWS, self.columns: width}.get(axis, 1) for axis in self.axes)
        layout = TileLayout(self.scalar, shape, width * self.scalar.bytes)
        base = self.base + number % self.buffers * BUFFER_BYTES
        tile = SharedTile(layout, base, self.axes, tuple(corner[axis] for axis in self.axes))
        if isinstance(via, BoxCopy):
            drained, other = (via.group.wait.format(pending=n) for n in (0, self.buffers - 1))
            if panels % self.buffers and sizes.bounds(number)[0] == 0:
                # The last tile did not end in the last buffer.
                code.line(f"if ({code.text(number)} == 0 && elect_one()) {drained}")
            code.line(f"if (elect_one()) {other}")
        self.kernel.synchronise("warp")
        self._gather(tile, results, first)
        if isinstance(via, BoxCopy):
            self._send(via, tile, corner)
        else:
            self._copy_out(tile, corner)

    def _results(self) -> str:
        """An array of all the results, computed first so that their loads overlap.

        Those past an axis's end are never written, so they are computed from the last elements that exist.
        """
        code, fragment, run = self.code, self.fragment, self.holder.run[1]
        if fragment.formula is fragment.element:
            return fragment.registers
        results = code.array(self.scalar, "results", self.holder.slots)
        with (
            code.loop("run", self.holder.slots // run, unroll=0) as index,
            each_of_run(self.kernel, self.holder, index * run, fragment.formula) as (slot, at),
        ):
            fragment.know(at, slot)
            code.line(f"{results}[{code.text(slot)}] = {at.value(fragment.formula)};")
        return results

    def _gather(self, tile: SharedTile, results: str, first: Size) -> None:
        code, scope, gatherer, run = self.code, self.holder.scope, self.term.gatherer, self.holder.run[1]
        if not isinstance(gatherer, MatrixCopy):
            with code.loop("run", _slots(tile) // run, unroll=0) as index:
                slot = first + index * run
                pointer = tile.pointer(code, tile.place(self.holder.point(slot)), run)
                code.line(f"store_run<{run}>({pointer}, &{results}[{code.text(slot)}]);")
            return
        with code.loop("quad", _slots(tile) // (4 * run), unroll=0) as quad:
            slot, own = first + quad * 4 * run, code.names.fresh("r")
            code.line(f"const {self.scalar}* {own} = &{results}[{code.text(slot)}];")
            row, column = self.tiling.position(scope.thread // 32 * 32, slot + self.lane // 8 * run)
            place = tile.place(scope.point((self.rows, self.columns), (row + self.lane % 8, column)))
            registers = ", ".join(f"pack({own}[{2 * n}], {own}[{2 * n + 1}])" for n in range(4))
            code.line(gatherer.cuda.format(shared=tile.address(code, place), registers=registers))

    def _send(self, via: BoxCopy, tile: SharedTile, corner: Mapping[Axis, Size]) -> None:
        box = written_box(self.sink.variables[0], self.axes)
        assert box is not None
        tensor_map, order = self.kernel.tensor_map(box, self.axes, tile.layout)
        at = coordinates(self.kernel, self.axes, order, corner)
        self.code.line("async_proxy_fence();")
        self.kernel.synchronise("warp")
        with self.code.block("if (elect_one())"):
            shared = f"smem_address + {self.code.text(tile.base)}"
            tally_box(self.code, "warp", tile.layout)
            self.code.line(via.store.format(map=tensor_map, shared=shared, coordinates=at), via.group.commit)

    def _copy_out(self, tile: SharedTile, corner: Mapping[Axis, Size]) -> None:
        """Neighbouring lanes write neighbouring runs of a row, as long as the array's alignment allows."""
        kernel, code, width = self.kernel, self.code, tile.layout.shape[-1]
        longest = math.gcd(_slots(tile), sizes.divisor_of(self.columns.extent))
        any_row = [corner[axis] + run_step(longest) if axis is self.columns else axis for axis in self.axes]
        run = self.sink.accesses(any_row, run_step(longest))[0].width
        kernel.synchronise("warp")
        with code.loop("turn", _slots(tile) // run, unroll=0) as turn:
            row, column = code.unravel(turn * 32 + self.lane, (STAGING_ROWS, width // run))
            point = {**corner, self.rows: corner[self.rows] + row, self.columns: corner[self.columns] + column * run}
            with code.when(exists(kernel, self.axes, point)):
                (access,) = self.sink.accesses([point[axis] for axis in self.axes], run_step(1))
                source = tile.pointer(code, tile.place(point), run)
                code.line(f"store_vector<{run}>({access.pointer(0, run)}, load_vector<{run}>({source}));")
