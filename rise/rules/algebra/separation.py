"""The rule that takes a window in two passes, one along each axis, where its weights allow."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rise.ir import sizes
from rise.ir.analysis.operators import written_out
from rise.ir.analysis.reach import LARGEST_WINDOW, is_affine
from rise.ir.analysis.stencils import LOCAL, gen_of, local_variable
from rise.ir.build import at_axes, identity_of, op, rebuilt, size_of, unused_name
from rise.ir.indexed import Bind, Gen, Read, Red, Store, over
from rise.ir.lowered import Fuse
from rise.ir.sizes import Axis, Size
from rise.ir.terms import Cast, Const, Op, Term, Var, const
from rise.ir.traverse import postorder, rewrite
from rise.ir.types import HALVES, ScalarType, scalar_of, shape_of
from rise.rules.analysis import names_in
from rise.rules.rule import like, scheduling_rule

Offsets = tuple[int, ...]


class _Source(NamedTuple):
    """What the taps of one window have in common: an array, casts of its elements, and indices but for constants."""

    array: Var
    casts: tuple[ScalarType, ...]
    indices: tuple[Size, ...]

    def tap(self, indices: list[Size]) -> Term:
        return functools.reduce(Cast, self.casts, Read(self.array, at_axes(indices)))  # type: ignore[arg-type]


@dataclass(frozen=True)
class _Window:
    """Taps of a source at some offsets, combined by an operation. Only those of a sum have weights other than 1."""

    operation: str
    source: _Source
    weights: dict[Offsets, Any]


@scheduling_rule(like(Fuse))
def separate(group: Fuse) -> Iterator[Term]:
    """sum(u[a] * v[b] * t[i + a, j + b]) = store s = gen(i j, sum(u[a] * t[i + a, j])); sum(v[b] * s[i, j + b])

    The same holds of a maximum or a minimum over a rectangle.
    """
    if group.level in ("program", "grid"):
        passes = _Passes(names_in(group))
        for bind in group.body.binds:
            value = passes.separated(gen_of(bind.value))
            passes.binds.append(bind.replace(value=value))
        result = passes.separated(gen_of(group.body.body))
        if len(passes.binds) > len(group.body.binds):
            yield group.replace(body=Store(tuple(passes.binds), result))


class _Passes:
    def __init__(self, taken: set[str]) -> None:
        self.taken, self.binds, self.made = taken, list[Bind](), dict[Term, Var]()

    def separated(self, stage: Gen) -> Gen:
        """The stage, with its windows' first passes made stages before it."""
        local = (term for term in postorder(stage.body) if isinstance(term, Read) and _is_local(term))
        if not all(index is not None and is_affine(index) for read in local for index in map(size_of, read.indices)):
            return stage
        body = rewrite(stage.body, _written_out, lambda _: None)
        windows, count = _windows(body), len(self.binds)

        def in_passes(term: Term) -> Term | None:
            window = windows.get(term)
            return self._in_passes(window) if window and _factored(window) else None

        changed = rewrite(body, rebuilt, in_passes)
        return stage.replace(body=changed) if changed is not body or len(self.binds) > count else stage

    def _in_passes(self, window: _Window) -> Term:
        if not (found := _factored(window)):
            return _combined(window)
        position, along, others = found
        source, first, shape = window.source, min(along), list(shape_of(window.source.array.type))
        shape[position] -= max(along) - first
        axes = tuple(Axis(f"p{n}", extent) for n, extent in enumerate(shape))
        steps = {tuple((at - first) * (n == position) for n in range(len(axes))): w for at, w in along.items()}
        stage = Gen(axes, _combined(_Window(window.operation, source._replace(indices=axes), steps)))
        if stage not in self.made:
            self.taken.add(name := unused_name("pass", self.taken))
            self.made[stage] = local_variable(name, over(axes, stage.body.type))
            self.binds.append(Bind((self.made[stage],), stage))
        rest = {(*at[:position], first, *at[position + 1 :]): weight for at, weight in others.items()}
        return self._in_passes(_Window(window.operation, _Source(self.made[stage], (), source.indices), rest))


def _is_local(read: Read) -> bool:
    return isinstance(read.array, Var) and read.array.memory == LOCAL


def _written_out(term: Term, children: list[Term]) -> Term:
    term = rebuilt(term, children)
    if type(term) is not Red or not sizes.at_most(sizes.product(axis.extent for axis in term.axes), LARGEST_WINDOW):
        return term
    return written_out(term)


def _windows(body: Term) -> dict[Term, _Window]:
    """The parts of a formula that are windows."""
    found: dict[Term, _Window] = {}
    for term in postorder(body):
        if isinstance(term.type, ScalarType) and (window := _tap(term) or _joined(term, found)):
            found[term] = window
    return found


def _tap(term: Term) -> _Window | None:
    casts = []
    while isinstance(term, Cast):
        casts.append(term.to)
        term = term.value
    if not isinstance(term, Read) or not isinstance(term.array, Var) or not _is_local(term):
        return None
    indices = [size_of(index) or 0 for index in term.indices]
    offsets = tuple(dict(sizes.monomials(index)).get((), 0) * isinstance(index, sizes.Expr) for index in indices)
    common = tuple(index - offset for index, offset in zip(indices, offsets, strict=True))
    return _Window("", _Source(term.array, tuple(reversed(casts)), common), {offsets: 1})


def _joined(term: Term, found: dict[Term, _Window]) -> _Window | None:
    scalar = scalar_of(term.type)
    if not isinstance(term, Op) or scalar.kind == "b":
        return None
    if term.name == "rounded":
        return found.get(term.args[0])
    name = "add" if term.name in ("subtract", "negative", "multiply") else term.name
    parts = [found.get(arg) for arg in term.args]
    known = [part for part in parts if part and part.operation in ("", name)]
    constants = [arg for arg in term.args if isinstance(arg, Const)]
    if name not in ("add", "minimum", "maximum") or (name == "add" and scalar in HALVES):
        return None
    if not known or len(known) + len(constants) < len(parts) or known[0].source != known[-1].source:
        return None
    signs = {"subtract": [1, -1], "negative": [-1]}.get(term.name, [1, 1])
    if term.name == "multiply":
        signs = [constants[0].value.item()] * 2 if constants and np.isfinite(constants[0].value) else []
    elif constants and constants[0] is not identity_of(name, scalar):
        return None
    weights: dict[Offsets, Any] = {}
    for part, sign in zip(parts, signs, strict=False):
        for offsets, weight in part.weights.items() if part else ():
            # Weights that cancel would hide an infinity.
            if offsets in weights and name == "add":
                return None
            weights[offsets] = weight * sign
    return _Window(name, known[0].source, weights) if weights else None


def _factored(window: _Window) -> tuple[int, dict[int, Any], dict[Offsets, Any]] | None:
    """An axis, and weights along it and over the others, whose products are the window's, if that saves work."""
    scalar = (window.source.casts or [scalar_of(window.source.array.type)])[-1]
    for position in range(len(window.source.indices)):
        rows = sorted({at[position] for at in window.weights})
        columns = sorted({(*at[:position], 0, *at[position + 1 :]) for at in window.weights})
        if len(window.weights) != len(rows) * len(columns) or len(window.weights) <= len(rows) + len(columns):
            continue
        table = [[window.weights[*at[:position], row, *at[position + 1 :]] for row in rows] for at in columns]
        if factors := _rank_one(table, scalar):
            return position, dict(zip(rows, factors[0], strict=True)), dict(zip(columns, factors[1], strict=True))
    return None


def _rank_one(table: list[list[Any]], scalar: ScalarType) -> tuple[list[Any], list[Any]] | None:
    """A line of the table, and the multiple of it that each line is. It is the smallest, so it overflows last."""
    if not any(map(any, table)):
        return None
    line = min(filter(any, table), key=lambda line: max(map(abs, line)))
    place = max(range(len(line)), key=lambda n: abs(line[n]))
    if scalar.kind != "f":
        line = [weight // math.gcd(*line) for weight in line]
    scales = [other[place] / line[place] if scalar.kind == "f" else other[place] // line[place] for other in table]
    # Weights that were rounded to their type are each off by half a unit.
    tolerance = 2 * float(np.finfo(scalar.dtype).eps) if scalar.kind == "f" and scalar not in HALVES else 0
    pairs = (
        (scale * x, y) for scale, other in zip(scales, table, strict=True) for x, y in zip(line, other, strict=True)
    )
    return (line, scales) if all(abs(x - y) <= tolerance * abs(y) for x, y in pairs) else None


def _combined(window: _Window) -> Term:
    taps = []
    for offsets, weight in window.weights.items():
        tap = window.source.tap([index + offset for index, offset in zip(window.source.indices, offsets, strict=True)])
        scalar = scalar_of(tap.type)
        taps.append(tap if weight == 1 else op("multiply", const(_in_range(weight, scalar), scalar), tap))
    return functools.reduce(functools.partial(op, window.operation), taps)


def _in_range(weight: Any, scalar: ScalarType) -> Any:
    return weight if scalar.kind == "f" else np.uint64(weight % (1 << 64))


RULES = (separate,)
