"""Measuring the variants of many programs."""

from __future__ import annotations

import hashlib
import math
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import rise
from rise import tuning
from rise.ir.errors import DeviceError, RiseValueError
from rise.runtime.device import current_device
from rise.runtime.views import Device
from rise.strategies.cost.correction import PREDICTORS
from rise.tools.calibration import measurements
from rise.tools.calibration.measurements import Measurement
from rise.tools.calibration.programs import Subject
from rise.tools.kernel import Kernel
from rise.tools.variants.roofline import roofline_ms


def collect(path: Path, subjects: Mapping[str, Subject], limit: int) -> None:
    """Appends to `path` up to `limit` variants of each subject, leaving out those that it already has."""
    device = current_device()
    stopwatch = device.stopwatch()  # refuses the emulator before any file is written
    known = measurements.resume(path, PREDICTORS)
    if others := {each.card for each in known} - {device.model}:
        raise RiseValueError(f"{path} has measurements of {min(others)}, and this is {device.model}; name a new file")
    done = {(each.program, each.variant) for each in known}
    for number, (name, subject) in enumerate(subjects.items(), 1):
        variants = rise.program(subject.function).explore(*subject.arguments(), limit=limit)
        wanted = [kernel for kernel in variants if (name, _identity(kernel)) not in done]
        print(f"[{number}/{len(subjects)}] {name}: {len(variants)} variants, {len(wanted)} to measure", flush=True)
        _compile_all(wanted, device)
        for kernel in wanted:
            try:
                tuning.measure([kernel], subject.arguments())
            except rise.RiseError as error:
                print(f"  variant {_identity(kernel)} failed: {error}", flush=True)
            # A failure is recorded too: it may have left the card unusable, and a resumed run must get past it.
            measurements.append(path, measurement_of(name, kernel, device))
            if kernel.measured_ms is None:
                try:
                    stopwatch(lambda: None)
                except DeviceError as error:
                    raise DeviceError(
                        f"the card no longer responds; run the command again to go on: {error}"
                    ) from error


def _compile_all(kernels: Sequence[Kernel], device: Device) -> None:
    """Fills the cache, before any timing starts. What fails here fails again when it is measured, and is told then."""
    pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
    try:
        for job in [pool.submit(device.build, kernel.plan) for kernel in kernels]:
            job.exception()
    finally:
        pool.shutdown(cancel_futures=True)


def _identity(kernel: Kernel) -> str:
    """Unlike a variant's rank, this does not change when a fit is installed."""
    return hashlib.sha256(repr([stage.steps for stage in kernel.derivation.stages]).encode()).hexdigest()[:12]


def measurement_of(program: str, kernel: Kernel, device: Device) -> Measurement:
    measured, features = math.nan if kernel.measured_ms is None else kernel.measured_ms, kernel.features
    times = measured, features["analytic_ms"], roofline_ms(kernel)
    return Measurement(device.model, kernel.derivation.target, program, _identity(kernel), *times, features.predictors)
