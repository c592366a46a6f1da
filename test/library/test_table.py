"""Each row of the table in cases/ gives NumPy's value, and the slope of finite differences."""

import numpy as np
import pytest
from support.library_cases import (
    TABLE,
    arguments,
    assert_same,
    flat,
    function_of,
    moved,
    random_like,
    slope,
)

import adsil

ROWS_A_FUNCTION = 6
BATCHES = {
    f"{family}:{start + 1}": rows[start : start + ROWS_A_FUNCTION]
    for family, rows in TABLE.items()
    for start in range(0, len(rows), ROWS_A_FUNCTION)
}

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(params=BATCHES)
def rows(request):
    return BATCHES[request.param]


def slopes_of(function, direction):
    """Of each row's floats. One that is NaN has no slope to speak of."""
    floats, others = arguments()
    sizes = [len(flat(result)) for result in function(floats, others)]
    slopes = slope(lambda h: flat(function(moved(floats, direction, h), others)))
    return np.split(slopes, np.cumsum(sizes)[:-1])


def test_value_and_pullback(rows):
    function, rng = function_of(rows), np.random.default_rng(0)
    floats, others = arguments()
    results, pullback = adsil.vjp(lambda floats: function(floats, others), floats)
    wanted = function(floats, others)
    direction = random_like(floats, rng)
    for number, (row, slopes) in enumerate(zip(rows, slopes_of(function, direction), strict=True)):
        assert_same(results[number], wanted[number], row)
        weights = [random_like(result, rng, k == number) for k, result in enumerate(results)]
        (gradient,) = pullback(weights)
        expected = np.nansum(flat(weights[number]) * slopes)
        assert flat(gradient) @ flat(direction) == pytest.approx(expected, 1e-7, 1e-7), row


def test_tangent(rows):
    function = function_of(rows)
    floats, others = arguments()
    direction = random_like(floats, np.random.default_rng(1))
    _, tangents = adsil.jvp(lambda floats: function(floats, others), (floats,), (direction,))
    for row, found, wanted in zip(rows, tangents, slopes_of(function, direction), strict=True):
        defined = ~np.isnan(wanted)
        np.testing.assert_allclose(flat(found)[defined], wanted[defined], 1e-7, 1e-7, err_msg=row)
