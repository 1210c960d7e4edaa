"""Translates `as_matrix`: writes a fragment to global memory."""

from __future__ import annotations

import math
from collections.abc import Mapping

from rise.backend.check import STAGING_BUFFERS, STAGING_PITCH, STAGING_ROWS, own_shared_bytes, written_box
from rise.backend.copies import coordinates
from rise.backend.expressions import Expressions
from rise.backend.fragments import Fragment, Holder, compute_fragment, holder_of
from rise.backend.kernel import Kernel, Scope, SharedTile
from rise.backend.mma import Tiling
from rise.backend.shared_tiles import TileLayout
from rise.backend.sinks import GlobalSink, Prepare, compute_run, exists, is_whole_runs, write_run
from rise.hardware.declarations import BoxCopy, MatrixCopy
from rise.ir import sizes
from rise.ir.lowered import AsMatrix, Mma
from rise.ir.sizes import Axis, Size
from rise.ir.types import scalar_of

BUFFER_BYTES = STAGING_ROWS * STAGING_PITCH


def as_matrix(term: AsMatrix, scope: Scope, inner: Scope, sink: GlobalSink) -> None:
    kernel = sink.kernel
    fragment = compute_fragment(kernel, term.fragment, inner)
    with holder_of(kernel, fragment.source, inner) as holder:
        if term.staged:
            base = kernel.allocate(term, own_shared_bytes(term, scope.frame))
            _StagedWrite(term, fragment, holder, sink, base).emit()
            return
        along, run = holder.run
        with kernel.code.loop("run", holder.slots // run, unroll=0) as index:
            point, from_slots = holder.point(kernel, index * run), _from_slots(kernel, fragment, index * run)
            write_run(sink, holder.scope, holder.leaf.axes, along, point, run, fragment.formula, from_slots)


def _from_slots(kernel: Kernel, fragment: Fragment, first: Size) -> Prepare:
    def prepare(at: Expressions, step: Size) -> None:
        at.known[fragment.element] = [f"{fragment.registers}[{kernel.code.text(first + step)}]"]

    return prepare


class _StagedWrite:
    """Each warp passes its strips of rows through shared memory, one panel at a time, needing no other warp."""

    def __init__(self, term: AsMatrix, fragment: Fragment, holder: Holder, sink: GlobalSink, base: int) -> None:
        assert isinstance(holder.leaf, Mma)
        self.term, self.fragment, self.holder, self.sink = term, fragment, holder, sink
        self.kernel, self.code = sink.kernel, sink.code
        self.axes, (self.rows, self.columns, _) = holder.leaf.axes, holder.leaf.roles
        self.tiling, self.lane = Tiling.of(holder.leaf, holder.scope.frame), holder.scope.thread % 32
        scalar = scalar_of(term.type)
        self.width = math.gcd(holder.scope.frame.size(self.columns), STAGING_PITCH // scalar.bytes)
        shape = [{self.rows: STAGING_ROWS, self.columns: self.width}.get(axis, 1) for axis in self.axes]
        self.layout = TileLayout(scalar, tuple(shape), self.width * scalar.bytes)
        self.slots = STAGING_ROWS * self.width // 32
        self.base = base + self.kernel.thread // 32 * STAGING_BUFFERS * BUFFER_BYTES

    def emit(self) -> None:
        kernel, code, via = self.kernel, self.code, self.term.via
        panels, leader = self.holder.slots // self.slots, f"{code.text(self.lane)} == 0"
        with code.loop("panel", panels, unroll=0) as panel:
            first, scope = panel * self.slots, self.holder.scope
            corner = scope.point((self.rows, self.columns), self.tiling.position(scope.thread // 32 * 32, first))
            base = self.base + panel % STAGING_BUFFERS * BUFFER_BYTES
            tile = SharedTile(self.layout, base, self.axes, tuple(corner[axis] for axis in self.axes))
            if isinstance(via, BoxCopy):
                # The last tile may have ended in the buffer that this one starts with.
                drained, other = (via.group.wait.format(pending=n) for n in (0, STAGING_BUFFERS - 1))
                if panels % STAGING_BUFFERS:
                    code.line(f"if ({leader} && {code.text(panel)} == 0) {drained}")
                code.line(f"if ({leader}) {other}")
            kernel.synchronise("warp")
            self._gather(tile, first)
            if isinstance(via, BoxCopy):
                code.line("async_proxy_fence();")
            kernel.synchronise("warp")
            if isinstance(via, BoxCopy):
                with code.when([leader]):
                    self._send(via, tile, corner)
            else:
                self._copy_out(tile, corner)
        if isinstance(via, BoxCopy):
            kernel.cleanup.line(f"if ({leader}) {via.group.wait.format(pending=0)}")

    def _results(self, first: Size, run: int) -> str:
        """An array of the results in `run` slots. Past an axis's end they are never written, so any will do."""
        kernel, scope, fragment = self.kernel, self.holder.scope, self.fragment
        point, prepare = self.holder.point(kernel, first), _from_slots(kernel, fragment, first)
        if not is_whole_runs(self.columns, point, run) or not sizes.at_most(run, self.columns.extent):
            results = self.code.names.fresh("results")
            self.code.line(f"{self.layout.scalar} {results}[{run}];")
            with self.code.loop("e", run, unroll=0) as step:
                at = Expressions(kernel, scope, {**point, self.columns: point[self.columns] + step}, loose=True)
                prepare(at, step)
                self.code.line(f"{results}[{step}] = {at.value(fragment.formula)};")
            return results
        existing = {axis: sizes.minimum(point[axis], axis.extent - 1) for axis in self.axes}
        existing[self.columns] = sizes.minimum(point[self.columns] // run, self.columns.extent // run - 1) * run
        return compute_run(kernel, scope, self.columns, existing, run, fragment.formula, prepare)[0]

    def _gather(self, tile: SharedTile, first: Size) -> None:
        kernel, code, gather, run = self.kernel, self.code, self.term.gatherer, self.holder.run[1]
        if not isinstance(gather, MatrixCopy):
            with code.loop("run", self.slots // run, unroll=0) as index:
                slot = first + index * run
                results, place = self._results(slot, run), tile.place(self.holder.point(kernel, slot))
                code.line(f"store_run<{run}>({tile.pointer(code, place)}, {results});")
            return
        with code.loop("quad", self.slots // (4 * run), unroll=0) as quad:
            slot, pairs = first + quad * 4 * run, code.names.fresh("pairs")
            code.line(f"u32 {pairs}[4];")
            with code.loop("matrix", 4, unroll=0) as matrix:
                results = self._results(slot + matrix * run, run)
                code.line(f"{pairs}[{matrix}] = pack({results}[0], {results}[1]);")
            scope = self.holder.scope
            row, column = self.tiling.position(scope.thread // 32 * 32, slot + self.lane // 8 * run)
            place = tile.place(scope.point((self.rows, self.columns), (row + self.lane % 8, column)))
            registers = ", ".join(f"{pairs}[{n}]" for n in range(4))
            code.line(gather.cuda.format(shared=tile.address(code, place), registers=registers))

    def _send(self, via: BoxCopy, tile: SharedTile, corner: Mapping[Axis, Size]) -> None:
        box = written_box(self.sink.variables[0], self.axes)
        assert box is not None
        tensor_map, order = self.kernel.tensor_map(box, self.axes, self.layout)
        at = coordinates(self.kernel, self.axes, order, corner)
        self.code.line(via.store.format(map=tensor_map, shared=f"smem_address + {self.code.text(tile.base)}", coordinates=at))
        self.code.line(via.group.commit)

    def _copy_out(self, tile: SharedTile, corner: Mapping[Axis, Size]) -> None:
        """Neighbouring lanes write neighbouring elements of a row."""
        kernel, code = self.kernel, self.code
        with code.loop("turn", self.slots, unroll=0) as turn:
            row, column = code.unravel(turn * 32 + self.lane, (STAGING_ROWS, self.width))
            point = {**corner, self.rows: corner[self.rows] + row, self.columns: corner[self.columns] + column}
            with code.when(exists(kernel, self.axes, point)):
                value = "*" + tile.pointer(code, tile.place(point))
                self.sink.write(Expressions(kernel, self.holder.scope, {}), [point[axis] for axis in self.axes], [value])
