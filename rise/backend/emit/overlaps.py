"""Translates `overlap`: each stage's part in shared memory, computed by all the block's threads."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from rise.backend.emit.expressions import Expressions, counter_stem
from rise.backend.emit.kernel import Kernel, Scope, StageView
from rise.backend.emit.sinks import Sink
from rise.backend.layout.overlap_layout import overlap_layout
from rise.ir import sizes
from rise.ir.analysis.accesses import reads_in
from rise.ir.analysis.stencils import FEW, LOCAL, FusedStage, fused_stages
from rise.ir.lowered import Overlap
from rise.ir.sizes import Axis, Size
from rise.ir.terms import Term
from rise.ir.types import scalar_of

# So many of a thread's loads are under way at once.
LOADS_AT_ONCE = 8


def own_points(shape: Sequence[int]) -> int:
    """How many of the last axes one thread takes whole, so that what their points share is computed once."""
    return int(len(shape) > 1 and shape[-1] <= FEW // 2)


def write_overlap(term: Overlap, scope: Scope, sink: Sink) -> None:
    kernel, (places, size) = sink.kernel, overlap_layout(term.body, scope.frame.tile)
    base, views = kernel.allocate(term, size), dict[Term, StageView]()
    *stages, result = fused_stages(term.body)
    for stage in stages:
        arrays = [f"(({scalar_of(x.type)}*)(smem + {base + places[x]}))" for x in stage.variables]
        widths = [scalar_of(variable.type).bytes for variable in stage.variables]
        # A stage that reads no other needs no test of its points, so its loads can overlap.
        only_loads = not reads_in(stage.gen.body, LOCAL.space)
        with _each_point(kernel, replace(scope, stages=views), stage, only_loads) as (number, at):
            for width in widths:
                kernel.code.tally.touch("shared", number * width, width)
            at.assign([f"{array}[{kernel.code.text(number)}]" for array in arrays], at.values(stage.gen.body))
        kernel.synchronise()
        for variable, array, width in zip(stage.variables, arrays, widths, strict=True):
            views[variable] = StageView(array, stage, _origin(stage, scope), stage.shape(dict(scope.frame.tile)), width)
    with _each_point(kernel, replace(scope, stages=views), result, False) as (_, at):
        sink.write(at, [at.point[axis] for axis in result.gen.axes], at.values(result.gen.body))


@contextmanager
def _each_point(kernel: Kernel, scope: Scope, stage: FusedStage, clamped: bool) -> Iterator[tuple[Size, Expressions]]:
    """The stage's points that exist, or if `clamped` all of them, each with its number in C order."""
    code, shape, origin = kernel.code, stage.shape(dict(scope.frame.tile)), _origin(stage, scope)
    point, shared = dict[Axis, Size](), len(shape) - own_points(shape)
    count, each = math.prod(shape[:shared]), math.prod(shape[shared:])
    with ExitStack() as stack:

        def enter(positions: range, index: Size) -> None:
            offsets = sizes.unravel(index, [shape[n] for n in positions])
            for n, offset in zip(positions, offsets, strict=True):
                own, at = stage.gen.axes[n], origin[n] + offset
                at = at % own.extent if stage.spans[n].circular else sizes.clamp(at, own.extent) if clamped else at
                stack.enter_context(code.when([*code.below(-1, at), *code.below(at, own.extent)]))
                point[own] = code.let(counter_stem(own), at, own.extent)

        turn = stack.enter_context(
            code.loop("turn", -(-count // kernel.threads), unroll=LOADS_AT_ONCE if clamped else 1)
        )
        number = turn * kernel.threads + scope.thread
        stack.enter_context(code.when(code.below(number, count)))
        enter(range(shared), number)
        step = stack.enter_context(code.loop("e", each, unroll=0))
        enter(range(shared, len(shape)), step)
        yield number * each + step, Expressions(kernel, scope, point)


def _origin(stage: FusedStage, scope: Scope) -> list[Size]:
    return [
        scope.starts[span.axis] * span.slope.numerator // span.slope.denominator + math.ceil(span.low)
        if span.axis
        else 0
        for span in stage.spans
    ]
