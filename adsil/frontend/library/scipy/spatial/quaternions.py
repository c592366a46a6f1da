"""Unit quaternions, as arrays whose last axis holds x, y, z and w.

Near the identity each formula is a series in the square of the angle, so it is smooth there.
"""

from __future__ import annotations

import math

import numpy as np

from adsil.frontend.library.primitives import Array, detached
from adsil.frontend.library.ranges import moderating

_SMALL = 0.01  # of a square


def components(a: Array) -> tuple[Array, ...]:
    return a[..., 0][()], a[..., 1][()], a[..., 2][()], a[..., -1][()]


def _stacked(*parts: Array) -> Array:
    return np.stack(parts, axis=-1)


def _series(x: Array, coefficients: tuple[float, ...]) -> Array:
    total = 0.0
    for coefficient in coefficients[::-1]:
        total = total * x + coefficient
    return total


_COSINE = tuple((-0.25) ** k / math.factorial(2 * k) for k in range(6))  # of half the angle
_SINE = tuple(0.5 * (-0.25) ** k / math.factorial(2 * k + 1) for k in range(6))  # over the angle
_ARCTANGENT = tuple((-1.0) ** k / (2 * k + 1) for k in range(11))  # over its argument


def normalised(q: Array) -> Array:
    squares = np.sum(q * q, axis=-1, keepdims=True)
    if np.all(moderating(squares) == 1.0):
        return q / np.sqrt(squares)
    q = q * moderating(squares)
    return q / np.sqrt(np.sum(q * q, axis=-1, keepdims=True))


def product(p: Array, q: Array) -> Array:
    (a, b, c, d), (x, y, z, w) = components(p), components(q)
    return _stacked(
        d * x + a * w + b * z - c * y,
        d * y + b * w + c * x - a * z,
        d * z + c * w + a * y - b * x,
        d * w - a * x - b * y - c * z,
    )


def canonical(q: Array) -> Array:
    """With its first component that is not 0 positive, in the order w, x, y, z."""
    x, y, z, w = components(detached(q))
    first = np.where(w != 0.0, w, np.where(x != 0.0, x, np.where(y != 0.0, y, z)))
    return q * np.where(first < 0.0, -1.0, 1.0)[..., None]


def from_vector(v: Array) -> Array:
    square = np.sum(v * v, axis=-1, keepdims=True)
    is_small, angle = detached(square) < _SMALL, np.sqrt(square)
    scale = np.where(is_small, _series(square, _SINE), np.sin(0.5 * angle) / angle)
    w = np.where(is_small, _series(square, _COSINE), np.cos(0.5 * angle))
    return np.concatenate((scale * v, w), axis=-1)


def to_vector(q: Array) -> Array:
    q = canonical(q)
    v, w = q[..., :3], q[..., 3:]
    square = np.sum(v * v, axis=-1, keepdims=True)
    near = _series(square / (w * w), _ARCTANGENT) / w
    far = np.arctan2(np.sqrt(square), w) / np.sqrt(square)
    return 2.0 * np.where(detached(square) < _SMALL, near, far) * v


def to_matrix(q: Array) -> Array:
    x, y, z, w = components(q)
    entries = _stacked(
        *(x * x - y * y - z * z + w * w, 2 * (x * y - z * w), 2 * (x * z + y * w)),
        *(2 * (x * y + z * w), y * y - x * x - z * z + w * w, 2 * (y * z - x * w)),
        *(2 * (x * z - y * w), 2 * (y * z + x * w), z * z - x * x - y * y + w * w),
    )
    return entries.reshape((*q.shape[:-1], 3, 3))


def _nearest_rotation(m: Array) -> Array:
    """Newton's iteration for the polar factor. Two steps past convergence settle its slopes."""
    m, settled = m.copy(), 0
    while settled < 2:
        cofactors = np.stack((np.cross(m[1], m[2]), np.cross(m[2], m[0]), np.cross(m[0], m[1])))
        determinant = m[0] @ cofactors[0]
        if detached(determinant) <= 0.0:
            raise ValueError("Non-positive determinant (left-handed or null coordinate frame)")
        step = 0.5 * (cofactors / determinant - m)
        m += step
        settled += not np.max(np.abs(detached(step))) > 1e-8
    return m


def from_matrix(matrices: Array) -> Array:
    flat = matrices.reshape(-1, 3, 3)
    q = np.empty((len(flat), 4))
    for n in range(len(flat)):
        m = _nearest_rotation(flat[n])
        trace = m[0, 0] + m[1, 1] + m[2, 2]
        i = np.argmax(detached(np.array([m[0, 0], m[1, 1], m[2, 2], trace])))
        if i == 3:
            q[n] = m[2, 1] - m[1, 2], m[0, 2] - m[2, 0], m[1, 0] - m[0, 1], 1.0 + trace
        else:
            j, k = (i + 1) % 3, (i + 2) % 3
            q[n, i], q[n, 3] = 1.0 - trace + 2.0 * m[i, i], m[k, j] - m[j, k]
            q[n, j], q[n, k] = m[j, i] + m[i, j], m[k, i] + m[i, k]
    return normalised(q).reshape((*matrices.shape[:-2], 4))


def from_angles(angles: Array, axes: tuple[int, ...], is_intrinsic: bool) -> Array:
    def about(k: int) -> Array:
        half = 0.5 * angles[..., k]
        sine, zero = np.sin(half), np.zeros_like(half)[()]
        return _stacked(*[sine if axis == axes[k] else zero for axis in (0, 1, 2)], np.cos(half))

    q = about(0)
    for k in (1, 2)[: len(axes) - 1]:
        q = product(q, about(k)) if is_intrinsic else product(about(k), q)
    return q


def to_angles(q: Array, axes: tuple[int, ...], is_intrinsic: bool) -> Array:
    """By the method of Bernardes and Viollet. In gimbal lock the last angle is 0, as in SciPy."""
    i, j, last = axes[::-1] if is_intrinsic else axes
    k, parts = 3 - i - j, components(q)
    sign = (i - j) * (j - k) * (k - i) // 2
    a, b, c, d = parts[3], parts[i], parts[j], parts[k] * sign
    if i != last:
        a, b, c, d = a - c, b + d, c + a, d - b
    middle = 2.0 * np.arctan2(np.hypot(c, d), np.hypot(a, b))
    total, gap = np.arctan2(b, a), np.arctan2(d, c)
    is_flat, is_folded = detached(middle) <= 1e-7, detached(middle) >= math.pi - 1e-7
    lone = np.where(is_flat, 2.0 * total, 2.0 * gap if is_intrinsic else -2.0 * gap)
    first = np.where(is_flat | is_folded, 0.0 if is_intrinsic else lone, total - gap)
    third = np.where(is_flat | is_folded, lone if is_intrinsic else 0.0, total + gap)
    if i != last:
        middle, third = middle - 0.5 * math.pi, third * sign
    angles = _stacked(third, middle, first) if is_intrinsic else _stacked(first, middle, third)
    at = detached(angles)
    return angles + np.where(at < -math.pi, math.tau, np.where(at > math.pi, -math.tau, 0.0))
