"""Sorting and sets.

Our own sort is stable, and puts NaN last. The order that NumPy's default sort gives to equals, and
that of a partition, depend on its version and on the processor, so NumPy is asked for them.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from adsil.frontend.arrays.primitives import elementwise, known, peek, poke
from adsil.frontend.core.registry import replaces
from adsil.frontend.foreign.routines import host, routine
from adsil.frontend.library.axes import flat_if_none, require_option
from adsil.frontend.library.numpy.searching import before, place_of
from adsil.frontend.library.primitives import Array, Number
from adsil.ir.types import I64, array_type

_KINDS = (None, "stable", "mergesort", "quicksort", "heapsort")
_QUICKSORT, _HEAPSORT, _ARGPARTITION, _ARGRANKS, _RANKS = range(5)


@routine("order")
def _sort_rows(rows: Array) -> tuple[Array]:
    """A merge sort of positions, from the bottom up."""
    count, n = rows.shape
    order, merged = np.empty((count, n), int), np.empty(n, int)
    for row in range(count):
        for k in range(n):
            poke(order, (row, k), k)
        width = 1
        while width < n:
            for start in range(0, n, 2 * width):
                middle, stop = min(start + width, n), min(start + 2 * width, n)
                left, right = start, middle
                for k in range(start, stop):
                    i, j = peek(order, row, left), peek(order, row, min(right, n - 1))
                    # A half that is used up compares nothing, which would look like a tie.
                    if left == middle or (
                        right < stop and before(peek(rows, row, j), peek(rows, row, i))
                    ):
                        poke(merged, (k,), j)
                        right += 1
                    else:
                        poke(merged, (k,), i)
                        left += 1
            for k in range(n):
                poke(order, (row, k), peek(merged, k))
            width *= 2
    return (order,)


def _rows(a: Array, axis: int) -> Array:
    lanes = np.moveaxis(a, axis, -1)
    return lanes.flatten().reshape(math.prod(lanes.shape[:-1]), lanes.shape[-1])


def _shaped_as(rows: Array, a: Array, axis: int) -> Array:
    return np.moveaxis(rows.reshape(np.moveaxis(a, axis, -1).shape), -1, axis)


@host(array_type(I64, 2))
def _in_numpy(x: Array, y: Array, kth: Array, task: int) -> tuple[Array]:
    """For rows `x + iy`: an order, or for a partition the rank of what lies at each place."""
    rows = x.astype(np.result_type(x, 1j)) if y.size else x
    if y.size:
        rows.imag = y
    if task in (_QUICKSORT, _HEAPSORT):
        return (np.argsort(rows, kind="heapsort" if task == _HEAPSORT else None),)
    if task == _ARGPARTITION:
        return (np.argpartition(rows, kth),)
    if task == _ARGRANKS:
        arranged = np.take_along_axis(rows, np.argpartition(rows, kth), 1)
    else:
        arranged = np.partition(rows, kth)
    return (arranged.argsort(kind="stable").argsort(),)


def _numpys(a: Array, axis: int, task: int, kth: Array = 0) -> Array:
    rows = _rows(a, axis)
    others = rows.imag if np.iscomplexobj(a) else rows[:0]
    return _shaped_as(_in_numpy(rows.real, others, np.ravel(kth), task)[0], a, axis)


def _has_ties(a: Array, order: Array, axis: int) -> bool:
    ordered = np.moveaxis(np.take_along_axis(a, order, axis), axis, 0)
    return not np.all(before(ordered[:-1], ordered[1:]))


def settled(order: Array, a: Array, axis: int, kind: Any, stable: Any) -> Array:
    """A stable order, with equals as that kind of NumPy's sort has them."""
    require_option("kind", kind, *_KINDS)
    if stable or kind in ("stable", "mergesort") or not _has_ties(a, order, axis):
        return order
    return _numpys(a, axis, _HEAPSORT if kind == "heapsort" else _QUICKSORT)


@replaces(np.argsort)
def argsort(a: Array, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Array:
    a, axis = flat_if_none(a, axis)
    return settled(_shaped_as(_sort_rows(_rows(a, axis))[0], a, axis), a, axis, kind, stable)


@replaces(np.sort)
def sort(a: Array, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Array:
    require_option("kind", kind, *_KINDS)
    a, axis = flat_if_none(a, axis)
    return np.take_along_axis(a, np.argsort(a, axis, "stable"), axis)


@replaces(np.ndarray.sort)
def sort_in_place(a: Array, axis: int = -1, kind: Any = None, *, stable: Any = None) -> None:
    a[...] = sort(a, axis, kind)


def _to_partition(a: Array, kth: Array, axis: int | None) -> tuple[Array, int]:
    a, axis = flat_if_none(a, axis)
    if np.asarray(kth).dtype.kind not in "iu":
        raise TypeError("Partition index must be integer")
    if a.size and np.any(np.less(kth, -a.shape[axis]) | np.greater_equal(kth, a.shape[axis])):
        raise ValueError(f"kth out of bounds ({a.shape[axis]})")
    return a, axis


@replaces(np.argpartition)
def argpartition(a: Array, kth: Array, axis: int | None = -1) -> Array:
    """Taken from our own order where it can be, so that a slope can be sought beside a tie."""
    a, axis = _to_partition(a, kth, axis)
    order = np.argsort(a, axis, "stable")
    if _has_ties(a, order, axis):
        return _numpys(a, axis, _ARGPARTITION, kth)
    return np.take_along_axis(order, _numpys(a, axis, _ARGRANKS, kth), axis)


@replaces(np.partition)
def partition(a: Array, kth: Array, axis: int | None = -1) -> Array:
    a, axis = _to_partition(a, kth, axis)
    return np.take_along_axis(sort(a, axis), _numpys(a, axis, _RANKS, kth), axis)


@replaces(np.ndarray.partition)
def partition_in_place(a: Array, kth: Array, axis: int = -1) -> None:
    a[...] = partition(a, kth, axis)


@replaces(np.lexsort)
def lexsort(keys: Any) -> Array:
    require_option("keys with ndim", np.ndim(keys[0]), 1)
    order = np.arange(len(keys[0]))
    for key in keys:
        if len(key) != len(order):
            raise ValueError("all keys need to be the same shape")
        order = order[np.argsort(np.asarray(key)[order], kind="stable")]
    return order


@replaces(np.unique)
def unique(
    ar: Array, return_index: bool = False, return_inverse: bool = False, return_counts: bool = False
) -> Any:
    flat = np.ravel(ar)
    order = np.argsort(flat, kind="stable")
    ordered = flat[order]
    is_first = np.ones(len(flat), bool)
    is_first[1:] = before(ordered[:-1], ordered[1:])
    starts = np.flatnonzero(is_first)
    results: tuple[Array, ...] = (ordered[starts],)
    if known(return_index):
        results += (order[starts],)
    if known(return_inverse):
        inverse = np.empty(len(flat), int)
        inverse[order] = np.cumsum(is_first) - 1
        results += (inverse.reshape(np.shape(ar)),)
    if known(return_counts):
        results += (np.diff(starts, append=len(flat)),)
    return results if len(results) > 1 else results[0]


@replaces(np.isin)
def isin(element: Array, test_elements: Array, *, invert: bool = False) -> Array:
    table = sort(test_elements, None)

    def is_there(value: Number) -> Any:
        place = place_of(value, table, "left")
        return np.bool_(place < len(table) and bool(peek(table, place) == value))

    return np.asarray(elementwise(is_there, element) != bool(invert))


@replaces(np.union1d)
def union1d(ar1: Array, ar2: Array) -> Array:
    return unique(np.append(ar1, ar2))


@replaces(np.intersect1d)
def intersect1d(ar1: Array, ar2: Array) -> Array:
    values = unique(ar1)
    return values[isin(values, ar2)].astype(np.result_type(values, np.asarray(ar2)))


@replaces(np.setdiff1d)
def setdiff1d(ar1: Array, ar2: Array) -> Array:
    values = unique(ar1)
    return values[isin(values, ar2, invert=True)]


@replaces(np.setxor1d)
def setxor1d(ar1: Array, ar2: Array) -> Array:
    return sort(np.append(setdiff1d(ar1, ar2), setdiff1d(ar2, ar1)))
