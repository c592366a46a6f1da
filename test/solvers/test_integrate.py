"""ODEs and integrals: SciPy's values, and the derivatives of closed forms."""

import math

import numpy as np
import pytest
from scipy.integrate import odeint, quad, solve_ivp

import adsil

TIGHT = {"rtol": 1e-10, "atol": 1e-12}


@pytest.mark.parametrize("method", ["RK45", "DOP853", "BDF"])
def test_the_values_are_scipys_even_at_loose_tolerances(method):
    def f(k, end):
        def low(t, y):
            return y[0] + 0.5

        low.terminal, low.direction = 2, -1
        events = [low, lambda t, y: y[1]]
        run = solve_ivp(
            lambda t, y: [y[1], -k * np.sin(y[0])], (0, end), [1, 0], method, None, True, events
        )
        counts = [run.status, run.nfev, len(run.message)]
        return [
            run.t,
            run.y,
            *run.t_events,
            run.y_events[0].ravel(),
            run.sol(np.array([0.01, 0.1]) * end),
            counts,
        ]

    compiled = adsil.jit(f)
    for args in [(2.0, 30.0), (0.5, 3.0), (1.0, -4.0)]:
        for ours, theirs in zip(compiled(*args), f(*args), strict=True):
            assert ours == pytest.approx(theirs, rel=1e-8, abs=1e-9)


@pytest.mark.parametrize(
    ("transform", "method"), [(adsil.jacrev, "RK45"), (adsil.jacfwd, "odeint")]
)
def test_derivatives_at_an_equilibrium_follow_the_tolerance(transform, method):
    times = np.array([0.0, 1.0, 4.0])

    def f(p, k):
        def rate(t, y):
            return -k * (y - 1) + p[1] * np.sin(9 * t)

        if method == "odeint":
            return odeint(rate, p[0], times, tfirst=True, **TIGHT)[:, 0]
        return solve_ivp(rate, (0, 4), p[:1], t_eval=times, **TIGHT).y[0]

    for k in (2.0, 1e6 if method == "odeint" else 50.0):
        decay = np.exp(-k * times)
        forced = (k * np.sin(9 * times) - 9 * np.cos(9 * times) + 9 * decay) / (k * k + 81)
        found = transform(f)(np.array([1.0, 0.0]), k)
        assert found == pytest.approx(np.column_stack([decay, forced]), abs=1e-9)


def test_second_derivatives_of_an_event_after_a_switch_in_each_lane():
    def emptied(t, y):
        return y[0] - 0.1

    emptied.terminal, emptied.direction = True, -1

    def f(p):
        def rate(t, y):
            return (1.0 if t < p[0] else 0.0) - p[1] * y

        return solve_ivp(rate, (0, 50), [0.0], events=emptied, **TIGHT).t[-1]

    def exact(p):
        return p[0] + np.log((1 - np.exp(-p[0] * p[1])) / (0.1 * p[1])) / p[1]

    points, steps = np.array([[1.3, 0.4], [2.0, 1.5]]), 1e-4 * np.eye(2)
    for p, found in zip(points, adsil.vmap(adsil.hessian(f))(points), strict=True):
        slopes = [
            [(exact(p + a + b * 1e-9j) - exact(p - a + b * 1e-9j)).imag for a in steps]
            for b in steps
        ]
        assert found == pytest.approx(np.array(slopes) / 2e-17, rel=1e-6)


def test_a_failed_or_sliding_solution_has_no_derivative():
    def f(growth, friction):
        def rate(t, y):
            return growth * y * y - friction * np.sign(y)

        run = solve_ivp(rate, (0, 1), [0.5], atol=1e-4)
        return run.y[0, -1] if growth < 50 else run.status * growth

    slope = adsil.grad(f, (0, 1))
    assert slope(1.0, 0.0)[0] == pytest.approx(1.0, rel=1e-2)
    assert slope(60.0, 0.0) == (-1.0, 0.0)
    with pytest.raises(adsil.DerivativeError, match="the solver failed"):
        slope(4.0, 0.0)
    with pytest.raises(adsil.DerivativeError, match=r"jump|cannot be found"):
        slope(0.0, 1.0)


def test_second_derivatives_of_integrals():
    def integrand(x, a, case):
        if case == 0:
            return max(x - a, 0.0) * math.exp(-x)  # a kink that moves
        if case == 1:
            return 1 / math.sqrt(a**3 - x)  # a singular end that moves
        if case == 2:
            return (a - 0.7) ** 2 * math.cos(40 * x)  # nothing, to first order
        return x if x < a * a else 0.0  # a jump that moves

    def f(a, case):
        top = np.inf if case == 0 else a**3 if case == 1 else 1.0
        return quad(integrand, 0, top, (a, case), epsabs=1e-10, epsrel=1e-10, limit=200)[0]

    a, curvature = 0.7, adsil.hessian(f)
    expected = [math.exp(-a), 1.5 / math.sqrt(a), math.sin(40) / 20, 6 * a * a]
    assert [curvature(a, case) for case in range(4)] == pytest.approx(expected, rel=1e-6)


def test_a_repeated_switch_may_fall_on_an_output_time():
    def f(stop):
        return odeint(lambda y, t: (t % 3 < stop) - y, 0.0, np.arange(6.0), **TIGHT)[-1, 0]

    for stop in (1.3, 1.0):
        assert adsil.grad(f)(stop) == pytest.approx(math.exp(stop - 5) + math.exp(stop - 2), 1e-8)
