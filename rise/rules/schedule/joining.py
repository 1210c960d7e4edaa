"""The rule that makes one axis of several, so that tiles and wide accesses run on across the ends of rows."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from rise.ir import sizes
from rise.ir.analysis.accesses import address, reads_in
from rise.ir.analysis.nests import loops_once
from rise.ir.build import at_axes, instantiate, replace, unused_name
from rise.ir.indexed import Gen, Read, Red
from rise.ir.lowered import Reshape
from rise.ir.sizes import Axis, trips
from rise.ir.terms import Term
from rise.ir.types import leaf_types, scalar_of
from rise.rules.analysis import contraction_in, longest, names_in, operands
from rise.rules.rule import like, scheduling_rule

WIDEST_ACCESS = 16
# A reduced axis that is shorter than this does not fill a step of a fold.
SHALLOW = 16


@scheduling_rule(like(Gen, level="program"))
def join_axes(gen: Gen) -> Iterator[Term]:
    """gen(I i j J, e) = reshape(gen(I f J, e[i = f // n, j = f % n])), and likewise for reduced axes"""
    taken, body = names_in(gen), gen.body
    groups = [[axis] for axis in gen.axes]
    if not trips(gen.axes):
        return
    if found := contraction_in(gen):
        axes, reduction = found
        parts = operands(axes, reduction)
        groups = []
        # Axes that the same operands lack play the same role. A tile takes those that none lacks one at a time anyway.
        for lacking, alike in itertools.groupby(gen.axes, lambda axis: [axis not in part.free for part in parts]):
            group = list(alike)
            groups += [group] if any(lacking) else [[axis] for axis in group]
        body = replace(body, {reduction: _with_joined_depth(reduction, taken)})
    elif _has_ragged_rows(gen):
        groups = [list(gen.axes)]
    joined = []
    for group in groups:
        axis, body = _joined(group, body, taken)
        joined.append(axis)
    if len(joined) < len(gen.axes):
        yield Reshape(Gen(tuple(joined), body, gen.level), tuple(axis.extent for axis in gen.axes))
    elif body is not gen.body:
        yield gen.replace(body=body)


def _joined(group: Sequence[Axis], body: Term, taken: set[str]) -> tuple[Axis, Term]:
    if len(group) == 1:
        return group[0], body
    shape = [axis.extent for axis in group]
    axis = Axis(unused_name(group[0].name[0], taken), sizes.product(shape))
    taken.add(axis.name)
    return axis, instantiate(body, group, at_axes(sizes.unravel(axis, shape)))


def _is_even(read: Read, group: Sequence[Axis]) -> bool:
    """Whether `read` takes equal steps through memory as the axes run in C order."""
    axis, joined = _joined(group, read, {name.name for name in read.free})
    at = address(joined) if isinstance(joined, Read) else None
    return at is not None and sizes.coefficient_of(at, axis) is not None


def _has_ragged_rows(gen: Gen) -> bool:
    if len(gen.axes) < 2 or loops_once(gen.body):
        return False
    types = (*leaf_types(gen.body.type), *(read.type for read in reads_in(gen.body, "global")))
    if all(sizes.divisor_of(gen.axes[-1].extent) * scalar_of(type_).bytes % WIDEST_ACCESS == 0 for type_ in types):
        return False
    long = [axis for axis in gen.axes if axis.extent != 1]
    whole = [read for read in reads_in(gen.body, "global") if read.free.issuperset(long)]
    return not whole or any(_is_even(read, gen.axes) for read in whole)


def _with_joined_depth(reduction: Red, taken: set[str]) -> Red:
    shallow = trips([longest(reduction.axes)]) < SHALLOW
    even = (_is_even(read, reduction.axes) for read in reads_in(reduction.body, "global"))
    if len(reduction.axes) == 1 or not trips(reduction.axes) or not (shallow or all(even)):
        return reduction
    axis, body = _joined(reduction.axes, reduction.body, taken)
    return reduction.replace(axes=(axis,), body=body)


RULES = (join_axes,)
