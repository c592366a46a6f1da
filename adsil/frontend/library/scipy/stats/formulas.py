"""Has each distribution's formulas, such as `_pdf`, compiled from SciPy's own source.

What they use that has no source, or that goes by way of masks and complex numbers, is written here.
SciPy's private names come and go, so each is looked for first.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np
from scipy import special as sc
from scipy import stats

from adsil.frontend.core.context import Context
from adsil.frontend.core.opaque import Request, python_caller
from adsil.frontend.core.registry import ENTRIES, compiled_first, primitive, replaces, takes_arrays
from adsil.frontend.core.values import PyValue, python_type
from adsil.frontend.library.primitives import Array, detached
from adsil.frontend.library.scipy.special.slopes import beta_density, gamma_density
from adsil.frontend.python.objects.unsupported import Unsupported

_CONTINUOUS, _DISCRETE = (sys.modules[type(d).__module__] for d in (stats.norm, stats.poisson))
_FORMULAS = """_pdf _logpdf _cdf _logcdf _sf _logsf _ppf _isf _pmf _logpmf _stats _entropy _munp
    _argcheck _get_support _support_mask _open_support_mask _nonzero _loglogcdf"""
_HELPERS = """_norm_pdf _norm_logpdf _norm_cdf _norm_logcdf _norm_ppf _norm_sf _norm_logsf _norm_isf
    _lognorm_logpdf _isintegral"""


# The formulas of these take numbers too, and anything that broadcasts.
_ELEMENTWISE = """norm lognorm gamma beta t chi2 f expon uniform weibull_min cauchy laplace logistic
    gumbel_r genextreme genpareto pareto rayleigh invgamma halfnorm halfcauchy truncnorm skewnorm
    triang vonmises invgauss rice poisson binom nbinom bernoulli geom betabinom"""
_TABULATED = type(stats.rv_discrete(values=([0], [1])))
_TAKE_NUMBERS = tuple(type(getattr(stats, name)) for name in _ELEMENTWISE.split())


@primitive
def compiled(ctx: Context, distribution: PyValue, name: str, *args: PyValue, **kwds: Any) -> Any:
    """Call a formula. If any of it would run in Python, the whole public method had better."""
    caller = python_caller(ctx)
    if python_type(distribution) is _TABULATED:  # whose values need not be whole
        raise Unsupported("cannot compile this method: the distribution is given as a table")

    def only_attributes(ctx: Context, request: Request) -> PyValue:
        if request.function is not getattr:
            raise Unsupported("cannot compile this method: adsil does not support it")
        return caller(ctx, request)

    with python_caller.replaced(ctx, only_attributes):
        return ctx.call(ctx.getattr(distribution, name), args, kwds)


def evaluated(distribution: Any, name: str, *args: Array) -> Array:
    """A formula at each point. SciPy gives them vectors, on which some rely."""
    if type(distribution) in _TAKE_NUMBERS:
        return compiled(distribution, name, *args)
    spread = np.broadcast_arrays(*args)
    values = compiled(distribution, name, *[a.flatten() for a in spread])
    return np.broadcast_to(values, spread[0].size).reshape(spread[0].shape)


def _in_place_of(home: Any, name: str) -> Callable[[Any], Any]:
    target = getattr(home, name, None)
    if target is None:
        return lambda function: function
    takes_arrays(target)
    compiled_first(target)
    return replaces(target)


@_in_place_of(getattr(_CONTINUOUS, "xpx", None), "apply_where")
def _apply_where(cond: Array, args: Any, f1: Any, f2: Any = None, fill_value: Any = None) -> Array:
    args = args if isinstance(args, tuple) else (args,)
    return np.where(cond, f1(*args), fill_value if f2 is None else f2(*args))


@_in_place_of(_CONTINUOUS, "_lazywhere")
def _lazywhere(cond: Array, arrays: Any, f: Any, fillvalue: Any = None, f2: Any = None) -> Array:
    return _apply_where(cond, tuple(arrays), f, f2, fillvalue)


@_in_place_of(_CONTINUOUS, "_lazyselect")
def _lazyselect(condlist: Any, choicelist: Any, arrays: Any, default: Array = 0) -> Array:
    for condition, choice in zip(condlist, choicelist, strict=True):
        default = np.where(condition, choice(*arrays), default)
    return default


def _logarithm(probability: Array, complement: Array) -> Array:
    return np.where(detached(probability) < 0.5, np.log(probability), np.log1p(-complement))


@_in_place_of(stats.rv_continuous, "_logcdf")
def _logcdf(self: Any, x: Array, *args: Array) -> Array:
    return _logarithm(self._cdf(x, *args), self._sf(x, *args))


@_in_place_of(stats.rv_continuous, "_logsf")
def _logsf(self: Any, x: Array, *args: Array) -> Array:
    return _logarithm(self._sf(x, *args), self._cdf(x, *args))


def _bounded(x: Array) -> Array:
    """An infinite bound as a constant, which has no slope."""
    return np.where(np.isinf(x), detached(x), x)


def _log_ndtr(x: Array) -> Array:
    return np.where(np.isinf(x), np.minimum(detached(x), 0.0), sc.log_ndtr(_bounded(x)))


@_in_place_of(_CONTINUOUS, "_log_gauss_mass")
def _log_gauss_mass(a: Array, b: Array) -> Array:
    is_right = detached(a) > 0.0
    low, high = _log_ndtr(np.where(is_right, -b, a)), _log_ndtr(np.where(is_right, -a, b))
    return high + np.log(-np.expm1(low - high))


@_in_place_of(type(stats.truncnorm), "_logcdf")
def _truncated_logcdf(self: Any, x: Array, a: Array, b: Array) -> Array:
    total = _log_gauss_mass(a, b)
    below, above = _log_gauss_mass(a, x) - total, _log_gauss_mass(x, b) - total
    return np.where(detached(below) < -0.1, below, np.log1p(-np.exp(above)))


@_in_place_of(type(stats.truncnorm), "_logsf")
def _truncated_logsf(self: Any, x: Array, a: Array, b: Array) -> Array:
    return _truncated_logcdf(self, -x, -b, -a)


@_in_place_of(type(stats.truncnorm), "_ppf")
def _truncated_ppf(self: Any, q: Array, a: Array, b: Array) -> Array:
    total = _log_gauss_mass(a, b)
    left = sc.ndtri_exp(np.logaddexp(_log_ndtr(a), np.log(q) + total))
    right = sc.ndtri_exp(np.logaddexp(_log_ndtr(-b), np.log1p(-q) + total))
    return np.where(detached(a) < 0.0, left, -right)


@_in_place_of(type(stats.truncnorm), "_isf")
def _truncated_isf(self: Any, q: Array, a: Array, b: Array) -> Array:
    return -_truncated_ppf(self, q, -b, -a)


@_in_place_of(type(stats.truncnorm), "_stats")
def _truncated_stats(self: Any, a: Array, b: Array, moments: str = "mv") -> tuple[Array, ...]:
    total = _log_gauss_mass(a, b)

    def edge(x: Array, power: int) -> Array:
        density = np.exp(-0.5 * x * x - total) / math.sqrt(math.tau)
        return np.where(np.isinf(x), 0.0, x * density if power else density)

    mean = edge(a, 0) - edge(b, 0)
    return mean, 1.0 + edge(a, 1) - edge(b, 1) - mean * mean, None, None


@_in_place_of(type(stats.skewnorm), "_cdf")
def _skewed_cdf(self: Any, x: Array, a: Array) -> Array:
    return sc.ndtr(x) - 2.0 * sc.owens_t(x, a)


def _gamma_pdf(a: Array, x: Array) -> Array:
    is_void = (detached(x) == math.inf) & (detached(a) > 1.0)  # SciPy subtracts two infinities
    return np.where(is_void, math.nan, gamma_density(a, x))


# SciPy takes the exponential of these three's logarithms, which has no slope at 0.
_in_place_of(type(stats.gamma), "_pdf")(lambda self, x, a: _gamma_pdf(a, x))
_in_place_of(type(stats.chi2), "_pdf")(lambda self, x, df: _gamma_pdf(df / 2, x / 2) / 2)
_in_place_of(type(stats.poisson), "_pmf")(lambda self, k, mu: _gamma_pdf(k + 1, mu))


def _binomial_pmf(k: Array, n: Array, p: Array) -> Array:
    return beta_density(k + 1, n - k + 1, p) / (n + 1)


def _whole(k: Array) -> Array:
    return np.asarray(k).astype(int)


_BOOST: dict[str, Callable[..., Array]] = {
    "_beta_pdf": lambda x, a, b: beta_density(a, b, x),
    "_beta_ppf": lambda q, a, b: sc.betaincinv(a, b, q),
    "_cauchy_ppf": lambda q, loc, scale: loc - scale / np.tan(math.pi * q),
    "_cauchy_isf": lambda q, loc, scale: loc + scale / np.tan(math.pi * q),
    "_binom_pmf": _binomial_pmf,
    "_binom_cdf": lambda k, n, p: sc.betaincc(_whole(k) + 1, _whole(n - k), p),
    "_binom_sf": lambda k, n, p: sc.betainc(_whole(k) + 1, _whole(n - k), p),
    "_nbinom_pmf": lambda k, n, p: beta_density(n, k + 1, p) * p / (n + k),
    "_nbinom_cdf": lambda k, n, p: sc.betainc(n, _whole(k) + 1, p),
    "_nbinom_sf": lambda k, n, p: sc.betaincc(n, _whole(k) + 1, p),
    "_nbinom_mean": lambda n, p: n * (1 - p) / p,
    "_nbinom_variance": lambda n, p: n * (1 - p) / p**2,
    "_nbinom_skewness": lambda n, p: (2 - p) / np.sqrt(n * (1 - p)),
    "_nbinom_kurtosis_excess": lambda n, p: 6 / n + p**2 / (n * (1 - p)),
}
for _name, _formula in _BOOST.items():
    _in_place_of(getattr(_DISCRETE, "scu", None), _name)(_formula)


def _from_source(home: Any, names: str) -> None:
    for name in names.split():
        function = getattr(home, name, None)
        if type(function) is FunctionType and id(function) not in ENTRIES:
            compiled_first(function)
            replaces(function)(function)


for _module in (_CONTINUOUS, _DISCRETE):
    _from_source(_module, _HELPERS)
    for _thing in vars(_module).values():
        if isinstance(_thing, stats.rv_continuous | stats.rv_discrete):
            _from_source(type(_thing), _FORMULAS)
