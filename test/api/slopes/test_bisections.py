"""Bisections that are too coarse for differences, so that only their own equation has the slope."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adsil


def from_numbers(u):
    low, high = -1.0, 1.7
    while np.max(high - low) > 1e-4:
        y = 0.5 * (low + high)
        above = np.sinh(y) >= u
        low, high = np.where(above, low, y), np.where(above, y, high)
    return low


def in_a_list(u):
    low, high = u - 1.0, u + 2.0
    while not high - low < 1e-4:
        ends, y = [low, high], low + (high - low) / 2
        ends[int(np.sinh(y) >= u)] = y
        low, high = ends
    return low


@pytest.mark.parametrize("f", [from_numbers, in_a_list])
def test_a_number(f):
    assert adsil.grad(f)(0.4) == pytest.approx(1.16**-0.5, rel=1e-3)
    assert adsil.hessian(f)(0.4) == pytest.approx(-0.4 * 1.16**-1.5, rel=1e-3)


def test_ends_that_start_as_numbers_and_become_arrays():
    u = np.linspace(0.0, 1.0, 300)
    found = adsil.grad(lambda u: np.sum(from_numbers(u)))(u)
    assert_allclose(found, (1 + u * u) ** -0.5, rtol=1e-3)


def golden_sections(centres, tolerance):
    total = 0.0
    for centre in centres:
        a, b = -1.0, 1.7
        while b - a > tolerance:
            p, q = b - 0.618034 * (b - a), a + 0.618034 * (b - a)
            a, b = (a, q) if (p - centre) ** 2 < (q - centre) ** 2 else (p, b)
        total += a
    return total


@pytest.mark.parametrize("tolerance", [1e-2, 1e-3, 1e-4])
def test_another_search_that_is_as_coarse_is_refused(tolerance):
    for centres in np.random.default_rng(0).uniform(0.1, 0.9, (10, 2)):
        with pytest.raises(adsil.DerivativeError, match=r"test_bisections.py:\d+"):
            adsil.grad(golden_sections)(centres, tolerance)
