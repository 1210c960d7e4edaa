"""What makes a lowered term runnable."""
