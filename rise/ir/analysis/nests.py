"""How the loops of an element's formula lie within each other."""

from __future__ import annotations

from collections.abc import Collection
from functools import lru_cache

from rise.ir.analysis.accesses import space_of
from rise.ir.build import size_of
from rise.ir.indexed import Loop, Prefix, Read, Red
from rise.ir.sizes import Axis
from rise.ir.terms import Lambda, Term
from rise.ir.traverse import needs, postorder
from rise.ir.types import shape_of

# A loop of no more steps than this counts as part of an element's arithmetic.
SHORT_LOOP = 32


@lru_cache(maxsize=1024)
def loops_once(formula: Term) -> tuple[Red | Loop, ...]:
    """The loops that run once for the whole formula, each after those that it uses."""
    return tuple(term for term in postorder(formula, children=needs) if isinstance(term, Red | Loop))


def reductions_once(formula: Term, along: Collection[Axis] = ()) -> list[Red]:
    """The reductions among them, but for those that vary `along` some axes."""
    return [loop for loop in loops_once(formula) if type(loop) is Red and loop.free.isdisjoint(along)]


def scan_in(formula: Term) -> Prefix | None:
    return next((loop for loop in loops_once(formula) if isinstance(loop, Prefix)), None)


def scanned_axis(scan: Prefix) -> Axis | None:
    """The axis of the tile around it that goes through all its prefixes, in either direction, if there is one."""
    axis = size_of(scan.last)
    if axis is not None and runs_backwards(scan):
        axis = scan.axes[0].extent - 1 - axis
    whole = isinstance(axis, Axis) and axis.extent == scan.axes[0].extent
    return axis if isinstance(axis, Axis) and whole and axis not in scan.body.free.difference(scan.axes) else None


def runs_backwards(scan: Prefix) -> bool:
    """Whether the first point of the tile around it takes the longest prefix."""
    last = size_of(scan.last)
    return last is not None and isinstance(scan.axes[0].extent - 1 - last, Axis)


def steady_parts(formula: Term, axes: Collection[Axis]) -> list[Term]:
    """The largest parts of a formula that are computed or read, and are the same at each point of `axes`."""
    parts = postorder(formula, children=lambda term: () if term.free.isdisjoint(axes) else needs(term))
    steady = (part for part in parts if part.free.isdisjoint(axes) and part.children)
    return [part for part in steady if not isinstance(part, Lambda) and not shape_of(part.type)]


def varying_parts(formula: Term, axes: Collection[Axis]) -> list[Term]:
    """The parts that are computed once at each point of `axes`, each after those that it uses."""
    parts = postorder(formula, children=lambda term: () if term.free.isdisjoint(axes) else needs(term))
    return [part for part in parts if not part.free.isdisjoint(axes)]


def global_reads(axes: Collection[Axis], formula: Term) -> list[Read]:
    """The reads of global memory among those."""
    return [
        part for part in varying_parts(formula, axes) if isinstance(part, Read) and space_of(part.array) == "global"
    ]
