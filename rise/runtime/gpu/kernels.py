"""Compiled kernels, and the packing of their parameters. Everything here needs the card's context to be current."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any

from rise.ir.errors import DeviceError
from rise.runtime.execute import MAP_BYTES
from rise.runtime.gpu.libraries import beside_captures, bindings, checked, driver
from rise.runtime.gpu.tensor_maps import aligned

if TYPE_CHECKING:
    from rise.runtime.gpu.card import Card


class Module:
    def __init__(self, card: Card, cubin: bytes) -> None:
        self.card, self._cubin = card, cubin
        self._loaded = card.with_room(partial(driver.module_from_buffer, cubin))
        self._kernels: dict[tuple[Any, ...], Kernel] = {}

    def kernel(self, name: str, widths: tuple[int, ...], threads: int, shared_bytes: int) -> Kernel:
        """`widths` are its parameters' sizes in bytes."""
        key = (name, widths, threads, shared_bytes)
        if key not in self._kernels:
            self._kernels[key] = Kernel(self, self._loaded.get_function(name), *key)
        return self._kernels[key]

    @cached_property
    def twin(self) -> Any:
        """The same code loaded by cuda-bindings, as PyCUDA gives no handles."""
        return self.card.with_room(partial(checked, bindings().cuModuleLoadData, self._cubin))


class Kernel:
    def __init__(
        self, module: Module, function: Any, name: str, widths: tuple[int, ...], threads: int, shared_bytes: int
    ) -> None:
        self._module, self._name, self._threads, self._shared_bytes = module, name, threads, shared_bytes
        # `prepared_call` packs the parameters anew each time, and then calls this.
        self._launch = function._launch_kernel
        limit = driver.function_attribute.MAX_DYNAMIC_SHARED_SIZE_BYTES
        if shared_bytes > function.get_attribute(limit):
            function.set_attribute(limit, shared_bytes)
        self._offsets = self._asked_offsets(widths) if MAP_BYTES in widths else _natural_offsets(widths)
        layout, end = "=", 0
        for offset, width in zip(self._offsets, widths, strict=True):
            layout, end = f"{layout}{offset - end}x{width}s", offset + width
        self._pack = struct.Struct(layout).pack
        self._map_offset = self._offsets[widths.index(MAP_BYTES)] if MAP_BYTES in widths else None

    def ready(self, blocks: int, parameters: Sequence[bytes], stream: int, early: bool = False) -> Callable[[], Any]:
        """A launch with nothing left to work out, which may be called any number of times.

        PyCUDA can neither launch on another library's stream, nor let a kernel start `early`.
        """
        packed: Any = self._pack(*parameters)
        if self._map_offset is not None:
            packed = aligned(packed, self._map_offset)
        if not stream and not early:
            return partial(self._launch, (blocks,), (self._threads,), packed, self._shared_bytes, None)
        memory = ctypes.create_string_buffer(packed) if self._map_offset is None else packed
        pointers = (ctypes.c_void_p * len(self._offsets))(*[ctypes.addressof(memory) + at for at in self._offsets])
        configuration = _configuration(blocks, self._threads, self._shared_bytes, stream, early)
        arguments = (configuration, self._twin, ctypes.addressof(pointers), 0)
        return partial(_launch_on_stream, bindings().cuLaunchKernelEx, arguments, (memory, pointers))

    @cached_property
    def _twin(self) -> Any:
        cuda = bindings()
        limit = cuda.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        with beside_captures():
            function = checked(cuda.cuModuleGetFunction, self._module.twin, self._name.encode())
            if self._shared_bytes > checked(cuda.cuFuncGetAttribute, limit, function):
                checked(cuda.cuFuncSetAttribute, function, limit, self._shared_bytes)
        return function

    def _asked_offsets(self, widths: Sequence[int]) -> list[int]:
        """A tensor map is aligned in the constant bank, where the parameters do not start on a boundary."""
        found = [bindings().cuFuncGetParamInfo(self._twin, index) for index in range(len(widths))]
        if [None if status else width for status, _, width in found] != list(widths):
            raise DeviceError(f"the parameters of {self._name} are not those that its plan gives it")
        return [offset for _, offset, _ in found]


@lru_cache(maxsize=1024)
def _configuration(blocks: int, threads: int, shared_bytes: int, stream: int, early: bool) -> Any:
    cuda = bindings()
    configuration, overlap = cuda.CUlaunchConfig(), cuda.CUlaunchAttribute()
    configuration.gridDimX, configuration.gridDimY, configuration.gridDimZ = blocks, 1, 1
    configuration.blockDimX, configuration.blockDimY, configuration.blockDimZ = threads, 1, 1
    configuration.sharedMemBytes, configuration.hStream = shared_bytes, cuda.CUstream(stream)
    overlap.id = cuda.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
    overlap.value.programmaticStreamSerializationAllowed = 1
    configuration.attrs, configuration.numAttrs = [overlap], int(early)
    return configuration


def _natural_offsets(widths: Sequence[int]) -> list[int]:
    offsets, end = [], 0
    for width in widths:
        offsets.append(end + -end % min(width, 8))
        end = offsets[-1] + width
    return offsets


def _launch_on_stream(launch: Any, arguments: tuple[Any, ...], kept_alive: Any) -> None:
    checked(launch, *arguments)
