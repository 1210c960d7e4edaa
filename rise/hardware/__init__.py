"""Targets and hardware primitives, as data."""
