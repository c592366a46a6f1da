"""The B-spline basis: its values, sums over it in any number of variables, and fits to data."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from adsil.frontend.arrays.primitives import peek, poke, tabulate
from adsil.frontend.foreign.routines import routine
from adsil.frontend.library.axes import floats, unravel
from adsil.frontend.library.linalg.bands import solution
from adsil.frontend.library.primitives import Array, Number, detach
from adsil.frontend.library.scipy.interpolate.knots import interval

# For each point, the first basis function that is not 0 there, and its and the next ones' values.
Basis = tuple[Array, Array]


def basis(t: Array, k: int, x: Array, nu: int = 0) -> Basis:
    """At a vector of points, differentiated `nu` times."""
    if k < 0 or len(t) <= 2 * k + 1 or nu < 0:
        raise ValueError("the knots, the degree and the order of the derivative are inconsistent")
    first, values = _de_boor(t, int(k), x, int(nu))
    return first, values


@routine("first", "values")
def _de_boor(t: Array, k: int, x: Array, nu: int) -> Basis:
    n = len(t) - k - 1
    first, values = np.empty(len(x), int), np.zeros((len(x), k + 1))
    for p in range(len(x)):
        point = peek(x, p)
        left = interval(point, t, k, n - 1, k - nu > 1)
        while left > k > 0 and detach(peek(t, left)) == detach(peek(t, left + 1)):
            left -= 1
        while left < n - 1 and detach(peek(t, left)) == detach(peek(t, left + 1)):
            left += 1
        poke(first, (p,), left - k)
        poke(values, (p, 0), math.nan if np.isnan(point) else 1.0 if nu <= k else 0.0)
        for degree in range(1, k + 1):
            carried = np.float64(0.0)
            for j in range(degree):
                low, high = peek(t, left + j + 1 - degree), peek(t, left + j + 1)
                share = peek(values, p, j) / (high - low)
                is_plain = degree <= k - nu
                poke(
                    values, (p, j), carried + share * (high - point if is_plain else -1.0 * degree)
                )
                carried = share * (point - low if is_plain else 1.0 * degree)
            poke(values, (p, degree), carried)
    return first, values


def combination(c: Array, bases: tuple[Basis, ...]) -> Array:
    """At each point, the sum over a basis for each of the first axes of `c`."""
    counts = tuple([values.shape[1] for _, values in bases])

    def entry(p: int, *rest: int) -> Number:
        total = np.float64(0.0)
        for flat in range(math.prod(counts)):
            steps = tuple(zip(bases, unravel(flat, counts), strict=True))
            weight = math.prod([peek(values, p, j) for (_, values), j in steps])
            total += weight * peek(c, *[peek(first, p) + j for (first, _), j in steps], *rest)
        return total

    return tabulate((len(bases[0][0]), *c.shape[len(bases) :]), entry)


def clamped(x: Array, inner: Array, k: int) -> Array:
    return np.concatenate((np.full(k + 1, x[0]), inner, np.full(k + 1, x[-1])))


def not_a_knot(x: Array, k: int) -> Array:
    """The knots of the spline through these points, as both FITPACK and SciPy choose them."""
    if k == 0:
        return np.concatenate((x, x[-1:]))
    sites, skipped = x if k % 2 else (x[1:] + x[:-1]) / 2, (k + 1) // 2
    return clamped(x, sites[skipped : len(sites) - skipped], k)


def through(t: Array, k: int, x: Array, y: Array, left: Any = (), right: Any = ()) -> Array:
    """The coefficients of a spline through points, with (order, value) derivatives at its ends."""
    n = len(t) - k - 1
    if n != len(left) + len(x) + len(right):
        raise ValueError("The number of derivatives at boundaries does not match the knots.")
    if k == 0:
        return y.copy()
    bands, b = np.zeros((2 * k + 1, n)), np.empty((n, *y.shape[1:]))

    def put(row: int, points: Array, nu: int, wanted: Array) -> None:
        first, values = basis(t, k, points, nu)
        b[row : row + len(points)] = wanted
        for p in range(len(points)):
            start = peek(first, p)
            if not 0 <= row + p - start <= k:
                raise np.linalg.LinAlgError("Colocation matrix is singular.")
            for j in range(k + 1):
                poke(bands, (k + row + p - start - j, start + j), peek(values, p, j))

    for row, (order, value) in enumerate(left):
        put(row, x[:1], order, floats(value))
    put(len(left), x, 0, y)
    for row, (order, value) in enumerate(right):
        put(len(left) + len(x) + row, x[-1:], order, floats(value))
    return solution(bands, k, b)


def through_grid(grid: tuple[Array, ...], degrees: tuple[int, ...], values: Array) -> Any:
    """The knots for each axis and the coefficients of a tensor-product spline through a table."""
    knots = tuple([not_a_knot(x, k) for x, k in zip(grid, degrees, strict=True)])
    for axis, (t, k, x) in enumerate(zip(knots, degrees, grid, strict=True)):
        if len(x) <= k:
            raise ValueError("an axis of the grid has too few points for this degree")
        values = np.moveaxis(through(t, k, x, np.moveaxis(values, axis, 0)), 0, axis)
    return knots, values
