"""What a function takes from outside itself, and whether that has changed."""
