"""Smooth functions whose path has another slope, and kinks and jumps that must stay quiet."""

import math
import runpy

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import disguises, random_slopes

import adsil
from adsil.api.slopes.host import Remedy


@pytest.mark.parametrize("f", disguises.SMOOTH, ids=lambda f: f.__name__)
def test_a_disguise_keeps_the_slope(f):
    gradient = adsil.grad(f)
    for point in (0.0, 1.0, -0.3):
        wanted = complex(disguises.SMOOTH[f](point + 1e-30j)).imag * 1e30
        assert gradient(point) == pytest.approx(wanted, rel=1e-6, abs=1e-9)


@pytest.mark.parametrize(("seed", "mode"), list(enumerate(random_slopes.MODES)))
def test_random_disguises(seed, mode, tmp_path):
    program, file = random_slopes.generate(seed, depth=1), tmp_path / "disguised.py"
    file.write_text(program.source)
    verdicts = random_slopes.verdicts(program, runpy.run_path(str(file))["f"], mode)
    assert [evidence for verdict, evidence in verdicts if verdict != "right"] == []


def matern(x):
    r = math.sqrt(5) * np.linalg.norm(x)
    return (1 + r + r * r / 3) * np.exp(-r)


def test_curvature_through_a_length():
    assert_allclose(adsil.hessian(matern)(np.zeros(2)), -5 / 3 * np.eye(2), atol=1e-6)


def test_conjugate_gradients_that_stop_at_once():
    matrix = np.array([[4.0, 1.0], [1.0, 3.0]])

    def solved(load):
        x, residual, direction = np.zeros(2), load.copy(), load.copy()
        while residual @ residual > 1e-26:
            image, before = matrix @ direction, residual @ residual
            step = before / (direction @ image)
            x, residual = x + step * direction, residual - step * image
            direction = residual + (residual @ residual) / before * direction
        return x[0]

    assert_allclose(adsil.grad(solved)(np.zeros(2)), [3 / 11, -1 / 11], rtol=1e-6)


def test_a_shortcut_beside_a_true_kink():
    def f(x):
        return disguises.small_angle(x) + max(x, 0.0)

    assert adsil.grad(f)(0.0) == pytest.approx(1.5)


def test_where_there_is_no_derivative():
    def f(x):
        kinks = [x[0] if x[0] > 0 else 0.0, np.max(x[1:3]), np.linalg.norm(x[3:5])]
        jumps = [math.floor(x[5]) * x[5], 3 * x[6] if x[6] >= 1.0 else x[6] - 5.0]
        edges = [x[7] * math.log(x[7]) if x[7] > 0 else 0.0, 1 / x[8] if x[8] else 0.0]
        return sum(kinks) + sum(jumps) + sum(edges)

    found = adsil.grad(f)(np.array([0.0, 2.0, 2.0, 0.0, 0.0, 1.0, 1.0, 0.0, 0.0]))
    assert_allclose(found, [0.5, 0.5, 0.5, 0, 0, 1, 3, 0, 0], atol=1e-9)


def test_values_near_a_kink_keep_their_own_side():
    x = np.random.default_rng(0).normal(size=10_000)
    x[::100], x[1::100], x[2::100] = 0.0, 1e-14, -1e-7
    found = adsil.grad(lambda x: np.sum(np.where(x > 0, x, 0.0)))(x)
    assert_allclose(found, (np.sign(x) + 1) / 2, rtol=0, atol=0)


def test_a_test_of_stop_gradient_is_taken_as_it_falls():
    assert adsil.grad(lambda x: 3 * x if adsil.stop_gradient(x) == 0 else x)(0.0) == 3.0


def landing_time(height, tolerance):
    t, speed, dt = 0.0, 0.0, 0.1
    while dt > tolerance:
        lower = height + dt * speed - 5.0 * dt * dt
        if lower < 0.0:
            dt *= 0.5
        else:
            t, height, speed = t + dt, lower, speed - 10.0 * dt
    return t


def test_an_event_is_right_or_refused_at_its_line():
    gradient = adsil.grad(landing_time)
    assert gradient(7.0, 1e-13) == pytest.approx(1 / math.sqrt(140.0), rel=1e-6)
    with pytest.raises(adsil.DerivativeError, match="Newton step") as caught:
        gradient(7.0, 1e-4)
    assert "if lower < 0.0" in str(caught.value)


def reservoir(gain, rain):
    store = total = 0.0
    for amount in rain:
        store = max(store + gain * amount - 1.5, 0.0)
        flow = min(store, 0.1 * store * store)
        store, total = store - flow, total + flow
    return total


def orbits(gain, anomalies):
    total = 0.0
    for mean in anomalies:
        angle, step = mean, 1.0
        while abs(step) > 1e-12:
            step = (angle - gain * math.sin(angle) - mean) / (1.0 - gain * math.cos(angle))
            angle -= step
        total += angle
    return total


def pooled(gain, values):
    return np.max(gain * values) + disguises.bisection(gain)


def clipped(gain, values):
    return np.sum(np.clip(gain * values, 0.0, 3.0))


def reservoirs(gain, rain):
    stores, total = np.zeros(3), 0.0
    for amount in rain:
        stores = np.maximum(stores + gain * amount * np.array([1.0, 2.0, 9.0]) - 1.5, 0.0)
        flows = np.minimum(stores, 0.1 * stores * stores)
        stores, total = stores - flows, total + flows.sum()
    return total


def signed_steps(gain, values):
    angle, step, before = math.pi / 2, math.pi / 4, 0.0
    while abs(angle - before) > 1e-13:
        before = angle
        angle += step * math.copysign(1.0, 0.1 * values[2] - angle + gain * math.sin(angle))
        step /= 2
    return angle


def relaxed(gain, values):
    state, error = np.zeros(len(values) + 2), 1.0
    while error > 1e-12:
        miss = state[2:] + state[:-2] - (2 + gain) * state[1:-1] + values
        state[1:-1] += 0.3 * miss
        error = np.linalg.norm(miss)
    return state[3]


def covariances(gain, values):
    points = (values + np.arange(8.0)).reshape(4, 2) * gain
    distances = np.linalg.norm(points[:, None] - points[None], axis=-1)
    return np.sum((1 + distances) * np.exp(-distances))


def ranked(gain, values):
    return np.percentile(np.sin(gain * (values + np.arange(8.0)))[:7], 30)


@pytest.mark.parametrize(
    ("f", "gain"),
    [
        *[(reservoir, 1.1), (orbits, 1e-4), (pooled, 0.7), (signed_steps, 0.1)],
        *[(clipped, 1.0), (reservoirs, 1.1), (covariances, 0.3), (ranked, 0.7)],
        (relaxed, 0.2),
    ],
)
def test_ordinary_calls_need_no_remedy(f, gain, monkeypatch):
    monkeypatch.setattr(Remedy, "__call__", lambda *_: pytest.fail("the remedy ran"))
    data = np.array([0.0, 0.0, 4.0, 0.0, 0.0, 0.0, 3.0, 0.0])
    wanted = (f(gain + 1e-5, data) - f(gain - 1e-5, data)) / 2e-5
    assert adsil.grad(f)(gain, data) == pytest.approx(wanted, rel=1e-6)


def test_a_small_jump_in_single_precision():
    def f(x):
        return x if x == 0.5 else 3 * x - np.float32(0.99)

    assert adsil.grad(f)(np.float32(0.5)) == 1.0


def test_a_coarse_bisection_of_many_roots():
    def roots(cubes):
        low, high = np.zeros_like(cubes), cubes.copy()
        while np.max(high - low) > 1e-3:
            middle = (low + high) / 2
            is_high = middle**3 > cubes
            low, high = np.where(is_high, low, middle), np.where(is_high, middle, high)
        return np.sum(low + high) / 2

    cubes = np.random.default_rng(0).uniform(1.1, 10, 1000)
    assert_allclose(adsil.grad(roots)(cubes), cubes ** (-2 / 3) / 3, rtol=1e-2)


def test_a_tie_off_the_diagonal_and_a_stored_zero_that_moves():
    def f(x):
        total, stored = 0.0, np.zeros(len(x))
        for i in range(len(x)):
            for j in range(len(x)):
                if x[i] - x[j] != 0.0:
                    total += i * (x[i] - x[j])
        for i in range(1, len(x)):
            stored[i] = x[i] - 5.0
        for value in stored:
            total += value if value else 0.0
        return total

    gradient = adsil.grad(f)
    for x in ([1.0, 1.0, 2.0], [1.0, 5.0, 2.0]):
        assert_allclose(gradient(np.array(x)), [-3, 1, 4])


def test_a_shortcut_that_tests_a_rounded_number():
    def f(x):
        first = 1.0 if round(float(x[0]), 10) == 0 else math.expm1(x[0]) / x[0]
        second = math.sin(x[1] - x[2]) if np.round(x[1], 8) != np.round(x[2], 8) else 0.0
        return first + second + (x[3] if round(x[3], 1) == 0 else 2 * x[3])

    assert_allclose(adsil.grad(f)(np.array([0.0, 2.0, 2.0, 0.01])), [0.5, 1, -1, 1], rtol=1e-6)


def test_shortcuts_beside_jumps_among_many_inputs():
    def f(x):
        jumps = [3 * v if v >= 0 else 5.0 for v in x[::2]]
        return sum([disguises.skipped_zero(v) for v in x[1::2]]) + sum(jumps)

    assert_allclose(adsil.grad(f)(np.zeros(50)), [3, 1] * 25)


def test_rectifiers_keep_their_values_and_need_no_remedy(monkeypatch):
    def f(x):
        forms = [np.where(x > 0, x, 0.0), np.where(x >= 0, x, 0.0), np.where(x > 0, 0.0, x)]
        return np.array(
            [
                *forms,
                np.where(x <= 0, x, 0.0),
                np.array([max(v, 0.0) for v in x]),
                np.array([0.0 if v < 0 else v for v in x]),
            ]
        )

    monkeypatch.setattr(Remedy, "__call__", lambda *_: pytest.fail("the remedy ran"))
    x = np.array([0.0, -0.0, 2.0, -2.0, math.nan])
    values, slopes = adsil.jvp(f, (x,), (np.ones(5),))
    np.testing.assert_array_equal(values, f(x))
    assert (np.signbit(values) == np.signbit(f(x))).all()
    rising, falling = [0.5, 0.5, 1, 0], [0.5, 0.5, 0, 1]
    assert_allclose(slopes[:, :4], [rising, rising, falling, falling, rising, rising])


def test_a_dead_zone_is_no_shortcut_however_it_lies_beside_one():
    def dead(u):
        return 0.0 if abs(u) < 1e-3 else u - math.copysign(1e-3, u)

    def f(x):
        hard = 0.0 if abs(x[2]) < 1e-2 else x[2]
        return dead(x[0]) + disguises.small_angle(x[0]) + dead(x[1] - 20.0) + hard

    gradient = adsil.grad(f)
    assert_allclose(gradient(np.array([0.0, 20.0, 0.0])), [1, 0, 0])
    assert_allclose(gradient(np.array([0.0, 20.0005, 0.005])), [1, 0, 0])


def test_a_limit_that_depends_on_the_direction_is_no_slope():
    def f(x):
        harmonic = 0.0 if x[0] + x[1] == 0 else 2 * x[0] * x[1] / (x[0] + x[1])
        return harmonic + disguises.growth_rate(x[2])

    assert_allclose(adsil.grad(f)(np.zeros(3)), [0, 0, 0.5], rtol=1e-6)


def test_the_mean_slope_of_a_kink_has_a_slope():
    def f(x):
        return x[0] ** 2 * x[1] if x[1] > 0 else 0.0

    assert_allclose(adsil.hessian(f)(np.array([3.0, 0.0])), [[0, 3], [3, 0]])


def test_adaptive_quadrature_of_what_happens_to_be_a_parabola():
    def area(c):
        def simpson(a, b):
            ends = [x * x + c * math.exp(5 * x) for x in (a, (a + b) / 2, b)]
            return (b - a) / 6 * (ends[0] + 4 * ends[1] + ends[2])

        def refined(a, b):
            middle = (a + b) / 2
            halves = simpson(a, middle) + simpson(middle, b)
            if abs(halves - simpson(a, b)) < 1e-10:
                return halves
            return refined(a, middle) + refined(middle, b)

        return refined(0.0, 1.0)

    assert adsil.grad(area)(0.0) == pytest.approx(math.expm1(5) / 5, rel=1e-6)


def test_a_tie_that_ends_a_chain_of_conditions():
    def f(x, n):
        picked = np.zeros(1)
        if n > 3 or (n > 1 and x[0] != 0.0):
            picked[0] = math.sin(x[0])
        return picked[0] + np.sort(x[1:]) @ np.arange(3.0)

    assert_allclose(adsil.grad(f)(np.array([0.0, 1.0, 1.0, 2.0]), 2), [1, 0.5, 0.5, 2])


def test_lanes_in_step_each_get_their_own_remedy():
    def f(p):
        state = np.array([p[0], 1.0])
        for _ in range(20):
            state[0] = 0.9 * state[0] + (0.0 if p[1] == 0.0 else math.sin(p[1]))
        return state

    points = np.array([[1.0, n % 3] for n in range(70)])
    wanted = [[[0.9**20, 10 * (1 - 0.9**20) * math.cos(b)], [0, 0]] for _, b in points]
    assert_allclose(adsil.vmap(adsil.jacfwd(f))(points), wanted, atol=1e-9)


def test_tolerances_that_are_given_or_divided_by():
    def f(x, tolerance):
        root = 0.0
        while abs(math.sinh(root) - x[0]) / (1e-12 + 1e-10 * abs(root)) > 1.0:
            root -= (math.sinh(root) - x[0]) / math.cosh(root)
        is_level = x[2] - tolerance < x[1] < x[2] + tolerance
        return root + (0.0 if is_level else math.sin(x[1] - x[2]))

    assert_allclose(adsil.grad(f)(np.array([0.0, 7.0, 7.0]), 1e-9), [1, 1, -1], rtol=1e-6)


def test_an_added_epsilon_meets_what_a_search_leaves_of_zero():
    def f(x):
        return disguises.shifted_quotient(disguises.bisection_by_steps(x))

    assert disguises.bisection_by_steps(0.0) != 0.0
    assert adsil.grad(f)(0.0) == pytest.approx(0.5)
