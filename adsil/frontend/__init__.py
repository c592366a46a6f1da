"""The Python front end: a partial evaluator from a function's AST to IR.

`staging.stage` is the way in, `context.Context` what staging code works with, `values` the things
that it handles, and `registry` how a library function gets its meaning.

- `state`, `flow`, `loops` and `shapes` follow the program's state along its paths, and turn what
  differs between them into block parameters.
- `sources`, `calls`, `recursion` and `units` make frames and IR functions of Python's functions.
- `outside` and `reads` bring in globals and closures, and record them to be guarded.
- `syntax` and `objects` are the language; `builtins`, `arrays` and `library` are what it calls.
"""
