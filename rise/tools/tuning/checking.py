"""Whether a candidate computes what the default kernel does."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import ml_dtypes
import numpy as np

from rise.ir.terms import Term
from rise.ir.traverse import postorder
from rise.ir.types import ScalarType, element_of, leaf_types, scalar_of
from rise.ir.values import NDArray, leaves_of, type_of
from rise.lang.outlines import map_leaves
from rise.runtime.host import to_host
from rise.tools.tuning.measuring import Run

_NOISE = np.random.default_rng(0).uniform(-1, 1, 4099)


class Reference:
    """The default kernel's result.

    Integers must be equal to it, and floats within the rounding of the program's coarsest float type. Near ties are
    excused: the elements that the default kernel itself changes when its inputs move in their last digits.
    """

    def __init__(self, term: Term, default: Run) -> None:
        self._default, self._type = default, default.compiled.plan.result_type
        self._scalars = [scalar_of(leaf) for leaf in leaf_types(self._type)]
        self._expected = self._leaves(default())
        types = {element_of(part.type) for part in postorder(term)}
        floats = [type_ for type_ in (*types, *self._scalars) if isinstance(type_, ScalarType) and type_.kind == "f"]
        self._tolerance = max(map(_tolerance, floats), default=0.0)

    def agrees(self, result: Any) -> bool:
        for place, wrong in enumerate(self._differences(result)):
            # One nudge and its opposite tip most near ties, but not all.
            if wrong.any() and 2 * np.count_nonzero(wrong & self._near_ties[place]) < np.count_nonzero(wrong):
                return False
        return True

    def _leaves(self, result: Any) -> list[NDArray]:
        return [leaf.reshape(-1) for leaf in leaves_of(to_host(result), self._type)]

    def _differences(self, result: Any) -> list[NDArray]:
        masks = []
        for place, (found, expected) in enumerate(zip(self._leaves(result), self._expected, strict=True)):
            bits = f"u{found.itemsize}"
            differs = found.view(bits) != expected.view(bits)
            if self._scalars[place].kind == "f" and differs.any():
                slack = self._tolerance * self._scales[place]
                with np.errstate(all="ignore"):
                    differs = ~np.isclose(_widened(found), _widened(expected), self._tolerance, slack, equal_nan=True)
            masks.append(differs)
        return masks

    @cached_property
    def _scales(self) -> list[float]:
        """Each leaf's mean magnitude. A sum that cancels keeps an error as large as that of its neighbours."""
        finite = (np.abs(wide[np.isfinite(wide)]) for wide in map(_widened, self._expected))
        return [float(values.mean(dtype=np.float64)) if values.size else 0.0 for values in finite]

    @cached_property
    def _near_ties(self) -> list[NDArray]:
        def changes(direction: int) -> list[NDArray]:
            args = map_leaves(lambda value: _nudged(value, direction), self._default.args)
            return self._differences(self._default.compiled.executable(args))

        return [up | down for up, down in zip(changes(1), changes(-1), strict=True)]


def _epsilon(scalar: ScalarType) -> float:
    return float(ml_dtypes.finfo(scalar.dtype).eps)


def _tolerance(scalar: ScalarType) -> float:
    """Halves are summed in f32 and rounded once. Wider types may lose half their digits to regrouping."""
    return 8 * _epsilon(scalar) if scalar.bytes == 2 else _epsilon(scalar) ** 0.5


def _widened(values: NDArray) -> NDArray:
    return values.astype(np.float64 if values.itemsize == 8 else np.float32, copy=False)


def _nudged(value: Any, direction: int) -> Any:
    """An array on the host, with each float a little larger or smaller. Numbers stay as they are."""
    if not np.ndim(value):
        return value
    array = to_host(value)
    type_ = type_of(array)
    for leaf, scalar in zip(leaves_of(array, type_), map(scalar_of, leaf_types(type_)), strict=True):
        if scalar.kind == "f":
            step = direction * _epsilon(scalar) * (4 if scalar.bytes == 2 else 128)
            with np.errstate(all="ignore"):
                leaf *= np.resize((1 + step * _NOISE).astype(scalar.dtype), leaf.shape)
    return array
