"""Routines and rules for solving, determinants and Cholesky's factor, of one matrix at a time.

Small matrices take compiled loops. Large ones go to LAPACK, and so does any that comes close to
failing, so that whether it fails is NumPy's verdict and not that of our rounding.
"""

from __future__ import annotations

import math

import numpy as np

from adsil.frontend.arrays.primitives import elementwise, peek, poke, tabulate
from adsil.frontend.foreign.routines import routine
from adsil.frontend.library.linalg import lapack
from adsil.frontend.library.primitives import Array, Number, detach, detached, scale

Results = tuple[Array, ...]

_LARGEST_COMPILED = 24
_DOUBTFUL_PIVOT = 1e-12  # relative to the entries that it came from
_SAFE_PRODUCT = 1e150
_ILL_CONDITIONED = 1e5
_EXTREME = 1e70  # beyond it, the slopes of the inverse may leave the range


@routine("x", "determinant", "trusted")
def _eliminate(a: Array, b: Array) -> Results:
    """Gaussian elimination with row exchanges. The determinant is NaN if it is not to be used."""
    n, count = b.shape
    x = np.empty((n, count))
    if n > _LARGEST_COMPILED:
        return x, math.nan, False
    rows = np.empty((n, n + count))
    largest = np.float64(0.0)
    for i in range(n):
        for j in range(n):
            poke(rows, (i, j), peek(a, i, j))
            largest = np.maximum(largest, abs(peek(a, i, j)))
        for j in range(count):
            poke(rows, (i, n + j), peek(b, i, j))
    determinant = np.float64(1.0)
    for k in range(n):
        best = k
        for i in range(k + 1, n):
            if abs(peek(rows, i, k)) > abs(peek(rows, best, k)):
                best = i
        pivot = peek(rows, best, k)
        if not abs(pivot) > _DOUBTFUL_PIVOT * largest:
            return x, math.nan, False
        determinant *= pivot if best == k else -pivot
        if not 1.0 / _SAFE_PRODUCT < abs(determinant) < _SAFE_PRODUCT:
            determinant = np.float64(math.nan)
        for j in range(k, n + count):
            entry = peek(rows, best, j)
            poke(rows, (best, j), peek(rows, k, j))
            poke(rows, (k, j), entry)
        for i in range(k + 1, n):
            multiple = peek(rows, i, k) / pivot
            for j in range(k + 1, n + count):
                poke(rows, (i, j), peek(rows, i, j) - multiple * peek(rows, k, j))
    for i in range(n - 1, -1, -1):
        for j in range(count):
            rest = peek(rows, i, n + j)
            for k in range(i + 1, n):
                rest -= peek(rows, i, k) * peek(x, k, j)
            poke(x, (i, j), rest / peek(rows, i, i))
    return x, determinant, True


@routine("x", "regular")
def solve(a: Array, b: Array) -> Results:
    x, _, trusted = _eliminate(a, b)
    return (x, trusted) if trusted else lapack.solve(a, b)


@solve.pullback
def _solve_pullback(a: Array, x: Array, d_x: Array) -> Results:
    d_b, _ = solve(a.T, d_x)
    return -(d_b @ x.T), d_b


@solve.tangent
def _solve_tangent(a: Array, x: Array, d_a: Array, d_b: Array) -> Results:
    return solve(a, d_b - d_a @ x)[:1]


def inverse(a: Array) -> Array:
    """NaN if the matrix is singular."""
    return solve(a, np.eye(len(a)))[0]


@routine("sign", "logarithm")
def slogdet(a: Array) -> Results:
    _, determinant, _ = _eliminate(a, a[:, :0])
    if np.isnan(determinant):
        return lapack.slogdet(a)
    return np.copysign(1.0, determinant), np.log(abs(determinant))


@slogdet.pullback
def _slogdet_pullback(a: Array, d_logarithm: Number) -> Results:
    return (elementwise(scale, d_logarithm, inverse(a.T)),)


@slogdet.tangent
def _slogdet_tangent(a: Array, d_a: Array) -> Results:
    return 0.0, np.sum(d_a * inverse(a.T))


@routine("determinant")
def det(a: Array) -> Results:
    _, determinant, _ = _eliminate(a, a[:, :0])
    if np.isnan(determinant):
        sign, logarithm = lapack.slogdet(a)
        determinant = sign * np.exp(logarithm)
    return (determinant,)


@routine("cofactors")
def _cofactors(a: Array) -> Results:
    """The gradient of `det`.

    From the inverse it is accurate whenever that exists, but its own derivative then loses as many
    digits as the condition number has. The minors lose none, at a cost of n ** 5.
    """
    n = len(a)
    transposed_inverse = inverse(a.T)
    size = np.max(np.abs(a), initial=0.0)
    condition = size * np.max(np.abs(transposed_inverse), initial=0.0)
    is_accurate = condition < _ILL_CONDITIONED and 1.0 / _EXTREME < size < _EXTREME
    if is_accurate or (n > _LARGEST_COMPILED and condition < math.inf):
        (determinant,) = det(a)
        if 1e-290 < abs(detach(determinant)) < math.inf:
            return (determinant * transposed_inverse,)
        sign, logarithm = slogdet(a)
        root = np.exp(0.5 * logarithm)  # which is in range wherever a cofactor is
        return (sign * root * transposed_inverse * root,)
    cofactors = np.full((n, n), math.nan)
    if np.isfinite(a).all():
        for i in range(n):
            for j in range(n):
                poke(cofactors, (i, j), (1 - 2 * ((i + j) % 2)) * det(_minor(a, i, j))[0])
    return (cofactors,)


def _minor(a: Array, row: int, column: int) -> Array:
    n = len(a) - 1
    return tabulate((n, n), lambda i, j: peek(a, i + (i >= row), j + (j >= column)))


@det.pullback
def _det_pullback(a: Array, d_determinant: Number) -> Results:
    return (d_determinant * _cofactors(a)[0],)


@det.tangent
def _det_tangent(a: Array, d_a: Array) -> Results:
    return (np.sum(d_a * _cofactors(a)[0]),)


@routine("x")
def substitute(lower: Array, b: Array) -> Results:
    """Solves with a lower triangular matrix, given whole."""
    n, count = b.shape
    if min(n, count) > _LARGEST_COMPILED:
        return lapack.substitute(lower, b)
    x = np.empty((n, count))
    for j in range(count):
        for i in range(n):
            rest = peek(b, i, j)
            for k in range(i):
                rest -= peek(lower, i, k) * peek(x, k, j)
            poke(x, (i, j), rest / peek(lower, i, i))
    return (x,)


def substitute_back(upper: Array, b: Array) -> Array:
    return substitute(upper[::-1, ::-1], b[::-1])[0][::-1]


@substitute.pullback
def _substitute_pullback(lower: Array, x: Array, d_x: Array) -> Results:
    d_b = substitute_back(lower.T, d_x).copy()
    return np.tril(-(d_b @ x.T)), d_b


@substitute.tangent
def _substitute_tangent(lower: Array, x: Array, d_lower: Array, d_b: Array) -> Results:
    return substitute(lower, d_b - np.tril(d_lower) @ x)


@routine("factor", "definite")
def cholesky(a: Array) -> Results:
    """Of a symmetric matrix, given whole."""
    n = len(a)
    factor = np.zeros((n, n))
    trusted = n <= _LARGEST_COMPILED
    for i in range(n if trusted else 0):
        for j in range(i + 1):
            rest = peek(a, i, j)
            for k in range(j):
                rest -= peek(factor, i, k) * peek(factor, j, k)
            if j < i:
                poke(factor, (i, j), rest / peek(factor, j, j))
            else:
                trusted &= bool(rest > _DOUBTFUL_PIVOT * abs(peek(a, i, i)))
                poke(factor, (i, i), np.sqrt(rest))
    return (factor, trusted) if trusted else lapack.cholesky(a)


def _lower_half(m: Array) -> Array:
    """The lower triangle with half the diagonal: the X of that form with X + X.T = m."""
    return tabulate(m.shape, lambda i, j: 0.5 * ((i > j) + (i >= j)) * peek(m, i, j))


def _between_inverses(factor: Array, m: Array) -> Array:
    return substitute_back(factor.T, substitute_back(factor.T, m.T).T).copy()


@routine("gradient")
def _cholesky_reverse(factor: Array, weights: Array) -> Results:
    """Only the symmetric part of the result, and of its tangent, has a meaning."""
    if len(factor) > _LARGEST_COMPILED:
        return lapack.cholesky_reverse(factor, weights)
    return (_between_inverses(factor, _lower_half(factor.T @ np.tril(weights))),)


@_cholesky_reverse.tangent
def _cholesky_reverse_tangent(
    factor: Array, weights: Array, gradient: Array, d_factor: Array, d_weights: Array
) -> Results:
    d_upper = np.tril(d_factor).T
    middle = _lower_half(d_upper @ np.tril(weights) + factor.T @ np.tril(d_weights))
    return (_between_inverses(factor, middle - d_upper @ (gradient + gradient.T) @ factor),)


@cholesky.pullback
def _cholesky_pullback(factor: Array, d_factor: Array) -> Results:
    return _cholesky_reverse(factor, d_factor)


@cholesky.tangent
def _cholesky_tangent(factor: Array, d_a: Array) -> Results:
    level = factor / detached(np.diagonal(factor))  # so that no product is larger than the result
    (half,) = substitute(factor, d_a.T)
    return (level @ _lower_half(substitute(level, half.T)[0]),)
