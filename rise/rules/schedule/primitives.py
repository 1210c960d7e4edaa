"""The rules that follow from each kind of hardware primitive."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, partial

from rise.hardware.declarations import (
    BoxCopy,
    ChunkCopy,
    Contraction,
    Instruction,
    MatrixCopy,
    OpaqueLayout,
    ThreadPrimitive,
)
from rise.hardware.tensor_cores import HELD
from rise.ir import sizes
from rise.ir.analysis.accesses import box_of, chunks_of, reads_in, space_of
from rise.ir.build import commutative_name, size_of
from rise.ir.indexed import Gen, Read, Red
from rise.ir.lowered import AsFragment, AsMatrix, Copy, Mma
from rise.ir.operations import COMMUTATIVE
from rise.ir.sizes import Axis, trips
from rise.ir.terms import Op, Term
from rise.ir.types import scalar_of
from rise.rules.rule import Hole, Rule, like, pattern_of
from rise.rules.schedule.staging import stage_padded
from rise.rules.schedule.thread_primitives import thread_rules

_rule = partial(Rule, descends=True)


@cache
def rules_of(primitive: Instruction) -> tuple[Rule, ...]:
    match primitive:
        case Contraction():
            opaque = any(isinstance(form, OpaqueLayout) for form in (primitive.a, primitive.b))
            return (_contraction(primitive), *[stage_padded] * opaque)
        case ThreadPrimitive():
            return thread_rules(primitive)
        case MatrixCopy():
            return (_fragment_load(primitive) if primitive.loads else _fragment_store(primitive),)
        case BoxCopy():
            return _tile_load(primitive, f"{primitive.name}_load"), _tile_store(primitive)
    assert isinstance(primitive, ChunkCopy)
    return (_tile_load(primitive, primitive.name),)


def _contraction(primitive: Contraction) -> Rule:
    element = primitive.element
    factors = {pattern_of(factor, dict.fromkeys(element.params, "operand")) for factor in element.body.children}
    symmetric = isinstance(element.body, Op) and element.body.name in COMMUTATIVE and len(factors) == 1

    def right(gen: Gen, a: Term, b: Term, accumulator: Term) -> Iterator[Term]:
        assert isinstance(gen.body, Red)
        if commutative_name(gen.body.op) != "add":
            return
        for x, y in [(a, b), (b, a)] if symmetric else [(a, b)]:
            is_held = bool(reads_in(x, "registers")) and not reads_in(x, "shared")
            usable = primitive.a is HELD if is_held else _is_tile(x) and not primitive.takes_only_registers
            if not usable or not _is_tile(y) or (x.type, y.type) != primitive.operands:
                continue
            own = tuple(axis for axis in (*gen.axes, *gen.body.axes) if axis in x.free) if is_held else _tile_axes(x)
            fragments = AsFragment(own, x), AsFragment(_tile_axes(y), y)
            if roles := _roles(gen.axes, gen.body.axes, *fragments):
                # The instruction's columns lie side by side in memory if they are the later axis. That is worth giving
                # up only if the earlier one is too short for its rows.
                rows, columns = map(gen.axes.index, roles[:2])
                is_short = trips(roles[1:2]) < min(primitive.rows, trips(roles[:1]))
                if rows < columns or not symmetric or is_short or is_held:
                    yield Mma(primitive, gen.axes, gen.body.axes, roles, *fragments, accumulator)

    summand = pattern_of(element.body, dict(zip(element.params, "ab", strict=True)))
    reduction = like(Red, body=summand, init=like(Read, array=Hole("accumulator")))
    left = like(Gen, level=primitive.level, fragment=True, body=reduction)
    equation = f"fragment@{primitive.level}(I, red(K, a * b, c)) = mma(as_fragment(a), as_fragment(b), c)"
    return _rule(primitive.name, left, right, equation)


def _is_tile(term: Term) -> bool:
    return isinstance(term, Read) and space_of(term.array) == "shared"


def _tile_axes(tile: Term) -> tuple[Axis, ...]:
    assert isinstance(tile, Read)
    return tuple(axis for index in tile.indices if isinstance(axis := size_of(index), Axis))


def _roles(
    axes: tuple[Axis, ...], reduced: tuple[Axis, ...], a: AsFragment, b: AsFragment
) -> tuple[Axis, Axis, Axis] | None:
    """Rows are an axis that `b` lacks, columns one that `a` lacks, and each tile's contiguous axis has a role."""
    contiguous = {a.axes[-1], b.axes[-1]}
    choices = (
        [axis for axis in axes if axis in a.axes and axis not in b.axes],
        [axis for axis in axes if axis in b.axes and axis not in a.axes],
        [axis for axis in reduced if axis in a.axes and axis in b.axes],
    )
    if not all(choices):
        return None
    rows, columns, depth = (
        max(reversed(choice), key=lambda axis: (axis in contiguous, sizes.typical(axis.extent))) for choice in choices
    )
    return (rows, columns, depth) if contiguous <= {rows, columns, depth} else None


def _tile_load(primitive: Instruction, name: str) -> Rule:
    def right(gen: Gen) -> Iterator[Term]:
        gathers = isinstance(primitive, ChunkCopy) and gen.axes
        if chunks_of(gen.body, gen.axes[-1]) if gathers else box_of(gen.body, gen.axes):
            yield Copy(gen.axes, gen.body, primitive)

    left = like(Gen, level="block", fragment=False)
    return _rule(name, left, right, f"gen@block(I, x[I]) = copy(I, x[I], {primitive.name}), if x's rows are aligned")


def _tile_store(primitive: BoxCopy) -> Rule:
    def right(write: AsMatrix) -> Iterator[Term]:
        yield write.replace(via=primitive)

    equation = f"as_matrix(f, staged) = as_matrix(f, staged, via {primitive.name})"
    return _rule(f"{primitive.name}_store", like(AsMatrix, staged=True, via=None), right, equation)


def _fragment_load(primitive: MatrixCopy) -> Rule:
    def right(fragment: AsFragment) -> Iterator[Term]:
        yield fragment.replace(via=primitive)

    equation = f"as_fragment(t) = as_fragment(t, via {primitive.name})"
    return _rule(primitive.name, like(AsFragment, via=None), right, equation)


def _fragment_store(primitive: MatrixCopy) -> Rule:
    def right(write: AsMatrix) -> Iterator[Term]:
        if scalar_of(write.type).bytes == 2 and scalar_of(write.type).kind == "f":
            yield write.replace(gatherer=primitive)

    equation = f"as_matrix(f, staged) = as_matrix(f, staged, gathered by {primitive.name}), for 2-byte floats"
    return _rule(primitive.name, like(AsMatrix, staged=True, gatherer=None), right, equation)
