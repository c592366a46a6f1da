"""The log as a table of floats. Its first row holds flags, and each other row is an event."""

# CALLER is the position of a CALL event, counted in cells, or 0. The site's numbers come last.
SITE, KIND, REACHED, CALLER, NUMBERS = range(5)

# The kinds. What was not finite: a value going forward, a partial derivative, or only an adjoint.
CALL, VALUE, SLOPE, GROWTH = range(4)
