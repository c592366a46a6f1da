"""Scalar optimisations: the passes that work on values and blocks, with no view of loop nests."""
