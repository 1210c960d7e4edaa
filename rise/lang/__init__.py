"""Tracing Python functions into terms: the patterns and NumPy's vocabulary."""
