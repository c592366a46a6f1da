"""Between Python and compiled code: writes the `Plan` for a call while that call is staged.

Everything that staging takes for granted becomes a guard, and everything else a flat argument.
"""
