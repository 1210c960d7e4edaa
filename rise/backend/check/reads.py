"""Refuses a read that asks a shared tile, or a thread's registers, for an element that they do not hold."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from rise.backend.check.demands import axes_of, require
from rise.backend.check.frame import Frame
from rise.backend.check.patterns import MATRIX_UNITS, frames
from rise.ir import sizes
from rise.ir.analysis.accesses import reads_in
from rise.ir.analysis.nests import reductions_once
from rise.ir.build import at_axes, size_of
from rise.ir.indexed import Gen, Loop, Read, Red, Store
from rise.ir.lowered import AsFragment, FoldTiles, MapFragment, ReduceFragment, Spread
from rise.ir.sizes import Axis
from rise.ir.terms import Term
from rise.ir.traverse import postorder


class _Held(NamedTuple):
    """The axes that an array on the chip was stored over, and the tile of them that was stored."""

    axes: tuple[Axis, ...]
    frame: Frame


def check_reads(term: Term, frame: Frame, outer: Mapping[Term, _Held] | None = None) -> None:
    held = dict(outer or {})
    match term:
        case Store(binds) if frame.level != "grid":
            own = frames(term, frame)[-1] or frame
            held |= {variable: _Held(axes_of(bind.value), own) for bind in binds for variable in bind.variables}
        case FoldTiles(state=state, rows=rows, carried=carried):
            held |= {state: _Held(axes_of(term), frame)} | dict.fromkeys(carried, _Held(rows, frame))
        case ReduceFragment(axes, reduced, variable):
            held[variable] = _Held((*axes, reduced), frame)
    for child, inner in zip(term.children, frames(term, frame), strict=True):
        if inner:
            check_reads(child, inner, held)
        elif frame.level != "grid":
            _check_formula(term, child, frame, held)


def _check_formula(term: Term, formula: Term, frame: Frame, held: Mapping[Term, _Held]) -> None:
    for read in (*reads_in(formula, "shared"), *reads_in(formula, "registers")):
        require(read.array in held, term, "reads an array that is not stored around it")
    for read in reads_in(formula, "shared"):
        if isinstance(term, AsFragment):
            require(term.axes == held[read.array].axes, term, "takes a tile over the axes that it was stored over")
        require(_is_inside(read, held[read.array]), term, "reads a shared tile outside the part that its block stores")
    loops = [loop for loop in postorder(formula) if isinstance(loop, Red | Loop)]
    shared_out = reductions_once(formula, term.along) if isinstance(term, Spread) else []
    for read in reads_in(formula, "registers"):
        own = held[read.array].axes
        require(read.indices == at_axes(own), term, "a thread can read only its own elements of an array in registers")
        if frame.level in MATRIX_UNITS and own != frame.rows:
            along = formula.axes if isinstance(formula, Red | MapFragment) else axes_of(term)
            is_held = held[read.array].frame.level == frame.level and not isinstance(formula, MapFragment)
            require(is_held and own[-1] is along[-1], term, "reads a held tile, along the axis that it has last")
        for loop in (loop for loop in loops if read.array in loop.free and not set(own).isdisjoint(loop.bound)):
            together = (
                isinstance(term, ReduceFragment)
                or frame.held
                or (loop in shared_out and loop.bound == own[-len(loop.bound) :])
            )
            require(together, term, "one thread cannot loop over an array that lies in the registers of many")
    for loop in loops:
        is_step = loop is formula and (frame.held or (isinstance(term, Gen) and term.fragment))
        whole = all(frame.is_whole(axis) for axis in loop.bound if isinstance(axis, Axis))
        require(whole or is_step, term, "only the step of a fold over tiles can loop over part of an axis")


def _is_inside(read: Read, tile: _Held) -> bool:
    cut = {axis: size for axis, size in tile.frame.tile if not tile.frame.is_whole(axis)}
    starts = {
        axis: size * Axis(f"{axis.name}#tile", sizes.ceil_divide(axis.extent, size)) for axis, size in cut.items()
    }
    point = {axis: start + Axis(f"{axis.name}#offset", cut[axis]) for axis, start in starts.items()}
    for index, axis in zip(map(size_of, read.indices), tile.axes, strict=True):
        if axis in cut and (
            index is None or not sizes.within(sizes.substitute(index, point) - starts[axis], cut[axis])
        ):
            return False
    return True
