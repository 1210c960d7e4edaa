"""What a workload is: a program, its arguments, the least time that it needs, and what rise aims for on it."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

import rise
from rise.ir.values import bind_sizes
from rise.runtime.execute import concrete_all

# An H100: the measured rates of a copy and of cuBLAS on halves, and the data sheet's rate in f32.
BYTES_PER_SECOND = 3.0e12
TENSOR_FLOPS = 800e12
F32_FLOPS = 67e12

DTYPES = {"u8": "uint8", "f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64"}
PEERS = ("torch", "torch.compile", "jax")

_TOLERANCES = {"float16": 2e-3, "bfloat16": 8e-3, "float32": 1e-4, "float64": 1e-12}
_TF32_TOLERANCE = 1e-3


@dataclass(frozen=True)
class Argument:
    dtype: str
    shape: tuple[int, ...]
    below: int | None = None
    """For indices and codes: the values lie from 0 to below this, and stay integers in the reference."""
    deviation: float = 1.0
    """Of floats, which are normal."""
    transposed: bool = False

    @property
    def numpy_dtype(self) -> np.dtype[Any]:
        return getattr(rise, self.dtype).dtype

    @property
    def integers(self) -> tuple[int, int] | None:
        """The least value and one more than the greatest, or None for floats."""
        if "float" in self.dtype:
            return None
        limits = np.iinfo(self.dtype)
        return (0, self.below) if self.below else (limits.min, limits.max + 1)

    def stand_in(self) -> Any:
        """Enough to compile for. A `rise.Array` cannot be transposed, and NumPy's takes no memory until written."""
        if self.transposed:
            return np.empty(self.shape, self.numpy_dtype, order="F")
        return rise.Array(self.shape, self.numpy_dtype)

    def drawn(self, random: np.random.Generator) -> np.ndarray[Any, Any]:
        if self.integers:
            values = random.integers(*self.integers, self.shape)
        else:
            values = random.normal(0, self.deviation, self.shape)
        return values.astype(self.numpy_dtype, order="F" if self.transposed else "C")


def arrays(dtype: str, *shapes: tuple[int, ...], deviation: float = 1.0) -> list[Argument]:
    return [Argument(dtype, shape, deviation=deviation) for shape in shapes]


@dataclass(frozen=True)
class Goal:
    """What can be judged with no GPU. Scratch memory must also be at most 64 MB, or twice the arguments and results."""

    launches: int = 1
    within: float = 1.5
    """The most time, as a multiple of the floor."""
    tensor_cores: bool = False


@dataclass(frozen=True)
class Workload:
    function: Callable[..., Any]
    """Takes `xp`, which is rise, PyTorch or JAX, and then the arrays. If it returns nothing, it updates them."""
    arguments: Sequence[Argument]
    arithmetic_seconds: float = 0.0
    """The least time for its arithmetic, or for its steps if each waits for the last."""
    target: float | None = None
    """The best peer's time over ours, that is aimed for."""
    goal: Goal | None = None
    small: Mapping[int, int] = field(default_factory=dict)
    """What sizes become for the emulator, where those of `shrunk` will not do."""
    reference: Callable[..., Any] | None = None
    """The result in float64, if `function` cannot give it; or its leading rows, where all of them would not fit."""
    is_argmin: bool = False
    """Then `reference` gives the costs that it chooses among, since rounding may decide near ties."""
    allows_tf32: bool = False
    fastmath: bool = False
    tolerance: float | None = None
    """The error allowed, if it is not the one that goes with `dtype`."""
    kernels: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    """Variants to time too, each compiled from the arrays. One called `rise` stands in for `function` over rise."""
    peers: Sequence[str] = PEERS
    resident_calls: int = 0
    """If not 0, rise takes the first array in the layout that `tune_layout` finds best for so many calls."""
    bytes_moved: int | None = None
    """The bytes that must be read or written, if not each argument and result once."""

    @property
    def dtype(self) -> str:
        """That of the first argument."""
        return self.arguments[0].dtype

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [argument.shape for argument in self.arguments]

    @property
    def orders(self) -> str:
        """`T` for each array that is stored transposed, `N` for the others."""
        return "".join("T" if argument.transposed else "N" for argument in self.arguments)

    @property
    def allowed_error(self) -> float:
        """As a share of the reference's norm."""
        if self.tolerance is not None:
            return self.tolerance
        return _TF32_TOLERANCE if self.allows_tf32 else _TOLERANCES.get(self.dtype, 0)

    def over(self, xp: Any) -> Callable[..., Any]:
        """A plain function of the arrays."""
        function = self.function
        return lambda *arrays: function(xp, *arrays)

    def program(self) -> rise.Program:
        return rise.program(self.over(rise), **({"fastmath": True} if self.fastmath else {}))

    def compiled(self) -> dict[str, rise.Kernel]:
        """The kernel of each variant for the current device. It needs no data."""
        stand_ins = [argument.stand_in() for argument in self.arguments]
        compilers = {"rise": self.program().compile, **self.kernels}
        return {variant: compile_(*stand_ins) for variant, compile_ in compilers.items()}

    def drawn(self) -> list[np.ndarray[Any, Any]]:
        random = np.random.default_rng(0)
        return [argument.drawn(random) for argument in self.arguments]

    def shrunk(self) -> Workload:
        """At sizes that the emulator runs in a moment. Sizes that were equal stay so."""

        def size(real: int) -> int:
            return self.small.get(real, shrunk_size(real))

        arguments = [
            dataclasses.replace(each, shape=tuple(map(size, each.shape)), below=each.below and size(each.below))
            for each in self.arguments
        ]
        return dataclasses.replace(self, arguments=arguments)

    def own_bytes(self, kernel: rise.Kernel) -> int:
        """Of the arguments and results."""
        return self._bytes_of([*kernel.plan.inputs, *kernel.plan.outputs], kernel)

    def scratch_bytes(self, kernel: rise.Kernel) -> int:
        return self._bytes_of(kernel.plan.scratch, kernel)

    def floor_ms(self, kernel: rise.Kernel) -> float:
        return 1e3 * max((self.bytes_moved or self.own_bytes(kernel)) / BYTES_PER_SECOND, self.arithmetic_seconds)

    def _bytes_of(self, buffers: Sequence[Any], kernel: rise.Kernel) -> int:
        sizes = bind_sizes([buffer.shape for buffer in kernel.plan.inputs[: len(self.arguments)]], self.shapes)
        return sum(math.prod(concrete_all(buffer.shape, sizes)) * buffer.scalar.bytes for buffer in buffers)


def shrunk_size(real: int) -> int:
    return min(real, 21 + real % 29)


def first_rows(function: Callable[..., Any], rows: int, arrays: int = 1) -> Callable[..., Any]:
    """`function` on the leading rows of its first `arrays` arrays."""
    return lambda xp, *given: function(xp, *(array[:rows] for array in given[:arrays]), *given[arrays:])


def outcome(function: Callable[..., Any], args: Sequence[Any]) -> Sequence[Any]:
    """Calls it, and gives its results; or its arguments afterwards, if it returns nothing."""
    result = function(*args)
    if result is None:
        return args
    return result if isinstance(result, tuple) else [result]


def table_of(workloads: dict[str, Workload]) -> Callable[..., Callable[..., Any]]:
    """A decorator that takes a `Workload`'s fields, and puts it in `workloads` under the function's name."""

    def add(fields: tuple[Any, ...], named: dict[str, Any], function: Callable[..., Any]) -> Callable[..., Any]:
        workloads[function.__name__] = Workload(function, *fields, **named)
        return function

    return lambda *fields, **named: partial(add, fields, named)
