"""Complex functions of `x + iy`, each from two float64 scalars to two.

Where there are several formulas, each is the same analytic function, and a detached test picks one.
So derivatives of every order are right on the axes too. The signs of zeros pick a side of each
branch cut, as in C (Kahan, "Branch cuts for complex elementary functions", 1987).
"""

from __future__ import annotations

import math

import numpy as np

from adsil.frontend.core.refusals import limit
from adsil.frontend.library.primitives import Number, detach, select

Pair = tuple[Number, Number]

_SATURATED = 20.0  # from here on tanh is 1
_HUGE = 1e150  # whose square nearly overflows
_NEARLY_INFINITE = 1e300
_NEARLY_SUBNORMAL = 1e-290
_LARGEST_EXPONENT = 700.0
MAX_MULTIPLIED = 100


def _sign(x: Number) -> Number:
    return np.copysign(1.0, detach(x))


def _is_infinite(x: Number, y: Number) -> Number:
    return np.isinf(detach(x)) | np.isinf(detach(y))


def _on_axis(x: Number, y: Number, known: Number, part: Number) -> Number:
    """A part that is the same all along the axis where `x` is 0, so even where `y` is NaN."""
    return select((detach(x) == 0.0) & np.isnan(detach(y)), known, part)


def _bounded(x: Number, y: Number) -> Pair:
    """Finite parts, at which a formula gives its limit."""
    is_far = _is_infinite(x, y)

    def part(u: Number) -> Number:
        near = select(is_far, 0.0 * u, u)
        return select(np.isinf(detach(u)), _sign(u) * _NEARLY_INFINITE, near)

    return part(x), part(y)


def _aimed(x: Number, angle: Number) -> Number:
    """NaN for a finite exponent with no angle, lest it overflow and pass for an infinite one."""
    is_lost = np.isfinite(detach(x)) & (detach(x) != 0.0) & ~np.isfinite(detach(angle))
    return select(is_lost, math.nan, x)


def _times(size: Number, factor: Number) -> Number:
    """A product in which a zero outweighs what is not finite."""
    a, b = detach(size), detach(factor)
    size = select(~np.isfinite(a) & (b == 0.0), _sign(a), size)
    return size * select((a == 0.0) & (b != b), 1.0, factor)


def _real_part(size: Number, angle: Number) -> Number:
    """An infinite size shows here, even if its angle is unknown."""
    is_lost = np.isinf(detach(size)) & ~np.isfinite(detach(angle))
    return select(is_lost, math.inf, _times(size, np.cos(angle)))


def multiply(a: Number, b: Number, c: Number, d: Number) -> Pair:
    return a * c - b * d, a * d + b * c


def _smith(a: Number, b: Number, c: Number, d: Number) -> tuple[Number, Number, Number]:
    """A quotient's two numerators and their denominator, with no square to overflow."""
    in_order = abs(detach(c)) >= abs(detach(d))
    large, small = select(in_order, c, d), select(in_order, d, c)
    first, second = select(in_order, a, b), select(in_order, b, a)
    by_zero = detach(large) == 0.0
    ratio = small / select(by_zero, 1.0, large)
    cross = select(by_zero, 0.0, first) * ratio
    real = first + select(by_zero, 0.0, second) * ratio
    imag = select(in_order, second - cross, cross - second)
    return real, imag, select(by_zero, 0.0, large + small * ratio)


def divide(a: Number, b: Number, c: Number, d: Number) -> Pair:
    real, imag, denominator = _smith(a, b, c, d)
    return real * (1.0 / denominator), imag * (1.0 / denominator)


def python_divide(a: Number, b: Number, c: Number, d: Number) -> Pair:
    real, imag, denominator = _smith(a, b, c, d)
    return real / denominator, imag / denominator


def reciprocal(x: Number, y: Number) -> Pair:
    real, imag = python_divide(np.float64(1.0), np.float64(-0.0), x, y)
    return select((detach(x) == 0.0) & (detach(y) == 0.0), math.nan, real), imag


def sign(x: Number, y: Number) -> Pair:
    along, across = np.isinf(detach(x)), np.isinf(detach(y))
    x = select(along, select(across, x, _sign(x)), select(across, 0.0, x))
    y = select(across, select(along, y, _sign(y)), select(along, 0.0, y))
    size = np.hypot(x, y)
    is_zero = detach(size) == 0.0
    divisor = select(is_zero, 1.0, size)
    return select(is_zero, 0.0, x / divisor), select(is_zero, 0.0, y / divisor)


def sqrt(x: Number, y: Number) -> Pair:
    side, above = _sign(x), _sign(y)
    largest = np.maximum(abs(detach(x)), abs(detach(y)))
    unit = select(largest > _HUGE, 0.25, select(largest < _NEARLY_SUBNORMAL, 2.0**60, 1.0))
    square = unit * unit
    large = np.sqrt(0.5 * (side * square * x + np.hypot(square * x, square * y))) / unit
    large = select(np.isinf(detach(y)), math.inf, large)
    is_plain = (detach(large) != 0.0) & ~np.isinf(detach(y))
    small = y / select(is_plain, 2.0 * large, 1.0)
    return select(side > 0.0, large, above * small), select(side > 0.0, small, above * large)


def _polar(size: Number, angle: Number) -> Pair:
    return _real_part(size, angle), _times(size, np.sin(angle))


def exp(x: Number, y: Number) -> Pair:
    excess = select(detach(x) > _LARGEST_EXPONENT, _LARGEST_EXPONENT, 0.0)
    real, imag = _polar(np.exp(_aimed(x, y) - excess), y)
    factor = select(excess > 0.0, math.exp(_LARGEST_EXPONENT), 1.0)
    return real * factor, imag * factor


def exp2(x: Number, y: Number) -> Pair:
    return _polar(np.exp2(_aimed(x, y)), y * math.log(2.0))


def expm1(x: Number, y: Number) -> Pair:
    return np.expm1(x) * np.cos(y) - 2.0 * np.sin(0.5 * y) ** 2, np.exp(x) * np.sin(y)


def log(x: Number, y: Number) -> Pair:
    size = np.hypot(x, y)
    near = abs(detach(size) - 1.0) < 0.25  # where the logarithm would magnify its rounding
    in_order = abs(detach(x)) >= abs(detach(y))
    large, small = select(in_order, x, y), select(in_order, y, x)
    excess = select(near, (large - 1.0) * (large + 1.0) + small * small, 0.0)
    return select(near, 0.5 * np.log1p(excess), np.log(size)), np.arctan2(y, x)


def log2(x: Number, y: Number) -> Pair:
    real, imag = log(x, y)
    return real / math.log(2.0), imag / math.log(2.0)


def log10(x: Number, y: Number) -> Pair:
    real, imag = log(x, y)
    return real / math.log(10.0), imag / math.log(10.0)


def log1p(x: Number, y: Number) -> Pair:
    return log(1.0 + x, y)


def whole_power(x: Number, y: Number, n: int) -> Pair:
    """For a constant `n` that is positive."""
    if n == 1:
        return +x, +y
    half = whole_power(x, y, n // 2)
    square = multiply(*half, *half)
    return multiply(*square, x, y) if n % 2 else square


def fractional_power(x: Number, y: Number, c: Number, d: Number) -> Pair:
    is_zero = (detach(x) == 0.0) & (detach(y) == 0.0)
    size, angle = np.hypot(x, y), np.arctan2(y, select(is_zero, 1.0, x))
    turn = angle * c + d * np.log(select(is_zero, 1.0, size))
    real, imag = _polar(size**c * np.exp(-d * angle), turn)
    undefined = is_zero & ((detach(c) < 0.0) | ((detach(c) == 0.0) & (detach(d) != 0.0)))
    return select(undefined, math.nan, real), select(undefined, math.nan, imag)


def power(x: Number, y: Number, c: Number, d: Number) -> Pair:
    """A small whole exponent multiplies. What is left of it is 0, but has a slope."""
    n = detach(c)
    if not (abs(n) < MAX_MULTIPLIED and n == np.floor(n) and detach(d) == 0.0):
        is_wild = _is_infinite(c, d) | (_is_infinite(x, y) & (detach(d) != 0.0))
        limit(~is_wild, "cannot take this complex power of infinite numbers", "test for them")
        return fractional_power(x, y, c, d)
    result, square, rest = (np.float64(1.0), np.float64(0.0)), (x, y), int(abs(n))
    while rest:
        if rest & 1:
            result = multiply(*result, *square)
        rest >>= 1
        if rest:
            square = multiply(*square, *square)
    if n < 0.0:
        result = reciprocal(*result)
    if not 0.0 < np.hypot(detach(x), detach(y)) < math.inf:
        return result
    return multiply(*result, *exp(*multiply(c - n, d, *log(x, y))))


def sinh(x: Number, y: Number) -> Pair:
    x = _aimed(x, y)
    return _real_part(np.sinh(x), y), _times(np.cosh(x), np.sin(y))


def cosh(x: Number, y: Number) -> Pair:
    x = _aimed(x, y)
    return _real_part(np.cosh(x), y), _times(np.sinh(x), np.sin(y))


def tanh(x: Number, y: Number) -> Pair:
    far, side = abs(detach(x)) > _SATURATED, _sign(x)
    near = select(far, 0.0, x)
    y = select(np.isinf(detach(x)) & ~np.isfinite(detach(y)), 0.0, y)
    rise, sine, cosine = np.sinh(near), np.sin(y), np.cos(y)
    denominator = rise * rise + cosine * cosine
    tail = 2.0 * np.exp(-2.0 * side * x)
    return (
        select(
            far,
            side * (1.0 - tail * (cosine - sine) * (cosine + sine)),
            _times(rise * np.cosh(near), 1.0 / denominator),
        ),
        _on_axis(y, x, y, sine * cosine * select(far, 2.0 * tail, 1.0 / denominator)),
    )


def sin(x: Number, y: Number) -> Pair:
    return sinh(y, x)[::-1]


def cos(x: Number, y: Number) -> Pair:
    return cosh(-y, x)


def tan(x: Number, y: Number) -> Pair:
    return tanh(y, x)[::-1]


def _beyond(x: Number, y: Number, part: Number, side: Number) -> Number:
    """The part of an inverse function that grows without bound."""
    return select(_is_infinite(x, y), side * math.inf, part)


def arcsin(x: Number, y: Number) -> Pair:
    u, v = _bounded(x, y)
    (a, b), (c, d) = sqrt(1.0 - u, -v), sqrt(1.0 + u, v)
    return _on_axis(x, y, x, np.arctan2(u, a * c - b * d)), _beyond(
        x, y, np.arcsinh(a * d - b * c), _sign(y)
    )


def arccos(x: Number, y: Number) -> Pair:
    u, v = _bounded(x, y)
    (a, b), (c, d) = sqrt(1.0 - u, -v), sqrt(1.0 + u, v)
    return _on_axis(x, y, math.pi / 2, 2.0 * np.arctan2(a, c)), _beyond(
        x, y, np.arcsinh(c * b - d * a), -_sign(y)
    )


def arccosh(x: Number, y: Number) -> Pair:
    u, v = _bounded(x, y)
    (a, b), (c, d) = sqrt(u - 1.0, v), sqrt(u + 1.0, v)
    return _beyond(x, y, np.arcsinh(a * c + b * d), 1.0), _on_axis(
        x, y, math.pi / 2, 2.0 * np.arctan2(b, c)
    )


def arcsinh(x: Number, y: Number) -> Pair:
    return arcsin(y, x)[::-1]


def arctanh(x: Number, y: Number) -> Pair:
    x = select(np.isinf(detach(y)) & np.isnan(detach(x)), 0.0, x)
    is_lost = np.isnan(detach(y)) & ((detach(x) == 0.0) | np.isinf(detach(x)))
    side, (x, y) = _sign(x), _bounded(x, y)
    right, gap = side * x, np.hypot(1.0 - side * x, y)
    unit = 1.0 / np.maximum(detach(gap), 1.0)
    is_tiny = detach(gap) < 1.0 / _HUGE
    safe = select(is_tiny, 1.0, gap)
    close = np.log(select(is_tiny, 4.0 * right, 1.0)) - 2.0 * np.log(gap)
    size = select(is_tiny, close, np.log1p(4.0 * (right / safe) / safe))
    across = (1.0 - right) * unit * (1.0 + right) - y * unit * y
    return side * select(is_lost, 0.0, 0.25 * size), 0.5 * np.arctan2(2.0 * (y * unit), across)


def arctan(x: Number, y: Number) -> Pair:
    return arctanh(y, x)[::-1]
