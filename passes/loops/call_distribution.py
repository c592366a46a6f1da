"""Loop distribution, strip-mined, of the math calls in a sequential loop, so that they vectorise.

The reverse of a time step needs `cos` of a recorded angle, for instance. That depends on no earlier
step, so a tile's worth is computed first, into a small buffer that the loop then reads.
"""

from __future__ import annotations

from functools import partial

from adsil.ir import ops
from adsil.ir.module import Instruction
from adsil.passes.loops.analysis.dependence import Effects
from adsil.passes.loops.analysis.lanes import carries_only_lanes
from adsil.passes.loops.pipeline import LoopPass
from adsil.passes.loops.tree.nest import Nest
from adsil.passes.loops.tree.structure import Body, For, needed_for
from adsil.passes.loops.utils.tiles import MOST_BUFFERS, is_short, split_in_tiles


class CallDistribution(LoopPass):
    """Evaluate math functions ahead of a sequential loop, a tile of iterations at a time."""

    name = "precompute"

    def transform(self, nest: Nest) -> None:
        nest.each_innermost(partial(_split, nest))


def _split(nest: Nest, loop: For) -> Body:
    if is_short(loop) or not any(instruction.op.has_vector_form for instruction in loop.body):
        return [loop]
    calls = [] if carries_only_lanes(loop) else _independent_calls(nest, loop)
    if not calls or len(calls) > MOST_BUFFERS:
        return [loop]
    before, results = nest.drop_variables([loop]), [call.result for call in calls]
    ahead = needed_for(loop.body, results)
    loop.arm.body = [instruction for instruction in loop.body if instruction not in calls]
    return before + split_in_tiles(nest, loop, ahead, results)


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
            is_early = nest.is_speculatable(instruction)
        if not is_early or not late.isdisjoint(instruction.operands):
            late.update(instruction.results)
        elif not moving.isdisjoint(instruction.operands):
            moving.update(instruction.results)
            calls += [instruction] if op.has_vector_form else []
    return calls
