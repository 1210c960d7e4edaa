"""Groups a normalised program's stages into kernels."""

from __future__ import annotations

from rise.hardware.targets import Target
from rise.ir.indexed import Store
from rise.ir.terms import Lambda, Name, Term
from rise.strategies.fusion import Reasons, fuse_stencils
from rise.strategies.inlining import inline
from rise.strategies.loop_constants import move_constants_into_loops
from rise.strategies.merging import merge_kernels, merge_reductions
from rise.strategies.naming import with_canonical_names
from rise.strategies.time_blocking import block_in_time


def group(program: Lambda, target: Target, fuse: bool = True) -> tuple[Lambda, dict[Name | Term, list[str]]]:
    """The program with one stage for each kernel, under canonical names; and why, under some kernels' first results."""
    assert isinstance(program.body, Store)
    reasons: Reasons = {}

    def inlined(store: Store) -> Store:
        return inline(merge_reductions(store), grouped)

    def grouped(store: Store) -> Store:
        store = move_constants_into_loops(store)
        stages = inlined(block_in_time(store, target, inlined) if fuse else store)
        return merge_kernels(fuse_stencils(stages, target, reasons, fuse))

    named, names = with_canonical_names(program.replace(body=grouped(program.body)))
    return named, {names[variable]: lines for variable, lines in reasons.items() if variable in names}
