"""Transformations from verified IR to verified IR, one pass a file."""
