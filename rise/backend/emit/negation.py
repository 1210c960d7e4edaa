"""Finds where a fault of ptxas could drop an integer negation: see `isolated` in the prelude.

nvcc makes negations of its own, out of `x * -1`, `~x + 1` or a table's entries, and they reach a minimum through
registers that no term shows. So if a kernel has any operation that could become one, all its extremes are isolated.
"""

from __future__ import annotations

from collections.abc import Sequence

from rise.ir import sizes
from rise.ir.sizes import Binary, Size
from rise.ir.terms import Cast, Const, Idx, Op, Term
from rise.ir.traverse import postorder
from rise.ir.types import BOOL, ScalarType

# Two shifts spread a bit, which is to negate it.
_NEGATING = ("negative", "subtract", "absolute", "invert", "bitwise_xor", "sign", "power", "left_shift", "right_shift")
_EXTREMES = ("minimum", "maximum", "fmin", "fmax")
# A multiple of a value that stays under this can neither wrap to a negative one nor move a low bit to the sign.
_LARGE_FACTOR = 1 << 15


def _is_integer(term: Term) -> bool:
    return isinstance(term.type, ScalarType) and term.type.kind in "iu"


def may_negate(terms: Sequence[Term]) -> bool:
    """Of a kernel's terms, each after its operands."""
    factors: dict[Term, int] = {}
    for term in filter(_is_integer, terms):
        match term:
            case Op("multiply", (value, Const() as factor) | (Const() as factor, value)) if _is_positive(factor):
                factors[term] = factors.get(value, 1) * factor.bits
            case Op("floor_divide", (_, Const() as divisor)) if _is_positive(divisor):
                pass
            case Op(name) if name in ("multiply", "floor_divide", *_NEGATING):
                return True
            case Cast(Idx(size)) if may_be_negation(size):
                return True
            case Op("add", args):
                factors[term] = sum(factors.get(arg, 1) for arg in args)
            case Op() | Cast():
                factors[term] = max(factors.get(arg, 1) for arg in term.children)
        if factors.get(term, 1) >= _LARGE_FACTOR:
            return True
    return False


def may_be_negation(index: Size) -> bool:
    """Whether an index, or a side of the minimum or maximum that it is, subtracts a variable and can be negative."""
    if isinstance(index, Binary) and index.operator in ("min", "max"):
        return may_be_negation(index.left) or may_be_negation(index.right)
    return any(atoms and weight < 0 for atoms, weight in sizes.monomials(index)) and sizes.bounds(index)[0] < 0


def _is_positive(constant: Const) -> bool:
    """The upper half of an unsigned type is negative to the hardware."""
    return 0 < constant.bits < 1 << 8 * constant.scalar.bytes - 1


def is_extreme(term: Op) -> bool:
    """Whether it may become a minimum or a maximum of integers, as a `where` that compares integers may."""
    if not _is_integer(term) or term.name != "where":
        return _is_integer(term) and term.name in _EXTREMES
    compared = postorder(term.args[0], children=lambda part: part.children if part.type is BOOL else ())
    sides = {side.value if isinstance(side, Cast) else side for side in term.args[1:]}
    return any(_is_integer(part) and (part in sides or not isinstance(part, Idx | Const)) for part in compared)
