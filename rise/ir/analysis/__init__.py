"""What can be told of a term: its accesses, loops, reaches, roundings and operations."""
