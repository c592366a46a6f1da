"""The public functions, one family a file.

Those files are light, so that a program whose code is all in the cache never loads the compiler.
What each transform does is in `staging`, and how Python's values get in and out is in `boundary`.
"""
