"""The ufuncs that are more than one IR operation, each as a function of NumPy scalars.

The array layer casts the operands by NumPy's own table, broadcasts them, and adds `out`, `where`,
`reduce` and the rest.
"""

from __future__ import annotations

import math

import numpy as np

from adsil.frontend.core.registry import replaces
from adsil.frontend.library.primitives import Number, detach, logb, select


@replaces(np.deg2rad, np.radians)
def radians(x: Number) -> Number:
    return x * (math.pi / 180.0)


@replaces(np.rad2deg, np.degrees)
def degrees(x: Number) -> Number:
    return x * (180.0 / math.pi)


@replaces(np.conjugate)
def conjugate(x: Number) -> Number:
    return x


@replaces(np.sign)
def sign(x: Number) -> Number:
    if isinstance(x, np.integer):
        return np.int64(x > 0) - np.int64(x < 0)
    return select(x > 0.0, 1.0, select(x < 0.0, -1.0, detach(x) + 0.0))


@replaces(np.signbit)
def signbit(x: Number) -> Number:
    return np.copysign(1.0, x) < 0.0


@replaces(np.heaviside)
def heaviside(x1: Number, x2: Number) -> Number:
    return select(x1 > 0.0, 1.0, select(x1 < 0.0, 0.0, select(x1 == 0.0, x2, math.nan)))


@replaces(np.fmax)
def fmax(x1: Number, x2: Number) -> Number:
    return x2 if (x2 > x1) | (x1 != x1) else x1


@replaces(np.fmin)
def fmin(x1: Number, x2: Number) -> Number:
    return x2 if (x2 < x1) | (x1 != x1) else x1


def _larger_and_gap(x1: Number, x2: Number) -> tuple[Number, Number]:
    # Either order gives the same smooth function, so this is no tie. Equal infinities have no gap.
    x1_at, x2_at = detach(x1), detach(x2)
    first = x1_at > x2_at
    larger, smaller = select(first, x1, x2), select(first, x2, x1)
    return larger, select((x1_at == x2_at) & np.isinf(x1_at), 0.0, smaller - larger)


@replaces(np.logaddexp)
def logaddexp(x1: Number, x2: Number) -> Number:
    larger, gap = _larger_and_gap(x1, x2)
    return larger + np.log1p(np.exp(gap))


@replaces(np.logaddexp2)
def logaddexp2(x1: Number, x2: Number) -> Number:
    larger, gap = _larger_and_gap(x1, x2)
    return larger + np.log1p(np.exp2(gap)) * (1.0 / math.log(2.0))


@replaces(np.divmod)
def divmod_(x1: Number, x2: Number) -> tuple[Number, Number]:
    return x1 // x2, x1 % x2


@replaces(np.modf)
def modf(x: Number) -> tuple[Number, Number]:
    whole = np.trunc(x)
    fraction = select(np.isinf(x), 0.0, x - whole)
    return select(signbit(x), -(0.0 - fraction), fraction), whole  # a zero takes x's sign


@replaces(np.ldexp)
def times_power_of_two(x1: Number, x2: Number) -> Number:
    # In three steps, since the power alone may be out of range. Only the last can round.
    exponent = min(max(int(x2), -2200), 2200)
    last = min(max(exponent, -1022), 1023)
    half = (exponent - last) // 2
    return x1 * np.exp2(float(half)) * np.exp2(float(exponent - last - half)) * np.exp2(float(last))


def split_exponent(x: Number) -> tuple[Number, int]:
    exponent = int(logb(abs(x))) + 1 if 0.0 < abs(x) < math.inf else 0
    return times_power_of_two(x, -exponent), exponent


@replaces(np.frexp)
def frexp(x: Number) -> tuple[Number, Number]:
    mantissa, exponent = split_exponent(x)
    return mantissa, np.int64(exponent)


@replaces(np.spacing)
def spacing(x: Number) -> Number:
    return np.nextafter(x, np.copysign(math.inf, x + 0.0)) - x


@replaces(np.gcd)
def gcd(x1: Number, x2: Number) -> Number:
    while x2:
        x1, x2 = x2, x1 % x2
    return abs(x1)


@replaces(np.lcm)
def lcm(x1: Number, x2: Number) -> Number:
    return abs(x1 // gcd(x1, x2)) * abs(x2)
