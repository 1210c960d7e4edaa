"""Translates the patterns whose value stays in registers."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from rise.backend.check.demands import contraction_of
from rise.backend.check.patterns import frames
from rise.backend.check.primitives import is_held
from rise.backend.emit import scalars
from rise.backend.emit.expressions import Expressions
from rise.backend.emit.kernel import Kernel, Scope
from rise.backend.emit.mma import Tiling, multiply, settle
from rise.backend.emit.pipelines import fold_steps, store_shared
from rise.backend.emit.register_tiles import accumulate_in_thread
from rise.backend.emit.runs import is_whole_runs, load_runs, shifted
from rise.backend.emit.units import unit_tile
from rise.hardware.declarations import OpaqueLayout
from rise.ir import sizes
from rise.ir.analysis.accesses import reads_in
from rise.ir.build import substitute
from rise.ir.calls import WORD
from rise.ir.errors import ScheduleError
from rise.ir.indexed import WARP, Gen, Red, Store
from rise.ir.lowered import AddFragment, AsFragment, FillFragment, FoldTiles, MapAt, MapFragment, Mma
from rise.ir.sizes import Axis, Size
from rise.ir.terms import Term, Var, const
from rise.ir.types import scalar_of


@dataclass(frozen=True)
class Fragment:
    """`formula` of each `element` in `registers`, which `source` has spread over the threads."""

    source: Term
    registers: str
    element: Var
    formula: Term


@dataclass(frozen=True)
class Holder:
    """A thread's part in a fragment: the innermost pattern that computes it, and where that stands."""

    leaf: Gen | Mma
    scope: Scope

    @property
    def slots(self) -> int:
        frame = self.scope.frame
        return Tiling.of(self.leaf, frame).slots if isinstance(self.leaf, Mma) else math.prod(frame.shape(self.axes))

    @property
    def axes(self) -> tuple[Axis, ...]:
        """Those along which its slots lie. The last is that of its columns, and the others make its rows."""
        return self.leaf.roles[:2] if isinstance(self.leaf, Mma) else self.leaf.axes

    @property
    def run(self) -> tuple[Axis, int]:
        """Along which axis, and for how long, consecutive slots are neighbours."""
        if isinstance(self.leaf, Mma):
            return self.axes[-1], Tiling.of(self.leaf, self.scope.frame).primitive.c.run
        return self.axes[-1], self.scope.run(self.axes[-1])

    def offsets(self, thread: Size, slot: Size) -> list[Size]:
        if isinstance(self.leaf, Mma):
            return list(Tiling.of(self.leaf, self.scope.frame).position(thread, slot))
        return sizes.unravel(slot, self.scope.frame.shape(self.axes))

    def point(self, slot: Size) -> dict[Axis, Size]:
        return self.scope.point(self.axes, self.offsets(self.scope.thread, slot))

    def row(self, slot: Size) -> Size:
        """A number below `row_span`, which is the same for a thread's slots in one row."""
        return self.offsets(0, slot)[0] if isinstance(self.leaf, Mma) else slot // self.scope.frame.size(self.axes[-1])

    def column(self, slot: Size) -> Size:
        """Zero for a thread's first slot in a row."""
        return self.offsets(0, slot)[-1]

    @property
    def row_span(self) -> int:
        return math.prod(self.scope.frame.shape(self.axes[:-1]))

    @property
    def lanes_in_row(self) -> int:
        """How many neighbouring threads hold parts of the same rows."""
        if isinstance(self.leaf, Mma):
            return sum(self.offsets(thread, 0)[0] == 0 for thread in range(WARP))
        return dict(self.scope.frame.block_tile)[self.axes[-1]] // self.scope.frame.size(self.axes[-1])


def holder_of(term: Term, scope: Scope) -> Holder:
    while not isinstance(term, Gen | Mma):
        position, frame = next((n, frame) for n, frame in reversed(list(enumerate(frames(term, scope.frame)))) if frame)
        scope = unit_tile(term, scope) if isinstance(term, MapAt) else replace(scope, frame=frame)
        term = term.children[position]
    return Holder(term, scope)


@contextmanager
def each_of_run(kernel: Kernel, holder: Holder, first: Size, formula: Term) -> Iterator[tuple[Size, Expressions]]:
    """The slots of the run from `first`, after wide loads for `formula`. Past an axis's end, its last points serve."""
    (along, run), point, loaded = holder.run, holder.point(first), {}
    if is_whole_runs(along, point, run) and sizes.at_most(run, along.extent):
        runs = sizes.minimum(point[along] // run, along.extent // run - 1)
        point = {axis: sizes.minimum(at, axis.extent - 1) for axis, at in point.items()} | {along: runs * run}
        loaded = load_runs(kernel, along, point, run, formula)
    with kernel.code.loop("e", run, unroll=0) as step:
        at = Expressions(kernel, holder.scope, shifted(point, along, step), loose=True)
        at.known.update({read: [f"{name}[{step}]"] for read, name in loaded.items()})
        yield first + step, at


def compute_fragment(kernel: Kernel, term: Term, scope: Scope) -> Fragment:
    match term:
        case MapFragment(_, element, body, source):
            # Nothing is emitted yet: whoever reads the fragment applies the formula, so it needs no registers.
            inner = compute_fragment(kernel, source, scope)
            return replace(inner, formula=substitute(body, {element: inner.formula}))
        case Store(body=body):
            return compute_fragment(kernel, body, store_shared(kernel, term, scope))
        case FoldTiles(state=state, init=FillFragment() as first):
            holder = holder_of(term, scope)
            registers = _filled(kernel, holder, first, "acc")
            fold_steps(kernel, term, replace(scope, fragments={**scope.fragments, state: registers}), _accumulate)
            if isinstance(holder.leaf, Mma) and isinstance(contraction_of(holder.leaf).c, OpaqueLayout):
                settle(kernel, holder.leaf, holder.scope, registers)
            element = Var(f"{registers} element", scalar_of(state.type))
            return Fragment(term, registers, element, element)
    raise ScheduleError(f"{term.keyword}: a fragment begins with a fold over tiles")


def _filled(kernel: Kernel, holder: Holder, first: FillFragment, stem: str) -> str:
    registers = kernel.code.array(scalar_of(first.type), stem, holder.slots)
    with kernel.code.loop("slot", holder.slots, unroll=0) as slot:
        at = Expressions(kernel, holder.scope, holder.point(slot), loose=True)
        kernel.code.line(f"{registers}[{slot}] = {at.value(first.body)};")
    return registers


def _accumulate(kernel: Kernel, term: Term, scope: Scope) -> None:
    """One step of a fold, in place."""
    match term:
        case Store(body=body):
            stored = store_shared if scope.frame.level == "block" else _hold
            _accumulate(kernel, body, stored(kernel, term, scope))
            kernel.finish_products()
        case MapAt(body=body):
            _accumulate(kernel, body, unit_tile(term, scope))
        case Mma():
            _multiply(kernel, term, scope)
        case AddFragment(_, Mma() as part, total):
            registers = _multiply(kernel, part, scope)
            kernel.finish_products()
            with kernel.code.loop("slot", Holder(part, scope).slots, unroll=0) as slot:
                kernel.code.line(f"{scope.fragments[total]}[{slot}] += {registers}[{slot}];")
        case Gen(body=Red() as reduction):
            accumulate_in_thread(kernel, scope, term.axes, reduction)
        case _:
            raise ScheduleError(f"{term.keyword}: is not a step of a fold over tiles")


def _multiply(kernel: Kernel, term: Mma, scope: Scope) -> str:
    """Products that each add to the one before. Gives the registers that they all add to."""
    chain = [term]
    while isinstance(chain[0].c, Mma):
        chain.insert(0, chain[0].c)
    first = chain[0].c
    fresh = isinstance(first, FillFragment) and _filled(kernel, Holder(term, scope), first, "part")
    registers = fresh or scope.fragments[first]
    ready: dict[Term, str] = {x.a: _from_held(kernel, x.a, scope) for x in chain if is_held(x.a)}
    multiply(kernel, chain, replace(scope, fragments={**scope.fragments, **ready}), registers)
    return registers


def _hold(kernel: Kernel, store: Store, scope: Scope) -> Scope:
    """Computes a unit's products into registers. Gives the scope of the store's body."""
    products = {bind.variables[0]: bind.value for bind in store.binds if isinstance(bind.value, Mma)}
    fragments: dict[Term, str] = dict(scope.fragments)
    for variable, product in products.items():
        fragments[variable] = _multiply(kernel, product, scope)
        kernel.finish_products()
    return replace(scope, fragments=fragments, products={**scope.products, **products})


def _from_held(kernel: Kernel, operand: AsFragment, scope: Scope) -> str:
    """Each thread computes the operand from its own slots of the held products, and packs it into words."""
    code, reads, depth = kernel.code, reads_in(operand.body, "registers"), operand.axes[-1]
    holder, scalar = Holder(scope.products[reads[0].array], scope), scalar_of(operand.type)
    words = code.array(WORD, "a_fragment", holder.slots // 2)
    with code.loop("run", holder.slots // 2, unroll=0) as run:
        pair = code.array(scalar, "pair", 2)
        with each_of_run(kernel, holder, 2 * run, operand.body) as (slot, at):
            for read in reads:
                at.know(read, [f"{scope.fragments[read.array]}[{code.text(slot)}]"])
            value = at.value(operand.body)
            # Past the end of the depth, the other operand's zeros must not meet an infinity.
            if exists := code.below(holder.point(slot)[depth], depth.extent):
                value = f"{' && '.join(exists)} ? {value} : {scalars.literal(const(0, scalar))}"
            code.line(f"{pair}[{code.text(slot - 2 * run)}] = {value};")
        code.line(f"{words}[{code.text(run)}] = pack({pair}[0], {pair}[1]);")
    if contraction_of(scope.products[reads[0].array]).group:
        kernel.pin(words, holder.slots // 2)
    return words
