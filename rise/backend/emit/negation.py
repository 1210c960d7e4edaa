"""Finds where a fault of ptxas could drop an integer negation: see `isolated` in the prelude.

nvcc makes negations of its own, out of `x * -1`, `~x + 1` or a table's entries, and they reach a minimum through
registers that no term shows. So if a kernel has any operation that could become one, all its extremes are isolated.
"""

from __future__ import annotations

from rise.ir import sizes
from rise.ir.sizes import Binary, Size
from rise.ir.terms import Cast, Const, Idx, Op, Term
from rise.ir.traverse import postorder
from rise.ir.types import BOOL, ScalarType

_NEGATING = ("negative", "subtract", "absolute", "invert", "bitwise_xor", "sign", "floor_divide", "power")
_EXTREMES = ("minimum", "maximum", "fmin", "fmax")


def _is_integer(term: Term) -> bool:
    return isinstance(term.type, ScalarType) and term.type.kind in "iu"


def may_negate(term: Term) -> bool:
    match term:
        case Op("multiply" | "floor_divide", args) if _is_integer(term) and any(map(_is_small_and_positive, args[1:])):
            return False
        case Op("multiply", (left, _)):
            return _is_integer(term) and not _is_small_and_positive(left)
        case Op(name):
            return _is_integer(term) and name in _NEGATING
        case Cast(Idx(size)):
            return _is_integer(term) and may_be_negation(size)
    return False


def may_be_negation(index: Size) -> bool:
    """Whether an index, or a side of the minimum or maximum that it is, subtracts a variable and can be negative."""
    if isinstance(index, Binary) and index.operator in ("min", "max"):
        return may_be_negation(index.left) or may_be_negation(index.right)
    return any(atoms and weight < 0 for atoms, weight in sizes.monomials(index)) and sizes.bounds(index)[0] < 0


def _is_small_and_positive(term: Term) -> bool:
    """The upper half of an unsigned type is negative to the hardware."""
    return isinstance(term, Const) and 0 < term.bits < 1 << 8 * term.scalar.bytes - 1


def is_extreme(term: Op) -> bool:
    """Whether it may become a minimum or a maximum of 32-bit registers, as a `where` that compares its sides does."""
    if not isinstance(term.type, ScalarType) or not _is_integer(term) or term.type.bytes > 4:
        return False
    if term.name != "where":
        return term.name in _EXTREMES
    compared = postorder(term.args[0], children=lambda part: part.children if part.type is BOOL else ())
    return not set(term.args[1:]).isdisjoint(compared)
