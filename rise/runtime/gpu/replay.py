"""The quick call: a plan's launches are recorded once for a signature, and their packed parameters kept by address.

It serves plans whose steps depend on no value, on arguments that are numbers and the arrays of one library. It works
on that library's current stream alone, and takes all its memory from it anew for each call.
"""

from __future__ import annotations

import struct
import textwrap
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from rise.backend.plan import Plan
from rise.ir.errors import RiseError
from rise.ir.types import SCALAR_TYPES, ScalarType, TupleType, Type, array_of, dense, element_of, scalar_of
from rise.ir.values import leaves_of
from rise.runtime.arrays import DeviceArray
from rise.runtime.describe import Description, describe, signature
from rise.runtime.execute import Sizes
from rise.runtime.gpu.card import NO_MEMORY, Card
from rise.runtime.gpu.graphs import Launches
from rise.runtime.gpu.libraries import driver
from rise.runtime.gpu.loaded_plan import LoadedPlan
from rise.runtime.gpu.recording import MOST_REMEMBERED, NotReplayable, Recording
from rise.runtime.gpu.streams import is_capturing
from rise.runtime.interop import UNKNOWN, library_of
from rise.runtime.interop.library import Library
from rise.runtime.views import Leaf, Runner, Shape, View, c_strides, reach

if TYPE_CHECKING:
    from rise.runtime.executable import Call

_STRUCT_CODES = {(float, "f64"): "d", (float, "f32"): "f", (int, "i64"): "q", (int, "i32"): "i", (bool, "bool"): "?"}

# Written out for each plan, since loops over the arguments and results would double its time.
_ATTEMPT = """
def attempt(args, out):
    if len(args) != {count}:
        return None
    {arguments} = args
    if not ({arguments_match}):
        return None
    if out is not None:
        if {out_differs}:
            return None
        {results} = out
        if not ({results_match}):
            return None
    {allocate_outside}
    try:
        try:
            push()  # inside the `try`, since a Ctrl-C is raised when the push is done
            {allocate_inside}
            key = ({key})
            for launch in remembered.get(key) or prepare(key, out is None):
                launch()
        finally:
            pop()
    except declined:
        return None
    except Error as error:
        raise failure(error) from None
    if out is None:
        return {results}
    {mark_written}
    return out
"""
# Once the pool has given up its idle memory, the caller tries again.
_ALLOCATE = """
try:
    if out is None:
        {results} = {new_results}
    {take_scratch}
except no_memory:
    if release_memory():
        return None
    raise
"""


def replayer(loaded: Runner, args: tuple[Any, ...], leaves: Sequence[Leaf], sizes: Sizes, general: Call) -> Call:
    """A call for arguments like these, which lie as the plan needs. It leaves to `general` what it cannot do."""
    assert isinstance(loaded, LoadedPlan)
    if not _is_flat(loaded.plan, args):
        return general
    arrays = [arg for arg in args if not np.isscalar(arg)]
    library = _library_of(arrays[0])
    if library is None or library is UNKNOWN or not all(_is_plain(array, library, loaded.card) for array in arrays):
        return general
    try:
        return Replay(Recording(loaded, leaves, sizes), library, args, general)
    except NotReplayable:
        return general


class Replay:
    def __init__(self, recording: Recording, library: Library, args: tuple[Any, ...], general: Call) -> None:
        self._recording, self._library, self._general = recording, library, general
        self._card = recording.loaded.card
        self._signature = signature(args)
        self._is_single = not isinstance(element_of(recording.loaded.plan.result_type), TupleType)
        self._fitting: set[Hashable] = set()
        self._remembered: dict[tuple[Any, ...], Launches] = {}
        self._names: dict[str, Any] = {}
        exec(self._source(args), self._names)
        self.attempt: Call = self._names["attempt"]
        """As a call, for any arguments at all. It gives None, having done nothing, if they are not for it."""
        self._learn(args, None)

    def __call__(self, args: tuple[Any, ...], out: Any = None) -> Any:
        result = self.attempt(args, out)
        if result is None and self._learn(args, out):
            result = self.attempt(args, out)
        return self._general(args, out) if result is None else result

    def _source(self, args: tuple[Any, ...]) -> str:
        """The text of `attempt`. What it names goes into `_names`."""
        recording, library, card, names = self._recording, self._library, self._card, self._names
        names.update(push=card.context.push, pop=card.context.pop, Error=driver.Error, failure=card.failure)
        names.update(remembered=self._remembered, prepare=self._prepare, mark=library.write_marker())
        names.update(stream=library.stream_reader(card), address=library.address_reader(), is_capturing=is_capturing)
        names.update(declined=(NotReplayable, struct.error, OverflowError))  # the last two: a number out of range
        names.update(no_memory=NO_MEMORY, release_memory=card.release_memory)
        key, tests = ["stream()"], []
        for n, (arg, type_) in enumerate(zip(args, recording.loaded.plan.argument_types, strict=True)):
            if np.isscalar(arg):
                names[f"class{n}"], names[f"pack{n}"] = type(arg), _packer(type(arg), scalar_of(type_))
            tests.append(f"type(a{n}) is class{n}" if np.isscalar(arg) else f"is_a{n}(a{n})")
            if isinstance(arg, DeviceArray):
                key += [f"a{n}.views[{field}].address" for field in range(len(arg.views))]
            else:
                key.append(f"pack{n}(a{n})" if np.isscalar(arg) else f"address(a{n})")
        results = [f"r{n}" for n in range(len(recording.outputs))]
        for result, (scalar, shape) in zip(results, recording.outputs, strict=True):
            names[f"new_{result}"], names[f"is_{result}"] = library.allocator(card, scalar, shape), _never
            key.append(f"address({result})")
        take_scratch = ""
        if recording.scratch_bytes:
            names["new_scratch"] = library.allocator(card, SCALAR_TYPES["u8"], (recording.scratch_bytes,))
            key.append("address(scratch)")
            # Scratch that a graph uses must outlive the call, which the general way sees to.
            lasts = library.keeps_captured_memory or not library.has_streams
            take_scratch = "scratch = new_scratch()"
            take_scratch = take_scratch if lasts else f"if is_capturing(stream()): return None\n    {take_scratch}"

        def packed(items: Sequence[str]) -> str:
            return items[0] if self._is_single else f"({''.join(f'{item}, ' for item in items)})"

        new_results = packed([f"new_{result}()" for result in results])
        allocate = _ALLOCATE.format(results=packed(results), new_results=new_results, take_scratch=take_scratch)
        return _ATTEMPT.format(
            count=len(args),
            arguments="".join(f"a{n}, " for n in range(len(args))),
            arguments_match=" and ".join(tests),
            out_differs="False" if self._is_single else f"type(out) is not tuple or len(out) != {len(results)}",
            results=packed(results),
            results_match=" and ".join(f"is_{result}({result})" for result in results),
            allocate_outside="" if library.follows_context else textwrap.indent(allocate, " " * 4),
            allocate_inside=textwrap.indent(allocate, " " * 12) if library.follows_context else "",
            key=", ".join(key),
            mark_written=f"mark(({', '.join(results)},))" if names["mark"] else "",
        )

    def _prepare(self, key: tuple[Any, ...], has_new_results: bool) -> Launches:
        self._recording.check(key, has_new_results)
        if len(self._remembered) >= MOST_REMEMBERED:
            self._remembered.clear()
        launches = self._remembered[key] = self._recording.ready(*key)
        return launches

    def _learn(self, args: tuple[Any, ...], out: Any) -> bool:
        """Makes the quick tests pass these arrays, if slower ones show that they may."""
        targets = () if out is None else (out,) if self._is_single else out
        if signature(args) != self._signature or not (out is None or self._fits(targets)):
            return False
        for prefix, values in (("a", args), ("r", targets)):
            for n, value in enumerate(values):
                if not np.isscalar(value):
                    self._names[f"is_{prefix}{n}"] = self._library.matcher(value)
        return True

    def _fits(self, targets: Any) -> bool:
        if type(targets) is not tuple:
            return False
        try:
            if (key := signature(targets)) not in self._fitting:
                types = [array_of(shape, scalar) for scalar, shape in self._recording.outputs]
                if not all(_is_plain(target, self._library, self._card, writing=True) for target in targets):
                    return False
                if [*map(describe, targets)] != [Description(type_, (dense(type_),)) for type_ in types]:
                    return False
                self._fitting.add(key)
        except RiseError:  # which the general way raises again, with the blame
            return False
        return True


class _DeviceArrays(Library):
    name = "rise"

    def adopt(self, array: DeviceArray, writing: bool) -> Leaf:
        return array.views[0]

    def key(self, array: DeviceArray) -> Hashable:
        return array.key

    def matcher(self, example: DeviceArray) -> Callable[[Any], bool]:
        key = example.key
        return lambda array: type(array) is DeviceArray and array.key == key

    def address_reader(self) -> Callable[[DeviceArray], int]:
        return lambda array: array.views[0].address

    def allocator(self, card: Card, scalar: ScalarType, shape: Shape) -> Callable[[], DeviceArray]:
        strides, take = c_strides(shape), card.pool.take
        size, key = len(reach(scalar, shape, strides)), DeviceArray.of(View(card, None, 0, scalar, shape, strides)).key

        def allocate() -> DeviceArray:
            block = take(size)
            return DeviceArray(scalar, shape, (View(card, block, int(block), scalar, shape, strides),), key)

        return allocate


_DEVICE_ARRAYS = _DeviceArrays()


def _library_of(array: Any) -> Library | None:
    return _DEVICE_ARRAYS if isinstance(array, DeviceArray) else library_of(array)


def _is_plain(array: Any, library: Library, card: Card, writing: bool = False) -> bool:
    """Whether it is that library's, lies on the card at the address that it gives, and is used on a known stream."""
    if _library_of(array) is not library:
        return False
    view = library.adopt(array, writing)
    if not isinstance(view, View) or view.device is not card or (writing and not view.writable):
        return False
    is_in_place = not view.addresses or view.address == library.address_reader()(array)
    return is_in_place and library.stream_of(array, card) is not None


def _never(_: Any) -> bool:
    return False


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
    return bool(results) and all(isinstance(element_of(type_), ScalarType) for type_ in (*others, *results))
