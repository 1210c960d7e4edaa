"""Rules for a product whose operand is computed from other products, which then never leave the registers."""

from __future__ import annotations

from collections.abc import Iterator

from rise.ir.analysis.accesses import reads_in
from rise.ir.build import at_axes, replace, unused_name
from rise.ir.indexed import Bind, Gen, Read, Red, Store, over
from rise.ir.lowered import FillFragment
from rise.ir.sizes import Axis
from rise.ir.terms import Term, Var
from rise.ir.types import Memory
from rise.rules.analysis import (
    feeding_products,
    first_loop,
    is_accumulating,
    names_in,
    operands,
    outer_reductions,
    storage_axes,
)
from rise.rules.rule import like, scheduling_rule
from rise.rules.schedule.staging import SWIZZLED, in_shared


def _products(gen: Gen) -> dict[Red, tuple[Axis, ...]]:
    """Those that feed its reduction. Another loop in that has to be fused with it first."""
    step = first_loop(gen)
    found = feeding_products(gen.axes, step) if step else {}
    return found if step and (step is not gen.body or len(outer_reductions(step.body)) == len(found)) else {}


def _feeding_operands(gen: Gen) -> dict[Term, tuple[Axis, ...]]:
    return {
        part: storage_axes(part, axes, product)
        for product, axes in _products(gen).items()
        for part in operands(axes, product)
        if not reads_in(part, "shared")
    }


@scheduling_rule(like(Gen, level="block", fragment=True))
def stage_once(gen: Gen) -> Iterator[Term]:
    """fragment@block(I, red(j, C[s])) = store t = gen@block(axes of s, s) in shared; fragment@block(I, red(j, C[t]))

    For each operand s of a product inside the reduction that does not vary with j.
    """
    step = first_loop(gen)
    parts = {x: axes for x, axes in _feeding_operands(gen).items() if step and x.free.isdisjoint(step.axes)}
    if parts and not is_accumulating(gen):
        yield in_shared(gen, parts, SWIZZLED)


@scheduling_rule(stage_once.left)
def stage_through(gen: Gen) -> Iterator[Term]:
    """fragment@block(I, C[s]) = store t = gen@block(axes of s, s) in shared; fragment@block(I, C[t])

    For each operand s that is no product, both of the reduction and of the products inside it.
    """
    step, inner = first_loop(gen), _feeding_operands(gen) if is_accumulating(gen) else {}
    if step and inner and not any(part.free.isdisjoint(step.axes) for part in inner):
        own = {x: storage_axes(x, gen.axes, step) for x in operands(gen.axes, step) if not outer_reductions(x)}
        yield in_shared(gen, inner | own, SWIZZLED)


@scheduling_rule(like(Gen, fragment=True))
def hold(gen: Gen) -> Iterator[Term]:
    """fragment@L(I, red(j, C[s])) = store t = fragment@L(axes of s, s) in registers; fragment@L(I, red(j, C[t]))

    For each product s of shared tiles, where L is a warp or a warpgroup.
    """
    products = _products(gen) if gen.level in ("warp", "warpgroup") else {}
    if products and not any(reads_in(product.body, "global") for product in products):
        taken, binds, reads = names_in(gen), [], dict[Term, Term]()
        for product, axes in products.items():
            held = Var(unused_name("held", taken), over(axes, product.type), Memory("registers"))
            taken.add(held.name)
            afresh = product.replace(init=Read(FillFragment(axes, product.init), at_axes(axes)))
            binds.append(Bind((held,), gen.replace(axes=axes, body=afresh)))
            reads[product] = Read(held, at_axes(axes))
        yield Store(tuple(binds), gen.replace(body=replace(gen.body, reads)))


RULES = (stage_once, stage_through, hold)
