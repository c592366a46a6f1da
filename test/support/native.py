"""Compiles .sil text as it stands, and holds the result against the interpreter."""

import copy

import numpy as np

from adsil.backend.compiler import Entry, Options, compile_module
from adsil.backend.interpreter import interpret
from adsil.ir.errors import diagnostic_of
from adsil.ir.parser import parse_module
from adsil.ir.verifier import verify
from adsil.runtime.native import load


class Program:
    """Every function of a module, compiled. `program.f` is the built-in for `@f`."""

    def __init__(self, text, level="2", fast=False, hosts=None, dense=None, written=None):
        self.module, self.hosts = parse_module(text, "test.sil"), hosts or {}
        verify(self.module)
        entries = [
            Entry(name, (dense or {}).get(name, ()), (written or {}).get(name, ()))
            for name in self.module.functions
        ]
        self.artifact = compile_module(self.module, entries, Options(level, fast=fast))
        self.library = load(self.artifact, self.hosts)

    def __getattr__(self, name):
        return self.library.function(name)

    def agrees(self, name, *arguments, rtol=0.0):
        """Results, effects on the arguments and errors are the interpreter's."""
        theirs, ours = _twin(arguments), _twin(arguments)
        label = f"{name}{arguments}"
        try:
            expected = interpret(self.module, name, list(theirs), self.hosts)
        except (ArithmeticError, IndexError, ValueError) as wanted:
            try:
                found = self.library.function(name)(*ours)
            except type(wanted) as error:
                assert diagnostic_of(error).line == diagnostic_of(wanted).line, label
                return
            raise AssertionError(f"{label} gave {found}, not {wanted!r}") from None
        found = self.library.function(name)(*ours)
        types = self.module.functions[name].result_types
        expected = [np.asarray(x, t.scalar.numpy) for x, t in zip(expected, types, strict=True)]
        for a, b in zip([*found, *ours], [*expected, *theirs], strict=True):
            assert_same(a, b, rtol, label)


def assert_same(found, expected, rtol=0.0, label=""):
    """Equal in type and shape, and to the sign of each zero."""
    found, expected = np.asarray(found), np.asarray(expected)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape), label
    if found.dtype.kind != "f":
        np.testing.assert_array_equal(found, expected, err_msg=label)
        return
    np.testing.assert_allclose(found, expected, rtol=rtol, atol=rtol, err_msg=label)
    zeros = (expected == 0) & (found == 0)
    np.testing.assert_array_equal(np.signbit(found[zeros]), np.signbit(expected[zeros]), label)


def _twin(arguments):
    """Copies that keep each array's strides, and which arrays share memory."""
    roots = {}

    def twin(item):
        if not isinstance(item, np.ndarray) or item.base is None or not item.size:
            return roots.setdefault(id(item), copy.copy(item))
        root = roots.setdefault(id(item.base), copy.copy(item.base))
        offset = item.ctypes.data - item.base.ctypes.data
        return np.ndarray(item.shape, item.dtype, root, offset, item.strides)

    return [twin(item) for item in arguments]


def elementwise(name, *literals):
    """An operation as a function of dense arrays, in a loop that vectorises."""
    text = f"""func @each(%x: array<f64>) -> array<f64> {{
    entry:
      %n = len %x
      %y = alloc_array f64, %n
      br head(0)
    head(%i: i64):
      %more = cmp lt %i, %n
      cond_br %more, body, done
    body:
      %v = get %x[%i] {{unchecked}}
      %r = {name} {", ".join(map(str, ("%v", *literals)))}
      set %y[%i], %r {{unchecked}}
      %j = add %i, 1 {{unchecked}}
      br head(%j)
    done:
      return %y
    }}"""
    each = Program(text, dense={"each": [0]}).each
    return lambda x: each(x)[0]
