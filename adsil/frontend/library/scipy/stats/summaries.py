"""Summaries of samples. This is imported only once the user has imported `scipy.stats`."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
from scipy import special

from adsil.frontend.core.registry import replaces
from adsil.frontend.library.axes import count_along, floats, inexact, require_option
from adsil.frontend.library.primitives import Array, detach, detached, python_call
from adsil.frontend.library.ranges import common_unit, homogeneous

stats = sys.modules["scipy.stats"]


@replaces(stats.gmean)
def gmean(a: Array, axis: Any = 0, *, weights: Array = None, keepdims: Any = False) -> Array:
    a = np.atleast_1d(floats(a))

    shares = None if weights is None else np.broadcast_to(weights, a.shape)
    plain = np.exp(np.average(np.log(a), axis, shares, keepdims=keepdims))
    if not np.any((detached(a) > 1e100) | ((detached(a) < 1e-100) & (detached(a) > 0.0))):
        return plain

    def by_powers(both: Array) -> tuple[Array]:
        """Their curvature is in range where a logarithm's is not."""
        powers = both[0] ** (both[1] / np.sum(both[1], axis, keepdims=True))
        return (np.prod(powers, axis, keepdims=keepdims),)

    unit, shares = common_unit(a), np.ones(a.shape) if shares is None else shares
    both = np.stack((a, shares / np.max(np.abs(detached(shares))) * unit))  # their size is free
    return np.where(np.isfinite(plain), homogeneous(by_powers, both, unit, 1)[0], plain)[()]


@replaces(stats.zscore)
def zscore(a: Array, axis: Any = 0, ddof: int = 0) -> Array:
    a = floats(a)
    mean, spread = np.mean(a, axis, keepdims=True), np.std(a, axis, ddof=ddof, keepdims=True)
    is_constant = spread <= np.abs(np.finfo(a.dtype).eps * mean)
    return np.where(is_constant, np.nan, (a - mean) / spread)


def _standard_moment(a: Array, order: int, axis: Any, keepdims: Any) -> Array:
    a = np.atleast_1d(inexact(a))
    centred = a - np.mean(a, axis, keepdims=True)
    spread, moment = [np.mean(centred**k, axis, keepdims=keepdims) for k in (2, order)]
    noise = np.finfo(a.dtype).eps * detached(np.mean(a, axis, keepdims=keepdims))
    return np.where(detached(spread) <= noise**2, np.nan, moment / spread ** (order / 2))[()]


@replaces(stats.skew)
def skew(a: Array, axis: Any = 0, bias: bool = True, *, keepdims: Any = False) -> Array:
    n, found = count_along(np.atleast_1d(a), axis), _standard_moment(a, 3, axis, keepdims)
    return found if bias or n <= 2 else ((n - 1.0) * n) ** 0.5 / (n - 2.0) * found


@replaces(stats.kurtosis)
def kurtosis(
    a: Array, axis: Any = 0, fisher: bool = True, bias: bool = True, *, keepdims: Any = False
) -> Array:
    n, found = count_along(np.atleast_1d(a), axis), _standard_moment(a, 4, axis, keepdims)
    if not bias and n > 3:
        found = ((n * n - 1.0) * found - 3 * (n - 1.0) ** 2) / (n - 2) / (n - 3) + 3.0
    return found - 3 if fisher else found


class Line:
    """What `linregress` gives: a tuple of five, with one more attribute."""

    def __init__(self, fields: tuple[Array, ...], intercept_stderr: Array) -> None:
        self.slope, self.intercept, self.rvalue, self.pvalue, self.stderr = self._items = fields
        self.intercept_stderr = intercept_stderr

    def __getattr__(self, name: str) -> Any:
        return python_call(getattr, self, name)

    def __adsil_class__(self) -> type:
        return _LINE

    def __iter__(self) -> Any:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: Any) -> Any:
        return self._items[index]

    def __adsil_original__(self) -> Any:
        return python_call(_LINE, *self._items, intercept_stderr=self.intercept_stderr)


_LINE = type(stats.linregress([0, 1], [0, 1]))


@replaces(stats.linregress)
def linregress(x: Array, y: Array) -> Line:
    x, y = inexact(x), inexact(y)
    require_option("samples with ndim", (x.ndim, y.ndim), (1, 1))
    require_option("samples of dtype", (x.dtype.name, y.dtype.name), ("float64", "float64"))
    n, freedom = len(x), np.float64(len(x) - 2)
    if n > 1 and np.max(detached(x)) == np.min(detached(x)):
        raise ValueError("Cannot calculate a linear regression if all x values are identical")
    (xx, xy), (_, yy) = np.cov(x, y, bias=True)
    slope, r = xy / xx, xy / np.sqrt(xx * yy)
    r = r - (detach(r) - np.clip(detach(r), -1.0, 1.0))  # only rounding takes it further
    t = r * np.sqrt(freedom / ((1.0 - r + 1e-20) * (1.0 + r + 1e-20)))
    chance, error = 2 * special.stdtr(freedom, -abs(t)), np.sqrt((1 - r**2) * yy / xx / freedom)
    if n == 2:
        chance, error = np.float64(detach(y[0]) == detach(y[1])), 0.0 * detach(slope)
    fields = slope, np.mean(y) - slope * np.mean(x), r, chance, error
    return Line(fields, error * np.sqrt(xx + np.mean(x) ** 2))
