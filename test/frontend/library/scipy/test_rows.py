"""Each row of rows.txt gives SciPy's value, and the derivatives of finite differences.

All of it takes minutes, so without ADSIL_TEST_ALL=1 only some rows of each family run.
"""

import os

import numpy as np
import pytest
from support.library_cases import (
    arguments,
    assert_same,
    flat,
    function_of,
    leaves,
    moved,
    random_like,
    slope,
)
from support.scipy_cases import FAMILIES, NAMES

import adsil

ROWS = {f"{name}:{k}": row for name, rows in FAMILIES.items() for k, row in enumerate(rows)}

pytestmark = pytest.mark.filterwarnings("ignore")


def rows(usual):
    chosen = list(ROWS) if os.environ.get("ADSIL_TEST_ALL") else usual.split()
    return pytest.mark.parametrize("row", [ROWS[name] for name in chosen], ids=chosen)


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setenv("ADSIL_OPT", "0")


def along_a_line(row):
    """The row's function of its floats, those, a direction, and each result's slope that way."""
    function, (floats, others) = function_of([row], NAMES), arguments()
    direction = random_like(floats, np.random.default_rng(0))
    slopes = slope(lambda h: flat(function(moved(floats, direction, h), others)), 1e-4)
    return lambda floats: function(floats, others), floats, direction, slopes


@rows("special:4 stats:7 interpolate:0 interpolate:10 linalg:0 sparse:2 signal:2 filters:0")
def test_value_and_pullback(row):
    function, floats, direction, slopes = along_a_line(row)
    results, pullback = adsil.vjp(function, floats)
    assert_same(leaves(results), leaves(function(floats)), row)
    for seed in range(3):
        weights = random_like(results, np.random.default_rng(seed))
        expected = np.nansum(flat(weights, is_cotangent=True) * slopes)
        assert flat(pullback(weights)[0]) @ flat(direction) == pytest.approx(expected, 1e-6, 1e-6)


@rows("linalg:4 rotations:2 distances:0 summaries:0 summaries:1 polynomials:0")
def test_tangent(row):
    function, floats, direction, slopes = along_a_line(row)
    found = flat(adsil.jvp(function, (floats,), (direction,))[1])
    np.testing.assert_allclose(found[~np.isnan(slopes)], slopes[~np.isnan(slopes)], 1e-6, 1e-7)
