"""The jobs that measure variants for the cost model: those of the programs of `rise collect`, in its way."""

from __future__ import annotations

import dataclasses
import pickle
from functools import partial
from typing import Any

from definition import shrunk_size

import rise
from card.machine import scratch_folder
from card.notes import Notes, rounded
from rise import tuning
from rise.runtime.device import current_device
from rise.runtime.files import write_whole
from rise.tools.calibration.collecting import measurement_of
from rise.tools.calibration.measurements import Measurement
from rise.tools.calibration.programs import SUBJECTS, Subject
from rise.tools.tuning.scratch import scratch_arguments

VARIANTS, REHEARSED_VARIANTS = 64, 2
EXPLORE_SECONDS, VARIANT_SECONDS = 90, 30
# The last variants of some programs would take seconds a run. They are never picked, and count little in a fit.
MOST_PREDICTED_MS = 200


def job_names() -> list[str]:
    """One of each family comes first, so that a short run still gives a fit."""
    families = [subject.family for subject in SUBJECTS.values()]
    ranks = {name: families[:place].count(families[place]) for place, name in enumerate(SUBJECTS)}
    return [f"model/{name}" for name in sorted(SUBJECTS, key=ranks.__getitem__)]


def prepare(notes: Notes) -> None:
    for row, kernel in _variants(notes):
        notes.attempt(row.variant, VARIANT_SECONDS, partial(current_device().build, kernel.plan))


def measure(notes: Notes) -> None:
    variants, known = _variants(notes), notes.row.setdefault("variants", {})
    args = scratch_arguments(tuple(_subject(notes).arguments()))

    def run(row: Measurement, kernel: rise.Kernel) -> None:
        if notes.is_rehearsal:  # the emulator refuses to measure
            kernel(*args)
            known[row.variant] = {}
            return
        tuning.measure([kernel], args)
        notes.times({row.variant: kernel.measured_ms})
        figures = {"analytic_ms": row.analytic_ms, "roofline_ms": row.roofline_ms, **row.predictors}
        known[row.variant] = {name: rounded(value) for name, value in figures.items()}

    for row, kernel in variants:
        if row.variant not in known:
            notes.attempt(row.variant, VARIANT_SECONDS, partial(run, row, kernel))


def _subject(notes: Notes) -> Subject:
    subject = SUBJECTS[notes.job.removeprefix("model/")]
    if not notes.is_rehearsal:
        return subject
    return dataclasses.replace(subject, shapes=tuple(tuple(map(shrunk_size, shape)) for shape in subject.shapes))


def _variants(notes: Notes) -> list[tuple[Measurement, rise.Kernel]]:
    """With all that is known of each before it runs. rise does not cache a search for many, so this does."""
    name = notes.job.removeprefix("model/")
    path = scratch_folder() / f"{name}.pickle"

    def explored() -> Any:
        if not path.exists():
            subject, limit = _subject(notes), REHEARSED_VARIANTS if notes.is_rehearsal else VARIANTS
            variants = rise.program(subject.function).explore(*subject.arguments(), limit=limit)
            kernels = [kernel for kernel in variants if kernel.predicted_ms <= MOST_PREDICTED_MS]
            write_whole(path, pickle.dumps([(measurement_of(name, each, current_device()), each) for each in kernels]))
        return pickle.loads(path.read_bytes())

    return notes.attempt("exploring", EXPLORE_SECONDS, explored) or []
