"""Equality saturation, and extraction from its e-graph."""
