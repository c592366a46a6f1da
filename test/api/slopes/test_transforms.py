"""The function's slope under the other transforms, beside effects, and in the tools."""

import json
import math
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special
from support import disguises

import adsil
from adsil.tools.main import main

FEATURES = np.array([[1.0, 2.0], [3.0, -1.0], [0.5, 4.0], [-2.0, 1.0]])
LABELS = np.array([1.0, 0.0, 0.0, 1.0])
AT_ZERO = FEATURES.T @ (0.5 - LABELS)


def logistic(w, features, labels):
    z = features @ w
    return np.sum(np.where(z > 0, z, 0.0) - z * labels + np.log1p(np.exp(-np.abs(z))))


@pytest.mark.parametrize("mapping", [adsil.vmap, adsil.pmap])
def test_a_loss_that_is_summed_over_an_axis(mapping):
    def shared(w, features, labels):
        return adsil.pmean(logistic(w, features, labels), "i")

    gradient = mapping(adsil.grad(shared), in_axes=(None, 0, 0), axis_name="i")
    found = gradient(np.zeros(2), FEATURES.reshape(2, 2, 2), LABELS.reshape(2, 2))
    assert_allclose(found.sum(axis=0), AT_ZERO)


def test_a_tie_between_lanes():
    def total(x):
        return disguises.skipped_zero(adsil.psum(x * (1 + adsil.axis_index("i")), "i"))

    found = adsil.vmap(adsil.grad(total), axis_name="i")(np.array([2.0, -1.0]))
    assert_allclose(found, [2.0, 4.0])


def test_effects_happen_once_and_answers_are_kept(capsys):
    rng, taps = np.random.default_rng(5), []

    def noisy(x):
        print("called")
        x = adsil.id_tap(lambda value, transforms: taps.append(transforms), x)
        gain = rng.normal()
        return gain * disguises.small_angle(x) + rng.normal() * (x if x > 0 else 0.0)

    gradient = adsil.grad(noisy)
    draws = np.random.default_rng(5).normal(size=5)
    assert_allclose([gradient(0.0), gradient(0.0)], draws[:4].reshape(2, 2) @ [1.0, 0.5])
    assert rng.normal() == draws[4]
    assert capsys.readouterr().out == "called\n" * 2
    assert len(taps) == 4


def test_an_arm_that_would_need_another_answer_is_refused():
    rng = np.random.default_rng(5)

    def skipping(x):
        if x == 0.0:
            return 0.0
        return rng.normal() * x

    with pytest.raises(adsil.DerivativeError, match="repeat the effects") as caught:
        adsil.grad(skipping)(0.0)
    assert "if x == 0.0" in str(caught.value)


def test_a_kink_whose_other_arm_would_need_another_answer_gets_one_side():
    rng = np.random.default_rng(5)

    def noisy(x):
        total = disguises.skipped_zero(x[0])
        for value in x[1:]:
            if value > 0.0:
                total += rng.normal() * value
        return total

    draws = np.random.default_rng(5).normal(size=2)
    assert_allclose(adsil.grad(noisy)(np.array([0.0, 0, 0, 2, 0, 0])), [1, 0, 0, draws[0], 0, 0])
    assert rng.normal() == draws[1]


def test_a_call_with_no_effects_is_made_for_the_other_arm():
    prices = pd.Series([3.0, 7.0, 11.0])

    def worth(x):
        total = x[3] * prices.iloc[1 if x[3] > 0 else 0]
        for i in range(3):
            if x[i] != 0:
                total += x[i] * prices.iloc[i]
        return total

    x = np.array([0.0, 1, 0, 0])
    assert_allclose(adsil.vjp(worth, x)[1](1.0)[0], [3, 7, 11, 5])


def test_an_argument_is_written_once():
    def bump(x, count):
        count[0] += 1.0
        return count[0] * disguises.skipped_zero(x)

    count = np.ones(1)
    assert adsil.grad(bump)(0.0, count) == pytest.approx(2.0)
    assert count[0] == 2.0


def test_sparse_derivatives():
    def f(x):
        parts = disguises.skipped_zero(x[0]), disguises.bisection(x[1]), disguises.newton(x[2])
        return np.array(parts) * (1.0 + x[3])

    point, slope = np.array([0.0, 0.75, 0.0, 1.0]), 2 / math.hypot(1, 0.75)
    wanted = [[2, 0, 0, 0], [0, slope, 0, math.asinh(0.75)], [0, 0, 2, 0]]
    assert_allclose(adsil.sparse_jacobian(f)(point).toarray(), wanted, rtol=1e-6, atol=1e-9)
    curvature = adsil.sparse_hessian(logistic)(np.zeros(2), FEATURES, LABELS)
    assert_allclose(curvature.toarray(), FEATURES.T @ FEATURES / 4)


def test_a_sparse_jacobian_refuses_a_search_that_it_cannot_follow():
    def digits(x):
        root, step = 0.0, 1.0
        for _ in range(14):
            while (root + step) ** 2 <= x[0]:
                root += step
            step /= 10
        return np.array([root])

    with pytest.raises(adsil.DerivativeError, match="sparsity pattern"):
        adsil.sparse_jacobian(digits)(np.array([2.0]))


def cube_root(a, seen):
    low, high = 0.0, a
    while high - low > 1e-3:
        middle = 0.5 * (low + high)
        low, high = (low, middle) if middle**3 > seen else (middle, high)
    return 0.5 * (low + high)


def test_check_grads_sees_through_a_coarse_bisection():
    adsil.check_grads(lambda a: cube_root(a, a), (5.0,))
    with pytest.raises(AssertionError, match=r"finite differences give 0\.11"):
        adsil.check_grads(lambda a: cube_root(a, adsil.stop_gradient(a)), (5.0,))


def test_collect_says_when_it_shows_one_side():
    collect = adsil.collect(disguises.small_angle, derivatives=True)
    with pytest.warns(RuntimeWarning, match="one side"):
        collect(0.0)
    with warnings.catch_warnings(action="error"):
        assert collect(0.5)[2]["u"] == pytest.approx(math.cos(0.5))


SHORTCUT = """\
func @f(%x: f64) -> f64 {
entry:
  debug_value %x, "x"
  %zero = cmp eq %x, 0.0
  cond_br %zero, done(0.0), other
other:
  %y = sin %x
  br done(%y)
done(%r: f64):
  return %r
}
"""


def test_the_commands_on_a_sil_file(tmp_path, capsys):
    file = tmp_path / "shortcut.sil"
    file.write_text(SHORTCUT)
    for options in ([], ["-O0"], ["--interpret"]):
        assert main(["grad", str(file), "0.0", "--json", *options]) == 0
        assert json.loads(capsys.readouterr().out)["grad"] == [1.0]
    assert main(["explain", str(file), "0.0"]) == 0
    assert "shortcut.sil:4:3: note: the path taken" in capsys.readouterr().out
    with pytest.warns(RuntimeWarning, match="one side"):
        assert main(["frames", str(file), "0.0", "--line", "4"]) == 0


def test_the_report_names_the_decisions():
    def f(x):
        return disguises.small_angle(x) + disguises.bisection(x + 0.3)

    text = str(adsil.report(f)(0.0))
    assert "abs(u) < limit" in text
    assert "math.sinh(middle) < u" in text


def test_a_sparse_jacobian_of_a_gradient():
    found = adsil.sparse_jacobian(adsil.grad(logistic))(np.zeros(2), FEATURES, LABELS)
    assert_allclose(found.toarray(), FEATURES.T @ FEATURES / 4)


@adsil.custom_jvp
def shifted_bessel(x):
    return float(special.jv(0, x) + x)


shifted_bessel.defjvp(lambda x, t: (shifted_bessel(*x), (1 - float(special.jv(1, *x))) * t[0]))


def test_a_shortcut_past_a_call_that_has_never_run():
    assert adsil.grad(lambda x: 1.0 if x == 0 else shifted_bessel(x))(0.0) == pytest.approx(1.0)


def weighted_kinks(derivative, scale, count):
    numbers, rows, nested = [], [], []
    for i in range(count):
        numbers.append((scale * i, i % 2 == 0))
        rows.append(np.full(i + 1, scale))
        nested.append([scale + k for k in range(i)])

    def f(w):
        total = sum([value for value, is_even in numbers if is_even]) + np.sum(rows[-1])
        return total * (w if w > 0 else 0.0) + nested[-1][1] * disguises.skipped_zero(w)

    return derivative(f)


@pytest.mark.parametrize(
    "derivative",
    [lambda f: adsil.jvp(f, (0.0,), (1.0,))[1], lambda f: adsil.vjp(f, 0.0)[1](1.0)[0]],
)
def test_lists_that_grew_in_compiled_code(derivative):
    found = adsil.jit(lambda x, n: weighted_kinks(derivative, x, n))(2.0, 4)
    assert found == pytest.approx(12 / 2 + 3)


def test_such_lists_under_vmap():
    def outer(x, n):
        return weighted_kinks(lambda f: adsil.grad(f)(0.0), x, n)

    assert_allclose(adsil.vmap(outer, in_axes=(0, None))(np.array([2.0, 1.0]), 4), [9, 5])


@pytest.mark.parametrize("jacobian", [adsil.jacfwd, adsil.jacrev])
def test_a_load_that_leaves_out_the_slowest_mode(jacobian):
    def displacements(load):
        u = np.zeros(len(load) + 2)
        while True:
            change = 0.4 * (u[2:] + u[:-2] - 2 * u[1:-1] + load)
            if np.max(np.abs(change)) < 1e-12:
                return u[1:-1]
            u[1:-1] += change

    stiffness = 2 * np.eye(7) - np.eye(7, k=1) - np.eye(7, k=-1)
    found = jacobian(displacements)(np.sin(np.arange(1, 8) * np.pi / 4))
    assert_allclose(found, np.linalg.inv(stiffness), rtol=1e-6)


def test_one_slow_cell_at_rest_among_many():
    def total(load, rates):
        state = np.zeros(len(load))
        while True:
            state, before = rates * state + load, state
            if np.max(np.abs(state - before)) < 1e-10:
                return state.sum()

    load, rates = np.linspace(1.0, 0.0, 300), np.append(np.full(299, 0.9), 0.98)
    assert_allclose(adsil.grad(total)(load, rates), 1 / (1 - rates), rtol=1e-6)


def test_a_kink_in_a_call_that_gets_many_answers():
    rng = np.random.default_rng(5)

    def noisy(x):
        return (2 * x if x > 0 else x) + rng.random(5_000_000)[0]

    assert adsil.grad(noisy)(0.0) == 1.5
