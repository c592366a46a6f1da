"""vjp, jvp and nested derivatives, inside compiled code and outside."""

import functools
import math
from dataclasses import dataclass

import numpy as np
import pytest
from support.calls import assert_tree, differences

import adsil

X = np.array([0.3, -0.7, 1.1])
V = np.array([1.0, 2.0, -0.5])


@dataclass
class Pair:
    a: float
    b: np.ndarray


def model(x):
    """A loop, mutation and linear algebra."""
    state, matrix = x.copy(), np.eye(3) * 3 + np.outer(x, x)
    for k in range(4):
        state[k % 3] *= np.sin(state[(k + 1) % 3])
        state = np.linalg.solve(matrix, state) + x
    return state


def energy(x):
    return np.sum(model(x) ** 2)


def both_ways(f, *args):
    """What a function gives in plain Python, where each transform is a call, and compiled whole."""
    return f(*args), adsil.jit(f)(*args)


def test_derivatives_of_high_order():
    f = math.sin
    for expected in (math.cos(0.4), -math.sin(0.4), -math.cos(0.4), math.sin(0.4)):
        f = adsil.grad(f)
        assert_tree(f(0.4), expected)


def test_jvp_and_vjp_match_differences():
    jacobian = differences(model, X)

    def products(x, v):
        y, tangent = adsil.jvp(model, (x,), (v,))
        same, pullback = adsil.vjp(model, x)
        return y, same, tangent, pullback(v), pullback(2 * v)

    expected = model(X), model(X), jacobian @ V, (V @ jacobian,), (2 * V @ jacobian,)
    for found in both_ways(products, X, V):
        assert_tree(found, expected, 1e-8)


HESSIAN_PRODUCTS = {
    "jvp of grad": lambda x, v: adsil.jvp(adsil.grad(energy), (x,), (v,))[1],
    "grad of grad": adsil.grad(lambda x, v: adsil.grad(energy)(x) @ v),
    "grad of jvp": adsil.grad(lambda x, v: adsil.jvp(energy, (x,), (v,))[1]),
    "grad of vjp": adsil.grad(lambda x, v: adsil.vjp(energy, x)[1](1.0)[0] @ v),
}


@pytest.mark.parametrize("order", HESSIAN_PRODUCTS)
def test_second_derivatives_in_any_order(order):
    hessian = differences(lambda x: differences(energy, x, 1e-4), X, 1e-4)
    assert_tree(HESSIAN_PRODUCTS[order](X, V), hessian @ V, 1e-5)


def test_levels_are_not_confused():
    assert adsil.grad(lambda x: x * adsil.grad(lambda y: x + y)(x))(3.0) == 1.0
    assert adsil.grad(lambda x: x * adsil.jvp(lambda y: x * y, (x,), (1.0,))[1])(3.0) == 6.0
    assert_tree(adsil.grad(lambda x: V @ adsil.grad(lambda y: x @ y)(x))(X), V)
    outer = adsil.grad(lambda p: adsil.grad(lambda q: q.a * p.a**2 + q.b @ p.b)(p).a)
    assert_tree(outer(Pair(3.0, X)), Pair(6.0, 0 * X))


def test_sizes_are_still_known_after_a_transform():
    f = adsil.jit(lambda x: np.squeeze(adsil.jvp(np.sin, (x,), (x,))[1]))
    for x in (X[None], np.stack([X, V])):
        assert_tree(f(x), np.squeeze(x * np.cos(x)))


def test_a_recursion_through_grad():
    def tower(x, n):
        return x if n == 0 else x * adsil.grad(lambda y: y * tower(y, n - 1))(x)

    assert adsil.value_and_grad(lambda x: tower(x, 2))(2.0) == (48.0, 72.0)


def test_changing_an_argument_that_the_closure_reads_is_refused():
    def outer(pair, reads_original):
        def inner(given):
            given.a += 1
            return given.a * (pair.a if reads_original else 3.0)

        return adsil.grad(inner)(pair).a, pair.a

    assert adsil.jit(outer)(Pair(1.0, X), "") == (3.0, 2.0)
    with pytest.raises(adsil.CompileError, match="changes a Pair, which it also reads"):
        adsil.jit(outer)(Pair(1.0, X), "yes")


def test_differentiating_through_an_inner_optimisation():
    def minimum(target):
        x = 0.0
        slope = adsil.grad(lambda x: (x - target**2) ** 2)
        for _ in range(100):
            x -= 0.25 * slope(x)
        return x

    assert_tree(adsil.value_and_grad(minimum)(1.5), (2.25, 3.0))


def test_trees_aux_and_lists_that_grow():
    def f(pair, n):
        return {"powers": [pair.a**k for k in range(n[0])], "b": pair.a * pair.b}, "aux"

    def products(pair, n):
        y, tangent, aux = adsil.jvp(f, (pair, n), (Pair(1.0, V), [None]), has_aux=True)
        _, pullback, _ = adsil.vjp(f, pair, n, has_aux=True)
        return tangent, aux, pullback(y)

    tangent = {"powers": [0.0, 1.0, 4.0], "b": X + 2 * V}
    for found in both_ways(products, Pair(2.0, X), [3]):
        assert_tree(found, (tangent, "aux", (Pair(18.0 + 2 * X @ X, 4 * X), [None])))


def test_a_tangent_of_none_holds_its_primal_constant():
    assert adsil.jvp(lambda x, n: x[n] ** 2, (V, 1), (V, None)) == (4.0, 8.0)


def test_one_array_twice_has_two_tangents():
    assert_tree(adsil.jvp(np.dot, (X, X), (V, 2 * V))[1], 3 * X @ V)


def test_a_pullback_ignores_later_changes():
    x = X.copy()
    y, pullback = adsil.vjp(lambda x: np.exp(x) * x, x)
    x[:], y[:] = 0.0, 0.0
    assert_tree(pullback(V), (V * np.exp(X) * (1 + X),))


def test_a_pullback_from_outside_is_called_in_compiled_code():
    twice = adsil.jit(lambda pullback, v: pullback(pullback(v)[0])[0])
    for x in (X, 2 * X):
        assert_tree(twice(adsil.vjp(np.sin, x)[1], V), V * np.cos(x) ** 2)


@pytest.mark.parametrize(
    ("tangent", "error", "message"),
    [
        (Pair(1.0, np.ones(2)), ValueError, r"\.b is of shape \(2,\), but should be \(3,\)"),
        (Pair(1.0, 1.0), (ValueError, adsil.CompileError), r"\.b is .*, but should be"),
        (Pair(None, V), (TypeError, adsil.CompileError), r"\.a is None, but should be"),
        ({"a": 1.0}, (TypeError, adsil.CompileError), "is a dict with 'a', but should be a Pair"),
    ],
)
def test_a_wrong_tangent_or_cotangent_names_its_leaf(tangent, error, message):
    def same(pair):
        return pair

    with pytest.raises(error, match=message):
        adsil.jvp(same, (Pair(1.0, X),), (tangent,))
    with pytest.raises(error, match=message):
        adsil.vjp(same, Pair(1.0, X))[1](tangent)


def test_jvp_wants_tuples():
    with pytest.raises(adsil.CompileError, match="as tuples"):
        adsil.jvp(np.sin, 1.0, 1.0)
    with pytest.raises(adsil.CompileError, match="1 primals, but 2 tangents"):
        adsil.jvp(np.sin, (1.0,), (1.0, 2.0))


def test_a_chain_pulled_back_stage_by_stage():
    def f(*a):
        return np.tile(np.squeeze(np.asarray(a)), 2) ** 2

    def g(a):
        return a[::2] / np.sqrt(a[1::2])

    stages, start = [f, f, f, g], (12.0, 3.1, 0.8)
    chain = functools.reduce(lambda first, then: lambda *a: then(first(*a)), stages)
    assert_tree(
        adsil.jit(chain)(*start), np.tile([4.6558955e06, 8.0908667e-06, 2.0822533e04], 4), 1e-6
    )
    args, pullbacks = start, []
    for stage in stages:
        y, pullback = adsil.vjp(stage, *args)
        args, pullbacks = (y,), [pullback, *pullbacks]
    rows, shapes = (adsil.std_basis(y),), []
    for pullback in pullbacks:
        rows = tuple(map(np.array, zip(*map(pullback, rows[0]), strict=True)))
        shapes += [block.shape for block in rows]
    assert shapes == [(12, 24), (12, 12), (12, 6), (12,), (12,), (12,)]
    assert_tree(adsil.jacrev(chain, (0, 1, 2))(*start), rows)

    @adsil.jit
    def compiled_whole(*args):
        pullbacks = []
        for stage in stages:
            y, pullback = adsil.vjp(stage, *args)
            args, pullbacks = (y,), [pullback, *pullbacks]
        rows = (adsil.std_basis(y),)
        for pullback in pullbacks:
            rows = adsil.vmap(pullback)(rows[0])
        return rows

    assert_tree(compiled_whole(*start), rows)
    a, b, c = start
    assert_tree(rows[0][:3], np.array([8 * a**7 / b**4, -4 * c**8 / a**5, 0]))
