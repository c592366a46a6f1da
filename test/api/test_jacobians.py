"""jacfwd, jacrev, hessian, ravel_pytree and std_basis."""

from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from support.calls import assert_tree, compilations, differences

import adsil

MODES = pytest.mark.parametrize("jacobian", [adsil.jacfwd, adsil.jacrev])


@dataclass
class Line:
    slope: float
    knots: np.ndarray
    count: int = 2


def waves(u, repeats):
    u = np.tile(u, (repeats, 1)) * np.arange(1, repeats * len(u) + 1)[:, None]
    for _ in range(3):
        u[1:] += 0.1 * np.sin(u[:-1])
    return u if u[0, 0] > 0 else -u


@MODES
def test_any_number_of_rows_and_columns_with_one_compilation(jacobian):
    with compilations() as spy:
        for shape, repeats in (((1, 1), 1), ((2, 3), 7), ((8, 2), 1), ((11, 3), 2)):
            u = np.linspace(-0.4, 0.9, np.prod(shape)).reshape(shape)
            expected = differences(lambda u: waves(u, repeats), u, 1e-6)  # noqa: B023
            assert_tree(jacobian(waves)(u, repeats), expected, 1e-6)
    assert spy.call_count == 1


@MODES
def test_trees_are_laid_out_result_first(jacobian):
    def f(line, x):
        return {"y": line.slope * x * line.knots, "n": line.count, "total": x**2}, "aux"

    knots = np.array([1.0, 4.0])
    expected = {
        "y": (Line(3 * knots, 6 * np.eye(2), None), 2 * knots),
        "n": None,
        "total": (Line(0.0, np.zeros(2), None), 6.0),
    }
    assert_tree(jacobian(f, (0, 1), has_aux=True)(Line(2, knots), 3.0), (expected, "aux"))


@MODES
def test_lists_that_grow_and_long_lists(jacobian):
    def f(xs):
        return [xs[k] * xs[k + 1] for k in range(len(xs) - 1)]

    xs = [k / 4 for k in range(20)]
    expected = differences(lambda v: f(list(v)), np.array(xs))
    assert_tree(jacobian(f)(xs), expected.tolist(), 1e-9)


@MODES
def test_the_function_runs_once(jacobian, capsys):
    def f(x, calls):
        calls[0] += 1
        print("ran")
        return np.cumsum(x) * x

    calls, x = np.zeros(1), np.arange(20.0)
    found = jacobian(f)(x, calls)
    assert (calls[0], capsys.readouterr().out) == (1, "ran\n")
    assert_tree(found, np.tril(np.ones(20)) * x[:, None] + np.diag(np.cumsum(x)))


@MODES
def test_an_infinite_slope_stays_in_its_own_entry(jacobian):
    assert jacobian(np.sqrt)(np.array([0.0, 4.0])).tolist() == [[np.inf, 0.0], [0.0, 0.25]]


@MODES
@pytest.mark.parametrize("debug", ["0", "1"])
def test_empty_inputs_and_outputs(jacobian, debug, monkeypatch):
    monkeypatch.setenv("ADSIL_DEBUG", debug)
    compiled = jacobian(lambda x, n: np.full(n, x.sum()))
    assert compiled(np.zeros(0), 2).shape == (2, 0)
    assert compiled(np.zeros(2), 0).shape == (0, 2)


def test_hessians():
    def f(x, y):
        return np.sum(x**3) * y**2, y

    x, y = np.array([1.0, 2.0]), 3.0
    mixed = 6 * x**2 * y
    expected = (np.diag(6 * x * y**2), mixed), (mixed, 18.0)
    assert_tree(adsil.hessian(f, (0, 1), has_aux=True)(x, y), (expected, y))


def test_a_hessian_of_any_size():
    def product(x):
        total = 1.0
        for entry in x:
            total *= entry
        return total, 2 * x

    hessian = adsil.hessian(product, has_aux=True)
    for size in (0, 1, 24, 61):
        x = np.linspace(0.5, 1.5, size)
        assert_tree(hessian(x), (np.prod(x) / np.outer(x, x) * (1 - np.eye(size)), 2 * x))


@pytest.mark.parametrize("outer", [adsil.jacfwd, adsil.jacrev])
@MODES
def test_jacobians_of_jacobians(outer, jacobian):
    def f(x):
        total = x.copy()
        for k in range(2):
            total[k] *= total[k + 1]
        return total * x

    x = np.array([0.5, 2.0, -1.0])
    expected = differences(lambda x: differences(f, x, 1e-3), x, 1e-3)
    assert_tree(outer(jacobian(f))(x), expected, 1e-5)


def test_newtons_method_in_compiled_code_is_differentiated():
    def root(target):
        def residual(v):
            return np.array([v[0] ** 2 - target, v[0] * v[1] - 1])

        v = np.ones(2)
        for _ in range(30):
            v = v - np.linalg.solve(adsil.jacfwd(residual)(v), residual(v))
        return v[1]

    assert_tree(adsil.value_and_grad(root)(4.0), (0.5, -1 / 16))


def test_std_basis():
    tree, unit, zero = [np.zeros(3), np.zeros(3)], np.eye(3), np.zeros((3, 3))
    for basis in (adsil.std_basis, adsil.jit(lambda t, nested=False: _basis(t, nested))):
        assert_tree(basis(tree), [np.eye(6)[:, :3], np.eye(6)[:, 3:]])
        assert_tree(basis(tree, "nested"), [[unit, zero], [zero, unit]])


def _basis(tree, nested):
    return adsil.std_basis(tree, nested=bool(nested))


def test_the_nested_basis_is_the_jacobian_of_the_identity():
    tree = {"line": Line(1.0, np.ones((2, 1))), "name": "a"}
    assert_tree(adsil.std_basis(tree, nested=True), adsil.jacrev(lambda t: t)(tree))


def test_unravel_serves_in_compiled_code():
    flat, unravel = adsil.ravel_pytree(Line(2, np.array([3.0, 4.0]), 5))
    assert_tree(flat, np.array([2.0, 3.0, 4.0]))

    def loss(vector):
        line = unravel(vector)
        return line.count * line.slope * line.knots[1]

    assert_tree(adsil.grad(loss)(flat), np.array([20.0, 0.0, 10.0]))
    for f in (loss, adsil.grad(loss)):
        with pytest.raises(ValueError, match="has 3 floats, but the vector has 2"):
            f(flat[:2])


NUMBERS = st.floats(-9, 9)
TREES = st.recursive(
    NUMBERS
    | st.none()
    | arrays(float, array_shapes(min_dims=0, min_side=0, max_side=3), elements=NUMBERS),
    lambda parts: (
        st.lists(parts, max_size=3)
        | st.tuples(parts, st.integers(0, 5))
        | st.dictionaries(st.sampled_from("abc"), parts)
    ),
    max_leaves=6,
)


def doubled(tree):
    flat, unravel = adsil.ravel_pytree(tree)
    return flat, unravel(2 * flat), adsil.std_basis(tree)


def twice(tree):
    if isinstance(tree, dict):
        return {key: twice(part) for key, part in tree.items()}
    if isinstance(tree, list | tuple):
        return type(tree)(map(twice, tree))
    return tree if tree is None or type(tree) is int else 2 * tree


@settings(max_examples=20)
@given(TREES)
def test_ravelling_any_tree_inside_and_outside(tree):
    outside = doubled(tree)
    assert_tree(outside[1], twice(tree))
    assert_tree(adsil.jit(doubled)(tree), outside)


def polar(point, origin):
    east, north = point[0] - origin[0], point[1] - origin[1]
    return np.array([np.hypot(east, north), np.arctan2(north, east)])


@MODES
def test_a_small_jacobian_in_a_loop_can_be_differentiated(jacobian):
    def spread(origin, points):
        return sum(np.sum(jacobian(polar)(point, origin) ** 2) for point in points)

    origin, points = np.array([0.3, -0.2]), np.random.default_rng(0).uniform(1.0, 3.0, (100, 2))
    squares = np.sum((points - origin) ** 2, axis=1)
    value, gradient = adsil.value_and_grad(spread)(origin, points)
    np.testing.assert_allclose(value, np.sum(1.0 + 1.0 / squares))
    np.testing.assert_allclose(gradient, 2.0 * squares**-2 @ (points - origin))
