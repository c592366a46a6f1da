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


def from_ints(u):
    low, high = 0, 2
    for _ in range(15):
        y = np.mean([low, high])
        if (np.sinh(low) - u) * (np.sinh(y) - u) > 0:
            low = y
            continue
        high = y
    return y


def by_masks(u):
    low, high = u - 0.7, 2.0 * u + 0.5
    for _ in range(15):
        y = (low + high) / 2
        above = np.sign(np.sinh(high) - u) == np.sign(np.sinh(y) - u)
        high[above] = y[above]
        low[~above] = y[~above]
    return y


def by_weights(u):
    low, high = np.full_like(u, -1.0), np.full_like(u, 1.7)
    while np.any(high - low > 1e-4):
        y = (low + high) / 2
        above = 1.0 * (np.sinh(y) > u)
        low, high = above * low + (1 - above) * y, above * y + (1 - above) * high
    return low


def by_sign_bits(u):
    low, high = 0.0, 2.0
    for _ in range(15):
        y = (low + high) / 2
        above = np.signbit(np.sinh(y) - u) == np.signbit(np.sinh(high) - u)
        low, high = np.where(above, low, y), np.where(above, y, high)
    return y


@pytest.mark.parametrize("f", [from_numbers, in_a_list, from_ints, by_sign_bits])
def test_a_number(f):
    assert adsil.grad(f)(0.4) == pytest.approx(1.16**-0.5, rel=1e-3)
    assert adsil.hessian(f)(0.4) == pytest.approx(-0.4 * 1.16**-1.5, rel=1e-3)


@pytest.mark.parametrize("f", [from_numbers, by_masks, by_weights])
def test_more_numbers_than_differences_could_serve(f):
    u = np.linspace(0.0, 1.0, 300)
    found = adsil.grad(lambda u: np.sum(f(u)))(u)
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


def test_a_search_of_no_known_form_is_noticed_on_arrays():
    def f(u):
        low, high = 0.1 * u, u + 1.0
        for _ in range(45):
            y = np.hypot(low, high) / 2**0.5
            above = np.sinh(y) > u
            low, high = np.where(above, low, y), np.where(above, y, high)
        return np.sum(low)

    u = np.array([0.4, 0.7])
    assert_allclose(adsil.grad(f)(u), (1 + u * u) ** -0.5, rtol=1e-6)


def test_a_coarse_search_that_ends_on_its_bound_has_a_kink_and_no_error():
    slope = adsil.grad(golden_sections)(np.array([-1.0]), 1e-5)
    assert 0.0 <= slope[0] <= 1.0
