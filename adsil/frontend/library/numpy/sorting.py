"""Sorting, searching and sets. Every sort is stable, and puts NaN last."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from adsil.frontend.arrays.primitives import elementwise, known, peek, poke
from adsil.frontend.core.registry import replaces
from adsil.frontend.foreign.routines import routine
from adsil.frontend.library.axes import flat_if_none, require_option, require_rank
from adsil.frontend.library.primitives import Array, Number, detach, logb, select, truncate

_KINDS = (None, "stable", "mergesort", "quicksort", "heapsort")


def _before(a: Number, b: Number) -> Any:
    return (a < b) | ((b != b) & (a == a))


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
                        right < stop and _before(peek(rows, row, j), peek(rows, row, i))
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


@replaces(np.argsort)
def argsort(a: Array, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Array:
    require_option("kind", kind, *_KINDS)
    a, axis = flat_if_none(a, axis)
    lanes = np.moveaxis(a, axis, -1)
    (order,) = _sort_rows(lanes.flatten().reshape(math.prod(lanes.shape[:-1]), lanes.shape[-1]))
    return np.moveaxis(order.reshape(lanes.shape), -1, axis)


@replaces(np.sort)
def sort(a: Array, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Array:
    a, axis = flat_if_none(a, axis)
    return np.take_along_axis(a, np.argsort(a, axis, kind), axis)


@replaces(np.ndarray.sort)
def sort_in_place(a: Array, axis: int = -1, kind: Any = None, *, stable: Any = None) -> None:
    a[...] = sort(a, axis, kind)


@replaces(np.argpartition)
def argpartition(a: Array, kth: Array, axis: int | None = -1) -> Array:
    a, axis = flat_if_none(a, axis)
    if np.any(np.less(kth, -a.shape[axis]) | np.greater_equal(kth, a.shape[axis])):
        raise ValueError(f"kth out of bounds ({a.shape[axis]})")
    return np.argsort(a, axis)


@replaces(np.partition)
def partition(a: Array, kth: Array, axis: int | None = -1) -> Array:
    a, axis = flat_if_none(a, axis)
    return np.take_along_axis(a, argpartition(a, kth, axis), axis)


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
        order = order[np.argsort(np.asarray(key)[order])]
    return order


def place_of(value: Number, table: Array, side: str) -> int:
    """Where a value belongs in a sorted vector: by a guess at even spacing, or by bisection."""

    def is_past(position: Any) -> Any:
        entry = peek(table, position)
        return (
            np.bool_(_before(entry, value)) if side == "left" else ~np.bool_(_before(value, entry))
        )

    count, low, is_found = len(table), np.int64(0), np.bool_(False)
    if table.dtype.kind == "f" and count > 1:
        first, last = detach(peek(table, 0)), detach(peek(table, count - 1))
        guess = (detach(value) - first) * ((count - 1) / (last - first))
        near = truncate(select((guess >= 0.0) & (guess < count - 1), guess, 0.0))
        is_found = is_past(near) & ~is_past(near + 1)
        low = near + 1 if is_found else low
    if not is_found:
        # A step for each bit of the count, for any value. So values go side by side in vectors.
        for step in range(truncate(logb(float(2 * count + 1)))):
            half = ((np.int64(count) >> step) + 1) >> 1
            low = low + half if is_past(low + half - 1) else low
    return int(low)


@replaces(np.searchsorted)
def searchsorted(a: Array, v: Array, side: str = "left", sorter: Array = None) -> Array:
    require_option("side", side, "left", "right")
    table = np.asarray(a) if sorter is None else np.asarray(a)[sorter]
    require_rank(table, 1, 1, "the array to search must have one dimension")
    return elementwise(lambda value: np.int64(place_of(value, table, side)), v)


@replaces(np.digitize)
def digitize(x: Array, bins: Array, right: bool = False) -> Array:
    bins = np.asarray(bins)
    side = "left" if known(right) else "right"
    if np.all(bins[1:] >= bins[:-1]):
        return searchsorted(bins, x, side)
    if not np.all(bins[1:] <= bins[:-1]):
        raise ValueError("bins must be monotonically increasing or decreasing")
    return len(bins) - searchsorted(bins[::-1], x, side)


@replaces(np.unique)
def unique(
    ar: Array, return_index: bool = False, return_inverse: bool = False, return_counts: bool = False
) -> Any:
    flat = np.ravel(ar)
    order = np.argsort(flat)
    ordered = flat[order]
    is_first = np.ones(len(flat), bool)
    is_first[1:] = _before(ordered[:-1], ordered[1:])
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
    return union1d(setdiff1d(ar1, ar2), setdiff1d(ar2, ar1))
