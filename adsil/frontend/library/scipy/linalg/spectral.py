"""Eigenvalues, generalised ones too, and the orthogonal factorisations, over NumPy's.

SciPy calls other LAPACK routines than NumPy does. It is asked only for what is arbitrary, the signs
of vectors and the order of values, so that those are its own. They differ in single precision.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import linalg

from adsil.frontend.arrays.primitives import known, require_equal
from adsil.frontend.core.refusals import limit
from adsil.frontend.core.registry import replaces
from adsil.frontend.foreign.routines import host
from adsil.frontend.library.axes import floats, require_option
from adsil.frontend.library.linalg import functions
from adsil.frontend.library.linalg.eigen import eigensystem, eigenvalues, has_real_values
from adsil.frontend.library.linalg.elimination import Results, substitute, substitute_back
from adsil.frontend.library.primitives import Array, detached, python_call
from adsil.frontend.library.ranges import homogeneous, unit_of
from adsil.frontend.library.scipy.linalg.dense import finite, square
from adsil.ir.types import F64, I64, array_type


def _symmetric(a: Array, lower: bool, check: bool) -> Array:
    a = square(a, check)
    return np.where(np.tri(len(a), dtype=bool) == bool(lower), a, a.T)


def _precision(*arrays: Array) -> Any:
    """The type of the floats in which SciPy works on these."""
    return np.result_type(np.float32, *[np.asarray(a).real.dtype for a in arrays if a is not None])


def _epsilon(*arrays: Array) -> float:
    return float(np.finfo(_precision(*arrays)).eps)


def _fixed(a: Array, dtype: Any) -> Array:
    return detached(a).astype(dtype)


def _signed_as(v: Array, theirs: Array) -> Array:
    overlap = np.sum(detached(v) * theirs, axis=-2, keepdims=True)
    return v * np.where(overlap < 0.0, -1.0, 1.0)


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
    _, v = linalg.eigh(a, b if len(b) else None, lower=lower, subset_by_index=subset)
    return (floats(v),)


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
    dtype = _precision(a, b)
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
    metric = _fixed(np.zeros((0, 0)) if b is None else b, dtype)
    is_all = subset_by_index is None and subset_by_value is None
    (theirs,) = _vectors(_fixed(a, dtype), metric, bool(lower), chosen.start, chosen.stop, is_all)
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
    dtype, d, e = _precision(d, e), finite(d, True), finite(e, True)
    require_equal(len(d), len(e) + 1, "d has {} elements, and e calls for {}")
    a = np.diag(d) + np.diag(e, -1)
    w, v = (np.linalg.eigvalsh(a), a) if known(eigvals_only) else np.linalg.eigh(a)
    chosen = _chosen(w, *[select_range if select == kind else None for kind in ("i", "v")])
    if known(eigvals_only):
        return w[chosen]
    fixed = _fixed(d, dtype), _fixed(e, dtype), False, select, select_range
    return w[chosen], _signed_as(v[:, chosen], python_call(linalg.eigh_tridiagonal, *fixed)[1])


@replaces(linalg.eigvalsh_tridiagonal)
def eigvalsh_tridiagonal(d: Array, e: Array, select: str = "a", select_range: Any = None) -> Array:
    return eigh_tridiagonal(d, e, True, select, select_range)


@host(array_type(I64, 1), array_type(F64, 2), array_type(F64, 2))
def _pencil(real: Array, imag: Array, b: Array, x: Array, y: Array, has_vectors: bool) -> Results:
    """Where each of SciPy's eigenvalues is among ours, `x + iy`, and its vectors' parts."""
    pencil = real + 1j * imag if len(imag) else real, b if len(b) else None
    values, vectors = linalg.eig(*pencil) if has_vectors else (linalg.eigvals(*pencil), real)
    left, order = list(range(len(x))), []
    for value in values:
        order.append(left.pop(int(np.argmin(np.abs(x[left] + 1j * y[left] - value)))))
    return np.array(order, np.int64), floats(vectors.real), floats(vectors.imag)


def _scipys(w: Array, a: Array, b: Array, has_vectors: bool) -> Results:
    a, dtype, nothing = np.asarray(a), _precision(a, b), np.zeros((0, 0))
    parts = a.real, a.imag if np.iscomplexobj(a) else nothing, nothing if b is None else b
    real, imag, b = [_fixed(part, dtype) for part in parts]
    return _pencil(real, imag, b, detached(w.real), detached(w.imag), has_vectors)


def _standard_form(a: Array, b: Array, check: bool) -> Array:
    if b is None:
        return a
    a, b = square(a, check), square(b, check)
    is_regular = np.linalg.cond(detached(b)) < 1e10
    limit(
        is_regular, "cannot compile generalised eigenvalues for a singular b", "condense it first"
    )
    return np.linalg.solve(b, a)


@replaces(linalg.eigvals)
def eigvals(
    a: Array, b: Array = None, overwrite_a: bool = False, check_finite: bool = True
) -> Array:
    w = eigenvalues(_standard_form(a, b, check_finite))
    return w if b is None and _precision(a) == np.float64 else w[_scipys(w, a, b, False)[0]]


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
    w, v = eigensystem(_standard_form(a, b, check_finite))
    if b is not None:
        message = "cannot compile the vectors of generalised eigenvalues that are complex"
        limit(has_real_values(a, w), message, "use eig(solve(b, a))")
    if b is not None or _precision(a) == np.float32:
        order, x, y = _scipys(w, a, b, True)
        w, v = w[order], v[:, order]
        overlap = np.sum(detached(v.real) * x + detached(v.imag) * y, axis=0)
        v = v * np.where(overlap < 0.0, -1.0, 1.0)
    return w, v.real if b is not None or has_real_values(a, w) else v


@replaces(linalg.svd)
def svd(
    a: Array,
    full_matrices: bool = True,
    compute_uv: bool = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
) -> Any:
    found = functions.svd(finite(a, check_finite), full_matrices, compute_uv)
    if not known(compute_uv) or _precision(a) == np.float64:
        return tuple(found) if known(compute_uv) else found
    u, _, vh = python_call(linalg.svd, _fixed(a, np.float32), known(full_matrices))
    return _signed_as(found[0], u), found[1], _signed_as(found[2].mT, vh.mT).mT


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
    epsilon, a = _epsilon(a), finite(a, check_finite)
    return functions.pinv(a, max(a.shape[-2:]) * epsilon if rtol is None else rtol)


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
    epsilon, a, b = _epsilon(a, b), finite(a, check_finite), finite(b, check_finite)
    x, misfit, rank, s = np.linalg.lstsq(a, b, epsilon if cond is None else cond)
    return x, misfit[0] if b.ndim == 1 and len(misfit) else misfit, rank, s


@replaces(linalg.polar)
def polar(a: Array, side: str = "right") -> Results:
    """Through a square root, since singular vectors have no derivative where values repeat."""
    require_option("side", side, "right", "left")
    a = finite(a, True)

    def factorise(a: Array) -> Results:
        q, r = np.linalg.qr(a if len(a) >= a.shape[1] else a.T)
        u = np.linalg.solve(linalg.sqrtm(r.T @ r), r.T).T
        u = q @ (0.5 * (u + np.linalg.inv(u).T))  # a Newton step wins back what squaring lost
        u = u if len(a) >= a.shape[1] else u.T
        return u, u.T @ a if side == "right" else a @ u.T

    return homogeneous(factorise, a, unit_of(a), 0, 1)
