"""Strip-mining: cuts a loop's iterations into tiles that stay in the nearest cache."""

from __future__ import annotations

from collections.abc import Callable

from adsil.ir import ops
from adsil.ir.build.builder import Builder
from adsil.ir.module import Const, Instruction, Value
from adsil.passes.loops.tree.nest import Nest
from adsil.passes.loops.tree.structure import Body, For, clone, substitute

TILE = 256
MOST_BUFFERS = 8
FEWEST_TRIPS = 8  # with fewer, LLVM writes the loop out


def is_short(loop: For) -> bool:
    return isinstance(loop.count, Const) and (loop.count.value or 0) < FEWEST_TRIPS


def tile_count(builder: Builder, count: Value, width: int = TILE) -> Value:
    last = builder.index_op(ops.sub, builder.op(ops.max_, count, 0), 1)
    return builder.index_op(ops.add, builder.op(ops.floor_div, last, width, unchecked=True), 1)


def tile_span(
    builder: Builder, tile: Value, count: Value, width: int = TILE
) -> tuple[Value, Value]:
    """A tile's first iteration, and how many it has."""
    offset = builder.index_op(ops.mul, tile, width)
    return offset, builder.op(ops.min_, builder.index_op(ops.sub, count, offset), width)


def in_tiles(
    nest: Nest, loop: For, width: int, prepare: Callable[[Builder, Value, Value], None]
) -> Body:
    """Each tile starts with what `prepare` builds, given its first iteration and their number."""
    code: Body = []
    tiles = For.over(tile_count(nest.builder(code, loop.loc), loop.count, width), loop.loc)
    builder = nest.builder(tiles.body, loop.loc)
    offset, size = tile_span(builder, tiles.index, loop.count, width)
    prepare(builder, offset, size)
    first: Body = []
    whole = nest.builder(first, loop.loc).index_op(ops.add, loop.index, offset)
    substitute(loop.arm, {loop.index: whole})
    loop.body[:0] = first
    tiles.body.append(loop)
    _thread_carried_values(nest, tiles, loop, size)
    return [*code, tiles]


def split_in_tiles(nest: Nest, loop: For, ahead: Body, passed: list[Value]) -> Body:
    """For each tile, run a copy of `ahead` for all its iterations, and then the loop itself.

    The floats `passed` are results of `ahead`. The loop reads them from buffers.
    """
    code: Body = []
    builder, loc = nest.builder(code, loop.loc), loop.loc
    flags = {"uninit": True, "unchecked": True}
    buffers = [builder.op(ops.alloc_array, TILE, type=value.type, **flags) for value in passed]
    tiles = For.over(tile_count(builder, loop.count), loc)
    offset, size = tile_span(nest.builder(tiles.body, loc), tiles.index, loop.count)

    first, reads = For.over(size, loc), list[Instruction]()
    writer, reader = nest.builder(first.body, loc), nest.builder(reads, loc)
    copies = {loop.index: writer.index_op(ops.add, first.index, offset)}
    first.body.extend(clone(ahead, copies))
    nest.adopt(copies)
    names = {loop.index: reader.index_op(ops.add, loop.index, offset)}
    for value, buffer in zip(passed, buffers, strict=True):
        writer.write(buffer, first.index, copies[value])
        names[value] = reader.read(buffer, loop.index)
    substitute(loop.arm, names)
    loop.body[:0] = reads
    tiles.body.extend([first, loop])
    _thread_carried_values(nest, tiles, loop, size)
    return [*code, tiles]


def _thread_carried_values(nest: Nest, outer: For, inner: For, count: Value) -> None:
    """The outer loop takes over the inner one's first values and its results."""
    outer.operands += inner.operands[1:]
    outer.arm.params += [Value(param.type, param.name) for param in inner.carried]
    outer.results, inner.results = inner.results, []
    outer.arm.yields = [inner.add_result(result) for result in outer.results]
    for result in outer.results:
        result.definition = outer
    inner.operands, inner.attrs = [count, *outer.carried], {}
    for values in (outer.carried, inner.results):
        nest.adopt(dict(zip(inner.carried, values, strict=True)))
