"""What the interpolators share: checks of their data, and the search for a point's interval."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from adsil.frontend.arrays.primitives import peek, require_equal, tabulate
from adsil.frontend.library.axes import axis_of, floats, lying_along
from adsil.frontend.library.primitives import Array, Number, Shape, detach, detached


def interval(x: Number, knots: Array, first: int, last: int, is_smooth: bool) -> int:
    """The last of the knots from `first` to `last` that is not beyond `x`, or else the first.

    Where the pieces join smoothly either gives the slope, so a point on a knot is no tie.
    """
    while first < last:
        middle = (first + last + 1) >> 1
        knot = peek(knots, middle)
        if detach(x) < detach(knot) if is_smooth else x < knot:
            last = middle - 1
        else:
            first = middle
    return first


def is_outside(x: Array, low: Number, high: Number) -> Array:
    """For the edge of a domain, where the slope is that of the inside."""
    return (detached(x) < detach(low)) | (detached(x) > detach(high))


def wrapped(x: Array, low: Number, high: Number) -> Array:
    """Into one period."""
    return x - np.floor(detached((x - low) / (high - low))) * (high - low)


def samples(
    x: Array, y: Array, axis: int, fewest: int, check: bool = True
) -> tuple[Array, Array, int]:
    """Checked knots, their values along the first axis, and the axis as a constant."""
    x, y = floats(x), floats(y)
    if x.ndim != 1:
        raise ValueError("`x` must be 1-dimensional.")
    axis = axis_of(y, axis)
    require_equal(len(x), y.shape[axis], "`x` has {} elements, and `y` has {} along `axis`")
    if len(x) < fewest:
        raise ValueError("`x` has too few elements for this kind of spline.")
    if check and not (np.isfinite(x).all() and np.isfinite(y).all()):
        raise ValueError("`x` and `y` must contain only finite values.")
    if np.any(np.diff(detached(x)) <= 0.0):
        raise ValueError("`x` must be strictly increasing sequence.")
    return x, np.moveaxis(y, axis, 0), axis


def column(vector: Array, like: Array) -> Array:
    """A vector that broadcasts along the first axis of an array."""
    return lying_along(vector, 0, like.ndim)


def at_points(x: Array, trailing: Shape, function: Callable[..., Any]) -> Array:
    """`function(point, *index)`, for each point and each index of the trailing axes."""
    rank = x.ndim
    return tabulate(x.shape + trailing, lambda *i: function(peek(x, *i[:rank]), *i[rank:]))


def in_place_of_axis(values: Array, rank: int, axis: int) -> Array:
    """The first `rank` axes, those of the points, moved to where the knots' axis was."""
    if axis == 0:
        return values
    order = tuple(range(values.ndim))
    return values.transpose(order[rank : rank + axis] + order[:rank] + order[rank + axis :])
