"""`scipy.stats`: the distributions."""
