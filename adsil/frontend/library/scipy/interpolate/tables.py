"""Looking values up in tables: `interp1d`, `RegularGridInterpolator` and `interpn`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import interpolate

from adsil.frontend.arrays.primitives import elementwise, known, peek, refuse_complex, require_equal
from adsil.frontend.core.refusals import limit
from adsil.frontend.core.registry import replaces
from adsil.frontend.library.axes import axis_of, floats, inexact, lying_along, require_option
from adsil.frontend.library.numpy.calculus import between_knots
from adsil.frontend.library.numpy.searching import place_of
from adsil.frontend.library.primitives import Array, Number, detach, detached, python_call
from adsil.frontend.library.scipy.interpolate.basis import Basis, basis, combination, through_grid
from adsil.frontend.library.scipy.interpolate.bsplines import make_interp_spline
from adsil.frontend.library.scipy.interpolate.knots import (
    at_points,
    in_place_of_axis,
    interval,
    is_outside,
)
from adsil.frontend.library.stand_ins import Fields, adopted, adopts

_DEGREES = {"zero": 0, "slinear": 1, "quadratic": 2, "cubic": 3, "quintic": 5}
_STEPS = ("nearest", "nearest-up", "previous", "next")


def _linear(x: Array, y: Array, point: Number, index: tuple[int, ...]) -> Number:
    k = max(min(place_of(point, x, "left"), len(x) - 1) - 1, 0)
    low, high = peek(y, k, *index), peek(y, k + 1, *index)
    return (high - low) / (peek(x, k + 1) - peek(x, k)) * (point - peek(x, k)) + low


def _step(x: Array, point: Number, kind: str) -> int:
    """The knot whose value a point takes."""
    low, high, point = 0, len(x) - 1, detach(point)
    while low < high:
        k = (low + high) >> 1
        here, after = peek(x, k), peek(x, k + 1)
        middle = detach(here / 2.0 + after / 2.0)
        border = {"previous": detach(after), "next": detach(here)}.get(kind, middle)
        stays = point < border if kind in ("previous", "nearest-up") else point <= border
        low, high = (low, k) if stays else (k + 1, high)
    return low


@replaces(interpolate.interp1d)
class Interpolator:
    SETTABLE = ("bounds_error",)

    def __init__(
        self,
        x: Array,
        y: Array,
        kind: Any = "linear",
        axis: int = -1,
        copy: bool = True,
        bounds_error: bool | None = None,
        fill_value: Any = math.nan,
        assume_sorted: bool = False,
    ) -> None:
        refuse_complex(x)
        x, y = np.asarray(x), inexact(y)
        if x.ndim != 1:
            raise ValueError("the x array must have exactly one dimension.")
        self.axis = axis_of(y, axis)
        require_equal(len(x), y.shape[self.axis], "x has {} elements, and y has {} along the axis")
        if not known(assume_sorted):
            order = np.argsort(detached(x), kind="stable")
            x, y = x[order], np.take(y, order, self.axis)
        elif known(copy):
            x, y = x.copy(), y.copy()
        if known(assume_sorted):
            is_sorted = not np.any(np.diff(detached(x)) < 0.0)
            limit(is_sorted, "x is assumed to be sorted, and is not", "leave out assume_sorted")
        self.x, self.y = x, y
        self._kind, self._spline = kind, None
        if not isinstance(kind, str) or kind not in ("linear", *_STEPS):
            degree = _DEGREES[kind] if isinstance(kind, str) else kind
            values = np.moveaxis(self.y, self.axis, 0)
            self._kind, self._spline = (
                "spline",
                make_interp_spline(self.x, values, degree, check_finite=False),
            )
        self._fill: Any = None
        if isinstance(fill_value, str):
            require_option("fill_value", fill_value, "extrapolate")
            if bounds_error:
                raise ValueError("Cannot extrapolate and raise at the same time.")
        else:
            is_pair = isinstance(fill_value, tuple) and len(fill_value) == 2
            self._fill = fill_value if is_pair else (fill_value, fill_value)
        self.bounds_error = self._fill is not None if bounds_error is None else bounds_error

    def __call__(self, x: Array) -> Array:
        points, knots, kind, axis = inexact(x), self.x, self._kind, known(self.axis)
        y = np.moveaxis(self.y, axis, 0)
        if len(knots) < (2 if kind == "linear" else 1):
            raise ValueError("x and y arrays have too few entries")
        if self.bounds_error and np.any(is_outside(points, knots[0], knots[-1])):
            raise ValueError("A value in x_new is outside the interpolation range.")

        is_plain = y.ndim == 1 and y.dtype == np.float64 and knots.dtype in (np.float64, np.int64)

        def value(point: Number, *index: int) -> Number:
            if kind == "linear" and is_plain and self._fill is not None:  # SciPy calls np.interp
                return between_knots(point, np.int64(place_of(point, knots, "right")), knots, y)
            if kind == "linear":
                return _linear(knots, y, point, index)
            is_past = (
                point < knots[0] if kind == "previous" else kind == "next" and point > knots[-1]
            )
            return y.dtype.type(math.nan) if is_past else peek(y, _step(knots, point, kind), *index)

        if self._spline is None:
            values = at_points(points, y.shape[1:], value)
        else:
            values = self._spline(points).reshape(points.shape + y.shape[1:])
        if self._fill is not None and not self.bounds_error:
            at = points.reshape(points.shape + (1,) * (y.ndim - 1))
            below, above = [np.asarray(end, values.dtype) for end in self._fill]
            values = np.where(at < knots[0], below, np.where(at > knots[-1], above, values))
        return in_place_of_axis(values, points.ndim, axis)


@adopts(Interpolator, interpolate.interp1d)
def _adopt(real: Any) -> Interpolator:
    made = object.__new__(Interpolator)
    made.x, made.y, made.axis = np.asarray(real.x), inexact(real.y), real.axis
    made._kind, made.bounds_error, made._fill = real._kind, real.bounds_error, None
    made._spline = adopted(real._spline) if real._kind == "spline" else None
    if not real._extrapolate:
        ends, shape = (real._fill_value_below, real._fill_value_above), made.y.shape
        trailing = shape[: real.axis] + shape[real.axis + 1 :]
        made._fill = tuple(
            [np.broadcast_to(e, math.prod(trailing)).reshape(trailing) for e in ends]
        )
    return made


def _grid_basis(knots: Array, x: Array, is_nearest: bool) -> Basis:
    if len(knots) == 1:
        return np.zeros(len(x), int), np.ones((len(x), 1))
    first = elementwise(lambda at: np.int64(interval(at, knots, 0, len(knots) - 2, is_nearest)), x)
    share = (x - knots[first]) / (knots[first + 1] - knots[first])
    if is_nearest:
        return first + (detached(share) > 0.5), np.ones((len(x), 1))
    return first, np.stack((1.0 - share, share), axis=1)


@replaces(interpolate.RegularGridInterpolator)
class RegularGridInterpolator:
    SETTABLE = ("bounds_error", "fill_value")

    def __init__(
        self,
        points: Any,
        values: Array,
        method: str = "linear",
        bounds_error: bool = True,
        fill_value: Any = math.nan,
    ) -> None:
        grid, values = tuple([floats(x) for x in points]), inexact(values)
        if len(grid) > values.ndim:
            raise ValueError("There are more point arrays than values has dimensions")
        for axis, x in enumerate(grid):
            require_equal(len(x), values.shape[axis], "There are {} points and {} values")
            values = np.flip(values, axis) if _descends(x) else values
        self.grid, self.values = tuple([x[::-1] if _descends(x) else x for x in grid]), values
        for x in self.grid:
            if np.any(np.diff(detached(x)) <= 0.0):
                raise ValueError("The points must be strictly ascending or descending")
        self.method, self.bounds_error, self.fill_value = method, bounds_error, fill_value
        self._spline = self._fitted(method)

    def _fitted(self, method: str) -> Any:
        require_option("method", method, "linear", "nearest", "slinear", "cubic", "quintic")
        if method in ("linear", "nearest"):
            return None
        # SciPy iterates to a tolerance. The values are its own, and the derivatives are exact.
        knots, exact = through_grid(self.grid, (_DEGREES[method],) * len(self.grid), self.values)
        grid = tuple([detached(x) for x in self.grid])
        theirs = python_call(
            _coefficients, grid, detached(self.values).astype(self.values.dtype), method
        )
        return knots, (exact - detached(exact)) + theirs

    def __call__(self, xi: Any, method: str | None = None, *, nu: Any = None) -> Array:
        method, count = self.method if method is None else method, len(self.grid)
        spline = self._spline if method == self.method else self._fitted(method)
        points = _points(xi, count)
        require_equal(points.shape[-1], count, "The points have dimension {}, and the grid {}")
        x = points.reshape(-1, count).T
        outside = np.zeros(x.shape[1], bool)
        for axis, knots in enumerate(self.grid):
            outside |= is_outside(x[axis], knots[0], knots[-1])
        is_unknown = np.any(np.isnan(x), axis=0)
        if self.bounds_error and np.any(outside | is_unknown):
            raise ValueError("One of the requested xi is out of bounds")
        if spline is not None:
            k, orders = _DEGREES[method], (0,) * count if nu is None else nu
            bases = [basis(t, k, x[axis], orders[axis]) for axis, t in enumerate(spline[0])]
        elif nu is None:
            bases = [_grid_basis(t, x[i], method == "nearest") for i, t in enumerate(self.grid)]
        else:
            raise ValueError("Can only compute derivatives for the spline methods")
        values = combination(self.values if spline is None else spline[1], tuple(bases))
        if self.fill_value is not None:
            values = np.where(lying_along(outside, 0, values.ndim), self.fill_value, values)
        values = np.where(lying_along(is_unknown, 0, values.ndim), math.nan, values)
        values = values.astype(self.values.dtype) if method == "nearest" else values
        return values.reshape(points.shape[:-1] + values.shape[1:])


def _coefficients(grid: tuple[Array, ...], values: Array, method: str) -> Array:
    return floats(interpolate.RegularGridInterpolator(grid, values, method)._spline.c)


_coefficients.__adsil_effect__ = "NONE"  # type: ignore[attr-defined]


def _descends(x: Array) -> bool:
    return bool(detach(x[-1]) < detach(x[0]))


def _points(xi: Any, count: int) -> Array:
    if isinstance(xi, tuple) and len(xi) > 1:
        return np.stack(np.broadcast_arrays(*[floats(x) for x in xi]), axis=-1)
    points = floats(xi[0] if isinstance(xi, tuple) else xi)
    return points.reshape(-1, count) if points.ndim == 1 else points


@adopts(RegularGridInterpolator, interpolate.RegularGridInterpolator)
def _adopt_grid(real: Any) -> RegularGridInterpolator:
    made = object.__new__(RegularGridInterpolator)
    require_option("method", real.method, "linear", "nearest", "slinear", "cubic", "quintic")
    made.grid = tuple([floats(x) for x in getattr(real, _GRID)])
    made.values, made.method = inexact(real.values), real.method
    made.bounds_error, made.fill_value = real.bounds_error, real.fill_value
    spline = Fields(real._spline)
    made._spline = None if spline.whole is None else (spline.t, spline.c)
    return made


_GRID = "_grid" if hasattr(interpolate.RegularGridInterpolator, "grid") else "grid"


@replaces(interpolate.interpn)
def interpn(
    points: Any,
    values: Array,
    xi: Any,
    method: str = "linear",
    bounds_error: bool = True,
    fill_value: Any = math.nan,
) -> Array:
    return RegularGridInterpolator(points, values, method, bounds_error, fill_value)(xi)
