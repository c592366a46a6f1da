"""Searching in a table.

In a sorted one every search finds the same place. In any other the result depends on the steps that
are taken, so there, and wherever checking the table would cost more, the steps are NumPy's.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from adsil.frontend.arrays.primitives import elementwise, known, peek, poke
from adsil.frontend.core.registry import replaces
from adsil.frontend.library.axes import require_option, require_rank
from adsil.frontend.library.primitives import (
    Array,
    Number,
    detach,
    detached,
    logb,
    select,
    truncate,
)

_ENTRIES_A_SEARCH = 32  # that can be checked in the time of one
_NEARBY = 8  # how far from its last place `np.interp` looks before it bisects
_WALKED = 4  # the longest table that it goes through in order
_HALVES_A_LENGTH = np.lib.NumpyVersion(np.__version__) >= "2.5.0.dev0"  # and not a range


def before(a: Number, b: Number) -> Any:
    return (a < b) | ((b != b) & (a == a))


def _is_past(value: Number, table: Array, position: Any, side: str) -> Any:
    entry = peek(table, position)
    return np.bool_(before(entry, value)) if side == "left" else ~np.bool_(before(value, entry))


def _steps(table: Array) -> int:
    """One for each bit of its length, for any value. So values go side by side in vectors."""
    return truncate(logb(float(2 * len(table) + 1)))  # type: ignore[no-any-return]


def place_of(value: Number, table: Array, side: str) -> int:
    """Where a value belongs in a sorted vector: by a guess at even spacing, or by bisection."""
    count, low, is_found = len(table), np.int64(0), np.bool_(False)
    if table.dtype.kind == "f" and count > 1:
        first, last = detach(peek(table, 0)), detach(peek(table, count - 1))
        guess = (detach(value) - first) * ((count - 1) / (last - first))
        near = truncate(select((guess >= 0.0) & (guess < count - 1), guess, 0.0))
        is_found = _is_past(value, table, near, side) & ~_is_past(value, table, near + 1, side)
        low = near + 1 if is_found else low
    if not is_found:
        for step in range(_steps(table)):
            half = ((np.int64(count) >> step) + 1) >> 1
            low = low + half if _is_past(value, table, low + half - 1, side) else low
    return int(low)


def places_of(values: Array, table: Array, side: str = "left") -> Array:
    """`np.searchsorted`, in a table that is known to be sorted."""
    return elementwise(lambda value: np.int64(place_of(value, table, side)), values)


def _bisected(value: Number, table: Array, side: str, low: Any, high: Any) -> Any:
    for _ in range(_steps(table)):
        middle = max(min((low + high) >> 1, high - 1), 0)
        is_open, is_past = low < high, _is_past(value, table, middle, side)
        low = middle + 1 if is_open & is_past else low
        high = middle if is_open & ~is_past else high
    return low


def _as_searchsorted(value: Number, table: Array, side: str, last: Number, place: Any) -> Any:
    """`last` is the value that was sought before this one, and `place` is where that belongs."""
    low, count = np.int64(0), np.int64(len(table))
    if _HALVES_A_LENGTH:
        while count > 1:
            half = count >> 1
            low = low + half if _is_past(value, table, low + half, side) else low
            count -= half
        return low + 1 if count and _is_past(value, table, low, side) else low
    if place < 0:
        return _bisected(value, table, side, low, count)
    this, last = (detach(value), detach(last)) if value.dtype.kind == "f" else (value, last)
    rises = before(last, this) if side == "left" else not before(this, last)
    return _bisected(
        value, table, side, place if rises else low, count if rises else min(place + 1, count)
    )


def _beside(value: Number, table: Array, guess: Any) -> tuple[Any, Any]:
    """The range that is left to bisect, after a look round the last place."""
    count = np.int64(len(table))
    if value < peek(table, guess):
        if not value < peek(table, guess - 1):
            return guess, guess
        is_near = guess > _NEARBY and value >= peek(table, guess - _NEARBY)
        return guess - _NEARBY if is_near else np.int64(0), guess - 1
    for k in (1, 2):
        if value < peek(table, guess + k):
            return guess + k, guess + k
    is_near = guess + _NEARBY < count - 1 and value < peek(table, guess + _NEARBY)
    return guess + 2, guess + _NEARBY if is_near else count


def _as_interp(value: Number, table: Array, side: str, last: Number, place: Any) -> Any:
    """It branches, since a simulation's next value is near its last, and so is predicted.

    Yet its loops are as long for every value, so independent values go side by side in vectors.
    """
    count: Any = np.int64(len(table))
    at = detach(value)
    if at != at:
        return place
    if at > detach(peek(table, count - 1)):
        return count
    if at < detach(peek(table, 0)):
        return np.int64(0)
    if count <= _WALKED:
        low: Any = np.int64(1)
        for _ in range(_WALKED - 1):
            low += (low < count) & (value >= peek(table, min(low, count - 1)))
        return low
    low, high = _beside(value, table, max(min(place - 1, count - 3), np.int64(1)))
    if low < high:
        for _ in range(_steps(table)):  # a range that has closed stays so
            middle = min((low + high) >> 1, count - 1)
            if value >= peek(table, middle):
                low = middle + 1
            else:
                high = middle
    return low


def _searched(values: Array, table: Array, side: str, search: Any) -> Array:
    place = np.int64(-1)
    if values.ndim == 0:
        return search(values[()], table, side, values[()], place)
    keys = detached(table) if table.dtype.kind == "f" else table
    if len(table) <= _ENTRIES_A_SEARCH * values.size and np.all(keys[:-1] <= keys[1:]):
        return places_of(values, table, side)
    flat, places = values.ravel(), np.empty(values.size, int)
    for k in range(len(flat)):
        place = search(peek(flat, k), table, side, peek(flat, max(k - 1, 0)), place)
        poke(places, (k,), place)
    return places.reshape(values.shape)


def places_for_interp(x: Array, knots: Array) -> Array:
    return _searched(x, knots, "right", _as_interp)


@replaces(np.searchsorted)
def searchsorted(a: Array, v: Array, side: str = "left", sorter: Array = None) -> Array:
    require_option("side", side, "left", "right")
    table = np.asarray(a) if sorter is None else np.asarray(a)[sorter]
    require_rank(table, 1, 1, "the array to search must have one dimension")
    return _searched(np.asarray(v), table, side, _as_searchsorted)


@replaces(np.digitize)
def digitize(x: Array, bins: Array, right: bool = False) -> Array:
    bins = np.asarray(bins)
    require_rank(bins, 1, 1, "the bins must have one dimension")
    side = "left" if known(right) else "right"
    if np.all(bins[1:] >= bins[:-1]):
        return places_of(x, bins, side)
    if not np.all(bins[1:] <= bins[:-1]):
        raise ValueError("bins must be monotonically increasing or decreasing")
    return len(bins) - places_of(x, bins[::-1], side)
