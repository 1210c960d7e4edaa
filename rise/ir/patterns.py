"""The patterns that programs are written in, each with its typing rule.

An `axis` field counts array levels from the outside: the pattern acts there, under the levels above it.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import ClassVar

from rise.ir import sizes
from rise.ir.errors import RiseTypeError, RiseValueError, ShapeError
from rise.ir.faults import CAUSES
from rise.ir.sizes import Size
from rise.ir.terms import Condition, Lambda, Term, applied, expect
from rise.ir.types import BOOL, I64, ArrayType, TupleType, Type, array_of, element_of, scalar_of, shape_of

PAD_MODES = ("constant", "edge", "reflect", "symmetric", "wrap")


def peel(pattern: str, type_: Type, depth: int) -> tuple[tuple[Size, ...], Type]:
    """The outer `depth` sizes of an array, and what lies under them."""
    if not 0 <= depth <= len(shape_of(type_)):
        raise RiseTypeError(f"{pattern}: needs an array with {depth} or more axes, found {type_}")
    return shape_of(type_)[:depth], element_of(type_, depth)


def _in_step(pattern: str, arrays: tuple[Term, ...], depth: int) -> tuple[tuple[Size, ...], list[Type]]:
    if not arrays or depth < 1:
        raise RiseValueError(f"{pattern}: needs an array, and a depth of 1 or more")
    peeled = [peel(pattern, array.type, depth) for array in arrays]
    for array, (shape, _) in zip(arrays, peeled, strict=True):
        if shape != peeled[0][0]:
            raise ShapeError(f"{pattern}: {arrays[0].type} and {array.type} differ in length")
    return peeled[0][0], [element for _, element in peeled]


class Map(Term, keyword="map"):
    """`f` on the elements, `depth` axes down, of arrays that go in step."""

    f: Lambda
    arrays: tuple[Term, ...]
    depth: int = 1
    subterms = ("f", "arrays")

    def infer(self) -> Type:
        shape, elements = _in_step("map", self.arrays, self.depth)
        return array_of(shape, applied("map", self.f, *elements))


class Zip(Term, keyword="zip"):
    arrays: tuple[Term, ...]
    subterms = ("arrays",)

    def infer(self) -> Type:
        shape, elements = _in_step("zip", self.arrays, 1)
        return array_of(shape, TupleType(tuple(elements)))


class Generate(Term, keyword="generate"):
    """`f(i, j, ...)` at each index of `shape`."""

    f: Lambda
    shape: tuple[Size, ...]
    subterms = ("f",)

    def infer(self) -> Type:
        return array_of(self.shape, applied("generate", self.f, *[I64] * len(self.shape)))

    def conditions(self) -> Iterable[Condition]:
        return [Condition(size, False, f"generate: the size {size} is negative") for size in self.shape]


class _Combining(Term):
    """`f(state, element)` gives the next state, starting from `init`."""

    f: Lambda
    xs: Term
    init: Term
    subterms = ("f", "xs", "init")

    def state(self, depth: int = 1) -> Type:
        _, (element,) = _in_step(self.keyword, (self.xs,), depth)
        expect(self.keyword, "a step", applied(self.keyword, self.f, self.init.type, element), self.init.type)
        return self.init.type


class Reduce(_Combining, keyword="reduce"):
    """A fold over `depth` axes in C order, whose steps may be regrouped.

    The state's type may differ from the elements', as in a multiply-add.
    """

    depth: int = 1

    def infer(self) -> Type:
        return self.state(self.depth)


class Fold(_Combining, keyword="fold"):
    """Strictly left to right."""

    def infer(self) -> Type:
        return self.state()


class Accumulate(_Combining, keyword="accumulate"):
    """A fold that returns the state after each step."""

    def infer(self) -> Type:
        state = self.state()
        return ArrayType(shape_of(self.xs.type)[0], state)


class Scan(Accumulate, keyword="scan"):
    """An accumulation whose steps may be regrouped."""


class Iterate(Term, keyword="iterate"):
    """`f` applied `times` times, stopping sooner if `until(state)` holds before a step."""

    f: Lambda
    init: Term
    times: Term
    until: Lambda | None = None
    subterms = ("f", "init", "times", "until")

    def infer(self) -> Type:
        expect("iterate", "a step", applied("iterate", self.f, self.init.type), self.init.type)
        expect("iterate", "the count", self.times.type, I64)
        if self.until is not None:
            expect("iterate", "until", applied("iterate", self.until, self.init.type), BOOL)
        return self.init.type


class Scatter(Term, keyword="scatter"):
    """`base` with `values[p]` combined in at `indices[0][p], indices[1][p], ...`, for each place `p`.

    There is an i64 array for each axis of `base`, in the shape of `values`. Negative indices count from the end.
    """

    op: Lambda
    base: Term
    indices: tuple[Term, ...]
    values: Term
    subterms = ("op", "base", "indices", "values")

    def infer(self) -> Type:
        scalar, shape = scalar_of(self.base.type), shape_of(self.values.type)
        expect("scatter", "the values", self.values.type, array_of(shape, scalar))
        expect("scatter", "the operator's result", applied("scatter", self.op, scalar, scalar), scalar)
        if len(self.indices) != len(shape_of(self.base.type)):
            raise RiseTypeError(f"scatter: {len(self.indices)} index arrays do not address {self.base.type}")
        for indices in self.indices:
            expect("scatter", "an index array", indices.type, array_of(shape, I64))
        return self.base.type


class View(Term):
    """A pattern that moves no data: it only changes how `xs` is indexed."""

    xs: Term
    subterms: ClassVar[tuple[str, ...]] = ("xs",)

    def length(self, axis: int) -> Size:
        if axis < 0:
            raise RiseValueError(f"{self.keyword}: the axis {axis} is negative")
        return peel(self.keyword, self.xs.type, axis + 1)[0][axis]

    def reshaped(self, axis: int, removed: int, *added: Size) -> Type:
        shape, element = peel(self.keyword, self.xs.type, axis + removed)
        return array_of((*shape[:axis], *added), element)


class Slide(View, keyword="slide"):
    """`[n]t` to `[(n - size) // step + 1][size]t`."""

    size: Size
    step: int = 1
    axis: int = 0

    def infer(self) -> Type:
        if self.step < 1:
            raise RiseValueError(f"slide: the step {self.step} is not positive")
        return self.reshaped(self.axis, 1, (self.length(self.axis) - self.size) // self.step + 1, self.size)

    def conditions(self) -> Iterable[Condition]:
        yield Condition(self.size - 1, False, f"slide: the window size {self.size} is not positive")
        message = f"slide: a window of {self.size} is longer than axis {self.axis} of {self.xs.type}"
        yield Condition(self.length(self.axis) - self.size, False, message)


class Split(View, keyword="split"):
    """`[m * size]t` to `[m][size]t`."""

    size: Size
    axis: int = 0

    def infer(self) -> Type:
        if sizes.at_most(self.size, 0):
            raise RiseValueError(f"split: the size {self.size} is not positive")
        return self.reshaped(self.axis, 1, sizes.exact_divide(self.length(self.axis), self.size), self.size)

    def conditions(self) -> Iterable[Condition]:
        message = f"split: {self.size} does not divide the length {self.length(self.axis)} of {self.xs.type}"
        return [Condition(self.length(self.axis) % self.size, True, message)]


class Join(View, keyword="join"):
    """`[m][n]t` to `[m * n]t`."""

    axis: int = 0

    def infer(self) -> Type:
        return self.reshaped(self.axis, 2, self.length(self.axis) * self.length(self.axis + 1))


class Transpose(View, keyword="transpose"):
    """The outer `len(axes)` axes, permuted as NumPy does."""

    axes: tuple[int, ...] = (1, 0)

    def infer(self) -> Type:
        if sorted(self.axes) != list(range(len(self.axes))):
            raise RiseValueError(f"transpose: {self.axes} is not a permutation")
        return self.reshaped(0, len(self.axes), *map(self.length, self.axes))


class Slice(View, keyword="slice"):
    """The `count` elements at `start`, `start + step`, ..., all of which must exist."""

    start: Size
    count: Size
    step: int = 1
    axis: int = 0

    def infer(self) -> Type:
        self.length(self.axis)
        return self.reshaped(self.axis, 1, self.count)

    def conditions(self) -> Iterable[Condition]:
        message = f"slice: {self.count} elements from {self.start} by {self.step} do not fit {self.xs.type}"
        yield Condition(self.count, False, message)
        for end in (self.start, self.start + (self.count - 1) * self.step):
            for room in (end, self.length(self.axis) - 1 - end):
                yield Condition(room * sizes.minimum(self.count, 1), False, message)


class Replicate(View, keyword="replicate"):
    """A new axis along which nothing varies. `xs` may be any value."""

    size: Size
    axis: int = 0

    def infer(self) -> Type:
        return self.reshaped(self.axis, 0, self.size)

    def conditions(self) -> Iterable[Condition]:
        return [Condition(self.size, False, f"replicate: the size {self.size} is negative")]


class Index(View, keyword="at"):
    """`xs[index]` along an axis. A negative index counts from the end; one out of range is an error if used."""

    index: Term
    axis: int = 0
    subterms = ("xs", "index")

    def infer(self) -> Type:
        expect("index", "the index", self.index.type, I64)
        self.length(self.axis)
        return self.reshaped(self.axis, 1)


class Pad(View, keyword="pad"):
    """`np.pad` along one axis. The constant mode takes a `value` of the type under all of the array's axes."""

    before: Size
    after: Size
    mode: str = "constant"
    value: Term | None = None
    axis: int = 0
    subterms = ("xs", "value")

    def infer(self) -> Type:
        if self.mode not in PAD_MODES or (self.value is None) == (self.mode == "constant"):
            raise RiseValueError(f"pad: the mode is one of {', '.join(PAD_MODES)}, and only the first takes a value")
        if self.value is not None:
            expect("pad", "the constant", self.value.type, element_of(self.xs.type))
        return self.reshaped(self.axis, 1, self.before + self.length(self.axis) + self.after)

    def conditions(self) -> Iterable[Condition]:
        for width in (self.before, self.after):
            yield Condition(width, False, f"pad: the width {width} is negative")
        if self.mode != "constant" and self.before + self.after != 0:
            message = f"pad: mode {self.mode!r} cannot extend the empty axis of {self.xs.type}"
            yield Condition(self.length(self.axis) - 1, False, message)


class Concat(Term, keyword="concatenate"):
    arrays: tuple[Term, ...]
    axis: int = 0
    subterms = ("arrays",)

    def infer(self) -> Type:
        if not self.arrays or self.axis < 0:
            raise RiseValueError("concatenate: needs an array, and an axis that is not negative")
        peeled = [peel("concatenate", array.type, self.axis + 1) for array in self.arrays]
        first, element = peeled[0]
        for array, (shape, other) in zip(self.arrays, peeled, strict=True):
            if shape[:-1] != first[:-1] or other is not element:
                raise ShapeError(f"concatenate: {self.arrays[0].type} and {array.type} differ off axis {self.axis}")
        return array_of((*first[:-1], sizes.total(shape[-1] for shape, _ in peeled)), element)


class Require(Term, keyword="require"):
    """`value`, for sizes at which `size` is zero (if `exact`) or not negative."""

    value: Term
    size: Size
    exact: bool
    message: str
    subterms = ("value",)

    def infer(self) -> Type:
        return self.value.type

    def conditions(self) -> Iterable[Condition]:
        return [Condition(self.size, self.exact, self.message)]


class Provided(Term, keyword="provided"):
    """`value`, which is an error to use unless the integer `number` is from `low` to `high`: see `faults`."""

    value: Term
    number: Term
    low: Size
    high: Size
    cause: str
    subterms = ("value", "number")

    def infer(self) -> Type:
        expect(self.keyword, "the number", self.number.type, I64)
        if self.cause not in CAUSES:
            raise RiseValueError(f"provided: the cause is one of {', '.join(CAUSES)}, not {self.cause!r}")
        return self.value.type
