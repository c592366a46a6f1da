"""Gives the caller's own objects and arrays back, where compiled code has had copies of them."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from adsil.runtime.columns import Columns
from adsil.runtime.mirrors import Layout, overlapping_views
from adsil.runtime.widening import Array, restored

WHOLE = -1  # in place of an array's offset within its source
GROUP = 1 << 32  # item `i` of group `g` has the number `g * GROUP + i + 1`; serials are < -GROUP


class Given:
    """What one call was passed. The first group is `containers`, and the long lists' follow.

    Each of `copies` is an array that was passed, the user's own, and the whole that holds that.
    """

    def __init__(
        self,
        containers: Sequence[Any],
        splits: Sequence[Columns],
        copies: Sequence[tuple[Array, Array, Array]],
    ) -> None:
        self._groups = [containers, *(group for split in splits for group in split.groups)]
        self._joined = [joined for split in splits for joined in split.joined]
        self._copies = list(copies)
        self._serials: dict[int, Any] = {}  # made by the call, which may give one back twice
        self._made: dict[Layout, Array] = {}  # likewise

    def note_parts(self, real: Array, imag: Array, whole: Array) -> None:
        """A complex result has been made of these, of which later results may be views."""
        self._copies += (real, whole.real, whole), (imag, whole.imag, whole)

    def node(self, number: int, copy: Any) -> Any:
        if number > 0:
            return self._groups[number // GROUP][number % GROUP - 1]
        return self._serials.setdefault(number, copy) if number < -GROUP else copy

    def made(self, array: Array, address: int, *strides: int) -> Array:
        """The first of the results that lay just there."""
        key = address, strides, array.shape, array.dtype
        return self._made.setdefault(key, array) if array.size else array

    def passes(self, results: tuple[Any, ...]) -> Iterator[tuple[Any, ...]]:
        """The results to build from; and again, if arrays that overlapped have come as copies."""
        yield results
        if len(self._made) > 1 and (views := overlapping_views(self._made, results)):
            moved = {id(self._made[layout]): view for layout, view in views.items()}
            again = tuple(moved.get(id(result), result) for result in results)
            self._made |= views
            self._serials.clear()
            yield again

    def array(self, view: Array) -> Array:
        """The same view of the user's array, if this is one of a copy."""
        for elements, starts, items in self._joined:
            if np.may_share_memory(view, elements):
                place = (view.ctypes.data - elements.ctypes.data) // view.itemsize
                item = items[index := bisect_right(starts, place) - 1]
                copy = elements[starts[index] :][: item.size].reshape(item.shape)
                return restored(view, copy, item, item)
        for copy, original, whole in self._copies:
            if np.may_share_memory(view, copy):
                return restored(view, copy, original, whole)
        return view
