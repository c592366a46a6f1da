"""Python's built-ins and the everyday parts of its standard library, one family a file.

A function that takes a context is staging code; any other is written in the subset.
`adsil.frontend` lists them, and each is imported when a function is looked for.
"""
