"""Groups a normalised program's stages into kernels."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

from rise.hardware.targets import Target
from rise.ir.analysis.rounding import round_shared_products
from rise.ir.indexed import Store
from rise.ir.terms import Lambda
from rise.strategies.grouping.axis_orders import reorder_axes
from rise.strategies.grouping.dependent_sums import gather_dependent_sums
from rise.strategies.grouping.fusion import fuse_stencils
from rise.strategies.grouping.inlining import inline
from rise.strategies.grouping.loop_constants import move_constants_into_loops
from rise.strategies.grouping.merging import merge_kernels, merge_reductions
from rise.strategies.grouping.naming import with_canonical_names
from rise.strategies.grouping.narrow_stores import narrow_stores
from rise.strategies.grouping.recomputing import recompute_products
from rise.strategies.grouping.rows import inline_along_rows
from rise.strategies.grouping.scales import decimate
from rise.strategies.grouping.time_blocking import block_in_time


class Notes(NamedTuple):
    groups: dict[Any, list[str]]
    """Why a kernel is as it is, under its first result."""
    stored: dict[Any, str]
    """Why an array is not computed where it is read."""


def group(program: Lambda, target: Target, fuse: bool = True) -> tuple[Lambda, Notes]:
    """The program with one stage for each kernel, under canonical names."""
    assert isinstance(program.body, Store)
    notes = Notes({}, {})

    def inlined(store: Store) -> Store:
        return inline(merge_reductions(store), grouped, notes.stored)

    @functools.cache
    def grouped(store: Store) -> Store:
        store = decimate(move_constants_into_loops(store))
        store = gather_dependent_sums(recompute_products(merge_reductions(store))) if fuse else store
        stages = inline_along_rows(block_in_time(store, target, inlined), inlined) if fuse else inlined(store)
        stages = fuse_stencils(stages, target, notes.groups, fuse)
        return reorder_axes(narrow_stores(merge_kernels(stages), notes), notes.groups, notes.stored)

    named, names = with_canonical_names(program.replace(body=grouped(round_shared_products(program.body))))
    return named, Notes._make({names[x]: note for x, note in own.items() if x in names} for own in notes)
