"""Decides which stages are stored, and so what each kernel computes."""
