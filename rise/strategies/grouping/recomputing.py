"""Computes a short product in each loop that reads it, which tensor cores do faster than memory could return it."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence

from rise.ir import sizes
from rise.ir.build import inline_reads
from rise.ir.indexed import Bind, Gen, Loop, Read, Red, Store
from rise.ir.sizes import Size, trips
from rise.ir.terms import Name, Term
from rise.ir.traverse import postorder
from rise.ir.types import ScalarType
from rise.rules.algebra.sums import factor_weights
from rise.rules.analysis import (
    DEEPEST_TILE,
    feeding_products,
    is_product_of_halves,
    is_short_product,
    operands,
    outer_reductions,
    reduced_contraction,
)
from rise.strategies.grouping.inlining import UNSTORABLE
from rise.strategies.grouping.merging import MOST_REDUCTIONS, readers_of

# Reductions alone do not recompute a product with fewer elements, which the L2 cache can hold.
CACHED_ELEMENTS = 1 << 23
# A block takes a strip of rows through the whole loop. So a long loop needs enough strips to fill a device.
FEWEST_ROWS, ROWS_TO_FILL, LONG_LOOP = 32, 4096, 512
# Two products whose other sides add up to more are bound by arithmetic anyway, and are faster apart.
THIN_SIDES = 384
MOST_STAGES = 64


def recompute_products(store: Store) -> Store:
    """`store` has no unused stage."""
    stages = (bind for bind in store.binds if is_pointwise(bind))
    pointwise: dict[Term, Gen] = {x.variables[0]: x.value for x in stages if isinstance(x.value, Gen)}
    readers = readers_of(store)
    changed: dict[Term, Gen] = {}
    for bind in store.binds:
        if bind not in changed and (product := _as_product(bind, pointwise)):
            changed |= _inlined(bind, product, store.binds, readers, changed)
    return store.replace(binds=tuple(x.replace(value=changed[x]) if x in changed else x for x in store.binds))


def is_pointwise(bind: Bind) -> bool:
    stage = bind.value
    is_scalar = isinstance(stage, Gen) and isinstance(stage.body.type, ScalarType)
    return is_scalar and not any(isinstance(term, Red | Loop) for term in postorder(stage))


def _expanded(stage: Gen, formulas: Mapping[Term, Gen]) -> Gen:
    return stage.replace(body=inline_reads(stage.body, formulas))


def _as_product(bind: Bind, pointwise: Mapping[Term, Gen]) -> Gen | None:
    """The stage with its summand written out, if that shows it to be a short product, perhaps times a constant."""
    stage = bind.value
    if not isinstance(stage, Gen) or type(stage.body) is not Red or trips(stage.body.axes) > DEEPEST_TILE:
        return None
    if isinstance(stage.body.body, Read):
        stage = _expanded(stage, pointwise)
    scaled = (stage.replace(body=x) for x in factor_weights.right(_expanded(stage, pointwise).body))
    candidates = itertools.chain([stage], scaled)
    return next((x for x in candidates if is_short_product(x.axes, outer_reductions(x.body)[0])), None)


def _inlined(
    first: Bind,
    product: Gen,
    binds: Sequence[Bind],
    readers: Mapping[Name, list[Term]],
    changed: Mapping[Term, Gen],
) -> dict[Term, Gen]:
    """The loops that `first` reaches through pointwise stages, with all those written out; or none of them."""
    pending, reached = [first], set[Term]()
    while pending:
        for reader in readers[pending.pop().variables[0]]:
            if not isinstance(reader, Bind) or not isinstance(reader.value, Gen) or len(reached) > MOST_STAGES:
                return {}
            pending += [reader] * (reader not in reached and is_pointwise(reader))
            reached.add(reader)
    formulas: dict[Term, Gen] = {first.variables[0]: product}
    ends: dict[Term, Gen] = {}
    for bind in filter(reached.__contains__, binds):
        assert isinstance(bind.value, Gen)
        stage = _expanded(changed.get(bind, bind.value), formulas)
        if is_pointwise(bind):
            formulas[bind.variables[0]] = stage
        else:
            ends[bind] = stage
    fed = [stage for stage in ends.values() if is_fed(stage)]
    fits = len(ends) <= MOST_REDUCTIONS and all(stage in fed or _reduces_rows(stage) for stage in ends.values())
    elements = trips(product.axes)
    is_thin = bool(fed) and (_sides(fed[0]) <= THIN_SIDES or elements > UNSTORABLE)
    pays = (fed or elements > CACHED_ELEMENTS) if len(ends) > 1 else is_thin
    return ends if fits and pays and all(map(_fills_a_device, ends.values())) else {}


def is_fed(stage: Gen) -> bool:
    """Whether it is a product that takes an operand from others, and whose rows one unit can hold whole."""
    step = stage.body
    if type(step) is not Red or not is_product_of_halves(stage.axes, step):
        return False
    return bool(feeding_products(stage.axes, step)) and sizes.within(_columns(stage) - 2, DEEPEST_TILE - 1)


def _feeding(stage: Gen) -> Red:
    assert isinstance(stage.body, Red)
    return outer_reductions(stage.body.body)[0]


def _columns(stage: Gen) -> Size:
    return sizes.product(axis.extent for axis in stage.axes if axis not in _feeding(stage).free)


def _sides(stage: Gen) -> int:
    return sizes.typical(_columns(stage)) + trips(_feeding(stage).axes)


def _reduces_rows(stage: Gen) -> bool:
    nested = reduced_contraction(stage)
    return nested is not None and nested[0] is stage.body and outer_reductions(nested[0].body) == [nested[1]]


def _fills_a_device(stage: Gen) -> bool:
    assert isinstance(stage.body, Red)
    product, steps = _feeding(stage), stage.body.axes
    rows = [axis for axis in stage.axes if axis in product.free]
    along = [part for part in operands((*rows, *steps), product) if not part.free.isdisjoint(steps)]
    shared = [axis for axis in rows if not any(axis in part.free for part in along)]
    tall = any(trips((axis,)) >= FEWEST_ROWS for axis in shared)
    is_brief = trips(steps) <= LONG_LOOP or trips((*steps, *product.axes)) <= LONG_LOOP * DEEPEST_TILE // 2
    return tall and (trips(rows) >= ROWS_TO_FILL or is_brief)
