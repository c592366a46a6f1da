"""Python's syntax: what each statement and expression does, in terms of a `Context`."""
