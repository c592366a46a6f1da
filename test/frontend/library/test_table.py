"""Each row of the table in cases/ gives NumPy's value, and the slope of finite differences.

All of it takes minutes, so the slowest rows, and most of -O2 and of forward mode, run only with
ADSIL_TEST_ALL=1.
"""

import os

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
    f"{family}:{start + 1}": rows[start : start + count]
    for family, rows in TABLE.items()
    for count in [1 if family == "complex" else ROWS_A_FUNCTION]  # its rows are long
    for start in range(0, len(rows), count)
}
SLOWEST = ("scipy:1", "calculus:7", "selecting:19", "statistics:7", "statistics:13")

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def batches(usual):
    """Runs a test on the batches that `usual` gives for each level, or on all at every level."""
    chosen = dict.fromkeys("0g2", BATCHES) if os.environ.get("ADSIL_TEST_ALL") else usual
    pairs = {f"{name}-O{level}": (name, level) for level in chosen for name in chosen[level]}
    return pytest.mark.parametrize("rows", pairs.values(), ids=pairs, indirect=True)


@pytest.fixture
def rows(request, monkeypatch):
    name, level = request.param
    monkeypatch.setenv("ADSIL_OPT", level)
    return BATCHES[name]


def slopes_of(function, direction):
    """Of each row's floats. One that is NaN has no slope to speak of."""
    floats, others = arguments()
    sizes = [len(flat(result)) for result in function(floats, others)]
    slopes = slope(lambda h: flat(function(moved(floats, direction, h), others)))
    return np.split(slopes, np.cumsum(sizes)[:-1])


@batches({"0": [name for name in BATCHES if name not in SLOWEST], "2": ["math:1", "ufuncs:7"]})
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
        expected = np.nansum(flat(weights[number], is_cotangent=True) * slopes)
        assert flat(gradient) @ flat(direction) == pytest.approx(expected, 1e-7, 1e-7), row


@batches({"0": [name for name in BATCHES if "complex" not in name][::6], "2": ["math:1"]})
def test_tangent(rows):
    function = function_of(rows)
    floats, others = arguments()
    direction = random_like(floats, np.random.default_rng(1))
    _, tangents = adsil.jvp(lambda floats: function(floats, others), (floats,), (direction,))
    for row, found, wanted in zip(rows, tangents, slopes_of(function, direction), strict=True):
        defined = ~np.isnan(wanted)
        np.testing.assert_allclose(flat(found)[defined], wanted[defined], 1e-7, 1e-7, err_msg=row)
