"""Loop distribution, strip-mined, of the math calls that end an outer loop's body.

In `tanh(matrix @ vector)` each call follows an inner loop, so none can be vectorised. Here those
loops' results for a tile of iterations go into buffers, and a loop of its own then does the rest.
"""

from __future__ import annotations

from functools import partial

from adsil.ir import ops
from adsil.ir.module import Value
from adsil.ir.types import F64
from adsil.passes.loops.analysis.dependence import Effects, Iterations
from adsil.passes.loops.analysis.lanes import carries_only_lanes
from adsil.passes.loops.pipeline import LoopPass
from adsil.passes.loops.tree.nest import Nest
from adsil.passes.loops.tree.structure import Body, Compound, For, needed_for, used_in
from adsil.passes.loops.utils.tiles import MOST_BUFFERS, is_short, split_in_tiles


class TailDistribution(LoopPass):
    """Evaluate the math functions that follow an inner loop a tile of iterations at a time."""

    name = "postpone"

    def transform(self, nest: Nest) -> None:
        nest.each_loop(partial(_split, nest))


def _split(nest: Nest, loop: For) -> Body:
    if is_short(loop) or not any(isinstance(instruction, For) for instruction in loop.body):
        return [loop]
    cut = 1 + max(n for n, instruction in enumerate(loop.body) if isinstance(instruction, Compound))
    head, tail = loop.body[:cut], loop.body[cut:]
    if not any(i.op.has_vector_form for i in tail) or not used_in(head).isdisjoint(loop.carried):
        return [loop]
    wanted = used_in(tail).union(loop.arm.yields)
    repeated = _repeatable(nest, head)
    passed = [r for i in head for r in i.results if r in wanted and r not in repeated]
    if len(passed) > MOST_BUFFERS or any(value.type is not F64 for value in passed):
        return [loop]
    if not (carries_only_lanes(loop) and _may_wait(nest, loop, head, tail)):
        return [loop]
    before = nest.drop_variables([loop])
    loop.arm.body = needed_for(head, wanted & repeated) + tail
    return before + split_in_tiles(nest, loop, head, passed)


def _repeatable(nest: Nest, head: Body) -> set[Value]:
    """The positions that follow from the index alone."""
    late: set[Value] = set()
    found: set[Value] = set()
    for instruction in head:
        is_cheap = nest.is_speculatable(instruction) and instruction.op.cost < ops.div.cost
        (found if is_cheap and late.isdisjoint(instruction.operands) else late).update(
            instruction.results
        )
    return found


def _may_wait(nest: Nest, loop: For, head: Body, tail: Body) -> bool:
    """Whether the tail may run after later iterations' heads."""
    first, last, iterations = Effects.of(nest, head), Effects.of(nest, tail), Iterations(nest, loop)
    if last.fails or last.is_opaque or last.allocates or first.is_ordered_with(last):
        return False
    return all(
        iterations.are_independent(accesses, last.accesses.get(region, ()), sums=False)
        for region, accesses in first.accesses.items()
    )
