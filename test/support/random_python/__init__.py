"""Seeded random Python functions, with what CPython and finite differences say of them.

    sample = generate(seed)
    sample.text, sample.function, sample.arguments()   # the source, its `f`, and new arguments
    sample.outcome                                     # the value or exception, and the effects
    sample.slope                                       # along sample.direction

Nothing here imports adsil.
"""

from support.random_python.sample import Sample, UnsuitableError, generate
from support.random_python.shrink import shrink

__all__ = ["Sample", "UnsuitableError", "generate", "shrink"]
