"""The program's own arithmetic is rounded as written: its value is NumPy's to the bit."""

import numpy as np
import pytest

import adsil


def squares_cancel(x, y):
    d = x * x
    d -= y * y
    d += x * y
    return d


def small_squares_cancel(x, y):
    d = np.array([x[0] * x[0], x[1] * x[1]])
    d -= np.array([y[0], y[1]]) * y[0]
    return d


def updates_keep_their_order(x, y):
    total = np.ones(2)
    for i in range(len(x) - 1):
        total += x[i : i + 2] * 1e16
        total -= y[i : i + 2] * 1e16
    return total


def one_element_is_updated(x, y):
    total = np.full(3, 1e8)
    for i in range(len(x)):
        total[1:2] += x[i : i + 1] * y[i]
    return total


def neighbours_are_updated(x, y):
    total = x * 1e3
    for i in range(len(x) - 1):
        total[i : i + 1] += x[i : i + 1] * 0.3
        total[i + 1 : i + 2] += y[i : i + 1] * 0.7
    return total


def scattered(x, y):
    total = np.full(3, 1e8)
    np.add.at(total, np.arange(len(x)) % 3, x * y)
    return total


def loop_sums(x, y):
    dot = gap = some = 0.0
    for i in range(len(x)):
        dot += x[i] * y[i]
    for i in range(len(x)):
        gap += x[i] * x[i]
        gap -= y[i] * y[i]
    for i in range(len(x)):
        if x[i] > 0.3:
            some += x[i] / y[-1]
    return np.array([dot, gap, some])


def products_in_a_sum(x, y):
    """Two terms have one order, so only a fused product could change their sum."""
    left, right = np.stack([x, y]), np.stack([y, -x])
    return np.sum(left * right, axis=0)


PROGRAMS = (
    squares_cancel,
    small_squares_cancel,
    updates_keep_their_order,
    one_element_is_updated,
    neighbours_are_updated,
    scattered,
    loop_sums,
    products_in_a_sum,
)


def run_all(x, y):
    results = [program(x, y) for program in PROGRAMS]
    return sum([result[0] for result in results]), results


@pytest.mark.parametrize(
    "transform", [adsil.jit, lambda f: adsil.grad(f, has_aux=True)], ids=["jit", "grad"]
)
def test_values_are_numpys_to_the_bit(transform):
    x = np.linspace(0.1, 1, 203)
    _, found = transform(run_all)(x, x.copy())
    for program, result in zip(PROGRAMS, found, strict=True):
        np.testing.assert_array_equal(result, program(x, x.copy()), err_msg=program.__name__)
