"""The Python front end: a partial evaluator from a function's AST to IR.

`staging.stage` is the way in, `context.Context` what staging code works with, `values` the things
that it handles, and `registry` how a library function gets its meaning.
"""
