"""What a remedy has to get right at scale: many inputs, many jumps, long runs and shared lists."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import disguises

import adsil
from adsil.api.slopes import host, jumps, probe
from adsil.runtime import native


def test_no_limit_among_many_is_accepted_by_chance():
    def f(x, rates, weights):
        total = 0.0
        for u, k, c in zip(x, rates, weights, strict=True):
            if u != 0:
                total += math.sin(k * u) / (k * u) - 1 + c * math.tanh(k * u) ** 2 / u + u
        return total

    rng, gradient = np.random.default_rng(0), adsil.grad(f)
    for fastest in (1, 100):
        rates, weights = rng.uniform(0.5, fastest, 5000), rng.random(5000)
        assert_allclose(gradient(np.zeros(5000), rates, weights), weights * rates**2 + 1, rtol=1e-8)


def test_tiny_inputs_that_rounding_or_a_tolerance_absorbs():
    def f(x):
        root = 0.0
        for _ in range(200):
            step = (math.sinh(root) - x[0]) / math.cosh(root)
            root -= 0.5 * step
            if abs(step) < 1e-12:
                break
        return root + (1.0 if 1.0 + x[1] == 1.0 else math.expm1(x[1]) / x[1])

    gradient = adsil.grad(f)
    assert_allclose(gradient(np.array([1e-9, 0.0])), [1, 0.5], rtol=1e-6)
    assert_allclose(gradient(np.array([0.0, 1e-17])), [1, 0.5], rtol=1e-6)


def test_curvature_at_a_tiny_input_in_a_band():
    def f(x):
        return 1.0 if abs(x) < 1e-9 else math.expm1(x) / x

    assert adsil.hessian(f)(1e-20) == pytest.approx(1 / 3, rel=1e-5)


def test_a_tolerance_among_the_inputs_may_be_nudged_below_zero():
    def f(p):
        root = 0.0
        while abs(math.sinh(root) - p[0]) > p[1]:
            root -= (math.sinh(root) - p[0]) / math.cosh(root)
        return root

    assert_allclose(adsil.grad(f)(np.array([1e-14, 1e-12])), [1, 0], rtol=1e-6)


@pytest.mark.parametrize("derivative", [adsil.grad, adsil.jacfwd])
def test_zeros_beside_a_tiny_number_may_be_like_it_or_not(derivative):
    def f(x, is_in_metres):
        u = x[0] / x[1] if is_in_metres else x[0]
        return 2.0 if 1e3 + u == 1e3 else ((1 + u) ** 2 - 1) / u

    slopes = derivative(f)
    for tiny in (1e-6, 1e-8, 1e-12):
        assert slopes(np.array([0.0, tiny]), 0)[0] == pytest.approx(1)
    assert slopes(np.array([0.0, 1e-6]), 1)[0] == pytest.approx(1e6)


def test_a_search_from_an_input_that_is_all_but_zero():
    def f(x):
        root, step = 0.0, 1.0
        for _ in range(14):
            while (root + step) ** 2 <= 3 + x:
                root += step
            step /= 10
        return root

    for tiny in (1e-17, 1e-12, 1e-7):
        assert adsil.grad(f)(tiny) == pytest.approx(0.5 / math.sqrt(3))


def gated(x, offsets):
    """Each side of any nudge shuts some gate, and so shows no slope at all."""
    gain, total = 1.0, 0.0
    for gate in x[::3]:
        gain *= 1.0 if gate >= 0.0 else 0.0
    for v, offset in zip(x[1::3], offsets, strict=True):
        total += math.expm1(v) / v + offset if v != 0.0 else 1.0
    for v in x[2::3]:
        total += disguises.skipped_zero(v)
    return gain * total


def test_slopes_among_many_jumps_that_change_them():
    gradient, offsets = adsil.grad(gated), np.zeros(30)
    assert_allclose(gradient(np.zeros(90), offsets), [0, 0.5, 1] * 30, rtol=1e-6)
    offsets[::2] = 7.0  # one line now jumps for some elements
    assert_allclose(gradient(np.zeros(90), offsets), [0, 0, 1, 0, 0.5, 1] * 15, rtol=1e-6)


def test_one_slope_among_many_jumps_on_its_line(monkeypatch):
    def f(x, offsets):
        return np.sum(np.where(x == 0.0, 0.0, 3 * x + offsets))

    gradient, offsets = adsil.grad(f), np.ones(400)
    assert not gradient(np.zeros(400), offsets).any()
    for hidden in (slice(7, 8), slice(None, None, 2)):
        offsets[hidden] = 0.0
        assert_allclose(gradient(np.zeros(400), offsets), 3 * (offsets == 0))
    monkeypatch.setattr(jumps, "_MOST_WORK", 400 * 100)
    with pytest.raises(adsil.DerivativeError, match="too many jumps"):
        gradient(np.zeros(400), offsets)


def test_slopes_behind_jumps_that_cancel_among_others():
    def f(x):
        total = 0.0
        for v in x[:30]:
            total += 1.0 if v == 0 else 0.0
            total += 0.0 if v * v <= 0 else 1 + math.sin(v)
        for v in x[30:]:
            total += 1.0 if v >= 0 else 0.0
        return total

    assert_allclose(adsil.grad(f)(np.zeros(60)), [1] * 30 + [0] * 30)


def test_a_nonlinear_function_of_a_mean_slope():
    def penalty(p):
        return adsil.grad(lambda x: p[0] * (3 * x if x > 0 else math.sin(x)))(p[1]) ** 2

    assert adsil.grad(penalty)(np.array([1.5, 0.0]))[0] == pytest.approx(12)


def test_refused_code_matters_only_beside_the_point():
    def f(a):
        if a > 2.05 or a < 1.0:
            return eval("a")
        root, step = 0.0, 1.0
        for _ in range(14):
            while (root + step) ** 2 <= a:
                root += step
            step /= 10
        return root

    assert adsil.grad(f)(2.0) == pytest.approx(0.5 / math.sqrt(2))
    assert adsil.grad(lambda x: eval("x") if x < 0 else math.sin(x))(0.0) == 1
    with pytest.raises(adsil.DerivativeError, match=r"other path is refused at .* eval"):
        adsil.grad(lambda x: eval("x") if x != 0 else 0.0)(0.0)


def kinked(x):
    """Its slope at 0 is 2: half of it the mean of a kink, and half hidden."""
    return (2 * x if x > 0 else -0.0 * x) + (0.0 if x == 0 else math.sin(x))


class Link:
    def __init__(self, value, rest):
        self.value, self.rest = value, rest


def test_lists_and_objects_from_outside_change_once():
    def outer(a, count):
        numbers, rows, chain, shared = [], [], None, np.full(2, a)
        for i in range(count):
            numbers.append(a * i)
            rows.append(shared)
            chain = Link(a + i, chain)

        def f(x):
            numbers.append(numbers[-1] + 1)
            shared[0] += 1
            chain.value += 1
            return kinked(x) * numbers[-1] * rows[1][0] * chain.value

        slopes = [adsil.grad(f)(0.0) for _ in range(count - 1)]
        return slopes, len(numbers), shared[0], chain.value

    assert adsil.jit(outer)(1.0, 3) == ([2 * 3 * 2 * 4, 2 * 4 * 3 * 5], 5, 3, 5)


def test_a_long_run_on_ties_is_checkpointed(monkeypatch):
    def advected(u, steps):
        for _ in range(steps):
            shift = np.roll(u, 1) - u
            u = u + 0.5 * np.where(shift != 0.0, shift, 0.0)
        return np.sin(u) @ np.arange(len(u))

    recipes, guided = [], host.guided
    monkeypatch.setattr(native, "TAPE_BUDGET", 1 << 16)
    monkeypatch.setattr(host, "guided", lambda *args: recipes.append(args[0]) or guided(*args))
    monkeypatch.setattr(host, "_PATIENCE", 0)
    step = (np.eye(50) + np.roll(np.eye(50), 1, axis=0)) / 2
    wanted = np.arange(50) @ np.linalg.matrix_power(step, 1000)
    assert_allclose(adsil.grad(advected)(np.zeros(50), 1000), wanted)
    assert [recipe.is_checkpointed for recipe in recipes] == [False, True]


def test_a_flux_limiter_at_a_flat_state_is_no_error():
    def limited(u):
        u, flux = u.copy(), np.zeros(len(u))
        for _ in range(20):
            for i in range(1, len(u) - 1):
                a, b = u[i] - u[i - 1], u[i + 1] - u[i]
                flux[i] = u[i] + (0.5 * a * b / (a + b) if a * b > 0 else 0.0)
            u[2:-1] -= 0.5 * (flux[2:-1] - flux[1:-2])
        return np.sum((u - 0.3) ** 2)

    u, nudge = np.zeros(300), 1e-6 * np.eye(300)[90]
    u[75:150] = np.sin(np.linspace(0, 3, 75))
    wanted = (limited(u + nudge) - limited(u - nudge)) / 2e-6
    assert adsil.grad(limited)(u)[90] == pytest.approx(wanted, rel=1e-6)


@pytest.mark.parametrize("derivative", [adsil.grad, adsil.jacfwd])
def test_mere_ties_are_broken_in_compiled_code(derivative, monkeypatch):
    def f(x, scratch):
        scratch += 1.0
        return scratch[0] * (kinked(x[0]) + kinked(x[1])) + (2 * x[2] if x[2] >= 1 else 5.0)

    runs, attempt = [], probe.Probe._attempt
    monkeypatch.setattr(probe.Probe, "_attempt", lambda *args: runs.append(1) or attempt(*args))
    slopes, strided = derivative(f), np.array([0.0, 9, 0, 9, 3, 9])[::2]
    assert_allclose(slopes(strided, np.ones(1)), [4, 4, 2])
    assert not runs
    assert_allclose(slopes(np.array([0.0, 0, 1]), np.ones(1)), [4, 4, 2])  # beside a jump
    assert runs


@pytest.mark.parametrize("level", ["2", "g"])
def test_a_pullback_from_outside_at_a_tie(level, monkeypatch):
    def outer(a):
        _, pullback = adsil.vjp(lambda z: z[0] * kinked(z[1]), a)
        a[0] = 9.0
        return adsil.grad(lambda x: pullback(1.0 + x)[0][1] * (1.0 + disguises.skipped_zero(x)))(
            0.0
        )

    monkeypatch.setenv("ADSIL_OPT", level)
    assert adsil.jit(outer)(np.array([5.0, 0.0])) == pytest.approx(10 + 10)


@pytest.mark.parametrize("jacobian", [adsil.jacfwd, adsil.jacrev])
def test_a_result_whose_size_changes_at_a_tie_keeps_its_path(jacobian):
    found = jacobian(lambda x: 2 * x[x > 0])(np.array([0.0, 1.0, 2.0]))
    assert_allclose(found, 2 * np.eye(3)[1:])


def test_a_descent_that_ends_when_its_loss_stalls():
    def minimum(b):
        x, old = 0.0, 1e9
        while True:
            x -= 0.2 * (x - b)
            if old - (loss := 0.5 * x * x - b * x) < 1e-14:
                return x
            old = loss

    assert adsil.grad(minimum)(0.0) == pytest.approx(1, rel=1e-5)


def test_a_last_step_beside_inputs_of_far_greater_weight():
    found = adsil.grad(lambda x: disguises.steps_to_an_end(x[0]) + 1e3 * x[1])(np.array([0.0, 1]))
    assert_allclose(found, [-0.1 / math.e, 1e3], rtol=1e-6)


def test_a_last_step_that_moves_the_same_way_on_both_sides():
    found = adsil.hessian(lambda x: disguises.steps_to_an_end(x[0] * x[1]))(np.zeros(2))
    assert_allclose(found, -0.1 / math.e * (1 - np.eye(2)), atol=1e-9)


def test_curvature_where_a_nudge_stays_within_a_wide_shortcut():
    def f(x):
        return math.exp(30 * x[0]) * disguises.wide_small_angle(x[1] - x[0])

    wanted = math.exp(3) * np.array([[-60, 30], [30, 0]])
    assert_allclose(adsil.hessian(f)(np.full(2, 0.1)), wanted, rtol=1e-6, atol=1e-6)


def test_a_search_behind_a_wide_shortcut():
    def f(x):
        return disguises.bisection_by_signs(disguises.wide_small_angle(x[2] - x[1]))

    assert_allclose(adsil.grad(f)(np.array([0.0, -0.3, -0.3])), [0, -1, 1], atol=1e-6)
