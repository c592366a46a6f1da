"""Derivatives far from 1, against those near 1 by f(s x) = s**k f(x), and against closed forms.

Each way of differentiating compiles once. Most ways and laws run only with ADSIL_TEST_ALL=1.
"""

import math
import os

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, special, stats
from scipy.spatial.transform import Rotation

import adsil

pytestmark = [pytest.mark.usefixtures("quick_compiles"), pytest.mark.filterwarnings("ignore")]

A = np.array([[4, 1, 0.5], [1, 3, 0.2], [0.5, 0.2, 5]])
B = np.array([[0.3, -1, 0.4], [-1, 0.7, 0.9], [0.4, 0.9, -0.2]])

# For each name: the degree, and a function of a matrix.
LAWS = {
    "complex quotient": (0, lambda m: ((m[0, 0] + 1j * m[0, 1]) / (m[1, 1] + 1j * m[2, 1])).real),
    "complex sqrt": (0.5, lambda m: np.sqrt(m[0, 0] + 1j * m[0, 1]).imag),
    "interp": (1, lambda m: np.interp(m[0, 2], m[0, 1::-1], m[1, 1:])),
    "gmean": (1, lambda m: stats.gmean(m[0])),
    "cholesky": (0.5, lambda m: np.linalg.cholesky(m)[2, 1]),
    "det": (2, lambda m: np.linalg.det(m[:2, :2])),
    "corrcoef": (0, lambda m: np.corrcoef(m)[0, 1]),
    "from_quat": (0, lambda m: Rotation.from_quat(m.ravel()[:4]).as_quat()[1]),
    "lu_factor": (1, lambda m: linalg.lu_factor(m)[0][2, 2]),
    "wide qr": (1, lambda m: np.linalg.qr(m[:2])[1][1, 2]),
    "sqrtm": (0.5, lambda m: linalg.sqrtm(m)[0, 1]),
    "polar": (1, lambda m: linalg.polar(m[:, :2])[1][0, 1]),
    "weighted gmean": (1, lambda m: stats.gmean(m[0], weights=m[1])),
}
EVERYTHING = bool(os.environ.get("ADSIL_TEST_ALL"))
LAWS = LAWS if EVERYTHING else dict(list(LAWS.items())[:5])
FUNCTIONS = tuple(function for _, function in LAWS.values())


def value(x, size, pace, row):
    for number, function in enumerate(FUNCTIONS):
        if row == number:
            return function(A * size + B * (x * pace))
    return math.nan


def forward(f):
    return lambda x, *rest: adsil.jvp(lambda x: f(x, *rest), (x,), (1.0,))[1]


def both_orders(outer, inner):
    slope = inner(value)
    if outer is forward:
        return lambda x, *rest: adsil.jvp(lambda x: slope(x, *rest), (x,), (1.0,))
    return adsil.value_and_grad(slope)


MODES = {
    "forward over forward": (forward, forward),
    "forward over reverse": (forward, adsil.grad),
    "reverse over forward": (adsil.grad, forward),
    "reverse over reverse": (adsil.grad, adsil.grad),
}


def mismatches(compiled):
    for row, (name, (degree, _)) in enumerate(LAWS.items()):
        f = [value(0.7 + k * 1e-2, 1.0, 1.0, row) for k in range(-3, 4)]
        near_one = np.polynomial.polynomial.polyfit(np.arange(-3, 4) * 1e-2, f, 6)[1:3] * [1, 2]
        for power in (-1000, -660, -530, -500, -400, 0, 400, 500, 530, 660, 1000):
            size = 2.0**power
            if name in ("corrcoef", "from_quat") and abs(power) > 510:
                continue  # where the value itself is lost
            # The variable is as large as the matrix, or else is a factor near 1.
            for x, pace, lost in ((0.7 * size, 1.0, 1), (0.7, size, 0)):
                for order, found in enumerate(compiled(x, size, pace, row), 1):
                    exponent = power * (degree - lost * order)
                    if max(abs(exponent), abs(power * (degree - lost))) <= 1000:
                        wanted = near_one[order - 1] * 2.0**exponent
                        if not math.isclose(found, wanted, rel_tol=1e-6):
                            yield f"{name}, order {order}, 2**{power}, {lost}: {found} for {wanted}"


@pytest.mark.parametrize("mode", MODES if EVERYTHING else ["forward over forward"])
def test_a_derivative_scales_as_its_function_does(mode):
    if wrong := list(mismatches(adsil.jit(both_orders(*MODES[mode])))):
        pytest.fail("\n".join(wrong))


def test_the_slope_of_a_determinant_that_is_out_of_range():
    gradient = adsil.grad(lambda a: np.linalg.det(a))
    for n, size in ((2, 1e-200), (2, 1e200), (6, 1e-58), (30, 2e-11), (30, 3e10)):
        assert_allclose(gradient(size * np.eye(n)), size ** (n - 1) * np.eye(n), 1e-11)


def test_special_functions_far_out():
    slope = adsil.grad(lambda x: special.zeta(x) + special.zeta(x, 1.0))
    for x in (1.5, 30.0, 300.0, 900.0):
        with mpmath.workdps(400):
            assert_allclose(slope(x), 2 * float(mpmath.zeta(x, derivative=1)), 1e-8)
    rising = adsil.hessian(lambda x, m: special.poch(x, m))
    for x, m in ((-1e8 - 0.3, 2.0), (-300.3, 3.0), (-300.3, 1.6), (-2.5, -0.4)):
        with mpmath.workdps(50):
            wanted = mpmath.diff(lambda z, m=m: mpmath.rf(z, m), x, 2)
        assert_allclose(rising(x, m), float(wanted), 1e-7)
    assert_allclose([rising(-3.0, 3.0), rising(-1e20, 2.0)], [-12, 2])
    assert_allclose(rising(1e200, 0.5), -0.25e-300)
    curvature = adsil.hessian(lambda x: special.binom(x, 1.7))(1e160)
    assert_allclose(curvature, 1.7 * 0.7 * 1e160**-0.3 / math.gamma(2.7), 1e-5)


def test_entries_from_both_ends_of_the_range_are_not_scaled():
    def f(x):
        return stats.gmean(x) + np.linalg.cholesky(np.diag(x))[0, 0] * 1e150

    x = np.array([1e-300, 1e300])
    assert_allclose(adsil.jvp(f, (x,), (x,)), [2, 1.5])


def test_curvatures_where_one_entry_alone_is_extreme():
    def roots(x):
        entries = np.array([x, 1.0])
        return stats.gmean(entries) + np.linalg.cholesky(np.diag(entries))[0, 0]

    curvature = adsil.jit(forward(forward(roots)))
    for x in (1e-180, 1e180):
        assert_allclose(curvature(x), -0.5 * x**-1.5)


@pytest.mark.skipif(not EVERYTHING, reason="slow to compile")
def test_a_third_derivative_at_the_ends_of_the_range():
    third = adsil.jit(forward(forward(forward(lambda x, s: stats.gmean(np.array([x * s, s]))))))
    for size in (1e-300, 1e300):
        assert_allclose(third(1.0, size), 0.375 * size)


def test_the_rising_factorial_has_a_slope_at_its_roots():
    product = np.polynomial.Polynomial.fromroots([0, -1, -2, -3, -4])
    slope = adsil.grad(lambda z: special.poch(z, 5.0))
    assert slope(-3.0) == pytest.approx(product.deriv()(-3.0))
    assert adsil.grad(slope)(-3.0) == pytest.approx(product.deriv(2)(-3.0))
