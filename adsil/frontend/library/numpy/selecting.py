"""Taking and putting elements, and the index arrays that say which."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from adsil.frontend.arrays.primitives import require_equal, strided
from adsil.frontend.core.registry import replaces
from adsil.frontend.library.axes import (
    ANY_RANK,
    along,
    as_shape,
    flat_if_none,
    replaced,
    require_option,
    require_rank,
    unravel,
)
from adsil.frontend.library.numpy.creation import open_grid
from adsil.frontend.library.numpy.rearranging import steps_along
from adsil.frontend.library.primitives import Array, Shape


def _in_range(indices: Array, n: int, mode: str) -> Array:
    require_option("mode", mode, "raise", "wrap", "clip")
    indices = np.asarray(indices)
    if indices.dtype.kind in "biu":
        indices = indices.astype(int, copy=False)
    if mode == "raise":
        return indices[()]
    return indices % n if mode == "wrap" else np.clip(indices, 0, n - 1)


@replaces(np.take)
def take(a: Array, indices: Array, axis: int | None = None, *, mode: str = "raise") -> Array:
    a, axis = flat_if_none(a, axis)
    taken = a[along(axis, _in_range(indices, a.shape[axis], mode))]
    return taken.copy() if np.ndim(indices) == 0 and a.ndim > 1 else taken


@replaces(np.put)
def put(a: Array, ind: Array, v: Array, mode: str = "raise") -> None:
    places, values = np.ravel(_in_range(ind, a.size, mode)), np.array(v).ravel()
    for k in range(len(places) if len(values) else 0):
        if not -a.size <= places[k] < a.size:
            raise IndexError(f"index {places[k]} is out of bounds for size {a.size}")
        a[unravel(places[k] % a.size, a.shape)] = values[k % len(values)]


def _subscript_along(a: Array, indices: Array, axis: int) -> tuple[Array, ...]:
    if indices.dtype.kind not in "iu":
        raise IndexError("`indices` must be an integer array")
    require_rank(indices, a.ndim, a.ndim, "`indices` and `arr` must have the same dimensions")
    return replaced(open_grid(tuple([np.arange(n) for n in a.shape])), axis, indices)


@replaces(np.take_along_axis)
def take_along_axis(arr: Array, indices: Array, axis: int | None = -1) -> Array:
    arr, axis = flat_if_none(arr, axis)
    return arr[_subscript_along(arr, indices, axis)]


@replaces(np.put_along_axis)
def put_along_axis(arr: Array, indices: Array, values: Array, axis: int | None) -> None:
    if axis is None:
        put(arr, indices, np.broadcast_to(values, indices.shape))
    else:
        arr, axis = flat_if_none(arr, axis)
        arr[_subscript_along(arr, indices, axis)] = values


@replaces(np.putmask)
def putmask(a: Array, /, mask: Array, values: Array) -> None:
    require_equal(np.size(mask), a.size, "putmask: mask and data must be the same size")
    if np.size(values):
        a[...] = np.where(np.reshape(mask, a.shape), np.resize(values, a.shape), a)


@replaces(np.place)
def place(arr: Array, mask: Array, vals: Array) -> None:
    require_equal(np.size(mask), arr.size, "place: mask and data must be the same size")
    places = np.flatnonzero(mask)
    if len(places) and np.size(vals) == 0:
        raise ValueError("Cannot insert from an empty array!")
    put(arr, places, vals)


@replaces(np.copyto)
def copyto(dst: Array, src: Array, *, where: Array = None) -> None:
    if not np.can_cast(np.result_type(dst, src), dst.dtype, "same_kind"):
        raise TypeError("Cannot cast array data according to the rule 'same_kind'")
    dst[...] = src if where is None else np.where(where, src, dst)


@replaces(np.fill_diagonal)
def fill_diagonal(a: Array, val: Array) -> None:
    require_rank(a, 2, ANY_RANK, "array must be at least 2-d")
    if a.ndim > 2:
        require_equal(min(a.shape), max(a.shape), "All dimensions of input must be of equal length")
    steps = steps_along((tuple(range(a.ndim)),), a.ndim)
    diagonal = strided(a, (0,) * a.ndim, (min(a.shape),), steps)
    if np.ndim(val) == 0:
        diagonal[:] = val
    elif np.size(val):
        diagonal[:] = np.resize(val, len(diagonal))


@replaces(np.compress)
def compress(condition: Array, a: Array, axis: int | None = None) -> Array:
    require_rank(np.asarray(condition), 1, 1, "condition must be a 1-d array")
    return take(a, np.flatnonzero(condition), axis)


@replaces(np.ndarray.compress)
def compress_method(a: Array, condition: Array, axis: int | None = None) -> Array:
    return compress(condition, a, axis)


@replaces(np.extract)
def extract(condition: Array, arr: Array) -> Array:
    return take(arr, np.flatnonzero(condition))


@replaces(np.select)
def select(condlist: Any, choicelist: Any, default: Array = 0) -> Array:
    if len(condlist) != len(choicelist) or len(condlist) == 0:
        raise ValueError("select needs as many choices as conditions, and at least one")
    return _first_chosen(tuple(condlist), tuple(choicelist), default)


def _first_chosen(conditions: Any, choices: Any, default: Array) -> Array:
    if not conditions:
        return default
    return np.where(conditions[0], choices[0], _first_chosen(conditions[1:], choices[1:], default))


def _common_dtype(items: Any) -> Any:
    return np.result_type(*[item if np.isscalar(item) else np.asarray(item) for item in items])


@replaces(np.choose)
def choose(a: Array, choices: Any, *, mode: str = "raise") -> Array:
    picks = _in_range(a, len(choices), mode)
    if np.any((picks < 0) | (picks >= len(choices))):
        raise ValueError("invalid entry in choice array")
    if not isinstance(choices, np.ndarray):
        choices = np.stack(np.broadcast_arrays(*choices), dtype=_common_dtype(choices))
    return choices[(picks, *open_grid(tuple([np.arange(n) for n in choices.shape[1:]])))]


@replaces(np.piecewise)
def piecewise(x: Array, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Array:
    x = np.asarray(x)
    if not isinstance(condlist, (list, tuple)):
        condlist = [condlist]
    masks = [np.asarray(condition, dtype=bool) for condition in condlist]
    if len(funclist) == len(masks) + 1:
        masks = [*masks, ~np.any(np.stack(masks), axis=0)]
    if len(funclist) != len(masks):
        raise ValueError("piecewise needs a function for each condition, and at most one more")
    flat = x.ravel()
    result = np.zeros_like(flat)
    for mask, piece in zip(masks, funclist, strict=True):
        places = np.flatnonzero(np.broadcast_to(mask, x.shape))
        if len(places):
            result[places] = piece(flat[places], *args, **kw) if callable(piece) else piece
    return result.reshape(x.shape)


@replaces(np.count_nonzero)
def count_nonzero(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    return np.sum(np.not_equal(a, 0), axis=axis, keepdims=keepdims)


@replaces(np.argwhere)
def argwhere(a: Array) -> Array:
    return np.stack(np.nonzero(a), axis=1)


@replaces(np.trim_zeros)
def trim_zeros(filt: Array, trim: str = "fb") -> Array:
    require_option("trim", trim, "fb", "bf", "f", "b")
    require_option("an array with ndim", np.ndim(filt), 1)
    places = np.flatnonzero(filt)
    if len(places) == 0:
        return filt[:0]
    return filt[places[0] if "f" in trim else 0 : places[-1] + 1 if "b" in trim else len(filt)]


@replaces(np.ix_)
def ix_(*args: Array) -> tuple[Array, ...]:
    return open_grid(tuple([_positions(np.asarray(arg)) for arg in args]))


def _positions(vector: Array) -> Array:
    require_rank(vector, 1, 1, "Cross index must be 1 dimensional")
    return np.flatnonzero(vector) if vector.dtype.kind == "b" else vector


@replaces(np.diag_indices)
def diag_indices(n: int, ndim: int = 2) -> tuple[Array, ...]:
    return (np.arange(n),) * ndim


@replaces(np.diag_indices_from)
def diag_indices_from(arr: Array) -> tuple[Array, ...]:
    require_rank(arr, 2, ANY_RANK, "input array must be at least 2-d")
    require_equal(min(arr.shape), max(arr.shape), "All dimensions of input must be of equal length")
    return diag_indices(len(arr), arr.ndim)


@replaces(np.tril_indices)
def tril_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Array, ...]:
    return np.nonzero(np.tri(n, m, k, dtype=bool))


@replaces(np.triu_indices)
def triu_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Array, ...]:
    return np.nonzero(~np.tri(n, m, k - 1, dtype=bool))


@replaces(np.tril_indices_from)
def tril_indices_from(arr: Array, k: int = 0) -> tuple[Array, ...]:
    require_rank(arr, 2, 2, "input array must be 2-d")
    return tril_indices(arr.shape[0], k, arr.shape[1])


@replaces(np.triu_indices_from)
def triu_indices_from(arr: Array, k: int = 0) -> tuple[Array, ...]:
    require_rank(arr, 2, 2, "input array must be 2-d")
    return triu_indices(arr.shape[0], k, arr.shape[1])


@replaces(np.unravel_index)
def unravel_index(indices: Array, shape: Any) -> tuple[Array, ...]:
    indices, shape = np.asarray(indices), as_shape(shape)
    if np.any((indices < 0) | (indices >= math.prod(shape))):
        raise ValueError(f"an index is out of bounds for array with size {math.prod(shape)}")
    return unravel(indices.astype(int)[()], shape)


@replaces(np.ravel_multi_index)
def ravel_multi_index(multi_index: Any, dims: Shape, mode: str = "raise") -> Array:
    require_equal(len(multi_index), len(dims), "multi_index has {} entries for {} dimensions")
    flat = 0
    for k in range(len(dims)):
        index = _in_range(multi_index[k], dims[k], mode)
        if np.any((index < 0) | (index >= dims[k])):
            raise ValueError("invalid entry in coordinates array")
        flat = flat * dims[k] + index
    return flat


@replaces(np.ndindex)
def ndindex(*shape: Any) -> Any:
    sizes = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape
    return (unravel(flat, sizes) for flat in range(math.prod(sizes)))


@replaces(np.ndenumerate)
def ndenumerate(arr: Array) -> Any:
    a = np.asarray(arr)
    return ((index, a[index]) for index in ndindex(a.shape))
