"""The seed matrix of a Jacobian: the identity, or a colouring that compresses a sparse one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from adsil.ir import ops
from adsil.ir.build import vectors
from adsil.ir.build.builder import Builder, Operand
from adsil.ir.module import Value


class Colouring(NamedTuple):
    """Direction `k` seeds all entries of colour `k`, so it sums their columns, or their rows."""

    colours: Value  # an i64 for each entry of the seeded values, laid end to end
    directions: Value  # how many colours there are; an entry of any other is never seeded


def seeds_of(
    builder: Builder, likes: Sequence[Value], direction: Value, colouring: Colouring | None
) -> list[Value]:
    """Scalars and arrays like these, 1 at the entries of this direction and 0 elsewhere.

    With no colouring, each entry's colour is its own position.
    """

    def entry(like: Value, start: Value, index: Operand) -> Value:
        position = builder.index_op(ops.add, start, index)
        colour = builder.op(ops.get, colouring.colours, position) if colouring else position
        return builder.convert(builder.cmp("eq", colour, direction), like.type.scalar)

    def array(like: Value, start: Value) -> Value:
        shape = builder.shape(like)
        size = vectors.product(builder, shape)
        flat = vectors.allocate(builder, size, element=like.type.scalar)
        builder.for_each([size], lambda i: builder.write(flat, *i, entry(like, start, *i)))
        return flat if len(shape) == 1 else builder.op(ops.reshape, flat, *shape)

    pairs = zip(likes, vectors.offsets(builder, likes), strict=False)
    return [
        array(like, start) if like.type.is_array else entry(like, start, 0) for like, start in pairs
    ]
