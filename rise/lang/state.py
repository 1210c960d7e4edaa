"""Finds the type of a loop's state: the one that a step leaves unchanged.

A Python number in the initial state is open: it takes the type and the shape that the step gives back in its place.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from rise.ir.errors import RiseError, RiseTypeError
from rise.ir.terms import Lambda, Term, Tuple
from rise.ir.types import BOOL, I64, ScalarType, TupleType, Type, leaf_types, scalar_of, shape_of
from rise.lang.context import current
from rise.lang.dtypes import converts, extremes
from rise.lang.numpy.elementwise import fill
from rise.lang.numpy.scalars import U64
from rise.lang.operands import call, field_names, function_of, kind_of, operand, parameter_names, term_of
from rise.lang.outlines import leaves_of, parts_of, view
from rise.lang.public import Function
from rise.lang.values import is_python_number, is_weak, items_of, wrap

_SPARE_ROUNDS = 4
"""Beyond one for each leaf: a number may pass from int to float to a strong type to an array."""


@dataclass(frozen=True)
class _Leaf:
    type: Type
    weak: bool = False


class State:
    """The state of one loop. Its leaves are what `init` holds under its Python tuples and dicts."""

    def __init__(self, pattern: str, f: Function, init: Any, element: Type | None = None) -> None:
        self._pattern, self._f, self._template = pattern, f, init
        self._elements = [] if element is None else [element]
        self._names = parameter_names(pattern, f, 1 + len(self._elements))
        self._given = [operand(value) for value in leaves_of(init)]
        self._leaves = [_leaf(value) for value in self._given]
        self._open = [is_weak(value) for value in self._given]

    def settle(self) -> Lambda | None:
        """The step, traced at the type that it leaves unchanged; None inside a probe, where types are enough."""
        if any(self._open):
            self._guess()
        for _ in range(len(self._leaves) + _SPARE_ROUNDS):
            before = self._leaves
            # Tracing each of `d` nested loops twice would take time 2^d. So a probe trusts a guess that looks complete.
            if current().probing and any(self._open) and self._looks_complete():
                return None
            step = self._step()
            if self._leaves == before:
                return step
        raise RiseTypeError(
            f"{self._pattern}: no type of the state is left unchanged by a step: "
            f"it turns {step.params[0].type} into {step.body.type}"
        )

    def initial(self) -> Term:
        for value, leaf in zip(self._given, self._leaves, strict=True):
            if is_weak(value) and not _holds(leaf.type, value) and not (is_python_number(value) and value in (0, 1)):
                raise RiseTypeError(
                    f"{self._pattern}: the state starts as {term_of(value).type}, but a step gives {leaf.type}"
                )
        return self._pack(self._given)

    def view(self, term: Term) -> Any:
        """What the user's code sees of a state."""
        return view(self._template, term, (leaf.weak for leaf in self._leaves))

    def _guess(self) -> None:
        try:
            with current().probe():
                self._step()
        except RiseError as error:
            # The step may need the state to be an array or a tuple already, as its elements are.
            shaped = self._like_element()
            if shaped is None:
                raise
            self._leaves = shaped
            try:
                with current().probe():
                    self._step()
            except RiseError:
                raise error from None

    def _like_element(self) -> list[_Leaf] | None:
        types = _leaf_types(self._template, self._elements[0]) if self._elements else None
        if types is None or all(isinstance(type_, ScalarType) for type_ in types):
            return None
        return [_Leaf(t) if free else leaf for t, free, leaf in zip(types, self._open, self._leaves, strict=True)]

    def _looks_complete(self) -> bool:
        """Whether no leaf is likely to pass a type or a shape on to another in a later round."""
        return len(self._leaves) == 1 or not any(leaf.weak or shape_of(leaf.type) for leaf in self._leaves)

    def _step(self) -> Lambda:
        """Traces the step, and moves the open leaves to the types that it gives."""
        type_ = _build_type(self._template, iter(self._leaves))

        def body(state: Term, *elements: Term) -> Term:
            result = call(self._pattern, self._f, self.view(state), *map(wrap, elements))
            values = _match(self._template, result)
            if values is None:
                raise self._changes(type_, result)
            moved = [_after(leaf, value) for leaf, value in zip(self._leaves, values, strict=True)]
            if any(new != old and not free for new, old, free in zip(moved, self._leaves, self._open, strict=True)):
                raise self._changes(type_, result)
            self._leaves = moved
            return self._pack(values)

        return function_of(body, [type_, *self._elements], self._names)

    def _changes(self, type_: Type, result: Any) -> RiseError:
        return RiseTypeError(
            f"{self._pattern}: a step turns the state {type_} into {term_of(result).type}, but must keep its type"
        )

    def _pack(self, values: Sequence[Any]) -> Term:
        terms = [
            fill(self._pattern, value, leaf.type) if is_weak(value) else term_of(value)
            for value, leaf in zip(values, self._leaves, strict=True)
        ]
        return _build(self._template, iter(terms))


def _leaf(value: Any) -> _Leaf:
    if type(value) is int and value > extremes(I64)[1]:
        return _Leaf(U64)
    type_ = term_of(value).type
    return _Leaf(type_, is_weak(value) and type_ is not BOOL)


def _holds(type_: Type, number: Any) -> bool:
    """Whether a weak number can take this type with no change of kind."""
    return all(converts(kind_of(number), scalar_of(leaf)) for leaf in leaf_types(type_))


def _after(leaf: _Leaf, value: Any) -> _Leaf:
    return leaf if is_weak(value) and _holds(leaf.type, value) else _leaf(value)


def _build(template: Any, terms: Iterator[Term]) -> Term:
    parts = parts_of(template)
    return next(terms) if parts is None else Tuple(tuple(_build(p, terms) for p in parts), field_names(template))


def _build_type(template: Any, leaves: Iterator[_Leaf]) -> Type:
    parts = parts_of(template)
    if parts is None:
        return next(leaves).type
    return TupleType(tuple(_build_type(part, leaves) for part in parts), field_names(template))


def _match(template: Any, result: Any) -> list[Any] | None:
    """What `result` has at each leaf of the template, or None if it is built otherwise."""
    parts = parts_of(template)
    if parts is None:
        return [result if is_weak(result) else term_of(result)]
    if isinstance(result, list) and isinstance(template, tuple):
        result = tuple(result)
    if not isinstance(result, tuple | dict):
        term = term_of(result)
        if not isinstance(term.type, TupleType):
            return None
        result = items_of(term) if term.type.names is None else dict(zip(term.type.names, items_of(term), strict=True))
    if len(result) != len(parts) or set(field_names(result) or ()) != set(field_names(template) or ()):
        return None
    items = [result[name] for name in template] if isinstance(template, dict) else result
    matched = [_match(part, item) for part, item in zip(parts, items, strict=True)]
    return None if any(found is None for found in matched) else [leaf for found in matched for leaf in found or ()]


def _leaf_types(template: Any, type_: Type) -> list[Type] | None:
    parts = parts_of(template)
    if parts is None:
        return [type_]
    if not isinstance(type_, TupleType) or len(type_.items) != len(parts):
        return None
    found = [_leaf_types(part, item) for part, item in zip(parts, type_.items, strict=True)]
    return None if None in found else [leaf for types in found for leaf in types or ()]
