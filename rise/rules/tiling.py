"""Rules that give the parts of a tile to blocks, warps and threads."""

from __future__ import annotations

from collections.abc import Iterator

from rise.ir.indexed import Gen
from rise.ir.lowered import MapAt, MapBlocks, Spread, Vector
from rise.ir.terms import Term
from rise.ir.types import ArrayType
from rise.rules.analysis import is_accumulating, outer_reductions
from rise.rules.rule import like, scheduling_rule


@scheduling_rule(like(Gen))
def tile(gen: Gen) -> Iterator[Term]:
    """gen@L(I, e) = map@M(I, gen@M(I, e)), for M below L"""
    if gen.level in ("program", "grid"):
        yield MapBlocks(gen.axes, gen.replace(level="block"))
    elif gen.level == "block" and gen.fragment == is_accumulating(gen):
        wider = ["warp", "warpgroup"] if gen.fragment else ["warp"] if outer_reductions(gen.body) else []
        for level in ["thread", *wider]:
            yield MapAt(gen.axes, gen.replace(level=level), level=level)


@scheduling_rule(like(Gen, level="thread", fragment=False))
def vectorise(gen: Gen) -> Iterator[Term]:
    """gen@thread(I, e) = vector(I, e)"""
    if gen.axes and not isinstance(gen.body.type, ArrayType) and not outer_reductions(gen.body):
        yield Vector(gen.axes, gen.body)


@scheduling_rule(like(Gen, level="warp", fragment=False))
def spread(gen: Gen) -> Iterator[Term]:
    """gen@warp(I, C[red(K, x)]) = spread(I, C[red(K, x)])"""
    if not isinstance(gen.body.type, ArrayType):
        yield Spread(gen.axes, gen.body)


RULES = (tile, vectorise, spread)
