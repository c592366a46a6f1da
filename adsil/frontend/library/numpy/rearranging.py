"""Flipping, rolling, repeating and padding, and views of diagonals and windows."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from adsil.frontend.arrays.primitives import known, peek, poke, read_only, strided, tabulate
from adsil.frontend.core.registry import replaces
from adsil.frontend.library.axes import (
    ANY_RANK,
    along,
    as_shape,
    axes_of,
    axis_of,
    flat_if_none,
    other_axes,
    replaced,
    require_option,
    require_rank,
    sizes,
)
from adsil.frontend.library.numpy.joining import with_rank
from adsil.frontend.library.primitives import Array, Shape, at_compile_time, is_literal, remainder

_NEAR = 16  # a roll by so little wraps only at the ends, which the loop passes split off


@replaces(np.flip)
def flip(m: Array, axis: Any = None) -> Array:
    m = np.asarray(m)
    axes = axes_of(m, axis)
    return m[tuple([slice(None, None, -1 if k in axes else 1) for k in range(m.ndim)])]


@replaces(np.flipud)
def flipud(m: Array) -> Array:
    return flip(m, 0)


@replaces(np.fliplr)
def fliplr(m: Array) -> Array:
    return flip(m, 1)


@replaces(np.rot90)
def rot90(m: Array, k: int = 1, axes: Shape = (0, 1)) -> Array:
    m = np.asarray(m)
    first, second = axes_of(m, axes)
    turns = k % 4
    if turns == 0:
        return m[...]
    if turns == 2:
        return flip(m, axes)
    return np.swapaxes(flip(m, second) if turns == 1 else flip(m, first), first, second)


@replaces(np.matrix_transpose, np.linalg.matrix_transpose)
def matrix_transpose(x: Array, /) -> Array:
    return np.swapaxes(x, -1, -2)


@replaces(np.rollaxis)
def rollaxis(a: Array, axis: int, start: int = 0) -> Array:
    axis, start = axis_of(a, axis), known(start)
    if start != a.ndim:
        start = axis_of(a, start)
    return np.moveaxis(a, axis, start - (axis < start))


def _gathered(a: Array, axis: int, size: int, source: Callable[[int], int]) -> Array:
    """`a` with one axis made anew, from the position that `source` gives for each."""
    shape = replaced(a.shape, axis, size)
    return tabulate(shape, lambda *index: peek(a, *replaced(index, axis, source(index[axis]))))


def _rolled(a: Array, shifts: Shape, axes: Shape) -> Array:
    if not axes:
        return a
    axis = axis_of(a, axes[0])
    n = a.shape[axis]
    step = int(shifts[0])
    if is_literal(step) and abs(step) <= _NEAR:
        rolled = _gathered(a, axis, n, lambda i: remainder(i - step, n))
    else:
        shift = step % max(n, 1)
        rolled = _gathered(a, axis, n, lambda i: i - shift + n * (i < shift))
    return _rolled(rolled, shifts[1:], axes[1:])


@replaces(np.roll)
def roll(a: Array, shift: Any, axis: Any = None) -> Array:
    a = np.asarray(a)
    if axis is None:
        return roll(a.ravel(), shift, 0).reshape(a.shape)
    shifts, axes = as_shape(shift), as_shape(axis)
    if len(shifts) == 1:
        return _rolled(a, shifts * len(axes), axes)
    if len(axes) != 1 and len(axes) != len(shifts):
        raise ValueError("'shift' and 'axis' should be scalars or sequences of one length")
    return _rolled(a, shifts, axes * (len(shifts) // len(axes)))


@replaces(np.tile)
def tile(A: Array, reps: Any) -> Array:
    counts = as_shape(reps)
    a = with_rank(A, len(counts))
    counts = (1,) * (a.ndim - len(counts)) + counts
    # Each axis gets another before it, along which the array is broadcast.
    spread = a[(None, slice(None)) * a.ndim]
    shape = tuple([size for k in range(a.ndim) for size in (counts[k], a.shape[k])])
    tiles = np.broadcast_to(spread, shape).copy()
    return tiles.reshape(tuple([counts[k] * a.shape[k] for k in range(a.ndim)]))


@replaces(np.repeat)
def repeat(a: Array, repeats: Array, axis: int | None = None) -> Array:
    a, axis = flat_if_none(a, axis)
    n = a.shape[axis]
    if np.ndim(repeats) == 0:
        shape = (*a.shape[: axis + 1], repeats, *a.shape[axis + 1 :])
        copies = np.broadcast_to(np.expand_dims(a, axis + 1), shape).copy()
        return copies.reshape(replaced(a.shape, axis, n * repeats))
    counts = np.broadcast_to(repeats, (n,))
    if np.any(counts < 0):
        raise ValueError("repeats may not contain negative values.")
    sources = np.empty(np.sum(counts), int)
    filled = 0
    for i in range(n):
        for _ in range(peek(counts, i)):
            poke(sources, (filled,), i)
            filled += 1
    return a[along(axis, sources)]


@replaces(np.resize)
def resize(a: Array, new_shape: Any) -> Array:
    flat, shape = np.ravel(a), as_shape(new_shape)
    result = np.zeros(shape, flat.dtype)
    if len(flat):
        result[...] = flat[np.arange(result.size) % len(flat)].reshape(shape)
    return result


def _pairs(given: Array, ndim: int) -> tuple[tuple[Any, Any], ...]:
    """A (before, after) for each axis, from any of the forms that np.pad takes."""
    if np.isscalar(given):
        return ((given, given),) * ndim
    table = np.broadcast_to(given, (ndim, 2))
    return tuple([(table[k, 0], table[k, 1]) for k in range(ndim)])


def _folded_into(i: int, n: int, mode: str) -> int:
    """The position in an axis of size n whose value the padding shows at position i."""
    if mode == "edge":
        return min(max(i, 0), n - 1)
    if mode == "wrap":
        return i % n
    repeated = int(mode == "symmetric")  # whether the mirror shows the edge itself
    period = max(2 * (n - 1 + repeated), 1)
    phase = i % period
    return min(phase, period - repeated - phase)


@replaces(np.pad)
def pad(
    array: Array, pad_width: Any, mode: str = "constant", *, constant_values: Array = None
) -> Array:
    require_option("mode", mode, "constant", "edge", "wrap", "reflect", "symmetric")
    a = np.asarray(array)
    if np.asarray(pad_width).dtype.kind not in "iu":
        raise TypeError("`pad_width` must be of integral type.")
    widths = _pairs(pad_width, a.ndim)
    for before, after in widths:
        if before < 0 or after < 0:
            raise ValueError("index can't contain negative values")
    shape = tuple([widths[k][0] + a.shape[k] + widths[k][1] for k in range(a.ndim)])
    if mode == "constant":
        return _padded_with(a, shape, widths, 0 if constant_values is None else constant_values)
    if constant_values is not None:
        raise ValueError(f"unsupported keyword arguments for mode '{mode}'")
    if a.size == 0 and math.prod(shape) > 0:
        raise ValueError("can't extend an empty axis using modes other than 'constant'")

    def element(*index: int) -> Any:
        inside = [_folded_into(index[k] - widths[k][0], a.shape[k], mode) for k in range(a.ndim)]
        return peek(a, *inside)

    return tabulate(shape, element)


def _padded_with(a: Array, shape: Shape, widths: Any, values: Array) -> Array:
    inside = tuple([slice(widths[k][0], widths[k][0] + a.shape[k]) for k in range(a.ndim)])
    if np.isscalar(values):
        result = np.full(shape, values, a.dtype)
    else:
        result = np.empty(shape, a.dtype)
        for axis, (before, after) in enumerate(_pairs(values, a.ndim)):
            result[along(axis, slice(None, inside[axis].start))] = before
            result[along(axis, slice(inside[axis].stop, None))] = after
    result[inside] = a
    return result


@at_compile_time
def steps_along(groups: tuple[Shape, ...], ndim: int) -> tuple[Shape, ...]:
    """For `strided`: each new axis moves along one group of the old axes at once."""
    return tuple(tuple(int(axis in group) for axis in range(ndim)) for group in groups)


def writable_diagonal(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    require_rank(a, 2, ANY_RANK, "diag requires an array of at least two dimensions")
    rows, columns = axes_of(a, (axis1, axis2))
    others = other_axes((rows, columns), a.ndim)
    row, column = max(-offset, 0), max(offset, 0)
    length = max(min(a.shape[rows] - row, a.shape[columns] - column), 0)
    origin = replaced(replaced((0,) * a.ndim, rows, row), columns, column)
    steps = steps_along((*[(axis,) for axis in others], (rows, columns)), a.ndim)
    return strided(a, origin, (*sizes(a, others), length), steps)


@replaces(np.diagonal)
def diagonal(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    return read_only(writable_diagonal(np.asarray(a), offset, axis1, axis2))


@replaces(np.trace)
def trace(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Array:
    return np.sum(writable_diagonal(np.asarray(a), offset, axis1, axis2), axis=-1, dtype=dtype)


@replaces(np.linalg.diagonal)
def matrix_diagonal(x: Array, /, *, offset: int = 0) -> Array:
    return diagonal(x, offset, -2, -1)


@replaces(np.linalg.trace)
def matrix_trace(x: Array, /, *, offset: int = 0, dtype: Any = None) -> Array:
    return trace(x, offset, -2, -1, dtype)


@replaces(np.lib.stride_tricks.sliding_window_view)
def sliding_window_view(x: Array, window_shape: Any, axis: Any = None) -> Array:
    x = np.asarray(x)
    window, axes = as_shape(window_shape), axes_of(x, axis)
    if len(window) != len(axes):
        raise ValueError("window_shape must have an entry for each axis")
    for size, available in zip(window, sizes(x, axes), strict=True):
        if not 0 <= size <= available:
            raise ValueError("window shape cannot be negative or larger than input array shape")
    places = [
        x.shape[k] - window[axes.index(k)] + 1 if k in axes else x.shape[k] for k in range(x.ndim)
    ]
    steps = steps_along(tuple([(k,) for k in (*range(x.ndim), *axes)]), x.ndim)
    return read_only(strided(x, (0,) * x.ndim, (*places, *window), steps))
