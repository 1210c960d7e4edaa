"""Choosing kernels and layouts by timing them on the card."""

from rise.tools.tuning.layouts import tune_layout
from rise.tools.tuning.measuring import measure

__all__ = ["measure", "tune_layout"]
