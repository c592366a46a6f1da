"""Scalar optimisations: inlining, promotion to registers, folding and clean-up."""
