"""Matches a normalised function against an element's formula. An array parameter stands for any function of indices."""

from __future__ import annotations

import itertools
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, NamedTuple

from rise.ir import sizes
from rise.ir.analysis.accesses import space_of
from rise.ir.build import commutative_name, instantiate, op, rebuilt, replace, size_of, substitute, unused_name, zero
from rise.ir.indexed import Gen, Read
from rise.ir.operations import COMMUTATIVE
from rise.ir.sizes import Axis, Binary, Size, Symbol
from rise.ir.terms import Idx, Lambda, Name, Op, Term, Var
from rise.ir.traverse import postorder
from rise.ir.types import ScalarType
from rise.rules.analysis import names_in

# Of the ways to swap the operands of commutative operations.
MOST_ORDERS = 64
_UNKNOWN = Axis("#unknown", sizes.LARGEST_SIZE)


class _Pair(NamedTuple):
    """A part of the pattern that can be compared only once sizes are known, and what the names round it stand for."""

    pattern: Term | Axis
    found: Any
    names: Mapping[Name, Name]


class _Piece(NamedTuple):
    """Where its `fixed` indices have those values, an array is `term`, with each of the `axes` found from an index."""

    term: Term
    fixed: Mapping[int, int]
    axes: Mapping[int, tuple[Axis, Size]]

    def at(self, indices: Sequence[Term]) -> Term:
        values = {axis: op("subtract", indices[n], Idx(offset)) for n, (axis, offset) in self.axes.items()}
        return substitute(self.term, values)  # type: ignore[arg-type]


@dataclass(frozen=True)
class Match:
    """The pattern, at one point of its result, is `term`."""

    term: Term
    sizes: Mapping[Symbol, Size]
    point: Sequence[Size]
    arrays: Mapping[Term, Sequence[_Piece]]

    def element(self, parameter: Term, indices: Sequence[Term], like: Term) -> Term:
        """Elements that the pattern does not read may be anything."""
        found: Term = zero(like)
        for n, piece in enumerate(self.arrays.get(parameter, ())):
            value = piece.at(indices)
            for position, index in piece.fixed.items() if n else ():
                value = op("where", op("equal", indices[position], Idx(index)), value, found)
            found = value
        return found

    def _renamed(self, name: Name, around: Collection[Any]) -> Name:
        """A loop that narrows an axis narrows all of that name, so a new one takes a name that only this term has."""
        if isinstance(name, Var):
            return name.replace(name=unused_name(name.name, {x.name for x in self.term.free}))
        own = [axis for part in postorder(self.term) for axis in part.bound if isinstance(axis, Axis)]
        arrays = postorder(*(piece.term for pieces in self.arrays.values() for piece in pieces))
        used, extent = (
            {*around, *self.term.free, *(x for part in arrays for x in part.bound)},
            sizes.substitute(name.extent, self.sizes),
        )
        if spare := [axis for axis in own if axis not in used and axis.extent == extent]:
            return spare[0]
        stem = f"{own[-1].name}_" if own else f"k{zlib.crc32(str(self.term).encode())}_"
        return Axis(unused_name(f"{stem}r", names_in(self.term) | {getattr(x, "name", "") for x in around}), extent)

    def instance(self, other: Gen) -> Term:
        """Another function of the same parameters, at the same point."""
        done: dict[object, Term] = {}

        def built(term: Term, names: dict[Name, Any]) -> Term:
            if (key := (term, *names.values())) not in done:
                done[key] = build(term, names)
            return done[key]

        def build(term: Term, names: dict[Name, Any]) -> Term:
            match term:
                case Idx(value):
                    return Idx(sizes.substitute(value, {**self.sizes, **names}))
                case Var():
                    return names[term] if term in names else self.element(term, (), term)
                case Read(Var() as array, indices):
                    return self.element(array, [built(index, names) for index in indices], term)
                case _ if not term.bound:
                    return rebuilt(term, [built(child, names) for child in term.children])
            inner = dict(names)
            for name in term.bound:
                inner[name] = self._renamed(name, inner.values())
            changes = {field: _each(getattr(term, field), inner.__getitem__) for field in term.binders}
            for field in term.subterms:
                scope = inner if field in term.scope else names
                changes[field] = _each(getattr(term, field), lambda part, scope=scope: built(part, scope))
            return term.replace(**changes)

        return built(other.body, dict(zip(other.axes, self.point, strict=True)))


def _each(value: Any, change: Any) -> Any:
    return tuple(map(change, value)) if isinstance(value, tuple) else value and change(value)


def matches_of(pattern: Gen, term: Term, stages: Mapping[Term, Gen] = MappingProxyType({})) -> Iterator[Match]:
    """The variables that are free in `pattern` are its parameters. The likeliest reading of `term` comes first.

    Where the pattern asks for more than a read of one of `stages`, it is matched against what that stage computes.
    """
    walks = itertools.islice(_walk([(pattern.body, term, {})], pattern.free, stages), MOST_ORDERS)
    for pairs in walks:
        # The back end finds elements of tiles and fragments by position, whatever their indices say.
        if any(space_of(name) in ("shared", "registers") for name in term.free if isinstance(name, Var)):
            return
        free: list[Size] = [*sorted((name for name in term.free if isinstance(name, Axis)), key=str), 0]
        for point in itertools.product(free, repeat=len(pattern.axes)):
            axes = [at for at in point if at != 0]
            if len(set(axes)) == len(axes) and (found := _solved(pattern, term, pairs, point)):
                yield found


def _walk(
    todo: list[tuple[Term, Term, dict[Name, Name]]], parameters: frozenset[Name], stages: Mapping[Term, Gen]
) -> Iterator[list[_Pair]]:
    pairs, seen = [], set()
    while todo:
        pattern, term, names = todo.pop()
        if (key := (pattern, term, *names.values())) in seen:
            continue
        seen.add(key)
        if pattern.type is not term.type and isinstance(pattern.type, ScalarType):
            return
        while isinstance(term, Read) and term.array in stages and not _parameter(pattern, parameters):
            term = instantiate(stages[term.array].body, stages[term.array].axes, term.indices)
        if isinstance(pattern, Lambda) and commutative_name(pattern):
            if commutative_name(pattern) != commutative_name(term):
                return
        elif _parameter(pattern, parameters) or _is_ground(pattern):
            pairs.append(_Pair(pattern, term, names))
        elif isinstance(pattern, Var):
            if names[pattern] is not term:
                return
        elif not _is_alike(pattern, term):
            return
        elif isinstance(pattern, Op) and pattern.name in COMMUTATIVE and len(set(term.children)) > 1:
            for order in (term.children, term.children[::-1]):
                rest = [*todo, *((a, b, names) for a, b in zip(pattern.args, order, strict=True))]
                yield from (pairs + later for later in _walk(rest, parameters, stages))
            return
        else:
            bound = dict(zip(pattern.bound, term.bound, strict=True))
            pairs += [_Pair(own, other, names) for own, other in bound.items() if isinstance(own, Axis)]
            for field in pattern.subterms:
                parts = zip(pattern.gather([field]), term.gather([field]), strict=True)
                todo += [(a, b, names | bound if field in pattern.scope else names) for a, b in parts]
    yield pairs


def _parameter(pattern: Term | Axis, parameters: frozenset[Name]) -> Term | None:
    array = pattern.array if isinstance(pattern, Read) else pattern
    return array if isinstance(array, Var) and array in parameters else None


def _is_ground(pattern: Term) -> bool:
    return all(isinstance(name, Axis) for name in pattern.free) and not any(part.bound for part in postorder(pattern))


def _is_alike(pattern: Term, term: Term) -> bool:
    if type(pattern) is not type(term):
        return False
    nested = (*pattern.subterms, *pattern.binders)
    plain = all(value == getattr(term, name) for name, value in pattern.fields().items() if name not in nested)
    return plain and all(len(pattern.gather([name])) == len(term.gather([name])) for name in nested)


def _solved(pattern: Gen, term: Term, pairs: Sequence[_Pair], point: Sequence[Size]) -> Match | None:
    lengths = [(own.extent, found.extent) for own, found, _ in pairs if isinstance(own, Axis)]
    outer = dict(zip(pattern.axes, point, strict=True))
    lengths += [(own.extent, at.extent) for own, at in outer.items() if isinstance(at, Axis)]
    # An axis of the result that the formula lacks has one point, unless its length is known from another.
    known = _sizes([*lengths, *((own.extent, 1) for own in outer)])
    used = (x for part in postorder(pattern) for size in _sizes_in(part) for x in sizes.variables(size))
    if any(isinstance(name, Symbol) and name not in known for name in used):
        return None
    if any(sizes.substitute(own, known) != found for own, found in lengths):
        return None
    if not all(at != 0 or sizes.at_most(1, sizes.substitute(own.extent, known)) for own, at in outer.items()):
        return None
    arrays: dict[Term, list[_Piece]] = {}
    match, checks = Match(term, known, point, arrays), []
    for own, found, names in pairs:
        if isinstance(own, Axis):
            continue
        values: dict[Any, Any] = {**outer, **names}
        checks.append((Gen(tuple(x for x in values if isinstance(x, Axis)), own), found, values))
        if array := _parameter(own, pattern.free):
            indices = [size_of(index) for index in own.children[1:]]
            if None in indices:
                return None
            places = [sizes.substitute(index or 0, {**known, **values}) for index in indices]
            piece = _piece(found, places, [x for x in values.values() if isinstance(x, Axis | Var)])
            if piece and all(other.fixed != piece.fixed for other in arrays.setdefault(array, [])):
                arrays[array].append(piece)
    for part, found, values in checks:
        built = Match(term, known, [values[axis] for axis in part.axes], arrays).instance(part)
        if built is not found and not _is_same_number(built, found):
            return None
    return match


def _sizes_in(term: Term) -> list[Size]:
    return [term.value] if isinstance(term, Idx) else [name.extent for name in term.bound if isinstance(name, Axis)]


def _sizes(equations: Sequence[tuple[Size, Size]]) -> dict[Symbol, Size]:
    """A guess, from each equation in turn that has one unknown."""
    known: dict[Any, Size] = {}
    for own, found in list(equations) * 2:
        if len(unknown := sizes.variables(own).difference(known)) == 1:
            (symbol,) = unknown
            if (value := _inverse(sizes.substitute(own, {**known, symbol: _UNKNOWN}), found)) is not None:
                known[symbol] = value
    return known


def _inverse(size: Size, value: Size) -> Size | None:
    varying = [term for term in sizes.monomials(size) if _UNKNOWN in sizes.variables(sizes.product(term[0]))]
    match varying:
        case [((atom,), scale)]:
            value = (value - (size - atom * scale)) // scale
            if isinstance(atom, Binary) and atom.operator in ("//", "exact"):
                return _inverse(atom.left, value * atom.right)
            return value if atom is _UNKNOWN else None
    return None


def _piece(term: Term, places: Sequence[Size], names: Sequence[Name]) -> _Piece | None:
    """A guess at the array that has `term` at `places`. It must not vary with any other of the pattern's `names`."""
    fixed, axes, idle = dict[int, int](), dict[int, tuple[Axis, Size]](), dict[Name, Term]()
    for n, place in enumerate(places):
        own = sorted((x for x in sizes.variables(place) if isinstance(x, Axis)), key=str)
        steady = [axis for axis in own if sizes.coefficient_of(place, axis) == 1]
        if isinstance(place, int):
            fixed[n] = place
        elif not steady:
            # A reversal, a clamp or a wrap is taken as a whole.
            axes[n] = Axis(f"#{n}", sizes.LARGEST_SIZE), 0
            term = replace(term, {Idx(place): Idx(axes[n][0])})
        else:
            axis = max(steady, key=lambda axis: sizes.typical(axis.extent))
            axes[n] = axis, sizes.substitute(place, dict.fromkeys(own, 0))
            idle |= {other: Idx(0) for other in own if other is not axis}
    term, solved = substitute(term, idle), [axis for axis, _ in axes.values()]
    return _Piece(term, fixed, axes) if all(name in solved or name not in term.free for name in names) else None


def _is_same_number(built: Term, found: Term) -> bool:
    """Tracing folds arithmetic on sizes that are known."""
    from rise.ir.interpreter import evaluate

    parts = postorder(built, found)
    if built.free or found.free or any(sizes.variables(size) for part in parts for size in _sizes_in(part)):
        return False
    return isinstance(built.type, ScalarType) and evaluate(built).tobytes() == evaluate(found).tobytes()
