"""custom_vjp and custom_jvp, compiled and through calls back into Python."""

import math
from functools import partial
from unittest import mock

import numpy as np
import pytest
from scipy import linalg, optimize, special
from support.calls import assert_tree, compilations, differences

import adsil
from adsil.passes.autodiff import written_rules

X = np.array([0.5, 1.5, 2.5])


def with_rule(f, fwd, bwd, **options):
    custom = adsil.custom_vjp(f, **options)
    custom.defvjp(fwd, bwd)
    return custom


def with_jvp(f, jvp, **options):
    custom = adsil.custom_jvp(f, **options)
    custom.defjvp(jvp)
    return custom


@adsil.custom_vjp
def softplus(x):
    return np.log(1 + np.exp(x))


softplus.defvjp(lambda x: (softplus(x), x), lambda x, g: (g / (1 + np.exp(-x)),))


kelvin = adsil.custom_vjp(lambda x: special.ber(x))
kelvin.defvjp(lambda x: (kelvin(x), x), lambda x, g: (g * special.berp(x),))


@adsil.custom_vjp
def bessel(order, x):
    return special.jv(order, x)


bessel.defvjp(
    lambda order, x: (bessel(order, x), (order, x)),
    lambda kept, g: (None, g * special.jvp(*kept)),
)


def test_the_rule_is_used_in_place_of_the_code():
    assert adsil.grad(softplus)(800.0) == 1.0
    assert_tree(adsil.jacrev(softplus)(X), np.diag(special.expit(X)))
    assert_tree(adsil.jit(softplus)(X), softplus(X))


def test_second_derivatives_use_the_rule_again():
    curvature = special.expit(X) * special.expit(-X)
    assert_tree(adsil.grad(adsil.grad(softplus))(0.5), curvature[0])
    expected = np.diag(2 * special.expit(X) ** 2 + 2 * softplus(X) * curvature)
    assert_tree(adsil.hessian(lambda x: np.sum(softplus(x) ** 2))(X), expected)


def test_trees_globals_keywords_and_nondiff_argnums():
    limit = np.array([1.0, 1.0, 100.0])
    clip = with_rule(
        lambda how, tree, scale=2.0: tree["v"] * scale,
        lambda how, tree, scale: (tree["v"] * scale, None),
        lambda how, _, g: ({"v": how(g, limit), "unused": None}, None),
        nondiff_argnums=(0,),
    )
    gradient = adsil.grad(lambda t: 5 * clip(np.minimum, tree=t).sum())({"v": X, "unused": X + 1})
    assert_tree(gradient, {"v": np.array([1.0, 1.0, 5.0]), "unused": np.zeros(3)})


def test_one_that_is_made_in_compiled_code():
    def f(x):
        @adsil.custom_vjp
        def rounded(y):
            return np.round(y)

        rounded.defvjp(lambda y: (rounded(y), ()), lambda _, g: (g,))
        return rounded(x) ** 2

    assert adsil.value_and_grad(f)(2.8) == (9.0, 6.0)


def test_a_rule_may_call_its_function_on_other_arguments():
    def bwd(kept, g):
        a, x = kept
        return -np.outer(solve(a.T, g), x), solve(a.T, g)

    solve = with_rule(np.linalg.solve, lambda a, b: (x := solve(a, b), (a, x)), bwd)

    def f(v):
        return np.sum(solve(np.eye(3) + np.outer(v, v**2), v) ** 2)

    assert_tree(adsil.grad(f)(X), differences(f, X), 1e-8)


def test_scipy_runs_in_python():
    assert adsil.grad(kelvin)(2.0) == pytest.approx(special.berp(2.0))

    def f(x):
        total = 0.0
        for order in range(3):
            total += np.sum(bessel(order, x)) * bessel(order, x[0])
        return total

    gradient = adsil.value_and_grad(f)
    assert_tree(gradient(X), (f(X), differences(f, X)), 1e-8)
    with compilations() as spy:
        assert_tree(gradient(X[:2] + 1), (f(X[:2] + 1), differences(f, X[:2] + 1)), 1e-8)
    assert spy.call_count == 0


def test_residuals_may_be_any_object_and_are_made_once():
    factorings = []

    def fwd(a, b):
        factorings.append(linalg.lu_factor(a))
        return linalg.solve(a, b), (partial(linalg.lu_solve, factorings[-1]), b)

    def bwd(kept, g):
        solve, b = kept
        return -np.outer(solve(g, trans=1), solve(b)), solve(g, trans=1)

    solve, a = with_rule(lambda a, b: linalg.solve(a, b), fwd, bwd), np.eye(3) + np.outer(X, X**2)
    _, pullback = adsil.vjp(solve, a, X)
    expected = (
        X @ differences(lambda a: solve(a, X).reshape(3), a).reshape(3, 9),
        linalg.solve(a.T, X),
    )
    assert_tree(pullback(X), (expected[0].reshape(3, 3), expected[1]), 1e-7)
    assert len(factorings) == 1
    assert_tree(pullback(X), (expected[0].reshape(3, 3), expected[1]), 1e-7)


def test_finding_out_the_result_repeats_no_write_and_waits_for_its_branch():
    def cube_root(y):
        return {"root": optimize.brentq(lambda x: x**3 - y, 0, 10, xtol=1e-14), "found": True}

    root = with_rule(
        cube_root,
        lambda y: (result := cube_root(y), result["root"]),
        lambda x, g: (g["root"] / (3 * x**2),),
    )

    def f(y, calls):
        calls += 1
        return root(y)["root"] if y > 0 else y

    calls, gradient = np.zeros(1), adsil.grad(f)
    assert gradient(-1.0, calls) == 1.0
    assert_tree(gradient(8.0, calls), 1 / 12)
    assert calls[0] == 2


def test_an_error_in_python_reaches_the_caller():
    def fails(x):
        return special.gamma(x) if x > 0 else math.log(x)

    gradient = adsil.grad(with_rule(fails, lambda x: (fails(x), x), lambda x, g: (special.psi(x),)))
    gradient(1.0)
    with pytest.raises(ValueError, match=r"math domain error|expected a positive"):
        gradient(-1.0)


def in_both_modes(f, x):
    return adsil.jit(lambda x: (adsil.jacfwd(f)(x), adsil.jacrev(f)(x)))(x)


@adsil.custom_jvp
def first_kind(order, x):
    """Runs in Python, but its rule compiles."""
    return special.jv(order, x)


@first_kind.defjvp
def first_kind_jvp(primals, tangents):
    order, x = primals
    slope = (first_kind(order - 1, x) - first_kind(order + 1, x)) / 2
    return first_kind(order, x), slope * tangents[1] + 0 * tangents[0]


@pytest.mark.parametrize("level", ["2", "g"])
def test_either_rule_serves_both_modes_and_every_order(level, monkeypatch):
    monkeypatch.setenv("ADSIL_OPT", level)
    grad, jacfwd = adsil.grad, adsil.jacfwd

    def f(x):
        return first_kind(1, x) + softplus(x)

    found = adsil.jit(
        lambda x: [grad(f)(x), jacfwd(f)(x), grad(jacfwd(f))(x), jacfwd(grad(grad(f)))(x)]
    )(0.7)
    s = special.expit(0.7)
    slopes = [s, s, s * (1 - s), s * (1 - s) * (1 - 2 * s)]
    assert_tree(
        found, [special.jvp(1, 0.7, n) + d for n, d in zip([1, 1, 2, 3], slopes, strict=True)]
    )


def test_a_tangent_rule_over_trees_is_transposed_and_not_probed():
    def jvp(how, primals, tangents):
        (tree,), (change,) = primals, tangents
        slope = np.exp(tree["v"]) * change["v"] + change["s"]
        return shifted(how, tree), {"y": slope, "n": None, "unused": None}

    shifted = with_jvp(
        lambda how, tree: {"y": how(tree["v"]) + tree["s"], "n": 3, "unused": 1.0},
        jvp,
        nondiff_argnums=(0,),
    )
    with mock.patch.object(written_rules, "_probe", side_effect=AssertionError):
        found = in_both_modes(lambda x: shifted(np.round, {"v": x, "s": x[0]})["y"], X)
        assert_tree(adsil.jacfwd(softplus)(X), np.diag(special.expit(X)))
    assert_tree(found, (np.diag(np.exp(X)) + np.eye(3)[0],) * 2)


def test_rules_in_python_serve_both_modes():
    def jvp(primals, tangents):
        return special.jv(2, *primals), special.jvp(2, *primals) * tangents[0]

    second = with_jvp(lambda x: special.jv(2, x), jvp)
    expected = np.diag(special.jvp(1, X) + special.jvp(2, X))
    assert_tree(in_both_modes(lambda x: bessel(1, x) + second(x), X), (expected, expected))


def test_rules_that_a_zero_derivative_would_cut_short():
    """One iterates until its correction is small, and one calls its own function on a tangent."""

    def bwd(_, g):
        total, term = 0 * g, g
        while np.max(np.abs(term)) > 1e-15:
            total, term = total + term, term / 3
        return (total,)

    def jvp(primals, tangents):
        (a, b), (da, db) = primals, tangents
        x = solve(a, b)
        return x, solve(a, db - da * x)

    series = with_rule(lambda x: 1.5 * x, lambda x: (1.5 * x, ()), bwd)
    solve = with_jvp(lambda a, b: adsil.stop_gradient(b / a), jvp)

    def f(v):
        return solve(1 + v[0] ** 2, series(v))

    assert_tree(in_both_modes(f, X), (differences(f, X),) * 2, 1e-8)


@partial(adsil.custom_vjp, nondiff_argnums=(0,))
def fixed_point(step, a, x):
    while abs((following := step(a, x)) - x) > 1e-14:
        x = following
    return following


def adjoint_step(step, known, u):
    a, x, g = known
    return g + adsil.grad(step, 1)(a, x) * u


def fixed_point_bwd(step, kept, g):
    u = fixed_point(partial(adjoint_step, step), (*kept, g), g)
    return adsil.vjp(step, *kept)[1](u)[0], None


fixed_point.defvjp(lambda step, a, x: (y := fixed_point(step, a, x), (a, y)), fixed_point_bwd)


def test_a_rule_may_call_its_function_with_another_function():
    def root(a):
        return fixed_point(lambda a, x: 0.5 * (x + a / x), a, a)

    found = adsil.jit(lambda a: (adsil.jacfwd(root)(a), adsil.hessian(root)(a)))(4.0)
    assert_tree(found, (0.25, -1 / 32), 1e-10)


def closes_over(x):
    return with_rule(lambda y: x * y, lambda y: (x * y, ()), lambda _, g: (g * x,))(x)


def doubles(x):
    x *= 2
    return x


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: adsil.jvp(closes_over, (2.0,), (1.0,)), "takes from a closure"),
        (lambda: adsil.grad(adsil.custom_jvp(math.sin))(1.0), r"defjvp\(jvp\)"),
        (lambda: adsil.grad(with_jvp(abs, lambda p, t: t[0]))(1.0), "must return a pair"),
        (
            lambda: adsil.jacfwd(with_jvp(np.abs, lambda p, t: (p[0], t[0][1:])))(X),
            r"tangent is of shape \(2,\), but should be \(3,\)",
        ),
        (lambda: adsil.hessian(kelvin)(2.0), "cannot differentiate a call back into Python"),
        (lambda: adsil.grad(closes_over)(2.0), "takes from a closure"),
        (lambda: adsil.grad(adsil.custom_vjp(math.sin))(1.0), "defvjp"),
        (lambda: adsil.grad(with_rule(abs, abs, min))(1.0), "must return a pair"),
        (
            lambda: adsil.grad(with_rule(abs, lambda x: (x, x), lambda x, g: g))(1.0),
            "must return a tuple of 1",
        ),
        (
            lambda: adsil.jacrev(with_rule(np.abs, lambda x: (x, x), lambda x, g: (g[1:],)))(X),
            r"cotangents\[0\] is of shape \(2,\), but should be \(3,\)",
        ),
        (
            lambda: adsil.jit(with_rule(doubles, lambda x: (x, ()), lambda _, g: (g,)))(X.copy()),
            "changes what it is given",
        ),
    ],
)
def test_what_cannot_work_says_so(call, message):
    with pytest.raises((adsil.CompileError, TypeError, ValueError), match=message):
        call()
