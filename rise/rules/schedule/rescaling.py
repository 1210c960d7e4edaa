"""Rules that run sums in one pass with the maximum that they depend on, and correct them as it grows."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from rise.ir.analysis.accesses import reads_in
from rise.ir.build import at_axes, commutative_name, instantiate, items, op, replace, unused_name
from rise.ir.indexed import Bind, Gen, Read, Red, Store, over
from rise.ir.lowered import FillFragment, FoldTiles, MapFragment, Spread
from rise.ir.sizes import Axis, trips
from rise.ir.terms import Cast, Const, Op, Term, Tuple, Var, const
from rise.ir.traverse import postorder
from rise.ir.types import F32, Memory
from rise.rules.analysis import is_accumulating, main_reduction, names_in, outer_reductions
from rise.rules.rule import like, scheduling_rule
from rise.rules.schedule.folding import LONGEST_FOLD

_REGISTERS = Memory("registers")


class _Dependent(NamedTuple):
    """A `product` and perhaps a plain sum, with terms proportional to `weight`, which is `scale * exp(x - top)`."""

    product: Red
    top: Red
    sums: tuple[Red, ...]
    weight: Term
    scale: float


def _dependent(gen: Gen) -> _Dependent | None:
    product = main_reduction(gen.axes, gen.body)
    if product is None or product.type is not F32 or commutative_name(product.op) != "add":
        return None
    tops = [loop for loop in outer_reductions(product.body) if commutative_name(loop.op) == "maximum"]
    alike = len(tops) == len(product.axes) == 1 and [x.extent for x in tops[0].axes] == [product.axes[0].extent]
    if not alike or tops[0].init is not const(-math.inf, F32) or product.init is not const(0, F32):
        return None
    factors = product.body.args if isinstance(product.body, Op) and product.body.name == "multiply" else ()
    weights = [_uncast(factor) for factor in factors if tops[0] in postorder(factor)]
    match weights:
        case [Op("rounded", (Op("multiply", (exponential, Const() as constant)),))] if constant.value > 0:
            scale = float(constant.value)
        case [exponential]:
            scale = 1
        case _:
            return None
    if exponential is not Op("exp", (Op("subtract", (_over(product, tops[0]).body, tops[0])),)):
        return None
    total = product.replace(body=weights[0])
    return _Dependent(product, tops[0], (total,) * (total in outer_reductions(gen.body)), weights[0], scale)


def _over(product: Red, loop: Red) -> Red:
    return loop.replace(axes=product.axes, body=instantiate(loop.body, loop.axes, at_axes(product.axes)))


def _uncast(term: Term) -> Term:
    while isinstance(term, Cast) and term.to.kind == "f":
        term = term.value
    return term


@scheduling_rule(like(Gen, level="block", fragment=True))
def fuse_loops(gen: Gen) -> Iterator[Term]:
    """fragment(I, C[s, m, t]) = map_fragment(u => C[u.0, u.1, u.2], fragment(I, (s, m, t))), for loops over one axis

    For a product s and a sum t that depend on a maximum m.
    """
    if not isinstance(gen.body, Tuple) and (found := _dependent(gen)):
        loops = Tuple((found.product, found.top, *found.sums))
        totals = Var(unused_name("totals", names_in(gen)), loops.type)
        body = replace(gen.body, dict(zip(loops.items, items(totals), strict=True)))
        yield MapFragment(gen.axes, totals, body, gen.replace(body=loops))


@scheduling_rule(like(Gen, level="block", fragment=True, body=like(Tuple)))
def rescale(gen: Gen) -> Iterator[Term]:
    """fragment(I, (red(j, exp(x - m) * y), m = red(max, j, x), ...)) = fold_tiles(j, (acc, top, ...) => ...)

    Each step raises `top` to the maximum so far, and multiplies the sums by exp(its old value - its new one).
    """
    found = None if is_accumulating(gen) else _dependent(gen)
    if not found or items(gen.body) != (found.product, found.top, *found.sums):
        return
    (product, top, sums, weight, scale), taken = found, names_in(gen)
    rows = tuple(axis for axis in gen.axes if axis in top.free or axis.extent == 1)
    if len(rows) == len(gen.axes) or not 0 < trips(product.axes) <= LONGEST_FOLD:
        return
    state = Var(unused_name("acc", taken), over(gen.axes, F32), _REGISTERS)
    carried = tuple(
        Var(unused_name(stem, taken), over(rows, F32), _REGISTERS) for stem in ("top", "sum")[: 1 + len(sums)]
    )
    old_top, *old_sums = (Read(variable, at_axes(rows)) for variable in carried)
    top = _over(product, top)
    new_top, nothing = op("maximum", old_top, top), const(-math.inf, F32)
    # While a row has only -inf, its weights are 0, not exp(-inf - -inf).
    shift = op("where", op("equal", new_top, nothing), const(0, F32), new_top)
    factor, weights = _exp(old_top, shift), {weight: _exp(top.body, shift, scale)}
    step = Tuple(
        (
            replace(product, weights).replace(init=op("multiply", Read(state, at_axes(gen.axes)), factor)),
            new_top,
            *(
                op("add", op("multiply", old, factor), replace(x, weights))
                for old, x in zip(old_sums, sums, strict=True)
            ),
        )
    )
    first = FillFragment(gen.axes, Tuple((product.init, top.init, *(total.init for total in sums))))
    fold = FoldTiles(product.axes, state, gen.replace(body=step), first, rows=rows, carried=carried)
    totals = Var(unused_name("last", taken), gen.body.type)
    acc, last_top, *last_sums = items(totals)
    undefined = [op("where", op("equal", last_top, nothing), const(math.nan, F32), x) for x in (acc, *last_sums)]
    yield MapFragment(gen.axes, totals, Tuple((undefined[0], last_top, *undefined[1:])), fold)


def _exp(value: Term, shift: Term, scale: float = 1) -> Term:
    """The difference comes first, so that it is exactly 0 at the maximum."""
    exponent = op("multiply", op("subtract", value, shift), const(math.log2(math.e), F32))
    return op("exp2_flushed", exponent if scale == 1 else op("add", exponent, const(math.log2(scale), F32)))


@scheduling_rule(like(Gen, fragment=True, body=like(Tuple)))
def spread_rows(gen: Gen) -> Iterator[Term]:
    """fragment@L(I, (s, r...)) = store t = spread(rows, r) ...; map_fragment(u => (u, t...), fragment(I, s))

    For the values r of whole rows, and what their reductions take in, once the products under them are held.
    """
    step, *carried = items(gen.body)
    is_ready = isinstance(step, Red) and is_accumulating(gen) and gen.level in ("warp", "warpgroup")
    reductions = [part for part in postorder(gen.body) if isinstance(part, Red) and part is not step]
    if not is_ready or not isinstance(step, Red) or any(x.axes != step.axes for x in reductions):
        return
    rows = tuple(axis for axis in gen.axes if any(axis in value.free for value in carried) or axis.extent == 1)
    taken, binds, reads = names_in(gen), [], dict[Term, Term]()
    kept = dict.fromkeys((x.body for x in reductions), (*rows, *step.axes))
    kept |= dict.fromkeys((*reductions, *carried, *_row_values(step, rows)), rows)
    for part in (part for part in postorder(gen.body) if part in kept and not isinstance(part, Read)):
        variable = Var(
            unused_name("row" if kept[part] == rows else "tile", taken), over(kept[part], part.type), _REGISTERS
        )
        taken.add(variable.name)
        binds.append(Bind((variable,), Spread(kept[part], replace(part, reads))))
        reads[part] = Read(variable, at_axes(kept[part]))
    (state,) = (read for read in reads_in(step.init, "registers") if read.indices == at_axes(gen.axes))
    element = Var(unused_name("element", taken), step.type)
    first = MapFragment(gen.axes, element, replace(step.init, reads | {state: element}), state.array)
    product = gen.replace(body=step.replace(body=replace(step.body, reads), init=Read(first, at_axes(gen.axes))))
    yield Store(tuple(binds), MapFragment(gen.axes, element, replace(Tuple((element, *carried)), reads), product))


def _row_values(step: Red, rows: tuple[Axis, ...]) -> list[Term]:
    """The largest parts of it that are computed from registers, and are the same all along a row."""

    def is_steady(part: Term) -> bool:
        return {name for name in part.free if isinstance(name, Axis)} <= set(rows)

    parts = postorder(step.body, step.init, children=lambda part: () if is_steady(part) else part.children)
    return [part for part in parts if is_steady(part) and reads_in(part, "registers")]


RULES = (fuse_loops, rescale, spread_rows)
