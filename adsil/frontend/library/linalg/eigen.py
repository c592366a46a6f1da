"""Eigenvalues and eigenvectors of general and of Hermitian matrices, and roots of polynomials.

Routines take and give a complex matrix as its two parts. A cotangent's parts are the derivatives
by those, so the rules pull back through conjugate transposes.
"""

from __future__ import annotations

import math
import sys
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError
from numpy.linalg._linalg import EigResult

from adsil.frontend.arrays.primitives import elementwise
from adsil.frontend.core.registry import replaces
from adsil.frontend.foreign.routines import routine
from adsil.frontend.library.axes import require_rank
from adsil.frontend.library.linalg import lapack
from adsil.frontend.library.linalg.elimination import Results, inverse
from adsil.frontend.library.linalg.functions import checked, each_matrix, squares
from adsil.frontend.library.linalg.spectral import used_columns
from adsil.frontend.library.pairs import complexes, pair
from adsil.frontend.library.primitives import Array, detach, detached

_RESOLUTION = 32 * sys.float_info.epsilon


def _parts(z: Array) -> Results:
    return z.real.copy(), z.imag.copy()


def _inverse(z: Array) -> Array:
    """NaN if the matrix is singular."""
    n = len(z)
    real = inverse(np.block([[z.real, -z.imag], [z.imag, z.real]]))
    return pair(real[:n, :n].copy(), real[n:, :n].copy())


def _mixing(w: Array, used: Array) -> Array:
    """`1 / (w[j] - w[i])` off the diagonal. The vector of a repeated value has no derivative."""
    gaps = w - w[:, None]
    equal = np.abs(gaps) <= _RESOLUTION * np.max(np.abs(w), initial=0.0)
    unbounded = np.where(used & ~np.eye(len(w), dtype=bool), math.nan, 0.0)
    return np.where(equal, unbounded, 1.0 / np.where(equal, 1.0, gaps))


def _anchors(v: Array, rows: Array) -> Array:
    """For each vector, the reciprocal of the entry that LAPACK keeps real, in its place."""
    is_anchor = np.arange(len(v))[:, None] == rows
    return np.where(is_anchor, 1.0 / np.where(is_anchor, v.real, 1.0), 0.0)


def _push(w: Array, v: Array, dual: Array, anchors: Array, d_a: Array) -> tuple[Array, Array]:
    """`dual` is the inverse of `v`. The vectors keep their lengths, and their anchors stay real."""
    change = dual @ d_a @ v
    free = v @ (_mixing(w, True) * change)
    drift = pair(np.sum((v.conj() * free).real, axis=0), np.sum(anchors * free.imag, axis=0))
    return np.diagonal(change), free - v * drift


def _pull(w: Array, v: Array, dual: Array, anchors: Array, d_w: Array, d_v: Array) -> Results:
    """The transpose of `_push`."""
    used = used_columns(d_v.real) | used_columns(d_v.imag)
    drift = np.sum(v.conj() * d_v, axis=0)
    free = d_v - v * drift.real - 1j * (anchors * drift.imag)
    change = np.diag(d_w) + _mixing(w, used).conj() * (v.conj().T @ free)
    return _parts(dual.conj().T @ change @ v.conj().T)


@routine("wx", "wy", "vx", "vy", "rows", "converged")
def _general(x: Array, y: Array, is_real: bool) -> Results:
    return lapack.eig(x, y, is_real)


@_general.tangent
def _general_tangent(
    wx: Array, wy: Array, vx: Array, vy: Array, rows: Array, d_x: Array, d_y: Array
) -> Results:
    v = pair(vx, vy)
    d_w, d_v = _push(pair(wx, wy), v, _inverse(v), _anchors(v, rows), pair(d_x, d_y))
    return *_parts(d_w), *_parts(d_v)


@_general.pullback
def _general_pullback(
    wx: Array,
    wy: Array,
    vx: Array,
    vy: Array,
    rows: Array,
    d_wx: Array,
    d_wy: Array,
    d_vx: Array,
    d_vy: Array,
) -> Results:
    v = pair(vx, vy)
    return _pull(
        pair(wx, wy), v, _inverse(v), _anchors(v, rows), pair(d_wx, d_wy), pair(d_vx, d_vy)
    )


@routine("wx", "wy", "converged")
def _values(x: Array, y: Array, is_real: bool) -> Results:
    """Its rules are far shorter than those for the vectors."""
    wx, wy, _, _, _, converged = lapack.eig(x, y, is_real)
    return wx, wy, converged


def _vectors(x: Array, y: Array, is_real: bool) -> Array:
    return pair(*_general(x, y, is_real)[2:4])


@_values.tangent
def _values_tangent(x: Array, y: Array, is_real: bool, d_x: Array, d_y: Array) -> Results:
    v = _vectors(x, y, is_real)
    return _parts(np.sum(_inverse(v).T * (pair(d_x, d_y) @ v), axis=0))


@_values.pullback
def _values_pullback(x: Array, y: Array, is_real: bool, d_wx: Array, d_wy: Array) -> Results:
    v = _vectors(x, y, is_real)
    return _parts(((v * pair(d_wx, -d_wy)) @ _inverse(v)).T.conj())


@routine("w", "vx", "vy", "converged")
def hermitian(x: Array, y: Array, upper: bool) -> Results:
    """Of a matrix given whole. Its vectors' first entries are real, or with `upper` their last."""
    return lapack.complex_eigh(x, y, upper)


def _end_anchors(v: Array, upper: bool, used: Array) -> Array:
    """Where that entry is 0, the vector's phase has no derivative."""
    end = v.real[len(v) - 1 if upper else 0] if len(v) else np.zeros(0)
    slopes = np.where(
        end == 0.0, np.where(used, math.nan, 0.0), 1.0 / np.where(end == 0.0, 1.0, end)
    )
    return np.where(np.arange(len(v))[:, None] == (len(v) - 1 if upper else 0), slopes, 0.0)


@hermitian.tangent
def _hermitian_tangent(
    upper: bool, w: Array, vx: Array, vy: Array, d_x: Array, d_y: Array
) -> Results:
    v = pair(vx, vy)
    d_w, d_v = _push(w, v, v.conj().T, _end_anchors(v, upper, True), pair(d_x, d_y))
    return d_w.real.copy(), *_parts(d_v)


@hermitian.pullback
def _hermitian_pullback(
    upper: bool, w: Array, vx: Array, vy: Array, d_w: Array, d_vx: Array, d_vy: Array
) -> Results:
    v = pair(vx, vy)
    anchors = _end_anchors(v, upper, used_columns(d_vx) | used_columns(d_vy))
    return _pull(w, v, v.conj().T, anchors, d_w, pair(d_vx, d_vy))


def _factorised(factors: Any, a: Array, ranks: tuple[int, ...]) -> Results:
    z, is_real = complexes(a), not np.iscomplexobj(a)
    squares(z.real)
    if not np.isfinite(z).all():
        raise LinAlgError("Array must not contain infs or NaNs")

    def factorise(x: Array, y: Array) -> Results:
        return checked(factors(x, y, is_real), "Eigenvalues did not converge")[: len(ranks)]

    return each_matrix(factorise, tuple([z.shape[-rank:] for rank in ranks]), z.real, z.imag)


def eigenvalues(a: Array) -> Array:
    """Complex, whatever they are."""
    return pair(*_factorised(_values, a, (1, 1)))


def eigensystem(a: Array) -> tuple[Array, Array]:
    """The values and the vectors, both complex."""
    wx, wy, vx, vy = _factorised(_general, a, (1, 1, 2, 2))
    return pair(wx, wy), pair(vx, vy)


def has_real_values(a: Array, w: Array) -> bool:
    """A nudge to a real matrix leaves its real eigenvalues real, so this test hides no slope."""
    return not np.iscomplexobj(a) and not np.any(elementwise(detach, w.imag))


@replaces(np.linalg.eig)
def eig(a: Array) -> EigResult:
    w, v = eigensystem(a)
    return EigResult(w.real, v.real) if has_real_values(a, w) else EigResult(w, v)


@replaces(np.linalg.eigvals)
def eigvals(a: Array) -> Array:
    w = eigenvalues(a)
    return w.real if has_real_values(a, w) else w


def _in_order_of(near: Array, w: Array) -> Array:
    gaps, order = detached(np.abs(near[:, None] - w)), np.empty(len(w), int)
    for k in range(len(w)):
        order[k] = np.argmin(gaps[k])
        gaps[:, order[k]] = math.inf
    return w[order]


@replaces(np.roots)
def roots(p: Array) -> Array:
    """The eigenvalues of the companion matrix. Zeros at the end stay in it, to have a slope."""
    p = np.atleast_1d(p) / 1
    require_rank(p, 1, 1, "Input must be a rank-1 array.")
    first = 0
    while first < len(p) and p[first] == 0:
        first += 1
    n = max(len(p) - first - 1, 0)
    companion = np.eye(n, k=-1, dtype=p.dtype)
    if n:
        companion[0] = -p[first + 1 :] / p[first]
    w, kept = eigenvalues(companion), n
    while kept and detach(abs(p[first + kept])) == 0.0:
        kept -= 1
    if kept < n:  # NumPy's order is that of the smaller matrix, and then the zeros
        w = _in_order_of(np.pad(eigenvalues(companion[:kept, :kept]), (0, n - kept)), w)
    return w.real if has_real_values(companion, w) else w
