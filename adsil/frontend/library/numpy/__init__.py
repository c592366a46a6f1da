"""NumPy's functions, one family a file."""
