"""`scipy.special`: formulas for what is elementary, and rules for what SciPy evaluates."""
