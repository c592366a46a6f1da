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
    counts = sum(steps) + sum(signs) + len(steps)
    rest = sum(positive) + running[-1] + sum(changed) + sum(shortened)
    return min(squares) + np.sum(np.array(cubes)) + counts + rest + squares[n]


def test_values_slopes_and_errors_are_those_of_lists():
    compiled = adsil.value_and_grad(lists)
    rng = np.random.default_rng(0)
    for size, n in [(1, 0), (3, -2), (5, 4), (40, 17)]:
        x = rng.normal(size=size)
        expected = 3 * x**2 + (x > 0) + 6.0
        expected[0] -= 2.0
        expected[-1] += 2.0 - 3.0
        for i in (np.argmin(x**2), n):
            expected[i] += 2 * x[i]
        value, gradient = compiled(x, n)
        assert value == pytest.approx(lists(x, n), rel=1e-13)
        np.testing.assert_allclose(gradient, expected, rtol=1e-12, atol=1e-13)
    for size, n in [(0, 0), (3, 3)]:
        with pytest.raises(IndexError, match="list"):
            compiled(np.ones(size), n)


def test_second_derivatives_pass_through_a_comprehension():
    x = np.array([1.0, -2.0, 0.5])
    hessian = adsil.hessian(lambda x: max([v**4 for v in x]) + sum([v**3 for v in x]))
    np.testing.assert_allclose(hessian(x), np.diag(6 * x + [0.0, 48.0, 0.0]))
