"""Series and quadrature rules from `np.polynomial`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev, hermite, hermite_e, laguerre, legendre, polynomial

from adsil.frontend.arrays.primitives import known
from adsil.frontend.core.registry import replaces
from adsil.frontend.library.axes import floats, integer, small_floats
from adsil.frontend.library.numpy.polynomials import polyfit, polyval
from adsil.frontend.library.primitives import Array, at_compile_time


@replaces(polynomial.polyfit)
def fit_power_series(x: Array, y: Array, deg: int, rcond: Any = None, *, w: Array = None) -> Array:
    return polyfit(x, y, integer(deg), rcond, w=w)[::-1]


def _coefficients(x: Array, c: Array, tensor: bool) -> Array:
    """With `tensor`, each series meets every point. Otherwise the two are broadcast."""
    c = np.atleast_1d(floats(c))
    return c[(..., *(None,) * np.ndim(x))] if known(tensor) else c


def _series(
    x: Array, c: Array, tensor: bool, recurrence: Callable[[int, Array], tuple[Array, float]]
) -> Array:
    """Clenshaw's sum, for a basis with `P[k + 1] = a P[k] - b P[k - 1]`, `(a, b) = recurrence`."""
    x, c = small_floats(x), _coefficients(x, c, tensor)
    total = c[-1] + np.zeros(x.shape)
    previous = np.zeros(np.shape(total))[()]
    for k in range(len(c) - 2, -1, -1):
        following = recurrence(k, x)[0] * total - recurrence(k + 1, 0.0)[1] * previous + c[k]
        total, previous = following, total
    return total


@replaces(polynomial.polyval)
def power_series(x: Array, c: Array, tensor: bool = True) -> Array:
    return polyval(_coefficients(x, c, tensor)[::-1], x)


@replaces(chebyshev.chebval)
def chebval(x: Array, c: Array, tensor: bool = True) -> Array:
    return _series(x, c, tensor, lambda k, x: (min(k + 1, 2) * x, 1.0))


@replaces(legendre.legval)
def legval(x: Array, c: Array, tensor: bool = True) -> Array:
    return _series(x, c, tensor, lambda k, x: ((2 * k + 1) / (k + 1) * x, k / (k + 1)))


@replaces(hermite.hermval)
def hermval(x: Array, c: Array, tensor: bool = True) -> Array:
    return _series(x, c, tensor, lambda k, x: (2 * x, 2.0 * k))


@replaces(hermite_e.hermeval)
def hermeval(x: Array, c: Array, tensor: bool = True) -> Array:
    return _series(x, c, tensor, lambda k, x: (x, 1.0 * k))


@replaces(laguerre.lagval)
def lagval(x: Array, c: Array, tensor: bool = True) -> Array:
    return _series(x, c, tensor, lambda k, x: ((2 * k + 1 - x) / (k + 1), k / (k + 1)))


@at_compile_time
def _nodes_and_weights(rule: Any, deg: int) -> tuple[tuple[float, ...], ...]:
    return tuple(tuple(vector.tolist()) for vector in rule(deg))


def _quadrature(rule: Any, deg: int) -> tuple[Array, Array]:
    nodes, weights = _nodes_and_weights(rule, known(deg))
    return np.array(nodes), np.array(weights)


@replaces(legendre.leggauss)
def leggauss(deg: int) -> tuple[Array, Array]:
    return _quadrature(legendre.leggauss, deg)


@replaces(hermite.hermgauss)
def hermgauss(deg: int) -> tuple[Array, Array]:
    return _quadrature(hermite.hermgauss, deg)


@replaces(hermite_e.hermegauss)
def hermegauss(deg: int) -> tuple[Array, Array]:
    return _quadrature(hermite_e.hermegauss, deg)


@replaces(laguerre.laggauss)
def laggauss(deg: int) -> tuple[Array, Array]:
    return _quadrature(laguerre.laggauss, deg)
