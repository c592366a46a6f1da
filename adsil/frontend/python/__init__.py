"""The Python language: its objects, loops, syntax, calls and built-ins."""
