"""Shortcuts, ties and solvers, each in a random spelling."""

import runpy

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import random_slopes, random_spellings

import adsil


@pytest.mark.parametrize("seed", range(12))
def test_a_slope_does_not_depend_on_its_spelling(seed, tmp_path):
    program, file = random_spellings.generate(seed), tmp_path / "spelt.py"
    file.write_text(program.source)
    mode = ("grad", "jacfwd")[seed % 2]
    verdicts = random_slopes.verdicts(program, runpy.run_path(str(file))["f"], mode)
    assert [evidence for verdict, evidence in verdicts if verdict != "right"] == []


def test_a_tie_that_rounding_makes_in_only_one_of_two_kinks():
    def f(x):
        u = x[:2] - x[1] / 2
        below = np.interp(-u, [-9.0, 0.0, 9.0], [0.0, 0.0, 9.0])
        return np.sum(np.exp(0.5 * (u + np.hypot(u, 0.0)) - below))

    assert_allclose(adsil.grad(f)(np.array([1e-17, 0.0])), [1.0, 0.0], atol=1e-6)


def test_curvature_at_zeros_whose_neighbour_is_as_small_as_the_band():
    def f(x, tolerance):
        u = x[0] - x[1]
        return 1.0 if abs(u / tolerance) <= 1 else np.expm1(u) / u

    found = adsil.hessian(f)(np.array([0.0, 0.0, 1e-8]), 1e-8)
    assert_allclose(found[:2, :2], np.array([[1, -1], [-1, 1]]) / 3, rtol=1e-5)
