"""Rules that give the parts of a tile to blocks, warps and threads."""

from __future__ import annotations

from collections.abc import Iterator

from rise.ir import sizes
from rise.ir.analysis.nests import scan_in
from rise.ir.analysis.operators import written_out
from rise.ir.build import replace
from rise.ir.indexed import Gen, Loop, Red
from rise.ir.lowered import MapAt, MapBlocks, Vector
from rise.ir.terms import Term
from rise.ir.traverse import postorder
from rise.ir.types import ArrayType
from rise.rules.analysis import is_accumulating, outer_reductions
from rise.rules.rule import like, scheduling_rule

UNROLLED_STEPS, UNROLLED_TERMS = 16, 400


@scheduling_rule(like(Gen))
def tile(gen: Gen) -> Iterator[Term]:
    """gen@L(I, e) = map@M(I, gen@M(I, e)), for M below L"""
    if gen.level in ("program", "grid"):
        yield MapBlocks(gen.axes, gen.replace(level="block"))
    elif gen.level == "block" and gen.fragment == is_accumulating(gen) and not scan_in(gen.body):
        for level in ["thread", *["warp", "warpgroup"] * gen.fragment]:
            yield MapAt(gen.axes, gen.replace(level=level), level=level)


@scheduling_rule(like(Gen, level="thread", fragment=False))
def vectorise(gen: Gen) -> Iterator[Term]:
    """gen@thread(I, e) = vector(I, e)"""
    if gen.axes and not isinstance(gen.body.type, ArrayType) and not outer_reductions(gen.body):
        yield Vector(gen.axes, gen.body)


@scheduling_rule(like(Gen, level="thread", fragment=False))
def unroll(gen: Gen) -> Iterator[Term]:
    """gen@thread(I, C[red(K, x, z)]) = gen@thread(I, C[z + x(0) + x(1) + ...]), for a few steps"""
    reductions = outer_reductions(gen.body)
    if reductions and all(_is_short(reduction) for reduction in reductions):
        yield gen.replace(body=replace(gen.body, {reduction: written_out(reduction) for reduction in reductions}))


def _is_short(reduction: Red) -> bool:
    steps, parts = sizes.product(axis.extent for axis in reduction.axes), list(postorder(*reduction.children))
    simple = not any(isinstance(part, Red | Loop) for part in parts)
    return simple and isinstance(steps, int) and steps <= UNROLLED_STEPS and steps * len(parts) <= UNROLLED_TERMS


RULES = (tile, vectorise, unroll)
