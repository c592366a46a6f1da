"""`min` and `max` of a generator, of which only the winner is reversed."""

import numpy as np
import pytest

import adsil


def nearest_and_farthest(centres, point):
    near = min(np.sum((c - point) ** 2) for c in centres)
    return near + 3.0 * max(np.sum((c - point) ** 2) for c in centres)


def test_the_winner_has_the_slope_and_a_tie_the_mean_of_its_sides():
    compiled = adsil.value_and_grad(nearest_and_farthest)
    point = np.zeros(40)
    for lengths, weights in [
        ([1.0, 2.0, 3.0], [1.0, 0.0, 3.0]),
        ([3.0, 2.0, 1.0], [3.0, 0.0, 1.0]),
        ([2.0], [4.0]),
        ([1.0, -1.0, 3.0], [0.5, 0.5, 3.0]),
        ([3.0, 1.0, -3.0], [1.5, 1.0, 1.5]),
        ([2.0, -2.0, 1.0, 3.0], [0.0, 0.0, 1.0, 3.0]),
    ]:
        centres = np.outer(lengths, np.ones(40))
        value, gradient = compiled(centres, point)
        assert value == nearest_and_farthest(centres, point)
        np.testing.assert_allclose(gradient, 2.0 * centres * np.c_[weights], atol=1e-6)
    with pytest.raises(ValueError, match="empty"):
        compiled(np.zeros((0, 40)), point)


def test_a_nan_or_an_infinity_wins_only_where_it_does_in_python():
    def f(x):
        return min((2.0 * v for v in x), default=7.0)

    compiled = adsil.value_and_grad(f)
    for x, wanted in [
        ([np.nan, 1.0], [2.0, 0.0]),
        ([3.0, np.nan, 1.0], [0.0, 0.0, 2.0]),
        ([np.inf], [2.0]),
        ([], []),
    ]:
        value, gradient = compiled(np.array(x))
        np.testing.assert_array_equal(value, f(x))
        np.testing.assert_array_equal(gradient, wanted)


def test_a_candidate_that_loses_still_has_its_indices_checked():
    def f(x, picks):
        return max(sum(x[k] ** 2 for k in row) for row in picks)

    compiled, x = adsil.grad(f), np.arange(1.0, 5.0)
    picks = np.repeat([[0, 1], [2, -1], [1, 1]], 20, axis=1)
    np.testing.assert_allclose(compiled(x, picks), [0.0, 0.0, 120.0, 160.0])
    picks[2, 30] = 4
    with pytest.raises(IndexError, match="index 4 "):
        compiled(x, picks)
