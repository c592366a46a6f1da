"""Numbers for what a function makes, so that copies of one thing can come back as one."""

from __future__ import annotations

from typing import Any, TypeVar, cast

from adsil.frontend.core.context import Context
from adsil.frontend.core.state import Store
from adsil.frontend.core.units import in_prologue
from adsil.frontend.core.values import Scalar
from adsil.ir import ops
from adsil.ir.types import I64

SERIALS = "serials"  # among the plan's sites, with a store's site or, for the heap, with None
FIRST_SERIAL = -(1 << 32)  # the others are lower
_Node = TypeVar("_Node")


def with_serial(ctx: Context, node: _Node) -> _Node:
    """A new list, dict or object. If it may be given back twice, its copies share a number."""
    unit, made = ctx.output.unit, cast(Any, node)
    is_wanted = (SERIALS, made.site if isinstance(made, Store) else None) in ctx.attempt.plan.sites
    if not (is_wanted and (unit is ctx.output.root or unit.writes_back)):
        return node
    if SERIALS not in unit.constants:
        with in_prologue(ctx, unit):
            unit.constants[SERIALS] = ctx.builder.new_array(I64, ())
    builder, counter = ctx.builder, unit.constants[SERIALS]
    count = builder.index_op(ops.add, builder.read(counter), 1)
    builder.write(counter, count)
    made.original = Scalar(builder.index_op(ops.sub, FIRST_SERIAL * (unit.clock + 1), count))
    return node
