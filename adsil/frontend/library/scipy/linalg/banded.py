"""Banded systems, LU factors, and the matrices that are made of a vector."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from scipy import linalg

from adsil.frontend.arrays.primitives import known, require_equal
from adsil.frontend.core.registry import replaces
from adsil.frontend.foreign.routines import host, routine
from adsil.frontend.library.axes import floats, require_option
from adsil.frontend.library.linalg.bands import solution, transposed
from adsil.frontend.library.linalg.elimination import Results, substitute, substitute_back
from adsil.frontend.library.primitives import Array, detached
from adsil.frontend.library.scipy.linalg.dense import finite, square
from adsil.ir.types import F64, I64, array_type


def _right_side(b: Array, n: int, check: bool) -> Array:
    b = finite(b, check)
    require_option("a right-hand side with ndim", b.ndim, 1, 2)
    require_equal(n, len(b), "the matrix has size {} and the right-hand side has {} rows")
    return b


def _bands(ab: Array, check: bool) -> Array:
    ab = finite(ab, check)
    require_option("bands with ndim", ab.ndim, 2)
    return ab


@replaces(linalg.solve_banded)
def solve_banded(
    l_and_u: Any,
    ab: Array,
    b: Array,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    (lower, upper), ab = l_and_u, _bands(ab, check_finite)
    if lower < 0 or upper < 0:
        raise ValueError("the numbers of lower and upper diagonals cannot be negative")
    require_equal(lower + upper + 1, len(ab), "l+u+1 ({}) does not equal ab.shape[0] ({})")
    return solution(ab, int(upper), _right_side(b, ab.shape[1], check_finite))


def _lower_factor(below: Array) -> Array:
    """Cholesky's, of a matrix given by its diagonal and the bands below."""
    factor, (count, n) = below.copy(), below.shape
    for j in range(n):
        if not factor[0, j] > 0.0:
            raise np.linalg.LinAlgError("a leading minor is not positive definite")
        root, height = np.sqrt(factor[0, j]), min(count, n - j)
        factor[0, j] = root
        for i in range(1, height):
            factor[i, j] /= root
        for k in range(1, height):
            for i in range(k, height):
                factor[i - k, j + k] -= factor[i, j] * factor[k, j]
    return factor


@replaces(linalg.solveh_banded)
def solveh_banded(
    ab: Array,
    b: Array,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    lower: bool = False,
    check_finite: bool = True,
) -> Array:
    ab = _bands(ab, check_finite)
    below = ab if lower else transposed(ab, len(ab) - 1)
    _lower_factor(detached(below))
    whole = np.concatenate((transposed(below, 0)[:-1], below))
    return solution(whole, len(ab) - 1, _right_side(b, ab.shape[1], check_finite))


@replaces(linalg.cholesky_banded)
def cholesky_banded(
    ab: Array, overwrite_ab: bool = False, lower: bool = False, check_finite: bool = True
) -> Array:
    ab = _bands(ab, check_finite)
    if lower:
        return _lower_factor(ab)
    is_inside = np.arange(ab.shape[1]) + np.arange(len(ab))[:, None] >= len(ab) - 1
    return np.where(is_inside, transposed(_lower_factor(transposed(ab, len(ab) - 1)), 0), ab)


@replaces(linalg.cho_solve_banded)
def cho_solve_banded(
    cb_and_lower: Any, b: Array, overwrite_b: bool = False, check_finite: bool = True
) -> Array:
    factor = _bands(cb_and_lower[0], check_finite)
    below = factor if cb_and_lower[1] else transposed(factor, len(factor) - 1)
    half = solution(below, 0, _right_side(b, factor.shape[1], check_finite))
    return solution(transposed(below, 0), len(below) - 1, half)


@host(array_type(F64, 2), array_type(I64, 1))
def _getrf(a: Array) -> Results:
    with warnings.catch_warnings(action="ignore"):
        packed, pivots = linalg.lu_factor(a, check_finite=False)
    return packed, pivots.astype(np.int64)


def _order(pivots: Array, n: int) -> Array:
    """That of the rows after LAPACK's exchanges."""
    order = np.arange(n)
    for i in range(len(pivots)):
        order[i], order[pivots[i]] = order[pivots[i]], order[i]
    return order


def _triangles(packed: Array) -> Results:
    k = min(packed.shape)
    return np.tril(packed[:, :k], -1) + np.eye(len(packed), k), np.triu(packed[:k])


@routine("packed", "pivots")
def _factors(a: Array) -> Results:
    """Of a square matrix."""
    return _getrf(a)


@_factors.tangent
def _factors_tangent(packed: Array, pivots: Array, d_a: Array) -> Results:
    low, high = _triangles(packed)
    units = detached(np.diagonal(high))
    high = high / units[:, None]  # so that no product is larger than the result
    change = substitute(high.T, substitute(low, d_a[_order(pivots, len(low))])[0].T)[0].T
    return (low @ (np.tril(change, -1) / units) + np.triu(change) @ high,)


@_factors.pullback
def _factors_pullback(packed: Array, pivots: Array, d_packed: Array) -> Results:
    low, high = _triangles(packed)
    change = np.tril(low.T @ np.tril(d_packed, -1), -1) + np.triu(np.triu(d_packed) @ high.T)
    d_a = np.empty(packed.shape)
    d_a[_order(pivots, len(low))] = substitute_back(low.T, substitute_back(high, change.T).T)
    return (d_a,)


@replaces(linalg.lu_factor)
def lu_factor(a: Array, overwrite_a: bool = False, check_finite: bool = True) -> Results:
    packed, pivots = _factors(square(a, check_finite))
    return packed, pivots.astype(np.int32)


@replaces(linalg.lu_solve)
def lu_solve(
    lu_and_piv: Any, b: Array, trans: int = 0, overwrite_b: bool = False, check_finite: bool = True
) -> Array:
    low, high = _triangles(square(lu_and_piv[0], False))
    b, order = _right_side(b, len(low), check_finite), _order(np.asarray(lu_and_piv[1]), len(low))
    columns = b[:, None] if b.ndim == 1 else b
    x = np.empty(columns.shape)
    if trans:
        x[order] = substitute_back(low.T, substitute(high.T, columns)[0])
    else:
        x[:] = substitute_back(high, substitute(low, columns[order])[0])
    return x.reshape(b.shape)


@replaces(linalg.lu)
def lu(
    a: Array,
    permute_l: bool = False,
    overwrite_a: bool = False,
    check_finite: bool = True,
    p_indices: bool = False,
) -> Results:
    """Step by step, since the factors of a singular matrix have derivatives that no rule gives."""
    a = finite(a, check_finite)
    require_option("a matrix with ndim", a.ndim, 2)
    order = _order(_getrf(detached(a))[1], len(a))
    packed = a[order]
    for k in range(min(len(a) - 1, a.shape[1])):
        if packed[k, k] != 0.0:
            packed[k + 1 :, k] /= packed[k, k]
            packed[k + 1 :, k + 1 :] -= np.outer(packed[k + 1 :, k], packed[k, k + 1 :])
    (low, high), places = _triangles(packed), np.argsort(order, kind="stable")
    if known(permute_l):
        return low[places], high
    return places.astype(np.int32) if known(p_indices) else np.eye(len(a))[places], low, high


def _vector(c: Array) -> Array:
    c = np.asarray(c)
    require_option("a vector with ndim", c.ndim, 1)
    return c


@replaces(linalg.toeplitz)
def toeplitz(c: Array, r: Array = None) -> Array:
    c, r = _vector(c), np.conj(c) if r is None else _vector(r)
    return np.concatenate((r[:0:-1], c))[np.arange(len(c))[:, None] + np.arange(len(r))[::-1]]


@replaces(linalg.hankel)
def hankel(c: Array, r: Array = None) -> Array:
    c, r = _vector(c), np.zeros_like(c) if r is None else _vector(r)
    return np.concatenate((c, r[1:]))[np.arange(len(c))[:, None] + np.arange(len(r))]


@replaces(linalg.circulant)
def circulant(c: Array) -> Array:
    c = _vector(c)
    return c[np.arange(len(c))[:, None] - np.arange(len(c))]


@replaces(linalg.solve_toeplitz)
def solve_toeplitz(c_or_cr: Any, b: Array, check_finite: bool = True) -> Array:
    a = toeplitz(*c_or_cr) if isinstance(c_or_cr, tuple) else toeplitz(c_or_cr)
    return np.linalg.solve(square(floats(a), check_finite), b)
