"""SciPy's solvers use the function's slope, where a solution or a parameter is on a shortcut."""

import math

import numpy as np
import pytest
from scipy import integrate, optimize

import adsil


def sine(x):
    return 0.0 if x == 0 else math.sin(x)


def test_a_root_on_a_shortcut():
    def root(p):
        return sine(optimize.brentq(lambda x: sine(x) + x - p, -1, 1))

    assert adsil.grad(root)(0.0) == pytest.approx(0.5)


def test_a_state_at_rest_on_kinks_that_cancel():
    def final(push):
        def rate(t, y):
            return [push - np.sign(y[0]) * math.log1p(abs(y[0]))]

        return integrate.solve_ivp(rate, (0, 8), [0.0], rtol=1e-8, atol=1e-10).y[0, -1]

    assert adsil.grad(final)(0.0) == pytest.approx(1 - math.exp(-8))


def test_a_state_at_rest_on_the_edge_of_its_domain():
    def final(decay):
        def rate(t, y):
            return [1 - decay * y[0], 0.0 if y[1] == 0 else y[1] * math.log(y[1])]

        return integrate.solve_ivp(rate, (0, 1), [0.0, 0.0], rtol=1e-9).y[0, -1]

    assert adsil.grad(final)(1.0) == pytest.approx(2 / math.e - 1, rel=1e-5)
