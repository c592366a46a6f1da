"""Direct solvers for sparse systems. SuperLU factorises, and the rules solve with its factors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from adsil.frontend.arrays.primitives import require_equal
from adsil.frontend.core.context import Context
from adsil.frontend.core.registry import STANDS_FOR, primitive, replaces
from adsil.frontend.core.values import PyValue, Refusal, Staged
from adsil.frontend.foreign.routines import Routine, call_host, host, routine
from adsil.frontend.library.axes import floats, require_option
from adsil.frontend.library.linalg.elimination import Results
from adsil.frontend.library.primitives import Array, detached
from adsil.frontend.library.scipy.sparse.building import as_sparse
from adsil.frontend.library.scipy.sparse.matrices import Sparse
from adsil.frontend.library.stand_ins import adopted
from adsil.frontend.python.objects.unsupported import Unsupported
from adsil.ir.types import F64, I1, array_type


@lru_cache(maxsize=2)  # for a time step's matrix, and for the pullback after a solve
def _factorised(rows: bytes, columns: bytes, values: bytes, n: int) -> Any:
    places = np.frombuffer(rows, np.int64), np.frombuffer(columns, np.int64)
    try:
        return linalg.splu(sparse.csc_array((np.frombuffer(values), places), (n, n)))
    except RuntimeError:
        return None


@host(array_type(F64, 2), I1)
def _superlu(rows: Array, columns: Array, values: Array, b: Array, transposed: bool) -> Results:
    factors = _factorised(rows.tobytes(), columns.tobytes(), values.tobytes(), len(b))
    if factors is None:
        return np.full(b.shape, math.nan), False
    return factors.solve(b, "T" if transposed else "N"), True


@routine("x", "regular")
def _solve(rows: Array, columns: Array, values: Array, b: Array, transposed: bool) -> Results:
    return _superlu(rows, columns, values, b, transposed)


@_solve.tangent
def _tangent(
    rows: Array,
    columns: Array,
    values: Array,
    transposed: bool,
    x: Array,
    d_values: Array,
    d_b: Array,
) -> Results:
    i, j = (columns, rows) if transposed else (rows, columns)
    change = Sparse((i, j, d_values), (len(x), len(x))) @ x
    return _solve(rows, columns, values, d_b - change, transposed)[:1]


@_solve.pullback
def _pullback(
    rows: Array, columns: Array, values: Array, transposed: bool, x: Array, d_x: Array
) -> Results:
    i, j = (columns, rows) if transposed else (rows, columns)
    d_b, _ = _solve(rows, columns, values, d_x, not transposed)
    return -np.sum(d_b[i] * x[j], axis=1), d_b


class Factors:
    """What `splu` gives. Only its `solve` compiles."""

    def __init__(self, a: Any) -> None:
        matrix = as_sparse(a).converted("csr")
        require_equal(*matrix.shape, "the matrix must be square, and has shape ({}, {})")
        rows, columns, values = matrix.triplets()
        self.shape, self._triplets = matrix.shape, (rows, columns, floats(values))
        self._dtype = np.result_type(values, np.float32)

    def solve(self, rhs: Array, trans: str = "N") -> Array:
        require_option("trans", trans, "N", "T", "H")
        if isinstance(adopted(rhs), Sparse):
            raise Refusal("cannot compile a sparse right-hand side", "convert it with toarray()")
        b = floats(rhs)
        require_option("a right-hand side with ndim", b.ndim, 1, 2)
        require_equal(self.shape[0], len(b), "the matrix has size {}, and the right-hand side {}")
        x, _ = _solve(*self._triplets, b[:, None] if b.ndim == 1 else b, trans != "N")
        return x.reshape(b.shape).astype(np.result_type(self._dtype, np.asarray(rhs)), copy=False)


STANDS_FOR[Factors] = linalg.SuperLU


@dataclass(frozen=True)
class _Substitution:
    """A host that solves with factors that were made outside."""

    factors: Any

    def __call__(self, b: Array, transposed: bool) -> Results:
        return (self.factors.solve(b, "T" if transposed else "N"),)

    def __adsil_call__(self, ctx: Context, args: Sequence[PyValue], _: object) -> PyValue:
        return call_host(ctx, self, args, [array_type(F64, 2)])


@primitive
def _solver_of(ctx: Context, factors: Any) -> Routine:
    if isinstance(factors, Staged) or factors.L.dtype != float:
        raise Unsupported("cannot compile SuperLU.solve: these factors are not known in advance")

    in_scipy = _Substitution(factors)

    @routine("x")
    def substitute(b: Array, transposed: bool) -> Results:
        return in_scipy(b, transposed)

    substitute.tangent(lambda transposed, d_b: substitute(d_b, transposed))
    substitute.pullback(lambda transposed, d_x: substitute(d_x, not transposed))
    return substitute


@replaces(linalg.SuperLU.solve)
def _solve_with(self: Any, rhs: Array, trans: str = "N") -> Array:
    require_option("trans", trans, "N", "T", "H")
    b = floats(rhs)
    require_option("a right-hand side with ndim", b.ndim, 1, 2)
    return _solver_of(self)(b[:, None] if b.ndim == 1 else b, trans != "N")[0].reshape(b.shape)


@replaces(linalg.spsolve)
def spsolve(A: Any, b: Array, permc_spec: Any = None, use_umfpack: bool = True) -> Array:
    x = Factors(A).solve(b)
    return x[:, 0] if x.ndim == 2 and x.shape[1] == 1 else x


@replaces(linalg.splu)
def splu(A: Any, permc_spec: Any = None) -> Factors:
    factors = Factors(A)
    rows, columns, values = factors._triplets
    if not _superlu(rows, columns, detached(values), np.zeros((factors.shape[0], 1)), False)[1]:
        raise RuntimeError("Factor is exactly singular")
    return factors


@replaces(linalg.factorized)
def factorized(A: Any) -> Any:
    return splu(A).solve


@replaces(linalg.spsolve_triangular)
def spsolve_triangular(A: Any, b: Array, lower: bool = True) -> Array:
    matrix = as_sparse(A)
    rows, columns, values = matrix.triplets()
    kept = columns <= rows if lower else columns >= rows
    return Factors(matrix.like((rows[kept], columns[kept], values[kept]))).solve(b)
