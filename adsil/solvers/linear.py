"""Iterative solvers of linear systems. SciPy finds a solution, and its derivatives solve again."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from adsil.api.derivatives import stop_gradient
from adsil.frontend.core.registry import replaces
from adsil.frontend.foreign.routines import host, routine
from adsil.frontend.library.primitives import Array, detached
from adsil.frontend.library.scipy.sparse.building import as_sparse
from adsil.frontend.library.scipy.sparse.matrices import Sparse
from adsil.frontend.library.stand_ins import adopted
from adsil.ir.errors import DerivativeError
from adsil.ir.types import F64, I1, array_type
from adsil.solvers.implicit import FAILED, SINGULAR, undefined
from adsil.solvers.in_scipy import gives, in_scipy, unsupported
from adsil.solvers.models import order
from adsil.solvers.results import floats, vector

_SOUGHT, _ACCEPTED = 1e-12, 1e-7  # residuals, relative to the right-hand side


@host(array_type(F64, 1), I1)
def _closely(rows: Array, columns: Array, values: Array, b: Array) -> tuple[Array, bool]:
    """Iterating keeps out of a null space, as the user's solver did. SuperLU comes last."""
    size = np.max(np.abs(b), initial=0.0)
    if not 0.0 < size < math.inf:
        return b * size, True
    a, b = sparse.csr_array((values, (rows, columns)), (len(b), len(b))), b / size
    iterate = linalg.bicgstab if (a != a.T).nnz else linalg.cg
    for is_direct in (False, True):
        with np.errstate(all="ignore"), suppress(RuntimeError):
            x = linalg.splu(a.tocsc()).solve(b) if is_direct else iterate(a, b, rtol=_SOUGHT)[0]
            if np.linalg.norm(a @ x - b) <= _ACCEPTED * np.linalg.norm(b):
                return x * size, True
    return b, False


@routine("x", "solved")
def _solve(rows: Array, columns: Array, values: Array, b: Array) -> tuple[Array, bool]:
    """For values that have no derivative."""
    return _closely(rows, columns, values, b)


def _solution(rows: Array, columns: Array, values: Array, b: Array) -> Array:
    x, is_solved = _solve(rows, columns, values, b)
    if not is_solved:
        raise DerivativeError(SINGULAR)
    return x


@_solve.tangent
def _tangent(rows: Array, columns: Array, values: Array, d_b: Array) -> tuple[Array]:
    return (_solution(rows, columns, values, d_b),)


@_solve.pullback
def _pullback(rows: Array, columns: Array, values: Array, d_x: Array) -> tuple[Array, Array]:
    return np.zeros(len(values)), _solution(columns, rows, values, d_x)


@gives(np.zeros(1), 0)
def _run(name: str, *args: Any, **options: Any) -> tuple[Array, int]:
    x, info = getattr(linalg, name)(*args, **options)
    return np.array(x), int(info)


def _fixed(value: Any) -> Any:
    if isinstance(value, Sparse):
        return value.like(stop_gradient(value.triplets())).__adsil_original__()
    return stop_gradient(value) if isinstance(value, (np.ndarray, float)) else value


def _solver(name: str) -> Callable[..., tuple[Array, int]]:
    def solve(A: Any, b: Array, x0: Array = None, **options: Any) -> tuple[Array, int]:
        if not order() or not isinstance(adopted(A), (Sparse, np.ndarray)):
            unsupported("a LinearOperator here")
        fixed = {key: _fixed(value) for key, value in options.items()}
        found, info = in_scipy(_run, name, _fixed(A), _fixed(b), _fixed(x0), **fixed)
        x, matrix, b = floats(found), as_sparse(A), vector(b)
        rows, columns, values = matrix.triplets()
        for _ in range(order()):  # as in `follow_root`
            error = matrix @ x - b
            if info == 0:
                x = x - _solve(rows, columns, detached(values), error - detached(error))[0]
            else:
                x = x + undefined(error, FAILED)
        return x.astype(found.dtype), info

    return solve


for _name in ("bicg", "bicgstab", "cg", "cgs", "gcrotmk", "gmres", "lgmres", "qmr", "tfqmr"):
    replaces(getattr(linalg, _name))(_solver(_name))
