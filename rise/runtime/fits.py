"""The fitted weights that correct the cost model: one small JSON file for each target."""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rise.runtime.files import user_folder
from rise.runtime.records import RecordKind
from rise.strategies.cost.correction import PREDICTORS

FORMAT = 1
_SHIPPED = Path(__file__).with_name("shipped_fits")
# The weights add up to the logarithm of a factor on a time.
_MOST_WEIGHT = 200


def data_folder() -> Path:
    """Where rise keeps what cannot be rebuilt without measuring again."""
    return user_folder("data")


def weights_for(target_name: str) -> dict[str, float]:
    """The weights by predictor name: the user's own fit, else the package's, else none."""
    own = _own_file(target_name)
    for path in (own, _SHIPPED / own.name):
        if (weights := _FIT.read(path)) is not None:
            if unknown := weights.keys() - PREDICTORS:
                warnings.warn(f"{path}: there is no predictor {min(unknown)!r}, so its weight is unused", stacklevel=1)
            return weights
    return {}


def install(target_name: str, weights: Mapping[str, float], card: str) -> Path:
    """Makes these the user's fit for the target. `card` only records where they were measured."""
    path = _own_file(target_name)
    path.parent.mkdir(parents=True, exist_ok=True)
    _FIT.write(path, {"target": target_name, "card": card, "weights": dict(weights)})
    return path


def _own_file(target_name: str) -> Path:
    return data_folder() / "fits" / f"{target_name}.json"


def _weights_in(record: dict[str, Any]) -> dict[str, float]:
    weights = record.get("weights")
    if not isinstance(weights, dict) or not all(type(w) in (int, float) and math.isfinite(w) for w in weights.values()):
        raise ValueError('its "weights" must give a finite number for each name')
    if sum(map(abs, weights.values())) > _MOST_WEIGHT:
        raise ValueError("its weights are too large to correct a time")
    return {name: float(weight) for name, weight in weights.items()}


_FIT = RecordKind("a fit", FORMAT, _weights_in, "Delete it; `rise fit` makes a new one")
