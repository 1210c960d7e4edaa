"""What the scheduling rules ask about a tile's body."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from rise.ir import sizes
from rise.ir.analysis.accesses import by_locality, reads_in
from rise.ir.analysis.nests import SHORT_LOOP, reductions_once
from rise.ir.build import commutative_name, unused_name
from rise.ir.indexed import Gen, Loop, Read, Red
from rise.ir.sizes import Axis, Binary, Polynomial, Size, trips
from rise.ir.terms import Cast, Op, Term, Tuple, free_in
from rise.ir.traverse import postorder
from rise.ir.types import F32, HALVES, ScalarType, scalar_of

LONG_PART = 1024
SHALLOWEST_PRODUCT, DEEPEST_TILE = 8, 256


def is_unbounded(length: Size) -> bool:
    """Whether it grows in step with a size that only a call tells. A count of long parts does not."""
    if isinstance(length, Binary) and length.operator in ("//", "exact") and sizes.at_most(LONG_PART, length.right):
        return False
    if isinstance(length, Polynomial):
        return any(is_unbounded(atom) for atoms, _ in length.terms for atom in atoms)
    return sizes.bounds(length)[1] >= sizes.LARGEST_SIZE // LONG_PART


def longest(axes: Sequence[Axis]) -> Axis:
    """The last of them, if several are as long."""
    return max(reversed(axes), key=lambda axis: sizes.typical(axis.extent))


def outer_reductions(body: Term) -> list[Red]:
    """The reductions that no other loop encloses."""
    terms = postorder(body, children=lambda term: () if isinstance(term, Red | Loop) else term.children)
    return [term for term in terms if type(term) is Red]


def unreduced_axes(gen: Gen) -> tuple[Axis, ...]:
    """The axes along which none of the long reductions varies, or none at all if all are short."""
    reductions = reductions_once(gen.body)
    long = [reduction for reduction in reductions if trips(reduction.axes) > SHORT_LOOP]
    varying = free_in(long or reductions)
    return tuple(axis for axis in gen.axes if axis not in varying and axis.extent != 1)


def is_accumulating(gen: Gen) -> bool:
    """Whether `gen` is one step of a fold over tiles."""
    step = first_loop(gen)
    return step is not None and bool(reads_in(step.init, "registers"))


def first_loop(gen: Gen) -> Red | None:
    """The reduction that is its body, or that comes before the values of rows in it."""
    first = gen.body.items[0] if isinstance(gen.body, Tuple) and gen.body.items else gen.body
    return first if isinstance(first, Red) else None


def operands(axes: Sequence[Axis], reduction: Red) -> list[Term]:
    """The largest parts of a reduction's body that stay the same along one of `axes`, below any widening cast."""
    axes = [axis for axis in axes if axis in reduction.body.free]

    def is_reused(term: Term) -> bool:
        return isinstance(term.type, ScalarType) and not term.free.issuperset(axes) and not _widens(term)

    def descend(term: Term) -> Iterable[Term]:
        return () if is_reused(term) or isinstance(term, Read | Red | Loop) else term.children

    found = postorder(reduction.body, children=descend)
    return [term for term in found if is_reused(term) and not term.free.isdisjoint(reduction.axes)]


def _widens(term: Term) -> bool:
    """A half is narrow enough already, and is what tensor cores take. To them, TF32 is a narrow type too."""
    if isinstance(term, Op):
        return term.name == "truncate_tf32"
    return isinstance(term, Cast) and term.to not in HALVES and term.to.bytes > scalar_of(term.value.type).bytes


def reuses_operands(axes: Sequence[Axis], reduction: Red) -> bool:
    """Whether a tile of outputs shares what it reads, in two directions."""
    reused = operands(axes, reduction)
    directions = {term.free.intersection(axes) for term in reused} - {frozenset()}
    distinct = all(axis in reduction.free or axis.extent == 1 for axis in axes)
    return isinstance(reduction.type, ScalarType) and distinct and len(directions) > 1


def main_reduction(axes: Sequence[Axis], body: Term) -> Red | None:
    """The longest outer reduction whose operands a tile of `body` over `axes` shares: a contraction."""
    candidates = [term for term in outer_reductions(body) if reuses_operands(axes, term)]
    return max(candidates, key=lambda reduction: trips(reduction.axes), default=None)


def reduced_contraction(gen: Gen) -> tuple[Red, Red] | None:
    """A reduction along one axis, and a contraction in it over that axis and those of `gen`."""
    for outer in outer_reductions(gen.body):
        if len(outer.axes) == 1 and (inner := main_reduction((*gen.axes, *outer.axes), outer.body)):
            return outer, inner
    return None


def feeding_products(axes: Sequence[Axis], reduction: Red) -> dict[Red, tuple[Axis, ...]]:
    """The short products of halves that one operand of a contraction is computed from, with their results' axes."""
    inner = [loop for loop in outer_reductions(reduction.body) if not loop.free.isdisjoint(reduction.axes)]
    if not inner or len(reduction.axes) != 1:
        return {}
    fed = [part for part in operands(axes, reduction) if outer_reductions(part)]
    found = {product: (*(axis for axis in axes if axis in product.free), *reduction.axes) for product in inner}
    alike = len(set(found.values())) == len(fed) == 1 and set(inner) <= set(outer_reductions(fed[0]))
    fits = alike and fed[0].type in HALVES and all(is_short_product(own, product) for product, own in found.items())
    return found if fits else {}


def is_short_product(axes: Sequence[Axis], reduction: Red) -> bool:
    """Whether it is a product of halves for tensor cores, whose whole depth one shared tile can hold."""
    depth = reduction.axes[0].extent if len(reduction.axes) == 1 else None
    short = isinstance(depth, int) and SHALLOWEST_PRODUCT <= depth <= DEEPEST_TILE
    return short and not outer_reductions(reduction.body) and is_product_of_halves(axes, reduction)


def is_product_of_halves(axes: Sequence[Axis], reduction: Red) -> bool:
    match reduction.body:
        case Op("multiply", (Cast(left), Cast(right))) if left.type is right.type and left.type in HALVES:
            is_sum = reduction.type is F32 and commutative_name(reduction.op) == "add"
            return is_sum and reuses_operands(axes, reduction) and set(operands(axes, reduction)) == {left, right}
    return False


def contraction_in(gen: Gen) -> tuple[tuple[Axis, ...], Red] | None:
    """The axes of the results of a contraction of either kind, and the contraction."""
    if nested := reduced_contraction(gen):
        return (*gen.axes, *nested[0].axes), nested[1]
    reduction = main_reduction(gen.axes, gen.body)
    return (gen.axes, reduction) if reduction else None


def needs_depth_last(operand: Term, reduction: Red) -> bool:
    """Whether it is of a narrow type that, unlike halves, no instruction transposes as it loads."""
    widened = any(_widens(term) and term.children[0] is operand for term in postorder(reduction.body))
    return widened and scalar_of(operand.type).bytes != 2


def storage_axes(operand: Term, axes: Sequence[Axis], reduction: Red, depth_last: bool = False) -> tuple[Axis, ...]:
    """The axes to store an operand over: those that all operands have, then the rest in their order in memory.

    Of several reduced axes, only the longest, the depth along which steps are taken, may come last.
    """
    parts = [part for part in operands(axes, reduction) if not part.free.isdisjoint(axes)]
    own = [axis for axis in (*axes, *reduction.axes) if axis in operand.free]
    batch = [axis for axis in own if axis in axes and all(axis in part.free for part in parts)]
    batch += [axis for axis in own if axis in reduction.axes and axis is not longest(reduction.axes)]
    rest = by_locality(operand, (axis for axis in own if axis not in batch))
    return (*batch, *sorted(rest, key=lambda axis: depth_last and axis in reduction.axes))


def name_after(operand: Term, suffix: str, taken: set[str]) -> str:
    """A name for a copy of `operand`, after the array that it reads."""
    arrays = [name.name for read in reads_in(operand, "global") for name in read.array.free]
    name = unused_name(f"{arrays[-1].removesuffix('_packed') if arrays else 'operand'}_{suffix}", taken)
    taken.add(name)
    return name


def names_in(term: Term) -> set[str]:
    return {name.name for part in postorder(term) for name in (*part.bound, *part.free)}
