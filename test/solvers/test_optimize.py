"""Roots and minima: SciPy's values, and the derivatives of closed forms."""

import math
import warnings

import numpy as np
import pytest
from scipy import optimize, special

import adsil
from adsil.api.extraction import extract


def cube_roots(a):
    def error(x, a):
        return x**3 - a

    return np.array(
        [
            optimize.brentq(error, 0, 5, args=a),
            optimize.newton(lambda x: error(x, a), 1.0, tol=1e-13),
            optimize.newton(error, 1, lambda x, a: 3 * x * x, (a,), fprime2=lambda x, a: 6 * x),
            optimize.fsolve(lambda v: [v[0] * v[1] - a, v[0] ** 2 - v[1]], [1, 1], xtol=1e-13)[0],
            optimize.minimize_scalar(lambda x: x**4 / 4 - a * x, bounds=(0, 5)).x,
        ]
    )


def test_second_derivatives_of_roots_in_each_lane():
    a = np.array([0.5, 8.0])
    found = adsil.vmap(adsil.jacfwd(adsil.jacrev(cube_roots)))(a)
    expected = -2 / 9 * a[:, None] ** (-5 / 3) * np.ones(5)
    assert found[:, :4] == pytest.approx(expected[:, :4], rel=1e-9)
    assert found[:, 4] == pytest.approx(expected[:, 4], rel=1e-4)


def test_scalar_roots_take_scipys_steps_and_never_call_python():
    def f(a, b):
        def error(x):
            return math.tanh(a * (x - b)) + 0.1 * x

        x, one = optimize.brentq(error, -9, 9, xtol=1e-4, full_output=True)
        y, two = optimize.newton(error, b, tol=1e-4, full_output=True, disp=False)
        return x, one.iterations, one.function_calls, y, two.iterations, two.function_calls

    compiled = adsil.jit(f)
    for a, b in np.random.default_rng(0).uniform(0.2, 3, (100, 2)):
        assert compiled(a, b) == pytest.approx(f(a, b), rel=1e-9)
    module = extract(lambda a: optimize.brentq(lambda x: x * x - a, 0, 9), [2.0]).module
    assert "callback" not in {
        i.op.name for f in module.functions.values() for i in f.instructions()
    }


def test_minima_at_bounds_and_on_constraints():
    def f(p):
        def distance(x):
            return np.sum((x - p[:2]) ** 2)

        boxed = optimize.minimize(distance, [0, 0], bounds=[(None, p[2]), (0, None)], tol=1e-14)
        line = {"type": "ineq", "fun": lambda x: p[2] - x[0] - x[1]}
        under = optimize.minimize(distance, [0, 0], constraints=line, tol=1e-14)
        fit = optimize.least_squares(lambda x: x[0] - p, [0.0])
        return np.array([*boxed.x, boxed.fun, under.x[0], fit.x[0], fit.cost])

    p = np.array([3.0, 1.0, 0.5])
    expected = [[0, 0, 1], [0, 1, 0], [5, 0, -5], [0.5, -0.5, 0.5], [1 / 3] * 3, p - p.mean()]
    assert adsil.jacfwd(f)(p) == pytest.approx(np.array(expected), abs=1e-6)


@pytest.mark.parametrize("transform", [adsil.grad, adsil.jacfwd])
def test_a_failed_or_singular_solution_has_no_derivative(transform):
    def f(a, case):
        if case == 0:
            return optimize.brentq(lambda x: x * x - a, 0, 9)
        if case == 1:
            return optimize.newton(lambda x: x * x - a, 1.0, disp=False)
        return optimize.brentq(lambda x: x + (1.0 if x > a else -1.0), -9, 9)

    slope, line = transform(f), f.__code__.co_firstlineno
    assert slope(4.0, 1) == pytest.approx(0.25)
    with pytest.raises(ValueError, match="must have different signs"):
        slope(-1.0, 0)
    for a, case, cause in [
        (0, 0, "singular"),
        (0, 1, "singular"),
        (-1, 1, "failed"),
        (0.5, 2, "jump"),
    ]:
        offset = (2, 4, 5)[case]
        with pytest.raises(adsil.DerivativeError, match=rf"(?s){cause}.*:{line + offset}:"):
            slope(float(a), case)


def test_a_failure_that_the_program_handles_is_no_error():
    def f(a):
        found = optimize.root(lambda x: x * x + a, 1.0)
        constant = optimize.brentq(lambda x: special.struve(0, x) - 0.3, 0, 1.5)
        return found.x[0] if found.success else constant * a

    with warnings.catch_warnings(action="error"):
        assert adsil.grad(f)(1.0) == pytest.approx(f(1.0))
    assert adsil.grad(f)(-4.0) == pytest.approx(-0.25)


def test_a_curve_of_minima_is_singular_and_a_result_can_be_returned():
    def f(p, weight):
        found = optimize.minimize(
            lambda x: (x[0] * x[1] - p) ** 2 + weight * (x[1] - 2) ** 2, [1, 2]
        )
        return found.x[0], found

    slope, found = adsil.grad(f, has_aux=True)(3.0, 1.0)
    assert (slope, *found.x) == pytest.approx((0.5, 1.5, 2.0), rel=1e-4) and found.nit > 0
    with pytest.raises(adsil.DerivativeError, match="singular"):
        adsil.grad(f, has_aux=True)(3.0, 0.0)


def test_an_error_in_the_residual_can_be_caught():
    def f(a):
        try:
            return optimize.brentq(lambda x: math.sqrt(x - a) - 1, 0, 9)
        except ValueError:
            pass
        try:
            return optimize.newton(lambda x: math.log(x) - a / 100, a)
        except ValueError:
            return 2 * a

    slopes = [adsil.grad(f)(a) for a in (-0.5, 1.0, 50.0)]
    assert slopes == pytest.approx([1.0, math.exp(0.01) / 100, 2.0])


def test_a_residual_with_no_derivative_is_refused_at_its_line():
    def error(x, a):
        return special.struve(0, x) - a

    with pytest.raises(adsil.CompileError, match="cannot differentiate") as raised:
        adsil.grad(lambda a: optimize.brentq(error, 0, 1.5, (a,)))(0.3)
    assert raised.value.diagnostics[0].line == error.__code__.co_firstlineno + 1


def test_explain_blames_a_line_of_the_residual():
    def error(x, a):
        gap = np.sqrt(a - 1.0)
        return x - 2.0 - gap

    fault = adsil.explain(lambda a: optimize.brentq(error, 0, 5, (a,)))(1.0)
    assert fault.line == error.__code__.co_firstlineno + 1


def test_a_function_that_draws_random_numbers_is_refused():
    generator = np.random.default_rng(0)

    def root(k):
        return optimize.fsolve(lambda y: k * y - generator.normal(), [1.0])[0]

    with pytest.raises(adsil.CompileError, match="may not answer alike twice"):
        adsil.grad(root)(0.5)
