"""Rules for stages that share a kernel."""
