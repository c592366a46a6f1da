"""Moments, quantiles, covariances and histograms, with the variants that skip NaN."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from adsil.frontend.arrays.primitives import known, peek, poke, require_equal
from adsil.frontend.core.refusals import limit
from adsil.frontend.core.registry import replaces
from adsil.frontend.core.values import Refusal
from adsil.frontend.library.axes import (
    axes_of,
    count_along,
    floats,
    inexact,
    other_axes,
    require_option,
    require_rank,
    sizes,
)
from adsil.frontend.library.numpy.joining import with_rank
from adsil.frontend.library.numpy.searching import place_of
from adsil.frontend.library.primitives import Array, detach, root_of_squares
from adsil.frontend.library.ranges import moderating

_MEDIAN = None  # in place of a quantile's method: the mean of the two in the middle


def _variance(a: Array, axis: Any, ddof: float, keepdims: bool) -> Array:
    squares = np.square(a - np.mean(a, axis=axis, keepdims=True))
    return np.sum(squares, axis=axis, keepdims=keepdims) / max(count_along(a, axis) - ddof, 0)


def _to_total(a: Array, dtype: Any) -> Array:
    return inexact(a) if dtype is None else floats(a)


def _rounded(spread: Array, a: Array, dtype: Any) -> Array:
    if dtype is None:
        return spread.astype(np.float32) if np.asarray(a).dtype == np.float32 else spread
    require_option("the kind of dtype", np.dtype(dtype).kind, "f")
    return spread.astype(dtype)


@replaces(np.var)
def var(
    a: Array, axis: Any = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False
) -> Array:
    return _rounded(_variance(_to_total(a, dtype), axis, ddof, keepdims), a, dtype)


@replaces(np.std)
def std(
    a: Array, axis: Any = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False
) -> Array:
    return _rounded(root_of_squares(_variance(_to_total(a, dtype), axis, ddof, keepdims)), a, dtype)


@replaces(np.ptp)
def ptp(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    return np.max(a, axis=axis, keepdims=keepdims) - np.min(a, axis=axis, keepdims=keepdims)


@replaces(np.average)
def average(
    a: Array,
    axis: Any = None,
    weights: Array = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    a = floats(a)
    if weights is None:
        mean = np.mean(a, axis=axis, keepdims=keepdims)
        total = np.full(np.shape(mean), float(count_along(a, axis)))[()]
    else:
        weights = floats(weights)
        axes = axes_of(a, None if weights.ndim == a.ndim else axis)
        if weights.shape != sizes(a, axes):
            raise ValueError("Shape of weights must be consistent with shape of a along the axis.")
        others = other_axes(axes, a.ndim)
        lined_up = np.moveaxis(with_rank(weights, a.ndim), tuple(range(a.ndim)), others + axes)
        total = np.sum(np.broadcast_to(lined_up, a.shape), axis=axis, keepdims=keepdims)
        if np.any(total == 0.0):
            raise ZeroDivisionError("Weights sum to zero, can't be normalized")
        mean = np.sum(a * lined_up, axis=axis, keepdims=keepdims) / total
    return (mean, total) if known(returned) else mean


def _quantile(a: Array, q: Array, axis: Any, method: Any, keepdims: bool, skip_nan: bool) -> Array:
    require_option("method", method, "linear", "lower", "higher", "midpoint", "nearest", _MEDIAN)
    dtype = np.asarray(a).dtype
    if method in ("lower", "higher", "nearest") and dtype.kind in "iub":
        a = np.asarray(a)  # which keeps its dtype, as each result is one of its elements
    else:
        a = floats(a)
    q = floats(q)
    if not np.all((q >= 0.0) & (q <= 1.0)):
        raise ValueError("Quantiles must be in the range [0, 1], and percentiles in [0, 100]")
    axes = axes_of(a, axis)
    others = other_axes(axes, a.ndim)
    n = count_along(a, axis)
    rows = np.sort(a.transpose(others + axes).flatten().reshape(math.prod(sizes(a, others)), n))
    if dtype.kind == "i" and dtype.itemsize < 4 and method in ("linear", "midpoint"):
        fits = np.all(np.diff(rows) <= np.iinfo(dtype).max)
        limit(fits, "NumPy's arithmetic may wrap on these integers", "convert them to floats")
    fractions = q.ravel()
    blank = math.nan if a.dtype.kind == "f" else 0
    result = np.full((len(fractions), len(rows)), blank, a.dtype)
    for row in range(len(rows)):
        numbers = n - np.count_nonzero(np.isnan(rows[row]))
        if numbers > 0 and (skip_nan or numbers == n):
            for k in range(len(fractions)):
                result[k, row] = _at_place(
                    rows[row, :numbers], fractions[k] * (numbers - 1), method
                )
    if known(keepdims):
        return result.reshape((*q.shape, *[1 if k in axes else a.shape[k] for k in range(a.ndim)]))
    return result.reshape(q.shape + sizes(a, others))[()]


def _at_place(ordered: Array, place: float, method: Any) -> Any:
    """The value at a place, in a sorted vector, that may lie between two of its elements."""
    if method == "nearest":
        return ordered[round(place)]
    low, high = ordered[math.floor(place)], ordered[math.ceil(place)]
    if method == _MEDIAN:
        return (low + high) / 2 + 0.0
    if method in ("linear", "midpoint"):
        below = math.floor(place)
        if method == "linear" and 0 < below == len(ordered) - 1:  # the last interval's slope
            below -= int(math.isfinite(high - ordered[below - 1]))
            low = ordered[below]
        high, share = ordered[min(below + 1, len(ordered) - 1)], place - below
        share = share if method == "linear" else 0.5 * (share > 0.0)
        return (
            low + (high - low) * share if detach(share) < 0.5 else high - (high - low) * (1 - share)
        )
    return low if method == "lower" else high


@replaces(np.quantile)
def quantile(
    a: Array, q: Array, axis: Any = None, *, method: str = "linear", keepdims: bool = False
) -> Array:
    return _quantile(a, q, axis, method, keepdims, False)


@replaces(np.nanquantile)
def nanquantile(
    a: Array, q: Array, axis: Any = None, *, method: str = "linear", keepdims: bool = False
) -> Array:
    return _quantile(a, q, axis, method, keepdims, True)


@replaces(np.percentile)
def percentile(
    a: Array, q: Array, axis: Any = None, *, method: str = "linear", keepdims: bool = False
) -> Array:
    return _quantile(a, floats(q) / 100, axis, method, keepdims, False)


@replaces(np.nanpercentile)
def nanpercentile(
    a: Array, q: Array, axis: Any = None, *, method: str = "linear", keepdims: bool = False
) -> Array:
    return _quantile(a, floats(q) / 100, axis, method, keepdims, True)


@replaces(np.median)
def median(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    return _quantile(a, 0.5, axis, _MEDIAN, keepdims, False)


@replaces(np.nanmedian)
def nanmedian(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    return _quantile(a, 0.5, axis, _MEDIAN, keepdims, True)


def _nan_as(a: Array, value: float) -> Array:
    a = np.asarray(a)
    return np.where(np.isnan(a), value, a) if a.dtype.kind in "fc" else a


def _numbers(a: Array, axis: Any, keepdims: bool) -> Array:
    return np.sum(~np.isnan(a), axis=axis, keepdims=keepdims)


@replaces(np.nansum)
def nansum(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    return np.sum(_nan_as(a, 0.0), axis=axis, keepdims=keepdims)


@replaces(np.nanprod)
def nanprod(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    return np.prod(_nan_as(a, 1.0), axis=axis, keepdims=keepdims)


@replaces(np.nancumsum)
def nancumsum(a: Array, axis: int | None = None) -> Array:
    return np.cumsum(_nan_as(a, 0.0), axis=axis)


@replaces(np.nancumprod)
def nancumprod(a: Array, axis: int | None = None) -> Array:
    return np.cumprod(_nan_as(a, 1.0), axis=axis)


@replaces(np.nanmean)
def nanmean(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    return nansum(a, axis, keepdims=keepdims) / _numbers(a, axis, keepdims)


@replaces(np.nanvar)
def nanvar(a: Array, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Array:
    a = floats(a)
    deviations = np.where(np.isnan(a), 0.0, a - nanmean(a, axis, keepdims=True))
    freedom = _numbers(a, axis, keepdims) - ddof
    total = np.sum(np.square(deviations), axis=axis, keepdims=keepdims)
    return total / np.where(freedom > 0, freedom, math.nan)


@replaces(np.nanstd)
def nanstd(a: Array, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Array:
    return root_of_squares(nanvar(a, axis, ddof=ddof, keepdims=keepdims))


def _nan_if_no_numbers(result: Array, a: Array, axis: Any, keepdims: bool) -> Array:
    if result.dtype.kind not in "fc":
        return result
    return np.where(_numbers(a, axis, keepdims) > 0, result, math.nan)[()]


@replaces(np.nanmax)
def nanmax(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    largest = np.max(_nan_as(a, -math.inf), axis=axis, keepdims=keepdims)
    return _nan_if_no_numbers(largest, a, axis, keepdims)


@replaces(np.nanmin)
def nanmin(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    smallest = np.min(_nan_as(a, math.inf), axis=axis, keepdims=keepdims)
    return _nan_if_no_numbers(smallest, a, axis, keepdims)


def _with_numbers(a: Array, axis: Any, filler: float) -> Array:
    if np.any(_numbers(a, axis, False) == 0):
        raise ValueError("All-NaN slice encountered")
    return _nan_as(a, filler)


@replaces(np.nanargmax)
def nanargmax(a: Array, axis: int | None = None, *, keepdims: bool = False) -> Array:
    return np.argmax(_with_numbers(a, axis, -math.inf), axis=axis, keepdims=keepdims)


@replaces(np.nanargmin)
def nanargmin(a: Array, axis: int | None = None, *, keepdims: bool = False) -> Array:
    return np.argmin(_with_numbers(a, axis, math.inf), axis=axis, keepdims=keepdims)


def _variables(m: Array, rowvar: bool) -> Array:
    """Observations with one variable a row."""
    m = floats(m)
    require_rank(m, 0, 2, "m has more than 2 dimensions")
    return m.T if m.ndim == 2 and not known(rowvar) else with_rank(m, 2)


@replaces(np.cov)
def cov(
    m: Array,
    y: Array = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    *,
    aweights: Array = None,
) -> Array:
    x = _variables(m, rowvar)
    if y is not None:
        x = np.concatenate((x, _variables(y, rowvar)))
    lost = 1 - int(bool(bias)) if ddof is None else ddof
    centred = x - average(x, 1, aweights, keepdims=True)
    if aweights is None:
        products, freedom = centred @ centred.T, x.shape[1] - lost
    else:
        w = floats(aweights)
        if np.any(w < 0):
            raise ValueError("aweights cannot be negative")
        products, freedom = (centred * w) @ centred.T, np.sum(w) - lost * (w @ w) / np.sum(w)
    return np.squeeze(products / max(freedom, 0))


@replaces(np.corrcoef)
def corrcoef(x: Array, y: Array = None, rowvar: bool = True) -> Array:
    c = cov(x, y, rowvar)
    if c.ndim == 0:
        return c / c
    factors = moderating(np.diagonal(c))
    if np.any(factors != 1.0):
        rows = [_variables(part, rowvar) for part in (x, y) if part is not None]
        c = cov(np.concatenate(rows) * factors[:, None]).reshape(c.shape)
    deviations = np.sqrt(np.diagonal(c))
    return np.clip(c / deviations[:, None] / deviations, -1.0, 1.0)


@replaces(np.bincount)
def bincount(x: Array, /, weights: Array = None, minlength: int = 0) -> Array:
    x = np.asarray(x)
    require_rank(x, 1, 1, "bincount needs an array of one dimension")
    if x.dtype.kind in "fc":
        raise TypeError("Cannot cast array data from dtype('float64') to dtype('int64')")
    bins = x.astype(int)
    if minlength < 0 or np.any(bins < 0):
        raise ValueError("'list' argument and 'minlength' must not be negative")
    if weights is not None:
        require_equal(len(weights), len(x), "The weights and list don't have the same length.")
    size = max(np.max(bins, initial=-1) + 1, minlength)
    totals = np.zeros(size, int if weights is None else float)
    np.add.at(totals, bins, 1 if weights is None else floats(weights))
    return totals


def _even_edges(values: Array, bins: int, limits: Any) -> Array:
    if bins < 1:
        raise ValueError("`bins` must be positive, when an integer")
    if limits is not None:
        low, high = float(limits[0]), float(limits[1])
    else:
        low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 1.0)
    if not -math.inf < low <= high < math.inf:
        raise ValueError(f"the range of [{low}, {high}] is not finite and increasing")
    margin = 0.5 * (low == high)
    return np.linspace(low - margin, high + margin, bins + 1)


@replaces(np.histogram_bin_edges)
def histogram_bin_edges(a: Array, bins: Any = 10, range: Any = None) -> Array:
    if isinstance(bins, str):
        raise Refusal(f"cannot compile bins={bins!r}", "give the number of bins, or their edges")
    if np.ndim(bins) == 0:
        edges = _even_edges(np.ravel(a), bins, range)
        edges = edges.astype(np.result_type(np.asarray(a), 0.0))
    else:
        edges = np.asarray(bins)
    if np.any(edges[:-1] > edges[1:]):
        raise ValueError("`bins` must increase monotonically, when an array")
    return edges


def _binned(values: Array, amounts: Array, edges: Array) -> Array:
    """The search has a loop of its own, which vectorises. One more bin takes what lies outside."""
    size, low, high = len(edges) - 1, edges[0], edges[-1]
    counts, places = np.zeros(size + 1, np.result_type(amounts)), np.empty(len(values), int)
    for i in range(len(values)):
        value = peek(values, i)
        is_inside = (low <= value) & (value <= high)
        place: Any = np.int64(place_of(value if is_inside else low, edges, "right"))
        poke(places, (i,), max(min(place, size) - 1, 0) if is_inside else size)
    np.add.at(counts, places, amounts)
    return counts[:size].copy()


@replaces(np.histogram)
def histogram(
    a: Array, bins: Any = 10, range: Any = None, density: Any = None, weights: Array = None
) -> tuple[Array, Array]:
    values, edges = np.ravel(a), histogram_bin_edges(a, bins, range)
    if weights is not None:
        require_equal(np.size(weights), len(values), "weights should have the same shape as a.")
    amounts = np.broadcast_to(1, values.shape) if weights is None else np.ravel(weights)
    counts = _binned(values, amounts, edges)
    if density is not None and known(density):
        return counts / floats(np.diff(edges)) / np.sum(counts), edges
    return counts, edges
