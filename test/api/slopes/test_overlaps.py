"""A remedy keeps the aliases among the arrays that a function writes."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adsil


def kinked(x):
    """Its slope at 0 is 2: half of it the mean of a kink, and half hidden."""
    return (2 * x if x > 0 else -0.0 * x) + (0.0 if x == 0 else math.sin(x))


def doubled(read, written):
    written[0] = 2 * written[0] + written[1]
    return kinked(read[0]) + read[2] ** 2


def test_arguments_that_share_memory():
    gradient, a = adsil.grad(doubled, (0, 1)), np.array([1.0, -2, 3])
    assert_allclose(gradient(a, a), [[4, 2, 6]] * 2)
    assert_allclose(a, [0, -2, 3])
    a = np.array([0.0, 0, 3, 5])
    assert_allclose(gradient(a[:3], a[1:]), [[2, 0, 6], [0, 6, 0]])


def test_a_pullback_of_reversed_views_ignores_later_changes():
    a = np.array([-2.0, 1, 7, 3])
    _, pullback = adsil.vjp(doubled, a[1:], a[1::-1])
    a[:] = 9.0
    assert_allclose(np.concatenate(pullback(1.0)), [4, 0, 6, 4, 2])


def test_integers_that_share_memory():
    def f(x, written, read):
        written[0] += 1
        return read[0] * kinked(x)

    counts = np.array([1, 2], np.int8)
    assert adsil.jvp(f, (0.0, counts, counts), (1.0, None, None))[1] == pytest.approx(4)
    assert counts.tolist() == [2, 2]


def test_an_inner_derivative_sees_a_write_through_another_argument():
    def f(x):
        a = x.copy()
        return adsil.grad(doubled)(a, a) * x[2]

    jacobian = adsil.jacfwd(f)
    assert_allclose(jacobian(np.array([0.0, 0, 3]))[:, 2], [4, 2, 12])
    assert jacobian(np.array([1.0, 1, 3]))[0, 0] == pytest.approx(-12 * math.sin(3))


def test_overlapping_arrays_in_a_list_from_outside():
    def outer(a, count):
        row, windows = np.full(4, a), []
        for i in range(count):
            windows.append(row[i : i + 2][::-1])

        def f(x):
            windows[0][0] += 1
            return kinked(x) * windows[1][1]

        return adsil.grad(f)(0.0), row[1]

    assert adsil.jit(outer)(1.0, 3) == (4, 2)
