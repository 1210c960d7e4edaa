"""How large a program may be. Tracing and parsing refuse anything larger with a `LimitError`."""

MAX_TERMS = 100_000
"""Distinct terms in one program. An elementwise operation on arrays takes about five."""

MAX_NESTING = 64
"""Functions within functions, and tuples within tuples."""

MAX_RANK = 32
"""Axes of one array."""

MAX_INTEGER_BITS = 1 << 13
"""Of a result of arithmetic on the Python numbers that a call is given."""
