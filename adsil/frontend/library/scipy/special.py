"""The common functions of `scipy.special`. This is imported once the user has imported that."""

from __future__ import annotations

import math
import sys
from typing import Any

import numpy as np

from adsil.frontend.arrays.primitives import elementwise, known
from adsil.frontend.core.registry import replaces
from adsil.frontend.library import primitives
from adsil.frontend.library.axes import floats
from adsil.frontend.library.primitives import Array, Number, detach, select

special = sys.modules["scipy.special"]

_ROOT_HALF = math.sqrt(0.5)


@replaces(special.expit)
def expit(x: Number) -> Number:
    small = np.exp(select(x > 0.0, -x, x))  # not abs, whose slope at 0 is 0
    return select(x > 0.0, 1.0, small) / (1.0 + small)


@replaces(special.log_expit)
def log_expit(x: Number) -> Number:
    return -np.logaddexp(0.0, -x)


@replaces(special.logit)
def logit(x: Number) -> Number:
    if 0.3 < x < 0.65:  # where the logarithm of the odds would lose digits
        return 2.0 * np.arctanh(2.0 * x - 1.0)
    return np.log(x / (1.0 - x))


@replaces(special.erf)
def erf(x: Number) -> Number:
    return primitives.erf(x)


@replaces(special.erfc)
def erfc(x: Number) -> Number:
    return primitives.erfc(x)


@replaces(special.ndtr)
def ndtr(x: Number) -> Number:
    return 0.5 * primitives.erfc(-_ROOT_HALF * x)


@replaces(special.log_ndtr)
def log_ndtr(x: Number) -> Number:
    if x > 0.0:
        return np.log1p(-ndtr(-x))
    if x > -30.0:
        return np.log(ndtr(x))
    s = 1.0 / (x * x)  # the asymptotic series, where ndtr is about to underflow
    series = -s * (1.0 - 3 * s * (1.0 - 5 * s * (1.0 - 7 * s * (1.0 - 9 * s * (1.0 - 11 * s)))))
    return -0.5 * x * x - np.log(-x) - 0.5 * math.log(math.tau) + np.log1p(series)


@replaces(special.gamma)
def gamma(x: Number) -> Number:
    return primitives.gamma(x)


@replaces(special.gammaln)
def gammaln(x: Number) -> Number:
    return select(x == -math.inf, x, primitives.lgamma(x))


@replaces(special.digamma)
def digamma(x: Number) -> Number:
    return select(x == 0.0, -np.copysign(math.inf, x), primitives.polygamma(0, x))


@replaces(special.betaln)
def betaln(x: Number, y: Number) -> Number:
    small, large = select(x < y, x, y), select(x < y, y, x)
    if small > 0.0 and large > 1e3:  # Stirling's series, where the logarithms would cancel
        total = large + small
        tails = (1.0 / large - 1.0 / total) / 12 - (large**-3.0 - total**-3.0) / 360
        ratio = small - (large - 0.5) * np.log1p(small / large) - small * np.log(total) + tails
        return primitives.lgamma(small) + ratio
    return primitives.lgamma(x) + primitives.lgamma(y) - primitives.lgamma(x + y)


def _sign_of_gamma(x: Number) -> Number:
    return select((x < 0.0) & (np.floor(x) % 2.0 == 1.0), -1.0, 1.0)


@replaces(special.beta)
def beta(x: Number, y: Number) -> Number:
    return _sign_of_gamma(x) * _sign_of_gamma(y) * _sign_of_gamma(x + y) * np.exp(betaln(x, y))


def _times_logarithm(x: Number, logarithm: Number, y: Number) -> Number:
    # Where both are in range the product is right even at x = 0, and so is its slope in x.
    return select((x == 0.0) & (y == y) & ~np.isfinite(logarithm), 0.0, x * logarithm)


@replaces(special.xlogy)
def xlogy(x: Number, y: Number) -> Number:
    return _times_logarithm(x, np.log(y), y)


@replaces(special.xlog1py)
def xlog1py(x: Number, y: Number) -> Number:
    return _times_logarithm(x, np.log1p(y), y)


@replaces(special.entr)
def entr(x: Number) -> Number:
    return select(x < 0.0, -math.inf, -xlogy(x, x))


@replaces(special.rel_entr)
def rel_entr(x: Number, y: Number) -> Number:
    if np.isnan(x) or np.isnan(y):
        return x + y
    if x <= 0.0 or y <= 0.0:
        return select((x == 0.0) & (y >= 0.0), xlogy(x, x), math.inf)
    return x * (np.log1p((x - y) / y) if 0.5 < x / y < 2.0 else np.log(x) - np.log(y))


def _shift(a: Array, axis: Any) -> Array:
    """What to take from `a` so that its exponential cannot overflow. It cancels in the result."""
    largest = np.max(a, axis=axis, keepdims=True, initial=-math.inf)
    return elementwise(lambda top: select(np.isfinite(top), detach(top), 0.0), largest)


@replaces(special.logsumexp)
def logsumexp(a: Array, axis: Any = None, b: Array = None, keepdims: bool = False) -> Array:
    a = np.atleast_1d(floats(a))
    if b is None:
        shift = _shift(a, axis)
        terms = np.exp(a - shift)
    else:
        weights = floats(b)
        shift = _shift(np.where(weights == 0.0, -math.inf, a), axis)
        ratios = np.exp(a - shift)
        terms = np.where((weights == 0.0) & ~np.isfinite(ratios), 0.0, weights * ratios)
    result = np.log(np.sum(terms, axis=axis, keepdims=True)) + shift
    if known(keepdims):
        return result
    return result[(0,) * result.ndim] if axis is None else np.squeeze(result, axis)[()]


@replaces(special.softmax)
def softmax(x: Array, axis: Any = None) -> Array:
    x = floats(x)
    terms = np.exp(x - _shift(x, axis))
    return terms / np.sum(terms, axis=axis, keepdims=True)


@replaces(special.log_softmax)
def log_softmax(x: Array, axis: Any = None) -> Array:
    x = floats(x)
    shifted = x - _shift(x, axis)
    return shifted - np.log(np.sum(np.exp(shifted), axis=axis, keepdims=True))
