"""Iterative linear solvers and `leastsq`: SciPy's values, and the derivatives of closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, sparse
from scipy.sparse import linalg

import adsil

LOAD = np.array([1.0, -2.0, 0.5, 3.0])
BANDS = sparse.diags([-1.0, 2.0, -0.5], [-1, 0, 1], shape=(4, 4)).tocsr()


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setenv("ADSIL_OPT", "0")


def test_a_solution_has_the_derivatives_of_the_exact_one():
    def first(shift):
        return linalg.gmres(BANDS + shift * sparse.eye(4), LOAD, rtol=1e-12)[0][0]

    inverse = np.linalg.inv(BANDS.toarray() + 0.5 * np.eye(4))
    assert_allclose(adsil.hessian(first)(0.5), 2 * (inverse @ inverse @ inverse @ LOAD)[0], 1e-9)


def test_a_start_that_is_already_right_hides_no_slope_and_a_failure_has_none():
    def first(b, start, steps):
        return linalg.cg(BANDS + BANDS.T, b, start, maxiter=steps)[0][0]

    inverse, gradient = np.linalg.inv((BANDS + BANDS.T).toarray()), adsil.grad(first)
    assert_allclose(gradient(LOAD, inverse @ LOAD, 9), inverse[0], 1e-10)
    with pytest.raises(adsil.DerivativeError, match="solver failed"):
        gradient(LOAD, np.ones(4), 1)


def test_leastsq():
    def slope(y):
        return optimize.leastsq(lambda p, y: p[0] * LOAD - y, [1.0], y)[0][0]

    assert_allclose(adsil.grad(slope)(np.ones(4)), LOAD / (LOAD @ LOAD), 1e-9)


def test_solve_bvp_is_refused_by_name():
    def middle(rate):
        mesh, guess = np.linspace(0, 1, 5), np.ones((1, 5))
        return integrate.solve_bvp(lambda t, y: rate * y, lambda a, b: a - 1, mesh, guess).y[0, 2]

    with pytest.raises(adsil.CompileError, match="boundary-value problems"):
        adsil.grad(middle)(1.0)
