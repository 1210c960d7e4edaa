"""Tests rules and hand-written schedules against the interpreter, on random instances."""
