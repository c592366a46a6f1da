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
