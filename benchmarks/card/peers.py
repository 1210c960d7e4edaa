"""What needs PyTorch: the data, the reference in float64, and the peers. In a rehearsal they are on the CPU."""

from __future__ import annotations

import gc
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from definition import Argument, Workload, outcome
from values import require_shape

import rise
from card.timing import Contender
from rise.runtime.device import device_kind

ON_CARD = device_kind() == "cuda"
DEVICE = "cuda" if ON_CARD else "cpu"


def wait(_: Any = None) -> None:
    """For rise's work too, which is in the same context."""
    if ON_CARD:
        torch.cuda.synchronize()


def release_memory() -> None:
    gc.collect()
    torch.cuda.empty_cache()


def inputs_for(workload: Workload) -> list[torch.Tensor]:
    torch.manual_seed(0)
    torch.set_float32_matmul_precision("high" if workload.allows_tf32 else "highest")
    torch.backends.cudnn.benchmark = True
    return [_drawn(argument) for argument in workload.arguments]


def _drawn(argument: Argument) -> torch.Tensor:
    shape = argument.shape[::-1] if argument.transposed else argument.shape
    options = {"device": DEVICE, "dtype": getattr(torch, argument.dtype)}
    if argument.integers:
        tensor = torch.randint(*argument.integers, shape, **options)
    else:
        tensor = torch.randn(shape, **options).mul_(argument.deviation)
    return tensor.T if argument.transposed else tensor


def reference(workload: Workload, inputs: Sequence[torch.Tensor]) -> Sequence[torch.Tensor]:
    """On copies, since a program may update its arguments."""
    doubles = [
        tensor.to(tensor.dtype if argument.below else torch.float64, copy=True)
        for tensor, argument in zip(inputs, workload.arguments, strict=True)
    ]
    function = workload.reference or workload.function
    exact = outcome(lambda *arrays: function(torch, *arrays), doubles)
    wait()
    torch.cuda.empty_cache()  # rise's scratch memory does not come from PyTorch
    return exact


def relative_error(workload: Workload, results: Sequence[Any], exact: Sequence[torch.Tensor]) -> float:
    """The greatest distance of a result from its reference, as a share of that one's norm. It may be NaN."""
    errors = []
    for found, wanted in zip(results, exact, strict=True):
        if isinstance(found, rise.DeviceArray):
            found = torch.from_numpy(np.asarray(found.numpy())).to(DEVICE)
        if workload.reference and wanted.ndim:
            found = found[: len(wanted)]
        if workload.is_argmin:
            require_shape(found, wanted[:, 0])
            # An index out of range would stop the card, as if a kernel had crashed.
            if found.min() < 0 or found.max() >= wanted.shape[1]:
                raise ArithmeticError("an index in the result is out of range")
            found, wanted = wanted.gather(1, found[:, None])[:, 0], wanted.amin(1)
        require_shape(found, wanted)
        errors.append(float((found.double() - wanted.double()).norm()) / (float(wanted.double().norm()) or 1))
    return float(np.max(errors))


def eager(workload: Workload, inputs: Sequence[torch.Tensor]) -> Contender:
    return Contender(workload.over(torch), inputs, wait)


def compiled(workload: Workload, inputs: Sequence[torch.Tensor]) -> Contender:
    from torch._inductor import config

    # Its kernels come from the parallel phase, but it must choose among them again when it has the card to itself.
    config.autotune_local_cache = False
    torch.compiler.reset()
    backend = "inductor" if ON_CARD else "eager"  # on the CPU, Inductor would build C++ for each workload
    return Contender(torch.compile(workload.over(torch), dynamic=False, backend=backend), inputs, wait)


def jitted(workload: Workload, inputs: Sequence[torch.Tensor]) -> Contender:
    import jax

    jax.config.update("jax_default_matmul_precision", "highest")
    jax.config.update("jax_enable_x64", workload.dtype == "float64")
    arrays = [jax.dlpack.from_dlpack(tensor) for tensor in inputs]
    return Contender(jax.jit(workload.over(jax.numpy)), arrays, jax.block_until_ready)


def started(peer: str, workload: Workload, inputs: Sequence[torch.Tensor]) -> Contender:
    """After its first call, in which it compiles."""
    torch.cuda.empty_cache()
    contender = {"torch": eager, "torch.compile": compiled, "jax": jitted}[peer](workload, inputs)
    contender.seconds(1)
    return contender
