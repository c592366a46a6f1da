"""The factorisations that compiled code leaves to LAPACK, through NumPy.

Where NumPy raises, each gives NaN in the right shapes and a last result of False.
"""

from __future__ import annotations

import numpy as np

from adsil.frontend.foreign.routines import host
from adsil.frontend.library.primitives import Array, Shape
from adsil.ir.types import F64, I1, I64, array_type

_VECTOR, _MATRIX = array_type(F64, 1), array_type(F64, 2)
_BLOCK = 32


def _failure(*shapes: Shape) -> tuple[Array, ...]:
    return (*[np.full(shape, np.nan) for shape in shapes], False)


@host(_MATRIX, I1)
def solve(a: Array, b: Array) -> tuple[Array, ...]:
    try:
        return np.linalg.solve(a, b), True
    except np.linalg.LinAlgError:
        return _failure(b.shape)


@host(_MATRIX)
def substitute(lower: Array, b: Array) -> tuple[Array, ...]:
    """NumPy has no triangular solver, so this goes by blocks, and is mostly matrix products."""
    lower, x = np.ascontiguousarray(lower), np.array(b, order="C")
    with np.errstate(all="ignore"):
        for start in range(0, len(x), _BLOCK):
            rows = slice(start, start + _BLOCK)
            rest = x[rows] - lower[rows, :start] @ x[:start]
            try:  # upside down, it needs no exchanges
                x[rows] = np.linalg.solve(lower[rows, rows][::-1, ::-1], rest[::-1])[::-1]
            except np.linalg.LinAlgError:
                return _failure(b.shape)[:1]
    return (x,)


@host(F64, F64)
def slogdet(a: Array) -> tuple[Array, ...]:
    with np.errstate(all="ignore"):
        return tuple(np.linalg.slogdet(a))


@host(_MATRIX, I1)
def cholesky(a: Array) -> tuple[Array, ...]:
    try:
        return np.linalg.cholesky(a), True
    except np.linalg.LinAlgError:
        return _failure(a.shape)


@host(_VECTOR, _MATRIX, I1)
def eigh(a: Array, upper: bool) -> tuple[Array, ...]:
    try:
        return (*np.linalg.eigh(a, "U" if upper else "L"), True)
    except np.linalg.LinAlgError:
        return _failure(a.shape[:1], a.shape)


def _joined(x: Array, y: Array) -> Array:
    z = x.astype(complex)
    z.imag = y
    return z


@host(_VECTOR, _MATRIX, _MATRIX, I1)
def complex_eigh(x: Array, y: Array, upper: bool) -> tuple[Array, ...]:
    try:
        w, v = np.linalg.eigh(_joined(x, y), "U" if upper else "L")
    except np.linalg.LinAlgError:
        return _failure(x.shape[:1], x.shape, x.shape)
    return w, v.real.copy(), v.imag.copy(), True


@host(_VECTOR, _VECTOR, _MATRIX, _MATRIX, array_type(I64, 1), I1)
def eig(x: Array, y: Array, is_real: bool) -> tuple[Array, ...]:
    """The parts of the values and of the vectors, and where each vector has its real entry."""
    try:
        w, v = np.linalg.eig(x if is_real else _joined(x, y))
    except np.linalg.LinAlgError:
        return *_failure(*[x.shape[:1]] * 2, *[x.shape] * 2)[:-1], np.zeros(len(x), int), False
    rows = np.array([np.argmax(np.abs(column) * (column.imag == 0)) for column in v.T], int)
    return w.real.copy(), w.imag.copy(), v.real.copy(), v.imag.copy(), rows, True


@host(_MATRIX, _VECTOR, _MATRIX, I1)
def svd(a: Array, full: bool) -> tuple[Array, ...]:
    (m, n), k = a.shape, min(a.shape)
    try:
        return (*np.linalg.svd(a, full_matrices=full), True)
    except np.linalg.LinAlgError:
        return _failure((m, m if full else k), (k,), (n if full else k, n))


@host(_MATRIX, _MATRIX)
def qr(a: Array) -> tuple[Array, ...]:
    return tuple(np.linalg.qr(a))


@host(_MATRIX, I64, I1)
def pinv(a: Array, cutoff: float) -> tuple[Array, ...]:
    """The pseudo-inverse and the rank."""
    u, s, vh, converged = svd(a, False)
    if not converged:
        return np.full(a.shape[::-1], np.nan), 0, False
    rank = int(np.count_nonzero(s > cutoff * s.max(initial=0.0)))
    return (vh[:rank].T / s[:rank]) @ u[:, :rank].T, rank, True
