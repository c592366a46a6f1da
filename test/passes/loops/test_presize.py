"""Lists of numbers that become arrays, and those that must not."""

import numpy as np
import pytest

import adsil


def lists(x, n):
    squares = [v * v for v in x]
    cubes = [s * x[i] for i, s in enumerate(squares)]
    signs = [v > 0 for v in x]
    steps = [i * i for i in range(n)]
    positive = [v for v in x if v > 0]
    running = []
    for i in range(len(x)):
        running.append(x[i] + (running[-1] if i else 0.0))
    changed = [2.0 * v for v in x]
    changed[0] = changed[-1]
    shortened = [3.0 * v for v in x]
    shortened.pop()
    pairs = [(i, v * v, v > 0) for i, v in enumerate(x)]
    maybe = [(None if v > 0 else v, 1.0) for v in x[: len(x) // 2]]
    left, right = [], []
    for v in x:
        left.append(v)
        right.append(2.0 * v)
    more = pairs[0][1] + sum(s * i * is_up for i, s, is_up in pairs) + np.dot(left, right)
    more += sum(b if a is None else a for a, b in maybe)
    counts = more + sum(steps) + sum(signs) + len(steps)
    rest = sum(positive) + running[-1] + sum(changed) + sum(shortened)
    return min(squares) + np.sum(np.array(cubes)) + counts + rest + squares[n]


def test_values_slopes_and_errors_are_those_of_lists():
    compiled = adsil.value_and_grad(lists)
    rng = np.random.default_rng(0)
    for size, n in [(1, 0), (3, -2), (5, 4), (40, 17)]:
        x = rng.normal(size=size)
        expected = 3 * x**2 + (x > 0) + 6.0
        expected += 2 * x * np.arange(size) * (x > 0) + 4 * x
        expected[: size // 2] += x[: size // 2] <= 0
        expected[0] += 2 * x[0] - 2.0
        expected[-1] += 2.0 - 3.0
        for i in (np.argmin(x**2), n):
            expected[i] += 2 * x[i]
        value, gradient = compiled(x, n)
        assert value == pytest.approx(lists(x, n), rel=1e-13)
        np.testing.assert_allclose(gradient, expected, rtol=1e-12, atol=1e-13)
    for size, n in [(0, 0), (3, 3)]:
        with pytest.raises(IndexError, match="list"):
            compiled(np.ones(size), n)


def tuples(x):
    points = [(v * v, i, 3.0 * v) for i, v in enumerate(x)]
    return points[1][2] + points[-1][0] + sum(a * i + b for a, i, b in points)


def test_each_part_of_a_tuple_keeps_its_place():
    x = np.array([1.0, -2.0, 0.5])
    value, gradient = adsil.value_and_grad(tuples)(x)
    assert value == tuples(x)
    np.testing.assert_array_equal(gradient, 2 * x * [0, 1, 3] + [3, 6, 3])


def test_second_derivatives_pass_through_a_comprehension():
    x = np.array([1.0, -2.0, 0.5])
    hessian = adsil.hessian(lambda x: max([v**4 for v in x]) + sum([v**3 for v in x]))
    np.testing.assert_allclose(hessian(x), np.diag(6 * x + [0.0, 48.0, 0.0]))
