"""`scipy.linalg`. A flag that lets SciPy overwrite an argument is accepted, and has no effect."""
