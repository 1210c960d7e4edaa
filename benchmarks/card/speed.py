"""The jobs that check a workload and time it beside its peers, and the one that times a call."""

from __future__ import annotations

import importlib.util
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import calls
import numpy as np
from catalogue import workload_named
from definition import PEERS, Workload, arrays, outcome
from spellings import is_torch
from values import error_of, interpreted, require_close

import rise
from card.notes import Notes, described, rounded
from card.timing import Contender, interleaved_milliseconds
from rise.runtime.device import current_device

COMPILE_SECONDS, RUN_SECONDS = 120, 60
# A kernel beyond these is far from every target, and would take the time of many that are not.
MOST_PREDICTED_MS, MOST_SCRATCH_BYTES = 1000, 20e9

HAS_TORCH = importlib.util.find_spec("torch") is not None
HAS_JAX = importlib.util.find_spec("jax") is not None


def prepare(notes: Notes) -> None:
    """Fills the caches of rise and of torch.compile. JAX times kernels as it compiles, so it waits for its turn."""
    workload = _workload(notes)
    if _is_built(notes, workload):
        _warm(notes, workload, "torch.compile")


def measure(notes: Notes) -> None:
    workload = _workload(notes)
    if notes.row["failures"].keys() & {"rise", "timing"} or not _is_built(notes, workload):
        return
    if not HAS_TORCH:  # only a rehearsal gets this far without it
        notes.attempt("rise", COMPILE_SECONDS, partial(_check_by_interpreter, notes, workload))
        return
    _check_and_time(notes, workload)


def _axpy(xp: Any, x: Any, y: Any) -> Any:
    return xp.add(y, x, alpha=2.0) if is_torch(xp) else 2.0 * x + y


_CALL = Workload(_axpy, arrays("float32", (calls.ELEMENTS,)) * 2)


def prepare_calls(notes: Notes) -> None:
    """This also reads the peers' libraries from disk, which takes long the first time."""
    for peer in PEERS:
        _warm(notes, _CALL, peer)


def measure_calls(notes: Notes) -> None:
    """On arrays so small that the time is the host's."""
    if not HAS_TORCH:
        notes.row["not_run"] = "PyTorch is not installed"
        return
    from card import peers

    inputs, contenders = peers.inputs_for(_CALL), {}
    on_device = [rise.to_device(tensor.cpu().numpy()) for tensor in inputs]

    def checked(call: Callable[[], Any]) -> Contender:
        require_close(peers.relative_error(_CALL, [call()], peers.reference(_CALL, inputs)), _CALL)
        return Contender(call, (), peers.wait)

    outs = {"tensors": inputs[0].clone(), "DeviceArrays": rise.to_device(np.zeros(calls.ELEMENTS, np.float32))}
    for library, (x, y) in {"tensors": inputs, "DeviceArrays": on_device}.items():
        for way, call in calls.ways_to_call(x, y, outs[library]).items():
            if contender := notes.attempt(f"{library}, {way}", RUN_SECONDS, partial(checked, call)):
                contenders[f"{library}, {way}"] = contender
    _time_beside_peers(notes, _CALL, inputs, contenders)


def _workload(notes: Notes) -> Workload:
    workload = workload_named(notes.job)
    return workload.shrunk() if notes.is_rehearsal else workload


def _is_built(notes: Notes, workload: Workload) -> bool:
    """Whether it is worth running. The second time, everything comes from the cache."""
    if "not_run" not in notes.row:
        notes.attempt("compiling", COMPILE_SECONDS, partial(_build, notes, workload))
    return "not_run" not in notes.row and "compiling" not in notes.row["failures"]


def _build(notes: Notes, workload: Workload) -> None:
    device = current_device()
    try:
        kernels = workload.compiled()
    except Exception as error:
        if workload.goal is None:
            raise
        # The programs that have goals include those that the language does not take yet.
        notes.row["not_run"] = f"it does not compile: {described(error)}"
        return
    kernel, scratch = kernels["rise"], workload.scratch_bytes(kernels["rise"])
    notes.row.update(launches=len(kernel.launches), scratch_bytes=scratch, floor_ms=rounded(workload.floor_ms(kernel)))
    if scratch > MOST_SCRATCH_BYTES:
        notes.row["not_run"] = f"it needs {scratch / 1e9:.0f} GB of scratch memory"
    elif kernel.predicted_ms > MOST_PREDICTED_MS:
        notes.row["not_run"] = "its kernels are expected to be too slow to spend the time on"
    else:
        for each in kernels.values():
            device.build(each.plan)


def _peers_of(workload: Workload) -> list[str]:
    """Eager PyTorch needs the most memory. It comes last, so its first call shows whether it fits beside the others."""
    installed = {"jax": HAS_TORCH and HAS_JAX, "torch.compile": HAS_TORCH, "torch": HAS_TORCH}
    return [peer for peer, is_there in installed.items() if is_there and peer in workload.peers]


def _warm(notes: Notes, workload: Workload, peer: str) -> None:
    if peer in _peers_of(workload):
        from card import peers

        notes.attempt(peer, COMPILE_SECONDS, lambda: peers.started(peer, workload, peers.inputs_for(workload)))
        peers.release_memory()


def _check_by_interpreter(notes: Notes, workload: Workload) -> None:
    expected = interpreted(workload)
    for variant, kernel in workload.compiled().items():
        _note_error(notes, workload, variant, error_of(kernel, workload, expected))


def _note_error(notes: Notes, workload: Workload, variant: str, error: float) -> None:
    if variant == "rise" and math.isfinite(error):
        notes.row["error"] = float(f"{error:.2g}")
    require_close(error, workload)


def _check_and_time(notes: Notes, workload: Workload) -> None:
    """A wrong result is timed all the same, in case it is the check that is wrong. The docs show no such time."""
    from card import peers

    def started(variant: str) -> tuple[Contender, Sequence[Any]]:
        function = workload.kernels[variant](*inputs) if variant in workload.kernels else workload.program()
        args = _in_best_layout(notes, function, inputs, workload.resident_calls) if workload.resident_calls else inputs
        results = outcome(function, args)
        peers.wait()
        return Contender(function, args, peers.wait), results

    def check(variant: str, results: Sequence[Any]) -> None:
        _note_error(notes, workload, variant, peers.relative_error(workload, results, exact))

    def check_again() -> None:
        """Calls that come often take a quicker path than the first did. Arguments that are updated have moved on."""
        if (results := outcome(ours["rise"].function, ours["rise"].args)) is not inputs:
            check("rise", results)

    peers.release_memory()
    inputs, ours = peers.inputs_for(workload), {}
    exact = notes.attempt("reference", RUN_SECONDS, partial(peers.reference, workload, inputs))
    for variant in dict.fromkeys(["rise", *workload.kernels]):
        if found := notes.attempt(variant, RUN_SECONDS, partial(started, variant)):
            ours[variant], results = found
            if exact:
                notes.attempt(f"check of {variant}", RUN_SECONDS, partial(check, variant, results))
    if "rise" in ours:
        _time_beside_peers(notes, workload, inputs, ours)
        if exact:
            notes.attempt("check after timing", RUN_SECONDS, check_again)


def _in_best_layout(notes: Notes, program: Callable[..., Any], inputs: Sequence[Any], count: int) -> list[Any]:
    """The peers still take the arrays as they were given."""
    first, *others = map(rise.to_device, inputs)
    if notes.is_rehearsal:  # the emulator refuses to tune
        return [rise.to_device(first, tuple(reversed(range(first.ndim)))), *others]
    tuned, comparison = rise.tune_layout(first, [(lambda array: program(array, *others), count)], budget=20)
    notes.row["layout"] = str(comparison[0].layout)
    return [tuned, *others]


def _time_beside_peers(notes: Notes, workload: Workload, inputs: Sequence[Any], ours: dict[str, Contender]) -> None:
    from card import peers

    contenders = dict(ours)
    for peer in _peers_of(workload):
        if contender := notes.attempt(peer, RUN_SECONDS, partial(peers.started, peer, workload, inputs)):
            contenders[peer] = contender
    notes.attempt("timing", RUN_SECONDS, lambda: notes.times(interleaved_milliseconds(contenders)))
