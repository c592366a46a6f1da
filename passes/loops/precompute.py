"""Takes calls of the math library out of a loop that must run in order, where they can vectorise.

The reverse of a time step needs `cos` of a recorded angle, for instance. That depends on no earlier
step, so a tile's worth is computed first, into a small buffer that the loop then reads.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

from adsil.ir import ops
from adsil.ir.module import Const, Instruction, Value
from adsil.ir.types import F64
from adsil.passes.loops.dependence import Effects
from adsil.passes.loops.lanes import VECTOR_MATH, carries_only_lanes
from adsil.passes.loops.nest import LoopPass, Nest
from adsil.passes.loops.structure import Body, For, clone, needed_for, substitute
from adsil.passes.loops.tiles import TILE, tile_count, tile_span

FEWEST_TRIPS = 16
MOST_BUFFERS = 8


@dataclass(frozen=True)
class Precompute(LoopPass):
    """Evaluate math functions ahead of a sequential loop, a tile of iterations at a time."""

    name = "precompute"

    def transform(self, nest: Nest) -> None:
        nest.each_innermost(partial(_split, nest))


def _split(nest: Nest, loop: For) -> Body:
    is_short = isinstance(loop.count, Const) and (loop.count.value or 0) < FEWEST_TRIPS
    if is_short or not any(instruction.op in VECTOR_MATH for instruction in loop.body):
        return [loop]
    calls = [] if carries_only_lanes(loop) else _independent_calls(nest, loop)
    if not calls or len(calls) > MOST_BUFFERS:
        return [loop]
    code = nest.scramble([loop])
    builder = nest.builder(code, loop.loc)
    flags = {"uninit": True, "unchecked": True}
    buffers = [builder.op(ops.alloc_array, TILE, type=F64, **flags) for _ in calls]
    tiles = For.over(tile_count(builder, loop.count), loop.loc)
    offset, size = tile_span(nest.builder(tiles.body, loop.loc), tiles.index, loop.count)

    ahead = For.over(size, loop.loc)
    builder = nest.builder(ahead.body, loop.loc)
    copies = {loop.index: builder.index_op(ops.add, ahead.index, offset)}
    ahead.body.extend(clone(needed_for(loop.body, [call.result for call in calls]), copies))
    for call, buffer in zip(calls, buffers, strict=True):
        builder.emit(ops.set_, buffer, ahead.index, copies[call.result], unchecked=True)

    shift: Body = []
    substitute(
        loop.arm, {loop.index: nest.builder(shift, loop.loc).index_op(ops.add, loop.index, offset)}
    )
    loop.body[:0] = shift
    for call, buffer in zip(calls, buffers, strict=True):
        call.op, call.operands, call.attrs = ops.get, [buffer, loop.index], {"unchecked": True}
    tiles.body.extend([ahead, loop])
    _nest_state(nest, tiles, loop, size)
    return [*code, tiles]


def _nest_state(nest: Nest, outer: For, inner: For, count: Value) -> None:
    """Pass the inner loop's state through the outer one, which takes over its results."""
    outer.operands += inner.operands[1:]
    outer.arm.params += [Value(param.type, param.name) for param in inner.carried]
    outer.results, inner.results = inner.results, []
    outer.arm.yields = [inner.add_result(result) for result in outer.results]
    for result in outer.results:
        result.definition = outer
    inner.operands, inner.attrs = [count, *outer.carried], {}
    for values in (outer.carried, inner.results):
        nest.adopt(dict(zip(inner.carried, values, strict=True)))


def _independent_calls(nest: Nest, loop: For) -> list[Instruction]:
    """The math calls that change with the index, and with nothing that the loop computes."""
    effects = Effects.of(nest, loop.body)
    late, moving, calls = set(loop.carried), {loop.index}, []
    for instruction in loop.body:
        op = instruction.op
        if op.is_debug:
            continue
        if op is ops.get:  # a check may be all that keeps a read in range
            is_early = not (effects.fails or effects.writes(nest.region_at(instruction)))
        else:
            is_early = nest.is_harmless(instruction)
        if not is_early or not late.isdisjoint(instruction.operands):
            late.update(instruction.results)
        elif not moving.isdisjoint(instruction.operands):
            moving.update(instruction.results)
            calls += [instruction] if op in VECTOR_MATH else []
    return calls
