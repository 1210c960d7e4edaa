"""Translates the patterns whose value stays in registers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from rise.backend.check.demands import contraction_of
from rise.backend.check.primitives import is_held
from rise.backend.emit.expressions import Expressions
from rise.backend.emit.held import each_slot, know_registers, operand_from_held, spread_in_unit
from rise.backend.emit.holders import Holder, each_row, holder_of
from rise.backend.emit.kernel import Kernel, Scope
from rise.backend.emit.mma import multiply, settle
from rise.backend.emit.pipelines import fold_steps, store_shared
from rise.backend.emit.register_tiles import accumulate_in_thread
from rise.backend.emit.units import unit_tile
from rise.hardware.declarations import OpaqueLayout
from rise.ir.build import as_one, at_axes, items, substitute
from rise.ir.errors import ScheduleError
from rise.ir.indexed import Gen, Read, Red, Store
from rise.ir.lowered import AddFragment, FillFragment, FoldTiles, MapAt, MapFragment, Mma, Spread
from rise.ir.sizes import Axis, Size
from rise.ir.terms import Term, Var
from rise.ir.types import scalar_of


@dataclass(frozen=True)
class Fragment:
    """`formula` of each `element` in `registers`, of which `holder` is a thread's part."""

    registers: str
    element: Var
    formula: Term
    holder: Holder

    def know(self, at: Expressions, slot: Size) -> None:
        """Tells `at` all that the formula reads of registers."""
        at.know(self.element, [f"{self.registers}[{at.code.text(slot)}]"])
        know_registers(at, self.formula, self.holder, slot, self.holder.scope)


def compute_fragment(kernel: Kernel, term: Term, scope: Scope) -> Fragment:
    match term:
        case MapFragment(_, element, body, source):
            # Nothing is emitted yet: whoever reads the fragment applies the formula, so it needs no registers.
            inner = compute_fragment(kernel, source, scope)
            return replace(inner, formula=substitute(body, {element: inner.formula}))
        case Store(body=body):
            return compute_fragment(kernel, body, store_shared(kernel, term, scope))
        case FoldTiles(state=state, init=FillFragment() as first, carried=carried):
            holder, (own, *rest) = holder_of(term, scope), items(first.body)
            registers = _filled(kernel, holder, own, "acc")
            rows: dict[Term, str] = {
                x: spread_in_unit(kernel, Spread(term.rows, y), holder, scope)
                for x, y in zip(carried, rest, strict=True)
            }
            scope = replace(scope, fragments={**scope.fragments, state: registers, **rows}, carried=[*rows.values()])
            fold_steps(kernel, term, scope, _accumulate)
            if isinstance(holder.leaf, Mma) and isinstance(contraction_of(holder.leaf).c, OpaqueLayout):
                settle(kernel, holder.leaf, holder.scope, registers)
            element = Var(f"{registers} element", scalar_of(state.type))
            formula = as_one([element, *(Read(variable, at_axes(term.rows)) for variable in carried)])
            return Fragment(registers, element, formula, holder_of(term, scope))
    raise ScheduleError(f"{term.keyword}: a fragment begins with a fold over tiles")


def _filled(kernel: Kernel, holder: Holder, value: Term, stem: str) -> str:
    registers = kernel.code.array(scalar_of(value.type), stem, holder.slots)
    with kernel.code.loop("slot", holder.slots, unroll=0) as slot:
        at = Expressions(kernel, holder.scope, holder.point(slot), loose=True)
        kernel.code.line(f"{registers}[{slot}] = {at.value(value)};")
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
        case MapFragment(body=body, fragment=Mma() as product):
            _multiply(kernel, product, scope)
            _carry(kernel, items(body)[1:], Holder(product, scope))
        case AddFragment(_, Mma() as part, total):
            registers = _multiply(kernel, part, scope)
            kernel.finish_products()
            with kernel.code.loop("slot", Holder(part, scope).slots, unroll=0) as slot:
                kernel.code.line(f"{scope.fragments[total]}[{slot}] += {registers}[{slot}];")
        case Gen(body=Red() as reduction):
            accumulate_in_thread(kernel, scope, term.axes, reduction)
        case _:
            raise ScheduleError(f"{term.keyword}: is not a step of a fold over tiles")


def _carry(kernel: Kernel, values: Sequence[Term], holder: Holder) -> None:
    """Gives the rows their values for the next step."""
    with each_row(kernel, holder) as (slot, at):
        know_registers(at, as_one(values), holder, slot, holder.scope)
        results = [at.named(scalar_of(value.type), at.value(value)) for value in values]
        at.assign([f"{name}[{kernel.code.text(holder.row(slot))}]" for name in holder.scope.carried], results)


def _multiply(kernel: Kernel, term: Mma, scope: Scope) -> str:
    """Products that each add to the one before. Gives the registers that they all add to."""
    chain = [term]
    while isinstance(chain[0].c, Mma):
        chain.insert(0, chain[0].c)
    registers = _accumulator(kernel, chain[0].c, Holder(term, scope))
    ready: dict[Term, str] = {
        x.a: operand_from_held(kernel, x.a, _holder_along(x.a.axes[-1], scope), scope) for x in chain if is_held(x.a)
    }
    multiply(kernel, chain, replace(scope, fragments={**scope.fragments, **ready}), registers)
    return registers


def _accumulator(kernel: Kernel, first: Term, holder: Holder) -> str:
    scope = holder.scope
    if isinstance(first, FillFragment):
        return _filled(kernel, holder, first.body, "part")
    if not isinstance(first, MapFragment):
        return scope.fragments[first]
    kernel.finish_products()
    registers = scope.fragments[first.fragment]
    with each_slot(kernel, holder, first.body, scope) as (slot, at):
        at.know(first.element, [element := f"{registers}[{kernel.code.text(slot)}]"])
        kernel.code.line(f"{element} = {at.value(first.body)};")
    if contraction_of(holder.product).group:
        kernel.pin(registers, holder.slots)
    return registers


def _hold(kernel: Kernel, store: Store, scope: Scope) -> Scope:
    """Computes a unit's values into registers. Gives the scope of the store's body."""
    for bind in store.binds:
        value = bind.value
        if isinstance(value, Mma):
            registers, scope = _multiply(kernel, value, scope), replace(scope, held=(*scope.held, value))
            kernel.finish_products()
        else:
            assert isinstance(value, Spread)
            along = value.body.axes if isinstance(value.body, Red) else value.axes[len(scope.frame.rows) :]
            registers = spread_in_unit(kernel, value, _holder_along(along[0] if along else None, scope), scope)
        scope = replace(scope, fragments={**scope.fragments, bind.variables[0]: registers})
    return scope


def _holder_along(columns: Axis | None, scope: Scope) -> Holder:
    """That of a held product with those columns. All have the same rows."""
    for product in scope.held:
        if columns in (None, product.roles[1]):
            return Holder(product, scope)
    raise ScheduleError(f"store: a {scope.frame.level} holds no product whose layout its other values could take")
