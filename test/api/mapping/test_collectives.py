"""Collectives mean the same under vmap and pmap, and have the derivatives of their closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import adsil

X = np.array([0.3, 1.7, -0.8, 2.5, 1.1])
ROWS = np.sin(np.arange(15.0)).reshape(5, 3)
TRANSFORMS = pytest.mark.parametrize("transform", [adsil.vmap, adsil.pmap])


@TRANSFORMS
def test_values(transform):
    def f(x, row):
        tree = {"x": x, "row": row, "index": adsil.axis_index("i"), "big": x > 1}
        return (
            adsil.psum(tree, "i"),
            adsil.pmean(tree, "i"),
            adsil.pmax(tree, "i"),
            adsil.pmin(tree, "i"),
            adsil.all_gather(tree, "i"),
            adsil.psum(1, "i"),
        )

    *found, size = transform(f, axis_name="i", out_axes=None)(X, ROWS)
    whole = {"x": X, "row": ROWS, "index": np.arange(5), "big": X > 1}
    for tree, name in zip(found, ["sum", "mean", "max", "min", None], strict=True):
        for key, leaf in whole.items():
            wanted = getattr(leaf, name)(axis=0) if name else leaf
            assert_allclose(tree[key], wanted, err_msg=f"{name} {key}")
            assert np.asarray(tree[key]).dtype == wanted.dtype
    assert size == 5


def each(x, row):
    top = adsil.pmax(row, "i")
    neighbour = adsil.all_gather(x, "i")[adsil.axis_index("i") - 1]
    return x * adsil.psum(x * x, "i") + np.sum(top * row) + neighbour * adsil.pmin(x, "i")


def together(x, rows):
    return np.sum(x * np.sum(x * x) + rows @ rows.max(axis=0) + np.roll(x, 1) * x.min())


def differences(f, x, step=1e-6):
    nudges = np.eye(x.size).reshape(-1, *x.shape) * step
    return np.array([f(x + d) - f(x - d) for d in nudges]).reshape(x.shape) / (2 * step)


BY_X = differences(lambda x: together(x, ROWS), X)
BY_ROWS = differences(lambda rows: together(X, rows), ROWS)


@TRANSFORMS
@pytest.mark.parametrize("where", ["inside", "outside"])
def test_gradient_is_that_of_the_sum_of_the_lanes(transform, where):
    if where == "inside":
        gradient = transform(adsil.grad(each, (0, 1)), axis_name="i")
    else:
        gradient = adsil.grad(lambda *a: np.sum(transform(each, axis_name="i")(*a)), (0, 1))
    by_x, by_rows = gradient(X, ROWS)
    assert_allclose(by_x, BY_X, atol=1e-7)
    assert_allclose(by_rows, BY_ROWS, atol=1e-7)


@TRANSFORMS
def test_tangents(transform):
    inside = transform(lambda x, row: adsil.jvp(each, (x, row), (x, row))[1], axis_name="i")
    outside = adsil.jvp(transform(each, axis_name="i"), (X, ROWS), (X, ROWS))[1]
    assert_allclose(inside(X, ROWS), outside)
    assert outside.sum() == pytest.approx(BY_X @ X + np.sum(BY_ROWS * ROWS))


@TRANSFORMS
@pytest.mark.parametrize(
    "second", [adsil.hessian, lambda f: adsil.jacrev(adsil.grad(f))], ids=["forward", "reverse"]
)
def test_second_derivatives(transform, second):
    def f(x):
        return np.sum(transform(lambda x: x * adsil.psum(x * x, "i"), axis_name="i")(x))

    assert_allclose(second(f)(X), 2 * (X + X[:, None] + np.eye(5) * X.sum()))


@TRANSFORMS
def test_in_a_loop_that_all_lanes_leave_together(transform):
    def settle(x, limit):
        steps = 0
        while adsil.pmax(abs(x - adsil.pmean(x, "i")), "i") > limit:
            x, steps = (x + adsil.pmean(x, "i")) / 2, steps + 1
        return x, steps

    found, steps = transform(settle, axis_name="i", in_axes=(0, None))(X, 0.01)
    assert steps.tolist() == [8] * 5
    assert_allclose(found, X.mean() + (X - X.mean()) / 2**8)


@TRANSFORMS
def test_in_a_loop_whose_count_is_mapped_but_the_same(transform):
    def f(x, n):
        for _ in range(n):
            x = x * adsil.pmean(x, "i") if n > 1 else x
        return x

    def plain(x):
        for _ in range(3):
            x = x * x.mean()
        return x.sum()

    found = transform(adsil.grad(f), axis_name="i")(X, np.full(5, 3))
    assert_allclose(found, differences(plain, X), atol=1e-7)


@pytest.mark.parametrize("outer", [adsil.vmap, adsil.pmap])
@pytest.mark.parametrize("inner", [adsil.vmap, adsil.pmap])
def test_two_axes(outer, inner):
    def f(x):
        return x * adsil.psum(x, "i") + adsil.psum(x * x, "j") + adsil.axis_index(("i", "j"))

    def plain(x):
        return x * x.sum(axis=0) + (x * x).sum(axis=1)[:, None] + np.arange(15).reshape(5, 3)

    mapped = outer(inner(f, axis_name="j"), axis_name="i")
    value, gradient = adsil.value_and_grad(lambda x: np.sum(mapped(x) ** 2))(ROWS)
    assert value == pytest.approx(np.sum(plain(ROWS) ** 2))
    assert_allclose(gradient, differences(lambda x: np.sum(plain(x) ** 2), ROWS), atol=1e-6)


@TRANSFORMS
def test_in_a_custom_rule(transform):
    @adsil.custom_vjp
    def shared(x):
        return x

    shared.defvjp(lambda x: (x, x), lambda x, ct: (adsil.pmean(ct * x, "i"),))
    mapped = transform(lambda x: shared(x) ** 2, axis_name="i")
    assert_allclose(adsil.grad(lambda x: np.sum(mapped(x)))(X), [np.mean(2 * X * X)] * 5)
    inside = transform(adsil.grad(lambda x: shared(x) ** 2), axis_name="i")
    assert_allclose(inside(X), [np.mean(2 * X * X)] * 5)


@pytest.mark.parametrize("threads", ["1", "2", "3", "16"])
def test_sums_go_in_axis_order(monkeypatch, threads):
    monkeypatch.setenv("ADSIL_NUM_THREADS", threads)
    terms = np.array([1e16, 1.0, 1.0, 1.0, -1e16, 1.0, 1.0])
    assert_array_equal(adsil.pmap(total, "i")(terms), [2.0] * 7)


def test_lanes_are_summed_in_axis_order_too():
    terms = np.tile([1e16, 1.0, 1.0, 1.0, -1e16, 1.0, 1.0], 40)
    assert adsil.vmap(total, axis_name="i")(terms)[0] == np.add.accumulate(terms)[-1]


def total(x):
    return adsil.psum(x, "i")


def metric(loss):
    if "batch" in adsil.axis_names():
        loss = adsil.pmean(loss, "batch")
    return loss


def test_a_function_can_ask_what_it_runs_under():
    assert metric(2.0) == adsil.jit(metric)(2.0) == 2.0
    assert_allclose(adsil.vmap(metric)(X), X)
    assert_allclose(adsil.pmap(metric, "batch")(X), [X.mean()] * 5)


def test_names_are_outermost_first_and_leave_out_private_ones():
    def library(row):
        axis = adsil.private_axis()
        inner = adsil.vmap(lambda x: (adsil.psum(x, axis), adsil.axis_names()), 0, None, axis)
        return inner(row)

    sums, names = adsil.pmap(adsil.vmap(adsil.vmap(library), axis_name="j"), "i")(ROWS[None, None])
    assert names == ("i", "j")
    assert_allclose(sums[0, 0], ROWS.sum(axis=1))
    assert library(X) == (pytest.approx(X.sum()), ())


def test_an_unbound_name_lists_the_bound_ones():
    mapped = adsil.pmap(adsil.vmap(total, axis_name="rows"), "batch")
    with pytest.raises(adsil.CompileError, match=r"name 'i': the names .* are 'batch', 'rows'"):
        mapped(ROWS)
    with pytest.raises(NameError, match="unbound axis name 'i'"):
        total(1.0)


@TRANSFORMS
@pytest.mark.parametrize("x", [[1.0, -1, 1, 1], [1.0, 1, -1, -1], [-1.0, -1, 1, 1]])
def test_a_collective_that_some_lanes_miss(transform, x):
    def f(x):
        return adsil.psum(x, "i") if x > 0 else x

    with pytest.raises(RuntimeError, match=r"\d does not reach this collective") as caught:
        transform(f, axis_name="i")(np.array(x))
    assert 'adsil.psum(x, "i")' in "".join(caught.value.__notes__)


@pytest.mark.parametrize(
    ("outer", "inner", "name"),
    [
        (adsil.vmap, adsil.vmap, "i"),
        (adsil.vmap, adsil.pmap, "j"),
        (adsil.pmap, adsil.vmap, "i"),
        (adsil.pmap, adsil.pmap, "i"),
    ],
)
def test_lanes_of_another_axis_may_stay_out(outer, inner, name):
    def f(x):
        return adsil.psum(x, name) if x > 0 else x

    mapped = outer(inner(f, axis_name="j"), axis_name="i")
    turn = np.transpose if name == "i" else np.asarray
    x = np.array([[1.0, 2], [-1, -2]])
    assert_allclose(turn(mapped(turn(x).copy())), [[3, 3], [-1, -2]])
    with pytest.raises(RuntimeError, match="reach"):
        mapped(turn(np.array([[1.0, 2], [1, -2]])).copy())
