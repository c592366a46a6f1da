"""First and second derivatives to any precision: forward mode by hand over mpmath's numbers.

Formulas are the textbook's. They cannot overflow, and have digits enough to cancel.
"""

import math
from dataclasses import dataclass
from typing import Any

import mpmath

mp = mpmath.mp.clone()


@dataclass
class Jet:
    """A value, its derivatives along two directions, and the mixed second derivative."""

    value: Any
    first: Any = 0
    other: Any = 0
    second: Any = 0

    def through(self, value, slope, curvature):
        bend = curvature * self.first * self.other
        return Jet(value, slope * self.first, slope * self.other, slope * self.second + bend)

    def __add__(self, b):
        b = jet(b)
        return Jet(*(p + q for p, q in zip(vars(self).values(), vars(b).values(), strict=True)))

    def __mul__(self, b):
        a, b = self, jet(b)
        return Jet(
            a.value * b.value,
            a.first * b.value + a.value * b.first,
            a.other * b.value + a.value * b.other,
            a.second * b.value + a.first * b.other + a.other * b.first + a.value * b.second,
        )

    def __neg__(self):
        return self * -1

    def __sub__(self, b):
        return self + -jet(b)

    def __rsub__(self, a):
        return -self + a

    def __truediv__(self, b):
        return self * jet(b) ** -1

    def __rtruediv__(self, a):
        return self**-1 * a

    def __pow__(self, k):
        if isinstance(k, Jet):
            return exp(k * log(self))
        x, k = self.value, mp.mpf(k)
        return self.through(
            x**k, k and k * x ** (k - 1), k * (k - 1) and k * (k - 1) * x ** (k - 2)
        )

    __radd__, __rmul__ = __add__, __mul__


def jet(x):
    return x if isinstance(x, Jet) else Jet(mp.mpf(x))


def function(value, slope):
    """A function of jets, from one of numbers and its slope as a function of jets."""

    def apply(x):
        found = jet(slope(Jet(x.value, 1, 0, 0))) if x.first or x.other or x.second else Jet(0)
        return x.through(value(x.value), found.value, found.first)

    return apply


def _closed(*terms):
    return lambda x: x.through(*(term(x.value) for term in terms))


def _special(name, *before):
    """These are slow, so they have only the digits that a large argument may cancel."""

    def at(x):
        with mp.workdps(40 + 2 * int(mp.log10(1 + abs(x)))):
            return getattr(mp, name)(*before, x)

    return at


def exp(x):
    """Past 1e5 it is out of every float's range, however it is combined."""
    y = mp.exp(max(min(x.value, 10**5), -(10**5)))
    return x.through(y, y, y)


log = _closed(mp.log, lambda x: 1 / x, lambda x: -1 / x**2)
sin = _closed(mp.sin, mp.cos, lambda x: -mp.sin(x))
cos = _closed(mp.cos, lambda x: -mp.sin(x), lambda x: -mp.cos(x))
atan = function(mp.atan, lambda x: 1 / (1 + x * x))
asin = function(mp.asin, lambda x: (1 - x * x) ** -0.5)
erf = function(_special("erf"), lambda x: 2 / mp.sqrt(mp.pi) * exp(-x * x))


def _scaled_erfc(x):
    """erfc(x) exp(x²), for x > 0. Far out, a few terms of its series have all the digits."""
    if x < 1e4:
        return _special("erfc")(x) * mp.exp(x * x)
    terms = (mp.fac2(2 * k - 1) / (-2 * x * x) ** k for k in range(8))
    return sum(terms) / (x * mp.sqrt(mp.pi))


erfcx = _closed(
    _scaled_erfc,
    lambda x: 2 * x * _scaled_erfc(x) - 2 / mp.sqrt(mp.pi),
    lambda x: (2 + 4 * x * x) * _scaled_erfc(x) - 4 * x / mp.sqrt(mp.pi),
)


def erfc(x):
    return erfcx(x) * exp(-x * x) if x.value > 1 else 1 - erf(x)


def _polygamma(order):
    """By reflection below zero, where mpmath would take a step for each unit."""

    def at(x):
        if x > 0:
            return _special("psi", order)(x)
        cot = mp.cospi(x) / mp.sinpi(x)
        pole = (cot, -mp.pi * (1 + cot**2), 2 * mp.pi**2 * cot * (1 + cot**2))[order]
        return (-1) ** order * at(1 - x) - mp.pi * pole

    return at


lgamma = _closed(lambda x: _special("loggamma")(x).real, _polygamma(0), _polygamma(1))
digamma = _closed(*map(_polygamma, range(3)))


def derivatives(formula, point):
    """The value, the gradient and the Hessian, as floats. None where the formula is not real."""
    count = len(point)
    mp.dps = 350 + 2 * round(max(abs(math.log10(abs(x))) for x in point))
    try:
        jets = {
            (i, j): formula(*(Jet(mp.mpf(x), n == i, n == j) for n, x in enumerate(point)))
            for i in range(count)
            for j in range(i, count)
        }
        gradient = [float(jets[i, i].first) for i in range(count)]
        pairs = [[jets[min(i, j), max(i, j)] for j in range(count)] for i in range(count)]
        return float(jets[0, 0].value), gradient, [[float(p.second) for p in r] for r in pairs]
    except (TypeError, ValueError, ZeroDivisionError):
        return None
