"""`np.linalg`, and the factorisations that SciPy's shares with it."""
