"""Rules that decide who computes what, and through which memory."""
