"""Ranges, grids, structured matrices and windows."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any

import numpy as np

from adsil.frontend.arrays.primitives import known, peek, require_equal, tabulate
from adsil.frontend.core.registry import replaces
from adsil.frontend.library.axes import (
    ANY_RANK,
    as_shape,
    cast,
    floats,
    integer,
    lying_along,
    require_option,
    require_rank,
)
from adsil.frontend.library.primitives import Array, Shape


def _size(n: int) -> int:
    if integer(n) < 0:
        raise ValueError("negative dimensions are not allowed")
    return n


@replaces(np.eye)
def eye(N: int, M: int | None = None, k: int = 0, dtype: Any = float) -> Array:
    shape = (_size(N), _size(N if M is None else M))
    return tabulate(shape, lambda i, j: i + k == j).astype(dtype)


@replaces(np.identity)
def identity(n: int, dtype: Any = None) -> Array:
    return eye(n, dtype=float if dtype is None else dtype)


@replaces(np.tri)
def tri(N: int, M: int | None = None, k: int = 0, dtype: Any = float) -> Array:
    shape = (max(N, 0), max(N if M is None else M, 0))
    return tabulate(shape, lambda i, j: j <= i + k).astype(dtype)


def _lower_part(m: Array, k: int) -> Array:
    require_rank(m, 1, ANY_RANK, "a triangle needs an array of at least one dimension")
    return tri(m.shape[-2 if m.ndim > 1 else 0], m.shape[-1], k, bool)


@replaces(np.tril)
def tril(m: Array, k: int = 0) -> Array:
    m = np.asarray(m)
    return np.where(_lower_part(m, k), m, False)


@replaces(np.triu)
def triu(m: Array, k: int = 0) -> Array:
    m = np.asarray(m)
    return np.where(_lower_part(m, k - 1), False, m)


@replaces(np.diag)
def diag(v: Array, k: int = 0) -> Array:
    v = np.asarray(v)
    require_rank(v, 1, 2, "Input must be 1- or 2-d.")
    if v.ndim == 2:
        return np.diagonal(v, k)
    n = len(v) + abs(k)
    zero = v.dtype.type(0)
    return tabulate((n, n), lambda i, j: peek(v, min(i, j)) if i + k == j else zero)


@replaces(np.diagflat)
def diagflat(v: Array, k: int = 0) -> Array:
    return diag(np.ravel(v), k)


@replaces(np.vander)
def vander(x: Array, N: int | None = None, increasing: bool = False) -> Array:
    x = np.asarray(x)
    require_rank(x, 1, 1, "x must be a one-dimensional array or sequence.")
    powers = np.arange(_size(len(x) if N is None else N))
    return x[:, None] ** (powers if known(increasing) else powers[::-1])


def _spaced(start: Array, stop: Array, num: int, endpoint: bool) -> tuple[Array, Array]:
    """Evenly spaced values along a new first axis, and their step."""
    if integer(num) < 0:
        raise ValueError(f"Number of samples, {num}, must be non-negative.")
    start, stop = floats(start), floats(stop)
    intervals = num - int(bool(endpoint))
    step = (stop - start) / max(intervals, 1)
    count = lying_along(np.arange(num), 0, np.ndim(step) + 1)
    at_stop = (count == intervals) & (intervals > 0)
    return np.where(at_stop, stop, count * step + start), np.where(intervals > 0, step, math.nan)


@replaces(np.linspace)
def linspace(
    start: Array,
    stop: Array,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    values, step = _spaced(start, stop, num, endpoint)
    if dtype is not None and np.issubdtype(dtype, np.integer):
        values = np.floor(values)
    values = cast(_first_axis_to(values, axis), dtype)
    return (values, step[()]) if known(retstep) else values


def _first_axis_to(values: Array, axis: int) -> Array:
    return values if known(axis) == 0 else np.moveaxis(values, 0, axis)


@replaces(np.logspace)
def logspace(
    start: Array,
    stop: Array,
    num: int = 50,
    endpoint: bool = True,
    base: Array = 10.0,
    dtype: Any = None,
    axis: int = 0,
) -> Array:
    exponents, _ = _spaced(start + np.zeros(np.shape(base)), stop, num, endpoint)
    return cast(_first_axis_to(np.power(base, exponents), axis), dtype)


@replaces(np.geomspace)
def geomspace(
    start: Array,
    stop: Array,
    num: int = 50,
    endpoint: bool = True,
    dtype: Any = None,
    axis: int = 0,
) -> Array:
    start, stop = floats(start), floats(stop)
    if np.any(start == 0) or np.any(stop == 0):
        raise ValueError("Geometric sequence cannot include zero")
    sign = np.sign(start)
    exponents, _ = _spaced(np.log10(start * sign), np.log10(stop * sign), num, endpoint)
    count = lying_along(np.arange(num), 0, exponents.ndim)
    values = np.where((count == num - 1) & bool(endpoint), stop, sign * 10.0**exponents)
    return cast(_first_axis_to(np.where(count == 0, start, values), axis), dtype)


def open_grid(vectors: Any) -> tuple[Array, ...]:
    """Each vector along an axis of its own."""
    return tuple([lying_along(vectors[k], k, len(vectors)) for k in range(len(vectors))])


@replaces(np.meshgrid)
def meshgrid(
    *xi: Array, copy: bool = True, sparse: bool = False, indexing: str = "xy"
) -> tuple[Array, ...]:
    require_option("indexing", indexing, "xy", "ij")
    grids = open_grid(tuple([np.ravel(x) for x in xi]))
    if indexing == "xy" and len(xi) > 1:
        grids = tuple([np.swapaxes(grid, 0, 1) for grid in grids])
    if not known(sparse):
        grids = tuple(np.broadcast_arrays(*grids))
    return tuple([grid.copy() for grid in grids]) if known(copy) else grids


@replaces(np.indices)
def indices(dimensions: Shape, dtype: Any = int, sparse: bool = False) -> Any:
    grids = open_grid(tuple([np.arange(_size(n)).astype(dtype) for n in dimensions]))
    return grids if known(sparse) else np.stack(np.broadcast_arrays(*grids))


@replaces(np.fromfunction)
def fromfunction(
    function: Callable[..., Any], shape: Shape, *, dtype: Any = float, **kwargs: Any
) -> Any:
    grids = indices(as_shape(shape), dtype)
    return function(*[grids[k] for k in range(len(shape))], **kwargs)


@replaces(np.fromiter)
def fromiter(iter: Iterable[Any], dtype: Any, count: int = -1) -> Array:
    if count < 0:
        return np.array(list(iter), dtype=dtype)
    items = np.array(list(islice(iter, count)), dtype=dtype)
    require_equal(len(items), count, "iterator too short: it had {} items, and not {}")
    return items


def _window(M: int, profile: Callable[[Array], Array]) -> Array:
    """A window from its profile over -1 to 1."""
    return profile(np.arange(1.0 - M, M, 2) / max(M - 1.0, 1.0))


@replaces(np.hanning)
def hanning(M: int) -> Array:
    return _window(M, lambda x: 0.5 + 0.5 * np.cos(math.pi * x))


@replaces(np.hamming)
def hamming(M: int) -> Array:
    return _window(M, lambda x: 0.54 + 0.46 * np.cos(math.pi * x))


@replaces(np.blackman)
def blackman(M: int) -> Array:
    return _window(M, lambda x: 0.42 + 0.5 * np.cos(math.pi * x) + 0.08 * np.cos(math.tau * x))


@replaces(np.bartlett)
def bartlett(M: int) -> Array:
    return _window(M, lambda x: 1.0 - np.abs(x))
