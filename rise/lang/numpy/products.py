"""Sums of products: `matmul`, `dot`, `einsum` and their kin, all as one contraction over labelled axes."""

from __future__ import annotations

import itertools
import math
import string
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rise.ir.errors import RiseValueError, ShapeError
from rise.ir.patterns import Generate, Index, Replicate
from rise.ir.sizes import Size
from rise.ir.terms import Term
from rise.ir.types import F32, HALVES, I64, ScalarType
from rise.lang.axes import as_axes, as_axis, as_int, drop, flatten, move, permute, rank, shape
from rise.lang.dtypes import promote, scalar_type
from rise.lang.numpy.elementwise import apply
from rise.lang.numpy.precision import Precision, read_precision
from rise.lang.numpy.reductions import reduce_axes
from rise.lang.operands import array_term, cast, function_of, kind_of
from rise.lang.public import numpy_function, refuse_out

_TYPICAL_SIZE = 1024
"""What a symbolic size counts for when the order of contractions is chosen."""


@dataclass(frozen=True)
class _Factor:
    term: Term
    labels: tuple[Hashable, ...]


def _contract(
    pattern: str,
    terms: Sequence[Term],
    labels: Sequence[Sequence[Hashable]],
    output: Sequence[Hashable],
    dtype: Any,
    precision: str | None,
) -> Term:
    """Multiplies the terms along equal labels, and sums over the labels that `output` lacks.

    Three or more are taken in pairs, the smallest result first. Halves are rounded only at the end, as in NumPy.
    """
    scalar = promote(kind_of(term, pattern) for term in terms) if dtype is None else scalar_type(dtype)
    lengths, chosen = _lengths(pattern, terms, labels), read_precision(pattern, precision, scalar)
    wide = F32 if scalar in HALVES and len(terms) > 2 else scalar
    factors = [_prepare(cast(cast(term, scalar), wide), own, lengths) for term, own in zip(terms, labels, strict=True)]

    def kept(pair: Sequence[int]) -> list[Hashable]:
        needed = {*output, *(label for k, other in enumerate(factors) if k not in pair for label in other.labels)}
        return [label for label in dict.fromkeys(factors[pair[0]].labels + factors[pair[1]].labels) if label in needed]

    def cost(pair: Sequence[int]) -> int:
        return math.prod(n if isinstance(n := lengths[label], int) else _TYPICAL_SIZE for label in kept(pair))

    while len(factors) > 2:
        first, second = pair = min(itertools.combinations(range(len(factors)), 2), key=cost)
        product = _sum_product([factors[first], factors[second]], kept(pair), lengths, chosen)
        factors[first] = _Factor(product, (*kept(pair),))
        del factors[second]
    return cast(_sum_product(factors, output, lengths, chosen), scalar)


def _along_path(
    terms: list[Term], labels: list[list[Hashable]], output: list[Hashable], scalar: ScalarType, optimize: Any
) -> Term:
    """As NumPy's `einsum` with `optimize`, which rounds each partial result: so the order must be NumPy's too."""
    numbers = {label: number for number, label in enumerate(dict.fromkeys(x for own in labels for x in own))}
    _lengths("einsum", terms, labels)
    operands: list[Any] = []
    for term, own in zip(terms, labels, strict=True):
        stand_in = np.broadcast_to(False, [n if isinstance(n, int) else _TYPICAL_SIZE for n in shape(term)])
        operands += stand_in, [numbers[label] for label in own]
    for group in np.einsum_path(*operands, [numbers[label] for label in output], optimize=optimize)[0][1:]:
        taken = [(terms.pop(place), labels.pop(place)) for place in sorted(group, reverse=True)][::-1]
        needed = {*output, *itertools.chain(*labels)}
        kept = [x for x in dict.fromkeys(x for _, own in taken for x in own) if x in needed] if terms else output
        terms.append(_contract("einsum", [term for term, _ in taken], [own for _, own in taken], kept, scalar, None))
        labels.append(kept)
    return terms[0]


def _lengths(pattern: str, terms: Sequence[Term], labels: Sequence[Sequence[Hashable]]) -> dict[Hashable, Size]:
    found: dict[Hashable, tuple[Size, Term]] = {}
    for term, own in zip(terms, labels, strict=True):
        for label, size in zip(own, shape(term), strict=True):
            known, other = found.setdefault(label, (size, term))
            if known == 1:
                found[label] = size, term
            elif size not in (1, known):
                raise ShapeError(f"{pattern}: {other.type} and {term.type} differ in length, {known} against {size}")
    return {label: size for label, (size, _) in found.items()}


def _prepare(term: Term, labels: Sequence[Hashable], lengths: dict[Hashable, Size]) -> _Factor:
    """Takes diagonals where a label repeats, and drops the axes that broadcast."""
    own = list(labels)
    for label in [label for label, count in Counter(own).items() if count > 1]:
        term = _diagonal(term, [axis for axis, other in enumerate(own) if other == label])
        own = [label, *(other for other in own if other != label)]
    for axis in reversed(range(len(own))):
        if shape(term)[axis] != lengths[own[axis]]:
            term = drop(term, axis)
            del own[axis]
    return _Factor(term, tuple(own))


def _diagonal(term: Term, axes: Sequence[int]) -> Term:
    """The elements whose indices on `axes` are equal, along a new first axis."""
    if len({shape(term)[axis] for axis in axes}) > 1:
        raise ShapeError(f"einsum: the axes {tuple(axes)} of {term.type} share a label but differ in length")

    def element(i: Term) -> Term:
        part = term
        for axis in reversed(axes):
            part = Index(part, i, axis)
        return part

    return Generate(function_of(element, [I64], "i"), (shape(term)[axes[0]],))


def _sum_product(
    factors: Sequence[_Factor], output: Sequence[Hashable], lengths: dict[Hashable, Size], precision: Precision | None
) -> Term:
    order = list(dict.fromkeys([*output, *(label for factor in factors for label in factor.labels)]))

    def aligned(term: Term, labels: Sequence[Hashable]) -> Term:
        term = permute(term, [labels.index(label) for label in order if label in labels])
        for axis, label in enumerate(order):
            if label not in labels:
                term = Replicate(term, lengths[label], axis)
        return term

    if precision and len(factors) == 2:
        # Parts are taken before the factors are replicated, so that each is computed once.
        product = precision.product(*(aligned(part, f.labels) for f in factors for part in precision.parts_of(f.term)))
    else:
        terms = [aligned(factor.term, factor.labels) for factor in factors]
        product = terms[0] if len(terms) == 1 else apply("multiply", *terms)
    return reduce_axes("add", product, range(len(output), len(order)))


def _batch(count: int) -> list[Hashable]:
    """Labels for leading axes, which line up from the right."""
    return list(range(-count, 0))


def _over_cores(pattern: str, x1: Any, x2: Any, left: str, right: str, dtype: Any, precision: str | None) -> Term:
    """Contracts the axis `k` among the last axes, which `left` and `right` label. The leading axes broadcast."""
    a, b = array_term(x1), array_term(x2)
    if rank(a) < len(left) or rank(b) < len(right):
        raise ShapeError(f"{pattern}: {a.type} and {b.type} do not have enough axes")
    _check_inner(pattern, a, left.index("k") - len(left), b, right.index("k") - len(right))
    batches = _batch(rank(a) - len(left)), _batch(rank(b) - len(right))
    output = [*max(batches, key=len), *(left + right).replace("k", "")]
    return _contract(pattern, [a, b], [[*batches[0], *left], [*batches[1], *right]], output, dtype, precision)


def _check_inner(pattern: str, a: Term, left: int, b: Term, right: int) -> None:
    if shape(a)[left] != shape(b)[right]:
        raise ShapeError(
            f"{pattern}: {a.type} and {b.type} differ in the length that is summed, "
            f"{shape(a)[left]} against {shape(b)[right]}"
        )


@numpy_function
def matmul(x1: Any, x2: Any, /, out: None = None, *, dtype: Any = None, precision: str | None = None) -> Term:
    """The matrix product, `x1 @ x2`. Leading axes broadcast.

    In this and the other sums of products, the `precision` "tf32" rounds f32 factors to TF32, and "split" multiplies
    them in two TF32 parts each, for nearly the accuracy of f32.
    """
    refuse_out("matmul", out)
    a, b = array_term(x1), array_term(x2)
    return _over_cores("matmul", a, b, "ik" if rank(a) > 1 else "k", "kj" if rank(b) > 1 else "k", dtype, precision)


@numpy_function
def matvec(x1: Any, x2: Any, /, *, dtype: Any = None, precision: str | None = None) -> Term:
    """Matrices times vectors. Leading axes broadcast."""
    return _over_cores("matvec", x1, x2, "ik", "k", dtype, precision)


@numpy_function
def vecmat(x1: Any, x2: Any, /, *, dtype: Any = None, precision: str | None = None) -> Term:
    """Vectors times matrices. Leading axes broadcast."""
    return _over_cores("vecmat", x1, x2, "k", "kj", dtype, precision)


@numpy_function
def vecdot(x1: Any, x2: Any, /, *, axis: int = -1, dtype: Any = None, precision: str | None = None) -> Term:
    """The dot products along an axis. The other axes broadcast."""
    a, b = (move(t, [as_axis("vecdot", axis, rank(t))], [rank(t) - 1]) for t in (array_term(x1), array_term(x2)))
    return _over_cores("vecdot", a, b, "k", "k", dtype, precision)


def _tensordot(
    pattern: str, a: Term, b: Term, left: Sequence[int], right: Sequence[int], precision: str | None
) -> Term:
    if len(left) != len(right):
        raise ShapeError(f"{pattern}: the axes {tuple(left)} and {tuple(right)} differ in number")
    first, second = list(range(rank(a))), list(range(rank(a), rank(a) + rank(b)))
    for i, j in zip(left, right, strict=True):
        _check_inner(pattern, a, i, b, j)
        second[j] = i
    output = [label for label in first + second if label not in left]
    return _contract(pattern, [a, b], [first, second], output, None, precision)


@numpy_function
def tensordot(a: Any, b: Any, axes: Any = 2, *, precision: str | None = None) -> Term:
    """The sum of products over the last `axes` axes of `a` and the first of `b`, or over a pair of lists of axes."""
    x, y = array_term(a), array_term(b)
    if not isinstance(axes, tuple | list):
        axes = range(-as_int("tensordot", axes), 0), range(axes)
    left, right = as_axes("tensordot", axes[0], rank(x)), as_axes("tensordot", axes[1], rank(y))
    return _tensordot("tensordot", x, y, left, right, precision)


@numpy_function
def dot(a: Any, b: Any, out: None = None, *, precision: str | None = None) -> Term:
    """The sum of products over the last axis of `a` and the last but one, or only, axis of `b`."""
    refuse_out("dot", out)
    x, y = array_term(a), array_term(b)
    summed = ([rank(x) - 1], [max(rank(y) - 2, 0)]) if rank(x) and rank(y) else ([], [])
    return _tensordot("dot", x, y, *summed, precision)


@numpy_function
def inner(a: Any, b: Any, /, *, precision: str | None = None) -> Term:
    """The sum of products over the last axes."""
    x, y = array_term(a), array_term(b)
    summed = ([rank(x) - 1], [rank(y) - 1]) if rank(x) and rank(y) else ([], [])
    return _tensordot("inner", x, y, *summed, precision)


@numpy_function
def vdot(a: Any, b: Any, /, *, precision: str | None = None) -> Term:
    """The dot product of the flattened arrays."""
    return _tensordot("vdot", flatten(array_term(a)), flatten(array_term(b)), [0], [0], precision)


@numpy_function
def outer(a: Any, b: Any, out: None = None, *, precision: str | None = None) -> Term:
    """Each element of `a` times each element of `b`."""
    refuse_out("outer", out)
    return _tensordot("outer", flatten(array_term(a)), flatten(array_term(b)), [], [], precision)


@numpy_function
def einsum(
    *operands: Any, out: None = None, dtype: Any = None, optimize: Any = False, precision: str | None = None
) -> Term:
    """Einstein summation. With `optimize`, partial results of halves are halves, which suit tensor cores."""
    refuse_out("einsum", out)
    subscripts, arrays = (operands[0], operands[1:]) if operands and isinstance(operands[0], str) else _spell(operands)
    inputs, arrow, result = subscripts.replace(" ", "").partition("->")
    terms = [array_term(array) for array in arrays]
    if len(inputs.split(",")) != len(terms):
        raise RiseValueError(f"einsum: {subscripts!r} does not describe {len(terms)} operands")
    labels = [_labels(text, rank(term), term) for text, term in zip(inputs.split(","), terms, strict=True)]
    counts = Counter(label for own in labels for label in own)
    batch = sum(isinstance(label, int) for label in counts)
    if not arrow:
        result = "..." + "".join(sorted(k for k, count in counts.items() if isinstance(k, str) and count == 1))
    output = _labels(result, len(result.replace("...", "")) + batch, "the result")
    if len(set(output)) < len(output) or not counts.keys() >= set(output):
        raise RiseValueError(f"einsum: each label of the result in {subscripts!r} must occur once, and in an operand")
    scalar = promote(kind_of(term, "einsum") for term in terms) if dtype is None else scalar_type(dtype)
    if optimize is not False and scalar in HALVES and len(terms) > 2 and precision is None:
        return _along_path(terms, labels, output, scalar, optimize)
    return _contract("einsum", terms, labels, output, dtype, precision)


def _labels(text: str, count: int, what: Term | str) -> list[Hashable]:
    before, dots, after = text.partition("...")
    if not set(before + after) <= set(string.ascii_letters):
        raise RiseValueError(f"einsum: the subscripts {text!r} may hold only letters and one '...'")
    spare = count - len(before + after)
    if spare < 0 or (spare and not dots):
        described = what if isinstance(what, str) else what.type
        raise RiseValueError(f"einsum: the subscripts {text!r} do not fit the {count} axes of {described}")
    return [*before, *_batch(spare), *after]


def _spell(operands: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """The subscripts and arrays for the form `einsum(a, [0, 1], b, [1, 2], [0, 2])`."""
    letters: dict[Any, str] = {Ellipsis: "..."}
    letters.update(enumerate(string.ascii_uppercase + string.ascii_lowercase))
    try:
        inputs = ",".join("".join(letters[label] for label in own) for own in operands[1::2])
        result = "->" + "".join(letters[label] for label in operands[-1]) if len(operands) % 2 else ""
    except (KeyError, TypeError):
        raise RiseValueError("einsum: needs subscripts as a string, or as lists of integers below 52") from None
    return inputs + result, operands[: len(operands) - 1 : 2]
