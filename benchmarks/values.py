"""Checking a workload's values against the interpreter, which needs no library but NumPy."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from definition import Workload, outcome


def interpreted(workload: Workload) -> Sequence[Any]:
    return outcome(workload.program().evaluate, workload.drawn())


def error_of(kernel: Callable[..., Any], workload: Workload, expected: Sequence[Any]) -> float:
    """The greatest distance of a result from the expected one, as a share of that one's norm. It may be NaN."""
    errors = []
    for found, wanted in zip(outcome(kernel, workload.drawn()), expected, strict=True):
        found, wanted = np.asarray(found, np.float64), np.asarray(wanted, np.float64)
        require_shape(found, wanted)
        errors.append(np.linalg.norm(found - wanted) / (np.linalg.norm(wanted) or 1))
    return float(np.max(errors))


def require_shape(found: Any, wanted: Any) -> None:
    if found.shape != wanted.shape:
        raise ArithmeticError(f"the result has shape {tuple(found.shape)}, not {tuple(wanted.shape)}")


def require_close(error: float, workload: Workload) -> None:
    if not error <= workload.allowed_error:
        raise ArithmeticError(f"the result is wrong by {error:.2g} of the reference's norm")
