"""The rule interface and the built-in rules."""
