"""The factorisations that compiled code leaves to LAPACK, through NumPy.

Where NumPy raises, each gives NaN in the right shapes and a last result of False.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from functools import cache

import numpy as np
from numpy._core import _multiarray_umath  # type: ignore[attr-defined]

from adsil.frontend.foreign.routines import host
from adsil.frontend.library.primitives import Array, Shape
from adsil.ir.types import F64, I1, I64, array_type

_VECTOR, _MATRIX = array_type(F64, 1), array_type(F64, 2)
_BLOCK = 48
_DTRSM_NAMES = ("scipy_cblas_dtrsm64_", "cblas_dtrsm64_")  # both take 64-bit integers
_BY_COLUMNS, _AS_IT_IS, _UPPER, _OWN_DIAGONAL, _LEFT = 102, 111, 121, 131, 141  # CBLAS's codes


def _failure(*shapes: Shape) -> tuple[Array, ...]:
    return (*[np.full(shape, np.nan) for shape in shapes], False)


@host(_MATRIX, I1)
def solve(a: Array, b: Array) -> tuple[Array, ...]:
    try:
        return np.linalg.solve(a, b), True
    except np.linalg.LinAlgError:
        return _failure(b.shape)


@cache
def _dtrsm() -> Callable[..., None] | None:
    """NumPy has no triangular solver, but the BLAS in its wheels has."""
    numpy, word, pointer = ctypes.CDLL(_multiarray_umath.__file__), ctypes.c_int64, ctypes.c_void_p
    kind = ctypes.CFUNCTYPE(None, *[word] * 7, ctypes.c_double, pointer, word, pointer, word)
    return next((kind((name, numpy)) for name in _DTRSM_NAMES if hasattr(numpy, name)), None)


def _solve_triangle(a: Array, b: Array, is_lower: bool) -> Array:
    if not a.diagonal().all():
        return _failure(b.shape)[0]
    dtrsm, x = _dtrsm(), np.array(b, order="F" if b.flags.f_contiguous else "C")
    if dtrsm is None or not x.size:
        turn = slice(None, None, -1 if is_lower else 1)  # an upper triangle needs no exchanges
        return solve(a[turn, turn], b[turn])[0][turn]
    a = a if a.flags.f_contiguous else np.ascontiguousarray(a)
    by_rows = x.flags.c_contiguous
    is_turned = a.flags.c_contiguous != by_rows
    form = _BY_COLUMNS - by_rows, _LEFT, _UPPER + (is_lower != is_turned), _AS_IT_IS + is_turned
    step = x.shape[1 if by_rows else 0]
    dtrsm(*form, _OWN_DIAGONAL, *x.shape, 1.0, a.ctypes.data, len(a), x.ctypes.data, step)
    return x


@host(_MATRIX)
def substitute(lower: Array, b: Array) -> tuple[Array, ...]:
    if lower.strides[0] < 0:  # an upper triangle, turned round
        return (_solve_triangle(lower[::-1, ::-1], b[::-1], False)[::-1],)
    return (_solve_triangle(lower, b, True),)


@host(_MATRIX)
def cholesky_reverse(factor: Array, weights: Array) -> tuple[Array, ...]:
    """The blocked factorisation run backwards (Murray, 2016), at twice its cost."""
    bar = np.tril(weights)
    with np.errstate(all="ignore"):
        for start in reversed(range(0, len(bar), _BLOCK)):
            before, own, after = (
                slice(start),
                slice(start, start + _BLOCK),
                slice(start + _BLOCK, None),
            )
            upper, row = factor[own, own].T, factor[own, before]
            column = bar[after, own] = _solve_triangle(upper, bar[after, own].T, False).T
            bar[after, before] -= column @ row
            middle = np.tril(upper @ np.tril(bar[own, own] - column.T @ factor[after, own]))
            middle += np.tril(middle, -1).T
            middle = _solve_triangle(upper, _solve_triangle(upper, middle, False).T, False)
            bar[own, own] = 0.5 * middle
            bar[own, before] -= column.T @ factor[after, before] + middle @ row
    return (bar,)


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
def eigh(a: Array, upper: bool, is_for_values: bool) -> tuple[Array, ...]:
    try:
        if is_for_values and not np.isfinite(a).all():  # LAPACK's steps for those are others
            return np.linalg.eigvalsh(a, "U" if upper else "L"), _failure(a.shape)[0], True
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
