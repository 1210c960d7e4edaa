"""The sizes that extraction tries."""
