"""Outer-loop vectorisation: a loop marked `widen` runs its iterations as the lanes of vectors.

The vector loop comes first, and the loop as written then does what is left. If a lane would fail,
the vector loop hands over early, so that the error is the scalar code's.

regions     the loop's structure, and which values differ between lanes
lanes       how values lie in vectors, and the mask
arithmetic  scalar operations on all lanes
memory      reads and writes on all lanes
loop        control flow
"""
