"""Each program changes something between two calls, and must see what it sees in plain Python."""

import collections
import copy
import datetime
import functools
import heapq
import logging
import sys
import time
import traceback
import types
import typing

import numpy as np
import pytest
from support.against_python import interpreted

import adsil


def _twice(function, change=lambda: None):
    first = function(2.0)
    change()
    return first, function(2.0)


def containers_that_cannot_be_written_back(compiled):
    seen, counts = set(), collections.Counter()

    def f(x):
        counts["calls"] += 1
        is_new = "warned" not in seen
        seen.add("warned")
        return x * counts["calls"] + is_new

    return _twice(compiled(f)), seen, counts


def cached_property_of_a_global(compiled):
    class Grid:
        step = 1.0
        width = functools.cached_property(lambda self: 2 * self.step)

    grid = Grid()
    return _twice(compiled(lambda x: x * grid.width), lambda: setattr(grid, "step", 5.0))


def registered_version(compiled):
    generic = functools.singledispatch(lambda v: v)
    return _twice(compiled(lambda x: generic(x)), lambda: generic.register(float, lambda v: 3 * v))


def level_of_a_logger(compiled):
    (logger := logging.getLogger("outer_state")).setLevel(30)
    f = compiled(lambda x: x * logging.getLogger("outer_state").level)
    return _twice(f, lambda: logger.setLevel(10))


def optional_module(compiled):
    def f(x):
        try:
            import installed_later  # noqa: F401
        except ImportError:
            return x
        return 2 * x

    module = types.ModuleType("installed_later")
    found = _twice(compiled(f), lambda: sys.modules.update(installed_later=module))
    del sys.modules["installed_later"]
    return found


def classes_and_protocols(compiled):
    @typing.runtime_checkable
    class Stepper(typing.Protocol):
        def step(self): ...

    class Base:
        pass

    thing, subclasses = Base(), []

    def f(x):
        return x * isinstance(thing, Stepper) + len(Base.__subclasses__()) + len(Base.__mro__)

    def change():
        thing.step = abs
        subclasses.append(type("Derived", (Base,), {}))

    return _twice(compiled(f), change)


def exhausted_iterator(compiled):
    def f(x):
        items = [x]
        rest = iter(items)
        total = sum(rest)
        items.append(2 * x)
        heapq.heapreplace(items, heapq.heappushpop(items, 3 * x))
        return total + sum(rest), items

    return compiled(f)(2.0)


def the_error_that_is_being_handled(compiled):
    def f(x):
        try:
            try:
                return [x][int(x)]
            except IndexError:
                sys.exit((sys.exc_info()[0] is IndexError) + ("Index" in traceback.format_exc()))
        except SystemExit as stop:
            raise SystemExit(stop.code + 1) from None

    with pytest.raises(SystemExit) as raised:
        compiled(f)(2.0)
    return raised.value.code


def tuples_that_only_c_makes(compiled):
    def f(x, then):
        day = datetime.datetime(2020, 3, 1).utctimetuple()
        return x * (day if x > 0 else then).tm_yday + sys.float_info.dig, then

    return compiled(f)(2.0, time.gmtime(0))


def numpy_function_that_only_python_can_finish(compiled):
    def f(x, n):
        nodes, weights = np.polynomial.legendre.leggauss(int(n[0]) + 1)
        return round(np.sum(weights * np.exp(x * nodes)), 10)

    return compiled(f)(1.0, np.array([3]))


class _Vector:
    def __init__(self, size):
        self.size = size

    def __radd__(self, other):
        return self if other == 0 else NotImplemented

    def __getstate__(self):
        return {"size": 2 * self.size}


def corners_of_the_data_model(compiled):
    def f(x, n):
        items, fields = [x], types.SimpleNamespace(a=x)
        items += np.ones(2)
        if n:
            del fields.a
        bounded = functools.partial(max, x)
        wrapper = functools.wraps(_twice)(lambda: None)
        try:
            size = copy.deepcopy(n + _Vector(x)).size
        except TypeError:
            size = -1.0
        is_partial = isinstance(bounded, functools.partial)
        return items.tolist(), len(vars(fields)), is_partial, bounded.args, wrapper.__name__, size

    return list(map(compiled(f), (2.0, 2.0), (0, 1)))


@pytest.mark.parametrize(
    "program",
    [
        *(containers_that_cannot_be_written_back, cached_property_of_a_global, registered_version),
        *(level_of_a_logger, optional_module, classes_and_protocols, exhausted_iterator),
        *(the_error_that_is_being_handled, tuples_that_only_c_makes),
        *(numpy_function_that_only_python_can_finish, corners_of_the_data_model),
    ],
)
def test_as_in_python(program):
    assert program(interpreted) == program(lambda function: function)


class _Failure(Exception):
    pass


class _Resource:
    def __del__(self):
        print("released")


def _cause(x):
    try:
        raise _Failure from KeyError()
    except _Failure as error:
        return error.__cause__ is None


@pytest.mark.parametrize(("function", "what"), [(_cause, "__cause__"), (_Resource, "__del__")])
def test_what_compiled_code_does_not_keep_is_refused(function, what):
    with pytest.raises(adsil.CompileError, match=what):
        interpreted(lambda x: function(x))(1.0)
