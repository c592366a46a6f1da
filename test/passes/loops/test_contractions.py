"""The gradient of a matrix product that is written as three loops, against its closed form."""

import numpy as np
import pytest

import adsil


def by_sums(a, b, w):
    total = 0.0
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            s = 0.0
            for k in range(a.shape[1]):
                s += a[i, k] * b[k, j]
            if w[i, j] > 0.0:
                total += w[i, j] * s
    return total


def by_elements(a, b, w):
    c = np.zeros(w.shape)
    for j in range(b.shape[1]):
        for i in range(a.shape[0] - 1, -1, -1):
            for k in range(a.shape[1]):
                c[i, j] += a[i, k] * b[k, j]
    return np.sum(np.where(w > 0.0, w * c, 0.0))


def by_rows(a, b, w):
    c = np.zeros(w.shape[::-1])
    for k in range(a.shape[1]):
        for i in range(a.shape[0]):
            for j in range(b.shape[1]):
                c[j, i] += b[k, j] * a[i, k]
    return np.sum(np.where(w > 0.0, w * c.T, 0.0))


@pytest.mark.parametrize("f", [by_sums, by_elements, by_rows])
def test_two_products_with_masks_and_empty_sizes(f):
    normal = np.random.default_rng(0).normal
    compiled = adsil.value_and_grad(f, argnums=(0, 1))

    def check(a, b, w):
        value, (da, db) = compiled(a, b, w)
        np.testing.assert_allclose(value, np.sum(np.maximum(w, 0.0) * (a @ b)), atol=1e-12)
        np.testing.assert_allclose(da, np.maximum(w, 0.0) @ b.T, atol=1e-12)
        np.testing.assert_allclose(db, a.T @ np.maximum(w, 0.0), atol=1e-12)

    a, b, w = normal(size=(70, 9)), normal(size=(9, 67)), normal(size=(70, 67))
    check(a, b, w)
    check(a[:, :0], b[:0], w)
    with pytest.raises(IndexError, match="index 8 "):
        compiled(a, b[:8], w)

    w[3], w[:, 65] = -1.0, -1.0
    wanted = np.maximum(w, 0.0) @ b.T, a.T @ np.maximum(w, 0.0)
    a[3], b[:, 65] = np.nan, np.inf
    for found, expected in zip(compiled(a, b, w)[1], wanted, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-12)


def test_the_product_is_rounded_as_written_and_may_be_a_square():
    def square(a):
        c = np.zeros(a.shape)
        for i in range(len(a)):
            for j in range(len(a)):
                for k in range(len(a)):
                    c[i, j] += a[i, k] * a[k, j]
        return np.sum(c), c

    a = np.random.default_rng(1).normal(size=(11, 11))
    gradient, c = adsil.grad(square, has_aux=True)(a)
    np.testing.assert_array_equal(c, square(a)[1])
    np.testing.assert_allclose(gradient, a.sum(axis=1) + a.sum(axis=0)[:, None], atol=1e-12)
