"""Rules that respell a formula."""
