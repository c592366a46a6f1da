"""Cuts a loop's iterations into tiles, each small enough to stay in the nearest cache."""

from __future__ import annotations

from adsil.ir import ops
from adsil.ir.builder import Builder
from adsil.ir.module import Value

TILE = 256


def tile_count(builder: Builder, count: Value) -> Value:
    last = builder.index_op(ops.sub, builder.op(ops.max_, count, 0), 1)
    return builder.index_op(ops.add, builder.op(ops.floor_div, last, TILE, unchecked=True), 1)


def tile_span(builder: Builder, tile: Value, count: Value) -> tuple[Value, Value]:
    """A tile's first iteration, and how many it has."""
    offset = builder.index_op(ops.mul, tile, TILE)
    return offset, builder.op(ops.min_, builder.index_op(ops.sub, count, offset), TILE)
