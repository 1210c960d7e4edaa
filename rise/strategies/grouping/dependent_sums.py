"""Writes the maximum and the sum that a product's weights depend on into the product's own stage.

The rules can then run the three in one pass. A division of the weights by their sum moves past the product, and from
the scores on, everything but the weights themselves is in f32.
"""

from __future__ import annotations

from collections.abc import Mapping

from rise.ir.analysis.accesses import reads_in
from rise.ir.build import at_axes, cast, commutative_name, identity_of, inline_reads, instantiate, operator_of, replace
from rise.ir.indexed import Bind, Gen, Read, Red, Store
from rise.ir.sizes import Axis, trips
from rise.ir.terms import Cast, Const, Name, Op, Term, const
from rise.ir.types import BF16, F32, HALVES, scalar_of, shape_of
from rise.rules.analysis import operands, outer_reductions
from rise.rules.schedule.folding import LONGEST_FOLD
from rise.strategies.grouping.merging import readers_of
from rise.strategies.grouping.recomputing import is_fed, is_pointwise

# How many pointwise stages after a product are searched for a division by the sum.
STAGES_AFTER = 4


def gather_dependent_sums(store: Store) -> Store:
    products = [bind for bind in store.binds if isinstance(bind.value, Gen) and is_fed(bind.value)]
    if not products:
        return store
    stages: dict[Term, Gen] = {x.variables[0]: x.value for x in store.binds if isinstance(x.value, Gen)}
    readers = readers_of(store)
    changed: dict[Term, Gen] = {}
    for bind in products:
        changed |= _gathered(bind, stages, readers)
    return store.replace(binds=tuple(x.replace(value=changed[x]) if x in changed else x for x in store.binds))


def _bare(term: Term) -> Term:
    """Without roundings between f32 and halves."""
    while isinstance(term, Cast) and {term.to, term.value.type} <= {F32, *HALVES}:
        term = term.value
    return term


def _quotient(term: Term, stages: Mapping[Term, Gen]) -> tuple[Term, Term | None]:
    match _bare(term):
        case Op("divide", (numerator, divisor)):
            return _bare(numerator), _bare(divisor)
        case Op("rounded", (product,)):
            return _quotient(product, stages)
        case Op("multiply", factors):
            for numerator, factor in (factors, factors[::-1]):
                match _bare(_element(_bare(factor), stages)):
                    case Op("divide", (Const() as one, divisor)) if one.value == 1:
                        return _bare(numerator), _bare(divisor)
    return _bare(term), None


def _element(read: Term, stages: Mapping[Term, Gen]) -> Term:
    """The formula of the stage that is read, if one is."""
    if isinstance(read, Read) and read.array in stages:
        return instantiate(stages[read.array].body, stages[read.array].axes, read.indices)
    return read


def _summand(read: Term, name: str, along: Axis, stages: Mapping[Term, Gen]) -> Term | None:
    """If it reads a reduction by that operation over as many points, what that takes in at `along`."""
    loop = _element(read, stages)
    if loop is not _bare(loop):
        loop = _element(_bare(loop), stages)
    if type(loop) is not Red or commutative_name(loop.op) != name or along in loop.free:
        return None
    plain = [axis.extent for axis in loop.axes] == [along.extent] and loop.init is identity_of(
        name, scalar_of(loop.type)
    )
    return _bare(instantiate(loop.body, loop.axes, at_axes((along,)))) if plain else None


def _gathered(bind: Bind, stages: Mapping[Term, Gen], readers: Mapping[Name, list[Term]]) -> dict[Term, Gen]:
    stage = stages[bind.variables[0]]
    product = stage.body
    assert isinstance(product, Red)
    (along,), (weights,) = product.axes, (x for x in operands(stage.axes, product) if outer_reductions(x))
    numerator, divisor = _quotient(weights, stages)
    difference = _bare(numerator.args[0]) if isinstance(numerator, Op) and numerator.name == "exp" else None
    if not isinstance(difference, Op) or difference.name != "subtract" or trips(product.axes) > LONGEST_FOLD:
        return {}
    scores, largest = difference.args
    loop = _element(_bare(largest), stages)
    is_largest = type(loop) is Red and _summand(_bare(largest), "maximum", along, stages) is _bare(scores)
    if not is_largest or scores.type not in (F32, *HALVES) or not _rounds_alike(scores, largest, along, stages):
        return {}
    again = (Axis(f"{along.name} again", along.extent),)
    each = instantiate(cast(scores, F32), product.axes, at_axes(again))
    top = Red(operator_of("maximum", F32), again, each, identity_of("maximum", F32))
    weight = Op("exp", (Op("subtract", (cast(scores, F32), top)),))
    if divisor is not None and weights.type is BF16:
        # Weights that add up to at most 1 cannot make the product overflow before it is divided.
        weight = Op("rounded", (Op("multiply", (weight, const(1 / LONGEST_FOLD, F32))),))
    total, product = product.replace(body=weight), replace(product, {weights: cast(weight, scalar_of(weights.type))})
    if divisor is not None:
        is_sum = _summand(divisor, "add", along, stages) is numerator
        return {bind: stage.replace(body=Op("divide", (product, total)))} if is_sum else {}
    whole, last = stage.replace(body=product), bind
    for _ in range(STAGES_AFTER):
        later, *others = readers[last.variables[0]]
        if others or not isinstance(later, Bind) or not _follows(later, last, stages):
            break
        after = stages[later.variables[0]]
        body = instantiate(after.body, after.axes, at_axes(stage.axes))
        sums: dict[Term, Term] = {
            read: cast(total, scalar_of(read.type))
            for read in reads_in(body, "global")
            if _summand(read, "add", along, stages) is numerator
        }
        whole, last = stage.replace(body=inline_reads(replace(body, sums), {last.variables[0]: whole})), later
        if sums:
            return {later: whole}
    return {bind: stage.replace(body=product)}


def _rounds_alike(scores: Term, largest: Term, along: Axis, stages: Mapping[Term, Gen]) -> bool:
    """Whether `largest` is the maximum of the scores as they are rounded, and is not rounded further."""
    loop = _element(_bare(largest), stages)
    assert isinstance(loop, Red)
    taken = instantiate(loop.body, loop.axes, at_axes((along,)))
    return cast(taken, F32) is cast(scores, F32) and _bare(largest) in (largest, *largest.children)


def _follows(later: Bind, earlier: Bind, stages: Mapping[Term, Gen]) -> bool:
    """Whether it is pointwise, and reads `earlier` only in place."""
    if not is_pointwise(later) or shape_of(later.type) != shape_of(earlier.type):
        return False
    stage = stages[later.variables[0]]
    own = tuple(0 if axis.extent == 1 else axis for axis in stage.axes)
    reads = (read for read in reads_in(stage.body, "global") if read.array in earlier.variables)
    return all(read.indices in (at_axes(stage.axes), at_axes(own)) for read in reads)
