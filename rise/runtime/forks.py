"""Locks that stay usable in a forked child."""

from __future__ import annotations

import os
import threading


def hold_across_forks(lock: threading.Lock) -> None:
    """A fork waits for the lock. Otherwise the child could inherit it from a thread that it does not have."""
    os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
