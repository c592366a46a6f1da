"""Jacobians: one function computes one seeded direction, and is batched over all directions.

`seeds` says what the directions are, `sweeps` builds both modes, and `passes` has the pass.
"""
