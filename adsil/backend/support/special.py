"""Special functions that the C library lacks."""

from __future__ import annotations

from math import inf, nan

from adsil.backend.support.language import exported
from adsil.backend.support.primitives import floor, log, pow, to_float
from adsil.ir.ops.elementary import BERNOULLI, POLYGAMMA_SERIES_FROM

_TERMS = len(BERNOULLI)


@exported
def polygamma(order: int, x: float) -> float:
    """Step for step what `ops.polygamma` evaluates, so that folding it changes nothing."""
    if not x > -inf or order < 0 or order > 20 or (x <= 0.0 and x == floor(x)):
        return nan
    if x > -1.0:
        return _by_series(order, x)
    near = x - floor(x + 0.5)
    mirrored = _by_series(order, 1.0 - x) - _by_series(order, 1.0 - near)
    return _by_series(order, near) + (-mirrored if order % 2 else mirrored)


def _by_series(order: int, x: float) -> float:
    n, factorial, total = to_float(order), 1.0, 0.0
    for k in range(order):
        factorial *= to_float(k + 1)
    while x < POLYGAMMA_SERIES_FROM:
        total += factorial * pow(x, -n - 1.0)
        x += 1.0
    total += factorial / n * pow(x, -n) if order else -log(x)
    total += factorial / 2.0 * pow(x, -n - 1.0)
    weight = factorial * (n + 1.0) / 2.0
    for k in range(_TERMS):
        step = to_float(2 * k + 2)
        total += BERNOULLI[k] * weight * pow(x, -n - step)
        weight *= (n + step) * (n + step + 1.0) / ((step + 1.0) * (step + 2.0))
    return total if order % 2 else -total
