"""Holds a compiled function against CPython: its result or its error, and its arguments after."""

import copy

import adsil
from adsil.api.driver.settings import Settings


def interpreted(function):
    """`jit(function)` with no machine code, which costs more than these programs are worth."""
    compiled = adsil.jit(function)
    compiled.configure(Settings("0", interpret=True))
    return compiled


def outcome(function, args):
    args = copy.deepcopy(args)
    try:
        result = function(*args)
    except adsil.CompileError:
        raise
    except Exception as error:
        result = type(error)
    return repr((result, args))


def assert_as_python(function, points):
    compiled = interpreted(function)
    for args in points:
        found, wanted = outcome(compiled, args), outcome(function, args)
        assert found == wanted, f"{found} is not {wanted}"


def public_functions(scope):
    """Those of a test module that are neither tests nor helpers."""
    return [
        value
        for name, value in scope.items()
        if getattr(value, "__globals__", None) is scope and not name.startswith(("_", "test"))
    ]
