"""Joining arrays and splitting them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from adsil.frontend.arrays.primitives import known
from adsil.frontend.core.registry import compiled_first, replaces
from adsil.frontend.core.values import Refusal
from adsil.frontend.library.axes import (
    ANY_RANK,
    along,
    axis_of,
    cut,
    flat_if_none,
    replaced,
    require_rank,
)
from adsil.frontend.library.numpy.creation import open_grid
from adsil.frontend.library.primitives import Array, at_compile_time


def with_rank(a: Array, ndim: int) -> Array:
    """`a`, with new axes in front until it has at least `ndim`."""
    a = np.asarray(a)
    return a if a.ndim >= ndim else a[(None,) * (ndim - a.ndim)]


def _with_depth(a: Array) -> Array:
    a = with_rank(a, 2)
    return a[:, :, None] if a.ndim == 2 else a


def _as_columns(a: Array) -> Array:
    a = np.asarray(a)
    return with_rank(a, 2).T if a.ndim < 2 else a


def _one_or_all(function: Callable[[Array], Array], arrays: tuple[Array, ...]) -> Any:
    return function(arrays[0]) if len(arrays) == 1 else tuple([function(a) for a in arrays])


@replaces(np.atleast_1d)
def atleast_1d(*arys: Array) -> Any:
    return _one_or_all(lambda a: with_rank(a, 1), arys)


@replaces(np.atleast_2d)
def atleast_2d(*arys: Array) -> Any:
    return _one_or_all(lambda a: with_rank(a, 2), arys)


@replaces(np.atleast_3d)
def atleast_3d(*arys: Array) -> Any:
    return _one_or_all(_with_depth, arys)


@replaces(np.vstack)
def vstack(tup: Any) -> Array:
    return np.concatenate([with_rank(a, 2) for a in tup])


@replaces(np.hstack)
def hstack(tup: Any) -> Array:
    arrays = [with_rank(a, 1) for a in tup]
    return np.concatenate(arrays, axis=0 if arrays[0].ndim == 1 else 1)


@replaces(np.dstack)
def dstack(tup: Any) -> Array:
    return np.concatenate([_with_depth(a) for a in tup], axis=2)


@replaces(np.column_stack)
def column_stack(tup: Any) -> Array:
    return np.concatenate([_as_columns(a) for a in tup], axis=1)


def _depth(blocks: Any) -> int:
    if isinstance(blocks, tuple):
        raise TypeError("np.block arranges lists, not tuples")
    return 1 + _depth(blocks[0]) if isinstance(blocks, list) else 0


def _highest_rank(blocks: Any) -> int:
    if isinstance(blocks, list):
        return max([_highest_rank(part) for part in blocks])
    return np.ndim(blocks)


def _assemble(blocks: Any, depth: int, ndim: int) -> Array:
    if _depth(blocks) != depth:
        raise ValueError("List depths are mismatched.")
    if depth == 0:
        return with_rank(blocks, ndim)
    return np.concatenate([_assemble(part, depth - 1, ndim) for part in blocks], axis=-depth)


@replaces(np.block)
def block(arrays: Any) -> Array:
    depth = _depth(arrays)
    if depth == 0:
        return np.array(arrays)
    return _assemble(arrays, depth, max(depth, _highest_rank(arrays)))


@at_compile_time
def _point_count(step: complex) -> int:
    return int(abs(step))


def _spelled_out(item: Any) -> Array:
    """An item of `np.r_[...]`, where a slice is a range and a complex step counts its points."""
    if isinstance(item, str):
        raise Refusal("cannot compile a string directive here", "use np.concatenate or np.stack")
    if not isinstance(item, slice):
        return item
    start = 0 if item.start is None else item.start
    if isinstance(item.step, complex):
        return np.linspace(start, item.stop, _point_count(item.step))
    return np.arange(start, item.stop, 1 if item.step is None else item.step)


compiled_first(type(np.r_).__getitem__, type(np.mgrid).__getitem__)


@replaces(type(np.r_).__getitem__)
def concatenator(self: Any, key: Any) -> Array:
    items = key if isinstance(key, tuple) else (key,)
    parts = tuple([_spelled_out(item) for item in items])
    dtype = np.result_type(*[part if np.isscalar(part) else np.asarray(part) for part in parts])
    parts = tuple([np.asarray(part, dtype) for part in parts])
    if self is np.c_:
        return np.concatenate([_as_columns(part) for part in parts], axis=-1)
    return np.concatenate([with_rank(part, 1) for part in parts])


@replaces(type(np.mgrid).__getitem__)
def grid(self: Any, key: Any) -> Any:
    if isinstance(key, slice):
        return _spelled_out(key)
    vectors = tuple([_spelled_out(item) for item in key])
    dtype = np.result_type(*vectors)
    grids = open_grid(tuple([vector.astype(dtype) for vector in vectors]))
    return grids if self is np.ogrid else np.stack(np.broadcast_arrays(*grids))


@replaces(np.append)
def append(arr: Array, values: Array, axis: int | None = None) -> Array:
    if axis is None:
        return np.concatenate((np.ravel(arr), np.ravel(values)))
    return np.concatenate((arr, values), axis=axis)


@replaces(np.insert)
def insert(arr: Array, obj: Any, values: Array, axis: int | None = None) -> Array:
    arr, axis = flat_if_none(arr, axis)
    n = arr.shape[axis]
    places = np.arange(n)[obj] if isinstance(obj, slice) else np.asarray(obj)
    if places.dtype.kind not in "iu" or places.ndim > 1:
        raise Refusal("np.insert needs an integer, a slice or a vector of integers as its places")
    if np.any((places < -n) | (places > n)):
        raise IndexError(f"an index is out of bounds for axis {axis} with size {n}")
    values = with_rank(values, arr.ndim)
    if places.ndim == 0:
        values = np.moveaxis(values, 0, axis)
    places = np.ravel(places.astype(int) + n * (places < 0))
    if len(places) == 1:
        places = np.full(values.shape[axis], places[0])
    places[np.argsort(places, kind="stable")] += np.arange(len(places))
    result = np.empty(replaced(arr.shape, axis, n + len(places)), arr.dtype)
    result[along(axis, places)] = values
    result[along(axis, _all_but(places, n + len(places)))] = arr
    return result


def _all_but(places: Any, n: int) -> Array:
    kept = np.ones(n, bool)
    kept[places] = False
    return kept


@replaces(np.delete)
def delete(arr: Array, obj: Any, axis: int | None = None) -> Array:
    arr, axis = flat_if_none(arr, axis)
    places = list(obj) if isinstance(obj, tuple) else obj
    return arr[along(axis, _all_but(places, arr.shape[axis]))]


@replaces(np.array_split)
def array_split(ary: Array, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    a = np.asarray(ary)
    axis = axis_of(a, axis)
    if isinstance(indices_or_sections, (list, tuple, np.ndarray)):
        edges = [0, *indices_or_sections, a.shape[axis]]
    else:
        sections = int(indices_or_sections)
        if sections <= 0:
            raise ValueError("number sections must be larger than 0.")
        each, extra = divmod(a.shape[axis], sections)
        edges = [k * each + min(k, extra) for k in range(sections + 1)]
    return [cut(a, axis, edges[k], edges[k + 1]) for k in range(len(edges) - 1)]


@replaces(np.split)
def split(ary: Array, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    a = np.asarray(ary)
    if np.isscalar(indices_or_sections) and a.shape[axis_of(a, axis)] % indices_or_sections:
        raise ValueError("array split does not result in an equal division")
    return array_split(a, indices_or_sections, axis)


@replaces(np.hsplit)
def hsplit(ary: Array, indices_or_sections: Any) -> list[Array]:
    return split(ary, indices_or_sections, 1 if np.ndim(ary) > 1 else 0)


@replaces(np.vsplit)
def vsplit(ary: Array, indices_or_sections: Any) -> list[Array]:
    require_rank(np.asarray(ary), 2, ANY_RANK, "vsplit only works on 2 or more dimensions")
    return split(ary, indices_or_sections, 0)


@replaces(np.dsplit)
def dsplit(ary: Array, indices_or_sections: Any) -> list[Array]:
    return split(ary, indices_or_sections, 2)


if hasattr(np, "unstack"):

    @replaces(np.unstack)
    def unstack(x: Array, /, *, axis: int = 0) -> tuple[Array, ...]:
        parts = np.moveaxis(x, axis, 0)
        return tuple([parts[k] for k in range(known(len(parts)))])
