"""vmap gives what a Python loop over the lanes gives."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import adsil

X = np.array([0.3, 1.7, -0.8, 2.5])
M = np.arange(24.0).reshape(2, 3, 4) / 7


def spring(stiffness, steps):
    x, v = 1.0, 0.0
    for _ in range(steps):
        v -= 0.05 * (stiffness * math.sin(x) + (0.2 * v if v > 0 else 0.1 * v))
        x += 0.05 * v
    return x


def newton(a):
    x, steps = a, 0
    while abs(x * x - a) > 1e-12:
        x, steps = (x + a / x) / 2, steps + 1
    return x, steps


def slope(f, x, step=1e-6):
    return (f(x + step) - f(x - step)) / (2 * step)


@pytest.mark.parametrize("count", [0, 1, 64, 131])
def test_gradient_of_a_time_stepping_model(count):
    k = np.linspace(0.5, 2, count)
    found = adsil.vmap(adsil.grad(spring), (0, None))(k, 40)
    assert found.shape == (count,)
    assert_allclose(found, [slope(lambda k: spring(k, 40), each) for each in k], atol=1e-7)


def test_gradient_of_a_mapped_model():
    def total(k, scale):
        return np.sum(adsil.vmap(lambda k: spring(k * scale, 30))(k) ** 2)

    k = np.linspace(0.5, 2, 70)
    by_k, by_scale = adsil.grad(total, (0, 1))(k, 1.1)
    wanted = np.array([slope(lambda k: spring(k, 30) ** 2, each * 1.1) for each in k])
    assert_allclose(by_k, 1.1 * wanted, atol=1e-7)
    assert by_scale == pytest.approx(k @ wanted)


def test_a_state_that_is_an_array():
    def diffuse(u):
        for _ in range(25):
            u = u + 0.1 * (np.roll(u, 1) - u * u)
        return u

    rows, mapped = np.linspace(0, 1, 350).reshape(70, 5), adsil.vmap(diffuse)
    for some in (rows[:3], rows):
        assert_allclose(mapped(some), list(map(diffuse, some)))


def test_trip_counts_differ():
    a = np.array([1.0, 2.0, 1e6, 0.25])
    roots, steps = adsil.vmap(newton)(a)
    assert_allclose(roots, np.sqrt(a))
    assert steps.tolist() == [newton(each)[1] for each in a]
    counts = np.array([0, 3, 17, 5])
    assert_allclose(adsil.vmap(spring)(X, counts), list(map(spring, X, counts)))


def test_temporaries_whose_size_differs():
    def head(row, n):
        return np.sum(row[:n] * np.arange(n))

    counts = np.array([0, 4, 2])
    assert_allclose(adsil.vmap(head)(M[0], counts), list(map(head, M[0], counts)))


@pytest.mark.parametrize(("in_axis", "out_axis"), [(1, 2), (-1, -2)])
def test_axes(in_axis, out_axis):
    def f(m):
        return m.reshape(-1)[::-1].reshape(m.shape) * m[0, 1]

    wanted = np.stack([f(m) for m in np.moveaxis(M, in_axis, 0)], out_axis)
    assert_allclose(adsil.vmap(f, in_axis, out_axis)(M), wanted)


class Pair(NamedTuple):
    a: float
    b: float


@dataclass
class Car:
    mass: float
    drag: float
    name: str = "car"


def test_trees_of_axes():
    def f(car, table, *, gain):
        return {"force": car.mass * table["pair"].a * gain, "rest": (car.drag, table["pair"].b, 7)}

    in_axes = Car(0, None, None), {"pair": Pair(None, 1)}
    mapped = adsil.vmap(f, in_axes, {"force": 0, "rest": (None, 1, 0)})
    found = mapped(Car(X, 0.3), {"pair": Pair(2.0, M[0])}, gain=X)
    assert_allclose(found["force"], 2 * X * X)
    assert found["rest"][0] == 0.3
    assert_array_equal(found["rest"][1], M[0])
    assert_array_equal(found["rest"][2], [7] * 4)


def test_nested():
    table = adsil.vmap(adsil.vmap(spring, (0, None)), (None, 0))(X, np.array([2, 9]))
    assert_allclose(table, [[spring(k, n) for k in X] for n in (2, 9)])


def test_a_list_that_grows_is_stacked_item_by_item():
    def history(x, steps):
        states = []
        for step in range(steps):
            x = x * 0.5 + 1
            states.append((x, step))
        return states

    found = adsil.vmap(history, (0, None))(X, 30)
    assert len(found) == 30
    assert_allclose(found[2][0], history(X, 3)[2][0])
    assert found[2][1].tolist() == [2] * 4


@pytest.mark.parametrize("transform", [adsil.vmap, adsil.pmap])
def test_lanes_change_their_own_arguments(transform):
    def step(row, car):
        row[0] += car.mass
        car.drag = car.drag * 2

    rows, car = M[0].copy(), Car(np.ones(3), np.arange(3.0))
    assert transform(step)(rows, car) is None
    assert_allclose(rows, M[0] + [1, 0, 0, 0])
    assert_allclose(car.drag, [0, 2, 4])


def curve(x):
    return np.sin(x) * x[::-1]


JACOBIAN = np.diag(np.cos(X) * X[::-1]) + np.diag(np.sin(X))[:, ::-1]


@pytest.mark.parametrize("transform", [adsil.vmap, adsil.pmap])
@pytest.mark.parametrize("around", [lambda f: f, adsil.jit], ids=["outside", "inside"])
def test_a_mapped_pullback_gives_the_jacobian(transform, around):
    def jacobian(x):
        y, pullback = adsil.vjp(curve, x)
        return transform(pullback)(adsil.std_basis(y))[0]

    assert_allclose(around(jacobian)(X), JACOBIAN)


def test_jacobians_inside_and_outside():
    rows = np.array([X, X])
    assert_allclose(adsil.vmap(adsil.jacrev(curve))(rows), [JACOBIAN] * 2)
    whole = adsil.jacfwd(adsil.vmap(curve))(rows)
    assert_allclose(whole, np.einsum("ac,bd->abcd", np.eye(2), JACOBIAN))


def test_linear_algebra():
    matrices = np.array([[[2.0, 1], [1, 3]], [[4.0, 0], [1, 1]]])
    found = adsil.vmap(adsil.grad(lambda a: np.log(np.linalg.det(a @ a))))(matrices)
    assert_allclose(found, 2 * np.linalg.inv(matrices).transpose(0, 2, 1), atol=1e-12)


def test_recursion():
    def power(x, n):
        return 1.0 if n == 0 else x * power(x, n - 1)

    assert_allclose(adsil.vmap(power)(X, np.arange(4)), X ** np.arange(4))


def test_a_branch_not_taken_does_not_fail():
    def f(row, i):
        return row[i] if i < len(row) else -1.0

    assert_allclose(adsil.vmap(f)(M[0], np.array([1, 99, 2])), [M[0, 0, 1], -1, M[0, 2, 2]])


def test_sizes_that_differ():
    with pytest.raises(ValueError, match="axis 0 of x has 4, and axis 1 of y has 3"):
        adsil.vmap(lambda x, y: x + y, (0, 1))(X, M)
    with pytest.raises(ValueError, match="size 1 in one lane and 2 in another"):
        adsil.vmap(lambda n: np.zeros(n))(np.array([1, 2]))


@pytest.mark.parametrize("transform", [adsil.vmap, adsil.pmap])
def test_lanes_may_not_write_what_they_share(transform):
    def add(x, total):
        total[0] += x

    total = np.zeros(1)
    with pytest.raises(
        adsil.CompileError, match=r"writes to .*which they share\n.*total\[0\] \+= x"
    ):
        transform(add, in_axes=(0, None))(X, total)
    with pytest.raises(adsil.CompileError, match="changes a list"):
        transform(lambda x, seen: seen.append(x), in_axes=(0, None))(X, [])
    rows = M[0].copy()
    with pytest.raises(ValueError, match="shares memory"):
        transform(lambda x, row: add(x[0], row), in_axes=(None, 0))(rows[0], rows)


@pytest.mark.parametrize(
    ("options", "args", "message"),
    [
        ({}, (1.0,), "cannot map over x, which is of type float"),
        ({"in_axes": 1}, (X,), "in_axes names axis 1, but x has rank 1"),
        ({"in_axes": (0, 0)}, (X,), "an entry for each of the 1 positional"),
        ({"in_axes": ({"a": 0},)}, ({"b": X},), "x is a dict with 'b', but its axes list 'a'"),
        ({"in_axes": None}, (X,), "no array to map over"),
        ({"out_axes": 1}, (X,), "out_axes names axis 1"),
        ({"out_axes": None}, (X,), "out_axes=None differs from lane to lane"),
    ],
)
def test_bad_axes(options, args, message):
    with pytest.raises(adsil.CompileError, match=message):
        adsil.vmap(lambda x: x, **options)(*args)


def test_axes_of_the_wrong_type():
    with pytest.raises(TypeError, match=r"in_axes\[1\] is 'rows'"):
        adsil.vmap(spring, (0, "rows"))


def test_an_empty_axis_keeps_the_other_sizes():
    assert adsil.vmap(lambda row: row * 2)(np.zeros((0, 3))).shape == (0, 3)


def test_lanes_that_meet_may_share_a_pullback_and_a_list():
    def f(x, n):
        shifts = [0.5 * k for k in range(n)]
        y, pullback = adsil.vjp(curve, x)
        total = adsil.pmap(lambda row: adsil.psum(pullback(row)[0] + shifts[2], "i"), "i")
        return total(adsil.std_basis(y))[0]

    assert_allclose(adsil.jit(f)(X, 30), JACOBIAN.sum(axis=0) + 4)


def test_errors_in_vector_lanes():
    def decay(x, k):
        for _ in range(30):
            x = x - 1 / x
            if k > 0:
                assert x > -k, f"fell to {x}"
        return x

    mapped, start = adsil.vmap(decay), np.full(100, 50.0)
    assert_allclose(mapped(start, start), [decay(50.0, 50.0)] * 100)
    start[77] = 0.5
    with pytest.raises(AssertionError, match=r"fell to -1\.5"):
        mapped(start, np.ones(100))
    with pytest.raises(ValueError, match="math domain error"):
        adsil.vmap(spring, (0, None))(np.array([1, np.inf, 2]), 5)


def test_a_lanes_sizes_are_known_inside_other_transforms():
    def volume(a, b):
        return np.cross(a[:3], b) @ np.ones(3)

    found = adsil.vmap(adsil.grad(volume, 1))(M[0], M[1, :, :3])
    assert_allclose(found, np.cross(np.ones(3), M[0, :, :3]))


def test_the_primal_of_a_hessian_stays_uniform_past_an_early_exit():
    def fixed_point(x, n):
        value = np.zeros(n)
        for _ in range(500):
            following = x[1] + x[0] * value
            if np.abs(following - value).max() < 1e-14:
                break
            value = following
        return value.mean()

    assert_allclose(adsil.hessian(fixed_point)(np.array([0.5, 3.0]), 2), [[48, 4], [4, 0]])


def test_a_lane_may_write_to_a_row_whose_size_it_takes_from_the_whole():
    def f(row):
        items = enumerate(row)
        row[-1] = 5.0
        return list(items)[-1][1]

    assert adsil.jit(lambda a: adsil.vmap(f)(a[None]))(np.ones(4)).tolist() == [5.0]
