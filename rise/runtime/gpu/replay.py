"""The quick call: a plan's launches are recorded once for a signature, and their packed parameters kept by address.

It serves plans whose steps depend on no value, on arguments that are scalars and either CUDA tensors or
`DeviceArray`s. With tensors it works on PyTorch's current stream alone, and takes all its memory from PyTorch.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import numpy as np

from rise.backend.plan import Buffer, Plan
from rise.ir.types import SCALAR_TYPES, ScalarType, TupleType, Type, array_of, dense, element_of, scalar_of
from rise.ir.values import leaves_of
from rise.runtime import torch_tensors
from rise.runtime.arrays import DeviceArray
from rise.runtime.describe import Description, describe, signature
from rise.runtime.execute import Sizes, concrete_all, execute, span
from rise.runtime.gpu.card import Card
from rise.runtime.gpu.graphs import Launches
from rise.runtime.gpu.libraries import driver
from rise.runtime.gpu.loaded_plan import LoadedPlan
from rise.runtime.gpu.pending import Pending, Recorder, ready_all
from rise.runtime.views import Leaf, Runner, Shape, View, c_strides, intersect, padded, reach

if TYPE_CHECKING:
    from rise.runtime.executable import Call

_MOST_STEPS = 256
_MOST_REMEMBERED = 256
_STRUCT_CODES = {(float, "f64"): "d", (float, "f32"): "f", (int, "i64"): "q", (int, "i32"): "i", (bool, "bool"): "?"}

_Reading: TypeAlias = tuple[Callable[..., Any], str]
"""A function, and the text of its argument."""


def replayer(loaded: Runner, args: tuple[Any, ...], leaves: Sequence[Leaf], sizes: Sizes, general: Call) -> Call:
    """A call for arguments like these, which lie as the plan needs. It leaves to `general` what it cannot do."""
    assert isinstance(loaded, LoadedPlan)
    if not _is_flat(loaded.plan, args):
        return general
    arrays = [arg for arg in args if not np.isscalar(arg)]
    library = _device_arrays(loaded.card) if isinstance(arrays[0], DeviceArray) else _tensors(loaded.card, arrays[0])
    if library is None or not all(map(library.owns, arrays)):
        return general
    try:
        recording = _Recording(loaded, leaves, sizes)
    except _NotReplayable:
        return general
    readers = [
        (read, f"args[{place}]")
        for place, (arg, type_) in enumerate(zip(args, loaded.plan.argument_types, strict=True))
        for read in _readers(arg, type_, library)
    ]
    return _replay(recording, library, readers, general)


def _readers(example: Any, type_: Type, library: _Library) -> list[Callable[[Any], Any]]:
    """For each leaf of an argument like this, the way from the argument to the leaf's address or bytes."""
    if isinstance(example, DeviceArray):
        return [_field_reader(field) for field in range(len(example.views))]
    return [_packer(type(example), scalar_of(type_)) if np.isscalar(example) else library.address_of]


def _field_reader(field: int) -> Callable[[DeviceArray], int]:
    return lambda array: array.views[field].address


@dataclass(frozen=True)
class _Library:
    owns: Callable[[Any], bool]
    address_of: Callable[[Any], int]
    allocator: Callable[[ScalarType, Shape], Callable[[], Any]]
    stream: Callable[[], int]
    mark_written: Callable[[Any], Any]


def _tensors(card: Card, example: Any) -> _Library | None:
    def owns(value: Any) -> bool:
        return torch_tensors.is_tensor_class(type(value)) and value.get_device() == card.ordinal and not value.is_neg()

    if not owns(example):
        return None
    allocator, stream = partial(torch_tensors.allocator, card.ordinal), torch_tensors.stream_reader(card.ordinal)
    return _Library(owns, torch_tensors.address_reader(), allocator, stream, torch_tensors.mark_written)


def _device_arrays(card: Card) -> _Library:
    def allocator(scalar: ScalarType, shape: Shape) -> Callable[[], DeviceArray]:
        strides, take = c_strides(shape), card.take
        size, key = len(reach(scalar, shape, strides)), DeviceArray.of(View(card, None, 0, scalar, shape, strides)).key

        def allocate() -> DeviceArray:
            block = take(size)
            return DeviceArray(scalar, shape, (View(card, block, int(block), scalar, shape, strides),), key)

        return allocate

    def owns(value: Any) -> bool:
        return isinstance(value, DeviceArray) and value.views[0].device is card

    return _Library(owns, _field_reader(0), allocator, lambda: 0, lambda _: None)


class _NotReplayable(Exception):
    pass


class _Recording(Recorder):
    """A backend that notes what one call would do. All scratch buffers lie in one block."""

    def __init__(self, loaded: LoadedPlan, leaves: Sequence[Leaf], sizes: Sizes) -> None:
        super().__init__(loaded.module)
        self.loaded = loaded
        self.outputs = [(buffer.scalar, concrete_all(buffer.shape, sizes)) for buffer in loaded.plan.outputs]
        self.scratch_bytes = 0
        self._inputs = len(leaves)
        self._reaches = [
            reach(v.scalar, v.shape, v.strides, v.group_stride) if isinstance(v, View) else None for v in leaves
        ]
        self._reaches += [reach(scalar, shape, c_strides(shape)) for scalar, shape in self.outputs]
        self._scratch_offsets: list[int] = []
        with loaded.card:
            execute(loaded.plan, self, range(len(self._reaches)), sizes)

    def allocate(self, buffer: Buffer, shape: Shape, strides: Shape) -> int:
        self._scratch_offsets.append(self.scratch_bytes)
        self.scratch_bytes += padded(max(span(shape, strides), 1) * buffer.scalar.bytes)
        return len(self._reaches) + len(self._scratch_offsets) - 1

    def read(self, *_: Any) -> NoReturn:
        raise _NotReplayable

    def note(self, step: Pending) -> None:
        if len(self.steps) == _MOST_STEPS:
            raise _NotReplayable
        super().note(step)

    def ready(self, stream: int, *values: Any) -> Launches:
        """The steps for these inputs, outputs and block of scratch."""
        slots = [*values[: len(self._reaches)], *(values[-1] + offset for offset in self._scratch_offsets)]
        return ready_all(self.steps, slots, stream)

    def overlaps(self, _stream: int, *values: Any) -> bool:
        """Whether an output shares memory with an input or with another output."""
        used = [
            range(at + r.start, at + r.stop) if r else range(0) for at, r in zip(values, self._reaches, strict=False)
        ]
        return any(intersect(used[i], other) for i in range(self._inputs, len(used)) for other in used[:i])


def _replay(recording: _Recording, library: _Library, readers: Sequence[_Reading], general: Call) -> Call:
    card, count = recording.loaded.card, len(recording.outputs)
    single = not isinstance(element_of(recording.loaded.plan.result_type), TupleType)
    output_makers = [library.allocator(scalar, shape) for scalar, shape in recording.outputs]
    scratch_makers = [library.allocator(SCALAR_TYPES["u8"], (recording.scratch_bytes,))] * bool(recording.scratch_bytes)
    allocate, allocate_scratch = _all_of(output_makers + scratch_makers), _all_of(scratch_makers)
    key_of = _key_maker(library, readers, count + len(scratch_makers))
    wanted = [Description(type_, (dense(type_),)) for type_ in (array_of(s, t) for t, s in recording.outputs)]
    push, pop, mark_written = card.context.push, card.context.pop, library.mark_written
    fitting: set[Hashable] = set()
    remembered: dict[tuple[Any, ...], Launches] = {}

    def fits(targets: Any) -> bool:
        if type(targets) is not tuple:
            return False
        key = signature(targets)
        if key not in fitting:
            if not all(map(library.owns, targets)) or [*map(describe, targets)] != wanted:
                return False
            if any(isinstance(target, DeviceArray) and not target.writable for target in targets):
                return False
            fitting.add(key)
        return True

    def call(args: tuple[Any, ...], out: Any = None) -> Any:
        if out is not None and not fits(targets := (out,) if single else out):
            return general(args, out)
        push()
        try:
            arrays = allocate() if out is None else targets + allocate_scratch()
            key = key_of(args, arrays)
            launches = remembered.get(key)
            if launches is None and (out is None or not recording.overlaps(*key)):
                if len(remembered) >= _MOST_REMEMBERED:
                    remembered.clear()
                launches = remembered[key] = recording.ready(*key)
            for launch in launches or ():
                launch()
        except (struct.error, OverflowError):  # a number out of range
            launches = None
        except driver.Error as error:
            raise card.failure(error) from None
        finally:
            pop()
        if launches is None:
            return general(args, out)
        if out is None:
            return arrays[0] if single else arrays[:count]
        for target in targets:
            mark_written(target)
        return out

    return call


def _all_of(makers: Sequence[Callable[[], Any]]) -> Callable[[], tuple[Any, ...]]:
    return _unrolled("", [(make, "") for make in makers])


def _key_maker(library: _Library, readers: Sequence[_Reading], arrays: int) -> Callable[..., Any]:
    """From the arguments and the arrays to be written, to all that varies between calls: what `ready` takes."""
    written = [(library.address_of, f"arrays[{place}]") for place in range(arrays)]
    return _unrolled("args, arrays", [(library.stream, ""), *readers, *written])


def _unrolled(parameters: str, calls: Sequence[_Reading]) -> Callable[..., Any]:
    """`lambda parameters: (f(x), g(y), ...)`. Loops in its place would add a fifth to the time of a call."""
    results = "".join(f"f{place}({argument}), " for place, (_, argument) in enumerate(calls))
    return eval(f"lambda {parameters}: ({results})", {f"f{place}": call for place, (call, _) in enumerate(calls)})


def _packer(cls: type, scalar: ScalarType) -> Callable[[Any], bytes]:
    """From a number of this class to the bytes of its parameter."""
    if issubclass(cls, np.generic):
        return cls.tobytes
    if code := _STRUCT_CODES.get((cls, scalar.name)):
        return struct.Struct(f"={code}").pack
    return lambda number: leaves_of(number, scalar)[0].tobytes()


def _is_flat(plan: Plan, args: tuple[Any, ...]) -> bool:
    """Whether each argument is one leaf or a `DeviceArray` with the plan's own fields, and each result one leaf."""
    result = element_of(plan.result_type)
    results: Sequence[Type] = result.items if isinstance(result, TupleType) and result.names is None else [result]
    others = [
        type_
        for arg, type_ in zip(args, plan.argument_types, strict=True)
        if not (isinstance(arg, DeviceArray) and arg.views and arg.element is element_of(type_))
    ]
    return all(isinstance(element_of(type_), ScalarType) for type_ in (*others, *results))
