"""Looking inside a derivative: its variables, its frames, and the debuggers."""
