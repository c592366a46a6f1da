"""Routines and rules for the orthogonal factorisations, of one matrix at a time.

The vectors of a repeated eigenvalue or singular value have no derivative. The rules give NaN if
such a vector is used, and are exact if only the values, or other vectors, are.
"""

from __future__ import annotations

import math
import sys

import numpy as np

from adsil.frontend.arrays.primitives import elementwise, peek, poke
from adsil.frontend.foreign.routines import routine
from adsil.frontend.library.linalg import lapack
from adsil.frontend.library.linalg.elimination import Results, inverse
from adsil.frontend.library.primitives import Array, Number, scale
from adsil.frontend.library.ranges import unit_of

_LARGEST_COMPILED = 5
_MOST_SWEEPS = 30
_EPSILON = sys.float_info.epsilon
_RESOLUTION = 32 * _EPSILON  # values closer than this, relative to the largest, count as equal


def _rotate(rows: Array, p: int, q: int, cosine: Number, sine: Number) -> None:
    for k in range(len(rows)):
        first, second = peek(rows, p, k), peek(rows, q, k)
        poke(rows, (p, k), cosine * first - sine * second)
        poke(rows, (q, k), sine * first + cosine * second)


def _jacobi(matrix: Array) -> Results:
    """Plane rotations, until the matrix is diagonal."""
    n = len(matrix)
    a, basis = matrix.copy(), np.eye(n)
    negligible = 0.01 * _EPSILON * np.max(np.abs(a), initial=0.0)
    sweeps, diagonal = 0, False
    while not diagonal and sweeps < _MOST_SWEEPS:
        sweeps, diagonal = sweeps + 1, True
        for p in range(n):
            for q in range(p + 1, n):
                if abs(peek(a, p, q)) > negligible:
                    diagonal = False
                    ratio = (peek(a, q, q) - peek(a, p, p)) / (2.0 * peek(a, p, q))
                    tangent = np.copysign(1.0, ratio) / (abs(ratio) + np.sqrt(ratio * ratio + 1.0))
                    cosine = 1.0 / np.sqrt(tangent * tangent + 1.0)
                    _rotate(a, p, q, cosine, tangent * cosine)
                    _rotate(a.T, p, q, cosine, tangent * cosine)
                    _rotate(basis, p, q, cosine, tangent * cosine)
                    poke(a, (p, q), 0.0)
                    poke(a, (q, p), 0.0)
    order = np.argsort(np.diagonal(a), kind="stable")
    return np.diagonal(a)[order], basis.T[:, order], bool(diagonal and np.isfinite(a).all())


@routine("w", "v", "converged")
def eigh(a: Array, upper: bool, any_signs: bool) -> Results:
    """Of a symmetric matrix, given whole. Only LAPACK can give the vectors NumPy's signs."""
    if any_signs and len(a) <= _LARGEST_COMPILED:
        w, v, converged = _jacobi(a)
        if converged:
            return w, v, True
    return lapack.eigh(a, upper, any_signs)


def used_columns(cotangent: Array) -> Array:
    """For each column, whether any derivative reaches it: only an absent one survives NaN."""
    return np.any(np.isnan(elementwise(scale, cotangent, math.nan)), axis=0)


def _reciprocal(divisor: Array, vanishes: Array, used: Array) -> Array:
    unbounded = np.where(used, math.nan, 0.0)
    return np.where(vanishes, unbounded, 1.0 / np.where(vanishes, 1.0, divisor))


def _mixing(values: Array, factor: Array, used: Array) -> Array:
    """`1 / ((values[j] - values[i]) * factor)` off the diagonal: how far vector j turns to i."""
    gaps = values - values[:, None]
    equal = np.abs(gaps) <= _RESOLUTION * np.max(np.abs(values), initial=0.0)
    return _reciprocal(gaps * factor, equal, used & ~np.eye(len(values), dtype=bool))


@eigh.pullback
def _eigh_pullback(w: Array, v: Array, d_w: Array, d_v: Array) -> Results:
    unit = unit_of(w)
    turns = _mixing(w / unit, 1.0, used_columns(d_v)) * (v.T @ d_v) / unit
    return (v @ (np.diag(d_w) + turns) @ v.T,)


@eigh.tangent
def _eigh_tangent(w: Array, v: Array, d_a: Array) -> Results:
    change = v.T @ d_a @ v
    return np.diagonal(change).copy(), v @ (_mixing(w, 1.0, True) * change)


@routine("u", "s", "vh", "converged")
def svd(a: Array, full: bool) -> Results:
    return lapack.svd(a, full)


def _singular_mixing(u: Array, s: Array, used: Array) -> Array:
    padded = np.pad(s, (0, u.shape[1] - len(s)))
    return _mixing(padded, padded + padded[:, None], used)


def _outside_span(u: Array, s: Array, columns: Array, used: Array) -> Array:
    """The part of each column that the thin factor `u` does not span, over its singular value."""
    vanishes = s <= _RESOLUTION * np.max(s, initial=0.0)
    return (columns - u @ (u.T @ columns)) * _reciprocal(s, vanishes, used)


@routine("d_image")
def _vectors_pullback(u: Array, s: Array, d_u: Array) -> Results:
    """The transpose of `_vectors_tangent`."""
    used = used_columns(d_u)
    turns = _singular_mixing(u, s, used) * (u.T @ d_u)
    d_image = u @ ((turns + turns.T)[:, : len(s)] * s)
    if u.shape[1] < len(u):
        d_image += _outside_span(u, s, d_u, used)
    return (d_image,)


@routine("d_u")
def _vectors_tangent(u: Array, s: Array, d_image: Array) -> Results:
    """The change in one side's vectors, from the change in the image of the other side's."""
    turns = np.pad((u.T @ d_image) * s, ((0, 0), (0, u.shape[1] - len(s))))
    d_u = u @ (_singular_mixing(u, s, True) * (turns + turns.T))
    if u.shape[1] < len(u):
        d_u += _outside_span(u, s, d_image, True)
    return (d_u,)


@svd.pullback
def _svd_pullback(u: Array, s: Array, vh: Array, d_u: Array, d_s: Array, d_vh: Array) -> Results:
    unit, thin = unit_of(s), u[:, : len(s)]
    left = _vectors_pullback(u, s / unit, d_u)[0] / unit
    right = _vectors_pullback(vh.T, s / unit, d_vh.T)[0] / unit
    return ((left + thin * d_s) @ vh[: len(s)] + thin @ right.T,)


@svd.tangent
def _svd_tangent(u: Array, s: Array, vh: Array, d_a: Array) -> Results:
    unit, thin = unit_of(s), u[:, : len(s)]
    d_image = d_a @ vh[: len(s)].T
    d_u = _vectors_tangent(u, s / unit, d_image)[0] / unit
    d_v = _vectors_tangent(vh.T, s / unit, d_a.T @ thin)[0] / unit
    return d_u, np.sum(thin * d_image, axis=0), d_v.T.copy()


@routine("q", "r")
def qr(a: Array) -> Results:
    """Of a matrix with no more columns than rows."""
    return lapack.qr(a)


@qr.pullback
def _qr_pullback(q: Array, r: Array, d_q: Array, d_r: Array) -> Results:
    unit = unit_of(r)
    r, d_q = r / unit, d_q / unit
    m = q.T @ d_q - np.triu(d_r) @ r.T
    return ((d_q + q @ (np.tril(m - m.T, -1) - m)) @ inverse(r).T,)


@qr.tangent
def _qr_tangent(q: Array, r: Array, d_a: Array) -> Results:
    unit = unit_of(r)
    r = r / unit
    y = d_a @ inverse(r)
    m = q.T @ y
    upper = np.triu(m) + np.triu(m.T, 1)
    return (y - q @ upper) / unit, upper @ r


@routine("p", "rank", "converged")
def pinv(a: Array, cutoff: Number) -> Results:
    """The rules hold at constant rank, if the singular values that are cut off are negligible."""
    return lapack.pinv(a, cutoff)


@pinv.pullback
def _pinv_pullback(a: Array, p: Array, rank: int, d_p: Array) -> Results:
    d_a = -(p.T @ (d_p @ p.T))
    if rank < a.shape[0]:
        term = d_p.T @ (p @ p.T)
        d_a += term - a @ (p @ term)
    if rank < a.shape[1]:
        term = p.T @ (p @ d_p.T)
        d_a += term - term @ (p @ a)
    return d_a, 0.0


@pinv.tangent
def _pinv_tangent(a: Array, p: Array, rank: int, d_a: Array) -> Results:
    d_p = -(p @ d_a @ p)
    if rank < a.shape[0]:
        term = p @ p.T @ d_a.T
        d_p += term - term @ a @ p
    if rank < a.shape[1]:
        term = d_a.T @ p.T @ p
        d_p += term - p @ a @ term
    return (d_p,)
