"""Iterations that run side by side give what they give one by one: numbers, effects and errors."""

import math

import numpy as np
import pytest
from support import random_recurrences

import adsil
from adsil.api.extraction import extract
from adsil.passes.base import Level
from adsil.passes.loops.jam.rewrite import LANES, can_jam
from adsil.passes.loops.jam.totals import MOST_STEPS
from adsil.passes.pipelines import simplify


def is_jammed(f, *arguments):
    extracted = extract(f, arguments, level=Level.O2)
    extracted.function.attrs["distinct"] = True
    simplify(extracted.module, extracted.function, Level.O2)
    return can_jam(extracted.function)


@pytest.mark.parametrize("seed", range(20))
def test_random_recurrences_agree_with_the_unoptimised_program(seed):
    random_recurrences.check(seed, native=seed % 6 == 0)


def logarithms(a):
    total = 0.0
    for i in range(len(a)):
        x, step = 2.0, math.inf
        while abs(step) > 1e-12:
            step = 1.0 - a[i] * math.exp(-x)
            x -= step
        total += x
    return total


def test_lanes_that_take_very_different_times_each_get_their_own_root():
    compiled = adsil.value_and_grad(logarithms)
    assert is_jammed(logarithms, np.ones(3))
    for size in (0, 1, LANES - 1, LANES, 2 * LANES + 5):
        a = np.random.default_rng(size).uniform(0.5, 2.0, size)
        a[::13] = 1e-22  # these take fifty steps more, and finish alone
        value, gradient = compiled(a)
        np.testing.assert_allclose(value, np.sum(np.log(a)), rtol=1e-12)
        np.testing.assert_allclose(gradient, 1.0 / a, rtol=1e-10)


def decay(x, rates, out):
    for i in range(len(x)):
        y = x[i]
        for t in range(6):
            y = math.sqrt(y) - rates[t]
        out[i] = y
    return 0.0


def test_the_first_iteration_to_fail_is_reported_after_the_effects_of_those_before_it():
    compiled, x, rates = adsil.jit(decay), np.full(50, 1e6), np.full(6, 0.5)
    assert is_jammed(decay, x, rates, x.copy())
    x[40], x[45] = 1.0, -1.0  # the later one fails at an earlier step
    for given, error in ((rates, ValueError), (rates[:4], IndexError)):
        wanted, found = np.zeros(50), np.zeros(50)
        with pytest.raises(error):
            decay(x, given, wanted)
        with pytest.raises(error):
            compiled(x, given, found)
        np.testing.assert_array_equal(found, wanted)


def test_iterations_that_share_a_state_stay_in_turn():
    def chained(x):
        y = 0.0
        for i in range(len(x)):
            for _ in range(5):
                y = y * y * 0.1 + x[i]
        return y

    def shifted(x):
        for i in range(len(x) - 1):
            y = x[i]
            for _ in range(5):
                y = y * y * 0.1
            x[i + 1] = y
        return 0.0

    assert not any(is_jammed(f, np.ones(40)) for f in (chained, shifted))


def misfit(x, steps):
    total = 0.0
    for i in range(len(x)):
        y = z = x[i]
        for t in range(steps):
            y, z = y * -0.999, math.sin(z)
            total += y
            total -= 1e-3 * t + 0.0 * z
    return total


def test_a_total_that_passes_through_the_inner_loop_is_added_up_as_written():
    compiled, x = adsil.value_and_grad(misfit), 10.0 ** np.linspace(-8.0, 8.0, 40)
    assert is_jammed(misfit, x, 3)
    for given, steps in ((x, 0), (x, 7), (x[:2], MOST_STEPS + 1)):
        value, gradient = compiled(given, steps)
        assert value == misfit(given, steps)
        np.testing.assert_allclose(gradient, np.sum((-0.999) ** np.arange(1, steps + 1)))
