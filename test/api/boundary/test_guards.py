"""Whatever a function depends on is seen when it changes; numbers and sizes need no new code."""

import importlib
import linecache
import math
import sys
from collections import namedtuple
from dataclasses import dataclass, field
from functools import lru_cache, partial, reduce
from types import MethodType, SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.calls import assert_tree, compilations
from support.sources import define

import adsil
from adsil.api.extraction import extract

MODEL = """
import math
import numpy as np

GAIN, COUNT, TABLE, OPTIONS = 2.0, 2, np.ones(3), {"mode": "sum", "terms": [1.0, 2.0]}

class Base:
    offset = 1.0
    def shift(self, x):
        return x + self.offset

class Derived(Base):
    pass

SHIFTER = Derived()

def helper(x, by=3.0):
    return x * by

def f(x):
    table = TABLE.sum() if OPTIONS["mode"] == "sum" else TABLE.max()
    return abs(GAIN * x**COUNT * table) + SHIFTER.shift(helper(x)) + sum(OPTIONS["terms"]) + math.e
"""
EDITS = """
GAIN = 5.0
GAIN = 7
COUNT = 3
TABLE[0] = 4.0
TABLE = np.arange(10.0).reshape(2, 5)
OPTIONS["mode"] = "max"
OPTIONS["terms"][0] = 6.0
OPTIONS["terms"].append(8.0)
OPTIONS["terms"] = [np.float64(1)] * 99
OPTIONS["terms"][5] = np.float64(2)
Base.offset = 2.0
Derived.offset = 3.0
SHIFTER.offset = 4.0
Derived.shift = lambda self, x: x - self.offset
helper.__defaults__ = (9.0,)
helper = lambda x: x / 4
abs = lambda x: -x
"""


def test_every_change_to_the_surroundings_is_seen():
    scope = define(MODEL)
    f, seen = scope["f"], set()
    compiled = adsil.jit(f)
    for edit in EDITS.splitlines():
        _run(edit, scope)
        assert_tree(compiled(1.5), f(1.5), path=edit)
        seen.add(f(1.5))
    assert len(seen) == len(EDITS.splitlines())


def _run(line, scope):
    """Run a line among these globals, with source that can be found."""
    name = f"<edit {line}>"
    linecache.cache[name] = len(line), None, [line + "\n"], name
    exec(compile(line, name, "exec"), scope)


def with_factory(factory):
    @dataclass
    class Law:
        g: object = field(default_factory=factory)

    return Law


LINKS = {
    "closure": lambda g: lambda x: g(x),
    "default": lambda g: lambda x, g=g: g(x),
    "keyword": lambda g: lambda x, *, g=g: g(x),
    "partial": lambda g: partial(lambda g, x: g(x), g),
    "named partial": lambda g: partial(lambda x, g: g(x), g=g),
    "list": lambda g: (lambda items: lambda x: items[0](x))([g]),
    "dict": lambda g: (lambda items: lambda x: items["g"](x))({"g": g}),
    "object": lambda g: (lambda thing: lambda x: thing.g(x))(SimpleNamespace(g=g)),
    "method": lambda g: MethodType(lambda self, x: self.g(x), SimpleNamespace(g=g)),
    "class": lambda g: type("Law", (), {"__call__": lambda _, x: g(x)})(),
    "property": lambda g: (lambda law: lambda x: law.g(x))(
        type("Law", (), {"g": property(lambda _: g)})()
    ),
    "factory": lambda g: (lambda cls: lambda x: cls().g(x))(with_factory(lambda: g)),
    "field": lambda g: (lambda cls: lambda x: cls().g(x))(namedtuple("Law", "g", defaults=[g])),
    "cache": lambda g: lru_cache(lambda x: g(x)),
    "jit": adsil.jit,
    "unravel": lambda g: (lambda back: lambda x: back(np.ones(0))[0](x))(
        adsil.ravel_pytree([g])[1]
    ),
}


@settings(max_examples=25)
@given(st.lists(st.sampled_from(list(LINKS)), min_size=1, max_size=3))
def test_a_function_is_followed_however_it_is_reached(links):
    for law in (lambda x: 2 * x, lambda x: 3 * x, math.sqrt, abs):
        f = reduce(lambda inner, link: LINKS[link](inner), links, law)
        assert adsil.jit(f)(4.0) == law(4.0)


def test_new_numbers_sizes_and_closures_need_no_new_code():
    @dataclass
    class Fit:
        weights: np.ndarray
        steps: int

    def loss_for(data, rate):
        return lambda fit: rate * fit.steps * np.sum(fit.weights * data)

    with compilations() as spy:
        for size in (1, 5, 0, 40):
            data = np.arange(size) + 0.5
            gradient = adsil.grad(loss_for(data, size / 2))(Fit(np.ones(size), size + 1))
            assert_tree(gradient, Fit(size / 2 * (size + 1) * data, None))
    assert spy.call_count == 1


def test_floats_in_outer_containers_need_no_new_code():
    def f(x, scale=1.0):
        return scale * x * options["gain"] * pair[0] * options["terms"][1] * options["count"]

    with compilations() as spy:
        for k in (1.0, 2.0, 3.0):
            options, pair = {"gain": k, "terms": [k, k + 1], "count": 2}, (k + 2, "m")
            assert adsil.jit(partial(f, scale=k))(1.0) == f(1.0, k)
    assert spy.call_count == 1


def test_twins_are_told_apart():
    def make():
        class Base:
            pass

        class Derived(Base):
            pass

        return Base, Derived, lambda: 0

    (base, derived, function), (_, other, twin) = make(), make()

    def f(thing, given):
        return isinstance(thing, base), given is function

    calls = [(cls(), given) for cls in (derived, other, derived) for given in (twin, function)]
    compiled = adsil.jit(f)
    assert [compiled(*args) for args in calls] == [f(*args) for args in calls]


def test_a_long_table_in_a_closure_adds_no_parameters_and_is_still_watched():
    rows = [[i / 10, i / 5] for i in range(100)]

    def f(k):
        return sum(k * t * y for t, y in rows)

    assert len(extract(f, (1.0,)).arguments) == 1
    slope = adsil.grad(f)
    assert slope(1.0) == pytest.approx(f(1.0))
    rows[70][1] = -500.0
    assert slope(1.0) == pytest.approx(f(1.0))


def test_a_rank_that_depends_on_a_size_is_guarded():
    compiled = adsil.jit(lambda x: np.squeeze(x))
    with compilations() as spy:
        for shape in ((1, 3), (2, 3), (1, 7), (5, 4), (1, 1)):
            assert compiled(np.ones(shape)).shape == np.ones(shape).squeeze().shape
    assert spy.call_count == 3


def test_each_kind_of_argument_gets_its_own_code():
    def f(x, how="double"):
        return x * 2 if how == "double" else x / 2

    compiled = adsil.jit(f)
    for _ in range(2):
        for x in (3, 3.0, np.float64(3), True, np.arange(2), np.ones((1, 2)), [1.0], "ab", (1, 2)):
            assert repr(compiled(x)) == repr(f(x))
        assert compiled(3, "halve") == compiled(3, how="halve") == 1.5


def test_dict_keys_and_their_order_are_guarded():
    compiled = adsil.jit(lambda d: [(key, value) for key, value in d.items()])
    for d in ({"a": 1.0, "b": 2.0}, {"b": 1.0, "a": 2.0}, {1: 1.0}, {True: 1.0}, {1.0: 1.0}):
        assert repr(compiled(d)) == repr(list(d.items()))


def test_a_reloaded_file_is_seen(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    file = tmp_path / "reloaded_law.py"
    file.write_text("def law(x):\n    return 2 * x\n")
    module = importlib.import_module("reloaded_law")
    gradient = adsil.grad(lambda x: module.law(x))
    assert gradient(1.0) == 2.0
    file.write_text("def law(x):\n    return 30 * x\n")
    importlib.reload(module)
    assert gradient(1.0) == 30.0
    del sys.modules["reloaded_law"]


@pytest.mark.parametrize("level", ["0", "g", "2"])
def test_each_level_gives_the_same_answer(level, monkeypatch):
    monkeypatch.setenv("ADSIL_OPT", level)
    x = np.array([1.0, 2.0])
    assert_tree(adsil.hessian(lambda v: v[0] ** 2 * v[1])(x), np.array([[4.0, 2.0], [2.0, 0.0]]))


def test_a_bad_level_is_refused(monkeypatch):
    monkeypatch.setenv("ADSIL_OPT", "3")
    with pytest.raises(ValueError, match="ADSIL_OPT is '3'"):
        adsil.jit(lambda: 0)()


def test_short_rows_that_change_their_length_are_compiled_for_once_more():
    def energy(table):
        return np.sum(table[:, -1] * np.sum(table**2, axis=1))

    compiled, counts = adsil.value_and_grad(energy), []
    with compilations() as spy:
        for shape in ((100, 3), (7, 3), (200, 4), (300, 5), (100, 3), (2, 40)):
            table = np.random.default_rng(0).normal(size=shape)
            expected = 2.0 * table * table[:, -1:]
            expected[:, -1] += np.sum(table**2, axis=1)
            value, gradient = compiled(table)
            np.testing.assert_allclose(value, energy(table))
            np.testing.assert_allclose(gradient, expected)
            counts.append(spy.call_count)
    assert counts == [1, 1, 2, 2, 2, 2]
