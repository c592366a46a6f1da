"""Iterations that run as the lanes of vectors give what they give one by one."""

import math

import numpy as np
import pytest
from support import random_nests

import adsil


@pytest.mark.parametrize("seed", [1, 5, 8])
def test_random_nests_agree_with_python_and_the_unoptimised_program(seed):
    random_nests.check(seed)


def nearest(centres, points):
    cost = 0.0
    for point in points:
        cost += np.min(np.sum((centres - point) ** 2, axis=1))
    return cost


def test_a_search_across_points_whatever_size_came_first(monkeypatch):
    normal = np.random.default_rng(0).normal
    centres, points = normal(size=(11, 8)), normal(size=(5003, 8))
    compiled = adsil.value_and_grad(nearest)
    compiled(centres, points[:100])
    value, gradient = compiled(centres, points)
    winners = np.argmin(np.sum((points[:, None] - centres) ** 2, axis=2), axis=1)
    wanted = np.zeros_like(centres)
    np.add.at(wanted, winners, 2.0 * (centres[winners] - points))
    np.testing.assert_allclose(value, np.sum((centres[winners] - points) ** 2))
    np.testing.assert_allclose(gradient, wanted, atol=1e-9)
    monkeypatch.setenv("ADSIL_NUM_THREADS", "1")
    np.testing.assert_array_equal(compiled(centres, points)[1], gradient)


def test_sums_keep_their_order_and_the_first_failure_is_the_one_reported():
    def f(m, y):
        total = 0.0
        for i in range(len(m)):
            row = 0.0
            for j in range(m.shape[1]):
                row += math.sqrt(m[i, j])
            if row > 2.0:
                total += row * y[i]
        return total

    rng = np.random.default_rng(1)
    m, y = rng.uniform(0.0, 1.0, (45, 3)), 10.0 ** rng.uniform(-9, 9, 45)
    with random_nests.eagerly():
        compiled = adsil.jit(f)
        assert compiled(m, y) == f(m, y)
        m[18], m[21, 0] = 1.0, -1.0  # the later row fails at an earlier step
        with pytest.raises(IndexError, match="index 18 "):
            compiled(m, y[:18])
        with pytest.raises(ValueError, match="math domain error"):
            compiled(m, y)


def test_a_search_runs_ahead_of_a_loop_that_cannot_be_widened():
    def f(centres, points):
        return sum([np.linalg.norm(centres - point, axis=1).min() for point in points])

    centres, points = np.split(np.random.default_rng(2).normal(size=(305, 2)).astype("f4"), [5])
    offsets = centres - points[:, None]
    winners = np.argmin(np.sum(offsets**2, axis=2), axis=1)
    nearest = offsets[np.arange(300), winners]
    wanted = np.zeros((5, 2))
    np.add.at(wanted, winners, nearest / np.linalg.norm(nearest, axis=1, keepdims=True))
    with random_nests.eagerly():
        np.testing.assert_allclose(adsil.grad(f)(centres, points), wanted, atol=1e-3)


def test_each_lane_has_its_own_array_and_a_masked_infinite_slope_passes_nothing_back():
    def f(m):
        total = 0.0
        for i in range(len(m)):
            roots = np.zeros(m.shape[1])
            for j in range(m.shape[1]):
                roots[j] = np.sqrt(m[i, j])
            row = 0.0
            for j in range(m.shape[1]):
                if roots[j] > 1.0:
                    row += roots[j]
            total += row
        return total

    m = np.random.default_rng(3).choice([0.0, 0.25, 4.0, 16.0], (21, 3))
    with random_nests.eagerly():
        gradient = adsil.grad(f)(m)
    np.testing.assert_array_equal(gradient, (m == 4.0) / 4 + (m == 16.0) / 8)


def test_indices_that_wrap_round_at_every_length():
    def f(x, y):
        n, total = len(x), np.sum(np.roll(x, 2) * np.roll(y, -1))
        for i in range(n):
            total -= x[(i + 2) % n] * y[i - 1] if i else 3.0 * x[i]
        return total

    with random_nests.eagerly():
        compiled = adsil.value_and_grad(f)
        for n in (29, 1, 2, 3, 4):
            x, y = np.random.default_rng(n).normal(size=(2, n))
            wanted = np.roll(y, -3) - 3.0 * (np.arange(n) == 0)
            np.subtract.at(wanted, (np.arange(1, n) + 2) % n, y[:-1])
            value, gradient = compiled(x, y)
            np.testing.assert_allclose(value, f(x, y))
            np.testing.assert_allclose(gradient, wanted, atol=1e-14)


@pytest.mark.parametrize("rows", [3, 10, 13])
def test_a_small_product_along_a_long_axis(rows):
    a, b = np.random.default_rng(rows).normal(size=(2, rows, 203))
    np.testing.assert_allclose(adsil.jit(np.matmul)(a, b[1:].T), a @ b[1:].T, atol=1e-12)


def test_a_product_whose_rows_are_fewer_than_its_chunks_could_be():
    def f(a, b):
        c = np.zeros((len(a), len(a)))
        for i in range(len(a)):
            for j in range(len(a)):
                for k in range(len(b)):
                    c[i, j] += a[i, k] * b[k, j]
        return c

    compiled, normal = adsil.jit(f), np.random.default_rng(2).normal
    for rows, terms in [(27, 3000), (5, 4)]:
        a, b = normal(size=(rows, terms)), normal(size=(terms, rows))
        np.testing.assert_allclose(compiled(a, b), a @ b, atol=1e-10)
        with pytest.raises(IndexError, match=f"index {rows - 1} "):
            compiled(a, b[:, :-1].copy())
