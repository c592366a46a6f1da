"""`np.linalg`: the checks, stacks of matrices and errors around the routines."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError
from numpy.linalg._linalg import EighResult, QRResult, SlogdetResult, SVDResult

from adsil.frontend.arrays.primitives import known, peek, require_equal, tabulate
from adsil.frontend.core.registry import replaces
from adsil.frontend.library.axes import floats, integer, require_option, unravel
from adsil.frontend.library.linalg import elimination, spectral
from adsil.frontend.library.linalg.elimination import Results
from adsil.frontend.library.nonfinite import as_original
from adsil.frontend.library.primitives import Array, Number, Shape
from adsil.frontend.library.ranges import common_unit, homogeneous, unit_of

_EPSILON = sys.float_info.epsilon
_NEGLIGIBLE = 1e-12  # a singular value this far below the last one kept


def _require(condition: Any, message: str) -> None:
    if not condition:
        raise LinAlgError(message)


def matrices(a: Array) -> Array:
    _require(np.ndim(a) >= 2, "Array must be at least two-dimensional")
    return floats(a)


def squares(a: Array) -> Array:
    a = matrices(a)
    _require(a.shape[-2] == a.shape[-1], "Last 2 dimensions of the array must be square")
    return a


def each_matrix(
    function: Callable[..., Results], shapes: tuple[Shape, ...], *stacks: Array
) -> Results:
    """A function of matrices, whose results have these shapes, over stacks that broadcast."""
    batch = np.broadcast_shapes(*[stack.shape[:-2] for stack in stacks])
    if not batch:
        return function(*stacks)
    spread = tuple([np.broadcast_to(stack, batch + stack.shape[-2:]) for stack in stacks])
    outputs = tuple([np.empty(batch + shape) for shape in shapes])
    for flat in range(math.prod(batch)):
        index = unravel(flat, batch)
        results = function(*[stack[index] for stack in spread])
        for output, result in zip(outputs, results, strict=True):
            output[index] = result
    return outputs


def checked(results: Results, message: str) -> Results:
    """A routine's results, less the last, which says whether it succeeded."""
    _require(results[-1], message)
    return results[:-1]


def _solution(a: Array, b: Array) -> Results:
    return checked(elimination.solve(a, b), "Singular matrix")


@replaces(np.linalg.solve)
def solve(a: Array, b: Array) -> Array:
    a, b = squares(a), floats(b)
    if b.ndim == 0:
        raise ValueError("solve: the right-hand side does not have enough dimensions")
    columns = b[:, None] if b.ndim == 1 else b
    message = "solve: the matrix has size {} and the right-hand side has {} rows"
    require_equal(a.shape[-1], columns.shape[-2], message)
    (x,) = each_matrix(_solution, (columns.shape[-2:],), a, columns)
    return x[..., 0] if b.ndim == 1 else x


@replaces(np.linalg.inv)
def inv(a: Array) -> Array:
    a = squares(a)
    return each_matrix(_solution, (a.shape[-2:],), a, np.eye(a.shape[-1]))[0]


@replaces(np.linalg.det)
def det(a: Array) -> Array:
    return each_matrix(elimination.det, ((),), squares(a))[0]


@replaces(np.linalg.slogdet)
def slogdet(a: Array) -> SlogdetResult:
    return SlogdetResult(*each_matrix(elimination.slogdet, ((), ()), squares(a)))


def _symmetric(a: Array, upper: bool) -> Array:
    """The matrix that one triangle stands for. The other is not read, and gets no derivative."""
    read = a.T if upper else a
    return tabulate(a.shape, lambda i, j: peek(read, max(i, j), min(i, j)))


@replaces(np.linalg.cholesky)
def cholesky(a: Array, /, *, upper: bool = False) -> Array:
    a, upper = squares(a), known(upper)

    def factorise(matrix: Array) -> Results:
        results = elimination.cholesky(_symmetric(matrix, upper))
        return checked(results, "Matrix is not positive definite")

    (factor,) = each_matrix(factorise, (a.shape[-2:],), a)
    return factor.mT if upper else factor


def _eigensystem(a: Array, triangle: str, any_signs: bool) -> Results:
    require_option("UPLO", triangle.upper(), "L", "U")
    a, upper = squares(a), triangle.upper() == "U"

    def factorise(matrix: Array) -> Results:
        results = spectral.eigh(_symmetric(matrix, upper), upper, any_signs)
        return checked(results, "Eigenvalues did not converge")

    return each_matrix(factorise, (a.shape[-1:], a.shape[-2:]), a)


@replaces(np.linalg.eigh)
def eigh(a: Array, UPLO: str = "L") -> EighResult:
    return EighResult(*_eigensystem(a, UPLO, any_signs=False))


@replaces(np.linalg.eigvalsh)
def eigvalsh(a: Array, UPLO: str = "L") -> Array:
    return _eigensystem(a, UPLO, any_signs=True)[0]


@replaces(np.linalg.svd)
def svd(a: Array, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    a = matrices(a)
    m, n = a.shape[-2:]
    k, full = min(m, n), bool(known(compute_uv) and full_matrices)
    shapes = ((m, m if full else k), (k,), (n if full else k, n))

    def factorised(one: Array) -> Results:
        return checked(spectral.svd(one, full), "SVD did not converge")

    factors = each_matrix(factorised, shapes, a)
    return SVDResult(*factors) if known(compute_uv) else factors[1]


@replaces(np.linalg.svdvals)
def svdvals(x: Array, /) -> Array:
    return svd(x, compute_uv=False)


def _reduced_qr(a: Array) -> Results:
    def factorise(a: Array) -> Results:
        k = min(a.shape)
        q, r = spectral.qr(a[:, :k])
        return q, np.concatenate((r, q.T @ a[:, k:]), axis=1)

    return homogeneous(factorise, a, common_unit(a), 0, 1)


@replaces(np.linalg.qr)
def qr(a: Array, mode: str = "reduced") -> Any:
    require_option("mode", mode, "reduced", "r")
    a = matrices(a)
    m, n = a.shape[-2:]
    q, r = each_matrix(_reduced_qr, ((m, min(m, n)), (min(m, n), n)), a)
    return r if mode == "r" else QRResult(q, r)


def _pseudo_inverse(a: Array, cutoff: Number, default: float) -> Results:
    """With the rank. A chosen cutoff may drop values that count, which the routine's rule omits."""
    if cutoff is not None and cutoff > default:
        u, s, vh = svd(a, full_matrices=False)
        rank = np.count_nonzero(s > cutoff * np.max(s, initial=0.0))
        if 0 < rank < len(s) and s[rank] > _NEGLIGIBLE * s[rank - 1]:
            return (vh[:rank].T / s[:rank]) @ u[:, :rank].T, rank
    unit = unit_of(a)
    results = spectral.pinv(a / unit, float(default if cutoff is None else cutoff))
    inverse, rank = checked(results, "SVD did not converge")
    return inverse / unit, rank


@replaces(np.linalg.pinv)
def pinv(a: Array, rcond: Number = None) -> Array:
    a = matrices(a)
    shape = (a.shape[-1], a.shape[-2])
    return each_matrix(lambda one: _pseudo_inverse(one, rcond, 1e-15)[:1], (shape,), a)[0]


@replaces(np.linalg.lstsq)
def lstsq(a: Array, b: Array, rcond: Number = None) -> Results:
    a, b = floats(a), floats(b)
    _require(a.ndim == 2 and b.ndim in (1, 2), "lstsq needs a matrix, and a vector or a matrix")
    m, n = a.shape
    _require(len(b) == m, "Incompatible dimensions")
    if rcond is not None and not 0 < rcond < 1:
        rcond = _EPSILON / 2  # as LAPACK reads it
    unit = unit_of(a)
    inverse, rank = _pseudo_inverse(a / unit, rcond, _EPSILON * max(m, n))
    x = as_original(inverse @ (b / unit), np.linalg.lstsq, a, b, rcond, part=0)
    misfit = np.atleast_1d(np.sum(np.square(b - a @ x), axis=0))
    return x, misfit[: len(misfit) if rank == n < m else 0], np.int32(rank), svdvals(a)


@replaces(np.linalg.matrix_rank)
def matrix_rank(A: Array, tol: Array = None) -> Array:
    a = floats(A)
    if a.ndim < 2:
        return int(np.any(a != 0))
    s = svdvals(a)
    if tol is None:
        epsilon = np.finfo(np.float32).eps if np.asarray(A).dtype == np.float32 else _EPSILON
        tol = np.max(s, axis=-1, initial=0.0) * (max(a.shape[-2:]) * epsilon)
    return np.count_nonzero(s > np.asarray(tol)[..., None], axis=-1)


@replaces(np.linalg.matrix_power)
def matrix_power(a: Array, n: int) -> Array:
    base = np.asarray(a)
    squares(base)
    if base.dtype.kind != "f":
        n = known(n)  # its sign decides the result's type
    if integer(n) == 1:
        return base
    if n < 0:
        base, n = inv(base), -n
    if n == 0:
        return np.broadcast_to(np.eye(base.shape[-1], dtype=base.dtype), base.shape).copy()
    while n % 2 == 0:
        base, n = base @ base, n // 2
    result = base
    while n > 1:
        base, n = base @ base, n // 2
        if n % 2:
            result = result @ base
    return result
