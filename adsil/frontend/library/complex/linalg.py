"""`np.linalg` of complex matrices, mostly through the real ones that act as they do."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.linalg._linalg import EighResult, SlogdetResult

from adsil.frontend.arrays.primitives import known
from adsil.frontend.core.registry import on_complex
from adsil.frontend.library.axes import require_option
from adsil.frontend.library.complex.structure import for_each
from adsil.frontend.library.linalg import eigen
from adsil.frontend.library.linalg.elimination import Results
from adsil.frontend.library.linalg.functions import checked, each_matrix, matrices, squares
from adsil.frontend.library.nonfinite import as_original
from adsil.frontend.library.pairs import complexes, pair
from adsil.frontend.library.primitives import Array, detach


def _embedded(a: Array) -> Array:
    """The real matrix with a block [[x, -y], [y, x]] for each entry."""
    z = complexes(a)
    matrices(z.real)
    real = np.empty((*z.shape[:-2], 2 * z.shape[-2], 2 * z.shape[-1]))
    real[..., ::2, ::2] = real[..., 1::2, 1::2] = z.real
    real[..., 1::2, ::2] = z.imag
    real[..., ::2, 1::2] = -z.imag
    return real


def _extracted(real: Array) -> Array:
    return pair(real[..., ::2, ::2].copy(), real[..., 1::2, ::2].copy())


@on_complex(np.linalg.solve)
def solve(a: Array, b: Array) -> Array:
    right = complexes(b)
    columns = right[:, None] if right.ndim == 1 else right
    x = np.linalg.solve(_embedded(a), _embedded(columns)[..., ::2])
    solution = pair(x[..., ::2, :].copy(), x[..., 1::2, :].copy())
    return solution[..., 0] if right.ndim == 1 else solution


@for_each(np.linalg.inv, np.linalg.pinv)
def through_embedding(function: Any, a: Array, *args: Any, **options: Any) -> Array:
    return _extracted(function(_embedded(a), *args, **options))


def _hermitian(a: Array, upper: bool) -> Array:
    """The matrix that one triangle stands for."""
    z = complexes(a)
    squares(z.real)
    strict = np.triu(z, 1) if upper else np.tril(z, -1)
    return strict + strict.mT.conj() + z.real * np.eye(z.shape[-1])


@on_complex(np.linalg.cholesky)
def cholesky(a: Array, /, *, upper: bool = False) -> Array:
    lower = _extracted(np.linalg.cholesky(_embedded(_hermitian(a, upper))))
    return lower.mT.conj() if upper else lower


def _pivots(real: Array, imag: Array) -> Results:
    """The parts of numbers whose product is the determinant.

    The largest entry is each pivot, so that a singular matrix has its zero last, and a slope.
    """
    z, n = pair(real.copy(), imag.copy()), len(real)
    pivots = np.empty(n, complex)
    for k in range(n):
        row, column, largest = k, k, 0.0
        for i in range(k, n):
            for j in range(k, n):
                size = float(abs(detach(z.real[i, j])) + abs(detach(z.imag[i, j])))
                if not size <= largest:
                    row, column, largest = i, j, size
        for lines, best in ((z, row), (z.T, column)):
            line = lines[best].copy()
            lines[best] = lines[k]
            lines[k] = line
        pivots[k] = z[k, k] if (row == k) == (column == k) else -z[k, k]
        for i in range(k + 1, n if largest else 0):
            z[i] -= z[i, k] / z[k, k] * z[k]
    return pivots.real, pivots.imag


def _all_pivots(a: Array) -> Array:
    z = complexes(a)
    return pair(*each_matrix(_pivots, (z.shape[-1:],) * 2, squares(z.real), z.imag))


@on_complex(np.linalg.det)
def det(a: Array) -> Array:
    return np.prod(_all_pivots(a), -1)


@on_complex(np.linalg.slogdet)
def slogdet(a: Array) -> SlogdetResult:
    pivots = _all_pivots(a)
    sign, logarithm = np.prod(np.sign(pivots), -1), np.sum(np.log(np.abs(pivots)), -1)
    return SlogdetResult(sign, logarithm)


@on_complex(np.linalg.eigh)
def eigh(a: Array, UPLO: str = "L") -> EighResult:
    require_option("UPLO", UPLO.upper(), "L", "U")
    upper = UPLO.upper() == "U"
    z = _hermitian(a, upper)

    def factorise(real: Array, imag: Array) -> Results:
        return checked(eigen.hermitian(real, imag, upper), "Eigenvalues did not converge")

    w, real, imag = each_matrix(factorise, (z.shape[-1:], *(z.shape[-2:],) * 2), z.real, z.imag)
    return EighResult(w, pair(real, imag))


@on_complex(np.linalg.eigvalsh)
def eigvalsh(a: Array, UPLO: str = "L") -> Array:
    return as_original(eigh(a, UPLO)[0], np.linalg.eigvalsh, complexes(a), UPLO)


@on_complex(np.linalg.svd)
def svd(a: Array, full_matrices: bool = True, compute_uv: bool = True) -> Array:
    require_option("the SVD of a complex matrix with compute_uv", compute_uv, False)
    return np.linalg.svdvals(_embedded(a))[..., ::2].copy()


@on_complex(np.linalg.svdvals)
def svdvals(x: Array, /) -> Array:
    return svd(x, compute_uv=False)


@on_complex(np.linalg.norm)
def norm(x: Array, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Array:
    z = np.asarray(x)
    if ord is None:
        real = np.linalg.norm(z.real, None, axis, keepdims)
        return np.hypot(real, np.linalg.norm(z.imag, None, axis, keepdims))
    of_matrices = isinstance(axis, tuple) or (axis is None and z.ndim == 2)
    if of_matrices and known(ord in ("nuc", 2, -2)):
        require_option("a spectral norm of complex matrices with axis", axis, None)
        return np.linalg.norm(np.diag(svdvals(z)), ord, axis, keepdims)
    return np.linalg.norm(np.abs(z), ord, axis, keepdims)


@on_complex(np.linalg.vector_norm)
def vector_norm(x: Array, /, **options: Any) -> Array:
    return np.linalg.vector_norm(np.abs(x), **options)


@on_complex(np.linalg.matrix_norm)
def matrix_norm(x: Array, /, *, keepdims: bool = False, ord: Any = "fro") -> Array:
    return norm(x, ord, (-2, -1), keepdims)
