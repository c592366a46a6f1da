"""The factorisations: to second order, on both sides of the size at which LAPACK takes over."""

import itertools

import numpy as np
import pytest
from support.library_cases import MODULES, slope
from support.sources import define

import adsil
from adsil.frontend.library.linalg import lapack

pytestmark = pytest.mark.usefixtures("quick_compiles")

# Each gives an array, from a square matrix `a` with a dominant diagonal.
EXPRESSIONS = (
    "np.linalg.solve(a, a.T[:, :2] ** 2)",
    "np.array([np.linalg.det(a / 2), np.linalg.slogdet(a).logabsdet])",
    "np.linalg.cholesky(a)",
    "scipy.linalg.solve_triangular(a, a.T)",
    "np.linalg.eigvalsh(a) + np.linalg.eigh(a).eigenvectors ** 2",
    "np.linalg.svd(a[:, 1:], full_matrices=False).U ** 2 * np.linalg.svdvals(a[1:])",
    "np.linalg.qr(a[:, 1:]).Q + np.linalg.qr(a).R[:, 1:]",
    "np.linalg.lstsq(a[:, 1:], a[0] ** 2)[0]",
)


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_first_and_second_derivatives(expression):
    f = define(f"def f(a):\n    return np.sum(np.sin({expression} + 0.3))\n", MODULES)["f"]
    gradient = adsil.grad(f)

    def along(a, direction):
        value, slopes = adsil.value_and_grad(f)(a)
        return np.sum(slopes * direction), (value, slopes)

    reverse_twice = adsil.value_and_grad(along, has_aux=True)
    for n in (3, 30):
        rng = np.random.default_rng(n)
        a = np.diag(np.linspace(1, 3, n)) + rng.uniform(-0.5, 0.5, (n, n)) / n
        p, q = rng.normal(size=(2, n, n)) / n
        first = slope(lambda h, a=a, p=p: f(a + h * p), 1e-4)
        second = slope(lambda h, a=a, p=p, q=q: slope(lambda k: f(a + h * p + k * q), 1e-3), 1e-3)
        (found, (value, _)), curvature = reverse_twice(a, p)
        assert value == pytest.approx(f(a), rel=1e-11)
        assert found == pytest.approx(first, rel=1e-7)
        assert np.sum(curvature * q) == pytest.approx(second, rel=1e-4, abs=1e-6)
        np.testing.assert_allclose(adsil.jvp(gradient, (a,), (p,))[1], curvature, 1e-8, 1e-10)


def test_determinant_of_a_singular_matrix_has_its_cofactors_as_gradient():
    found = adsil.grad(lambda a: np.linalg.det(a))(np.array([[1.0, 2.0], [3.0, 6.0]]))
    np.testing.assert_allclose(found, [[6.0, -3.0], [-2.0, 1.0]])


def test_repeated_eigenvalues_spoil_only_their_own_vectors():
    def f(a, column):
        values, vectors = np.linalg.eigh(a)
        return np.sum(values**2) + vectors[0, column] * vectors[2, column]

    a, gradient = np.diag([1.0, 1.0, 3.0]), adsil.grad(f)
    np.testing.assert_allclose(gradient(a, 2), [[2, 0, 0], [0, 2, 0], [0.5, 0, 6]], atol=1e-14)
    assert np.isnan(gradient(a, 0)).any()


def test_a_factor_of_several_blocks():
    def f(a, weights):
        return np.sum(weights * np.linalg.cholesky(a))

    a, weights, direction = np.random.default_rng(0).normal(size=(3, 110, 110))
    a, h = a @ a.T + 30 * np.eye(110), 1e-5
    wanted = (f(a + h * direction, weights) - f(a - h * direction, weights)) / (2 * h)
    assert np.sum(adsil.grad(f)(a, weights) * direction) == pytest.approx(wanted, rel=1e-6)


@pytest.mark.parametrize("has_blas", [True, False])
def test_triangles_in_every_layout(has_blas, monkeypatch):
    if not has_blas:
        monkeypatch.setattr(lapack, "_dtrsm", lambda: None)
    numbers = np.random.default_rng(0).normal(size=(7, 10))
    lower, b = np.tril(numbers[:, :7]) + 3 * np.eye(7), numbers[:, 7:]
    layouts = (np.array, np.asfortranarray, lambda m: m[::-1, ::-1].copy()[::-1, ::-1])
    for first, second, count in itertools.product(layouts, layouts, (1, 3)):
        (x,) = lapack.substitute(first(lower), second(b[:, :count]))
        np.testing.assert_allclose(lower @ x, b[:, :count])


def test_the_user_can_catch_a_failed_factorisation():
    def f(a):
        try:
            return np.linalg.cholesky(a)[0, 0]
        except np.linalg.LinAlgError:
            return -3.0 * a[0, 0]

    gradient = adsil.grad(f)
    assert [gradient(np.array([[x]])).item() for x in (4.0, -4.0)] == [0.25, -3.0]


def test_a_result_that_is_masked_off_passes_nothing_back():
    def f(stack):
        values = np.linalg.solve(np.sqrt(stack), np.ones(2))[:, 0] + np.linalg.det(stack)
        return np.sum(np.where(np.arange(3) == 0, values, 0.0))

    stack = np.array([[[4.0, 1.0], [1.0, 4.0]], [[np.nan, 1.0], [1.0, 4.0]], np.eye(2)])
    found = adsil.grad(f)(stack)
    np.testing.assert_allclose(found[0], [[4 - 1 / 18, -1 - 1 / 9], [-1 + 1 / 18, 4 + 1 / 36]])
    np.testing.assert_array_equal(found[1:], 0.0)


def test_a_pullback_has_a_slope_in_a_cotangent_that_is_zero():
    def f(cotangent, a):
        _, pullback = adsil.vjp(lambda b: np.linalg.solve(a, b), np.ones(2))
        return pullback(cotangent)[0][0]

    np.testing.assert_allclose(adsil.grad(f)(np.zeros(2), np.diag([2.0, 4.0])), [0.5, 0.0])


def test_hessian_of_a_log_determinant_over_a_batch():
    def f(a):
        return np.linalg.slogdet(a).logabsdet

    stack = np.array([[[2.0, 1.0], [0.5, 3.0]], [[1.0, 4.0], [2.0, 1.0]]])
    inverses = np.linalg.inv(stack)
    wanted = -np.einsum("bjk,bli->bijkl", inverses, inverses)
    np.testing.assert_allclose(adsil.vmap(adsil.hessian(f))(stack), wanted)


def test_a_tangent_has_a_slope_in_a_direction_that_is_zero():
    def f(direction, a):
        return adsil.jvp(lambda b: np.linalg.solve(a, b), (np.ones(2),), (direction,))[1][0]

    np.testing.assert_allclose(adsil.grad(f)(np.zeros(2), np.diag([2.0, 4.0])), [0.5, 0.0])
