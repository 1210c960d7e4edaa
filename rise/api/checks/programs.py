"""Whether two programs of the same parameters agree on random arguments."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from rise.ir import sizes
from rise.ir.errors import RiseIndexError, ShapeError
from rise.ir.indexed import Gen, Red
from rise.ir.interpreter import evaluate
from rise.ir.normalise import normalise
from rise.ir.sizes import Symbol
from rise.ir.terms import Lambda
from rise.ir.traverse import postorder
from rise.ir.types import ScalarType, Type, leaf_types, scalar_of, shape_of
from rise.ir.values import NDArray, assemble, leaves_of

# Roundings, relative to the largest argument or result, by the bytes of the narrowest float that takes part.
TOLERANCES = {2: 2**-5, 4: 2**-14, 8: 2**-36}
# The exponential of twice this is finite in f32.
LARGEST_FLOAT = 40
# A schedule is checked if the interpreter needs no more steps than this for any stage.
MOST_STEPS, SYMBOLIC_LENGTH = 1 << 27, 48


class Counterexample(NamedTuple):
    arguments: Mapping[str, Any]
    left: NDArray
    right: NDArray
    place: tuple[int, ...]

    def __str__(self) -> str:
        with np.printoptions(threshold=64, linewidth=100):
            given = [f"  {name} = {value}" for name, value in self.arguments.items()]
        place = f" at {list(self.place)}" if self.place else ""
        return "\n".join(
            [*given, f"  the left side is {self.left[self.place]}{place}, and the right side {self.right[self.place]}"]
        )


def random_arguments(types: Sequence[Type], known: Mapping[Symbol, int], random: np.random.Generator) -> list[Any]:
    """Of one of several kinds: small whole numbers meet ties and zeros, and the ends of a range meet wrap-around."""
    kind = random.choice(["tiny", "small", "any", "any", "ends", "greatest"])

    def leaf(scalar: ScalarType, shape: list[Any]) -> NDArray:
        if scalar.kind == "b":
            return random.integers(kind == "greatest", 2, shape).astype(bool)
        if kind in ("tiny", "small"):
            spread = 2 if kind == "tiny" else 9
            return random.integers(-spread * (scalar.kind != "u"), spread + 1, shape).astype(scalar.dtype)
        if scalar.kind == "f":
            halves = random.integers(-2 * LARGEST_FLOAT, 2 * LARGEST_FLOAT + 1, shape) / 2
            return np.asarray(
                halves if kind == "ends" and scalar.bytes > 2 else random.standard_normal(shape), scalar.dtype
            )
        low, high = np.iinfo(scalar.dtype).min, np.iinfo(scalar.dtype).max
        ends = np.array([high] if kind == "greatest" else [low, low + 1, high - 1, high, 0, 1], scalar.dtype)
        return np.asarray(
            random.integers(low, high, shape, scalar.dtype, True) if kind == "any" else random.choice(ends, shape)
        )

    def leaves(type_: Type) -> list[NDArray]:
        return [leaf(scalar_of(x), [sizes.substitute(n, known) for n in shape_of(x)]) for x in leaf_types(type_)]

    return [assemble(type_, leaves(type_)) for type_ in types]


def difference(program: Lambda, arguments: Sequence[Any], left: Any, right: Any) -> Counterexample | None:
    """Between two results for the arguments of `program`."""
    type_, named = program.body.type, {param.name: x for param, x in zip(program.params, arguments, strict=True)}
    floats = (x.type.bytes for x in postorder(program) if isinstance(x.type, ScalarType) and x.type.kind == "f")
    tolerance = TOLERANCES[min(floats, default=8)]
    given = (leaf for param, x in zip(program.params, arguments, strict=True) for leaf in leaves_of(x, param.type))
    largest = max((float(np.abs(x).max(initial=1)) for x in given if x.dtype.kind == "f"), default=1)
    for a, b, leaf in zip(leaves_of(left, type_), leaves_of(right, type_), leaf_types(type_), strict=True):
        agree = a == b
        if scalar_of(leaf).kind == "f":
            wide = a.astype(np.float64)
            scale = np.abs(wide[np.isfinite(wide)]).max(initial=largest)
            agree = np.isclose(wide, b.astype(np.float64), 0, tolerance * scale, equal_nan=True)
        if not np.all(agree):
            return Counterexample(named, a, b, tuple(map(int, np.argwhere(~np.asarray(agree))[0])))
    return None


def disagreement(left: Lambda, right: Lambda, arguments: Sequence[Any]) -> Counterexample | None:
    return difference(left, arguments, evaluate(left, *arguments), evaluate(right, *arguments))


def lowering_error(program: Lambda, lowered: Lambda) -> Counterexample | None:
    """Where a schedule gives other values than its program, if that is small enough to tell."""
    types = [param.type for param in program.params]
    lengths = (size for type_ in types for leaf in leaf_types(type_) for size in shape_of(leaf))
    known: dict[Any, int] = {symbol: SYMBOLIC_LENGTH for size in lengths for symbol in sizes.variables(size)}
    for stage in (part for part in postorder(normalise(program)) if isinstance(part, Gen)):
        axes = [*stage.axes, *(stage.body.axes if isinstance(stage.body, Red) else ())]
        if math.prod(sizes.typical(sizes.substitute(axis.extent, known)) for axis in axes) > MOST_STEPS:
            return None
    for seed in range(2):
        arguments = random_arguments(types, known, np.random.default_rng(seed))
        try:
            expected = evaluate(program, *arguments)
        except (RiseIndexError, ShapeError):
            continue
        if found := difference(program, arguments, expected, evaluate(lowered, *arguments)):
            return found
    return None
