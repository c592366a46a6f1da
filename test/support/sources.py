"""Runs generated Python so that its source can be found, as a notebook does."""

import hashlib
import linecache


def define(source, scope=()):
    """The globals after running `source`, starting from a copy of `scope`."""
    name = f"<generated {hashlib.sha1(source.encode()).hexdigest()[:12]}>"
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    scope = {"__name__": "__main__", **dict(scope)}
    exec(compile(source, name, "exec"), scope)
    return scope
