"""Piecewise polynomials in the power basis: `PPoly`, and the cubics that are made as one."""

from __future__ import annotations

import copy
import math
from typing import Any

import numpy as np
from scipy import interpolate

from adsil.frontend.arrays.primitives import known, peek, require_equal
from adsil.frontend.core.refusals import limit
from adsil.frontend.core.registry import STANDS_FOR, replaces
from adsil.frontend.library.axes import floats, require_option
from adsil.frontend.library.linalg.bands import solution
from adsil.frontend.library.primitives import Array, Number, detach, detached, python_call
from adsil.frontend.library.scipy.interpolate.knots import (
    at_points,
    column,
    in_place_of_axis,
    interval,
    is_outside,
    samples,
    wrapped,
)
from adsil.frontend.library.stand_ins import adopts, left_to_python

_CONDITIONS = {"natural": (2, 0.0), "clamped": (1, 0.0)}


@replaces(interpolate.PPoly)
@left_to_python("roots solve")
class PPoly:
    """`_smoothness` is how many derivatives are known to be continuous."""

    SETTABLE = ("c", "x", "extrapolate")

    def __init__(self, c: Array, x: Array, extrapolate: Any = None, axis: int = 0) -> None:
        c, x, axis = floats(c), floats(x), known(axis)
        if x.ndim != 1 or c.ndim < 2 or len(x) < 2:
            raise ValueError("a PPoly needs a vector of breakpoints, and a matrix of coefficients")
        c = np.moveaxis(c, (axis, axis + 1), (0, 1))
        require_equal(c.shape[1], len(x) - 1, "there are coefficients for {} intervals, not {}")
        self._set(c, x, True if extrapolate is None else extrapolate, axis, 0)

    def _set(self, c: Array, x: Array, extrapolate: Any, axis: int, smoothness: int) -> PPoly:
        self.c, self.x, self.extrapolate, self.axis = c, x, extrapolate, axis
        self._smoothness = smoothness
        return self

    def __adsil_original__(self) -> Any:
        make = type(self).construct_fast  # type: ignore[attr-defined]
        return python_call(make, self.c.copy(), self.x.copy(), self.extrapolate, self.axis)

    def __call__(self, x: Array, nu: int = 0, extrapolate: Any = None) -> Array:
        c, knots, x = self.c, self.x, floats(x)
        extrapolate = self.extrapolate if extrapolate is None else extrapolate
        if nu < 0:
            raise ValueError("Order of derivative cannot be negative")
        limit(detach(knots[0]) < detach(knots[-1]), "cannot compile breakpoints that descend")
        is_smooth = self._smoothness > nu

        def value(point: Number, *index: int) -> Number:
            k = interval(point, knots, 0, len(knots) - 2, is_smooth)
            offset, total = point - peek(knots, k), np.float64(0.0)
            for row in range(len(c) - nu):
                factor = 1.0
                for step in range(nu):
                    factor *= len(c) - 1 - row - step
                term = factor * peek(c, row, k, *index)
                if np.isinf(detach(offset)):  # SciPy adds powers up, whose signs may then clash
                    total += term * detach(offset) ** (len(c) - nu - 1 - row)
                else:
                    total = total * offset + term
            if not extrapolate and is_outside(point, peek(knots, 0), peek(knots, len(knots) - 1)):
                return np.float64(math.nan)
            return total

        points = floats(wrapped(x, knots[0], knots[-1])) if extrapolate == "periodic" else x
        return in_place_of_axis(at_points(points, c.shape[2:], value), x.ndim, known(self.axis))

    def derivative(self, nu: int = 1) -> PPoly:
        return self._raised(-nu)

    def antiderivative(self, nu: int = 1) -> PPoly:
        return self._raised(nu)

    def _raised(self, count: int) -> PPoly:
        """Integrated `count` times, or differentiated if that is negative."""
        c = self.c.copy()
        for _ in range(-count):
            c = c[:-1] * column(np.arange(len(c) - 1, 0, -1), c) if len(c) > 1 else 0.0 * c
        for _ in range(count):
            c = c / column(np.arange(len(c), 0, -1), c)
            widths, gains = column(np.diff(self.x), c[0]), np.zeros(c.shape[1:])
            for row in c:
                gains = (gains + row) * widths
            starts = np.concatenate((np.zeros_like(gains[:1]), np.cumsum(gains[:-1], axis=0)))
            c = np.concatenate((c, starts[None]))
        extrapolate = False if count > 0 and self.extrapolate == "periodic" else self.extrapolate
        return copy.copy(self)._set(c, self.x, extrapolate, self.axis, self._smoothness + count)

    def integrate(self, a: Number, b: Number, extrapolate: Any = None) -> Array:
        extrapolate = self.extrapolate if extrapolate is None else extrapolate
        integral, low, high = self._raised(1), self.x[0], self.x[-1]
        if extrapolate != "periodic":
            return np.asarray(integral(b, 0, extrapolate) - integral(a, 0, extrapolate))
        start, end = wrapped(a, low, high), wrapped(b, low, high)
        periods = np.round(detach(((b - end) - (a - start)) / (high - low)))
        part = integral(end, 0, True) - integral(start, 0, True)
        return np.asarray(part + periods * integral(high, 0, True))


def _secants(x: Array, y: Array) -> tuple[Array, Array]:
    """The intervals' widths, and the slopes across them."""
    widths = column(np.diff(x), y)
    return widths, np.diff(y, axis=0) / widths


@replaces(interpolate.CubicHermiteSpline)
class CubicHermiteSpline(PPoly):
    def __init__(
        self, x: Array, y: Array, dydx: Array, axis: int = 0, extrapolate: Any = None
    ) -> None:
        if np.shape(dydx) != np.shape(y):
            raise ValueError("The shapes of `y` and `dydx` must be identical.")
        x, y, axis = samples(x, y, axis, 2)
        self._join(x, y, np.moveaxis(floats(dydx), axis, 0), extrapolate, axis)

    def _join(self, x: Array, y: Array, slopes: Array, extrapolate: Any, axis: int) -> None:
        widths, secants = _secants(x, y)
        bend = (slopes[:-1] + slopes[1:] - 2.0 * secants) / widths
        c = np.stack((bend / widths, (secants - slopes[:-1]) / widths - bend, slopes[:-1], y[:-1]))
        self._set(c, x.copy(), True if extrapolate is None else extrapolate, axis, 1)


def _end_row(condition: Any, widths: Array, secants: Array, sign: float, both: bool) -> Any:
    """The equation at an end, given the intervals from there inwards.

    It is the factors of the slope at the end and of the next one, and the right-hand side.
    """
    near, first = widths[0], secants[0]
    if isinstance(condition, str) and condition == "not-a-knot":
        if len(widths) == 1:
            return 1.0, 0.0, first
        if len(widths) == 2 and both:  # a parabola
            return 1.0, 1.0, 2.0 * first
        far = widths[1]
        span = near + far
        return far, span, ((near + 2.0 * span) * far * first + near * near * secants[1]) / span
    if isinstance(condition, str) and condition not in _CONDITIONS:
        raise ValueError(f"bc_type={condition} is not allowed.")
    order, value = _CONDITIONS[condition] if isinstance(condition, str) else condition
    if order != 1 and order != 2:
        raise ValueError("The specified derivative order must be 1 or 2.")
    if order == 1:
        return 1.0, 0.0, floats(value) + np.zeros_like(first)
    return 2.0, 1.0, 3.0 * first - sign * 0.5 * near * floats(value)


def _spline_slopes(x: Array, secants: Array, left: Any, right: Any) -> Array:
    """Those that make the second derivative continuous."""
    h = np.diff(x)
    widths = column(h, secants)
    bands, b = np.zeros((3, len(x))), np.empty((len(x), *secants.shape[1:]))
    bands[0, 2:], bands[1, 1:-1], bands[2, :-2] = h[:-1], 2.0 * (h[:-1] + h[1:]), h[1:]
    b[1:-1] = 3.0 * (widths[1:] * secants[:-1] + widths[:-1] * secants[1:])
    both = isinstance(left, str) and isinstance(right, str) and left == right
    bands[1, 0], bands[0, 1], b[0] = _end_row(left, h, secants, 1.0, both)
    bands[1, -1], bands[2, -2], b[-1] = _end_row(right, h[::-1], secants[::-1], -1.0, both)
    return solution(bands, 1, b)


def _periodic_slopes(x: Array, secants: Array) -> Array:
    """The slopes are linear in the one that both ends share, which the equation there gives."""
    flat = _spline_slopes(x, secants, "clamped", "clamped")
    unit = _spline_slopes(x, np.zeros(len(x) - 1), (1, 1.0), (1, 1.0))
    first, last = x[1] - x[0], x[-1] - x[-2]
    rest = first * (3.0 * secants[-1] - flat[-2]) + last * (3.0 * secants[0] - flat[1])
    return flat + column(unit, flat) * rest / (first * (2.0 + unit[-2]) + last * (2.0 + unit[1]))


@replaces(interpolate.CubicSpline)
class CubicSpline(CubicHermiteSpline):
    def __init__(
        self,
        x: Array,
        y: Array,
        axis: int = 0,
        bc_type: Any = "not-a-knot",
        extrapolate: Any = None,
    ) -> None:
        x, y, axis = samples(x, y, axis, 2)
        secants = _secants(x, y)[1]
        if isinstance(bc_type, str) and bc_type == "periodic":
            if not np.allclose(detached(y[0]), detached(y[-1]), rtol=1e-15, atol=1e-15):
                raise ValueError("The first and last `y` must be identical for a periodic spline.")
            slopes = _periodic_slopes(x, secants)
            extrapolate = "periodic" if extrapolate is None else extrapolate
        else:
            left, right = (bc_type, bc_type) if isinstance(bc_type, str) else bc_type
            slopes = _spline_slopes(x, secants, left, right)
        self._join(x, y, slopes, extrapolate, axis)
        self._smoothness = 2


def _monotone_end(widths: Array, secants: Array) -> Array:
    (near, far), (first, second) = (widths[0], widths[1]), (secants[0], secants[1])
    slope = ((2.0 * near + far) * first - near * second) / (near + far)
    overshoots = (np.sign(first) != np.sign(second)) & (np.abs(slope) > 3.0 * np.abs(first))
    return np.where(np.sign(slope) != np.sign(first), 0.0, np.where(overshoots, 3.0 * first, slope))


@replaces(interpolate.PchipInterpolator)
class PchipInterpolator(CubicHermiteSpline):
    def __init__(self, x: Array, y: Array, axis: int = 0, extrapolate: Any = None) -> None:
        x, y, axis = samples(x, y, axis, 2)
        h, m = _secants(x, y)
        slopes = np.empty(y.shape)
        slopes[:] = m[0]
        if len(x) > 2:
            before, after = 2.0 * h[1:] + h[:-1], h[1:] + 2.0 * h[:-1]
            mean = (before + after) * m[:-1] * (m[1:] / (before * m[1:] + after * m[:-1]))
            slopes[1:-1] = np.where(np.sign(m[:-1]) * np.sign(m[1:]) > 0.0, mean, 0.0)
            slopes[0], slopes[-1] = _monotone_end(h, m), _monotone_end(h[::-1], m[::-1])
        self._join(x, y, slopes, extrapolate, axis)


@replaces(interpolate.pchip_interpolate)
def pchip_interpolate(xi: Array, yi: Array, x: Array, der: int = 0, axis: int = 0) -> Array:
    return PchipInterpolator(xi, yi, axis)(x, der)


@replaces(interpolate.Akima1DInterpolator)
class Akima1DInterpolator(CubicHermiteSpline):
    def __init__(
        self, x: Array, y: Array, axis: int = 0, *, method: str = "akima", extrapolate: Any = None
    ) -> None:
        require_option("method", method, "akima", "makima")
        x, y, axis = samples(x, y, axis, 2)
        m = np.empty((len(x) + 3, *y.shape[1:]))
        m[2:-2] = _secants(x, y)[1]
        m[1] = 2.0 * m[2] - m[3 if len(x) > 2 else 2]
        m[-2] = 2.0 * m[-3] - m[-4]
        m[0], m[-1] = 2.0 * m[1] - m[2], 2.0 * m[-2] - m[-3]
        weights = np.abs(np.diff(m, axis=0))
        if method == "makima":
            weights += 0.5 * np.abs(m[1:] + m[:-1])
        total = weights[2:] + weights[:-2]
        blend = m[1:-2] + weights[:-2] / total * (m[2:-1] - m[1:-2])
        is_bent = detached(total) > 1e-9 * np.max(detached(total))
        slopes = np.where(is_bent, blend, 0.5 * (m[3:] + m[:-3]))
        self._join(x, y, slopes, False if extrapolate is None else extrapolate, axis)


def _adopt(cls: type[PPoly], smoothness: int) -> None:
    @adopts(PPoly, STANDS_FOR[cls])
    def adopter(real: Any) -> PPoly:
        return object.__new__(cls)._set(real.c, real.x, real.extrapolate, real.axis, smoothness)


_adopt(PPoly, 0)
_adopt(CubicSpline, 2)
for _cls in (CubicHermiteSpline, PchipInterpolator, Akima1DInterpolator):
    _adopt(_cls, 1)
