"""What the normaliser computes with: one array of scalars, as a formula in its axes."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from rise.ir import sizes
from rise.ir.build import FALSE, any_of, at_axes, op, substitute
from rise.ir.sizes import Axis, Size
from rise.ir.terms import Idx, Name, Term
from rise.ir.types import dense_strides


class Leaf(NamedTuple):
    axes: tuple[Axis, ...]
    body: Term
    fault: Term = FALSE
    """Whether an index that went into this element was out of range."""

    @property
    def shape(self) -> tuple[Size, ...]:
        return tuple(axis.extent for axis in self.axes)

    @property
    def free(self) -> frozenset[Name]:
        return (self.body.free | self.fault.free).difference(self.axes)

    def at(self, indices: Sequence[Term], axis: int = 0, new: Sequence[Axis] = ()) -> Leaf:
        """Indexes the axes from `axis` on, and puts the axes `new` in their place."""
        end = axis + len(indices)
        values: dict[Name, Term] = dict(zip(self.axes[axis:end], indices, strict=True))
        axes = (*self.axes[:axis], *new, *self.axes[end:])
        return Leaf(axes, substitute(self.body, values), substitute(self.fault, values))

    def over(self, axes: Sequence[Axis]) -> Leaf:
        """The same array with other names for its axes."""
        return self.at(at_axes(axes), 0, axes)

    def under(self, axes: Sequence[Axis]) -> Leaf:
        return self._replace(axes=(*axes, *self.axes))

    def faulting(self, fault: Term) -> Leaf:
        return self._replace(fault=any_of((self.fault, fault)))


# A value of any type: a leaf for each of its `leaf_types`.
Value: TypeAlias = list[Leaf]


def elements(value: Value, indices: Sequence[Size]) -> Value:
    return [leaf.at(at_axes(indices)) for leaf in value]


def select(condition: Term, chosen: Leaf, other: Leaf) -> Leaf:
    """`where`, on two leaves with the same axes."""
    body, fault = op("where", condition, chosen.body, other.body), op("where", condition, chosen.fault, other.fault)
    return Leaf(chosen.axes, body, fault)


def points(shape: Sequence[Size]) -> Iterator[tuple[int, ...]]:
    """Every index of a shape with a known number of elements, in C order."""
    return itertools.product(*(range(size if isinstance(size, int) else 0) for size in shape))


def from_elements(axes: Sequence[Axis], parts: Sequence[Leaf]) -> Leaf:
    """The array over `axes` that holds `parts`, one for each of its `points`. The parts' own axes come first."""
    strides = dense_strides([axis.extent for axis in axes])
    position, leaf = Idx(sizes.total(axis * stride for axis, stride in zip(axes, strides, strict=True))), parts[-1]
    for place, part in enumerate(parts[:-1]):
        leaf = select(op("equal", position, Idx(place)), part, leaf)
    return leaf._replace(axes=(*leaf.axes, *axes))
