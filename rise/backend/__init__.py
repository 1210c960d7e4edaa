"""From a lowered term to CUDA text and a launch plan."""
