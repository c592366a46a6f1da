"""Events that are found to a fine fixed step, whose stairs have a slope that the path lacks."""

import math

import numpy as np
import pytest

import adsil
from adsil.api.slopes.host import Remedy


def switched(p, kind, dt):
    x, v, is_on, cells = 1.0, 0.0, True, np.zeros(2)
    for i in range(int(p / dt) if kind == "length" else round(1.5 / dt)):
        force = -9.81
        if kind == "bounce" and x < 0:  # mirrored
            x, v = -x, -p * v
        if kind == "relay" and abs(x) > 2:  # hysteresis
            is_on = x > 0
        if kind == "relay" and not is_on:
            force = 100 * p
        if kind == "friction":
            force = -p * 20 * x - np.sign(v) - 3 * i * dt  # dry
        if kind == "timer" and i * dt > p:  # on time
            force = 0.0
        if kind == "reset":
            cells += dt * (2 * p - cells) / 0.02
            cells[cells > 1] = 0.0
        v += force * dt
        x += v * dt
    return x + cells.sum()


@pytest.mark.parametrize(
    ("kind", "line"),
    [
        ("bounce", "mirrored"),
        ("relay", "hysteresis"),
        ("friction", "dry"),
        ("timer", "on time"),
        ("reset", "cells > 1"),
        ("length", "range"),
    ],
)
def test_a_switch_is_refused_only_with_a_fine_step(kind, line):
    gradient = adsil.grad(switched)
    with pytest.raises(adsil.DerivativeError, match=line):
        gradient(0.80005, kind, 1e-4)
    ahead, behind = (switched(0.80005 + h, kind, 3e-4) for h in (1e-8, -1e-8))
    wanted = (ahead - behind) / 2e-8
    assert gradient(0.80005, kind, 3e-4) == pytest.approx(wanted, rel=1e-4, abs=1e-9)


def test_a_switch_that_hides_nothing_is_not_refused():
    def decay(end):
        steps, x = math.ceil(end / 1e-4), 1.0
        for _ in range(steps):
            x -= end / steps * x
        return x

    assert adsil.jvp(decay, (1.3,), (1.0,))[1] == pytest.approx(-math.exp(-1.3), rel=1e-3)


def test_arms_that_meet_need_no_remedy(monkeypatch):
    def f(k):
        x, v, knots = 1.0, 0.1, np.linspace(-9, 9, 8)
        for _ in range(10_000):
            force = (-k * x if x < 0 else 0.0) - np.sign(v) * v * v / 9
            if force > 50:
                force = 50.0
            if x > 100:  # never
                x = 0.0
            v += (force - np.interp(v, knots, 9 + np.cos(knots))) * 1e-4
            x += v * 1e-4
        return x

    monkeypatch.setattr(Remedy, "__call__", lambda *_: pytest.fail("the remedy ran"))
    assert adsil.grad(f)(900.0) == pytest.approx((f(900.001) - f(899.999)) / 0.002, rel=1e-4)


def test_a_mean_over_many_samples_is_no_scan():
    def moments(strike, prices):
        mean, square, weight = 0.0, 0.0, 1 / len(prices)
        for price in prices:
            payoff = strike if price > strike else 0.0
            mean, square = mean + weight * payoff, square + weight * payoff**2
        return mean + square

    prices = np.random.default_rng(0).uniform(0, 2, 20_000)
    assert adsil.grad(moments)(1.0, prices) == pytest.approx(3 * np.mean(prices > 1))


def test_a_start_that_is_nearly_right_after_a_sentinel():
    def f(c):
        x, old = 0.7390851332151607, 0.0
        while abs(x - old) > 1e-13:
            old, x = x, c * math.cos(x)
        return x

    root = f(1.0)
    assert adsil.grad(f)(1 + 1e-11) == pytest.approx(root / (1 + math.sin(root)), rel=1e-6)


def test_a_safeguarded_newton_step_that_hits_the_root():
    def f(c):
        low, high, x = -1.0, 3.0, 1.0
        miss, slope = 2 - c, 4.0
        for _ in range(100):
            if ((x - high) * slope - miss) * ((x - low) * slope - miss) > 0:
                step = 0.5 * (high - low)
                x = low + step
            else:
                step = miss / slope
                x -= step
            if abs(step) < 1e-12:
                break
            miss, slope = x**3 + x - c, 3 * x * x + 1
            if miss < 0:
                low = x
            else:
                high = x
        return x

    assert adsil.grad(f)(10.0) == pytest.approx(1 / 13, rel=1e-6)


def test_a_shortcut_on_the_square_of_what_another_gives():
    def f(u):
        along = 0.0 if u == 0 else math.sin(u) / u * u
        return 0.0 if math.cos(along) >= 1 - 1e-12 else math.tan(along)

    assert adsil.grad(f)(0.0) == pytest.approx(1, rel=1e-6)
