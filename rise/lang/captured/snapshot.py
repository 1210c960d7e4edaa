"""Tells whether a NumPy array has been changed in place."""

from __future__ import annotations

from typing import Any

import numpy as np

_FEW_BYTES = 1 << 14
"""Up to here, comparing `bytes` is quicker than calling a ufunc."""


class Snapshot:
    """An array, and a copy of what it holds now. An axis that is only broadcast is copied once."""

    def __init__(self, array: np.ndarray[Any, Any]) -> None:
        self.array = array
        self._layout = array.shape, array.strides, array.dtype
        self._distinct = np.asarray(array)[..., *(slice(None) if stride else slice(1) for stride in array.strides)]
        self._copy = self._distinct.copy(order="K")

    @property
    def saved(self) -> np.ndarray[Any, Any]:
        """What the array held."""
        shape = self._layout[0]
        return self._copy if self._copy.shape == shape else np.broadcast_to(self._copy, shape)

    def restore(self) -> None:
        if self._distinct.flags.writeable:
            self._distinct[...] = self._copy

    def holds(self) -> bool:
        """Whether the array has the same shape and bits."""
        layout = self.array.shape, self.array.strides, self.array.dtype
        return layout == self._layout and _same_bits(self._distinct, self._copy)

    def original(self) -> np.ndarray[Any, Any]:
        """The array itself if it is unchanged, else what it held."""
        return self.array if self.holds() else self.saved


def _same_bits(now: np.ndarray[Any, Any], before: np.ndarray[Any, Any]) -> bool:
    if now.dtype.names is not None:
        # A copy leaves out the padding between fields.
        return all(_same_bits(now[name], before[name]) for name in now.dtype.names)
    if now.nbytes <= _FEW_BYTES or now.itemsize not in (1, 2, 4, 8):
        return now.tobytes() == before.tobytes()
    return bool((now.view(f"u{now.itemsize}") == before.view(f"u{now.itemsize}")).all())
