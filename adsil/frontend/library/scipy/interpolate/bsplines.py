"""`BSpline`, and FITPACK's functions and classes.

A spline that is built here interpolates. One that smooths chooses its knots by a search, which is
left to SciPy: its value can be differentiated by the point, but not by the data.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import interpolate

from adsil.frontend.arrays.primitives import known, require_equal
from adsil.frontend.core.registry import STANDS_FOR, replaces
from adsil.frontend.library.axes import axis_of, floats, require_option
from adsil.frontend.library.primitives import Array, Number, detached, python_call
from adsil.frontend.library.scipy.interpolate.basis import (
    basis,
    clamped,
    combination,
    not_a_knot,
    through,
    through_grid,
)
from adsil.frontend.library.scipy.interpolate.knots import (
    column,
    in_place_of_axis,
    is_outside,
    samples,
    wrapped,
)
from adsil.frontend.library.stand_ins import adopted, adopts, left_to_python

_CONDITIONS = {"natural": ((2, 0.0),), "clamped": ((1, 0.0),), "not-a-knot": ()}
_BEYOND = {"extrapolate": 0, "zeros": 1, "raise": 2, "const": 3}


@replaces(interpolate.BSpline)
class BSpline:
    SETTABLE = ("t", "c", "extrapolate")

    def __init__(self, t: Array, c: Array, k: int, extrapolate: Any = True, axis: int = 0) -> None:
        self.t, self.k, self.extrapolate = floats(t), k, extrapolate
        self.axis = axis_of(floats(c), axis)
        self.c = np.moveaxis(floats(c), self.axis, 0)
        if np.any(np.diff(detached(self.t)) < 0.0):
            raise ValueError("Knots must be in a non-decreasing order.")

    def __adsil_original__(self) -> Any:
        make = interpolate.BSpline.construct_fast
        return python_call(make, self.t.copy(), self.c.copy(), self.k, self.extrapolate, self.axis)

    @property
    def tck(self) -> tuple[Array, Array, int]:
        return self.t, self.c, self.k

    def _ends(self) -> tuple[Number, Number]:
        return self.t[self.k], self.t[len(self.t) - self.k - 1]

    def __call__(self, x: Array, nu: int = 0, extrapolate: Any = None) -> Array:
        x, (low, high) = floats(x), self._ends()
        extrapolate = self.extrapolate if extrapolate is None else extrapolate
        if len(self.c) < len(self.t) - self.k - 1:
            raise ValueError("Knots, coefficients and degree are inconsistent.")
        points = x.ravel()
        if extrapolate == "periodic":
            points = wrapped(points, low, high)
        elif not extrapolate:
            points = np.where(is_outside(points, low, high), math.nan, points)
        values = combination(self.c, (basis(self.t, self.k, points, nu),))
        return in_place_of_axis(
            values.reshape(x.shape + self.c.shape[1:]), x.ndim, known(self.axis)
        )

    def derivative(self, nu: int = 1) -> BSpline:
        return _made(*_raised(self.tck, -nu), self.extrapolate, self.axis)

    def antiderivative(self, nu: int = 1) -> BSpline:
        extrapolate = False if self.extrapolate == "periodic" else self.extrapolate
        return _made(*_raised(self.tck, nu), extrapolate, self.axis)

    def integrate(self, a: Number, b: Number, extrapolate: Any = None) -> Array:
        extrapolate = self.extrapolate if extrapolate is None else extrapolate
        integral, (low, high) = _made(*_raised(self.tck, 1), True, 0), self._ends()
        limits = np.array([a, b], float)
        if extrapolate == "periodic":
            inner = wrapped(limits, low, high)
            periods = np.round(detached((limits - inner) / (high - low)))
            values = integral(inner)
            values += column(periods, values) * (integral(high) - integral(low))
        else:
            values = integral(limits if extrapolate else _held(limits, low, high))
        return np.asarray(values[1] - values[0])


def _held(x: Array, low: Number, high: Number) -> Array:
    return np.where(x < low, low, np.where(x > high, high, x))


def _made(t: Array, c: Array, k: int, extrapolate: Any, axis: int) -> BSpline:
    made = object.__new__(BSpline)
    made.t, made.c, made.k, made.extrapolate, made.axis = t, c, k, extrapolate, axis
    return made


@adopts(BSpline, interpolate.BSpline)
def _adopt(real: Any) -> BSpline:
    return _made(real.t, real.c, real.k, real.extrapolate, real.axis)


def _padded(t: Array, c: Array) -> Array:
    """FITPACK keeps as many coefficients as knots."""
    return np.concatenate((c, np.zeros((len(t) - len(c), *c.shape[1:]))))


def _raised(tck: Any, count: int) -> tuple[Array, Array, int]:
    """Integrated `count` times, or differentiated if that is negative."""
    t, k = floats(tck[0]), tck[2]
    c = floats(tck[1])[: len(t) - k - 1]
    if -count > k:
        raise ValueError("Order of derivative must be <= order of spline")
    for _ in range(-count):
        widths = t[k + 1 : -1] - t[1 : -k - 1]
        if np.any(detached(widths) == 0.0):
            raise ValueError("The spline has internal repeated knots and is not differentiable")
        t, c, k = t[1:-1], np.diff(c, axis=0) * k / column(widths, c), k - 1
    for _ in range(count):
        areas = np.cumsum(c * column(t[k + 1 :] - t[: -k - 1], c), axis=0) / (k + 1)
        t, c = np.concatenate((t[:1], t, t[-1:])), np.concatenate((np.zeros_like(c[:1]), areas))
        k += 1
    return t, _padded(t, c), k


def _conditions(given: Any) -> Any:
    if isinstance(given, str):
        require_option("bc_type", given, *_CONDITIONS)
    return () if given is None else _CONDITIONS[given] if isinstance(given, str) else tuple(given)


@replaces(interpolate.make_interp_spline)
def make_interp_spline(
    x: Array,
    y: Array,
    k: int = 3,
    t: Array = None,
    bc_type: Any = None,
    axis: int = 0,
    check_finite: bool = True,
) -> BSpline:
    x, y, axis = samples(x, y, axis, 1, check_finite)
    ends = (bc_type, bc_type) if bc_type is None or isinstance(bc_type, str) else bc_type
    left, right = _conditions(ends[0]), _conditions(ends[1])
    if t is None and not (left or right) and known(k <= 1):  # as in SciPy, it shares the data
        return _made(not_a_knot(x, k), np.ascontiguousarray(y), k, True, axis)
    if t is None:
        t = clamped(x, x[1:-1], k) if left or right else not_a_knot(x, k)
    return _made(floats(t), through(floats(t), k, x, y, left, right), k, True, axis)


@replaces(interpolate.make_lsq_spline)
def make_lsq_spline(
    x: Array, y: Array, t: Array, k: int = 3, w: Array = None, axis: int = 0
) -> BSpline:
    x, t, axis = floats(x), floats(t), axis_of(floats(y), axis)
    y = np.moveaxis(floats(y), axis, 0)
    weights = (np.ones(len(x)) if w is None else floats(w))[:, None]
    if np.any(is_outside(x, t[k], t[-k - 1])):
        raise ValueError("Out of bounds w/ x")
    design = combination(np.eye(len(t) - k - 1), (basis(t, k, x),))
    q, r = np.linalg.qr(weights * design)
    c = np.linalg.solve(r, q.T @ (weights * y.reshape(len(y), -1)))
    return _made(t, c.reshape((len(c), *y.shape[1:])), k, True, axis)


def _interpolating(x: Array, y: Array, k: int, s: Any) -> tuple[Array, Array, int]:
    require_option("a smoothing factor s", s, 0)
    if not 1 <= k <= 5:
        raise ValueError("k should be 1 <= k <= 5")
    x, y, _ = samples(x, y, 0, k + 1)
    t = not_a_knot(x, k)
    return t, _padded(t, through(t, k, x, y)), k


@replaces(interpolate.splrep)
def splrep(x: Array, y: Array, *, k: int = 3, s: Any = None) -> tuple[Array, Array, int]:
    return _interpolating(x, y, k, 0 if s is None else s)


def _as_tck(tck: Any) -> Any:
    spline = adopted(tck)
    return spline.tck if isinstance(spline, BSpline) else (tck[0], tck[1], tck[2])


@replaces(interpolate.splev)
def splev(x: Array, tck: Any, der: int = 0, ext: int = 0) -> Array:
    t, c, k = _as_tck(tck)
    if isinstance(c, (list, tuple)) and np.ndim(c[0]) == 1:  # a curve, from splprep
        return [splev(x, (t, part, k), der, ext) for part in c]
    if not 0 <= der <= k or not 0 <= ext <= 3:
        raise ValueError("der must be between 0 and the degree, and ext between 0 and 3")
    spline, x = _made(floats(t), floats(c), k, True, 0), floats(x)
    low, high = spline._ends()
    if ext == 2 and np.any(is_outside(x, low, high)):
        raise ValueError("Found x value not in the domain")
    values = spline(_held(x, low, high) if ext == 3 and der == 0 else x, der)
    return np.where(is_outside(x, low, high), 0.0, values) if ext == 1 else values


@replaces(interpolate.splint)
def splint(a: Number, b: Number, tck: Any) -> Number:
    t, c, k = _as_tck(tck)
    return _made(floats(t), floats(c), k, False, 0).integrate(a, b)[()]


@replaces(interpolate.splder)
def splder(tck: Any, n: int = 1) -> Any:
    spline = adopted(tck)
    return spline.derivative(n) if isinstance(spline, BSpline) else _raised(tck, -n)


@replaces(interpolate.splantider)
def splantider(tck: Any, n: int = 1) -> Any:
    return splder(tck, -n)


@left_to_python("roots derivatives")
class UnivariateSpline:
    SETTABLE = ("ext",)

    def __init__(
        self, x: Array, y: Array, *, k: int = 3, s: Any = None, ext: Any = 0, check_finite: Any = 0
    ) -> None:
        self._tck = _interpolating(x, y, k, s)
        self.ext = _BEYOND[ext] if isinstance(ext, str) else ext

    def __adsil_original__(self) -> Any:
        return python_call(interpolate.UnivariateSpline._from_tck, self._tck, self.ext)

    def __call__(self, x: Array, nu: int = 0, ext: Any = None) -> Array:
        ext = self.ext if ext is None else _BEYOND[ext] if isinstance(ext, str) else ext
        return splev(x, self._tck, nu, ext)

    def derivative(self, n: int = 1) -> UnivariateSpline:
        return _from_tck(_raised(self._tck, -n), 1 if self.ext == 3 else self.ext)

    def antiderivative(self, n: int = 1) -> UnivariateSpline:
        return _from_tck(_raised(self._tck, n), self.ext)

    def integral(self, a: Number, b: Number) -> Number:
        return splint(a, b, self._tck)

    def get_knots(self) -> Array:
        t, _, k = self._tck
        return t[k : len(t) - k]

    def get_coeffs(self) -> Array:
        t, c, k = self._tck
        return c[: len(t) - k - 1]


@replaces(interpolate.InterpolatedUnivariateSpline)
class InterpolatedUnivariateSpline(UnivariateSpline):
    def __init__(
        self, x: Array, y: Array, *, k: int = 3, ext: Any = 0, check_finite: bool = False
    ) -> None:
        super().__init__(x, y, k=k, s=0, ext=ext)


@replaces(interpolate.UnivariateSpline)
class _Unsmoothed(UnivariateSpline):
    """With `s=0`, which is all that compiles, SciPy changes the new object's class."""


STANDS_FOR[UnivariateSpline] = interpolate.UnivariateSpline
STANDS_FOR[_Unsmoothed] = interpolate.InterpolatedUnivariateSpline


def _from_tck(tck: Any, ext: int) -> UnivariateSpline:
    made = object.__new__(UnivariateSpline)
    made._tck, made.ext = tck, ext
    return made


@adopts(UnivariateSpline, interpolate.UnivariateSpline)
@adopts(UnivariateSpline, *interpolate.UnivariateSpline.__subclasses__()[:2])
def _adopt_univariate(real: Any) -> UnivariateSpline:
    return _from_tck(real._eval_args, real.ext)


@replaces(interpolate.RectBivariateSpline)
class RectBivariateSpline:
    def __init__(
        self, x: Array, y: Array, z: Array, *, kx: int = 3, ky: int = 3, s: Any = 0
    ) -> None:
        require_option("a smoothing factor s", s, 0)
        x, z, _ = samples(np.ravel(x), z, 0, 2)
        y = samples(np.ravel(y), z, 1, 2)[0]
        knots, c = through_grid((x, y), (kx, ky), z)
        self.tck, self.degrees = (*knots, c.ravel()), (kx, ky)

    def __call__(self, x: Array, y: Array, dx: int = 0, dy: int = 0, grid: bool = True) -> Array:
        (tx, ty, c), (kx, ky), x, y = self.tck, self.degrees, floats(x), floats(y)
        if (dx or dy) and (dx >= kx or dy >= ky):
            raise ValueError("the order of a derivative must be less than the degree")
        if known(grid):
            x, y = x.reshape(-1, 1), y.reshape(1, -1)
            if np.any(np.diff(detached(x), axis=0) < 0.0) or np.any(np.diff(detached(y)) < 0.0):
                raise ValueError("x and y must be strictly increasing when `grid` is True")
        x, y = np.broadcast_arrays(x, y)
        shape = (len(tx) - kx - 1, len(ty) - ky - 1)
        require_equal(len(c), shape[0] * shape[1], "there are {} coefficients, not {}")
        across = basis(tx, kx, _held(x.ravel(), tx[kx], tx[shape[0]]), dx)
        down = basis(ty, ky, _held(y.ravel(), ty[ky], ty[shape[1]]), dy)
        return combination(c.reshape(shape), (across, down)).reshape(x.shape)

    def ev(self, xi: Array, yi: Array, dx: int = 0, dy: int = 0) -> Array:
        return self(xi, yi, dx, dy, False)


@adopts(RectBivariateSpline, interpolate.RectBivariateSpline)
@adopts(RectBivariateSpline, interpolate.SmoothBivariateSpline, interpolate.LSQBivariateSpline)
def _adopt_bivariate(real: Any) -> RectBivariateSpline:
    made = object.__new__(RectBivariateSpline)
    made.tck, made.degrees = real.tck, real.degrees
    return made


@replaces(interpolate.bisplev)
def bisplev(x: Array, y: Array, tck: Any, dx: int = 0, dy: int = 0) -> Array:
    spline = object.__new__(RectBivariateSpline)
    spline.tck, spline.degrees = (floats(tck[0]), floats(tck[1]), floats(tck[2])), (tck[3], tck[4])
    if np.ndim(x) > 1 or np.ndim(y) > 1:
        raise ValueError("First two entries should be rank-1 arrays.")
    grid = spline(x, y, dx, dy)
    if np.ndim(x) and known(len(x) > 1):
        return grid
    return grid[0] if np.ndim(y) and known(len(y) > 1) else grid[0, 0]
