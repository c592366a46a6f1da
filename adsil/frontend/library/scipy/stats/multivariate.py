"""The common distributions of several variables, and `entropy`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special as sc
from scipy import stats

from adsil.frontend.arrays.primitives import require_equal
from adsil.frontend.core.refusals import limit
from adsil.frontend.core.registry import replaces
from adsil.frontend.library.axes import floats, require_option
from adsil.frontend.library.linalg import lapack
from adsil.frontend.library.linalg.elimination import substitute
from adsil.frontend.library.primitives import Array, detached, python_call
from adsil.frontend.library.scipy.stats.univariate import Frozen, frozen_like
from adsil.frontend.library.stand_ins import adopts, left_to_python

_Normal, _Student = type(stats.multivariate_normal), type(stats.multivariate_t)
_Dirichlet, _Multinomial = type(stats.dirichlet), type(stats.multinomial)

_SINGULAR = 1e6 * np.finfo(float).eps  # SciPy's least ratio of two eigenvalues
_DOUBTFUL = 1e-4  # a pivot this far below the trace has them looked at


def _centre_and_spread(mean: Array, cov: Array) -> tuple[Array, Array]:
    cov = floats(1.0 if cov is None else cov)
    mean = np.zeros(len(cov) if cov.ndim else 1) if mean is None else np.atleast_1d(floats(mean))
    if mean.ndim != 1 or cov.ndim > 2:
        raise ValueError("the mean must be a vector, and the covariance at most a matrix")
    cov = cov * np.eye(len(mean)) if cov.ndim == 0 else np.diag(cov) if cov.ndim == 1 else cov
    for size in cov.shape:
        require_equal(size, len(mean), "the covariance has size {}, and the mean {}")
    return mean, cov


def _distances(x: Array, mean: Array, cov: Array) -> tuple[Array, Array]:
    """Mahalanobis's, squared, and the logarithm of the determinant.

    SciPy squeezes the result, and reads a vector as many points if there is one variable. So the
    rank depends on sizes, which are known only at run time: see `_squeezed`.
    """
    factor, n = np.linalg.cholesky(cov), len(mean)
    if np.min(np.diagonal(detached(factor))) ** 2 < _DOUBTFUL * np.trace(detached(cov)):
        variances = lapack.eigh(detached(cov), False, True)[0]
        if variances[0] <= _SINGULAR * variances[-1]:
            raise np.linalg.LinAlgError("the covariance must be positive definite")
    x = np.atleast_1d(floats(x))
    if x.ndim > 1 or n > 1:
        require_equal(x.shape[-1], n, "the points have {} components, and the mean {}")
    (white,) = substitute(factor, (x.reshape(-1, n) - mean).T)
    return np.sum(white**2, axis=0), 2.0 * np.sum(np.log(np.diagonal(factor)))


def _squeezed(values: Array, x: Array) -> Array:
    if len(values) == 1:
        return values[0]
    if np.ndim(x) <= 2:
        return values
    shape = np.shape(x)[:-1]
    limit(min(shape) > 1, "cannot compile a density on a grid with an axis of size 1", "squeeze it")
    return values.reshape(shape)


@replaces(type(stats.multivariate_normal()))
@left_to_python("rvs cdf logcdf")
class FrozenNormal:
    def __init__(self, mean: Array = None, cov: Array = 1, allow_singular: bool = False) -> None:
        self.mean, self.cov = _centre_and_spread(mean, cov)
        self._cov = self.cov.copy()  # SciPy factorises it now, and sees no later change
        if allow_singular:  # which changes nothing until SciPy would drop an eigenvalue
            variances = np.linalg.eigvalsh(self.cov)
            is_regular = variances[0] > _SINGULAR * variances[-1]
            limit(is_regular, "this covariance is singular", "add a little to its diagonal")
        self.dim = len(self.mean)

    def __adsil_original__(self) -> Any:
        return python_call(_Normal.__call__, stats.multivariate_normal, self.mean, self._cov)

    def logpdf(self, x: Array) -> Array:
        squares, log_det = _distances(x, self.mean, self._cov)
        return _squeezed(-0.5 * (self.dim * math.log(math.tau) + log_det + squares), x)

    def pdf(self, x: Array) -> Array:
        return np.exp(self.logpdf(x))

    def entropy(self) -> Array:
        log_det = _distances(self.mean, self.mean, self._cov)[1]
        return 0.5 * (self.dim * math.log(math.tau * math.e) + log_det)


@adopts(FrozenNormal, type(stats.multivariate_normal()))
def _adopt(frozen: Any) -> FrozenNormal:
    return FrozenNormal(frozen.mean, frozen.cov, bool(frozen.allow_singular))


@replaces(_Normal.__call__)
def _freeze(self: Any, mean: Array = None, cov: Array = 1, allow_singular: bool = False) -> Any:
    return FrozenNormal(mean, cov, allow_singular)


@replaces(_Normal.logpdf)
def normal_logpdf(
    self: Any, x: Array, mean: Array = None, cov: Array = 1, allow_singular: bool = False
) -> Array:
    return FrozenNormal(mean, cov, allow_singular).logpdf(x)


@replaces(_Normal.pdf)
def normal_pdf(
    self: Any, x: Array, mean: Array = None, cov: Array = 1, allow_singular: bool = False
) -> Array:
    return FrozenNormal(mean, cov, allow_singular).pdf(x)


@replaces(_Normal.entropy)
def normal_entropy(self: Any, mean: Array = None, cov: Array = 1) -> Array:
    return FrozenNormal(mean, cov).entropy()


@replaces(_Student.logpdf)
def student_logpdf(self: Any, x: Array, loc: Array = None, shape: Array = 1, df: Any = 1) -> Array:
    loc, shape = _centre_and_spread(loc, shape)
    if not df > 0:
        raise ValueError("'df' must be greater than zero.")
    squares, log_det = _distances(x, loc, shape)
    n = len(loc)
    if df == math.inf:
        return _squeezed(-0.5 * (n * math.log(math.tau) + log_det + squares), x)
    level = sc.gammaln(0.5 * (df + n)) - sc.gammaln(0.5 * df) - 0.5 * n * np.log(df * math.pi)
    return _squeezed(level - 0.5 * (log_det + (df + n) * np.log1p(squares / df)), x)


@replaces(_Student.pdf)
def student_pdf(self: Any, x: Array, loc: Array = None, shape: Array = 1, df: Any = 1) -> Array:
    return np.exp(student_logpdf(self, x, loc, shape, df))


@replaces(_Dirichlet.logpdf)
def dirichlet_logpdf(self: Any, x: Array, alpha: Array) -> Array:
    x, alpha = floats(x), floats(alpha)
    require_option("points with ndim", x.ndim, 1, 2)
    points = x.reshape(len(x), -1)
    if len(points) + 1 == len(alpha):
        points = np.concatenate((points, 1.0 - np.sum(points, axis=0, keepdims=True)))
    require_equal(len(points), len(alpha), "x has {} components, and alpha {}")
    if np.min(detached(alpha)) <= 0.0:
        raise ValueError("All parameters must be greater than 0")
    fixed = detached(points)
    if np.min(fixed) < 0.0 or np.max(np.abs(np.sum(fixed, axis=0) - 1.0)) > 1e-9:
        raise ValueError("The input vector 'x' must lie within the normal simplex.")
    level = sc.gammaln(np.sum(alpha)) - np.sum(sc.gammaln(alpha))
    values = level + np.sum(sc.xlogy(alpha[:, None] - 1.0, points), axis=0)
    return values[0] if x.ndim == 1 else _squeezed(values, x)


@replaces(_Dirichlet.pdf)
def dirichlet_pdf(self: Any, x: Array, alpha: Array) -> Array:
    return np.exp(dirichlet_logpdf(self, x, alpha))


@replaces(_Multinomial.logpmf)
def multinomial_logpmf(self: Any, x: Array, n: Array, p: Array) -> Array:
    """As in SciPy, the last probability is what the others leave."""
    x, first = floats(x), floats(p)[..., :-1]
    p = np.concatenate((first, 1.0 - np.sum(first, axis=-1, keepdims=True)), axis=-1)
    value = sc.gammaln(floats(n) + 1.0) + np.sum(sc.xlogy(x, p) - sc.gammaln(x + 1.0), axis=-1)
    is_possible = np.all((x >= 0.0) & (x == np.floor(x)), axis=-1) & (np.sum(x, axis=-1) == n)
    is_valid = np.all(detached(p) >= 0.0, axis=-1)
    return np.where(is_valid, np.where(is_possible, value, -math.inf), math.nan)


@replaces(_Multinomial.pmf)
def multinomial_pmf(self: Any, x: Array, n: Array, p: Array) -> Array:
    return np.exp(multinomial_logpmf(self, x, n, p))


def _register_frozen(distribution: Any, real: type, *names: str) -> None:
    kind = frozen_like(real)

    @replaces(type(distribution).__call__)
    def freeze(self: Any, *args: Array, **kwds: Array) -> Any:
        return kind(self, args, kwds)

    @adopts(Frozen, real)
    def adopt(fields: Any) -> Any:
        return kind(distribution, tuple([getattr(fields, name) for name in names]), {})


_register_frozen(stats.dirichlet, type(stats.dirichlet([1, 1])), "alpha")
_register_frozen(stats.multinomial, type(stats.multinomial(1, [1])), "n", "p")
_register_frozen(stats.multivariate_t, type(stats.multivariate_t()), "loc", "shape", "df")
