"""Applying the user's function to each element or lane of an array."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from adsil.frontend.core.refusals import limit
from adsil.frontend.core.registry import replaces
from adsil.frontend.core.values import Refusal
from adsil.frontend.library.axes import axis_of, require_option, unravel
from adsil.frontend.library.primitives import Array, at_compile_time


@replaces(np.apply_along_axis)
def apply_along_axis(
    func1d: Callable[..., Any], axis: int, arr: Array, *args: Any, **kwargs: Any
) -> Array:
    arr = np.asarray(arr)
    axis = axis_of(arr, axis)
    lanes = np.moveaxis(arr, axis, -1)
    outer = lanes.shape[:-1]
    results = np.array(
        [func1d(lanes[unravel(k, outer)], *args, **kwargs) for k in range(math.prod(outer))]
    )
    last = len(outer) + results.ndim - 1
    order = (*range(axis), *range(len(outer), last), *range(axis, len(outer)))
    return results.reshape(outer + results.shape[1:]).transpose(order)


@at_compile_time
def _type_letters(otypes: Any) -> str | None:
    return None if otypes is None else "".join(np.dtype(one).char for one in otypes)


@replaces(np.vectorize.__call__)
def _call_vectorized(self: Any, *args: Array, **kwargs: Array) -> Array:
    require_option("np.vectorize with signature", self.signature, None)
    given = dict(enumerate(args)) | kwargs
    varying = tuple([key for key in given if key not in self.excluded])
    if not varying:
        return self.pyfunc(*args, **kwargs)
    arrays = np.broadcast_arrays(*[given[key] for key in varying])
    columns = tuple([np.ravel(a) for a in arrays])

    def at(elements: tuple[Any, ...]) -> Any:
        values = given | dict(zip(varying, elements, strict=True))
        positional = tuple([values[n] for n in range(len(args))])
        return self.pyfunc(*positional, **{name: values[name] for name in kwargs})

    letters = self.otypes
    if letters is None:  # the first result decides, even if it is an int and the others are not
        if len(columns[0]) == 0:
            raise ValueError("cannot call `vectorize` on size 0 inputs unless `otypes` is set")
        first = at(tuple([column[0] for column in columns]))
        if not np.isscalar(first):
            raise Refusal("a vectorized function must return one number")
        letters = type(first)
    results = np.empty(len(columns[0]), letters)
    for k in range(len(results)):
        results[k] = at(tuple([column[k].item() for column in columns]))
    return results.reshape(arrays[0].shape)


@replaces(np.vectorize)
class Vectorized:
    signature = None
    __call__ = _call_vectorized

    def __init__(
        self, pyfunc: Callable[..., Any], otypes: Any = None, *, excluded: Any = None
    ) -> None:
        self.pyfunc, self.otypes = pyfunc, _type_letters(otypes)
        self.excluded = () if excluded is None else tuple(excluded)


@replaces(np.broadcast)
class Broadcast:
    def __init__(self, *arrays: Array) -> None:
        self._arrays = np.broadcast_arrays(*arrays)
        first = self._arrays[0]
        self.shape, self.ndim, self.nd, self.size = first.shape, first.ndim, first.ndim, first.size

    def __iter__(self) -> Any:
        return zip(*tuple(np.ravel(a) for a in self._arrays), strict=True)


@replaces(np.nditer)
def nditer(op: Any, flags: Any = None, *more: Any, **options: Any) -> Any:
    """Python cannot stand in for the other forms, since it would write to a copy."""
    is_plain = not (more or options) and all(flag == "refs_ok" for flag in flags or ())
    limit(is_plain, "cannot compile np.nditer with options", "use np.ndindex")
    if hasattr(op, "cells"):  # an array of objects
        if not flags:
            raise TypeError("Iterator operand holds references, but REFS_OK was not enabled")
        return op.cells()
    is_one = not isinstance(op, (list, tuple))
    rows = Broadcast(op) if is_one else Broadcast(*op)
    if rows.ndim > 1:
        raise Refusal("np.nditer takes a matrix in the order of its memory", "use np.ndindex")
    return (np.array(row[0]) if is_one else tuple(np.array(e) for e in row) for row in rows)


@replaces(np.ufunc.reduceat)
def reduceat(ufunc: np.ufunc, array: Array, indices: Array, axis: int = 0) -> Array:
    axis, starts = axis_of(np.asarray(array), axis), np.asarray(indices)
    lanes = np.moveaxis(array, axis, 0)
    if np.any((starts < 0) | (starts >= len(lanes))):
        raise IndexError("an index is out of bounds in reduceat")
    totals = np.empty((len(starts), *lanes.shape[1:]), ufunc.reduce(lanes[:1]).dtype)
    for k, start in enumerate(starts):
        stop = int(starts[k + 1]) if k + 1 < len(starts) else len(lanes)
        totals[k] = ufunc.reduce(lanes[start : max(stop, int(start) + 1)])
    return np.moveaxis(totals, 0, axis)
