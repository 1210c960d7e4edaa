"""Integer expressions, for array sizes and for indices.

A `Size` is an `int` or an `Expr`. Expressions are interned polynomials over atoms in a canonical form, so `==`
compares them structurally. Division floors, as in Python, and divisors are positive.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, TypeAlias

from rise.ir.interning import Interned

LARGEST_SIZE = 1 << 40
TYPICAL_SIZE = 1 << 13

Size: TypeAlias = "int | Expr"
Monomial: TypeAlias = "tuple[Expr, ...]"


class Expr(Interned):
    """An integer that is not known until a call, or until a loop runs."""

    def __add__(self, other: Size) -> Size:
        return _add(self, other) if isinstance(other, int | Expr) else NotImplemented

    __radd__ = __add__

    def __mul__(self, other: Size) -> Size:
        return _multiply(self, other) if isinstance(other, int | Expr) else NotImplemented

    __rmul__ = __mul__

    def __neg__(self) -> Size:
        return self * -1

    def __sub__(self, other: Size) -> Size:
        return self + -other if isinstance(other, int | Expr) else NotImplemented

    def __rsub__(self, other: Size) -> Size:
        return -self + other

    def __floordiv__(self, other: Size) -> Size:
        return _divide(self, other) if isinstance(other, int | Expr) else NotImplemented

    def __rfloordiv__(self, other: Size) -> Size:
        return _divide(other, self) if isinstance(other, int) else NotImplemented

    def __mod__(self, other: Size) -> Size:
        return _remainder(self, other) if isinstance(other, int | Expr) else NotImplemented

    def __rmod__(self, other: Size) -> Size:
        return _remainder(other, self) if isinstance(other, int) else NotImplemented

    def __lshift__(self, bits: int) -> Size:
        return self * (1 << bits) if isinstance(bits, int) else NotImplemented

    def __rshift__(self, bits: int) -> Size:
        return self // (1 << bits) if isinstance(bits, int) else NotImplemented

    def __and__(self, mask: int) -> Size:
        if not isinstance(mask, int) or mask < 0:
            return NotImplemented
        lowest = mask & -mask
        above = mask + lowest & -(mask + lowest)
        return mask and self // lowest % (above // lowest) * lowest + (self & mask - (above - lowest))

    def __repr__(self) -> str:
        return self.text

    @cached_property
    def text(self) -> str:
        """The expression in Python's syntax."""
        match self:
            case Symbol(name) | Axis(name):
                return name
            case Binary("//" | "%" as operator, left, right):
                return f"{_factor_text(left)} {operator} {_factor_text(right)}"
            case Binary(operator, left, right):
                return f"{operator}({left}, {right})"
        return polynomial_text(self, _factor_text)

    @cached_property
    def variables(self) -> frozenset[Symbol | Axis]:
        match self:
            case Symbol() | Axis():
                return frozenset({self})
            case Binary(_, left, right):
                return variables(left) | variables(right)
        return frozenset().union(*(atom.variables for atoms, _ in monomials(self) for atom in atoms))

    @cached_property
    def interval(self) -> tuple[int, int]:
        match self:
            case Symbol():
                return 0, LARGEST_SIZE
            case Axis(_, extent):
                return 0, max(bounds(extent)[1] - 1, 0)
            case Binary("min", left, right):
                return min(bounds(left)[0], bounds(right)[0]), min(bounds(left)[1], bounds(right)[1])
            case Binary("max", left, right):
                return max(bounds(left)[0], bounds(right)[0]), max(bounds(left)[1], bounds(right)[1])
            case Binary("%", _, right):
                return 0, max(bounds(right)[1] - 1, 0)
            case Binary(_, left, right):
                corners = [a // max(b, 1) for a in bounds(left) for b in bounds(right)]
                return min(corners), max(corners)
        low = high = 0
        for atoms, coefficient in monomials(self):
            corners = [coefficient]
            for atom in atoms:
                corners = [a * b for a in (min(corners), max(corners)) for b in atom.interval]
            low, high = low + min(corners), high + max(corners)
        return low, high


@dataclass(frozen=True, eq=False, repr=False)
class Symbol(Expr):
    """A size that each call supplies."""

    name: str


@dataclass(frozen=True, eq=False, repr=False)
class Axis(Expr):
    """An index that runs over `range(extent)`."""

    name: str
    extent: Size


@dataclass(frozen=True, eq=False, repr=False)
class Binary(Expr):
    """`//`, `%`, `min`, `max`, or `exact`: a division known to leave no remainder. Build it with the functions here."""

    operator: str
    left: Size
    right: Size


@dataclass(frozen=True, eq=False, repr=False)
class Polynomial(Expr):
    terms: tuple[tuple[Monomial, int], ...]


def monomials(size: Size) -> tuple[tuple[Monomial, int], ...]:
    if isinstance(size, int):
        return (((), size),) if size else ()
    return size.terms if isinstance(size, Polynomial) else (((size,), 1),)


def variables(size: Size) -> frozenset[Symbol | Axis]:
    return frozenset() if isinstance(size, int) else size.variables


def bounds(size: Size) -> tuple[int, int]:
    """The least and greatest value that `size` can take, or a wider pair."""
    return (size, size) if isinstance(size, int) else size.interval


def typical(size: Size) -> int:
    """A value to plan for: `size` itself, with each symbol taken as moderately large."""
    if isinstance(size, int):
        return size
    value = substitute(size, {v: TYPICAL_SIZE if isinstance(v, Symbol) else 0 for v in variables(size)})
    assert isinstance(value, int)
    return value


def trips(axes: Iterable[Axis]) -> int:
    """How many points `axes` typically have."""
    return typical(product(axis.extent for axis in axes))


def total(sizes: Iterable[Size]) -> Size:
    return _polynomial(term for size in sizes for term in monomials(size))


def product(sizes: Iterable[Size]) -> Size:
    result: Size = 1
    for size in sizes:
        result = result * size
    return result


def ceil_divide(size: Size, divisor: Size) -> Size:
    return (size + divisor - 1) // divisor


def round_up(size: Size, multiple: int) -> Size:
    return ceil_divide(size, multiple) * multiple


def exact_divide(size: Size, divisor: Size) -> Size:
    """`size // divisor`, where a condition elsewhere says that nothing remains."""
    if size % divisor == 0 or isinstance(size, int) or not isinstance(divisor, int):
        return size // divisor
    return Binary("exact", size, divisor)


def minimum(a: Size, b: Size) -> Size:
    return a if at_most(a, b) else b if at_most(b, a) else Binary("min", *sorted((a, b), key=_order))


def maximum(a: Size, b: Size) -> Size:
    return b if at_most(a, b) else a if at_most(b, a) else Binary("max", *sorted((a, b), key=_order))


def clamp(index: Size, extent: Size) -> Size:
    """The nearest index in `range(extent)`."""
    return maximum(minimum(index, extent - 1), 0)


@lru_cache(maxsize=4096)
def at_most(a: Size, b: Size) -> bool:
    """Whether `a <= b` is proved."""
    gap = b - a
    if bounds(gap)[0] >= 0 or isinstance(gap, int):
        return bounds(gap)[0] >= 0
    least = _extreme(gap, False)
    return bounds(least)[0] >= 0 or bounds(_without_floors(least))[0] >= 0


def within(index: Size, extent: Size) -> bool:
    """Whether `0 <= index < extent` is proved."""
    return at_most(0, index) and at_most(index + 1, extent)


def divisor_of(size: Size) -> int:
    """A number that always divides `size`; 0 for zero."""
    return math.gcd(*(coefficient for _, coefficient in monomials(size)))


def unravel(index: Size, shape: Sequence[Size]) -> list[Size]:
    """The coordinates of a flat index in C order."""
    place = []
    for position, size in enumerate(shape):
        coordinate = combine("//", index, product(shape[position + 1 :]))
        outermost = all(outer == 1 for outer in shape[:position])
        place.append(0 if size == 1 else coordinate if outermost else combine("%", coordinate, size))
    return place


def power_above(number: int) -> int:
    """The least power of two that is no less than `number`."""
    return 1 << max(number - 1, 0).bit_length()


def coefficient_of(size: Size, axis: Axis) -> Size | None:
    """By how much `size` grows with each step of `axis`, or None if that is not the same at every step."""
    terms = []
    for atoms, coefficient in monomials(size):
        others = tuple(atom for atom in atoms if axis not in atom.variables)
        if len(others) < len(atoms):
            if axis not in atoms or len(others) + 1 < len(atoms):
                return None
            terms.append((others, coefficient))
    return _polynomial(terms)


def combine(operator: str, left: Size, right: Size) -> Size:
    """The simplified form of `Binary(operator, left, right)`."""
    if operator in ("//", "%", "exact") and right == 0:
        return 0
    match operator:
        case "//":
            return left // right
        case "%":
            return left % right
    return {"min": minimum, "max": maximum, "exact": exact_divide}[operator](left, right)


def substitute(size: Size, values: Mapping[Any, Size]) -> Size:
    """`size` with symbols and axes replaced; an `int` if all of them are given as such."""
    if isinstance(size, int) or size.variables.isdisjoint(values):
        return size
    if isinstance(size, Symbol | Axis):
        return values[size]
    return _substitute(size, tuple([(name, values[name]) for name in size.variables if name in values]))


@lru_cache(maxsize=8192)  # The taps of a window share their indices.
def _substitute(size: Expr, pairs: tuple[tuple[Any, Size], ...]) -> Size:
    values = dict(pairs)
    if isinstance(size, Binary):
        return combine(size.operator, substitute(size.left, values), substitute(size.right, values))
    return total(c * product(substitute(atom, values) for atom in atoms) for atoms, c in monomials(size))


def _order(size: Size) -> tuple[bool, str, str]:
    return isinstance(size, int), str(size), str(size.extent) if isinstance(size, Axis) else ""


def polynomial_text(size: Expr, factor_text: Callable[[Size], str]) -> str:
    text = ""
    for atoms, coefficient in monomials(size):
        factors = [str(abs(coefficient))] * (abs(coefficient) != 1 or not atoms) + [*map(factor_text, atoms)]
        text += (" - " if coefficient < 0 else " + ") + " * ".join(factors)
    return text[3:] if text[1] == "+" else "-" + text[3:]


def _factor_text(size: Size) -> str:
    bare = isinstance(size, Symbol | Axis) or (isinstance(size, Binary) and size.operator.isalpha())
    return str(size) if bare or (isinstance(size, int) and size >= 0) else f"({size})"


def _polynomial(terms: Iterable[tuple[Monomial, int]]) -> Size:
    merged: dict[Monomial, int] = {}
    for atoms, coefficient in terms:
        merged[atoms] = merged.get(atoms, 0) + coefficient
    kept = {atoms: coefficient for atoms, coefficient in merged.items() if coefficient}
    if (simpler := _undo_division(kept)) is not None:
        return simpler
    if not kept or kept.keys() == {()}:
        return kept.get((), 0)
    ordered = sorted(kept.items(), key=lambda term: (not term[0], [*map(_order, term[0])]))
    if len(ordered) == 1 and len(ordered[0][0]) == 1 and ordered[0][1] == 1:
        return ordered[0][0][0]
    return Polynomial(tuple(ordered))


@lru_cache(maxsize=4096)
def _add(left: Size, right: Size) -> Size:
    return total((left, right))


@lru_cache(maxsize=4096)
def _multiply(left: Size, right: Size) -> Size:
    pairs = itertools.product(monomials(left), monomials(right))
    return _polynomial((tuple(sorted(x + y, key=_order)), a * b) for (x, a), (y, b) in pairs)


def _undo_division(terms: dict[Monomial, int]) -> Size | None:
    """Finds `d * (x // d) + x % d` or `d * exact(x, d)` among the terms, and puts `x` in its place."""
    for atoms, coefficient in terms.items():
        for position, atom in enumerate(atoms):
            match atom:
                case Binary("%", left, right) if len(terms) > 1:
                    multiple, partner = coefficient, left // right * right
                case Binary("//", left, int(right)) if len(terms) > 1 and coefficient % right == 0:
                    multiple, partner = coefficient // right, left % right
                case Binary("exact", left, int(right)) if coefficient % right == 0:
                    multiple, partner = coefficient // right, 0
                case _:
                    continue
            scale = multiple * product(atoms[:position] + atoms[position + 1 :])
            gone = {atoms: coefficient, **dict(monomials(partner * scale))}
            if all(terms.get(key) == value for key, value in gone.items()):
                return _polynomial(term for term in terms.items() if term[0] not in gone) + scale * left
    return None


def _split_multiples(size: Size, divisor: Size) -> tuple[Size, Size]:
    """`(q, r)` with `size == q * divisor + r`, where `q` takes the terms that `divisor` visibly divides."""
    if size == divisor:
        return 1, 0
    if len(monomials(divisor)) != 1:
        for axis in sorted((v for v in variables(size) - variables(divisor) if isinstance(v, Axis)), key=_order):
            if coefficient_of(size, axis) == divisor:
                return axis, size - axis * divisor
        return 0, size
    ((factors, scale),) = monomials(divisor)
    whole, rest = [], []
    for atoms, coefficient in monomials(size):
        if not atoms and not factors:
            whole.append((atoms, coefficient // scale))
            rest.append((atoms, coefficient % scale))
        elif coefficient % scale == 0 and all(atoms.count(f) >= factors.count(f) for f in factors):
            remaining = list(atoms)
            for factor in factors:
                remaining.remove(factor)
            whole.append((tuple(remaining), coefficient // scale))
        else:
            rest.append((atoms, coefficient))
    return _polynomial(whole), _polynomial(rest)


def _common_step(size: Size, divisor: Size) -> tuple[int, Size, Size] | None:
    """`(g, q, r)` with `size == g * q + r` and `0 <= r < g`, for a factor `g` of the divisor."""
    if isinstance(divisor, int):
        for step in sorted({math.gcd(c, divisor) for atoms, c in monomials(size) if atoms} - {1}, reverse=True):
            whole, rest = _split_multiples(size, step)
            if within(rest, step):
                return step, whole, rest
    return None


@lru_cache(maxsize=4096)  # Nested remainders ask for the same quotients exponentially often.
def _divide(size: Size, divisor: Size) -> Size:
    whole, rest = _split_multiples(size, divisor)
    if rest == 0 or within(rest, divisor):
        return whole
    if isinstance(divisor, int):
        low, high = bounds(rest)
        if low // divisor == high // divisor:
            return whole + low // divisor
        if isinstance(rest, Binary) and rest.operator == "//" and isinstance(rest.right, int):
            return whole + rest.left // (rest.right * divisor)
    if common := _common_step(rest, divisor):
        return whole + common[1] // (divisor // common[0])
    return whole + Binary("//", rest, divisor)


@lru_cache(maxsize=4096)
def _remainder(size: Size, divisor: Size) -> Size:
    _, rest = _split_multiples(size, divisor)
    if rest == 0 or within(rest, divisor):
        return rest
    if isinstance(divisor, int):
        low, high = bounds(rest)
        if low // divisor == high // divisor:
            return rest - low // divisor * divisor
        for atoms, coefficient in monomials(rest):
            match atoms:
                case (Binary("%", left, right) as inner,) if coefficient * divisor_of(right) % divisor == 0:
                    return (rest + coefficient * (left - inner)) % divisor
    if common := _common_step(rest, divisor):
        step, steps, small = common
        return steps % (divisor // step) * step + small
    return Binary("%", rest, divisor)


def _without_floors(size: Size) -> Size:
    """A lower bound, with `-x` for each `-d * (x // d)`."""
    parts = []
    for atoms, coefficient in monomials(size):
        match atoms:
            case (Binary("//", left, int(right)),) if coefficient < 0 and coefficient % right == 0:
                parts.append(coefficient // right * left)
            case _:
                parts.append(coefficient * product(atoms))
    return total(parts)


def _extreme(size: Size, upper: bool) -> Size:
    """A bound on `size` that mentions no axis, only symbols."""
    if isinstance(size, int) or not any(isinstance(variable, Axis) for variable in size.variables):
        return size
    match size:
        case Axis(_, extent) | Binary("%", _, extent):
            return _extreme(extent - 1, True) if upper else 0
        case Binary("min" | "max" as operator, left, right):
            return combine(operator, _extreme(left, upper), _extreme(right, upper))
        case Binary(operator, left, right):
            fixed = not any(isinstance(variable, Axis) for variable in variables(right))
            return _extreme(left, upper) // right if fixed else size.interval[upper]
    parts: list[Size] = []
    for atoms, coefficient in monomials(size):
        if len(atoms) > 1 and any(atom.interval[0] < 0 for atom in atoms):
            parts.append(bounds(coefficient * product(atoms))[upper])
        else:
            parts.append(coefficient * product(_extreme(atom, upper == (coefficient > 0)) for atom in atoms))
    return total(parts)
