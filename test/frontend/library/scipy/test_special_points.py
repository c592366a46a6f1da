"""Second derivatives at zeros, knots and the identity; objects from outside; and refusals."""

import math
import sys

import mpmath
import numpy as np
import pytest
from scipy import interpolate, linalg, sparse, special, stats
from scipy.sparse.linalg import spsolve
from scipy.spatial.transform import Rotation

import adsil

KNOTS = np.array([0.0, 1.0, 2.5, 3.0, 4.0])
MATRIX = sparse.csr_array(np.eye(2))


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setenv("ADSIL_OPT", "0")


def test_special_functions_at_zero_have_their_series():
    def f(x):
        bessel = special.j0(x), special.j1(x)
        return np.array(
            [*bessel, special.ellipk(x), special.lambertw(x).real, special.gammainc(2, x)]
        )

    slopes = [0, 1 / 2, math.pi / 8, 1, 0]
    curvatures = [-1 / 2, 0, 9 * math.pi / 64, -2, 1]
    assert adsil.jacrev(f)(0.0) == pytest.approx(slopes, abs=1e-14)
    assert adsil.hessian(f)(0.0) == pytest.approx(curvatures, abs=1e-10)


def test_slopes_by_an_order_or_a_shape_have_closed_forms_to_match():
    def f(order, x):
        return (
            special.jv(order, x),
            special.gammaincc(order + 1, x),
            special.betainc(order + 1, 1, 1 / x),
        )

    x = np.array([1.001, 2.0, 30.0, 200.0])
    found = adsil.jacfwd(f)(0.0, x)
    assert found[0] == pytest.approx(math.pi / 2 * special.y0(x), rel=1e-10)
    upper = special.exp1(x) + np.exp(-x) * (np.log(x) + np.euler_gamma)
    assert found[1] == pytest.approx(upper, rel=1e-10, abs=0)
    assert found[2] == pytest.approx(-np.log(x) / x, rel=1e-10)


def test_densities_have_slopes_at_the_end_of_their_support():
    def f(p):
        counts = stats.poisson.pmf(np.arange(3), p)
        return counts, stats.gamma.pdf(0.0, 2 + p, scale=1 + p), stats.chi2.pdf(p, 4)

    assert np.hstack(adsil.jacrev(f)(0.0)) == pytest.approx([-1, 1, 0, 0, 1 / 4])


def test_a_spline_through_a_cubic_is_exact_at_its_knots_and_ends():
    pieces = interpolate.CubicSpline(KNOTS, KNOTS**3, extrapolate=False)
    spline = interpolate.make_interp_spline(KNOTS, KNOTS**3)

    def f(x):
        return pieces(x) + spline(x)

    assert adsil.vmap(adsil.hessian(f))(KNOTS) == pytest.approx(12 * KNOTS, abs=1e-10)


def test_a_table_has_the_mean_slope_at_a_knot_and_the_inner_one_at_an_end():
    table = interpolate.interp1d(KNOTS, KNOTS**2)
    slope = adsil.grad(lambda x: table(x))
    assert [slope(0.0), slope(1.0), slope(4.0)] == pytest.approx([1.0, 2.25, 7.0])
    with pytest.raises(ValueError, match="interpolation range"):
        slope(4.5)


def test_a_spline_in_a_loop_calls_no_python_and_is_never_stale():
    spline = interpolate.CubicSpline(KNOTS, KNOTS**2)

    @adsil.grad
    def total(x, count):
        return sum(spline(x) + spline.derivative()(x) for _ in range(count))

    def python_calls(count):
        events = []
        sys.setprofile(lambda *event: events.append(event))
        total(1.5, count)
        sys.setprofile(None)
        return len(events)

    assert total(1.5, 100) == pytest.approx(500.0)
    total(1.5, 200)
    assert python_calls(300) == python_calls(3000)
    spline.c *= 2.0
    assert total(1.5, 100) == pytest.approx(1000.0)


def test_matrix_functions_at_the_identity():
    e = np.array([[1.0, 2.0], [-0.5, 0.3]])

    def f(t):
        return np.stack((linalg.sqrtm(np.eye(2) + t * e), linalg.logm(np.eye(2) + t * e)))

    assert adsil.hessian(f)(0.0) == pytest.approx(np.stack((-e @ e / 4, -e @ e)))


def test_a_small_rotation_is_the_exponential_of_its_generator():
    v = np.array([0.3, -1.0, 0.6])
    generator = np.cross(np.eye(3), v)
    curvature = adsil.hessian(lambda t: Rotation.from_rotvec(t * v).as_matrix())(0.0)
    assert curvature == pytest.approx(generator @ generator)


def test_a_sparse_entry_of_zero_has_its_derivative():
    def f(a):
        return spsolve(sparse.csr_matrix(a), np.ones(2))[0]

    assert adsil.grad(f)(np.eye(2)) == pytest.approx(np.array([[-1.0, -1.0], [0.0, 0.0]]))


def test_objects_reach_python_as_scipy_s_own():
    @adsil.jit
    def build(y):
        return interpolate.CubicSpline(KNOTS, y), sparse.diags(y), stats.norm(y[1], 2.0)

    spline, matrix, normal = build(KNOTS - 2.0)
    assert spline.roots()[0] == pytest.approx(2.0)
    assert sparse.issparse(matrix) and matrix.diagonal() == pytest.approx(KNOTS - 2.0)
    assert normal.stats() == (-1.0, 4.0)


class Declining:
    def __add__(self, other):
        return NotImplemented


class Accepting:
    def __radd__(self, other):
        return 3.0


def test_an_operator_that_declines_leaves_it_to_the_other_operand():
    assert adsil.grad(lambda x: x * (Declining() + Accepting()))(1.0) == 3.0


def smoothed(x):
    return interpolate.UnivariateSpline(KNOTS, x * KNOTS, s=1.0)(2.0)


def crossing(x):
    return interpolate.CubicSpline(KNOTS, KNOTS - x).roots()[0]


def imaginary_root(x):
    return np.sum(np.abs(linalg.sqrtm(-x * np.eye(2))))


def changed_in_python(x):
    return MATRIX.setdiag(3.0) or (MATRIX @ np.full(2, x))[0]


@pytest.mark.parametrize("f", [smoothed, crossing, imaginary_root, changed_in_python])
def test_the_rest_is_refused_at_its_line(f):
    line = f.__code__.co_firstlineno + 1
    with pytest.raises(adsil.CompileError, match=rf"test_special_points.py:{line}:\d+: error"):
        adsil.grad(f)(2.0)


def test_a_sparse_matrix_shares_its_values_where_scipy_does():
    def f(x):
        data = x * np.array([1.0, 2.0, 3.0])
        a = sparse.csr_array((data, np.array([0, 1, 1]), np.array([0, 2, 3])))
        turned, apart = a.T, a.copy()
        data[0] = 5.0 * x
        a *= x
        a[1, 1] = 7.0 * x
        return data, turned.toarray(), apart.toarray()

    values, slopes = adsil.jvp(f, (2.0,), (1.0,))
    for value, slope, at, below, above in zip(values, slopes, f(2.0), f(1.0), f(3.0), strict=True):
        assert value == pytest.approx(at)
        assert slope == pytest.approx((above - below) / 2)  # exact, for a quadratic


@pytest.mark.parametrize("x", [150.0, 400.0, 1e8])
def test_scaled_bessel_functions_keep_their_digits_far_out(x):
    def f(x):
        return np.array([special.i0e(x), special.k1e(x), special.ive(1.5, x)])

    exact = (
        lambda t: mpmath.besseli(0, t) * mpmath.exp(-t),
        lambda t: mpmath.besselk(1, t) * mpmath.exp(t),
        lambda t: mpmath.besseli(1.5, t) * mpmath.exp(-t),
    )
    with mpmath.workdps(40):
        wanted = [float(mpmath.diff(one, x, 2)) for one in exact]
    assert adsil.jacfwd(adsil.jacfwd(f))(x) == pytest.approx(wanted, rel=1e-8, abs=0)
