"""Loop fusion: whole-array operations are recorded as kernels, and expanded into loops last."""
