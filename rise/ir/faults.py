"""What can be wrong with a call's data. A kernel has one flag for all of it, so its error names each possible cause."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache

from rise.ir.errors import RiseError, RiseIndexError, RiseOverflowError, RiseValueError

CAUSES: dict[str, tuple[type[RiseError], str]] = {
    "index": (RiseIndexError, "an index is out of range for the array that it subscripts"),
    "slice": (
        RiseIndexError,
        "a slice that starts at a run-time place reaches past an end of its axis, where NumPy would give fewer "
        "elements (pad the array, or clip the start)",
    ),
    "power": (RiseValueError, "an integer is raised to a negative integer power (cast either to a float)"),
    "overflow": (
        RiseOverflowError,
        "a Python integer that the kernel computes does not fit its type, at most i64",
    ),
}


def fault_message(causes: Iterable[str]) -> str:
    return ", or ".join(CAUSES[cause][1] for cause in causes)


def fault_error(causes: Iterable[str]) -> RiseError:
    ordered = tuple(sorted(causes))
    return _error_class(ordered)(fault_message(ordered))


@cache
def _error_class(causes: tuple[str, ...]) -> type[RiseError]:
    bases = tuple(dict.fromkeys(CAUSES[cause][0] for cause in causes))
    return bases[0] if len(bases) == 1 else type("DataError", bases, {"__reduce__": lambda _: (fault_error, (causes,))})
