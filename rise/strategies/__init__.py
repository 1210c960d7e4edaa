"""From a traced term to a lowered one: grouping, saturation, extraction and derivations."""

# It has to hear of every fork, those before the first search too.
from rise.strategies import engine  # noqa: F401
