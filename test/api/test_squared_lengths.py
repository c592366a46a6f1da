"""The square of a length is smooth at 0, though the length is not."""

import math

import numpy as np
import pytest
from numpy.linalg import norm

import adsil

SUMS_OF_SQUARES = [
    lambda x: norm(x) ** 2,
    lambda x: norm(x, 2) ** 2,
    lambda x: norm(x[None], "fro") ** 2,
    lambda x: np.sum(norm(x[:, None], axis=1) ** 2),
    lambda x: np.sum(np.abs(x) ** 2),
    lambda x: abs(x[0]) ** 2 + abs(x[1]) ** 2,
    lambda x: math.hypot(x[0], x[1]) ** 2,
    lambda x: np.hypot(x[0], x[1]) ** 2,
]


@pytest.mark.parametrize("f", SUMS_OF_SQUARES)
def test_curvature_at_zero(f):
    np.testing.assert_allclose(adsil.hessian(f)(np.zeros(2)), 2 * np.eye(2), 0, 1e-15)


def test_other_squares_keep_their_values():
    class Length:
        def __abs__(self):
            return 3.0

    def f(m, n):
        norms = norm(m, 2) ** 2, norm(m, "nuc") ** 2, norm(m[0], 1) ** 2, norm([n, n]) ** 2
        return *norms, abs(n) ** 2, np.abs([n, 1.5])[0] ** 2, abs(Length()) ** 2

    args = np.array([[1.0, -2.0], [3.0, 5.0]]), -3
    assert adsil.jit(f)(*args) == pytest.approx(f(*args))
