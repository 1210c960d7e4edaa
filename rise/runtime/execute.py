"""The walk over a plan's steps. The GPU and the emulator differ only in the backend that they give it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeAlias, TypeVar

from rise.backend.plan import (
    LARGEST_CLUSTER,
    LONGEST_MAPPED_AXIS,
    Buffer,
    Clear,
    Integer,
    Launch,
    Parameter,
    Plan,
    Pointer,
    Repeat,
    Step,
    TensorMap,
    Transfer,
)
from rise.ir.errors import LimitError, RiseValueError
from rise.ir.faults import fault_error
from rise.ir.sizes import Size, substitute, variables
from rise.ir.types import ScalarType

Sizes: TypeAlias = Mapping[Any, int]
"""The value of each `Symbol`, and of the counter of each enclosing `Repeat`."""

Storage = TypeVar("Storage")
"""Whatever a backend keeps a buffer in. The walk only passes it around."""

MOST_BLOCKS = 2**31 - 1
MAP_BYTES = 128

# Enough steps that a CUDA graph of them keeps the card busy while the host launches the next.
LAP_STEPS = 32


@dataclass(frozen=True)
class BufferArgument(Generic[Storage]):
    """A `Pointer` parameter at one launch: the address of `storage`, or its value if `buffer.by_value`."""

    buffer: Buffer
    storage: Storage


@dataclass(frozen=True)
class MapArgument(Generic[Storage]):
    """A `TensorMap` parameter at one launch. Its extents are at least 1."""

    buffer: Buffer
    storage: Storage
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    box: tuple[int, ...]
    swizzle: int
    offset: int = 0


Argument: TypeAlias = BufferArgument[Storage] | MapArgument[Storage] | int


class Backend(Protocol[Storage]):
    def allocate(self, buffer: Buffer, shape: tuple[int, ...], strides: tuple[int, ...]) -> Storage:
        """Room for a scratch buffer, uninitialised. Strides count elements; see `span`."""

    def launch(self, launch: Launch, blocks: int, arguments: Sequence[Argument[Storage]]) -> None:
        """Runs a kernel on at least one block."""

    def transfer(self, source: Storage, destination: Storage, scalar: ScalarType, offset: int, count: int) -> None:
        """Copies the first `count` elements of `source`, at least one, to `offset` elements into `destination`."""

    def clear(self, storage: Storage, size: int) -> None:
        """Sets the first `size` bytes, at least one, to zero."""

    def repeat(self, lap: Callable[[], None], times: int) -> None:
        """Does `times` times what `lap` asks for: the same launches, transfers and clears at each call."""

    def read(self, storage: Storage, scalar: ScalarType) -> int:
        """The value of a scalar i64 or bool, perhaps one passed by value, once the steps so far are done."""


def execute(plan: Plan, backend: Backend[Storage], given: Sequence[Storage], sizes: Sizes) -> None:
    """Runs `plan`. `given` holds its inputs and then its outputs, laid out as its buffers say."""
    walk = _Walk(plan, backend, given, sizes)
    if plan.fault is not None:
        walk.clear(plan.fault, sizes)
    walk.run(plan.steps, sizes)
    if plan.fault is not None and walk.read(plan.fault):
        raise fault_error(plan.fault_causes)


def check_clusters(plan: Plan) -> None:
    """A plan that was read from a file has not been through this release's checks."""
    for step in all_steps(plan.steps):
        if isinstance(step, Launch) and step.cluster > LARGEST_CLUSTER:
            raise LimitError(
                f"{step.name} has clusters of {step.cluster} blocks, and a GPU takes at most {LARGEST_CLUSTER}; "
                "compile the program again with a smaller cluster"
            )


def concrete(size: Size, sizes: Sizes) -> int:
    value = substitute(size, sizes)
    if not isinstance(value, int):
        raise RiseValueError(f"no argument gives the size {value}")
    return value


def concrete_all(expressions: Iterable[Size], sizes: Sizes) -> tuple[int, ...]:
    return tuple([concrete(size, sizes) for size in expressions])


def span(shape: Sequence[int], strides: Sequence[int]) -> int:
    """How many elements a buffer with no negative stride occupies, the padding of its last row included."""
    if 0 in shape:
        return 0
    reach = 1 + sum((extent - 1) * stride for extent, stride in zip(shape, strides, strict=True))
    return max([reach, *(extent * stride for extent, stride in zip(shape, strides, strict=True))])


def all_steps(steps: Iterable[Step]) -> Iterator[Step]:
    """These steps, and those inside their loops."""
    for step in steps:
        yield step
        if isinstance(step, Repeat):
            yield from all_steps(step.test + step.body)


def _rounds_in_lap(loop: Repeat) -> int | None:
    """After how many rounds the loop takes the very same steps again, on the same memory; None if it may never."""
    steps, swapped = loop.test + loop.body, [name for pair in loop.swaps for name in pair]
    if not steps or loop.until is not None or len(set(swapped)) < len(swapped):
        return None
    # An inner loop's swaps may take more than two rounds to undo. It has laps of its own.
    if any(isinstance(step, Repeat) or loop.counter in _variables_of(step) for step in steps):
        return None
    return 2 * math.ceil(LAP_STEPS / (2 * len(steps)))


def _variables_of(part: Step | Parameter) -> set[Any]:
    match part:
        case Launch(blocks=blocks, parameters=parameters):
            return set(variables(blocks)).union(*map(_variables_of, parameters))
        case TensorMap(shape=shape, strides=strides, offset=offset):
            return set().union(*map(variables, (*shape, *strides, offset)))
        case Integer(size) | Transfer(offset=size):
            return set(variables(size))
    return set()


class _Walk(Generic[Storage]):
    def __init__(self, plan: Plan, backend: Backend[Storage], given: Sequence[Storage], sizes: Sizes) -> None:
        self.backend = backend
        self.buffers = {buffer.name: buffer for buffer in plan.inputs + plan.outputs + plan.scratch}
        self.storage = dict(zip((buffer.name for buffer in plan.inputs + plan.outputs), given, strict=True))
        for buffer in plan.scratch:
            shape, strides = concrete_all(buffer.shape, sizes), concrete_all(buffer.strides, sizes)
            self.storage[buffer.name] = backend.allocate(buffer, shape, strides)

    def read(self, name: str) -> int:
        return self.backend.read(self.storage[name], self.buffers[name].scalar)

    def run(self, steps: Iterable[Step], sizes: Sizes) -> None:
        for step in steps:
            match step:
                case Launch():
                    self.launch(step, sizes)
                case Transfer():
                    self.transfer(step, sizes)
                case Clear(name):
                    self.clear(name, sizes)
                case Repeat():
                    self.repeat(step, sizes)

    def launch(self, step: Launch, sizes: Sizes) -> None:
        blocks = concrete(step.blocks, sizes)
        if blocks > MOST_BLOCKS:
            raise LimitError(f"{step.name} needs {blocks} blocks, and a launch has at most {MOST_BLOCKS}")
        if blocks > 0:
            self.backend.launch(step, blocks, [self.argument(parameter, sizes) for parameter in step.parameters])

    def argument(self, parameter: Parameter, sizes: Sizes) -> Argument[Storage]:
        match parameter:
            case Integer(value):
                return concrete(value, sizes)
            case Pointer(name):
                return BufferArgument(self.buffers[name], self.storage[name])
            case TensorMap(name, shape, strides, box, swizzle, offset):
                extents = tuple(max(extent, 1) for extent in concrete_all(shape, sizes))
                if max(extents) > LONGEST_MAPPED_AXIS:
                    raise LimitError(f"{name}: this kernel takes axes up to {LONGEST_MAPPED_AXIS} long")
                pitches = concrete_all(strides, sizes)
                layout = extents, pitches, box, swizzle, concrete(offset, sizes)
                return MapArgument(self.buffers[name], self.storage[name], *layout)

    def transfer(self, step: Transfer, sizes: Sizes) -> None:
        source = self.buffers[step.source]
        if count := math.prod(concrete_all(source.shape, sizes)):
            ends = self.storage[step.source], self.storage[step.destination]
            self.backend.transfer(*ends, source.scalar, concrete(step.offset, sizes), count)

    def clear(self, name: str, sizes: Sizes) -> None:
        buffer = self.buffers[name]
        if count := math.prod(concrete_all(buffer.shape, sizes)):
            self.backend.clear(self.storage[name], count * buffer.scalar.bytes)

    def repeat(self, step: Repeat, sizes: Sizes) -> None:
        times = self.read(step.times) if isinstance(step.times, str) else concrete(step.times, sizes)
        if (lap := _rounds_in_lap(step)) and times >= 2 * lap:
            laps, times = divmod(times, lap)
            self.backend.repeat(lambda: self.rounds(step, lap, sizes), laps)
        self.rounds(step, times, sizes)

    def rounds(self, step: Repeat, count: int, sizes: Sizes) -> None:
        for counter in range(count):
            inner = {**sizes, step.counter: counter}
            self.run(step.test, inner)
            if step.until is not None and self.read(step.until):
                return
            self.run(step.body, inner)
            for first, second in step.swaps:
                self.storage[first], self.storage[second] = self.storage[second], self.storage[first]
