"""SciPy's solvers in compiled code, with the derivatives of their solutions.

Each finds SciPy's value, by a search that no derivative enters. It then adds terms that are zero,
but have the solution's derivatives. Those are ordinary code that calls the user's function, so
every transform works on them, and so do debuggers.
"""
