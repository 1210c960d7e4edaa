"""Stages that are read at another scale, as the levels of an image pyramid are."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from rise.ir import sizes
from rise.ir.analysis.accesses import reads_in
from rise.ir.analysis.nests import loops_once
from rise.ir.build import at_axes, inline_reads, instantiate, size_of, stored_as, substitute
from rise.ir.indexed import Bind, Gen, Read, Red, Store
from rise.ir.sizes import Axis, Binary, Size
from rise.ir.terms import Name, Term, Var
from rise.ir.types import shape_of

MOST_UPSAMPLING = 4


class _Lattice(NamedTuple):
    """The indices `start + step * n`."""

    start: int = 0
    step: int = 1


def decimate(store: Store) -> Store:
    """Leaves out the elements of each stage that all its readers step over."""
    reads: dict[Term, list[Read]] = defaultdict(list)
    whole, binds = set(store.body.free), []
    moved, cut_down = dict[Term, Gen](), set[Var]()
    for bind in reversed(store.binds):
        stage, own = bind.value, [read for variable in bind.variables for read in reads[variable]]
        if isinstance(stage, Gen) and own and whole.isdisjoint(bind.variables):
            lattices = [_lattice([read.indices[n] for read in own], axis) for n, axis in enumerate(stage.axes)]
            if any(lattice.step > 1 for lattice in lattices) and _is_independent(stage):
                steps = zip(stage.axes, lattices, strict=True)
                place, before = at_axes((axis - start) // step for axis, (start, step) in steps), bind.variables
                bind = stored_as(bind, _on_lattices(stage, lattices))
                pairs = zip(before, bind.variables, strict=True)
                moved |= {old: Gen(stage.axes, Read(new, place)) for old, new in pairs}
                cut_down.update(bind.variables)
        if isinstance(stage, Gen):
            for read in reads_in(bind.value, "global"):
                reads[read.array].append(read)
        else:
            whole |= bind.free
        binds.append(bind)
    binds = [x if moved.keys().isdisjoint(x.free) else x.replace(value=inline_reads(x.value, moved)) for x in binds]
    return _without_copies(store.replace(binds=tuple(reversed(binds))), cut_down)


def _without_copies(store: Store, sources: set[Var]) -> Store:
    """A result that is now just a copy of one of the `sources` is that array itself."""
    binds, same = [], dict[Name, Term]()
    for bind in store.binds:
        match bind:
            case Bind((copy,), Gen(axes, Read(Var() as source, indices))) if (
                source in sources and source.type is copy.type and indices == at_axes(axes)
            ):
                same[copy] = source
                sources = sources - {source}
            case _:
                binds.append(bind.replace(value=substitute(bind.value, same)))
    return Store(tuple(binds), substitute(store.body, same)) if same else store


def upsampling(reads: Sequence[Read]) -> list[int]:
    """For each axis of the array, the number that all the reads divide their index by, or 1."""
    found = []
    for column in zip(*(read.indices for read in reads), strict=True):
        divisor, *others = {quotient[1] if (quotient := _quotient_in(index)) else 1 for index in column}
        found.append(1 if others else divisor)
    return found


def finer_index(index: Term, factor: int) -> Size:
    """The index that gives this one when it is divided by its `upsampling` factor."""
    quotient = _quotient_in(index)
    assert quotient is not None and quotient[1] == factor
    return quotient[0] + ((size_of(index) or 0) - quotient[0] // factor) * factor


def _quotient_in(index: Term) -> tuple[Size, int] | None:
    """`(e, c)`, if the index is `e // c` and a constant."""
    match [each for each in sizes.monomials(size_of(index) or 0) if each[0]]:
        case [((Binary("//", dividend, int(divisor)),), 1)] if divisor <= MOST_UPSAMPLING:
            return dividend, divisor
    return None


def _is_independent(stage: Gen) -> bool:
    """Whether each element can be computed without its neighbours."""
    return not shape_of(stage.body.type) and all(type(loop) is Red for loop in loops_once(stage.body))


def _lattice(indices: Sequence[Term], axis: Axis) -> _Lattice:
    known = [size for index in indices if (size := size_of(index)) is not None]
    if len(known) < len(indices) or not isinstance(axis.extent, int) or all(isinstance(x, int) for x in known):
        return _Lattice()
    first = dict(sizes.monomials(known[0])).get((), 0)
    step = math.gcd(*(coefficient for size in known for _, coefficient in sizes.monomials(size - first)))
    return _Lattice(first % step, step) if step < axis.extent else _Lattice()


def _on_lattices(stage: Gen, lattices: Sequence[_Lattice]) -> Gen:
    axes = tuple(
        Axis(axis.name, sizes.ceil_divide(axis.extent - start, step))
        for axis, (start, step) in zip(stage.axes, lattices, strict=True)
    )
    points = at_axes(start + step * axis for axis, (start, step) in zip(axes, lattices, strict=True))
    return stage.replace(axes=axes, body=instantiate(stage.body, stage.axes, points))
