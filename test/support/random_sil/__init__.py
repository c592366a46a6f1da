"""Seeded random .sil programs, with their values and derivatives from an oracle of their own.

    sample = generate(seed)
    sample.text, sample.arguments()      # @f, and new copies of its arguments
    sample.value, sample.gradient        # a gradient for each position in sample.wrt
    sample.stops()                       # each line run: variables, and derivatives by nudging

Nothing here imports adsil.
"""

from support.random_sil.sample import Sample, generate

__all__ = ["Sample", "generate"]
