"""Axes, shapes and argument checks that the families share."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from adsil.frontend.arrays.primitives import known
from adsil.frontend.core.refusals import limit
from adsil.frontend.library.primitives import Array, Shape, at_compile_time
from adsil.frontend.python.objects.unsupported import Unsupported


def floats(a: Array) -> Array:
    return np.asarray(a, dtype=float)


def inexact(a: Array) -> Array:
    """Floats keep their precision, and so their range."""
    a = np.asarray(a)
    return a if a.dtype.kind == "f" else floats(a)


def small_floats(a: Array) -> Array:
    """For a function in which NumPy doubles or subtracts its operands first, and so may wrap."""
    a = np.asarray(a)
    if a.dtype.kind == "u" or (a.dtype.kind == "i" and a.dtype.itemsize < 8):
        fits = a.dtype.kind == "i" and np.all(np.abs(floats(a)) <= np.iinfo(a.dtype).max // 2)
        limit(fits, "NumPy's arithmetic may wrap on these integers", "convert them to floats")
    return floats(a)


def conjugated(a: Array) -> Array:
    return np.conj(a) if np.iscomplexobj(a) else a


def cast(a: Array, dtype: Any) -> Array:
    """A new array in the type that a `dtype` argument asks for, if it asks."""
    return a if dtype is None else a.astype(dtype)


def integer(n: Any) -> Any:
    if not isinstance(n, (int, np.integer)):
        raise TypeError("an integer is required")
    return n


@at_compile_time
def _from_the_front(axis: int, ndim: int) -> int:
    if not -ndim <= axis < ndim:
        raise np.exceptions.AxisError(axis, ndim)
    return axis % ndim


def axis_of(a: Array, axis: Any) -> int:
    """An axis of `a` as a constant that is not negative."""
    return _from_the_front(known(integer(axis)), a.ndim)


@at_compile_time
def _distinct(axes: Shape) -> Shape:
    if len(set(axes)) < len(axes):
        raise ValueError("repeated axis")
    return axes


def axes_of(a: Array, axis: Any) -> Shape:
    """The axes that None, a number or a sequence stands for."""
    if axis is None:
        return tuple(range(a.ndim))
    if isinstance(axis, (tuple, list)):
        return _distinct(tuple([axis_of(a, one) for one in axis]))
    return (axis_of(a, axis),)


@at_compile_time
def other_axes(axes: Shape, ndim: int) -> Shape:
    return tuple(axis for axis in range(ndim) if axis not in axes)


def sizes(a: Array, axes: Shape) -> Shape:
    return tuple([a.shape[axis] for axis in axes])


def count_along(a: Array, axis: Any) -> int:
    """How many elements a reduction over `axis` takes in."""
    return math.prod(sizes(a, axes_of(a, axis)))


def flat_if_none(a: Array, axis: Any) -> tuple[Array, int]:
    """An array and an axis, for the functions that flatten when given no axis."""
    if axis is None:
        return np.ravel(a), 0
    a = np.asarray(a)
    return a, axis_of(a, axis)


def replaced(items: tuple[Any, ...], position: int, item: Any) -> tuple[Any, ...]:
    return (*items[:position], item, *items[position + 1 :])


def along(axis: int, index: Any) -> tuple[Any, ...]:
    """The subscript that applies `index` to one axis."""
    return (slice(None),) * axis + (index,)


def cut(a: Array, axis: int, start: Any, stop: Any) -> Array:
    return a[along(axis, slice(start, stop))]


def lying_along(vector: Array, axis: int, ndim: int) -> Array:
    """A vector as a view of rank `ndim` whose other axes have size 1."""
    return vector[replaced((None,) * ndim, axis, slice(None))]


def as_shape(shape: Any) -> Shape:
    return tuple(shape) if isinstance(shape, (tuple, list)) else (shape,)


def unravel(flat: Any, shape: Shape) -> tuple[Any, ...]:
    """The index of a position, in range, in C order."""
    if len(shape) <= 1:
        return (flat,) * len(shape)
    return (*unravel(flat // shape[-1], shape[:-1]), flat % shape[-1])


@at_compile_time
def require_option(name: str, value: Any, *supported: Any) -> None:
    """With any other, the call is left to Python."""
    if value not in supported:
        message = f"cannot compile this call: adsil does not support {name}={value!r}"
        raise Unsupported(message, f"supported here: {', '.join(map(repr, supported))}")


def require_rank(a: Array, lowest: int, highest: int, message: str) -> None:
    if not lowest <= a.ndim <= highest:
        raise ValueError(message)


ANY_RANK = 64
