"""`vmap`, `pmap`, the collectives and taps in compiled code."""
