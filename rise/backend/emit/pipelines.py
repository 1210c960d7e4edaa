"""Translates folds over tiles, the shared stores in them, and the pipelines that run those stores ahead."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from rise.backend.check.demands import axes_of, contraction_of
from rise.backend.check.patterns import PRODUCER_THREADS, frames
from rise.backend.emit.copies import arriving_bytes, copy_boxes
from rise.backend.emit.expressions import counter_stem
from rise.backend.emit.kernel import Kernel, Scope, SharedTile
from rise.backend.emit.sinks import SharedSink
from rise.backend.emit.tiles import write_tile
from rise.backend.emit.units import each_reduced_tile
from rise.backend.layout.shared_memory import MBARRIER_BYTES
from rise.hardware.declarations import BoxCopy, ChunkCopy, Descriptor, Group
from rise.ir import sizes
from rise.ir.analysis.conditions import Box, live_range
from rise.ir.indexed import WARP, Store
from rise.ir.lowered import Copy, FoldTiles, Mma, Pipeline, ReduceFragment
from rise.ir.sizes import Axis, Size
from rise.ir.terms import Term
from rise.ir.traverse import postorder

Translate = Callable[[Kernel, Term, Scope], None]


def step_counts(term: FoldTiles) -> list[Size]:
    return [sizes.ceil_divide(axis.extent, size) for axis, size in zip(term.axes, term.sizes or (), strict=True)]


def live_steps(term: FoldTiles, box: Box) -> tuple[Size, Size]:
    """The first step that a block with that tile takes, and how many."""
    (axis,), (size,) = term.axes, term.sizes or ()
    start, stop = live_range(term.live, axis, {other: ends for other, ends in box.items() if other is not axis})
    return start // size, sizes.maximum(sizes.ceil_divide(stop, size) - start // size, 0)


def _begun(kernel: Kernel, term: FoldTiles, scope: Scope) -> tuple[Scope, Size]:
    """The scope with the fold's first step, and the number of steps."""
    total = sizes.product(step_counts(term))
    if not term.live or total == 0:
        return scope, total
    first, count = live_steps(term, scope.box())
    first, count = (
        kernel.code.let("first", sizes.minimum(first, total), total + 1),
        kernel.code.let("steps", count, total + 1),
    )
    return replace(scope, first_step=first), count


def _at_step(kernel: Kernel, term: FoldTiles, scope: Scope, step: Size) -> Scope:
    frame, counts = frames(term, scope.frame)[0], step_counts(term)
    assert frame is not None
    stems = [counter_stem(axis, "_tile") for axis in term.axes]
    step = kernel.code.let(stems[0], scope.first_step + step, counts[0]) if term.live else step
    place = zip(term.axes, kernel.code.unravel(step, counts, stems), term.sizes or (), strict=True)
    return scope.moved(frame, {axis: index * size for axis, index, size in place})


def _placed(kernel: Kernel, store: Store, scope: Scope, stages: int = 1, stage: Size = 0) -> list[Scope]:
    """The scope of each of the store's values and of its body, with the tiles at one stage of a ring."""
    *outer, body = frames(store, scope.frame)
    assert body is not None
    tiles, scope = dict(scope.tiles), scope.moved(body, {x: 0 for bind in store.binds for x in axes_of(bind.value)})
    for bind in store.binds:
        (variable,), axes = bind.variables, axes_of(bind.value)
        layout = body.layout(variable, axes)
        base = kernel.allocate(variable, stages * layout.bytes) + stage * layout.bytes
        tiles[variable] = SharedTile(layout, base, axes, tuple(scope.starts[axis] for axis in axes))
    inner = [frames(bind, frame)[0] for bind, frame in zip(store.binds, outer, strict=True) if frame]
    return [replace(scope, frame=frame, tiles=tiles) for frame in (*inner, body) if frame]


def _write(kernel: Kernel, store: Store, scopes: list[Scope]) -> None:
    for bind, scope in zip(store.binds, scopes, strict=False):
        write_tile(bind.value, scope, SharedSink(kernel, scope.tiles[bind.variables[0]]))


def _fence_for_products(kernel: Kernel, store: Term) -> None:
    if any(isinstance(term, Mma) and contraction_of(term).group for term in postorder(store)):
        kernel.code.line("async_proxy_fence();")


def _publish(kernel: Kernel, store: Store) -> None:
    """Makes what the threads have stored visible to the store's body."""
    _fence_for_products(kernel, store)
    kernel.synchronise()


def store_shared(kernel: Kernel, store: Store, scope: Scope, again: bool = True) -> Scope:
    """Fills the tiles; if that may be `again`, once their last readers are done. Gives the scope of the body."""
    scopes = _placed(kernel, store, scope)
    if again:
        kernel.synchronise()
    _write(kernel, store, scopes)
    _publish(kernel, store)
    return scopes[-1]


def fold_steps(kernel: Kernel, term: FoldTiles, scope: Scope, translate: Translate) -> None:
    scope, steps = _begun(kernel, term, scope)
    if steps == 0:
        return
    if not isinstance(term, Pipeline):
        with kernel.code.loop("step", steps) as step:
            translate(kernel, term.body, _at_step(kernel, term, scope, step))
    elif term.producer:
        _consume(kernel, term, scope, steps, translate)
    else:
        _run_ahead(kernel, term, scope, steps, translate)


def chunk_groups(term: Pipeline) -> list[Group]:
    """How to wait for those of a pipeline's copies that many threads start."""
    copies = (part.children[0] for part in term.body.children[:-1])
    return list(dict.fromkeys(x.via.group for x in copies if isinstance(x, Copy) and isinstance(x.via, ChunkCopy)))


def _run_ahead(kernel: Kernel, term: Pipeline, scope: Scope, steps: Size, translate: Translate) -> None:
    """Each step first starts the stores of a later one, into the stage that the last step has left."""
    code, store, stages = kernel.code, term.body, term.stages or 0
    assert isinstance(store, Store)
    groups = chunk_groups(term)

    def start(step: Size) -> None:
        with code.when(code.below(step, steps)):
            later = _at_step(kernel, term, scope, code.let("ahead", step, steps))
            _write(kernel, store, _placed(kernel, store, later, stages, step % stages))
        code.line(*(group.commit for group in groups))

    kernel.synchronise()
    with code.loop("early", stages - 1, unroll=1) as step:
        start(step)
    with code.loop("step", steps, unroll=1) as step:
        code.line(*(group.wait.format(pending=stages - 2) for group in groups))
        _publish(kernel, store)
        start(step + stages - 1)
        stage = code.let("stage", step % stages, stages)
        translate(kernel, store.body, _placed(kernel, store, _at_step(kernel, term, scope, step), stages, stage)[-1])
        kernel.finish_products()
    code.line(*(group.wait.format(pending=0) for group in groups))


@dataclass(frozen=True)
class Ring:
    """A producer's stages. Each has a barrier that says when it is full, and one for when it is empty again.

    The producer and the consumers each keep their own `stage` and `phase`, which run on from tile to tile.
    """

    stages: int

    @property
    def stage(self) -> Axis:
        return Axis("stage", self.stages)

    def full(self, stage: object = "stage") -> str:
        return f"barriers + {MBARRIER_BYTES} * {stage}"

    def empty(self, stage: object = "stage") -> str:
        return f"barriers + {MBARRIER_BYTES * self.stages} + {MBARRIER_BYTES} * {stage}"

    @property
    def advance(self) -> str:
        return f"if (++stage == {self.stages}) stage = 0, phase ^= 1;"

    def behind(self, steps: object) -> str:
        return f"(stage >= {steps} ? stage - {steps} : stage + {self.stages} - {steps})"

    @property
    def lag(self) -> int:
        """For how many steps a producer's threads let their copies run. Any more, and consumers could starve it."""
        return min(self.stages - 2, 2)


def produce(kernel: Kernel, term: Term, scope: Scope) -> None:
    """What the producer does for a tile: it goes through the same loops as the consumers."""
    if isinstance(term, Pipeline):
        scope, steps = _begun(kernel, term, scope)
        with kernel.code.loop("step", steps, unroll=1) as step:
            _produce_step(kernel, term, _at_step(kernel, term, scope, step))
    elif isinstance(term, ReduceFragment):
        with each_reduced_tile(kernel, term, scope) as tile:
            produce(kernel, term.fragment, tile)
    else:
        produce(kernel, term.children[-1], replace(scope, frame=frames(term, scope.frame)[-1] or scope.frame))


def _produce_step(kernel: Kernel, term: Pipeline, scope: Scope) -> None:
    """One thread starts the boxes. If there are chunks, all the producer's threads are here to start those."""
    code, store, ring, groups = kernel.code, term.body, Ring(term.stages or 0), chunk_groups(term)
    assert isinstance(store, Store)
    scopes = _placed(kernel, store, scope, ring.stages, ring.stage)
    copies = [(bind.value, at, at.tiles[bind.variables[0]]) for bind, at in zip(store.binds, scopes, strict=False)]
    boxes = [(x, at, tile) for x, at, tile in copies if isinstance(x, Copy) and isinstance(x.via, BoxCopy)]
    code.line(f"barrier_wait({ring.empty()}, phase ^ 1);")
    with code.when([f"warp == {kernel.threads // WARP} && elect_one()"] * bool(groups)):
        code.line(f"barrier_expect({ring.full()}, {sum(arriving_bytes(tile) for *_, tile in boxes)});")
        for copy, at, tile in boxes:
            copy_boxes(kernel, copy, at, tile, ring.full())
    for value, at, tile in copies:
        if (value, at, tile) not in boxes:
            threads = replace(
                at, frame=at.frame._replace(threads=PRODUCER_THREADS, ahead="threads"), thread=_producer_thread(kernel)
            )
            write_tile(value, threads, SharedSink(kernel, tile))
    if groups:
        code.line(*(group.commit for group in groups))
        with code.block(f"if (unannounced == {ring.lag})"):
            _announce(kernel, term, ring.lag, ring.full(ring.behind(ring.lag)))
        with code.otherwise():
            code.line("unannounced++;")
    code.line(ring.advance)


def _producer_thread(kernel: Kernel) -> Size:
    warps = PRODUCER_THREADS // WARP
    return kernel.code.let("own_warp", f"warp - {kernel.threads // WARP}", warps) * WARP + kernel.thread % WARP


def _announce(kernel: Kernel, term: Pipeline, pending: int, barrier: str) -> None:
    """Tells the consumers that a warp's chunks of an earlier step have arrived."""
    kernel.code.line(*(group.wait.format(pending=pending) for group in chunk_groups(term)))
    _fence_for_products(kernel, term.body)
    kernel.synchronise("warp")
    kernel.code.line(f"if (lane == 0) barrier_arrive({barrier});")


def finish_producing(kernel: Kernel, term: Pipeline) -> None:
    ring = Ring(term.stages or 0)
    if chunk_groups(term):
        with kernel.code.block("for (; unannounced > 0; unannounced--)"):
            _announce(kernel, term, 0, ring.full(ring.behind("unannounced")))


def _loads_from_boxes(store: Store) -> bool:
    """Whether threads read a tile that TMA fills, other than through a descriptor."""
    boxes = {x.variables[0] for x in store.binds if isinstance(x.value, Copy) and isinstance(x.value.via, BoxCopy)}

    def children(term: Term) -> Sequence[Term]:
        if not isinstance(term, Mma):
            return term.children
        operands = (term.a, contraction_of(term).a), (term.b, contraction_of(term).b)
        return [term.c, *(operand for operand, form in operands if not isinstance(form, Descriptor))]

    return not boxes.isdisjoint(postorder(store.body, children=children))


def _consume(kernel: Kernel, term: Pipeline, scope: Scope, steps: Size, translate: Translate) -> None:
    code, store, ring = kernel.code, term.body, Ring(term.stages or 0)
    assert isinstance(store, Store)
    blocks, lane = math.prod(count for _, count in scope.frame.cluster), code.text(scope.thread % 32)

    def release(stage: str, conditions: list[str]) -> None:
        arrive = (
            f"barrier_arrive_at({ring.empty(stage)}, {lane})" if blocks > 1 else f"barrier_arrive({ring.empty(stage)})"
        )
        code.line(f"if ({' && '.join([*conditions, f'{lane} < {blocks}'])}) {arrive};")

    previous = ring.behind(1)
    with code.loop("step", steps, unroll=1) as step:
        code.line(f"barrier_wait({ring.full()}, phase);")
        code.tally.add("warp", barriers=1)
        inner = _placed(kernel, store, _at_step(kernel, term, scope, step), ring.stages, ring.stage)[-1]
        translate(kernel, store.body, inner)
        if _loads_from_boxes(store):
            # TMA could otherwise refill the stage while loads from it are still under way.
            code.line("async_proxy_fence();")
        if _loads_from_boxes(store) or not kernel.unfinished:
            kernel.synchronise("warp")
        if kernel.unfinished:
            # This step's products stay under way, so it is the stage before that is free.
            kernel.finish_products(pending=1)
            release(previous, [f"{step} > 0"])
        else:
            release("stage", [])
        code.line(ring.advance)
    if kernel.unfinished:
        kernel.finish_products()
        release(previous, code.below(0, steps))
