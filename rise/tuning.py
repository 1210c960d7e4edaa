"""Timing kernels on the card, and choosing layouts by it."""

from rise.tools.tuning import measure, tune_layout

__all__ = ["measure", "tune_layout"]
