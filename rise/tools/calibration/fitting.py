"""The correction's weights, by ridge regression on the logarithm of measured over analytic time."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

from rise.ir.errors import RiseValueError, ToolchainError
from rise.strategies.cost.correction import PREDICTORS
from rise.tools.calibration.measurements import Measurement

Programs: TypeAlias = Mapping[str, Sequence[Measurement]]

# Each program's rows weigh 1 together. Predictors lie from 0 to 1, so they need no scaling.
_PENALTY = 0.02


def by_program(rows: Sequence[Measurement]) -> Programs:
    """The variants that ran, if they can be fitted."""
    if len(cards := {f"{row.card} ({row.target})" for row in rows}) > 1:
        raise RiseValueError(f"a fit is for one card, but these measurements are of {' and '.join(sorted(cards))}")
    programs: dict[str, list[Measurement]] = {}
    for row in rows:
        if not math.isnan(row.measured_ms):
            programs.setdefault(row.program, []).append(row)
    if len(programs) < 2:
        raise RiseValueError(f"leaving a program out needs measurements of two or more, and there are {len(programs)}")
    if missing := [name for name in PREDICTORS if name not in rows[0].predictors]:
        raise RiseValueError(
            f"these measurements lack the predictor {missing[0]}: collect them again with this release"
        )
    return programs


def fitted_weights(programs: Programs) -> dict[str, float]:
    try:
        from sklearn.linear_model import Ridge
    except ImportError as error:
        raise ToolchainError("fitting needs scikit-learn: run `pip install scikit-learn`") from error

    rows = [row for own in programs.values() for row in own]
    predictors = np.array([[row.predictors[name] for name in PREDICTORS] for row in rows])
    log_ratios = np.log([row.measured_ms / row.analytic_ms for row in rows])
    importance = np.concatenate([_importance(own) for own in programs.values()])
    ridge = Ridge(_PENALTY).fit(predictors, log_ratios, importance)
    # The constant's weight is the intercept, which has no penalty.
    return dict(zip(PREDICTORS, ridge.coef_.tolist(), strict=True)) | {"constant": float(ridge.intercept_)}


def predicted_ms(row: Measurement, weights: Mapping[str, float]) -> float:
    return row.analytic_ms * math.exp(sum(weight * row.predictors[name] for name, weight in weights.items()))


def _importance(rows: Sequence[Measurement]) -> np.ndarray:
    """Programs count alike, however many variants they have. Hopeless variants, which are never picked, count less."""
    speeds = np.array([row.analytic_ms for row in rows]) ** -0.5
    return speeds / speeds.sum()
