"""Tolerances in disguise, fine staircases, and iterations that only seem to have converged."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import disguises

import adsil
from adsil.api.slopes.host import Remedy


@pytest.fixture
def no_remedy(monkeypatch):
    monkeypatch.setattr(Remedy, "__call__", lambda *_: pytest.fail("the remedy ran"))


def test_a_tolerance_on_a_monotone_function():
    def f(x, digits, tolerance):
        is_zero = [
            np.log10(abs(x[0])) < -12,
            -np.log10(abs(x[1])) > digits,
            np.floor(10 * np.log10(x[2] * x[2])) < -200,
            1 / np.abs(x[3]) > 1e12,
            abs(x[4]) ** 0.25 < 1e-2,
            abs(x[5]) / tolerance < 1,
            int(x[6] * 1e9) == 0,
            1.0 + x[7] * x[7] == 1.0,
            (-math.log10(abs(x[8])) if x[8] else 16.0) > 12,
            abs(x[9]) - tolerance < 0,
            2 + x[10] > 1e12 * abs(x[10]),
        ]
        return sum([0.0 if is_zero[n] else math.sin(x[n]) for n in range(11)])

    gradient = adsil.grad(f)
    for point in (0.0, 1e-14, 0.5):
        assert_allclose(gradient(np.full(11, point), 12, 1e-9), math.cos(point), rtol=1e-6)


def test_a_tolerance_that_is_an_input_or_is_computed():
    def f(x, limits, a, b):
        is_zero = [
            abs(x[0]) < limits[0],
            -limits[0] < x[1] < limits[0],
            x[2] ** 2 < limits[0] ** 2,
            abs(x[3]) < limits[1] - limits[2],
            abs(x[4]) < a - b,
            abs(x[5]) < abs(limits[1]) / 1e9,
            np.isclose(x[6] + 2, 2.0, rtol=limits[0], atol=limits[0]),
        ]
        return sum([0.0 if is_zero[n] else math.sin(x[n]) for n in range(7)])

    limits = np.array([1e-9, 1.0, 1 - 1e-9])
    by_x, by_limits = adsil.grad(f, (0, 1))(np.zeros(7), limits, 1.0, 1 - 1e-9)
    assert_allclose(by_x, 1, rtol=1e-6)
    assert_allclose(by_limits, 0, atol=1e-6)


def test_any_formula_of_a_size_and_a_tolerance_that_only_a_run_knows():
    def f(x, limit):
        is_zero = [
            np.abs(x[0] / limit) <= 1,
            int(x[1] / limit) == 0,
            np.maximum(abs(x[2]), limit) == limit,
            limit * len(x) * (1 + abs(x[0])) - abs(x[3]) > 0,
            np.linalg.norm(x[4:6]) / limit < 10,
        ]
        above = x[6] * np.logical_not(np.signbit(x[6]))
        return sum([0.0 if is_zero[n] else math.sin(x[n]) for n in range(5)]) + above

    gradient = adsil.grad(f)
    assert_allclose(gradient(np.zeros(7), 1e-9), [1, 1, 1, 1, 1, 0, 0.5], atol=1e-6)
    assert_allclose(gradient(np.zeros(7), 0.1), [0, 0, 0, 0, 0, 0, 0.5], atol=1e-6)


def test_a_tie_beside_a_tiny_length():
    def f(x):
        return 0.0 if x[0] == 0 else x[0] * (1 + math.tanh(x[0] / x[1]) ** 2)

    assert_allclose(adsil.grad(f)(np.array([0, 1e-10])), [1, 0], atol=1e-9)


def test_a_flat_shortcut_whose_threshold_only_a_run_knows():
    def f(x, limit):
        given = disguises.growth_rate(x[0], limit) + disguises.growth_rate(x[1], disguises.LIMIT)
        return given + disguises.along_an_axis(x[2], disguises.SETTINGS.limit)

    for limit in (1e-12, 1e-3):
        assert_allclose(adsil.grad(f)(np.zeros(3), limit), [0.5, 0.5, 1], rtol=1e-6)


def test_fine_quantisation_is_no_staircase(no_remedy):
    def f(x, step):
        fine = [
            int(x[0] * 2**40) / 2**40,
            math.floor(x[1] * 1e12 + 0.5) * 1e-12,
            x[2] // 1e-12 * 1e-12,
            x[3] - x[3] % 1e-12,
            np.round(x[4] / step) * step,
        ]
        box = 3e-9  # in metres
        others = [math.floor(x[5] * 100) / 100, x[6] - box * np.round(x[6] / box)]
        return np.array(fine + others)

    x = np.array([0.3, -1.7, 0.3, -1.7, 0.3, 0.314, 4e-9])
    for step, slope in ((1e-11, 1), (0.07, 0)):
        values, slopes = adsil.jvp(lambda x, step=step: f(x, step), (x,), (np.ones(7),))
        np.testing.assert_array_equal(values, f(x, step))
        assert_allclose(slopes, [1, 1, 1, 1, slope, 0, 1])


def test_fixed_point_arithmetic():
    def f(x):
        return (int(x * 2**40) + int(x * x * 2**40)) / 2**40

    assert adsil.grad(f)(0.3) == pytest.approx(1.6, rel=1e-6)


def fall(height, dt):
    t, speed, before = 0.0, 0.0, height
    while height > 0:
        before, speed = height, speed - 10 * dt
        height, t = height + speed * dt, t + dt
    return t, height / (height - before)


def scanned(x, kind):
    grid, speed, height, noted = np.linspace(0, 3, 30_001), 0.0, x, 0.0
    if kind == 0:
        return fall(x, 1e-4)[0]
    if kind == 1:
        return grid[np.argmin(np.abs(grid**3 - x))]
    if kind == 2:
        return grid[grid**3 > x][0]
    for i in range(20_000):
        speed -= 1e-3
        height += speed * 1e-4
        if kind == 3 and height > 1:
            noted = i * 1e-4
        if kind == 4 and height < 0 and speed < 0:
            speed *= -0.8
    return noted if kind == 3 else height


def test_a_fine_scan_is_refused_at_its_line():
    gradient = adsil.grad(scanned)
    for kind, line in enumerate(
        ["while height > 0", "argmin", r"> x\]", "height > 1", "height < 0"]
    ):
        with pytest.raises(adsil.DerivativeError, match=line):
            gradient(7.0, kind)
    assert gradient(7.0, 5) == 1.0
    assert adsil.grad(lambda height: fall(height, 0.01)[0])(7.0) == 0.0


def test_an_interpolated_event_needs_no_remedy(no_remedy):
    def landing(height):
        t, excess = fall(height, 1e-4)
        return t - 1e-4 * excess

    assert adsil.grad(landing)(7.0) == pytest.approx(1 / math.sqrt(140), rel=1e-3)


def test_a_narrow_dead_zone_is_no_shortcut():
    def f(x, width):
        zones = [
            0.0 if abs(x[0]) < 1e-5 else x[0] - math.copysign(1e-5, x[0]),
            x[1] - width if x[1] > width else x[1] + width if x[1] < -width else 0.0,
            np.where(abs(x[2]) > width, np.sign(x[2]) * (abs(x[2]) - width), 0.0),
            x[3] - np.clip(x[3], -1e-5, 1e-5),
        ]
        return sum(zones)

    gradient = adsil.grad(f)
    for point, slope in ((0.0, 0), (5e-6, 0), (2e-5, 1)):
        assert_allclose(gradient(np.full(4, point), 1e-5), slope)


def test_a_nonlinear_function_of_a_mean_slope():
    def squared_slope(kink):
        return adsil.grad(lambda x: adsil.grad(lambda y: kink(x * x, y))(0.0) ** 2)

    assert squared_slope(lambda a, y: a * max(y, 0.0))(3.0) == 27.0
    assert squared_slope(lambda a, y: a * y if y > 0 else 0.0)(3.0) == pytest.approx(27.0)


def test_a_series_whose_slower_part_is_zero():
    def f(x):
        total, k, fast, slow = 0.0, 0, 1.0, x[0]
        while abs(fast + slow) > 1e-14:
            k += 1
            total, fast, slow = total + (fast + slow) / k, fast * 0.1, slow * 0.9
        return total

    def by_powers(x):
        total = 0.0
        for k in range(1, 1000):
            term = 0.3**k / k + x[0] * 0.8**k
            total += term
            if abs(term) < 1e-14:
                break
        return total

    assert_allclose(adsil.grad(f)(np.zeros(1)), math.log(10) / 0.9, rtol=1e-6)
    assert_allclose(adsil.grad(by_powers)(np.zeros(1)), 4, rtol=1e-6)


def test_beside_the_centre_of_a_wide_shortcut():
    def f(x, width):
        small = 0.0 if -1e-3 < x[0] < 1e-3 else math.sin(x[0])
        return small + (1.0 if abs(x[1]) < width else math.expm1(x[1]) / x[1])

    def zoned(x):
        return (0.0 if abs(x[0]) < 1e-3 else 1 / x[0]) + (0.0 if abs(x[1]) < 1e-3 else x[1])

    wanted = [math.cos(9e-4), 1 / 2 + 5e-3 / 3 + 5e-3**2 / 8]
    assert_allclose(adsil.grad(f)(np.array([-9e-4, 5e-3]), 1e-2), wanted, rtol=1e-6)
    assert_allclose(adsil.grad(zoned)(np.full(2, 5e-4)), 0)


def relaxed(load):
    u = [0.0] * (len(load) + 2)
    while True:
        worst = 0.0
        for i in range(len(load)):
            new = (load[i] + u[i] + u[i + 2]) / 2
            worst, u[i + 1] = max(worst, abs(new - u[i + 1])), new
        if worst < 1e-12:
            return u[2]


def balanced(costs):
    plan = np.exp(-costs)
    while np.max(np.abs(plan.sum(axis=1) - 1)) > 1e-12:
        plan = plan / plan.sum(axis=1, keepdims=True)
        plan = plan / plan.sum(axis=0, keepdims=True)
    return np.sum(plan * costs)


def test_iterations_on_a_list_or_from_a_start_need_no_remedy(no_remedy):
    for transform in (adsil.grad, adsil.jacfwd):
        assert_allclose(transform(relaxed)(np.arange(1.0, 4.0)), [0.5, 1, 0.5], rtol=1e-9)
    costs, way = np.array([[1, 2, 0.3], [0.2, 1, 0.7], [0.5, 0.1, 0.9]]), np.eye(3) * 1e-4
    wanted = (balanced(costs + way) - balanced(costs - way)) / 2e-4
    assert np.trace(adsil.grad(balanced)(costs)) == pytest.approx(wanted, rel=1e-6)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-3)])
def test_a_coarse_iteration_that_ends_at_once(dtype, tolerance):
    def f(costs):
        kernel, u, v = np.exp(-costs), np.ones_like(costs[0]), np.ones_like(costs[0])
        while np.abs(u * (kernel @ v) - 0.5).sum() > tolerance:
            u = 0.5 / (kernel @ v)
            v = 0.5 / (kernel.T @ u)
        return u[0] * kernel[0, 1] * v[1]

    wanted = np.array([[1, -1], [-1, 1]]) * math.e / (1 + math.e) ** 2 / 4
    for transform in (adsil.grad, adsil.jacfwd):
        assert_allclose(transform(f)(1 - np.eye(2, dtype=dtype)), wanted, rtol=1e-3)


def test_other_iterations_that_need_no_remedy(no_remedy):
    def f(x):
        u = np.zeros(len(x) + 2)
        for _ in range(10_000):  # whose largest errors are tied
            new = u.copy()
            new[1:-1] = 0.5 * (u[2:] + u[:-2] + x)
            if np.abs(new - u).max() < 1e-12:
                break
            u = new
        total, k = 0.0, 1
        while abs(term := (x[0] / 4) ** k / k) > 1e-15:
            total, k = total + term, k + 1
        return new[1] + total

    assert_allclose(adsil.grad(f)(np.ones(4)), [0.8 + 1 / 3, 0.6, 0.4, 0.2], rtol=1e-9)


def test_an_array_that_is_scaled_once_is_no_search(no_remedy):
    def f(x):
        y = 2 * x
        y[y < 0] = 0.0
        y[y > 1] *= 0.5
        return y.sum()

    x = np.linspace(-1, 4, 13)
    assert_allclose(adsil.grad(f)(x), 2 * (x > 0) - (x > 0.5))


def test_a_slow_mode_that_the_start_leaves_out():
    def decayed(start):
        state = start.copy()
        while np.max(np.abs(state)) > 1e-13:
            state = state * np.linspace(0.001, 0.8, len(state))
        return state.sum() + start[0]

    assert_allclose(adsil.grad(decayed)(np.array([1.0, 0.0])), [1, 0], atol=1e-6)


def test_searches_that_compute_their_trial_twice(monkeypatch):
    def by_digits(x):
        root, step = 0.0, 1.0
        for _ in range(14):
            while (root + step) ** 2 <= x:
                root += step
            step /= 10
        return root

    monkeypatch.setenv("ADSIL_OPT", "g")  # where the trial is not also the new root
    assert adsil.grad(by_digits)(2.0) == pytest.approx(2**-1.5, rel=1e-6)
    by_halves = adsil.grad(lambda x: disguises.bisection_by_steps(x))
    assert by_halves(0.0) == pytest.approx(1, rel=1e-6)


def test_ties_for_second_place_or_at_infinity_need_no_remedy(no_remedy):
    def warped(x, border):
        costs = np.full((len(x) + 1, 3), border)
        costs[0, 0] = 0.0
        for i in range(len(x)):
            for j in range(2):
                best = min(costs[i, j + 1], costs[i + 1, j], costs[i, j])
                costs[i + 1, j + 1] = (x[i] - j) ** 2 + best
        return costs[-1, -1]

    for border in (1e9, math.inf):
        assert_allclose(adsil.grad(warped)(np.array([0.1, 0.3, 0.8]), border), [0.2, 0.6, -0.4])


def test_what_rounding_leaves_of_a_zero_gets_the_limit_of_its_guarded_quotient():
    def exprel(u):
        tested = 1.0 if u[0] == 0 else math.expm1(u[0]) / u[0]
        safe = np.where(u == 0, 1.0, u)
        masked = np.where(u == 0, 1.0, np.expm1(safe) / safe)
        mended = np.expm1(u) / u
        mended[np.isnan(mended)] = 1.0
        return tested + masked[1] + mended[2]

    for residue in 0.1 + 0.2 - 0.3, -1e-14, 3e-13:
        for transform in (adsil.grad, adsil.jacfwd):
            assert_allclose(transform(exprel)(np.full(3, residue)), 0.5, rtol=1e-6)

    def bernoulli(u, zero):
        return 1.0 if u == zero else u / math.expm1(u)

    assert adsil.grad(bernoulli)(1e-17, 0.0) == pytest.approx(-0.5, rel=1e-6)

    def screened(r):  # a model whose own scale is that small
        return 1e12 if r == 0 else -math.expm1(-r / 1e-12) / r

    assert adsil.grad(screened)(1e-12) == pytest.approx(1e24 * (2 / math.e - 1), rel=1e-6)


def test_fine_rounding_that_reaches_the_result_only_through_a_search():
    slope = adsil.grad(lambda x: disguises.bisection(x + disguises.quantised(x)))(0.5)
    assert slope == pytest.approx(2 / math.sqrt(2), rel=1e-6)  # of asinh(2 x)


def test_a_disguised_tolerance_on_the_result_of_a_search():
    slope = adsil.grad(lambda x: disguises.newton_to_some_digits(disguises.bisection(x)))(0.0)
    assert slope == pytest.approx(1, rel=1e-6)


def test_a_hessian_whose_axes_lie_on_a_shortcut():
    def rest(x):
        u = x[0] * x[1]
        return 0.0 if u == 0 else np.expm1(u) / u - 1

    assert_allclose(adsil.hessian(rest)(np.zeros(2)), [[0, 0.5], [0.5, 0]], atol=1e-8)


def test_a_hessian_through_a_loop_that_a_product_of_nudges_would_not_prolong():
    found = adsil.hessian(lambda x: disguises.slow_mode(x[0] * x[1]))(np.zeros(2))
    assert_allclose(found, [[0, 1], [1, 0]], atol=1e-6)


def test_a_limit_is_not_taken_from_a_plateau_far_away():
    def f(x):
        return disguises.two_sided_tanh(x[0]) + disguises.slow_mode(x[1] - x[0])

    assert_allclose(adsil.grad(f)(np.zeros(2)), [0, 1], atol=1e-6)


def test_a_second_derivative_hears_of_an_alarm_that_always_rings():
    def f(x):
        return (int(x[0] * x[1] * 2**50) + int(x[1] * 2**50)) / 2**50

    with pytest.raises(adsil.DerivativeError):
        adsil.hessian(f)(np.array([0.5, 1.0]))


def test_the_finest_quantisation_is_no_period():
    found = adsil.hessian(lambda x: disguises.quantised(x[0] * x[1]) - x[1])(np.array([0.5, 1.0]))
    assert_allclose(found, [[0, 1], [1, 0]], atol=1e-9)


def test_a_small_hidden_slope_is_not_lost_to_a_step_that_stays_in_its_band():
    def f(x):
        rate = disguises.along_an_axis(x[1] - 0.5) * disguises.slow_mode(0.5 * x[0])
        return disguises.growth_rate(rate) - x[1]

    assert_allclose(adsil.grad(f)(np.array([-0.3, 0.5])), [0, -1.075], atol=1e-6)


@pytest.mark.parametrize("transform", [adsil.grad, adsil.jacfwd])
def test_a_limit_of_zero_overrules_the_path(transform):
    assert abs(transform(lambda x: x - disguises.slow_mode_in_a_list(x))(0.0)) < 1e-9


def test_a_remedy_never_parts_arguments_that_are_written_and_shared():
    def f(a, c):
        a[1] = 3 * a[0]
        return 0.0 if c[1] == 0 else math.sin(c[1])

    shared = np.array([0.5, 0.0])
    assert_allclose(adsil.grad(f)(shared, shared), [3 * math.cos(1.5), 0])
    shared[0] = 0.0
    assert_allclose(adsil.grad(f)(shared, shared), [3, 0])
