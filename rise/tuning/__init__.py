"""Choosing kernels and layouts by timing them on the card."""

from rise.tuning.measuring import measure

__all__ = ["measure"]
