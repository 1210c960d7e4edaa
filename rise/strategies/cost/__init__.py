"""The cost model, and the finer counts that describe a kernel."""
