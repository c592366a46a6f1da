"""The items of a long list, staged from its columns. See `adsil.runtime.columns`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from adsil.frontend.arrays import Array
from adsil.frontend.core.context import Context
from adsil.frontend.core.flow import split
from adsil.frontend.core.values import Choice, Scalar
from adsil.frontend.python.objects import construction
from adsil.ir import ops
from adsil.ir.build import vectors
from adsil.ir.module import Value
from adsil.runtime.columns import Layout

Item = Callable[[Value], Any]


@dataclass
class ColumnReader:
    """`made` gains each list, dict or object that is staged, so that changes can be noticed."""

    ctx: Context
    arrays: Iterator[Value]
    constants: Iterator[Any]
    made: list[Any]

    def of(self, layout: Layout, site: str) -> Item:
        """A function that stages item `i`."""
        match layout:
            case ("scalar", numpy):
                values = next(self.arrays)
                return lambda i: Scalar(self._get(values, i), numpy)
            case ("number", numpy):
                values, is_int = next(self.arrays), next(self.arrays)
                return lambda i: Scalar(self._get(values, i), numpy, is_int=self._get(is_int, i))
            case ("array", rank):
                return self._array(rank)
            case ("constant", count):
                tags, options = next(self.arrays), [next(self.constants) for _ in range(count)]
                return lambda i: Choice(self._get(tags, i), options) if count > 1 else options[0]
            case ("record", _, *layouts):
                return self._record(layouts, site)
            case ("list", inner):
                return self._list(inner, site)
        return self._either(layout[1:], site)

    def _get(self, array: Value, *index: Value | int) -> Value:
        return self.ctx.builder.read(array, *index)

    def _noted(self, node: Any) -> Any:
        self.made += [] if isinstance(node, tuple) else [node]
        return node

    def _array(self, rank: int) -> Item:
        values, starts, shapes = (next(self.arrays) for _ in range(3))

        def item(i: Value) -> Array:
            shape = tuple(self._get(shapes, i, axis) for axis in range(rank))
            view = vectors.cut(self.ctx.builder, values, (self._get(starts, i), shape))
            return Array(view, shape, False)

        return item

    def _record(self, layouts: Sequence[Layout], site: str) -> Item:
        cls, keys = next(self.constants), [next(self.constants) for _ in layouts]
        pairs = zip(keys, layouts, strict=True)
        fields = {key: self.of(layout, f"{site}.{key}") for key, layout in pairs}
        return lambda i: self._noted(
            construction.make(self.ctx, cls, {key: read(i) for key, read in fields.items()}, site)
        )

    def _list(self, layout: Layout, site: str) -> Item:
        ctx, starts = self.ctx, next(self.arrays)
        inner = self.of(layout, f"{site}[]")

        def item(i: Value) -> Any:
            start = self._get(starts, i)
            end = self._get(starts, ctx.builder.index_op(ops.add, i, 1))
            length = ctx.builder.index_op(ops.sub, end, start)
            items = construction.run_time_list(
                ctx, length, lambda j: inner(ctx.builder.index_op(ops.add, start, j)), site
            )
            return self._noted(items)

        return item

    def _either(self, layouts: Sequence[Layout], site: str) -> Item:
        tags, positions = next(self.arrays), next(self.arrays)
        kinds = [self.of(layout, f"{site}|{tag}") for tag, layout in enumerate(layouts)]
        return lambda i: split(
            self.ctx,
            Choice(self._get(tags, i), range(len(kinds))),
            lambda tag: kinds[tag](self._get(positions, i)),
        )
