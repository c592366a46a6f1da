"""Automatic differentiation. Each line imports only from those below it.

passes, jacobians/      the passes by name; Jacobians, as batched sweeps
transforms              the way in: `add_gradient`, `add_vjp`, `add_jvp`
checkpoint/             recomputes long loops
reverse/, forward/      the modes: `differentiate` and `push_forward`
the rest                what the modes share: rules, activity, shadows

A value's *twin* is its shadow memory or, in forward mode, its tangent.
"""
