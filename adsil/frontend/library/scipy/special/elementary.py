"""The common functions of `scipy.special`. This is imported once the user has imported that."""

from __future__ import annotations

import math
import sys
from typing import Any

import numpy as np

from adsil.frontend.arrays.primitives import elementwise, known
from adsil.frontend.core.registry import replaces
from adsil.frontend.library import primitives
from adsil.frontend.library.axes import floats, small_floats
from adsil.frontend.library.primitives import Array, Number, detach, select

special = sys.modules["scipy.special"]

_ROOT_HALF = math.sqrt(0.5)


@replaces(special.expit)
def expit(x: Number) -> Number:
    at = detach(x)  # the pieces join smoothly, so their tests are no ties
    small = np.exp(select(at > 0.0, -x, x))  # not abs, whose slope at 0 is 0
    s = x * x  # near 0 the quotient's curvature cancels to nothing, and the series' does not
    series = 0.5 + x * (0.25 - s * (1 / 48))
    return select(abs(at) < 1e-4, series, select(at > 0.0, 1.0, small) / (1.0 + small))


@replaces(special.log_expit)
def log_expit(x: Number) -> Number:
    return -np.logaddexp(0.0, -x)


@replaces(special.logit)
def logit(x: Number) -> Number:
    if 0.3 < detach(x) < 0.65:  # where the logarithm of the odds would lose digits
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
    if detach(x) > 0.0:
        return np.log1p(-ndtr(-x))
    if detach(x) > -15.0:
        return np.log(ndtr(x))
    r = 1.0 / x  # the asymptotic series, since the curvature of log(ndtr) cancels more and more
    series = 0.0
    for odd in (21.0, 19.0, 17.0, 15.0, 13.0, 11.0, 9.0, 7.0, 5.0, 3.0, 1.0):
        series = -odd * (r * r) * (1.0 + series)
    return -0.5 * x * x - np.log(-x) - 0.5 * math.log(math.tau) + np.log1p(series)


@replaces(special.gamma)
def gamma(x: Number) -> Number:
    return primitives.as_factorial(primitives.gamma(x), x)


@replaces(special.gammaln)
def gammaln(x: Number) -> Number:
    return select(x == -math.inf, x, primitives.lgamma(x))


@replaces(special.digamma)
def digamma(x: Number) -> Number:
    return select(x == 0.0, -np.copysign(math.inf, x), primitives.polygamma(0, x))


def _is_pole(x: Number) -> Any:
    return (detach(x) <= 0.0) & (detach(x) == np.floor(x))


def _off_pole(x: Number, y: Number) -> tuple[Number, Number, Number]:
    """Where two poles of gamma cancel, a sign and other arguments for beta. At a lone pole, 0."""
    if not (_is_pole(x) or _is_pole(y)):
        return 1.0, x, y
    pole, other = select(_is_pole(x), x, y), select(_is_pole(x), y, x)
    if not (np.isfinite(pole) and detach(other) % 1.0 == 0.0 and _is_pole(pole + other)):
        return 0.0, x, y
    return 1.0 - 2.0 * (detach(other) % 2.0), 1.0 - pole - other, other


@replaces(special.betaln)
def betaln(x: Number, y: Number) -> Number:
    sign, x, y = _off_pole(x, y)
    if sign == 0.0 or _is_pole(y) or (np.isinf(x + y) and min(detach(x), detach(y)) < 0.0):
        return math.inf
    is_rising = detach(x) < detach(y)
    small, large = select(is_rising, x, y), select(is_rising, y, x)
    if small > 0.0 and detach(large) > 1e3:  # Stirling's series, where the logarithms would cancel
        total = large + small
        tails = (1.0 / large - 1.0 / total) / 12 - (large**-3.0 - total**-3.0) / 360
        r = small / large
        series = small * r * (1 / 2 - r * (1 / 3 - r * (1 / 4 - r / 5)))
        shortfall = select(detach(r) < 1e-4, series, small - large * np.log1p(r))
        ratio = shortfall + 0.5 * np.log1p(r) - small * np.log(total) + tails
        return primitives.lgamma(small) + ratio
    return primitives.lgamma(x) + primitives.lgamma(y) - primitives.lgamma(x + y)


def _sign_of_gamma(x: Number) -> Number:
    return select((x < 0.0) & (np.floor(x) % 2.0 == 1.0), -1.0, 1.0)


@replaces(special.beta)
def beta(x: Number, y: Number) -> Number:
    sign, x, y = _off_pole(x, y)
    if sign == 0.0 or _is_pole(y):
        return np.copysign(math.inf, sign)
    sign *= _sign_of_gamma(x) * _sign_of_gamma(y) * _sign_of_gamma(x + y)
    return sign * np.exp(betaln(x, y))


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
    found = x * (np.log1p((x - y) / y) if 0.5 < detach(x / y) < 2.0 else np.log(x) - np.log(y))
    low, high = min(detach(x), detach(y)), max(detach(x), detach(y))
    if (low > 1e-150 and high < 1e150) or high > 1e305:
        return found
    rough = x * np.log(x) - x * np.log(y)  # with no part whose curvature is out of range
    return detach(found) + (rough - detach(rough))


def _shifted(a: Array, axis: Any, counts: Array = True) -> tuple[Array, Array, Array]:
    """`a` less a shift that keeps its exponential in range; that shift; and where `a` peaks.

    A lone peak is itself the shift, so that the slope of its share is not found as 1 - share.
    Only the elements that `counts` marks can be the peak.
    """
    levels = np.where(counts, elementwise(detach, a), -math.inf)
    top = np.max(levels, axis=axis, keepdims=True, initial=-math.inf)
    top = np.where(np.isfinite(top), top, 0.0)
    is_alone = np.sum(levels == top, axis=axis, keepdims=True) == 1
    is_peak = (levels == top) & is_alone
    shift = np.where(is_alone, np.sum(np.where(is_peak, a, 0.0), axis=axis, keepdims=True), top)
    return np.where(is_peak, 0.0, a - shift), shift, is_peak


def _log_of_total(a: Array, axis: Any) -> Array:
    shifted, shift, is_peak = _shifted(a, axis)
    rest = np.sum(np.where(is_peak, 0.0, np.exp(shifted)), axis=axis, keepdims=True)
    has_peak = np.any(is_peak, axis=axis, keepdims=True)
    # A group that is all -inf has slope 0, where log(0) would give NaN.
    is_empty = ~has_peak & (rest == 0.0)
    return np.log1p(np.where(has_peak | is_empty, rest, rest - 1.0)) + np.where(
        is_empty, -math.inf, shift
    )


def _log_of_weighted_total(a: Array, weights: Array, axis: Any) -> Array:
    a, weights = np.broadcast_arrays(a, weights)
    counts = weights != 0.0
    shifted, shift, _ = _shifted(a, axis, counts)
    is_masked = ~np.any(counts & (a != -math.inf), axis=axis, keepdims=True)
    ratios = np.exp(np.where(is_masked, elementwise(detach, shifted), shifted))
    terms = np.where((~counts & ~np.isfinite(ratios)) | (is_masked & counts), 0.0, weights * ratios)
    return np.log(np.sum(terms, axis=axis, keepdims=True)) + shift


@replaces(special.logsumexp)
def logsumexp(a: Array, axis: Any = None, b: Array = None, keepdims: bool = False) -> Array:
    a = np.atleast_1d(floats(a))
    result = _log_of_total(a, axis) if b is None else _log_of_weighted_total(a, floats(b), axis)
    if known(keepdims):
        return result
    return result[(0,) * result.ndim] if axis is None else np.squeeze(result, axis)[()]


@replaces(special.softmax)
def softmax(x: Array, axis: Any = None) -> Array:
    terms = np.exp(_shifted(small_floats(x), axis)[0])
    total = np.sum(terms, axis=axis, keepdims=True)
    return terms / np.where(np.isinf(total), math.nan, total)


@replaces(special.log_softmax)
def log_softmax(x: Array, axis: Any = None) -> Array:
    shifted = _shifted(floats(x), axis)[0]
    return shifted - np.log(np.sum(np.exp(shifted), axis=axis, keepdims=True))


@replaces(special.log1p)
def log1p(x: Number) -> Number:
    return np.log1p(x)


@replaces(special.expm1)
def expm1(x: Number) -> Number:
    return np.expm1(x)


@replaces(special.cbrt)
def cbrt(x: Number) -> Number:
    return np.cbrt(x)


@replaces(special.exp10)
def exp10(x: Number) -> Number:
    return 10.0**x


@replaces(special.cosm1)
def cosm1(x: Number) -> Number:
    return -2.0 * np.sin(0.5 * x) ** 2


@replaces(special.powm1)
def powm1(x: Number, y: Number) -> Number:
    is_near = detach(x) > 0.0 and abs(detach(y * np.log(x))) < 1.0
    if detach(x) < 0.0 and detach(y) % 1.0 != 0.0:
        return math.nan
    return np.expm1(y * np.log(x)) if is_near else x**y - 1.0


@replaces(special.exprel)
def exprel(x: Number) -> Number:
    series = 1.0
    for n in (11.0, 10.0, 9.0, 8.0, 7.0, 6.0, 5.0, 4.0, 3.0, 2.0):
        series = 1.0 + x * series / n
    return select(abs(detach(x)) < 0.1, series, select(x == math.inf, x, np.expm1(x) / x))


def _power_transform(base: Number, logarithm: Number, power: Number) -> Number:
    if np.isinf(detach(logarithm)):
        return logarithm if power == 0.0 else (base**power - 1.0) / power
    is_exact = abs(detach(logarithm)) > 1.0  # nearer 1, the base has lost digits
    if abs(detach(power * logarithm)) > 1.0:  # or the slope would be a difference of near equals
        return (base**power - 1.0 if is_exact else np.expm1(power * logarithm)) / power
    return logarithm * exprel(power * logarithm)


def _inverse_transform(y: Number, power: Number) -> Number:
    """The logarithm that `_power_transform` takes to `y`."""
    u, series = select(np.isinf(y) & (detach(power) == 0.0), 0.0, power * y), 0.0
    for n in (9.0, 8.0, 7.0, 6.0, 5.0, 4.0, 3.0, 2.0, 1.0):
        series = 1.0 / n - u * series
    return y * series if abs(detach(u)) < 0.01 else np.log1p(u) / power


@replaces(special.boxcox)
def boxcox(x: Number, lmbda: Number) -> Number:
    return _power_transform(x, np.log(x), lmbda)


@replaces(special.boxcox1p)
def boxcox1p(x: Number, lmbda: Number) -> Number:
    return _power_transform(1.0 + x, np.log1p(x), lmbda)


@replaces(special.inv_boxcox)
def inv_boxcox(y: Number, lmbda: Number) -> Number:
    return np.exp(_inverse_transform(y, lmbda))


@replaces(special.inv_boxcox1p)
def inv_boxcox1p(y: Number, lmbda: Number) -> Number:
    return np.expm1(_inverse_transform(y, lmbda))


@replaces(special.kl_div)
def kl_div(x: Number, y: Number) -> Number:
    is_outside = (np.minimum(detach(x), detach(y)) < 0.0) | ((detach(x) > 0.0) & (detach(y) == 0.0))
    return select(is_outside, math.inf, rel_entr(x, y) - x + y)


@replaces(special.huber)
def huber(delta: Number, r: Number) -> Number:
    if delta < 0.0:
        return math.inf
    return 0.5 * r * r if abs(detach(r)) <= detach(delta) else delta * (abs(r) - 0.5 * delta)


@replaces(special.pseudo_huber)
def pseudo_huber(delta: Number, r: Number) -> Number:
    if delta <= 0.0:
        return select(delta < 0.0, math.inf, 0.0)
    if delta == math.inf or delta != delta:
        return select(r == 0.0, 0.0, math.nan)
    if abs(detach(r)) > detach(delta):  # where the quotient's curvature would cancel
        return delta * (np.hypot(delta, r) - delta)
    return r * (r / (1.0 + np.hypot(1.0, r / delta)))


@replaces(special.loggamma)
def loggamma(x: Number) -> Number:
    return select(x < 0.0, math.nan, primitives.lgamma(x))


@replaces(special.multigammaln)
def multigammaln(a: Array, d: int) -> Array:
    a = floats(a)
    if np.any(a <= 0.5 * (d - 1)):
        raise ValueError("condition a > 0.5 * (d-1) not met")
    terms = special.gammaln(a[..., None] - 0.5 * np.arange(d))
    return 0.25 * d * (d - 1) * math.log(math.pi) + np.sum(terms, axis=-1)
