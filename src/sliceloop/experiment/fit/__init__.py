"""A scenario from logs alone."""
