"""Solving, determinants, Cholesky's factor and the exponential."""

from __future__ import annotations

import math
import sys
from typing import Any

import numpy as np

from adsil.frontend.arrays.primitives import known, require_equal
from adsil.frontend.core.registry import replaces
from adsil.frontend.library.axes import floats, require_option
from adsil.frontend.library.linalg.elimination import substitute, substitute_back
from adsil.frontend.library.linalg.norms import length_in_range
from adsil.frontend.library.numpy.joining import with_rank
from adsil.frontend.library.primitives import Array, detach

linalg = sys.modules["scipy.linalg"]

# Of the Padé approximant of degree 13 to exp, which is exact to rounding below this norm.
_PADE = tuple(math.comb(13, k) / math.perm(26, k) for k in range(14))
_PADE_NORM = 4.0


def finite(a: Array, check: bool) -> Array:
    a = floats(a)
    if check and not np.isfinite(a).all():
        raise ValueError("array must not contain infs or NaNs")
    return a


def square(a: Array, check: bool) -> Array:
    a = finite(a, check)
    require_option("a matrix with ndim", a.ndim, 2)
    require_equal(len(a), a.shape[1], "expected a square matrix, not one of shape ({}, {})")
    return a


@replaces(linalg.solve)
def solve(
    a: Array,
    b: Array,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
) -> Array:
    require_option("assume_a", assume_a, None, "gen", "general", "sym", "symmetric", "pos")
    a, b = square(a, check_finite), finite(b, check_finite)
    if assume_a == "pos":
        return cho_solve(cho_factor(a, lower, check_finite=False), b, check_finite=False)
    if assume_a in ("sym", "symmetric"):
        a = np.where(np.tri(len(a), dtype=bool) == bool(lower), a, a.T)
    return np.linalg.solve(a.T if transposed else a, b)


@replaces(linalg.inv)
def inv(a: Array, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    return np.linalg.inv(square(a, check_finite))


@replaces(linalg.det)
def det(a: Array, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    return np.linalg.det(square(a, check_finite))


@replaces(linalg.norm)
def norm(
    a: Array, ord: Any = None, axis: Any = None, keepdims: bool = False, check_finite: bool = True
) -> Array:
    a, wide = np.asarray(a), finite(a, check_finite)
    is_length = a.ndim == 1 and axis is None and not known(keepdims) and (ord is None or ord == 2)
    if is_length and a.dtype.kind == "f":
        return math.nan if np.isnan(a).any() else length_in_range(wide)  # as in BLAS
    return np.linalg.norm(a, ord, axis, keepdims)


@replaces(linalg.solve_triangular)
def solve_triangular(
    a: Array,
    b: Array,
    trans: Any = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    a, b, lower = square(a, check_finite), finite(b, check_finite), known(lower)
    require_option("trans", trans, 0, 1, 2, "N", "T", "C")
    require_option("a right-hand side with ndim", b.ndim, 1, 2)
    require_equal(len(a), len(b), "the matrix has size {} and the right-hand side has {} rows")
    if trans not in (0, "N"):
        a, lower = a.T, not lower
    if known(unit_diagonal):
        a = np.where(np.eye(len(a), dtype=bool), 1.0, a)
    if not np.diagonal(a).all():
        raise np.linalg.LinAlgError("singular matrix")
    columns = b[:, None] if b.ndim == 1 else b
    x = substitute(np.tril(a), columns)[0] if lower else substitute_back(np.triu(a), columns)
    return x[:, 0] if b.ndim == 1 else x


@replaces(linalg.cholesky)
def cholesky(
    a: Array, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Array:
    return np.linalg.cholesky(square(a, check_finite), upper=not lower)


@replaces(linalg.cho_factor)
def cho_factor(
    a: Array, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Array, bool]:
    """The other triangle is left as it was."""
    factor = cholesky(a, lower, check_finite=check_finite)
    is_set = np.tri(len(factor), dtype=bool)
    return np.where(is_set if lower else is_set.T, factor, floats(a)), lower


@replaces(linalg.cho_solve)
def cho_solve(
    c_and_lower: Any, b: Array, overwrite_b: bool = False, check_finite: bool = True
) -> Array:
    c, lower = c_and_lower
    factor = floats(c) if lower else floats(c).T
    half = solve_triangular(factor, b, lower=True, check_finite=check_finite)
    return solve_triangular(factor, half, "T", lower=True, check_finite=False)


@replaces(linalg.block_diag)
def block_diag(*arrs: Array) -> Array:
    blocks = tuple([with_rank(a, 2) for a in arrs])
    shape = (sum([a.shape[0] for a in blocks]), sum([a.shape[1] for a in blocks]))
    result = np.zeros(shape, np.result_type(*blocks))
    row = column = 0
    for a in blocks:
        height, width = a.shape
        result[row : row + height, column : column + width] = a
        row, column = row + height, column + width
    return result


@replaces(linalg.expm)
def expm(A: Array) -> Array:
    """By scaling and squaring."""
    a = square(A, False)
    size = detach(np.max(np.sum(np.abs(a), axis=0), initial=0.0))
    if not size < math.inf:
        return a * math.nan
    squarings = max(math.frexp(size / _PADE_NORM)[1], 0)
    a = a * 0.5**squarings
    unit, a2 = np.eye(len(a)), a @ a
    a4 = a2 @ a2
    a6 = a4 @ a2

    def every_other(c: tuple[float, ...]) -> Array:
        high = c[4] * a2 + c[5] * a4 + c[6] * a6
        return c[0] * unit + c[1] * a2 + c[2] * a4 + c[3] * a6 + a6 @ high

    even, odd = every_other(_PADE[::2]), a @ every_other(_PADE[1::2])
    result = np.linalg.solve(even - odd, even + odd)
    for _ in range(squarings):
        result = result @ result
    return result
