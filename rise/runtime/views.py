"""Strided arrays of scalars in a device's memory, and what every device can do with them."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias, cast

from rise.ir.types import GROUP, Memory, ScalarType
from rise.ir.values import NDArray

if TYPE_CHECKING:
    from rise.backend.plan import Plan
    from rise.runtime.execute import Sizes

Shape: TypeAlias = tuple[int, ...]

ALLOCATION_ALIGNMENT = 256


@dataclass(slots=True, eq=False)
class View:
    """`address` is that of the element at index 0, and `owner` keeps the memory alive. Strides are `canonical`."""

    device: Device
    owner: Any
    address: int
    scalar: ScalarType
    shape: Shape
    strides: Shape
    group_stride: int = 0
    """As a `Memory`'s, and `canonical_group`."""
    writable: bool = True
    """False for a copy that stands in for a view, since what was written to it would be lost."""

    @property
    def alignment(self) -> int:
        return 16 if 0 in self.shape else math.gcd(self.address, 16)

    @property
    def addresses(self) -> range:
        """From the first byte that the elements touch to the last."""
        offsets = reach(self.scalar, self.shape, self.strides, self.group_stride)
        return range(self.address + offsets.start, self.address + offsets.stop)

    def rearranged(self, offset: int, shape: Shape, strides: Shape, group_stride: int = 0) -> View:
        """Another view of the same memory, starting `offset` elements further on."""
        address = self.address if 0 in shape else self.address + offset * self.scalar.bytes
        steps = canonical(shape, strides), canonical_group(shape, strides, group_stride)
        return View(self.device, self.owner, address, self.scalar, shape, *steps, self.writable)

    def offset_of(self, index: Sequence[int]) -> int:
        """How many elements lie between index 0 and this one, which may leave out later axes."""
        memory = Memory("global", self.strides, group_stride=self.group_stride)
        return sum(cast(int, memory.step(axis, at)) for axis, at in enumerate(index))

    def pieces(self) -> tuple[View, View]:
        """Two views with no `group_stride`: the whole groups, along an axis of their own, and what is left over."""
        (groups, rest), inner = divmod(self.shape[0], GROUP), self.shape[1:]
        return (
            self.rearranged(0, (groups, GROUP, *inner), (self.offset_of([GROUP]), *self.strides)),
            self.rearranged(self.offset_of([groups * GROUP]), (rest, *inner), self.strides),
        )


Leaf: TypeAlias = View | NDArray
"""An array of scalars, on a device or on the host."""

Runner: TypeAlias = Callable[["Queue", Sequence[Leaf], Sequence[View], "Sizes"], None]
"""Runs a plan on inputs and outputs that lie as its buffers say. Inputs passed by value are on the host."""

Stopwatch: TypeAlias = Callable[[Callable[[], Any]], float]
"""Calls a function once, and gives the milliseconds that the device spent on the work that it asked for."""


class Queue(ABC):
    """Work that takes effect in the order in which it is asked for, and memory that may be reused in that order."""

    @property
    @abstractmethod
    def device(self) -> Device: ...

    @abstractmethod
    def reserve(self, size: int) -> tuple[Any, int]:
        """An owner of `size` bytes, and their address: a multiple of `ALLOCATION_ALIGNMENT`."""

    @abstractmethod
    def write(self, destination: View, source: NDArray) -> None:
        """Fills a view that is dense in some order of its axes."""

    @abstractmethod
    def read(self, source: View) -> NDArray:
        """A copy on the host of a view that is dense in C order."""

    @abstractmethod
    def copy_strided(self, source: View, destination: View) -> None:
        """As `copy`, for views that have elements and no groups."""

    def allocate(self, scalar: ScalarType, shape: Shape, strides: Shape | None = None, group_stride: int = 0) -> View:
        strides = c_strides(shape) if strides is None else canonical(shape, strides)
        group_stride = canonical_group(shape, strides, group_stride)
        offsets = reach(scalar, shape, strides, group_stride)
        before = padded(-offsets.start)
        owner, address = self.reserve(before + offsets.stop)
        return View(self.device, owner, address + before, scalar, shape, strides, group_stride)

    def copy(self, source: View, destination: View) -> None:
        """Copies between views of one shape that do not overlap."""
        if source.group_stride or destination.group_stride:
            for pieces in zip(source.pieces(), destination.pieces(), strict=True):
                self.copy(*pieces)
        elif 0 not in source.shape:
            self.copy_strided(source, destination)

    def download(self, source: View) -> NDArray:
        """A copy on the host, in C order."""
        if source.group_stride or source.strides != c_strides(source.shape):
            self.copy(source, source := self.allocate(source.scalar, source.shape))
        return self.read(source)

    def upload(self, source: NDArray, scalar: ScalarType) -> View:
        view = self.allocate(scalar, source.shape, uploaded_strides(source))
        self.write(view, source)
        return view


class Device(Queue):
    """As a queue, it is the one that `DeviceArray`s are used on."""

    name: str
    model: str
    """The same for devices that are equally fast."""
    target: str
    multiprocessors: int | None
    ordinal: int | None = None
    """Which GPU it is. None if its memory is the host's."""

    def __repr__(self) -> str:
        return self.name

    @property
    def device(self) -> Device:
        return self

    def lend(self, view: View, stream: int | None) -> Any:
        """Makes the view's values ready for another stream, and gives what keeps its memory alive meanwhile."""
        return view.owner

    @abstractmethod
    def load(self, plan: Plan) -> Runner: ...

    @abstractmethod
    def build(self, plan: Plan) -> None:
        """Compiles a plan's code into the cache. It leaves the device alone, so any thread may call it."""

    @abstractmethod
    def stopwatch(self) -> Stopwatch: ...


def padded(size: int) -> int:
    return -(-size // ALLOCATION_ALIGNMENT) * ALLOCATION_ALIGNMENT


def c_strides(shape: Shape) -> Shape:
    return tuple([math.prod(shape[axis + 1 :]) for axis in range(len(shape))])


def canonical(shape: Shape, strides: Sequence[int]) -> Shape:
    """Strides that address nothing are those of C order, so that equal layouts compare equal."""
    if 0 in shape:
        return c_strides(shape)
    if 1 not in shape:
        return tuple(strides)
    return tuple([c if n == 1 else own for n, own, c in zip(shape, strides, c_strides(shape), strict=True)])


def canonical_group(shape: Shape, strides: Sequence[int], group_stride: int) -> int:
    """Zero where groups change no address."""
    return (
        group_stride
        if group_stride and 0 not in shape and shape[0] > GROUP and group_stride != GROUP * strides[0]
        else 0
    )


def uploaded_strides(array: NDArray) -> Shape:
    """How a host array lies once uploaded: as it does now if some order of its axes is dense, else in C order."""
    step = array.itemsize
    for stride, extent in _long_axes(array.shape, array.strides):
        if stride != step:
            return c_strides(array.shape)
        step *= extent
    return canonical(array.shape, [stride // array.itemsize for stride in array.strides])


def reach(scalar: ScalarType, shape: Shape, strides: Shape, group_stride: int = 0) -> range:
    """The bytes that an array touches, counted from the element at index 0."""
    if 0 in shape:
        return range(0)
    if group_stride:  # groups follow one another upwards, so the last record lies furthest
        (groups, last), inner = divmod(shape[0] - 1, GROUP), shape[1:]
        shape, strides = (groups + 1, last + 1, *inner), (group_stride, *strides)
    ends = [(extent - 1) * stride * scalar.bytes for extent, stride in zip(shape, strides, strict=True)]
    return range(sum(end for end in ends if end < 0), sum(end for end in ends if end > 0) + scalar.bytes)


def intersect(first: range, second: range) -> bool:
    return max(first.start, second.start) < min(first.stop, second.stop)


def may_repeat_elements(shape: Shape, strides: Sequence[int]) -> bool:
    """Whether two indices might share an address, as they do in a broadcast or a sliding window."""
    covered = 0
    for stride, extent in _long_axes(shape, [abs(stride) for stride in strides]):
        if stride <= covered:
            return 0 not in shape
        covered += (extent - 1) * stride
    return False


def _long_axes(shape: Shape, strides: Sequence[int]) -> list[tuple[int, int]]:
    return sorted((stride, extent) for stride, extent in zip(strides, shape, strict=True) if extent > 1)
