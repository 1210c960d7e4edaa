"""From a traced term to a lowered one. The names here are those that users write strategies with."""

# ruff: noqa: F401
import importlib
from typing import TYPE_CHECKING

# It has to hear of every fork, those before the first search too.
from rise.strategies.search import engine

if TYPE_CHECKING:
    from rise.strategies.combinators import *  # noqa: F403
    from rise.strategies.sketches import contains, pattern

_SKETCHES = ["contains", "pattern"]
__all__ = [  # noqa: F405
    *("at", "attempt", "bottom_up", "by_hand", "choice", "everywhere", "identity", "in_kernel", "innermost"),
    *("normalise", "outermost", "repeat", "saturate", "seq", "sized", "top_down", "use"),
    *_SKETCHES,
]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{'sketches' if name in _SKETCHES else 'combinators'}"), name)
