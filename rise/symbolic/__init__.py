"""What tracing with symbolic sizes tells of a program: one kernel for many shapes, and its footprint."""
