"""What the library's functions do to complex numbers, which are pairs of floats.

A function marked `@on_complex(np.name)` is compiled in place of the real one if an argument is
complex, or if that one meets a complex number or dtype where it needs a real one. Most of the
library only moves, adds and multiplies, and needs nothing here.
"""
