"""Checking one workload, and timing it beside its peers."""

from __future__ import annotations

import os
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from workloads import Workload

import rise

ROUNDS = 7
QUEUE_SECONDS = 0.01
TOLERANCES = {"float16": 2e-3, "bfloat16": 8e-3, "float32": 1e-4, "float64": 1e-12, "int8": 0, "uint8": 0}
TF32_TOLERANCE = 1e-3


@dataclass
class Measurement:
    name: str
    milliseconds: dict[str, float] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    error: float | None = None
    floor_ms: float | None = None
    launches: int | None = None
    first_seconds: float | None = None

    @property
    def best_peer(self) -> str | None:
        peers = [name for name in self.milliseconds if name in PEERS]
        return min(peers, key=self.milliseconds.__getitem__, default=None)

    @property
    def ratio(self) -> float | None:
        """The best peer's time over ours."""
        if self.best_peer is None or "rise" not in self.milliseconds:
            return None
        return self.milliseconds[self.best_peer] / self.milliseconds["rise"]


@dataclass(frozen=True)
class Contender:
    function: Callable[..., Any]
    args: Sequence[Any]
    wait: Callable[[Any], Any] = lambda _: torch.cuda.synchronize()

    def seconds(self, calls: int) -> float:
        """The time of one call in a queue of them."""
        function, args = self.function, self.args
        start = time.perf_counter()
        for _ in range(calls):
            result = function(*args)
        self.wait(result)
        return (time.perf_counter() - start) / calls


def eager(workload: Workload, inputs: Sequence[torch.Tensor]) -> Contender:
    return Contender(partial(workload.function, torch), inputs)


def compiled(workload: Workload, inputs: Sequence[torch.Tensor]) -> Contender:
    torch.compiler.reset()
    return Contender(torch.compile(over(torch, workload), dynamic=False), inputs)


def jitted(workload: Workload, inputs: Sequence[torch.Tensor]) -> Contender:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax

    jax.config.update("jax_default_matmul_precision", "highest")
    jax.config.update("jax_enable_x64", workload.dtype == "float64")
    arrays = [jax.dlpack.from_dlpack(tensor) for tensor in inputs]
    return Contender(jax.jit(over(jax.numpy, workload)), arrays, jax.block_until_ready)


PEERS = {"torch": eager, "compile": compiled, "jax": jitted}


def over(xp: Any, workload: Workload) -> Callable[..., Any]:
    """The workload as a plain function of its arrays."""
    return lambda *arrays: workload.function(xp, *arrays)


def measure(name: str, workload: Workload, peers: Sequence[str]) -> Measurement:
    """A contender that fails is noted, and the others go on. Peers are timed only beside a right result."""
    found, contenders = Measurement(name), {}
    torch.set_float32_matmul_precision("high" if workload.allows_tf32 else "highest")
    torch.backends.cudnn.benchmark = True
    try:
        inputs = random_inputs(workload)
        contenders["rise"] = checked_program(workload, inputs, found)
    except Exception as error:
        found.failures["rise"] = f"{type(error).__name__}: {error}"
        return found
    variants = {name: partial(checked_variant, name) for name in workload.kernels if name != "rise"}
    for other, prepare in (variants | {peer: PEERS[peer] for peer in peers}).items():
        try:
            contender = prepare(workload, inputs)
            contender.seconds(1)
            contenders[other] = contender
        except Exception as error:
            found.failures[other] = f"{type(error).__name__}: {error}"
        torch.cuda.empty_cache()
    found.milliseconds = interleaved_milliseconds(contenders)
    return found


def random_inputs(workload: Workload) -> list[torch.Tensor]:
    torch.manual_seed(0)
    dtype = getattr(torch, workload.dtype)
    bounds = () if dtype.is_floating_point else (torch.iinfo(dtype).min, torch.iinfo(dtype).max + 1)
    draw = partial(torch.randint if bounds else torch.randn, *bounds, device="cuda", dtype=dtype)
    orders = workload.orders or "N" * len(workload.shapes)
    return [draw(s[::-1]).T if order == "T" else draw(s) for s, order in zip(workload.shapes, orders, strict=True)]


def checked_program(workload: Workload, inputs: Sequence[torch.Tensor], found: Measurement) -> Contender:
    torch.cuda.synchronize()
    start = time.perf_counter()
    program = workload.kernels["rise"](*inputs) if "rise" in workload.kernels else rise.program(over(rise, workload))
    args = in_tuned_layout(program, inputs, workload.resident_calls) if workload.resident_calls else inputs
    result = program(*args)
    torch.cuda.synchronize()
    found.first_seconds = time.perf_counter() - start
    found.launches = len((program if isinstance(program, rise.Kernel) else program.compile(*args)).launches)
    if isinstance(result, rise.DeviceArray):
        result = torch.from_numpy(result.numpy()).cuda()
    found.floor_ms = workload.floor_ms(sum(tensor.nbytes for tensor in (*inputs, result)))
    found.error = relative_error(workload, inputs, result)
    check_error(workload, found.error)
    return Contender(program, args)


def in_tuned_layout(program: Callable[..., Any], inputs: Sequence[torch.Tensor], calls: int) -> list[Any]:
    """The peers still take the arrays as they were given."""
    first, *others = map(rise.to_device, inputs)
    tuned, comparison = rise.tune_layout(first, [(lambda array: program(array, *others), calls)])
    print(comparison, flush=True)
    return [tuned, *others]


def checked_variant(name: str, workload: Workload, inputs: Sequence[torch.Tensor]) -> Contender:
    kernel = workload.kernels[name](*inputs)
    check_error(workload, relative_error(workload, inputs, kernel(*inputs)))
    return Contender(kernel, inputs)


def check_error(workload: Workload, error: float) -> None:
    if not error <= (workload.tolerance or (TF32_TOLERANCE if workload.allows_tf32 else TOLERANCES[workload.dtype])):
        raise ArithmeticError(f"the result is wrong by {error:.2g} of the reference's norm")


def relative_error(workload: Workload, inputs: Sequence[torch.Tensor], result: torch.Tensor) -> float:
    """How far the result is from PyTorch's in float64."""
    exact = (workload.reference or workload.function)(torch, *(tensor.double() for tensor in inputs))
    if workload.reference:
        result = result[: len(exact)]
    if workload.is_argmin:
        exact, result = exact.amin(1), exact.gather(1, result[:, None])[:, 0]
    if result.shape != exact.shape:
        raise ArithmeticError(f"the result has shape {tuple(result.shape)}, not {tuple(exact.shape)}")
    return float((result.double() - exact).norm() / exact.norm())


def interleaved_milliseconds(contenders: dict[str, Contender]) -> dict[str, float]:
    """Medians over rounds that each start with another contender, since a card slows down as it heats."""
    queues = {}
    for name, contender in contenders.items():
        contender.seconds(3)
        queues[name] = max(3, min(1000, int(QUEUE_SECONDS / contender.seconds(3))))
    names = list(contenders)
    times: dict[str, list[float]] = {name: [] for name in names}
    for turn in range(-(-ROUNDS // len(names)) * len(names)):
        for name in names[turn % len(names) :] + names[: turn % len(names)]:
            times[name].append(contenders[name].seconds(queues[name]))
    return {name: 1e3 * statistics.median(seconds) for name, seconds in times.items()}
