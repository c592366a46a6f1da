"""The judge of slopes, on functions whose slopes are known in closed form."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from adsil.debug.check.functions import compare


def outcome(function, x, claimed):
    found = compare(function, [x], ["x"], function(x), {0: claimed})
    return found.judgements[0][1].verdict


SMOOTH = [
    (math.exp, 30.0, math.exp(30)),
    (lambda x: math.sin(1e4 * x), 1.0, 1e4 * math.cos(1e4)),
    (lambda x: math.sin(1 + x), 1e-20, math.cos(1)),
    (lambda x: 1e6 + math.sin(x), 1.0, math.cos(1)),
    (math.log, 1e-30, 1e30),
    (lambda x: x * x, 1e12, 2e12),
    (lambda x: math.tanh(1e5 * x), 0.0, 1e5),
    (lambda x: abs(x - 1), 1 + 1e-7, 1.0),
    (lambda x: math.sqrt(1 - x), 1 - 1e-6, -500.0),
]


@pytest.mark.parametrize(("function", "x", "slope"), SMOOTH)
def test_steps_suit_the_function(function, x, slope):
    assert outcome(function, x, slope) == "match"
    assert outcome(function, x, slope * 1.001) == "mismatch"
    assert outcome(function, x, 0.0) == "mismatch"


@pytest.mark.parametrize(
    ("function", "x", "claimed", "verdict"),
    [
        (abs, 0.0, 0.0, "kink"),
        (abs, 0.0, 2.0, "mismatch"),
        (lambda x: max(x, 1.0), 1.0, 1.0, "kink"),
        (lambda x: max(x, 1.0), 1.0, 0.0, "kink"),
        (lambda x: x * x + (x >= 1), 1.0, 2.0, "kink"),
        (lambda x: x * x + (x >= 1), 1.0, 3.0, "mismatch"),
        (lambda x: x + 0 * math.sqrt(x), 0.0, 1.0, "kink"),
        (math.floor, 2.0, 0.0, "kink"),
        (math.cos, 0.0, 0.0, "match"),
        (lambda x: x**3, 0.0, 0.0, "match"),
        (lambda x: 5.0, 2.0, 0.0, "match"),
        (lambda x: 5.0, 2.0, 1e-3, "mismatch"),
        (math.sin, 1.0, math.nan, "mismatch"),
        (lambda x: 1e17 + x, 1.0, 1.0, "unsure"),
    ],
)
def test_kinks_and_flat_places(function, x, claimed, verdict):
    assert outcome(function, x, claimed) == verdict


@given(st.floats(-3, 3), st.floats(0.1, 30), st.integers(-8, 8))
def test_no_false_alarm_at_any_scale(x, rate, exponent):
    unit = 10.0**exponent

    def wave(x):
        return math.sin(rate * x / unit) + (x / unit) ** 2

    slope = (rate * math.cos(rate * x) + 2 * x) / unit
    assert outcome(wave, x * unit, slope) != "mismatch"


def test_one_wrong_entry_among_thousands_is_named():
    x, calls = np.random.default_rng(1).normal(size=(50, 60)), []

    def energy(x):
        calls.append(1)
        return np.sum(np.sin(x))

    assert compare(energy, [x], ["x"], energy(x), {0: np.cos(x)}).passed
    assert len(calls) < 12
    wrong = np.cos(x)
    wrong[17, 42] += 0.01
    found = compare(energy, [x], ["x"], energy(x), {0: wrong})
    assert found.problems()[0].startswith("the derivative of x[17, 42] is")


def test_many_kinks_are_no_mismatch():
    def hinges(x):
        return np.sum(np.maximum(x[::2], 0)) - np.sum(np.maximum(x[1::2], 0))

    assert compare(hinges, [np.zeros(64)], ["x"], 0.0, {0: np.tile([1.0, -1.0], 32)}).passed


def test_a_wrong_value_is_reported():
    found = compare(math.sin, [1.0], ["x"], 0.84, {0: math.cos(1)})
    assert found.problems() == [f"the value is 0.84, but should be {math.sin(1)!r}"]
