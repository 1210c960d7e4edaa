"""Translates what a warp or a warpgroup computes from the products that it holds: tiles, rows and operands."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from rise.backend.check.demands import contraction_of
from rise.backend.emit import scalars
from rise.backend.emit.expressions import Expressions
from rise.backend.emit.holders import Holder, each_of_run, each_row
from rise.backend.emit.kernel import Kernel, Scope
from rise.ir.analysis.accesses import reads_in
from rise.ir.analysis.conditions import extreme_in, margin
from rise.ir.build import replace
from rise.ir.calls import WORD
from rise.ir.indexed import WARP, Red
from rise.ir.lowered import AsFragment, Spread
from rise.ir.sizes import Size
from rise.ir.terms import Term, const
from rise.ir.traverse import postorder
from rise.ir.types import BOOL, scalar_of


def know_registers(at: Expressions, formula: Term, holder: Holder, slot: Size, scope: Scope) -> None:
    """A tile has a register for each slot, and the value of a row has one for each row."""
    for read in reads_in(formula, "registers"):
        place = slot if holder.axes[-1] in read.free else holder.row(slot)
        at.know(read, [f"{scope.fragments[read.array]}[{at.code.text(place)}]"])


@contextmanager
def each_slot(kernel: Kernel, holder: Holder, formula: Term, scope: Scope) -> Iterator[tuple[Size, Expressions]]:
    run = holder.run[1]
    with (
        kernel.code.loop("run", holder.slots // run, unroll=0) as index,
        each_of_run(kernel, holder, index * run, formula) as (slot, at),
    ):
        know_registers(at, formula, holder, slot, scope)
        yield slot, at


def spread_in_unit(kernel: Kernel, term: Spread, holder: Holder, scope: Scope) -> str:
    """Gives the registers that hold it."""
    code, scalar = kernel.code, scalar_of(term.type)
    if holder.axes[-1] in term.axes:
        registers = code.array(scalar, "values", holder.slots)
        _fill_tile(kernel, term.body, holder, scope, registers)
        return registers
    registers = code.array(scalar, "rows", holder.row_span)
    first = term.body.init if isinstance(term.body, Red) else term.body
    with each_row(kernel, holder) as (slot, at):
        know_registers(at, first, holder, slot, scope)
        code.line(f"{registers}[{code.text(holder.row(slot))}] = {at.value(first)};")
    if isinstance(term.body, Red):
        _reduce_rows(kernel, term.body, holder, scope, registers)
    return registers


def _fill_tile(kernel: Kernel, formula: Term, holder: Holder, scope: Scope, registers: str) -> None:
    """Only a tile on the edge of what is live tests the conditions at each point."""
    code, live = kernel.code, scope.frame.live

    def fill(value: Term) -> None:
        with each_slot(kernel, holder, value, scope) as (slot, at):
            code.line(f"{registers}[{code.text(slot)}] = {at.value(value)};")

    settled: dict[Term, Term] = {
        part: const(holds, BOOL)
        for part in postorder(formula)
        for holds in (True, False)
        if margin(part, holds) in live
    }
    inside = [test for gap in live for test in code.below(-1, extreme_in(gap, scope.box(), False))]
    if not settled or not inside:
        fill(formula)
        return
    with code.block(f"if ({' && '.join(inside)})"):
        fill(replace(formula, settled))
    with code.otherwise():
        fill(formula)


def _reduce_rows(kernel: Kernel, reduction: Red, holder: Holder, scope: Scope, totals: str) -> None:
    """Each thread totals its own slots, and then all the lanes of a row learn the whole."""
    code, (axis,), lanes = kernel.code, reduction.axes, holder.lanes_in_row
    with (
        each_slot(kernel, holder, reduction.body, scope) as (slot, at),
        code.when(code.below(holder.point(slot)[axis], axis.extent)),
    ):
        at.accumulate(reduction.op, [f"{totals}[{code.text(holder.row(slot))}]"], reduction.body)
    with each_row(kernel, holder) as (slot, at):
        total = f"{totals}[{code.text(holder.row(slot))}]"
        at.gather_lanes(reduction, [total], lanes)
        code.line(f"{total} = shuffle_from({total}, {code.text(scope.thread % WARP // lanes * lanes)});")


def operand_from_held(kernel: Kernel, operand: AsFragment, holder: Holder, scope: Scope) -> str:
    """Each thread computes the operand from its own slots, and packs it into words. Gives those."""
    code, depth, scalar = kernel.code, operand.axes[-1], scalar_of(operand.type)
    halves, words = code.array(scalar, "a_slots", holder.slots), code.array(WORD, "a_fragment", holder.slots // 2)
    with each_slot(kernel, holder, operand.body, scope) as (slot, at):
        value = at.value(operand.body)
        # Past the end of the depth, the other operand's zeros must not meet an infinity.
        if exists := code.below(holder.point(slot)[depth], depth.extent):
            value = f"{' && '.join(exists)} ? {value} : {scalars.literal(const(0, scalar))}"
        code.line(f"{halves}[{code.text(slot)}] = {value};")
    with code.loop("word", holder.slots // 2, unroll=0) as word:
        code.line(f"{words}[{word}] = pack({halves}[{code.text(2 * word)}], {halves}[{code.text(2 * word + 1)}]);")
    if contraction_of(holder.product).group:
        kernel.pin(words, holder.slots // 2)
    return words
