"""Outer, inner, cross, Kronecker and tensor products."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from adsil.frontend.arrays.primitives import known, require_equal
from adsil.frontend.core.registry import replaces
from adsil.frontend.library.axes import axes_of, conjugated, other_axes, sizes
from adsil.frontend.library.numpy.joining import with_rank
from adsil.frontend.library.primitives import Array


@replaces(np.outer, np.linalg.outer)
def outer(a: Array, b: Array, out: Array = None) -> Array:
    return np.multiply(np.ravel(a)[:, None], np.ravel(b), out=out)


@replaces(np.vdot)
def vdot(a: Array, b: Array, /) -> Array:
    return np.dot(conjugated(np.ravel(a)), np.ravel(b))


@replaces(np.inner)
def inner(a: Array, b: Array, /) -> Array:
    if np.ndim(a) == 0 or np.ndim(b) == 0:
        return np.multiply(a, b)
    return np.dot(a, b if np.ndim(b) == 1 else np.swapaxes(b, -1, -2))


@replaces(np.vecdot, np.linalg.vecdot)
def vecdot(x1: Array, x2: Array, /, *, axis: int = -1) -> Array:
    a, b = np.moveaxis(x1, axis, -1), np.moveaxis(x2, axis, -1)
    require_equal(a.shape[-1], b.shape[-1], "vecdot: vectors of sizes {} and {} do not match")
    return np.sum(conjugated(a) * b, axis=-1, dtype=np.result_type(a, b))


if hasattr(np, "matvec"):

    @replaces(np.matvec)
    def matvec(x1: Array, x2: Array, /) -> Array:
        return vecdot(conjugated(x1), np.expand_dims(x2, -2))

    @replaces(np.vecmat)
    def vecmat(x1: Array, x2: Array, /) -> Array:
        return vecdot(np.expand_dims(x1, -1), x2, axis=-2)


@replaces(np.tensordot, np.linalg.tensordot)
def tensordot(a: Array, b: Array, axes: Any = 2) -> Array:
    a, b = np.asarray(a), np.asarray(b)
    if not isinstance(axes, (tuple, list)):
        axes = (tuple(range(-known(axes), 0)), tuple(range(known(axes))))
    summed_a, summed_b = axes_of(a, axes[0]), axes_of(b, axes[1])
    if sizes(a, summed_a) != sizes(b, summed_b):
        raise ValueError("shape-mismatch for sum")
    kept_a, kept_b = other_axes(summed_a, a.ndim), other_axes(summed_b, b.ndim)
    rows, columns = sizes(a, kept_a), sizes(b, kept_b)
    n = math.prod(sizes(a, summed_a))
    left = a.transpose(kept_a + summed_a).reshape(math.prod(rows), n)
    right = b.transpose(summed_b + kept_b).reshape(n, math.prod(columns))
    return (left @ right).reshape(rows + columns)


@replaces(np.kron)
def kron(a: Array, b: Array) -> Array:
    ndim = max(np.ndim(a), np.ndim(b))
    a, b = with_rank(a, ndim), with_rank(b, ndim)
    blocks = a[(slice(None), None) * ndim] * b[(None, slice(None)) * ndim]
    return blocks.reshape(tuple([a.shape[k] * b.shape[k] for k in range(ndim)]))


def _components(a: Array, axis: int) -> tuple[Array, ...]:
    a = np.moveaxis(a, axis, 0)
    if known(len(a) == 2):
        return a[0], a[1]
    require_equal(len(a), 3, "incompatible dimensions for cross product (must be 2 or 3)")
    return a[0], a[1], a[2]


@replaces(np.cross, np.linalg.cross)
def cross(
    a: Array, b: Array, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Array:
    if axis is not None:
        axisa = axisb = axisc = axis
    u, v = _components(a, axisa), _components(b, axisb)
    z = u[0] * v[1] - u[1] * v[0]
    if len(u) == len(v) == 2:
        return np.asarray(z)
    u, v = (*u, 0), (*v, 0)
    parts = (u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], z)
    return np.array(parts) if np.ndim(z) == 0 else np.stack(parts, axis=axisc)


@replaces(np.linalg.multi_dot)
def multi_dot(arrays: Any) -> Array:
    if len(arrays) < 2:
        raise ValueError("Expecting at least two arrays.")
    product = np.asarray(arrays[0])
    for factor in arrays[1:]:
        product = np.dot(product, factor)
    return product


@replaces(np.linalg.matmul)
def matmul(x1: Array, x2: Array, /) -> Array:
    return np.matmul(x1, x2)
