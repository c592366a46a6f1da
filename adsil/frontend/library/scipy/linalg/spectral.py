"""Eigenvalues, generalised ones too, and the orthogonal factorisations, over NumPy's.

SciPy calls other LAPACK routines than NumPy does. It is asked only for what is arbitrary, the signs
of vectors and the order of values, so that those are its own.
"""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
from scipy import linalg

from adsil.frontend.arrays.primitives import known, require_equal
from adsil.frontend.core.refusals import limit
from adsil.frontend.core.registry import replaces
from adsil.frontend.foreign.routines import host
from adsil.frontend.library.linalg import functions
from adsil.frontend.library.linalg.eigen import eigensystem, eigenvalues, has_real_values
from adsil.frontend.library.linalg.elimination import Results, substitute, substitute_back
from adsil.frontend.library.primitives import Array, detached
from adsil.frontend.library.scipy.linalg.dense import finite, square
from adsil.frontend.library.scipy.options import require_option
from adsil.frontend.library.scipy.stand_ins import python_call
from adsil.ir.types import F64, I64, array_type

_EPSILON = sys.float_info.epsilon


def _symmetric(a: Array, lower: bool, check: bool) -> Array:
    a = square(a, check)
    return np.where(np.tri(len(a), dtype=bool) == bool(lower), a, a.T)


def _signed_as(v: Array, theirs: Array) -> Array:
    return v * np.where(np.sum(detached(v) * theirs, axis=0) < 0.0, -1.0, 1.0)


def _chosen(w: Array, by_index: Any, by_value: Any) -> slice:
    if by_value is not None:
        at = detached(w)
        return slice(np.count_nonzero(at <= by_value[0]), np.count_nonzero(at <= by_value[1]))
    first, last = (0, len(w) - 1) if by_index is None else by_index
    if by_index is not None and not 0 <= first <= last < len(w):
        raise ValueError("Requested eigenvalue indices are not valid.")
    return slice(first, last + 1)


@host(array_type(F64, 2))
def _vectors(a: Array, b: Array, lower: bool, first: int, stop: int, is_all: bool) -> Results:
    subset = None if is_all else (first, stop - 1)
    if stop <= first:
        return (np.empty((len(a), 0)),)
    return (linalg.eigh(a, b if len(b) else None, lower=lower, subset_by_index=subset)[1],)


@replaces(linalg.eigh)
def eigh(
    a: Array,
    b: Array = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    subset_by_index: Any = None,
    subset_by_value: Any = None,
) -> Any:
    reduced = a = _symmetric(a, lower, check_finite)
    if b is not None:
        b = _symmetric(b, lower, check_finite)
        require_equal(len(a), len(b), "the matrices have sizes {} and {}")
        factor = np.linalg.cholesky(b)
        reduced = substitute(factor, substitute(factor, a)[0].T)[0]
    if known(eigvals_only):
        w = np.linalg.eigvalsh(reduced)
        return w[_chosen(w, subset_by_index, subset_by_value)]
    w, v = np.linalg.eigh(reduced)
    chosen = _chosen(w, subset_by_index, subset_by_value)
    metric = np.zeros((0, 0)) if b is None else detached(b)
    is_all = subset_by_index is None and subset_by_value is None
    (theirs,) = _vectors(detached(a), metric, bool(lower), chosen.start, chosen.stop, is_all)
    if b is None:
        return w[chosen], _signed_as(v[:, chosen], theirs)
    whitened = _signed_as(v[:, chosen], detached(factor).T @ theirs)
    return w[chosen], substitute_back(factor.T, whitened).copy()


@replaces(linalg.eigvalsh)
def eigvalsh(
    a: Array,
    b: Array = None,
    *,
    lower: bool = True,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    subset_by_index: Any = None,
    subset_by_value: Any = None,
) -> Array:
    subsets = {"subset_by_index": subset_by_index, "subset_by_value": subset_by_value}
    return eigh(a, b, lower=lower, eigvals_only=True, check_finite=check_finite, **subsets)


@replaces(linalg.eigh_tridiagonal)
def eigh_tridiagonal(
    d: Array, e: Array, eigvals_only: bool = False, select: str = "a", select_range: Any = None
) -> Any:
    require_option("select", select, "a", "i", "v")
    d, e = finite(d, True), finite(e, True)
    require_equal(len(d), len(e) + 1, "d has {} elements, and e calls for {}")
    a = np.diag(d) + np.diag(e, -1)
    w, v = (np.linalg.eigvalsh(a), a) if known(eigvals_only) else np.linalg.eigh(a)
    chosen = _chosen(w, *[select_range if select == kind else None for kind in ("i", "v")])
    if known(eigvals_only):
        return w[chosen]
    fixed = detached(d), detached(e), False, select, select_range
    return w[chosen], _signed_as(v[:, chosen], python_call(linalg.eigh_tridiagonal, *fixed)[1])


@replaces(linalg.eigvalsh_tridiagonal)
def eigvalsh_tridiagonal(d: Array, e: Array, select: str = "a", select_range: Any = None) -> Array:
    return eigh_tridiagonal(d, e, True, select, select_range)


@host(array_type(I64, 1), array_type(F64, 2), array_type(F64, 2))
def _pencil(a: Array, b: Array, x: Array, y: Array, has_vectors: bool) -> Results:
    """Where each of SciPy's eigenvalues is among ours, `x + iy`, and its vectors' parts."""
    values, vectors = linalg.eig(a, b) if has_vectors else (linalg.eigvals(a, b), a)
    left, order = list(range(len(x))), []
    for value in values:
        order.append(left.pop(int(np.argmin(np.abs(x[left] + 1j * y[left] - value)))))
    return np.array(order, np.int64), vectors.real, vectors.imag


def _standard_form(a: Array, b: Array, check: bool) -> Results:
    a, b = square(a, check), square(b, check)
    is_regular = np.linalg.cond(detached(b)) < 1e10
    limit(
        is_regular, "cannot compile generalised eigenvalues for a singular b", "condense it first"
    )
    return np.linalg.solve(b, a), detached(a), detached(b)


@replaces(linalg.eigvals)
def eigvals(
    a: Array, b: Array = None, overwrite_a: bool = False, check_finite: bool = True
) -> Array:
    if b is None:
        return eigenvalues(a)
    reduced, a, b = _standard_form(a, b, check_finite)
    w = eigenvalues(reduced)
    return w[_pencil(a, b, detached(w.real), detached(w.imag), False)[0]]


@replaces(linalg.eig)
def eig(
    a: Array,
    b: Array = None,
    left: bool = False,
    right: bool = True,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Any:
    require_option("left", left, False)
    if not known(right):
        return eigvals(a, b, check_finite=check_finite)
    if b is None:
        w, v = eigensystem(a)
        return w, v.real if has_real_values(a, w) else v
    reduced, a, b = _standard_form(a, b, check_finite)
    w, v = eigensystem(reduced)
    message = "cannot compile the vectors of generalised eigenvalues that are complex"
    limit(has_real_values(a, w), message, "use eig(solve(b, a))")
    order, theirs, _ = _pencil(a, b, detached(w.real), detached(w.imag), True)
    return w[order], _signed_as(v.real[:, order], theirs)


@replaces(linalg.svd)
def svd(
    a: Array,
    full_matrices: bool = True,
    compute_uv: bool = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
) -> Any:
    found = functions.svd(finite(a, check_finite), full_matrices, compute_uv)
    return tuple(found) if known(compute_uv) else found


@replaces(linalg.svdvals)
def svdvals(a: Array, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    return np.linalg.svdvals(finite(a, check_finite))


@replaces(linalg.qr)
def qr(
    a: Array,
    overwrite_a: bool = False,
    lwork: Any = None,
    mode: str = "full",
    *,
    check_finite: bool = True,
) -> Results:
    require_option("mode", mode, "full", "economic", "r")
    a = finite(a, check_finite)
    q, r = np.linalg.qr(a)
    if mode == "r":
        return (np.pad(r, ((0, len(a) - len(r)), (0, 0))),)
    if mode == "full":
        limit(
            len(a) == len(r), "cannot compile the full qr of a tall matrix", "use mode='economic'"
        )
    return q, r


@replaces(linalg.pinv)
def pinv(a: Array, *, rtol: Any = None, check_finite: bool = True) -> Array:
    a = finite(a, check_finite)
    return functions.pinv(a, max(a.shape[-2:]) * _EPSILON if rtol is None else rtol)


@replaces(linalg.lstsq)
def lstsq(
    a: Array,
    b: Array,
    cond: Any = None,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    lapack_driver: str | None = None,
) -> Results:
    require_option("lapack_driver", lapack_driver, None, "gelsd", "gelss")
    a, b = finite(a, check_finite), finite(b, check_finite)
    x, misfit, rank, s = np.linalg.lstsq(a, b, _EPSILON if cond is None else cond)
    return x, misfit[0] if b.ndim == 1 and len(misfit) else misfit, rank, s


@replaces(linalg.polar)
def polar(a: Array, side: str = "right") -> Results:
    """Through a square root, since singular vectors have no derivative where values repeat."""
    require_option("side", side, "right", "left")
    a = finite(a, True)
    tall = a if len(a) >= a.shape[1] else a.T
    q, r = np.linalg.qr(tall)
    u = np.linalg.solve(linalg.sqrtm(r.T @ r), r.T).T
    u = q @ (
        0.5 * (u + np.linalg.inv(u).T)
    )  # a Newton step wins back the digits that squaring lost
    u = u if len(a) >= a.shape[1] else u.T
    return u, u.T @ a if side == "right" else a @ u.T
