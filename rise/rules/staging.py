"""Rules that pass data through a faster or better-shaped memory, and that overlap those copies with arithmetic."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from rise.hardware.targets import LINE
from rise.ir import sizes
from rise.ir.accesses import box_of, reads_in
from rise.ir.build import at_axes, replace
from rise.ir.indexed import Bind, Gen, Read, Red, Store, over
from rise.ir.lowered import AsMatrix, FoldTiles, Pipeline
from rise.ir.sizes import Axis
from rise.ir.terms import Term, Var
from rise.ir.types import Memory, dense_strides, scalar_of
from rise.rules.analysis import is_accumulating, main_reduction, name_after, names_in, operands, storage_axes
from rise.rules.rule import like, scheduling_rule


def _stored(gen: Gen, parts: dict[Term, tuple[Axis, ...]], suffix: str, memories: Iterable[Memory]) -> Store:
    """`gen` after its `parts` have been stored over their axes, by units of its own level."""
    taken, binds, reads = names_in(gen), [], {}
    for (part, axes), memory in zip(parts.items(), memories, strict=True):
        variable = Var(name_after(part, suffix, taken), over(axes, part.type), memory)
        binds.append(Bind((variable,), Gen(axes, part, gen.level)))
        reads[part] = Read(variable, at_axes(axes))
    return Store(tuple(binds), gen.replace(body=replace(gen.body, reads)))


def _reused(gen: Gen, reduction: Red) -> dict[Term, tuple[Axis, ...]]:
    return {part: storage_axes(part, gen.axes, reduction) for part in operands(gen.axes, reduction)}


@scheduling_rule(like(Gen, level="block", fragment=True, body=like(Red)))
def stage(gen: Gen) -> Iterator[Term]:
    """fragment@block(I, C[s]) = store t = gen@block(axes of s, s) in shared; fragment@block(I, C[t]), for reused s"""
    assert isinstance(gen.body, Red)
    if is_accumulating(gen) and not reads_in(gen.body, "shared") and (parts := _reused(gen, gen.body)):
        # Tiles that are swizzled suit copy engines and tensor cores; padded ones suit single threads.
        matrices = all(len(axes) > 1 for axes in parts.values())
        for memory in [Memory("shared", swizzle=128)] * matrices + [Memory("shared")]:
            yield _stored(gen, parts, "tile", [memory] * len(parts))


def _is_packed(part: Term, axes: tuple[Axis, ...]) -> bool:
    # An empty array has no rows to align.
    return box_of(part, axes) is not None or any(axis.extent == 0 for axis in axes)


@scheduling_rule(like(Gen, fragment=False))
def repack(gen: Gen) -> Iterator[Term]:
    """gen@grid(I, C[s]) = store t = gen@grid(axes of s, s) in aligned rows; gen@grid(I, C[t]), for reused s"""

    def aligned_rows(part: Term, axes: Sequence[Axis]) -> Memory:
        pitch = sizes.round_up(axes[-1].extent, LINE // scalar_of(part.type).bytes)
        return Memory("global", dense_strides([*(axis.extent for axis in axes[:-1]), pitch]))

    if gen.level in ("program", "grid") and (reduction := main_reduction(gen)):
        parts = {part: axes for part, axes in _reused(gen, reduction).items() if not _is_packed(part, axes)}
        if parts:
            yield _stored(gen.replace(level="grid"), parts, "packed", map(aligned_rows, parts, parts.values()))


@scheduling_rule(like(FoldTiles))
def pipeline(fold: FoldTiles) -> Iterator[Term]:
    """fold_tiles(K, store t = s; e) = pipeline(K, store t = s; e)"""
    yield Pipeline(**fold.fields())


@scheduling_rule(like(Pipeline, producer=False))
def specialise_warps(loop: Pipeline) -> Iterator[Term]:
    """pipeline(K, e) = pipeline(K, e, producer)"""
    yield loop.replace(producer=True)


@scheduling_rule(like(AsMatrix, staged=False))
def stage_result(write: AsMatrix) -> Iterator[Term]:
    """as_matrix(f) = as_matrix(f, staged)"""
    yield write.replace(staged=True)


RULES = (stage, repack, pipeline, specialise_warps, stage_result)
