"""Iterables that read their container as they go, for containers that are written in the subset."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

from adsil.frontend.core.context import Context
from adsil.frontend.core.registry import primitive
from adsil.frontend.core.values import Indexed, Numeric, Part, PyValue, Staged
from adsil.frontend.python.objects.picking import ALWAYS
from adsil.structs import dataclass


@dataclass(eq=False)
class Live(Staged):
    """`item(index)` for each index below `count`. `check()` runs before each, and at the end."""

    count: Numeric
    item: PyValue
    check: PyValue

    def python_type(self) -> type:
        return object

    def iterate(self, ctx: Context) -> Indexed:
        def current_length() -> Numeric:
            ctx.call(self.check)
            return self.count

        return Indexed(
            self.count,
            lambda index: ctx.call(self.item, [index]),
            unroll=type(self.count) is int and self.count <= ALWAYS,
            current_length=current_length,
            is_alike=True,
        )

    def flatten(self, ctx: Context) -> tuple[Hashable, Sequence[Any]]:
        return None, (self.count, self.item, self.check)

    @classmethod
    def rebuild(cls, ctx: Context, key: Any, parts: Sequence[Part]) -> PyValue:
        return cls(*parts)


@primitive
def live(ctx: Context, count: Numeric, item: PyValue, check: PyValue) -> Live:
    return Live(count, item, check)
