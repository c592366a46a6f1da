"""Sparsity patterns of Jacobians and Hessians, by abstract interpretation of the IR.

The function runs in Python on `values` that carry the `index_sets` of the inputs that they depend
on. `paths` follows both arms of a branch on the input, over a `memory` that can switch between
them. `operations` says what each instruction does, `patterns` is the way in, and `colouring`
groups the columns and rows that one derivative can compute together.
"""
