"""Tables of distances. This is imported only once the user has imported `scipy.spatial`."""

from __future__ import annotations

import math
import sys
from typing import Any

import numpy as np

from adsil.frontend.core.registry import replaces
from adsil.frontend.library.axes import require_option
from adsil.frontend.library.primitives import Array

distance = sys.modules["scipy.spatial.distance"]

_ORDERS = {"euclidean": 2, "cityblock": 1}
_METRICS = (*_ORDERS, "chebyshev", "minkowski", "sqeuclidean", "cosine", "correlation")


def _between(a: Array, b: Array, metric: str, p: Any) -> Array:
    """The distances of points that lie along the last axis."""
    require_option("metric", metric, *_METRICS)
    if metric == "chebyshev":  # which passes over NaN
        return np.max(np.where(np.isnan(a - b), 0.0, np.abs(a - b)), axis=-1, initial=0.0)
    if metric == "minkowski":
        if p is not None and p <= 0:
            raise ValueError("p must be greater than 0")
        return np.linalg.norm(a - b, p, axis=-1)
    if p is not None:
        raise TypeError("only the minkowski metric takes p")
    if metric == "sqeuclidean":
        return np.sum((a - b) ** 2, axis=-1)
    if metric in _ORDERS:
        return np.linalg.norm(a - b, _ORDERS[metric], axis=-1)
    if metric == "correlation":
        a, b = a - np.mean(a, axis=-1, keepdims=True), b - np.mean(b, axis=-1, keepdims=True)
    # Half the squared chord is 1 - cos, and rounding cannot make it negative.
    a = a / np.linalg.norm(a, axis=-1, keepdims=True)
    b = b / np.linalg.norm(b, axis=-1, keepdims=True)
    return 0.5 * np.sum((a - b) ** 2, axis=-1)


def _points(x: Array) -> Array:
    points = np.asarray(x, float)
    if points.ndim != 2:
        raise ValueError("A 2-dimensional array must be passed.")
    return points


@replaces(distance.cdist)
def cdist(XA: Array, XB: Array, metric: str = "euclidean", *, p: Any = None) -> Array:
    a, b = _points(XA), _points(XB)
    if a.shape[1] != b.shape[1]:
        raise ValueError("XA and XB must have the same number of columns")
    return _between(a[:, None], b[None], metric, p)


@replaces(distance.pdist)
def pdist(X: Array, metric: str = "euclidean", *, p: Any = None) -> Array:
    points = _points(X)
    first, second = np.triu_indices(len(points), 1)
    return _between(points[first], points[second], metric, p)


@replaces(distance.squareform)
def squareform(X: Array, force: str = "no", checks: bool = True) -> Array:
    require_option("force", force, "no")
    X = np.asarray(X)
    if X.ndim == 1:
        n = max(1, math.ceil(math.sqrt(2 * len(X))))
        if n * (n - 1) != 2 * len(X):
            raise ValueError("Incompatible vector size. It must be a binomial coefficient.")
        table = np.zeros((n, n), X.dtype)
        first, second = np.triu_indices(n, 1)
        table[first, second] = X
        table[second, first] = X
        return table
    if X.ndim != 2 or X.shape[0] != X.shape[1]:
        raise ValueError("The argument must be a vector or a square matrix.")
    if checks and not (np.all(X == X.T) and np.all(np.diag(X) == 0)):
        raise ValueError("Distance matrix 'X' must be symmetric, with a diagonal of zeros.")
    return X[np.triu_indices(len(X), 1)]
