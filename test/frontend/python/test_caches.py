"""A function with a cache gives what it gives in Python, or the call is refused."""

import functools
import random

import numpy as np
import pytest
from support.against_python import interpreted

import adsil


def test_a_compiled_call_counts_as_filling_the_cache():
    scale = [1.0]
    scaled = functools.cache(lambda n: scale[0] * n)
    f = interpreted(lambda n: scaled(n))
    assert f(2) == 2.0
    scale[0] = 5.0
    with pytest.raises(adsil.CompileError, match="outdated"):
        f(2)
    scaled.cache_clear()
    assert f(2) == 10.0


class _Spring:
    def __init__(self, stiffness):
        self.stiffness, self.work = stiffness, 0.0

    @functools.cache  # noqa: B019
    def force(self, n):
        return self.stiffness * n


def _pull(x, steps, wear, clears):
    spring = _Spring(x)
    for step in range(steps):
        spring.work += spring.force(step % 2 + 1)
        spring.stiffness += wear
        if clears:
            _Spring.force.cache_clear()
    return spring.work, vars(spring)


def test_an_object_that_changes_during_the_call():
    f = interpreted(_pull)
    for args in [(1.0, 6, 0.0, False), (2.0, 6, 0.0, False), (1.0, 6, 1.0, True)]:
        assert f(*args) == _pull(*args)
    with pytest.raises(adsil.CompileError, match="outdated"):
        f(1.0, 6, 1.0, False)


def _program():
    calls, rng, level = [], random.Random(1), 1.0
    noise = functools.cache(lambda n: calls.append(n) or rng.random())
    zeros = functools.cache(lambda n: np.zeros(n))
    pair = functools.cache(lambda n: [n, n])
    doubled = functools.cache(lambda: 2 * level)

    def f(x, n):
        nonlocal level
        for i in range(n):
            total = zeros(i % 2 + 1)
            total += noise(i % 2)
        pair(n).append(1)
        level = x
        doubled.cache_clear()
        return x * total[0] + len(pair(n)) + doubled()

    return f, calls


def test_effects_and_shared_results_are_pythons():
    (f, calls), (plain, _) = _program(), _program()
    assert [adsil.jit(f)(x, 5) for x in (1.0, 2.0)] == [plain(x, 5) for x in (1.0, 2.0)]
    assert calls == [0, 1]


def test_a_cache_that_is_made_in_compiled_code():
    def f(x, n, again):
        scale = x
        scaled = functools.lru_cache(maxsize=1)(lambda y: scale * y)
        total = scaled(n) + scaled(n + 1)
        scale = 2 * x
        return total + scaled(again)

    compiled = interpreted(f)
    assert [compiled(1.0, 3, again) for again in (3, 4)] == [13.0, 11.0]
    with pytest.raises(adsil.CompileError, match="outdated"):
        interpreted(f)(1.0, 3.0, 4.0)
