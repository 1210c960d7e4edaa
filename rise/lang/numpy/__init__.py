"""NumPy's vocabulary, defined on the patterns."""
