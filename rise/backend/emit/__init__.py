"""Translates each low-level pattern to CUDA."""
