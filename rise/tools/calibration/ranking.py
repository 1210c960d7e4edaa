"""How well a model ranks the variants of programs that it was not fitted to."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from statistics import fmean, geometric_mean
from typing import NamedTuple

import numpy as np

from rise.tools.calibration.fitting import Programs, fitted_weights, predicted_ms
from rise.tools.calibration.measurements import Measurement

GOOD_ENOUGH = 0.9
_SHUFFLES = 1000


class Score(NamedTuple):
    """A share is the best measured variant's time over the time of the one picked."""

    first_pick: float
    best_of_five: float
    runs: float
    """How many variants are run, in order, until one has a share of `GOOD_ENOUGH`."""


def score(estimates: Sequence[float], measured_ms: Sequence[float]) -> Score:
    """For one program. Ties go in random orders, since a file lists variants as some model ranked them."""
    shares = min(measured_ms) / np.array(measured_ms)
    draws = np.random.default_rng(0).random((_SHUFFLES, len(shares)))
    tried = shares[np.lexsort((draws, np.broadcast_to(estimates, draws.shape)))]
    runs = 1 + (tried >= GOOD_ENOUGH).argmax(axis=1)
    return Score(float(tried[:, 0].mean()), float(tried[:, :5].max(axis=1).mean()), float(runs.mean()))


def leave_one_out(programs: Programs) -> dict[str, dict[str, Score]]:
    """Scores by way of ranking, and then by program."""
    without = {name: fitted_weights({n: rows for n, rows in programs.items() if n != name}) for name in programs}
    rankers: dict[str, Callable[[Measurement], float]] = {
        "fitted model": lambda row: predicted_ms(row, without[row.program]),
        "analytic model": lambda row: row.analytic_ms,
        "plain roofline": lambda row: row.roofline_ms,
        "random order": lambda row: 0,
    }
    return {
        way: {name: score([*map(rank, rows)], [row.measured_ms for row in rows]) for name, rows in programs.items()}
        for way, rank in rankers.items()
    }


def overall(scores: Sequence[Score]) -> Score:
    first, five, runs = zip(*scores, strict=True)
    return Score(geometric_mean(first), geometric_mean(five), fmean(runs))
