"""Norms of vectors and matrices. Each has slope 0 at 0."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from adsil.frontend.arrays.primitives import elementwise, known
from adsil.frontend.core.registry import replaces
from adsil.frontend.library.axes import axes_of, inexact, require_option
from adsil.frontend.library.primitives import Array, Shape, detach, root_of_squares


def _euclidean(x: Array, axis: Any, keepdims: bool) -> Array:
    return root_of_squares(np.sum(x * x, axis=axis, keepdims=keepdims))


def length_in_range(vector: Array) -> float:
    """The Euclidean length, though the squares may overflow or vanish."""
    sizes = np.abs(elementwise(detach, vector))
    largest = np.max(sizes, initial=0.0)
    if largest == 0.0 or 1e-100 < largest < 1e100:
        return float(_euclidean(vector, None, False))
    length, peak = 0.0, np.argmax(sizes)
    # From the largest entry on, since hypot has a kink where both its arguments are 0.
    for n in range(len(vector)):
        length = np.hypot(length, vector[(peak + n) % len(vector)])
    return float(length)


def _of_vectors(x: Array, order: Any, axis: Any, keepdims: bool) -> Array:
    if isinstance(order, str):
        raise ValueError(f"Invalid norm order '{order}' for vectors")
    if order is None or order == 2:
        return _euclidean(x, axis, keepdims)
    if order == math.inf:
        return np.max(np.abs(x), axis=axis, keepdims=keepdims, initial=0.0)
    if order == -math.inf:
        return np.min(np.abs(x), axis=axis, keepdims=keepdims)
    if order == 0:
        return np.sum(x != 0, axis=axis, keepdims=keepdims, dtype=float)
    if order == 1:
        return np.sum(np.abs(x), axis=axis, keepdims=keepdims)
    powers = np.sum(np.abs(x) ** order, axis=axis, keepdims=keepdims)
    root = 1.0 / order
    return np.where((powers == 0.0) & (root > 0.0), 0.0, powers**root)[()]


def _of_matrices(x: Array, order: Any, axes: Shape) -> Array:
    if order is None or order in ("fro", "f"):
        return _euclidean(x, axes, False)
    require_option("a matrix norm with ord", order, "nuc", 1, -1, 2, -2, math.inf, -math.inf)
    x = np.moveaxis(x, axes, (-2, -1))
    if order in ("nuc", 2, -2):
        values = np.linalg.svdvals(x)
        parts = np.where(values == 0.0, 0.0, values)
    else:
        parts = np.sum(np.abs(x), axis=-2 if order in (1, -1) else -1)
    if order == "nuc":
        return np.sum(parts, axis=-1)
    return np.max(parts, axis=-1, initial=0.0) if order > 0 else np.min(parts, axis=-1)


@replaces(np.linalg.norm)
def norm(x: Array, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Array:
    x = inexact(x)
    if ord is None and axis is None:
        return _euclidean(x, None, keepdims)
    axes = axes_of(x, axis)
    if len(axes) == 1:
        return _of_vectors(x, ord, axes[0], keepdims)
    if len(axes) != 2:
        raise ValueError("Improper number of dimensions to norm.")
    result = _of_matrices(x, known(ord) if isinstance(ord, int) else ord, axes)
    return np.expand_dims(result, axes) if known(keepdims) else result


@replaces(np.linalg.vector_norm)
def vector_norm(x: Array, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Array:
    return _of_vectors(inexact(x), ord, axis, keepdims)


@replaces(np.linalg.matrix_norm)
def matrix_norm(x: Array, /, *, keepdims: bool = False, ord: Any = "fro") -> Array:
    return norm(x, ord, (-2, -1), keepdims)


@replaces(np.linalg.cond)
def cond(x: Array, p: Any = None) -> Array:
    require_option("p", p, None, 2)
    values = np.linalg.svdvals(x)
    ratio = values[..., 0] / values[..., -1]
    return np.where(np.isnan(ratio) & ~np.isnan(x).any((-2, -1)), math.inf, ratio)[()]
