"""A gradient that records which operations made it NaN or infinite.

Going forward, `tags` gives every float a tag that says whether it depends on an input and, if it
is not finite, which event began that. Going back, each operation is shown its adjoint. So an event
counts only if it lies on a path from an input to the result. Events go to the `log`, under the
number of one of the `sites`. `near_ties` lets a run round as other code might have, and `gradient`
puts these together.
"""
