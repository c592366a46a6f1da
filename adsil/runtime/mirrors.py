"""Makes results share memory again, if they overlapped in compiled code and have come as copies."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from adsil.runtime.widening import Array, view_at

Layout = tuple[int, tuple[int, ...], tuple[int, ...], Any]  # address, strides, shape and dtype
_Extent = tuple[int, int, Layout]  # its first byte, and the one after its last


def overlapping_views(made: Mapping[Layout, Array], results: Sequence[Any]) -> dict[Layout, Array]:
    """What to give back in place of some of `made`. Those among `results` may not be copies."""
    views: dict[Layout, Array] = {}
    direct = set(map(id, results))
    for start, end, group in _groups(made):
        if all(id(made[layout]) in direct for _, _, layout in group):
            continue
        for low, high, kept in group:
            whole = made[kept]
            if (low, high) == (start, end) and id(whole) in direct and _lies_at(whole, kept):
                origin, layouts = kept[0], [layout for _, _, layout in group if layout != kept]
                found = {each: _view(whole, origin, each) for each in layouts}
                break
        else:
            mirror = np.empty((end - start) // whole.itemsize, whole.dtype)
            found = {layout: _view(mirror, start, layout) for _, _, layout in group}
            for layout, view in found.items():
                view[...] = made[layout]
        # An address that was freed and used again must not change a value.
        if all(view.tobytes() == made[layout].tobytes() for layout, view in found.items()):
            views |= found
    return views


def _lies_at(array: Array, layout: Layout) -> bool:
    return array.ctypes.data == layout[0] and array.flags.writeable


def _view(whole: Array, origin: int, layout: Layout) -> Array:
    address, strides, shape, _ = layout
    return view_at(whole, address - origin, shape, strides)


def _extents(made: Mapping[Layout, Array]) -> Iterator[_Extent]:
    """A broadcast array stays a copy, since a write to one element would change others."""
    for layout in made:
        low, strides, shape, dtype = layout
        high = low + (itemsize := dtype.itemsize)
        for size, stride in zip(shape, strides, strict=True):
            if stride > 0:
                high += (size - 1) * stride * itemsize
            elif stride < 0:
                low += (size - 1) * stride * itemsize
            elif size > 1:
                break
        else:
            yield low, high, layout


def _groups(made: Mapping[Layout, Array]) -> Iterator[tuple[int, int, list[_Extent]]]:
    """Each stretch of memory in which several arrays of one dtype overlap."""
    extents = sorted(_extents(made), key=itemgetter(0))
    first = end = 0
    for position, (low, high, _) in enumerate([*extents, (1 << 64, 0, None)]):
        if low >= end:
            if position - first > 1:
                group = extents[first:position]
                if len({layout[3] for _, _, layout in group}) == 1:
                    yield group[0][0], end, group
            first = position
        end = max(end, high)
