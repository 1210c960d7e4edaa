"""From a traced term to a lowered one: grouping, saturation, extraction and derivations."""
