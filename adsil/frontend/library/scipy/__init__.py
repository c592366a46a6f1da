"""SciPy. Each module is imported only once the program has imported its namesake."""
