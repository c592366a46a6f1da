"""Matrix equations and matrix functions.

SciPy finds each solution, and its derivative solves a linear equation of the same family. No rule
uses eigenvectors, so all hold where eigenvalues repeat.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import linalg

from adsil.frontend.arrays.primitives import known, require_equal
from adsil.frontend.core.refusals import limit
from adsil.frontend.core.registry import replaces
from adsil.frontend.foreign.routines import host, routine
from adsil.frontend.library.axes import floats, require_option, small_floats
from adsil.frontend.library.linalg import elimination
from adsil.frontend.library.linalg.elimination import Results
from adsil.frontend.library.primitives import Array, Number, detached
from adsil.frontend.library.ranges import common_unit, homogeneous
from adsil.frontend.library.scipy.linalg.dense import expm, finite, square
from adsil.ir.types import F64, I1, array_type

_MATRIX = array_type(F64, 2)
_LARGE_COSINE = 1e3
_NOT_REAL = "cannot compile a matrix function whose value is complex", "it must be a real matrix"


def _attempt(
    solver: Callable[..., Array], like: Array, *args: Array, is_total: bool = False
) -> Results:
    """A real solution, or else NaN, and which it is. A total solver takes infinities too."""
    try:
        with warnings.catch_warnings(action="ignore"):
            is_taken = is_total or all(np.isfinite(a).all() for a in args)
            found = solver(*args) if is_taken else like * math.nan
    except ValueError:
        return np.full(like.shape, math.nan), False
    size = np.max(np.abs(found), initial=0.0, where=np.isfinite(found))
    is_real = not np.any(np.abs(found.imag) > 1e-7 * size)
    return found.real if is_real else np.full(like.shape, math.nan), is_real


@host(_MATRIX, I1)
def _sylvester_in_scipy(a: Array, b: Array, q: Array) -> Results:
    return _attempt(linalg.solve_sylvester, q, a, b, q)


@host(_MATRIX, I1)
def _stein_in_scipy(a: Array, q: Array) -> Results:
    return _attempt(linalg.solve_discrete_lyapunov, q, a, q)


@host(_MATRIX, I1)
def _riccati_in_scipy(a: Array, b: Array, q: Array, r: Array, is_discrete: bool) -> Results:
    solver = linalg.solve_discrete_are if is_discrete else linalg.solve_continuous_are
    return _attempt(solver, q, a, b, q, r)


@host(_MATRIX, I1)
def _root_in_scipy(a: Array) -> Results:
    return _attempt(linalg.sqrtm, a, a, is_total=True)


@host(_MATRIX, I1)
def _logarithm_in_scipy(a: Array) -> Results:
    return _attempt(linalg.logm, a, a)


def _solved(results: Results) -> Array:
    if not results[1]:
        raise np.linalg.LinAlgError("Failed to find a finite solution.")
    return results[0]


def _shaped(a: Array, rows: int, columns: int) -> Array:
    a = np.atleast_2d(finite(a, True))
    require_option("a matrix with ndim", a.ndim, 2)
    require_equal(len(a), rows, "a matrix has {} rows where {} are needed")
    require_equal(a.shape[1], columns, "a matrix has {} columns where {} are needed")
    return a


@routine("x", "solved")
def _sylvester(a: Array, b: Array, q: Array) -> Results:
    """`a @ x + x @ b = q`."""
    return _sylvester_in_scipy(a, b, q)


@_sylvester.tangent
def _sylvester_tangent(a: Array, b: Array, x: Array, d_a: Array, d_b: Array, d_q: Array) -> Results:
    return _sylvester(a, b, d_q - d_a @ x - x @ d_b)[:1]


@_sylvester.pullback
def _sylvester_pullback(a: Array, b: Array, x: Array, d_x: Array) -> Results:
    d_q, _ = _sylvester(a.T, b.T, d_x)
    return -(d_q @ x.T), -(x.T @ d_q), d_q


@replaces(linalg.solve_sylvester)
def solve_sylvester(a: Array, b: Array, q: Array) -> Array:
    a, b = square(a, True), square(b, True)
    return _solved(_sylvester(a, b, _shaped(q, len(a), len(b))))


@replaces(linalg.solve_continuous_lyapunov)
def solve_continuous_lyapunov(a: Array, q: Array) -> Array:
    a = np.atleast_2d(floats(a))
    return solve_sylvester(a, a.T, q)


@routine("x", "solved")
def _stein(a: Array, q: Array) -> Results:
    """`x = a @ x @ a.T + q`."""
    return _stein_in_scipy(a, q)


@_stein.tangent
def _stein_tangent(a: Array, x: Array, d_a: Array, d_q: Array) -> Results:
    return _stein(a, d_q + d_a @ x @ a.T + a @ x @ d_a.T)[:1]


@_stein.pullback
def _stein_pullback(a: Array, x: Array, d_x: Array) -> Results:
    d_q, _ = _stein(a.T, d_x)
    return d_q @ a @ x.T + d_q.T @ a @ x, d_q


@replaces(linalg.solve_discrete_lyapunov)
def solve_discrete_lyapunov(a: Array, q: Array, method: str | None = None) -> Array:
    require_option("method", method, None, "direct", "bilinear")
    a = square(a, True)
    return _solved(_stein(a, _shaped(q, len(a), len(a))))


@routine("x", "solved")
def _riccati(a: Array, b: Array, q: Array, r: Array, is_discrete: bool) -> Results:
    return _riccati_in_scipy(a, b, q, r, is_discrete)


def _closed_loop(a: Array, b: Array, r: Array, x: Array, is_discrete: bool) -> Results:
    """The optimal gain, and the dynamics under it. The solution is stationary in the gain."""
    weight, pull = (r + b.T @ x @ b, b.T @ x @ a) if is_discrete else (r.copy(), b.T @ x)
    gain = elimination.solve(weight, pull)[0]
    return gain, a - b @ gain


def _lyapunov(a: Array, q: Array, is_discrete: bool) -> Array:
    symmetric = 0.5 * (q + q.T)
    return _stein(a, symmetric)[0] if is_discrete else _sylvester(a, a.T, -symmetric)[0]


@_riccati.tangent
def _riccati_tangent(
    a: Array,
    b: Array,
    r: Array,
    is_discrete: bool,
    x: Array,
    d_a: Array,
    d_b: Array,
    d_q: Array,
    d_r: Array,
) -> Results:
    gain, loop = _closed_loop(a, b, r, x, is_discrete)
    drift = (loop.T @ x if is_discrete else x) @ (d_a - d_b @ gain)
    return (_lyapunov(loop.T, 2.0 * drift + d_q + gain.T @ d_r @ gain, is_discrete),)


@_riccati.pullback
def _riccati_pullback(
    a: Array, b: Array, r: Array, is_discrete: bool, x: Array, d_x: Array
) -> Results:
    gain, loop = _closed_loop(a, b, r, x, is_discrete)
    d_q = _lyapunov(loop, d_x, is_discrete)
    d_a = 2.0 * (x @ loop if is_discrete else x) @ d_q
    return d_a, -(d_a @ gain.T), d_q, gain @ d_q @ gain.T


def _riccati_solver(is_discrete: bool) -> Callable[..., Array]:
    def solve(a: Array, b: Array, q: Array, r: Array) -> Array:
        a, b = square(np.atleast_2d(a), True), np.atleast_2d(b)
        n, m = len(a), b.shape[1]
        q, r = _shaped(q, n, n), _shaped(r, m, m)
        for weight in (detached(q), detached(r)):
            if np.linalg.norm(weight - weight.T, 1) > 100 * np.spacing(np.linalg.norm(weight, 1)):
                raise ValueError("Matrices q and r should be symmetric/hermitian.")
        return _solved(_riccati(a, _shaped(b, n, m), q, r, is_discrete))

    return solve


replaces(linalg.solve_continuous_are)(_riccati_solver(False))
replaces(linalg.solve_discrete_are)(_riccati_solver(True))


def _real(results: Results) -> Array:
    limit(results[1], *_NOT_REAL)
    return results[0]


@routine("x", "is_real")
def _root(a: Array) -> Results:
    return _root_in_scipy(a)


@_root.tangent
def _root_tangent(x: Array, d_a: Array) -> Results:
    return _sylvester(x, x, d_a)[:1]


@_root.pullback
def _root_pullback(x: Array, d_x: Array) -> Results:
    return _sylvester(x.T, x.T, d_x)[:1]


@replaces(linalg.sqrtm)
def sqrtm(A: Array) -> Array:
    a = square(A, False)
    unit = common_unit(a)
    return homogeneous(lambda b: (_real(_root(b)),), a, unit, 0.5)[0]


def _frechet(function: Callable[[Array], Array], a: Array, e: Array) -> Array:
    """A matrix function's derivative along `e`: the corner of its value on a block triangle."""
    sizes = np.max(np.abs(detached(e)), initial=0.0), np.max(np.abs(detached(a)), initial=0.0)
    unit = 2.0 ** float(math.frexp(sizes[0])[1] - math.frexp(sizes[1])[1])
    n = len(a)
    return function(np.block([[a, e / unit], [np.zeros((n, n)), a]]))[:n, n:] * unit


@routine("x", "is_real")
def _logarithm(a: Array) -> Results:
    return _logarithm_in_scipy(a)


@_logarithm.tangent
def _logarithm_tangent(a: Array, d_a: Array) -> Results:
    return (_frechet(lambda block: _logarithm(block)[0], a, d_a),)


@_logarithm.pullback
def _logarithm_pullback(a: Array, d_x: Array) -> Results:
    return (_frechet(lambda block: _logarithm(block)[0], a.T, d_x),)


@replaces(linalg.logm)
def logm(A: Array) -> Array:
    return _real(_logarithm(square(A, True)))


@replaces(linalg.expm_frechet)
def expm_frechet(
    A: Array, E: Array, method: Any = None, compute_expm: bool = True, check_finite: bool = True
) -> Any:
    a = square(A, check_finite)
    derivative = _frechet(expm, a, _shaped(E, len(a), len(a)))
    return (expm(a), derivative) if known(compute_expm) else derivative


@replaces(linalg.fractional_matrix_power)
def fractional_matrix_power(A: Array, t: Number) -> Array:
    if isinstance(t, (int, np.integer)):
        return np.linalg.matrix_power(square(A, True), t)
    return expm(t * logm(A))


def _even_and_odd(A: Array, sign: float) -> Results:
    """The cosine and the sine for a `sign` of -1, and for 1 the hyperbolic ones."""
    a = square(A, False)
    n = len(a)
    both = expm(np.block([[np.zeros((n, n)), a], [sign * a, np.zeros((n, n))]]))
    return both[:n, :n].copy(), both[:n, n:].copy()


def _tangent_of(A: Array, sign: float) -> Array:
    """A large cosine is as good as singular. So the angle is halved, and the tangent doubled."""
    a, halvings = square(A, False), 0
    even, odd = _even_and_odd(a, sign)
    while not np.all(np.abs(detached(even)) < _LARGE_COSINE) and np.isfinite(a).all():
        a, halvings = a / 2, halvings + 1
        even, odd = _even_and_odd(a, sign)
    tangent: Array = np.linalg.solve(finite(even, True), odd)
    for _ in range(halvings):
        tangent = np.linalg.solve(np.eye(len(a)) + sign * tangent @ tangent, 2 * tangent)
    return tangent


def _circular(sign: float) -> tuple[Callable[[Array], Array], ...]:
    read = small_floats if sign > 0 else floats  # SciPy negates the matrix for the hyperbolic ones
    return (
        lambda A: _even_and_odd(read(A), sign)[0],
        lambda A: _even_and_odd(read(A), sign)[1],
        lambda A: _tangent_of(read(A), sign),
    )


for _names, _sign in (("cosm sinm tanm", -1.0), ("coshm sinhm tanhm", 1.0)):
    for _name, _function in zip(_names.split(), _circular(_sign), strict=True):
        replaces(getattr(linalg, _name))(_function)
