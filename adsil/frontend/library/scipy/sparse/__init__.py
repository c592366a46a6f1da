"""`scipy.sparse`, and its direct solvers."""
