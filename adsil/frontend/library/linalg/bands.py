"""The routine that solves a banded system, and its rules.

The matrix is stored as LAPACK's are: `bands[upper + i - j, j]` is its entry in row `i`, column `j`.
"""

from __future__ import annotations

import numpy as np

from adsil.frontend.arrays.primitives import peek, poke
from adsil.frontend.foreign.routines import routine
from adsil.frontend.library.linalg.elimination import Results
from adsil.frontend.library.primitives import Array


def _columns(band: int, upper: int, n: int) -> range:
    """Those in which a band lies inside the matrix."""
    return range(max(upper - band, 0), min(n + upper - band, n))


@routine("x", "regular")
def solve_bands(bands: Array, upper: int, b: Array) -> Results:
    """Gaussian elimination with row exchanges, which widen the band above by that below."""
    (n, count), lower = b.shape, len(bands) - 1 - upper
    rows, x = np.zeros((n, 2 * lower + upper + 1)), b.copy()  # rows[i, lower + j - i]
    for band in range(len(bands)):
        for j in _columns(band, upper, n):
            poke(rows, (j + band - upper, lower + upper - band), peek(bands, band, j))
    regular = True
    for k in range(n):
        best, bottom, right = k, min(k + lower + 1, n), min(k + lower + upper + 1, n)
        for i in range(k + 1, bottom):
            if abs(peek(rows, i, lower + k - i)) > abs(peek(rows, best, lower + k - best)):
                best = i
        for j in range(k, right if best != k else k):
            entry = peek(rows, best, lower + j - best)
            poke(rows, (best, lower + j - best), peek(rows, k, lower + j - k))
            poke(rows, (k, lower + j - k), entry)
        for j in range(count if best != k else 0):
            entry = peek(x, best, j)
            poke(x, (best, j), peek(x, k, j))
            poke(x, (k, j), entry)
        regular &= bool(peek(rows, k, lower) != 0.0)
        for i in range(k + 1, bottom):
            multiple = peek(rows, i, lower + k - i) / peek(rows, k, lower)
            for j in range(k + 1, right):
                rest = peek(rows, i, lower + j - i) - multiple * peek(rows, k, lower + j - k)
                poke(rows, (i, lower + j - i), rest)
            for j in range(count):
                poke(x, (i, j), peek(x, i, j) - multiple * peek(x, k, j))
    for i in range(n - 1, -1, -1):
        for j in range(count):
            rest = peek(x, i, j)
            for k in range(i + 1, min(i + lower + upper + 1, n)):
                rest -= peek(rows, i, lower + k - i) * peek(x, k, j)
            poke(x, (i, j), rest / peek(rows, i, lower))
    return x, regular


def transposed(bands: Array, upper: int) -> Array:
    """The bands of the transpose, which has as many above as this has below."""
    return _transposed(bands, upper)[0]


@routine("result")
def _transposed(bands: Array, upper: int) -> Results:
    result = np.zeros(bands.shape)
    for band in range(len(bands)):
        for j in _columns(band, upper, bands.shape[1]):
            poke(result, (len(bands) - 1 - band, j + band - upper), peek(bands, band, j))
    return (result,)


@solve_bands.pullback
def _pullback(bands: Array, upper: int, x: Array, d_x: Array) -> Results:
    d_b, _ = solve_bands(transposed(bands, upper), len(bands) - 1 - upper, d_x)
    d_bands = -np.zeros(bands.shape)
    for band in range(len(bands)):
        for j in _columns(band, upper, len(x)):
            total = np.float64(0.0)
            for k in range(x.shape[1]):
                total -= peek(d_b, j + band - upper, k) * peek(x, j, k)
            poke(d_bands, (band, j), total)
    return d_bands, d_b


@solve_bands.tangent
def _tangent(bands: Array, upper: int, x: Array, d_bands: Array, d_b: Array) -> Results:
    rest = d_b.copy()
    for band in range(len(bands)):
        for j in _columns(band, upper, len(x)):
            i = j + band - upper
            for k in range(x.shape[1]):
                poke(rest, (i, k), peek(rest, i, k) - peek(d_bands, band, j) * peek(x, j, k))
    return solve_bands(bands, upper, rest)[:1]


def solution(bands: Array, upper: int, b: Array) -> Array:
    """For a right-hand side of any rank, whose first axis the caller has checked."""
    x, regular = solve_bands(bands, upper, b[:, None] if b.ndim == 1 else b.reshape(len(b), -1))
    if not regular:
        raise np.linalg.LinAlgError("singular matrix")
    return x.reshape(b.shape)
