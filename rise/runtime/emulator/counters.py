"""What kernels really touch, to check the cost model's counts against."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class Counts(ctypes.Structure):
    """`Counts` of machine/counters.h. Loaded and stored are in bytes, and an atomic is a store.

    An access is a warp's, or a TMA box; `sectors` and `lines` add up those that each access touches, as if every
    buffer started a line. A bank conflict is one more pass over shared memory than the access's width needs.
    """

    _fields_ = tuple(
        (name, ctypes.c_uint64)
        for name in (
            *("global_loaded", "global_stored", "global_accesses", "sectors", "lines"),
            *("shared_loaded", "shared_stored", "shared_accesses", "bank_conflicts"),
        )
    )

    @property
    def global_bytes(self) -> int:
        return int(self.global_loaded + self.global_stored)

    @property
    def shared_bytes(self) -> int:
        return int(self.shared_loaded + self.shared_stored)

    def __repr__(self) -> str:
        return f"Counts({', '.join(f'{name}={getattr(self, name)}' for name, *_ in self._fields_)})"


_COUNTS: ContextVar[Counts | None] = ContextVar("counts", default=None)


@contextmanager
def counting() -> Iterator[Counts]:
    """Adds up the traffic of the emulated launches in a `with` block. They run several times slower."""
    token = _COUNTS.set(counts := Counts())
    try:
        yield counts
    finally:
        _COUNTS.reset(token)


def address() -> int | None:
    """Where a launch adds its counts, if anyone is counting."""
    counts = _COUNTS.get()
    return None if counts is None else ctypes.addressof(counts)
