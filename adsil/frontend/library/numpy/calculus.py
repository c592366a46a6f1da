"""Differences, integrals, interpolation and convolution."""

from __future__ import annotations

from typing import Any

import numpy as np

from adsil.frontend.arrays.primitives import (
    elementwise,
    known,
    peek,
    require_equal,
    strided,
    tabulate,
)
from adsil.frontend.core.registry import replaces
from adsil.frontend.library.axes import (
    along,
    axes_of,
    axis_of,
    conjugated,
    cut,
    floats,
    lying_along,
    replaced,
    require_option,
    require_rank,
)
from adsil.frontend.library.numpy.joining import with_rank
from adsil.frontend.library.numpy.searching import places_for_interp
from adsil.frontend.library.primitives import Array, Number, detach, detached


def _as_slab(end: Array, a: Array, axis: int) -> Array:
    return np.broadcast_to(end, replaced(a.shape, axis, 1)) if np.ndim(end) == 0 else end


def _differences(a: Array, n: int, axis: int) -> Array:
    if n == 0:
        return a
    later, earlier = cut(a, axis, 1, None), cut(a, axis, None, -1)
    return _differences(later != earlier if a.dtype.kind == "b" else later - earlier, n - 1, axis)


@replaces(np.diff)
def diff(
    a: Array, n: int = 1, axis: int = -1, prepend: Array = None, append: Array = None
) -> Array:
    a, n = np.asarray(a), known(n)
    if n < 0:
        raise ValueError(f"order must be non-negative but got {n}")
    axis = axis_of(a, axis)
    if n > 0 and (prepend is not None or append is not None):
        parts = [_as_slab(part, a, axis) for part in (prepend, a, append) if part is not None]
        a = np.concatenate(parts, axis=axis)
    return _differences(a, n, axis)


@replaces(np.ediff1d)
def ediff1d(ary: Array, to_end: Array = None, to_begin: Array = None) -> Array:
    steps = diff(np.ravel(ary))
    parts = [np.ravel(p) for p in (to_begin, steps, to_end) if p is not None]
    return np.concatenate(parts, dtype=steps.dtype)


def _gradient_along(f: Array, axis: int, spacing: Array, edge_order: int) -> Array:
    n = f.shape[axis]
    if n <= edge_order:
        raise ValueError("Shape of array too small to calculate a numerical gradient")
    if np.ndim(spacing) == 0:
        steps = np.broadcast_to(spacing, (n - 1,))
    else:
        require_rank(floats(spacing), 1, 1, "distances must be either scalars or 1d")
        require_equal(len(spacing), n, "{} distances do not match a dimension of length {}")
        steps = diff(floats(spacing))

    is_even = np.ndim(spacing) == 0 or np.all(detached(steps) == detach(steps[0]))

    def at(index: tuple[int, ...], k: int) -> Number:
        return peek(f, *replaced(index, axis, k))

    def at_edge(index: tuple[int, ...], k: int, inward: int) -> Number:
        outer, near = peek(steps, min(k, n - 2)), at(index, k + inward)
        if edge_order == 1:
            return (near - at(index, k)) / (inward * outer)
        inner = peek(steps, min(k, n - 2) + inward)
        own = (2.0 * outer + inner) / (outer * (outer + inner)) * at(index, k)
        far = outer / (inner * (outer + inner)) * at(index, k + 2 * inward)
        return inward * ((outer + inner) / (outer * inner) * near - own - far)

    def element(*index: int) -> Number:
        k = index[axis]
        if k == 0 or k == n - 1:
            return at_edge(index, k, 1 if k == 0 else -1)
        before, after = peek(steps, k - 1), peek(steps, k)
        below, here, above = at(index, k - 1), at(index, k), at(index, k + 1)
        if np.ndim(spacing) == 0 or (is_even and not np.isfinite(detach(here))):
            return (above - below) / (before + after)
        sides = (before / after * above - after / before * below) / (before + after)
        return sides + (after - before) / (before * after) * here

    return tabulate(f.shape, element)


@replaces(np.gradient)
def gradient(f: Array, *varargs: Array, axis: Any = None, edge_order: int = 1) -> Any:
    f, edge_order = floats(f), known(edge_order)
    require_option("edge_order", edge_order, 1, 2)
    axes = axes_of(f, axis)
    spacings = varargs or (1.0,)
    if len(spacings) == 1 and np.ndim(spacings[0]) == 0:
        spacings = spacings * len(axes)
    if len(spacings) != len(axes):
        raise TypeError("invalid number of arguments")
    slopes = [_gradient_along(f, axes[k], spacings[k], edge_order) for k in range(len(axes))]
    return slopes[0] if len(axes) == 1 else tuple(slopes)


def trapezoids(y: Array, x: Array, dx: Array, axis: int) -> Array:
    """The area over each interval."""
    y = np.asarray(y)
    k = axis_of(y, axis)
    if x is not None:
        dx = lying_along(diff(x), k, y.ndim) if np.ndim(x) == 1 else diff(x, axis=axis)
    return dx * (cut(y, k, 1, None) + cut(y, k, None, -1)) / 2.0


@replaces(np.trapezoid)
def trapezoid(y: Array, x: Array = None, dx: Array = 1.0, axis: int = -1) -> Array:
    return np.sum(trapezoids(y, x, dx, axis), axis=axis)


if hasattr(np, "trapz"):
    replaces(np.trapz)(trapezoid)


def _cumulative(scan: Any, start: int, x: Array, axis: int | None, include_initial: bool) -> Array:
    x = with_rank(x, 1)
    if axis is None:
        require_rank(x, 1, 1, "For arrays which have more than one dimension, axis is required.")
    axis = axis_of(x, 0 if axis is None else axis)
    running = scan(x, axis=axis)
    if not known(include_initial):
        return running
    result = np.full(replaced(x.shape, axis, x.shape[axis] + 1), start, running.dtype)
    result[along(axis, slice(1, None))] = running
    return result


if hasattr(np, "cumulative_sum"):

    @replaces(np.cumulative_sum)
    def cumulative_sum(x: Array, /, *, axis: Any = None, include_initial: bool = False) -> Array:
        return _cumulative(np.cumsum, 0, x, axis, include_initial)

    @replaces(np.cumulative_prod)
    def cumulative_prod(x: Array, /, *, axis: Any = None, include_initial: bool = False) -> Array:
        return _cumulative(np.cumprod, 1, x, axis, include_initial)


def _interpolate(x: Number, place: Any, xp: Array, fp: Array, left: Number, right: Number) -> Any:
    if x > peek(xp, len(xp) - 1):
        return right
    is_below = (x < peek(xp, 0)) | ((place == 0) & (x == x))
    return left if is_below else between_knots(x, place, xp, fp)


def between_knots(x: Number, place: Any, xp: Array, fp: Array) -> Number:
    """At a knot, the slope in x is that of the interval to its right, or of the last one."""
    last: Any = np.int64(len(xp)) - 1
    if last == 0:
        return peek(fp, 0)
    k = max(min(place, last) - 1, 0)
    start, end, first, second = peek(xp, k), peek(xp, k + 1), peek(fp, k), peek(fp, k + 1)
    slope = (second - first) / (end - start)
    anchor, known_value = (end, second) if place > last else (start, first)
    found = slope * (x - anchor) + known_value
    if (found == found) | (x != x):
        return found
    if (x == anchor) | (place > last):
        return known_value
    found = slope * (x - end) + second
    return first if (found != found) & (first == second) else found


@replaces(np.interp)
def interp(
    x: Array, xp: Array, fp: Array, left: Any = None, right: Any = None, period: Any = None
) -> Array:
    x, xp, fp = floats(x), floats(xp), floats(fp)
    if xp.ndim != 1 or fp.ndim != 1:
        raise ValueError("Data points must be 1-D sequences")
    require_equal(len(xp), len(fp), "fp and xp are not of the same length.")
    if len(xp) == 0:
        raise ValueError("array of sample points is empty")
    if period is not None:
        if period == 0:
            raise ValueError("period must be a non-zero value")
        span = abs(period)
        order = np.argsort(xp % span)
        knots, values = xp[order] % span, fp[order]
        knots = np.concatenate((knots[-1:] - span, knots, knots[:1] + span))
        return interp(x % span, knots, np.concatenate((values[-1:], values, values[:1])))
    below = fp[0] if left is None else np.float64(left)
    above = fp[-1] if right is None else np.float64(right)
    places = places_for_interp(x, xp)
    return elementwise(lambda at, place: _interpolate(at, place, xp, fp, below, above), x, places)


def _convolution(a: Array, v: Array, mode: str, lean_right: bool) -> Array:
    require_option("mode", mode, "full", "same", "valid")
    require_rank(a, 1, 1, "object too deep for desired array")
    require_rank(v, 1, 1, "object too deep for desired array")
    n, m = len(a), len(v)
    shorter = min(n, m)
    if shorter == 0:
        raise ValueError("the arrays to convolve cannot be empty")
    if mode == "same":
        first, size = (shorter - 1 + lean_right) // 2, max(n, m)
    else:
        first = 0 if mode == "full" else shorter - 1
        size = n + m - 1 - 2 * first
    result = np.zeros(size, np.result_type(a, v))
    a, v = a.astype(result.dtype), v.astype(result.dtype)
    longer, taps = (a, v) if n >= m else (v, a)
    for j in range(shorter):  # the long axis is innermost
        start = max(j - first, 0)
        count = max(min(len(longer) + j - first, size) - start, 0)
        part = strided(result, (start,), (count,), ((1,),))
        part += peek(taps, j) * strided(longer, (start + first - j,), (count,), ((1,),))
    return result


@replaces(np.convolve)
def convolve(a: Array, v: Array, mode: str = "full") -> Array:
    return _convolution(with_rank(a, 1), with_rank(v, 1), mode, False)


@replaces(np.correlate)
def correlate(a: Array, v: Array, mode: str = "valid") -> Array:
    return _convolution(np.asarray(a), conjugated(np.asarray(v)[::-1]), mode, len(v) > len(a))
