"""The items of a long list, staged from its columns. See `adsil.runtime.columns`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from adsil.api.staging import identities
from adsil.frontend.arrays import Array
from adsil.frontend.arrays.array import Order
from adsil.frontend.core.context import Context
from adsil.frontend.core.flow import split
from adsil.frontend.core.number_classes import with_class
from adsil.frontend.core.values import Choice, Scalar, scalar_of
from adsil.frontend.python.objects import construction
from adsil.ir import ops
from adsil.ir.build import vectors
from adsil.ir.module import Value
from adsil.runtime import treedefs
from adsil.runtime.identities import GROUP
from adsil.runtime.treedefs import TreeDef
from adsil.structs import dataclass

Item = Callable[[Value], Any]


@dataclass
class ColumnReader:
    """`made` gains each list, dict or object that is staged, so that changes can be noticed."""

    ctx: Context
    arrays: Iterator[Value]
    made: list[Any]
    groups: Iterator[int]

    def of(self, treedef: TreeDef | None, site: str) -> Item:
        """A function that stages item `i`."""
        match treedef:
            case treedefs.Scalar(cls):
                values, numpy = next(self.arrays), issubclass(cls, np.generic)
                return lambda i: Scalar(self._get(values, i), numpy)
            case treedefs.Number(numpy):
                values, is_int = next(self.arrays), next(self.arrays)
                return lambda i: Scalar(self._get(values, i), numpy, is_int=self._get(is_int, i))
            case treedefs.Classed(number):
                read, is_python = self.of(number, site), next(self.arrays)
                return lambda i: with_class(read(i), self._get(is_python, i))
            case treedefs.Array(_, rank):
                return self._array(rank)
            case treedefs.Node():
                return self._record(treedef, site)
            case treedefs.List(inner):
                return self._list(inner, site)
            case treedefs.Label(labels):
                tags = next(self.arrays)
                return lambda i: Choice(self._get(tags, i), labels) if labels[1:] else labels[0]
            case treedefs.Either(options):
                return self._either(options, site)
        treedefs.unexpected(treedef)

    def _get(self, array: Value, *index: Value | int) -> Value:
        return self.ctx.builder.read(array, *index)

    def _noted(self, node: Any, group: int, index: Value) -> Any:
        if not isinstance(node, tuple):
            self.made.append(node)
            number: Any = 0
            if identities.is_numbered(self.ctx):
                number = scalar_of(self.ctx.builder.index_op(ops.add, index, group * GROUP + 1))
            identities.number(self.ctx, node, number)
        return node

    def _array(self, rank: int) -> Item:
        values, starts, shapes = (next(self.arrays) for _ in range(3))

        def item(i: Value) -> Array:
            shape = tuple(self._get(shapes, i, axis) for axis in range(rank))
            view = vectors.cut(self.ctx.builder, values, (self._get(starts, i), shape))
            return Array(view, shape, False, order=Order.UNKNOWN)

        return item

    def _record(self, node: treedefs.Node, site: str) -> Item:
        cls, pairs = node.cls, zip(node.keys, node.children, strict=True)
        group = 0 if issubclass(cls, tuple) else next(self.groups)
        fields = {key: self.of(child, f"{site}.{key}") for key, child in pairs}

        def item(i: Value) -> Any:
            children = {key: read(i) for key, read in fields.items()}
            return self._noted(construction.make(self.ctx, cls, children, site), group, i)

        return item

    def _list(self, treedef: TreeDef, site: str) -> Item:
        ctx, starts, group = self.ctx, next(self.arrays), next(self.groups)
        inner = self.of(treedef, f"{site}[]")

        def item(i: Value) -> Any:
            start = self._get(starts, i)
            end = self._get(starts, ctx.builder.index_op(ops.add, i, 1))
            length = ctx.builder.index_op(ops.sub, end, start)
            items = construction.run_time_list(
                ctx, length, lambda j: inner(ctx.builder.index_op(ops.add, start, j)), site
            )
            return self._noted(items, group, i)

        return item

    def _either(self, options: Sequence[TreeDef | None], site: str) -> Item:
        tags, positions = next(self.arrays), next(self.arrays)
        kinds = [self.of(option, f"{site}|{tag}") for tag, option in enumerate(options)]
        return lambda i: split(
            self.ctx,
            Choice(self._get(tags, i), range(len(kinds))),
            lambda tag: kinds[tag](self._get(positions, i)),
        )
