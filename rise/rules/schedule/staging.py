"""Rules that pass data through a faster or better-shaped memory, and that overlap those copies with arithmetic."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rise.hardware.targets import LINE, Target
from rise.ir import sizes
from rise.ir.analysis.accesses import address, box_of, by_locality, chunks_of, reads_in
from rise.ir.analysis.nests import loops_once
from rise.ir.build import as_one, at_axes, commutative_name, replace
from rise.ir.canonical import canonical
from rise.ir.indexed import Bind, Combine, Gen, Read, Red, Store, over
from rise.ir.lowered import AsMatrix, FoldTiles, Pipeline
from rise.ir.sizes import Axis, trips
from rise.ir.terms import Idx, Term, Var
from rise.ir.traverse import postorder
from rise.ir.types import Memory, Type, dense_strides, scalar_of, shape_of, typical_elements
from rise.rules.analysis import (
    contraction_in,
    is_accumulating,
    longest,
    name_after,
    names_in,
    needs_depth_last,
    operands,
    storage_axes,
)
from rise.rules.rule import like, scheduling_rule

# An operand with this many times the elements of the array that it reads takes overlapping windows of it.
OVERLAP = 1.5
# A shared tile pays for itself if both its sides are at least this long.
SHORTEST_SIDE = 8
SWIZZLED = Memory("shared", swizzle=128)


def in_shared(gen: Gen, parts: dict[Term, tuple[Axis, ...]], memory: Memory) -> Store:
    """`gen` after its block has stored `parts` over their axes."""
    taken, binds, reads = names_in(gen), [], {}
    for part, axes in parts.items():
        variable = Var(name_after(part, "tile", taken), over(axes, part.type), memory)
        binds.append(Bind((variable,), Gen(axes, part, gen.level)))
        reads[part] = Read(variable, at_axes(axes))
    return Store(tuple(binds), gen.replace(body=replace(gen.body, reads)))


def _reused(axes: Sequence[Axis], reduction: Red, for_instructions: bool) -> dict[Term, tuple[Axis, ...]]:
    return {
        part: storage_axes(part, axes, reduction, for_instructions and needs_depth_last(part, reduction))
        for part in operands(axes, reduction)
    }


@scheduling_rule(like(Gen, level="block", fragment=True, body=like(Red)))
def stage(gen: Gen) -> Iterator[Term]:
    """fragment@block(I, C[s]) = store t = gen@block(axes of s, s) in shared; fragment@block(I, C[t]), for reused s"""
    assert isinstance(gen.body, Red)
    if is_accumulating(gen) and not reads_in(gen.body, "shared") and (parts := _reused(gen.axes, gen.body, False)):
        # Tiles that are swizzled suit copy engines and tensor cores; padded ones suit single threads.
        if all(len(axes) > 1 for axes in parts.values()):
            turned = _reused(gen.axes, gen.body, True)
            for orders in [parts, *[turned] * (turned != parts)]:
                yield in_shared(gen, orders, SWIZZLED)
        yield in_shared(gen, parts, Memory("shared"))


@scheduling_rule(stage.left)
def stage_padded(gen: Gen) -> Iterator[Term]:
    """fragment@block(I, C[s]) = store t = gen@block(axes of s, s) in padded chunks; fragment@block(I, C[t])"""
    assert isinstance(gen.body, Red)
    if is_accumulating(gen) and not reads_in(gen.body, "shared") and (parts := _reused(gen.axes, gen.body, False)):
        yield in_shared(gen, parts, Memory("shared", padding=16))


@scheduling_rule(like(Gen, level="block", fragment=False))
def stage_transposed(gen: Gen) -> Iterator[Term]:
    """gen@block(I, C[s]) = store t = gen@block(axes of s, s) in shared; gen@block(I, C[t]), for reads across I"""
    parts: dict[Term, tuple[Axis, ...]] = {}
    for read in [] if loops_once(gen.body) else reads_in(gen.body, "global"):
        axes = by_locality(read, (axis for axis in gen.axes if axis in read.free))
        across = address(read) is not None and gen.axes[-1:] and gen.axes[-1] in axes[:-1]
        if across and min(trips(axes[-1:]), trips(gen.axes[-1:])) >= SHORTEST_SIDE:
            parts[read] = axes
    if parts:
        yield in_shared(gen, parts, Memory("shared"))


@scheduling_rule(like(Gen, fragment=False))
def repack(gen: Gen) -> Iterator[Term]:
    """gen@grid(I, C[s]) = store t = gen@grid(axes of s, s) in aligned rows; gen@grid(I, C[t]), for reused s

    Of overlapping windows, it is the array under them that is stored. Nor is anything else stored that is
    larger than the arrays which the stage reads and writes anyway.
    """
    if gen.level not in ("program", "grid") or not (found := contraction_in(gen)):
        return
    largest = max(typical_elements(array.type) for array in (gen, *(read.array for read in reads_in(gen, "global"))))
    packings = [
        x for part, axes in _reused(*found, True).items() if (x := _packing(part, axes, longest(found[1].axes)))
    ]
    taken, variables, reads = names_in(gen), dict[Term, Var](), dict[Term, Term]()
    together: dict[tuple[Axis, ...], dict[Var, Term]] = defaultdict(dict)
    for part, axes, formula, indices in (packing for packing in packings if trips(packing.axes) <= OVERLAP * largest):
        # Both operands of a Gram matrix are one array.
        array = canonical(Gen(axes, formula))
        if array not in variables:
            variables[array] = Var(name_after(part, "packed", taken), *_aligned_rows(formula, axes))
            together[axes][variables[array]] = formula
        reads[part] = Read(variables[array], indices)
    binds = [Bind(tuple(parts), Gen(axes, as_one([*parts.values()]), "grid")) for axes, parts in together.items()]
    if binds:
        yield Store(tuple(binds), Gen(gen.axes, replace(gen.body, reads), "grid"))


class _Packing(NamedTuple):
    """`part` is the element at `indices` of the array of `formula` over `axes`."""

    part: Term
    axes: tuple[Axis, ...]
    formula: Term
    indices: tuple[Term, ...]


def _packing(part: Term, axes: tuple[Axis, ...], depth: Axis) -> _Packing | None:
    # An empty array has no rows to align.
    if box_of(part, axes) or not trips(axes):
        return None
    whole = (read for read in reads_in(part, "global") if read.free.issuperset(a for a in axes if a.extent != 1))
    window = next((read for read in whole if trips(axes) > OVERLAP * typical_elements(read.array.type)), None)
    if window is None:
        return _Packing(part, axes, part, at_axes(axes))
    if Idx(depth) not in window.indices or chunks_of(part, depth):
        return None
    # What is computed from each element alone is computed as it is copied.
    pointwise = [term for term in postorder(part) if _is_function_of(term, window)][-1]
    order = sorted(range(len(window.indices)), key=lambda n: window.indices[n] is Idx(depth))
    own = [Axis(f"i{n}", extent) for n, extent in enumerate(shape_of(window.array.type))]
    formula = replace(pointwise, {window: Read(window.array, at_axes(own))})
    return _Packing(pointwise, tuple(own[n] for n in order), formula, tuple(window.indices[n] for n in order))


def _is_function_of(term: Term, read: Read) -> bool:
    parts = list(postorder(term, children=lambda part: () if part is read else part.children))
    return read in parts and not any(isinstance(part, Idx) and part.free for part in parts)


def _aligned_rows(element: Term, axes: Sequence[Axis]) -> tuple[Type, Memory]:
    """Rows start at cache lines, or if they are short, at 16 bytes."""
    width = scalar_of(element.type).bytes
    pitch = sizes.round_up(axes[-1].extent, (LINE if trips(axes[-1:]) * width > 4 * LINE else 16) // width)
    strides = dense_strides([*(axis.extent for axis in axes[:-1]), pitch])
    return over(tuple(axes), element.type), Memory("global", strides)


@scheduling_rule(like(Combine, private=False))
def privatise(scatter: Combine) -> Iterator[Term]:
    """combine(op, base, updates) = combine(op, base, updates, private), if op has a known identity"""
    bins = sizes.product(shape_of(scatter.type))
    if commutative_name(scatter.op) and isinstance(bins, int) and bins:
        yield scatter.replace(private=True)


@scheduling_rule(like(FoldTiles))
def pipeline(fold: FoldTiles) -> Iterator[Term]:
    """fold_tiles(K, store t = s; e) = pipeline(K, store t = s; e)"""
    yield Pipeline(**fold.fields())


@scheduling_rule(like(Pipeline, producer=False))
def specialise_warps(loop: Pipeline, target: Target) -> Iterator[Term]:
    """pipeline(K, e) = pipeline(K, e, producer), on a target that has producers"""
    if target.producers:
        yield loop.replace(producer=True)


@scheduling_rule(like(AsMatrix, staged=False))
def stage_result(write: AsMatrix) -> Iterator[Term]:
    """as_matrix(f) = as_matrix(f, staged)"""
    yield write.replace(staged=True)


RULES = (stage, stage_transposed, repack, privatise, pipeline, specialise_warps, stage_result)
