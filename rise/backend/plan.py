"""The launch plan: all that a device needs to run a program, as plain data. Both devices run the same plan."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

from rise.ir.sizes import Axis, Size
from rise.ir.terms import Condition
from rise.ir.types import ScalarType, Type

# A tile's coordinates in a tensor map are ints, and it may start past the end.
LONGEST_MAPPED_AXIS = 2**31 - 2**10
LARGEST_CLUSTER = 8


@dataclass(frozen=True)
class Buffer:
    """An array of scalars in global memory, or with `by_value` a scalar that the host passes in.

    Strides count elements and may be zero or negative for an input. A launch is given the address of the element at
    index 0, a multiple of `alignment` bytes. Outputs are dense in C order; scratch buffers may have padded rows.
    An input's `group_stride` is that of its `Memory`.
    """

    name: str
    scalar: ScalarType
    shape: tuple[Size, ...]
    strides: tuple[Size, ...]
    alignment: int = 16
    by_value: bool = False
    group_stride: Size = 0


@dataclass(frozen=True)
class Pointer:
    """A kernel parameter: a buffer's address, or its value if it is passed `by_value`."""

    buffer: str


@dataclass(frozen=True)
class Integer:
    """A kernel parameter of type i64: a symbolic size, or the counter of an enclosing `Repeat`."""

    value: Size


@dataclass(frozen=True)
class TensorMap:
    """A `__grid_constant__` tiled tensor map over a buffer, with zero fill.

    Axes run from the innermost. `strides` is in bytes and leaves out the innermost axis, which is contiguous.
    `swizzle` is 0, 32, 64 or 128 bytes. An extent of 0 is encoded as 1: nothing is then copied through the map.
    """

    buffer: str
    shape: tuple[Size, ...]
    strides: tuple[Size, ...]
    box: tuple[int, ...]
    swizzle: int
    offset: Size = 0
    """Bytes from the buffer's address to the map's first element."""


Parameter: TypeAlias = Pointer | Integer | TensorMap


@dataclass(frozen=True)
class Launch:
    """One launch of the `extern "C"` kernel `name` on a one-dimensional grid; skipped if it has no blocks."""

    name: str
    blocks: Size
    threads: int
    shared_bytes: int
    parameters: tuple[Parameter, ...]
    cluster: int = 1
    synchronises: bool = True
    """False if no thread ever waits for another, so that the emulator may run them as a plain loop."""
    starts_early: bool = False
    """Whether it waits for earlier kernels itself, before it touches global memory, and so may start as they end."""


@dataclass(frozen=True)
class Transfer:
    """Copies all of the dense buffer `source` into `destination`, starting `offset` elements in."""

    source: str
    destination: str
    offset: Size = 0


@dataclass(frozen=True)
class Clear:
    """Sets every byte of a dense scratch buffer to zero. It is not a launch."""

    buffer: str


@dataclass(frozen=True)
class Repeat:
    """A loop on the host, with `counter` running from 0. `times` is a size, or names a scalar i64 buffer.

    Each round runs `test` and stops if the scalar bool buffer `until` is then true; otherwise it runs `body`, and
    then the two scratch buffers of each pair in `swaps` trade their memory.
    """

    counter: Axis
    times: Size | str
    test: tuple[Step, ...]
    until: str | None
    body: tuple[Step, ...]
    swaps: tuple[tuple[str, str], ...]


Step: TypeAlias = Launch | Transfer | Clear | Repeat


@dataclass(frozen=True)
class Plan:
    source: str
    """The CUDA text."""
    arch: str
    """What nvcc compiles it for, such as `sm_90a`."""
    argument_types: tuple[Type, ...]
    inputs: tuple[Buffer, ...]
    """One for each of the arguments' `leaf_types`, in order. Every symbolic size is a whole axis of one of them."""
    result_type: Type
    outputs: tuple[Buffer, ...]
    """One for each of the result's `leaf_types`. They must not overlap the inputs or each other."""
    scratch: tuple[Buffer, ...]
    steps: tuple[Step, ...]
    conditions: tuple[Condition, ...] = ()
    fault: str | None = None
    """A scalar bool scratch buffer that is true after the steps if the data was at fault."""
    emulated: str = ""
    """C++ bodies, for the emulator, of the primitives that `source` defines."""
    fault_causes: tuple[str, ...] = ("index",)
    """What can make `fault` true: see `ir.faults`."""
