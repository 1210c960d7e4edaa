"""Whether a trace with symbolic sizes is, at given sizes, the very program that tracing at those sizes gives.

It need not be: Python can tell a symbol from a number, a slice of a symbolic axis is not clamped, and a weak integer
wraps where Python's grows. So the two terms are compared, and nothing about the function is assumed.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, cast

from rise.ir import interpreter
from rise.ir.build import renamed
from rise.ir.errors import RiseError
from rise.ir.normalise import normalise
from rise.ir.patterns import Provided, Require
from rise.ir.sizes import Expr, Size, Symbol, substitute
from rise.ir.terms import Cast, Const, Idx, Lambda, Op, Term, Var, const
from rise.ir.traverse import postorder, rewrite
from rise.ir.types import I64, ArrayType, ScalarType, TupleType, Type

# The card rounds these as Python does.
_EXACT_ON_FLOATS = frozenset({"add", "subtract", "multiply", "divide", "negative", "sqrt", "where"})


def is_instance(concrete: Lambda, symbolic: Lambda, sizes: Mapping[Symbol, int]) -> bool:
    try:
        ours, theirs = _changed(concrete, {}), _changed(symbolic, sizes)
        # Some of the vocabulary is spelled otherwise for a symbol, and spellings converge in the normal form.
        return ours is theirs or _renamed(normalise(ours)) is _renamed(normalise(theirs))
    except RiseError:  # a condition does not hold
        return False


def resized(type_: Type, change: Callable[[Size], Size]) -> Type:
    """The type with each of its sizes changed, in the order in which they are written."""
    if isinstance(type_, ArrayType):
        return ArrayType(change(type_.size), resized(type_.element, change))
    if isinstance(type_, TupleType):
        return TupleType(tuple(resized(item, change) for item in type_.items), type_.names)
    return type_


def _renamed(root: Lambda) -> Lambda:
    names = dict.fromkeys(name for term in postorder(root) for name in term.bound)
    return _changed(root, {name: renamed(name, f"v{number}") for number, name in enumerate(names)})


def _changed(root: Lambda, values: Mapping[Any, Any]) -> Lambda:
    """With symbols, axes and variables replaced, where they are bound too."""

    def changed(field: Any) -> Any:
        if isinstance(field, tuple):
            return tuple(map(changed, field))
        if isinstance(field, Var):
            return values[field] if field in values else field.replace(declared=resized(field.declared, changed))
        return substitute(field, values) if isinstance(field, Expr) else field

    def rebuild(term: Term, children: list[Term]) -> Term:
        if isinstance(term, Var):
            return cast(Var, changed(term))
        others = {name: changed(field) for name, field in term.fields().items() if name not in term.subterms}
        return _simplified(term.with_children(children, **others))

    return cast(Lambda, rewrite(root, rebuild, lambda _: None))


def _simplified(term: Term) -> Term:
    """Does what Python, or tracing, would have done with the numbers."""
    match term:
        case Require(value):
            return value
        case Provided(value, Const() as number, int(low), int(high)) if low <= number.value <= high:
            return value
        case Idx(int(number)):
            return const(number, I64)
        case Op("greater" | "greater_equal" as name, (left, right)):  # Python turns `i < size` round
            return _simplified(Op(name.replace("greater", "less"), (right, left)))
        case Op("equal" | "not_equal" as name, (Const() as left, right)) if not isinstance(right, Const):
            return Op(name, (right, left))
        case Op() | Cast() if all(isinstance(child, Const) for child in term.children):
            assert isinstance(term.type, ScalarType)
            if isinstance(term, Cast) or term.type.kind != "f" or term.name in _EXACT_ON_FLOATS:
                return const(interpreter.evaluate(Lambda((), term)), term.type)
    return term
