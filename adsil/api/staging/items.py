"""The arrays that were copied into a stream's vector, so that a place there leads back to one."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Hashable
from typing import Any

from adsil.frontend.arrays import Array
from adsil.frontend.core.attempt import Layout
from adsil.frontend.core.context import Context
from adsil.frontend.core.heap import heap_of
from adsil.frontend.core.values import scalar_of
from adsil.frontend.python.objects.lists import HeapList
from adsil.ir import ops
from adsil.ir.module import Value


class Items:
    def __init__(self, ctx: Context, site: Hashable) -> None:
        layouts = [ctx.attempt.plan.lists.setdefault((site, n), Layout()) for n in range(2)]
        for layout in layouts:
            heap_of(ctx).note_length(layout, None)
        self._starts, self._arrays = (HeapList.of(ctx, layout, ()) for layout in layouts)
        self.is_empty = True

    def add(self, ctx: Context, start: Value, array: Array) -> None:
        self._starts.append(ctx, scalar_of(start))
        self._arrays.append(ctx, array)
        self.is_empty = False

    def at(self, ctx: Context, place: Value) -> tuple[Any, Value]:
        """The array that has this entry of the vector, and which of its elements that is."""
        index = ctx.binary("sub", ctx.call(bisect_right, [self._starts, scalar_of(place)]), 1)
        start = ctx.ir(self._starts.get(ctx, index))
        return self._arrays.get(ctx, index), ctx.builder.index_op(ops.sub, place, start)
